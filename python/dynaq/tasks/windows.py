"""Cuts bars into the windows in which an order could have been worked, one bar to a period."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dynaq._checks import Floats, Ints
from dynaq.market.bars import as_bars, column_named, listed
from dynaq.market.fills import fill_prices
from dynaq.tasks.execution_policy import gap_to_average

MIN_WINDOWS = 10
_BREAK = 5  # a pause longer than so many usual bars, such as a night, ends a window


class Windows(NamedTuple):
    """Windows that do not overlap. A trade fills in the bar after the one that gave its signal."""

    starts: pd.DatetimeIndex
    arrivals: Floats  # the price of each window's first fill
    signals: Floats  # (windows, periods)
    moves: Floats  # from each fill to the next; 0 after the last
    average_span: int | None

    @classmethod
    def cut(cls, data: Any, periods: int, signal: Any = None) -> Self:
        """From bars, with a `signal` as `Execution.fit` takes it."""
        bars = as_bars(data)
        span = max(periods, 2) if signal is None else None
        known = gap_to_average(bars["close"], span) if span else _given_signal(bars, signal)
        signals = known.shift().to_numpy(np.float64, na_value=np.nan)
        times = pd.DatetimeIndex(bars.index)
        fills = _waited_for(fill_prices(bars, "next"), times)
        priced = bars["close"].notna().to_numpy()
        usable = np.flatnonzero(priced & np.isfinite(fills) & np.isfinite(signals))
        firsts = _first_bars(times[usable], periods)
        if len(firsts) < MIN_WINDOWS:
            raise ValueError(
                f"these bars hold {len(firsts)} unbroken windows of {periods:,} periods, and "
                f"learning needs {MIN_WINDOWS}; use more bars, or periods that fit in one session"
            )
        rows = usable[firsts[:, None] + np.arange(periods)]
        prices = fills[rows]
        moves = np.diff(prices, axis=1, append=prices[:, -1:])
        return cls(times[rows[:, 0]], prices[:, 0], signals[rows], moves, span)

    @property
    def volatility(self) -> float:
        """The price's deviation per period."""
        return float(np.sqrt(np.square(self.moves).sum() / max(self.moves[:, 1:].size, 1)))

    def split(self, share: float) -> tuple[Self, Self]:
        """The earliest `share` of the windows, and the rest."""
        if not 0 < share < 1:
            raise ValueError(f"train must be a share between 0 and 1, not {share:g}")
        count, cut = len(self.starts), round(share * len(self.starts))
        if min(cut, count - cut) < MIN_WINDOWS:
            raise ValueError(
                f"train={share:g} leaves {cut} windows to learn from and {count - cut} to test on, "
                f"and each needs {MIN_WINDOWS}; use more bars or fewer periods"
            )
        return self._part(slice(cut)), self._part(slice(cut, None))

    def _part(self, rows: slice) -> Self:
        return self._replace(
            starts=self.starts[rows],
            arrivals=self.arrivals[rows],
            signals=self.signals[rows],
            moves=self.moves[rows],
        )


def _given_signal(bars: pd.DataFrame, signal: Any) -> "pd.Series[Any]":
    if isinstance(signal, str):
        name, signal = signal, column_named(bars, signal)
        if signal is None:
            raise ValueError(f"bars has no column {name!r}; it has {listed(bars.columns)}")
    if not isinstance(signal, pd.Series) or not pd.api.types.is_numeric_dtype(signal):
        raise TypeError("signal must be a Series of numbers, or the name of such a column")
    if not signal.index.equals(bars.index):
        raise ValueError("signal must have the same times as bars; reindex it")
    return signal.astype(np.float64)


def _waited_for(fills: Floats, times: pd.DatetimeIndex) -> Floats:
    """An order in an idle bar gets the next fill, if one comes before a break."""
    if not np.isnan(fills).any():
        return fills
    runs = _breaks(times).searchsorted(np.arange(len(times)), side="right")
    return np.asarray(pd.Series(fills).groupby(runs).bfill())


def _breaks(times: pd.DatetimeIndex) -> Ints:
    """The first bar after each long pause."""
    pauses = np.diff(times.view(np.int64)).astype(np.float64)
    return np.flatnonzero(pauses > _BREAK * (np.median(pauses) if len(pauses) else 0)) + 1


def _first_bars(times: pd.DatetimeIndex, periods: int) -> Ints:
    """Where each window starts: every `periods` bars from the start of an unbroken run."""
    bounds = np.concatenate([[0], _breaks(times), [len(times)]])
    bar, lengths = np.arange(len(times)), np.diff(bounds)
    first, end = np.repeat(bounds[:-1], lengths), np.repeat(bounds[1:], lengths)
    return np.flatnonzero(((bar - first) % periods == 0) & (bar + periods <= end))
