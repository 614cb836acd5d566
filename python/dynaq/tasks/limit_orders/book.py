"""Quotes and trades as a buyer meets them, and our orders among them.

The rules by which an order fills are in qcore/_matching.pyx.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from dynaq import _core as core
from dynaq._checks import Floats, Ints
from dynaq.tasks.limit_orders.events import Quotes, Trades
from dynaq.tasks.limit_orders.terms import LimitTerms

_NEVER = np.iinfo(np.int64).max
_ORDER = np.dtype(
    [(name, float) for name in ("left", "paid", "price", "size", "ahead", "taken")]
    + [("quote", np.int64), ("trade", np.int64)]
)


class OrderBook(NamedTuple):
    """Prices and fees are in ticks. For a sale, prices are negated and the sides are swapped."""

    quote_times: Ints
    bids: Floats
    asks: Floats
    bid_sizes: Floats
    ask_sizes: Floats
    mids: Floats
    trade_times: Ints
    trade_prices: Floats
    trade_sizes: Floats
    depth: float  # the shares at each tick beyond the ask
    maker_fee: float
    taker_fee: float

    @classmethod
    def of(cls, quotes: Quotes, trades: Trades, terms: LimitTerms, depth: float) -> Self:
        """A locked or crossed quote offers nothing: the last sound one stands, at no lower ask."""
        (bids, asks), sizes = quotes.in_ticks(terms), [quotes.bid_sizes, quotes.ask_sizes]
        if terms.side == "sell":
            bids, asks, sizes = -asks, -bids, sizes[::-1]
        bid_sizes, ask_sizes = map(np.array, sizes)
        mids = (bids + asks) / 2
        unsound = np.flatnonzero(bids >= asks)
        starts_a_spell = np.diff(unsound, prepend=-2) > 1
        last_sound = np.maximum.accumulate(np.where(starts_a_spell, unsound - 1, 0))
        asks[unsound] = np.maximum(asks[last_sound], bids[unsound])
        ask_sizes[unsound], mids[unsound] = ask_sizes[last_sound], mids[last_sound]
        # Nor does it show the queues, so an order placed now waits for a sound one to do so.
        bids[unsound], bid_sizes[unsound] = asks[unsound] - 1, np.inf

        scale = terms.ticks_per_unit
        prices = terms.sign * scale * trades.prices
        whole = np.rint(prices)
        prices = np.where(np.abs(prices - whole) < 0.005, whole, prices)
        return cls(
            *(np.append(quotes.times, _NEVER), bids, asks, bid_sizes, ask_sizes, mids),
            *(np.append(trades.times, _NEVER), prices, np.ascontiguousarray(trades.sizes)),
            *(depth, terms.maker_fee * scale, terms.taker_fee * scale),
        )

    def rows(self, times: Ints) -> Ints:
        """The quote in force at each of `times`."""
        rows = np.searchsorted(self.quote_times, times, "right") - 1
        if not 0 <= rows.min() <= rows.max() < len(self.bids):
            raise IndexError("a time lies before the first quote")
        return rows


class Orders:
    """Parent orders that start at `times`. Each is alone in the market, with one order resting."""

    def __init__(self, book: OrderBook, times: Ints, shares: float) -> None:
        self.book, self.records = book, np.zeros(len(times), _ORDER)
        self.records["left"], self.records["price"] = shares, -np.inf
        self.records["quote"] = book.rows(times)
        self.records["trade"] = np.searchsorted(book.trade_times, times, "right")

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.book, twin.records = self.book, self.records.copy()
        return twin

    @property
    def left(self) -> Floats:
        """The shares that each has still to trade."""
        return np.array(self.records["left"])

    @property
    def paid(self) -> Floats:
        """What each has paid so far in ticks, with fees."""
        return np.array(self.records["paid"])

    def renew(self, start: Self, shares: float) -> None:
        """Begin again with `shares` at the times of `start`. The resting orders stay."""
        for field in ("paid", "taken", "quote", "trade"):
            self.records[field] = start.records[field]
        self.records["left"] = shares

    def place(self, prices: Any, shares: Any) -> None:
        """Replace the resting orders. An infinite price makes a market order."""
        count = len(self.records)
        prices, shares = np.full(count, prices, float), np.full(count, shares, float)
        core.matching.place(self.book, self.records, prices, shares)

    def rest(self, until: Ints) -> None:
        """Let time pass, through the events stamped `until`."""
        core.matching.rest(self.book, self.records, np.full(len(self.records), until, np.int64))
