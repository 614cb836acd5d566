"""What was read, and what looks wrong with it. Nothing here changes a price."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from dynaq._checks import Floats, Ints
from dynaq.market.bars import FIELDS, listed, stale_opens, stamp
from dynaq.market.prices.table import Doubts

_MOST_JUMPS = 200  # that are looked at closely
_DAY = pd.Timedelta(days=1)
_SPACINGS = {
    "year": 365 * 86_400,
    "month": 30 * 86_400,
    "week": 7 * 86_400,
    "day": 86_400,
    "hour": 3_600,
    "minute": 60,
    "second": 1,
}


def describe(bars: pd.DataFrame, subject: str, dropped: Mapping[str, int]) -> str:
    """The price column, bars, span, spacing and rows dropped, on one line."""
    times = pd.DatetimeIndex(bars.index)
    parts = [f"{counted(len(times), 'bar')} of {subject}", _span([times]), _account_of(dropped)]
    if share := _stale_share(fields_of(bars)):
        parts.append(f"{share:.0%} of opens repeat the previous close")
    return ", ".join(parts)


def describe_panel(panel: Mapping[str, pd.DataFrame], dropped: Mapping[str, int]) -> str:
    """The symbols, bars, span, spacing and rows dropped, on one line."""
    times = [pd.DatetimeIndex(bars.index) for bars in panel.values()]
    size = f"{counted(sum(map(len, times)), 'bar')} of {counted(len(panel), 'symbol')}"
    return f"{size} ({listed(panel, 5)}), {_span(times)}, {_account_of(dropped)}"


def doubts(times: pd.DatetimeIndex, fields: Mapping[str, Floats]) -> Doubts:
    """What looks wrong with a symbol's bars."""
    close, found = fields["close"], Doubts()
    low = np.flatnonzero(close <= 0)
    if len(low):
        found["negative"] = (
            f"the close is zero or negative in {counted(len(low), 'bar')}, first {close[low[0]]:g} "
            f'on {stamp(times[low[0]])}: such prices need sizing="units" (--sizing units)'
            + (", and a price that is missing must be left empty" if close[low[0]] == 0 else "")
        )
    found.update(_jumps(times, close, fields.get("volume")))
    share = _stale_share(fields)
    often = share >= 0.5 or share * len(close) >= 100
    if share > 0.95 or (often and _market_closes(times)):
        found["stale"] = (
            f"{share:.0%} of opens repeat the previous close, so they look stale: "
            "those bars fill at their close"
        )
    if "high" in fields and "low" in fields:
        found.update(_outside_range(times, close, fields["high"], fields["low"]))
    return found


def impossible_opens(fields: Mapping[str, Floats]) -> Ints:
    """Where an open is far beyond the previous close and all the other prices of its bar."""
    close = fields["close"]
    if "open" not in fields or close.min() <= 0:
        return np.empty(0, np.int64)
    ranged = "high" in fields and "low" in fields
    factor, opens = 1.5 if ranged else 20.0, fields["open"]
    rows = np.flatnonzero((opens > factor * close) | (factor * opens < close))
    others = [close[rows], close[np.maximum(rows - 1, 0)]]
    others += [fields[name][rows] for name in ("high", "low") if ranged]
    most, least = np.fmax.reduce(others), np.fmin.reduce(others)
    return np.extract((opens[rows] > factor * most) | (factor * opens[rows] < least), rows)


def fields_of(bars: pd.DataFrame) -> dict[str, Floats]:
    return {name: bars[name].to_numpy() for name in FIELDS if name in bars}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _span(all_times: list[pd.DatetimeIndex]) -> str:
    """The zone and the spacing are those of the longest."""
    ends = [times[at].tz_localize(None) for times in all_times for at in (0, -1)]
    longest = max(all_times, key=len)
    zone = f" ({longest.tz})" if longest.tz else ""
    spacing = f", {_in_words(_spacing(longest))} apart" if len(longest) > 1 else ""
    return f"{stamp(min(ends))} to {stamp(max(ends))}{zone}{spacing}"


def _account_of(dropped: Mapping[str, int]) -> str:
    reasons = [f"{count:,} {reason}" for reason, count in dropped.items() if count]
    total = counted(sum(dropped.values()), "row")
    return f"{total} dropped ({_few(reasons, ' and others')})" if reasons else "no rows dropped"


def _spacing(times: pd.DatetimeIndex) -> pd.Timedelta:
    recent = times[-10_000:].tz_localize(None)
    return pd.Timedelta((recent[1:] - recent[:-1]).sort_values()[(len(recent) - 2) // 2])


def _in_words(spacing: pd.Timedelta) -> str:
    seconds = spacing.total_seconds()
    for unit, length in _SPACINGS.items():
        count = round(seconds / length)
        slack = 0.07 * seconds if unit in ("year", "month") else 0
        if count and abs(seconds - count * length) <= slack:
            return counted(count, unit)
    return f"{seconds:g} seconds"


def _stale_share(fields: Mapping[str, Floats]) -> float:
    """The share of opens that repeat the previous close, or 0 if chance could explain it."""
    closes = fields["close"]
    if "open" not in fields or len(closes) < 10:
        return 0.0
    stale, moved = stale_opens(fields["open"], closes)[1:], closes[1:] != closes[:-1]
    telling = np.count_nonzero(stale & moved) > 0.2 * np.count_nonzero(moved)
    return np.count_nonzero(stale) / len(stale) if telling else 0.0


def _market_closes(times: pd.DatetimeIndex) -> bool:
    """Where trading runs on from bar to bar, an open often is the previous close."""
    return _spacing(times) >= _DAY and bool((times[-10_000:].day_of_week >= 5).mean() < 0.2)


def slips_and_splits(close: Floats, volume: Floats | None) -> tuple[list[int], list[int]]:
    """The rows whose close seems to be in new units, and those that seem to follow a split."""
    if np.count_nonzero(close <= 0) > max(5, len(close) / 100):  # ratios mean nothing in a spread
        return [], []
    with np.errstate(all="ignore"):
        ratios = close[1:] / close[:-1]
    large = np.flatnonzero((ratios > 1.45) | (ratios < 1 / 1.45))
    large = large[(close[large] > 0) & (close[large + 1] > 0)][:_MOST_JUMPS] + 1
    slips, splits = [], []
    for at in large.tolist():
        factor = max(ratios[at - 1], 1 / ratios[at - 1])
        if factor > 70:
            slips.append(at)
        elif _stands_out(ratios, at - 1) and _is_split(factor, _surge(volume, at)):
            splits.append(at)
    return slips, splits


def _jumps(
    times: pd.DatetimeIndex, close: Floats, volume: Floats | None
) -> Iterator[tuple[str, str]]:
    slips, splits = (
        [f"{stamp(times[at])} ({close[at - 1]:g} to {close[at]:g})" for at in rows]
        for rows in slips_and_splits(close, volume)
    )
    if slips:
        yield (
            "units",
            f"the close jumps 100x or so on {_few(slips)}: check for mixed units, such as pence",
        )
    if splits:
        yield "split", f"suspected split on {_few(splits)}: if it is one, use adjusted prices"


def _stands_out(ratios: Floats, at: int) -> bool:
    near = np.concatenate([ratios[max(at - 10, 0) : at], ratios[at + 1 : at + 11]])
    near = near[(near > 0) & np.isfinite(near) & (near != 1)]
    return not len(near) or abs(np.log(ratios[at])) > 8 * np.median(np.abs(np.log(near)))


def _surge(volume: Floats | None, at: int) -> float:
    """A bar's volume over the usual one before it. NaN where that is not known."""
    if volume is None:
        return np.nan
    before = volume[max(at - 20, 0) : at]
    before = before[before > 0]
    return float(volume[at] / np.median(before)) if len(before) else np.nan


def _is_split(factor: float, surge: float) -> bool:
    """A crash brings far more volume than a split does, and seldom lands on a round ratio."""
    if factor > 2.8:
        return not surge > 4 * factor
    if abs(factor / 2 - 1) < 0.05:
        return not surge > 6
    return abs(factor / 1.5 - 1) < 0.02 and surge < 3


def _outside_range(
    times: pd.DatetimeIndex, close: Floats, high: Floats, low: Floats
) -> Iterator[tuple[str, str]]:
    rows = np.flatnonzero((close > high) | (close < low))
    excess = np.fmax(close[rows] - high[rows], low[rows] - close[rows])
    rows = rows[excess > 0.02 * np.abs(close[rows])]
    if len(rows):
        line = (
            f"the close lies well outside the high and low in {counted(len(rows), 'bar')}, first "
            f"on {stamp(times[rows[0]])}: check those rows, and which column is which"
        )
        yield "range", line


def _few(items: list[str], more: str = " and later") -> str:
    return ", ".join(items[:5]) + (more if len(items) > 5 else "")
