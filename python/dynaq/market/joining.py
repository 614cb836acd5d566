"""Several symbols' bars on one clock."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from dynaq._checks import Floats
from dynaq._pandas import pd
from dynaq.market.bars import as_bars, listed

MAX_SYMBOLS = 20_000
MAX_CELLS = 400_000_000
_SHORTEST_DAY = np.timedelta64(20, "h")
_SPACING_BARS = 1000
_UNLIKE = 1.9  # one spacing over another


def on_one_clock(panel: Mapping[Hashable, Any]) -> dict[Hashable, pd.DataFrame]:
    """Each symbol's bars, checked. Daily bars go by their local dates, others by the instant."""
    if not 0 < len(panel) <= MAX_SYMBOLS:
        raise ValueError(f"a panel takes 1 to {MAX_SYMBOLS:,} symbols, not {len(panel):,}")
    checked = {}
    for symbol, bars in panel.items():
        try:
            checked[symbol] = as_bars(bars)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{symbol}: {error}") from None
    clocks = {symbol: pd.DatetimeIndex(bars.index) for symbol, bars in checked.items()}
    first = next(iter(clocks.values()))
    if all(times.equals(first) for times in clocks.values()):
        return checked
    _refuse_mixed({symbol: _instants(times) for symbol, times in clocks.items()})
    if all(len(t) < 2 or _spacing(_instants(t)) >= _SHORTEST_DAY for t in clocks.values()):
        return {symbol: _by_date(symbol, bars) for symbol, bars in checked.items()}
    naive = [symbol for symbol, times in clocks.items() if times.tz is None]
    if 0 < len(naive) < len(clocks):
        raise ValueError(
            f"the times of {listed(naive)} have no time zone, and the others have one; "
            "give all of them one with tz_localize, or none"
        )
    return checked if naive else {s: bars.tz_convert(first.tz) for s, bars in checked.items()}


def _by_date(symbol: Hashable, bars: pd.DataFrame) -> pd.DataFrame:
    dates = pd.DatetimeIndex(bars.index).tz_localize(None).normalize()
    if dates.has_duplicates:
        twice = dates[dates.duplicated()][0].date()
        raise ValueError(f"{symbol} has two bars on {twice}, and daily bars join on their dates")
    return bars.set_axis(dates)


def all_times(panel: Mapping[Hashable, pd.DataFrame]) -> pd.DatetimeIndex:
    times, *others = (bars.index for bars in panel.values())
    if unlike := [index for index in others if not index.equals(times)]:
        times = times.append(unlike).unique().sort_values()
    if len(times) * len(panel) > MAX_CELLS:
        raise ValueError(
            f"{len(panel):,} symbols on {len(times):,} times are past the limit of {MAX_CELLS:,} "
            "symbol-bars; use fewer symbols or coarser bars"
        )
    return pd.DatetimeIndex(times)


class Joiner:
    """Lays each symbol's values out by (bar, symbol), with NaN where it has no bar."""

    def __init__(self, panel: Mapping[Hashable, pd.DataFrame], times: pd.DatetimeIndex) -> None:
        self._shape = len(panel), len(times)
        self._rows = [
            slice(None) if len(bars) == len(times) else times.get_indexer(bars.index)
            for bars in panel.values()
        ]

    def __call__(self, columns: list[Floats], copy: bool) -> Floats:
        """Without `copy`, one symbol's column is passed on as it is."""
        if self._shape == (1, len(columns[0])):
            return columns[0][:, None].copy() if copy else columns[0][:, None]
        joined = np.full(self._shape, np.nan)
        for row, places, column in zip(joined, self._rows, columns, strict=True):
            row[places] = column
        return np.ascontiguousarray(joined.T)


def check_overlap(times: pd.DatetimeIndex, closes: Floats, symbols: pd.Index[Any]) -> None:
    """Refuse symbols that cannot be pooled bar by bar."""
    priced = ~np.isnan(closes)
    if len(symbols) == 1 or priced.all():
        return
    alone = priced.any(axis=0) & ~priced[priced.sum(axis=1) > 1].any(axis=0)
    if alone.any() and priced.any(axis=0).sum() > 1:
        raise ValueError(
            f"{listed(symbols[alone])} have no date or time in common with any other symbol; "
            "check their spans and time stamps, or test them alone"
        )
    instants = _instants(times)
    by_symbol = zip(symbols, np.ascontiguousarray(priced.T), strict=True)
    _refuse_mixed({symbol: instants[rows] for symbol, rows in by_symbol})


def _instants(times: pd.DatetimeIndex) -> Any:
    return (times if times.tz is None else times.tz_convert(None)).to_numpy()


def _spacing(times: Any) -> pd.Timedelta:
    """Weekends, nights and idle minutes make long gaps, so it is read among the short ones."""
    gaps = np.sort(np.diff(times[:_SPACING_BARS]))
    spacing: pd.Timedelta = pd.Timedelta(gaps[len(gaps) // 20])
    return spacing


def _refuse_mixed(clocks: Mapping[Hashable, Any]) -> None:
    spacings = {symbol: _spacing(times) for symbol, times in clocks.items() if len(times) > 5}
    finest = min(spacings, key=spacings.__getitem__, default=None)
    if coarse := [symbol for symbol, gap in spacings.items() if gap > _UNLIKE * spacings[finest]]:
        short, long = (
            str(spacings[symbol]).removeprefix("0 days ").removesuffix(" 00:00:00")
            for symbol in (finest, coarse[0])
        )
        raise ValueError(
            f"the bars have mixed spacings: {short} for {listed([finest])}, and {long} for "
            f"{listed(coarse)}; make them alike with every= (--every), or leave some out"
        )
