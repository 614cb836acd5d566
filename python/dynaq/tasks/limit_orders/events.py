"""Users' quotes and trades as checked arrays."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dynaq._checks import Bools, Floats, Ints, listed
from dynaq.market.prices.quotes import QUOTE_ROLES, TRADE_ROLES
from dynaq.tasks.limit_orders.terms import OFF_TICK, LimitTerms

_TELLING_STEPS = 10  # prices that cover so many steps of their grid show what the tick is
_STUB_TICKS, _STUB_RATIO = 100, 1.5  # a quote wider than both only holds a place
_FAR_SPREADS = 5
_TELLING_TRADES, _LEAST_COVERED = 100, 0.8  # so many trades must span this share of the quotes


class Quotes(NamedTuple):
    """Times are in nanoseconds, and prices in money."""

    times: Ints
    bids: Floats
    asks: Floats
    bid_sizes: Floats
    ask_sizes: Floats
    two_sided: Bools  # False in a halt, or while a side is empty
    zone: Any

    @classmethod
    def of(cls, frame: Any, terms: LimitTerms) -> Self:
        times, (bids, asks, bid_sizes, ask_sizes) = _columns(frame, "quotes", QUOTE_ROLES)
        two_sided = np.ones(len(times), bool)
        for name, values in zip(QUOTE_ROLES, (bids, asks, bid_sizes, ask_sizes), strict=True):
            shown = (values > 0) & (values < np.inf)
            if not shown.any():
                raise ValueError(f"no quote has a positive {name}; both sides are needed")
            two_sided &= shown
        wide = np.flatnonzero(asks > _STUB_RATIO * bids)
        two_sided[wide] &= asks[wide] - bids[wide] <= _STUB_TICKS * terms.tick
        if 2 * np.count_nonzero(two_sided) < len(times):
            raise ValueError(
                "most quotes lack a side or a size; if each row holds only what changed, "
                "fill in the rest with quotes.ffill()"
            )
        if 2 * np.count_nonzero(bids >= asks) > len(times):
            raise ValueError("most bids are at or above their asks; are the columns swapped?")
        return cls(times, bids, asks, bid_sizes, ask_sizes, two_sided, frame.index.tz)

    def in_ticks(self, terms: LimitTerms) -> tuple[Floats, Floats]:
        """Bids and asks as whole ticks, if the tick is theirs."""
        sides = []
        for prices in (self.bids, self.asks):
            exact = np.where(self.two_sided, prices, 0.0) * terms.ticks_per_unit
            sides.append(np.rint(exact))
            if (off := np.abs(exact - sides[-1]) > OFF_TICK).any():
                raise ValueError(
                    f"the quote of {prices[off.argmax()]:.10g} at {self.time(off.argmax())} is no "
                    f"multiple of tick={terms.tick:g}; give the market's own tick (--tick)"
                )
        # With too fine a tick, an order would jump every queue for next to nothing.
        ticks = np.concatenate([side[self.two_sided] for side in sides]).astype(np.int64)
        step = np.gcd.reduce(ticks[:: len(ticks) // 1000 + 1])
        step = np.gcd.reduce(ticks) if step > 1 else step
        if step > 1 and np.ptp(ticks) >= _TELLING_STEPS * step:
            raise ValueError(
                f"every quote is a multiple of {step * terms.tick:g}, so tick={terms.tick:g} is "
                "too fine; give the market's own tick (--tick)"
            )
        return sides[0], sides[1]

    def time(self, row: Any) -> pd.Timestamp:
        return pd.Timestamp(int(self.times[row]), tz=self.zone)


class Trades(NamedTuple):
    """Times are in nanoseconds, and prices in money."""

    times: Ints
    prices: Floats
    sizes: Floats
    signs: Floats  # 1 above the mid price of the quote before, -1 below it, or else 0

    @classmethod
    def of(cls, frame: Any, quotes: Quotes) -> Self:
        if frame is None:
            return cls(np.empty(0, np.int64), np.empty(0), np.empty(0), np.empty(0))
        times, (prices, sizes) = _columns(frame, "trades", TRADE_ROLES)
        if len(times) and (frame.index.tz is None) != (quotes.zone is None):
            raise ValueError("of quotes and trades, only one has a time zone; give both or neither")
        if not (sound := (prices > 0) & (sizes >= 0) & np.isfinite(prices + sizes)).all():
            raise ValueError(
                f"the trade at {frame.index[sound.argmin()]} lacks a positive price or size"
            )
        before = np.maximum(np.searchsorted(quotes.times, times) - 1, 0)
        bids, asks = quotes.bids[before], quotes.asks[before]
        quoted = quotes.two_sided[before] & (bids < asks)
        quoted &= (times > quotes.times[0]) & (times <= quotes.times[-1])
        above_mid = np.where(quoted, prices - (bids + asks) / 2, 0.0)
        near = quoted & (np.abs(above_mid) <= _FAR_SPREADS * (asks - bids))
        if len(times) and 2 * np.count_nonzero(near) <= np.count_nonzero(quoted):
            raise ValueError(
                "most trades are far from the quotes of their time; "
                "check that both have the same symbol, days, time zone and unit of price"
            )
        if len(times) >= _TELLING_TRADES:
            first, last = np.searchsorted(quotes.times, times[[0, -1]])
            if last - first < _LEAST_COVERED * len(quotes.times):
                raise ValueError(
                    f"the trades run from {frame.index[0]} to {frame.index[-1]}, but the quotes "
                    f"from {quotes.time(0)} to {quotes.time(-1)}; give both for the same times"
                )
        signs = np.sign(above_mid) * (np.abs(above_mid) > 1e-12 * prices)
        return cls(times, prices, sizes, signs)

    def signed_volume(self, after: Ints, until: Ints) -> Floats:
        """Buyers' less sellers' shares between each pair of times."""
        totals = np.concatenate([[0.0], np.cumsum(self.signs * self.sizes)])
        first, end = (np.searchsorted(self.times, times, "right") for times in (after, until))
        return np.asarray(totals[end] - totals[first])


def _columns(frame: Any, what: str, names: tuple[str, ...]) -> tuple[Ints, list[Floats]]:
    cure = f"dq.read_{what} makes such a table from a file or another table"
    if not isinstance(frame, pd.DataFrame) or not isinstance(frame.index, pd.DatetimeIndex):
        raise TypeError(f"{what} must be a DataFrame indexed by time; {cure}")
    if missing := [name for name in names if name not in frame]:
        raise ValueError(f"the {what} lack {listed(missing)}; {cure}")
    if frame.index.hasnans:
        raise ValueError(f"row {frame.index.isna().argmax()} of the {what} has no time")
    times = frame.index.as_unit("ns").view(np.int64)
    if (back := times[1:] < times[:-1]).any():
        earlier, later = frame.index[back.argmax() :][:2]
        raise ValueError(
            f"the {what} are not in order of time: {later} follows {earlier}; "
            "sort them with sort_index(kind='stable')"
        )
    return times, [frame[name].to_numpy(np.float64, na_value=np.nan) for name in names]
