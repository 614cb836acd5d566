"""The stretches of unbroken trading in which an order could have been worked."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from dynaq._checks import Floats, Ints, real_number, within_limit
from dynaq.tasks.limit_orders.book import OrderBook, Orders
from dynaq.tasks.limit_orders.events import Quotes, Trades
from dynaq.tasks.limit_orders.placements import Snapshot
from dynaq.tasks.limit_orders.terms import LimitTerms, nanoseconds
from dynaq.tasks.windows import MIN_WINDOWS

# From the period, the shares left and the market: a limit price and a size, for each window.
Decider: TypeAlias = Callable[[int, Floats, Snapshot], tuple[Any, Any]]

MAX_SNAPSHOTS = 10_000_000
_MOST_DEPTHS = 40


class Episodes(NamedTuple):
    """Windows that do not overlap. Arrays are by (window, period), with the deadline last."""

    terms: LimitTerms
    book: OrderBook
    times: Ints
    seen: Snapshot
    mids: Floats
    zone: Any

    @classmethod
    def cut(
        cls, terms: LimitTerms, quotes: Any, trades: Any, train: float | None = None
    ) -> tuple[Self, Self]:
        """The earliest `train` share of the windows (None: all), and the rest."""
        quotes = Quotes.of(quotes, terms)
        trades = Trades.of(trades, quotes)
        period = nanoseconds(terms.seconds / terms.periods)
        times = _starts(quotes, terms, period)[:, None] + period * np.arange(terms.periods + 1)
        n_train = _training_count(len(times), train, terms)
        rows = np.searchsorted(quotes.times, times, "right") - 1
        bids, asks, bid_sizes, ask_sizes = (values[rows] for values in quotes[1:5])
        volumes = trades.signed_volume(times - period, times)
        seen = Snapshot.of(terms, bids, asks, bid_sizes, ask_sizes, volumes)
        depth = terms.depth or _usual_depth([bid_sizes[:n_train], ask_sizes[:n_train]], terms)
        book = OrderBook.of(quotes, trades, terms, depth)
        earlier, later = (
            cls(terms, book, times[part], seen.at(part), book.mids[rows[part]], quotes.zone)
            for part in (slice(n_train), slice(n_train, None))
        )
        return earlier, later

    @property
    def starts(self) -> pd.DatetimeIndex:
        times = pd.DatetimeIndex(self.times[:, 0].view("M8[ns]"), name="time")
        return times if self.zone is None else times.tz_localize("UTC").tz_convert(self.zone)

    @property
    def arrivals(self) -> Ints:
        """When the order that is decided at each of `times` reaches the market."""
        return self.times + nanoseconds(self.terms.latency)

    def work(self, decide: Decider) -> Iterator[Orders]:
        """Work the order in every window. Yields it just before each decision takes effect."""
        orders, arrivals = Orders(self.book, self.times[:, 0], self.terms.shares), self.arrivals
        for period in range(self.terms.periods):
            orders.rest(self.times[:, period])
            prices, shares = decide(period, orders.left, self.seen.at(np.s_[:, period]))
            orders.rest(arrivals[:, period])  # the old order can still fill meanwhile
            yield orders
            orders.place(prices, shares)
        orders.rest(arrivals[:, -1])
        yield orders

    def finished(self, orders: Orders) -> Floats:
        """Each window's shortfall in ticks a share, if what is left crosses now."""
        orders = copy(orders)
        orders.place(np.inf, np.inf)
        return np.asarray(orders.paid / self.terms.shares - self.mids[:, 0])

    def shortfalls(self, decide: Decider, stop: int) -> Floats:
        """In basis points of the mid price at arrival, if what is left crosses at period `stop`."""
        orders = next(orders for period, orders in enumerate(self.work(decide)) if period == stop)
        return np.asarray(1e4 * self.finished(orders) / np.abs(self.mids[:, 0]))


def _starts(quotes: Quotes, terms: LimitTerms, period: int) -> Ints:
    """Windows follow each other from the first sound quote of a run, and end by its last quote."""
    times, two_sided = quotes.times, quotes.two_sided
    joined = two_sided[1:] & two_sided[:-1] & (np.diff(times) <= nanoseconds(terms.max_gap))
    firsts = np.flatnonzero(two_sided & np.append(True, ~joined))
    lasts = np.flatnonzero(two_sided & np.append(~joined, True))
    sound = np.append(np.flatnonzero(two_sided & (quotes.bids < quotes.asks)), len(times) - 1)
    opens = times[sound[np.searchsorted(sound, firsts)]]
    # A halt's first row may bear the same time as the last quote before it.
    halts = np.append(times, np.iinfo(np.int64).max)[lasts + 1]
    closes = np.minimum(times[lasts], halts - 1) - nanoseconds(terms.latency)
    length = period * terms.periods
    counts = np.maximum((closes - opens) // length, 0)
    size = int(counts.sum()) * (terms.periods + 1)
    within_limit(size, MAX_SNAPSHOTS, "snapshots", "use longer periods or fewer days")
    places = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.asarray(np.repeat(opens, counts) + length * places)


def _usual_depth(sizes: list[Floats], terms: LimitTerms) -> float:
    """An order far beyond it would be priced on this guess alone, and show a saving to match."""
    depth = float(np.median(sizes))
    if terms.shares > _MOST_DEPTHS * depth:
        raise ValueError(
            f"the quotes usually show {depth:,g} shares, and cannot tell what {terms.shares:,} "
            "would cost; if their sizes are in round lots, multiply them; or else trade fewer "
            "shares, or give the shares at each further tick as depth (--depth)"
        )
    return depth


def _training_count(count: int, train: float | None, terms: LimitTerms) -> int:
    if train is not None and not 0 < real_number("train", train) < 1:
        raise ValueError(f"train must be a share between 0 and 1, not {train:g}")
    n_train = count if train is None else round(train * count)
    if n_train < MIN_WINDOWS or (train is not None and count - n_train < MIN_WINDOWS):
        testing = "" if train is None else f", with as many left to test on at train={train:g}"
        raise ValueError(
            f"these quotes hold {count:,} unbroken windows of {terms.seconds:g} seconds, and "
            f"learning needs {MIN_WINDOWS}{testing}; use more quotes or fewer seconds, or raise "
            f"max_gap if pauses of over {terms.max_gap:g} seconds are no halts"
        )
    return n_train
