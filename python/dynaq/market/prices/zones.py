"""The time zone that keeps a file's clock as it was written."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from dynaq._checks import Bools, Ints
from dynaq.market.prices.formats import utc_offset
from dynaq.market.prices.table import Column, sample, spread

# Clocks that change with the season are matched to one of these.
_SEASONAL_ZONES = (
    "America/New_York",
    "America/Chicago",
    "America/Los_Angeles",
    "America/Sao_Paulo",
    "Europe/London",
    "Europe/Berlin",
    "Europe/Helsinki",
    "Asia/Jerusalem",
    "Australia/Sydney",
    "Pacific/Auckland",
)


def in_written_zone(times: pd.DatetimeIndex, text: Column) -> pd.DatetimeIndex:
    """Keep the clock as it was written, so that a daily bar keeps its date."""
    if all(utc_offset(cell.strip()) is None for cell in sample(text)):
        return times.tz_localize(None)
    some = spread(text.reset_index(drop=True), 20_000)
    some = some[times[some.index].notna()]
    offsets = pd.to_timedelta([utc_offset(cell.strip()) or 0 for cell in some], unit="min")
    instants = times[some.index]
    written = instants.tz_localize(None) + offsets
    zones: list[str | tzinfo] = [
        timezone(timedelta(seconds=s)) for s in offsets[:1].total_seconds()
    ]
    for zone in (*zones, *_SEASONAL_ZONES):
        if (instants.tz_convert(zone).tz_localize(None) == written).all():
            return times.tz_convert(zone)
    if (written == written.normalize()).all():  # daily bars: each midnight falls back on its date
        return (times.tz_localize(None) + offsets.max() + pd.Timedelta(hours=2)).normalize()
    return times


def across_autumn(times: pd.DatetimeIndex, rows: Ints, text: Column) -> pd.DatetimeIndex:
    """Local times that go through an hour twice, in a zone whose clocks went back just then.

    `rows` lists each symbol's rows in turn. Other times are returned as they are.
    """
    steps = np.diff(times.view(np.int64)[rows])
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):  # the newest is first
        rows, steps = rows[::-1], -steps[::-1]
    hour = np.timedelta64(1, "h") // np.timedelta64(1, times.unit)
    back = (steps < 0) & (steps > -hour)
    turns = np.flatnonzero(back if back.any() else steps == 0) + 1
    if not len(turns):
        return times
    named = re.findall(r"\w+/[\w/]+", str(sample(text).iloc[0]))
    for zone in [name for name in named if name in available_timezones()] or _SEASONAL_ZONES:
        if not _repeated(times[rows[turns[:1]]], zone).all():
            continue
        repeated = _repeated(times[rows], zone)
        # A row is in the second pass if the clock has turned back since the hour began.
        places = np.arange(len(rows))
        last_turn = np.maximum.accumulate(np.where(np.isin(places, turns), places, -1))
        summer = np.ones(len(times), bool)
        summer[rows] = last_turn <= np.maximum.accumulate(np.where(repeated, -1, places))
        zoned = times.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
        if repeated[turns].all() and (zoned.isna() == times.isna()).all():
            return zoned
    return times


def _repeated(times: pd.DatetimeIndex, zone: str) -> Bools:
    return np.asarray(times.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna())
