"""One bar for each period: from ticks, from finer bars, or from a bar and the live row after it."""

import re
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dynaq._checks import Floats, Ints

_UNITS = {
    "s": "s sec second",
    "m": "m min minute",
    "h": "h hr hour",
    "D": "d day",
    "W": "w wk week",
    "M": "mo month",
}
_UNIT_OF = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_A_MONDAY = np.datetime64("1970-01-05")
_ROWS_THAT_SHOW_THE_SPACING = 30


class BarLength(NamedTuple):
    size: int
    unit: Any  # NumPy's letter for it

    @classmethod
    def parse(cls, every: str) -> Self:
        """From text such as "5min". "1M" is refused, since libraries differ on what it means."""
        match = re.fullmatch(r"([1-9]\d{0,3})? ?([a-z]+?)s?", str(every).strip(), re.IGNORECASE)
        if not match or match[2] == "M" or match[2].lower() not in _UNIT_OF:
            raise ValueError(
                f"every (--every) must be like 30s, 5min, 1h, 1d, 1w or 1mo, not {every!r}"
            )
        return cls(int(match[1] or 1), _UNIT_OF[match[2].lower()])

    def starts(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """The start of each time's period, by the local clock. Weeks start on Monday."""
        clock = times.tz_localize(None).to_numpy()
        if self.unit == "M":
            months = clock.astype("M8[M]")
            floor = (months - months.view(np.int64) % self.size).astype(clock.dtype)
        else:
            length = np.timedelta64(self.size, self.unit)
            floor = clock - (clock - _A_MONDAY) % length
            if length <= np.timedelta64(1, "h"):  # the hour that repeats in autumn stays two
                return pd.DatetimeIndex(times - (clock - floor))
        earlier = np.ones(len(floor), bool)
        return pd.DatetimeIndex(floor, name=times.name).tz_localize(
            times.tz, ambiguous=earlier, nonexistent="shift_forward"
        )


def coarser(
    times: pd.DatetimeIndex, columns: dict[str, Floats], length: BarLength
) -> tuple[pd.DatetimeIndex, dict[str, Floats]]:
    """A bar for each period that has rows, stamped with its start."""
    starts = length.starts(times)
    firsts = np.flatnonzero(np.append(True, starts[1:] != starts[:-1]))
    if len(firsts) < len(times):
        columns = dict.fromkeys(("open", "high", "low"), columns["close"]) | columns
    return starts[firsts], _merged(columns, firsts)


def live_row_period(times: pd.DatetimeIndex) -> str | None:
    """The "day", "week" or "month", if the last row alone shares one with the bar before it.

    Downloads made while the market is open often end in such a row.
    """
    steps = np.diff(times.view(np.int64)[-_ROWS_THAT_SHOW_THE_SPACING:])
    days = steps.view(f"m8[{times.unit}]") / np.timedelta64(1, "D")
    if len(days) < 3 or days[:-1].min() < 0.95 or days[-1] == days[-2]:
        return None
    bar, last = times[-2].tz_localize(None), times[-1].tz_localize(None)
    if days[:-1].min() > 27:
        return "month" if (bar.year, bar.month) == (last.year, last.month) else None
    if days[:-1].min() > 6.9 and bar.day_name() in ("Sunday", "Monday"):
        return "week" if (last.normalize() - bar.normalize()).days < 7 else None
    return "day" if bar.date() == last.date() else None


def with_live_row_merged(columns: dict[str, Floats], period: str) -> dict[str, Floats]:
    merged = _merged(columns, np.arange(len(columns["close"]) - 1))
    if "volume" in columns and period == "day":  # both rows count from the day's start
        merged["volume"][-1] = np.fmax(*columns["volume"][-2:])
    return merged


def _merged(columns: dict[str, Floats], firsts: Ints) -> dict[str, Floats]:
    """Each run of rows as one. The close and any other column keep their last known value."""
    merged = {}
    for name, values in columns.items():
        if name == "open":
            merged[name] = values[firsts]
        elif name in ("high", "low"):
            merged[name] = (np.fmax if name == "high" else np.fmin).reduceat(values, firsts)
        else:
            known = ~np.isnan(values)
            last = np.maximum.reduceat(np.where(known, np.arange(len(values)), -1), firsts)
            total = name == "volume"
            found = np.add.reduceat(np.where(known, values, 0), firsts) if total else values[last]
            merged[name] = np.where(last < 0, np.nan, found)
    return merged
