"""Columns of times: written out, split into date and clock, or counted from an epoch."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynaq.market.prices.formats import is_clock, time_format, utc_offset
from dynaq.market.prices.numbers import read_numbers
from dynaq.market.prices.table import Column, cell_text, sample, spread
from dynaq.market.prices.zones import in_written_zone

NOT_TIMES = ["now", "today"]  # pandas would read them as the present moment
_SEPT = r"Sept\b"  # as British spreadsheets write it
_MOST_FORMATS = 8  # in one column
_FEWEST_TELLING_DATES = 5
_EPOCH_UNITS = np.array([1e11, 1e14, 1e17])  # where ms, us and ns take over from seconds
_MICROS_A_YEAR = 365 * 86_400e6
_DAY_NUMBERS = (10_000, 80_000)
_SPREADSHEET_DAY_OF_1970 = 25_569


def read_times(column: Column, dayfirst: bool | None) -> pd.DatetimeIndex:
    """NaT where a cell is no time."""
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column, copy=False)
    if column.dtype.kind in "iuf" or _is_counted(sample(column)):
        values = read_numbers(column, ".")[0]
        if (
            any(is_six_digits(cell_text(cell)) for cell in sample(column))
            and np.nanmax(values) < 1e6
        ):
            return _from_six_digits(values, dayfirst)
        return _from_numbers(values)
    text = column if pd.api.types.infer_dtype(column) == "string" else column.map(str, "ignore")
    if (wordy := text.isin(NOT_TIMES)).any():
        text = text.mask(wordy)
    times = _from_text(text, _is_dayfirst(text) if dayfirst is None else dayfirst)
    return in_written_zone(times, text)


def read_clocks(column: Column) -> pd.TimedeltaIndex:
    """Times of day, written as 9:30, 09:30:00, 930 or 093000."""
    if column.dtype.kind == "m":
        return pd.TimedeltaIndex(column)
    codes, distinct = pd.factorize(column)
    texts = [str(cell).strip().removesuffix(".0") for cell in distinct]
    width = max((len(text) for text in texts if text.isdigit()), default=0)
    texts = [_with_colons(text, width) if text.isdigit() else text for text in texts]
    texts = [f"1970-01-01 {text}" for text in texts] + [""]  # the code of a blank is -1
    offsets = pd.to_timedelta([utc_offset(text) or 0 for text in texts], unit="min")
    clocks = _from_text(pd.Series(texts), False) - pd.Timestamp(0, tz="UTC") + offsets
    return clocks.as_unit("us")[codes]


def looks_like_time(text: str) -> bool:
    """Whether a cell could hold a date or an epoch."""
    whole = text.partition(".")[0]
    epoch = whole.isdigit() and len(whole) in (10, 13, 16, 19) and whole[0] in "12"
    return epoch or time_format(text) is not None


def is_six_digits(text: str) -> bool:
    return len(text) == 6 and text.isdigit()


def holds_times(column: Column) -> bool:
    cells = [cell_text(cell) for cell in sample(column, 20)]
    return 2 * sum(map(looks_like_time, cells)) > len(cells)


def mixes_day_and_month(column: Column) -> bool:
    """Whether dates come in several styles, of which one could have day and month swapped."""
    cells = [cell_text(cell) for cell in sample(column, 200)]
    styles = {(time_format(cell), time_format(cell, True)) for cell in cells} - {(None, None)}
    return len(styles) > 1 and any(by_month != by_day for by_month, by_day in styles)


def holds_day_numbers(column: Column) -> bool:
    """Whether a column could hold a spreadsheet's dates, which count days from 1900."""
    values = sample(column)
    if column.dtype.kind not in "iuf" or not values.between(*_DAY_NUMBERS).all():
        return False
    return len(values) > 9 and (values.is_monotonic_increasing or values.is_monotonic_decreasing)


def holds_clocks(column: Column) -> bool:
    cells = [cell_text(cell) for cell in sample(column, 20)]
    return 2 * sum(map(is_clock, cells)) > len(cells)


def _with_colons(digits: str, width: int) -> str:
    digits = digits.zfill(width + width % 2).ljust(4, "0")
    return ":".join(digits[start : start + 2] for start in range(0, len(digits), 2))


def _is_counted(cells: Column) -> bool:
    return 2 * sum(str(cell).strip().replace(".", "", 1).isdigit() for cell in cells) > len(cells)


def _from_numbers(values: NDArray[np.float64]) -> pd.DatetimeIndex:
    known = sample(pd.Series(values, copy=False), 200).to_numpy()
    typical = float(np.median(np.abs(known))) if len(known) else 0.0
    width = len(str(int(typical)))
    if width in (4, 8, 10, 12, 14) and 18 <= typical // 10 ** (width - 2) <= 20:
        form = "%Y%m%d%H%M%S"[: width - 2]
        if width <= 8 or _from_digits(known, form, width).notna().all():
            return _from_digits(values, form, width)
    if _DAY_NUMBERS[0] < typical < _DAY_NUMBERS[1]:
        return _from_counts(np.round((values - _SPREADSHEET_DAY_OF_1970) * 86_400), 1e6)
    if typical < 1e8:  # row numbers
        return _from_counts(np.full(len(values), np.nan), 1e6)
    large = float(np.quantile(np.abs(known), 0.75, method="lower"))
    return _from_epochs(values, large).tz_localize("UTC")


def _from_six_digits(values: NDArray[np.float64], dayfirst: bool | None) -> pd.DatetimeIndex:
    """201001 may be a month, or a day in one of three orders. All NaT unless one stands out.

    A wrong reading makes some dates impossible, jumbles their order or spreads them over years.
    """
    codes, distinct = pd.factorize(values)
    texts = [text.zfill(6) for text in map(cell_text, distinct.tolist())]
    months = pd.to_datetime(texts, format="%Y%m", errors="coerce")
    months = pd.DatetimeIndex(months.where((months.year >= 1800) & (months.year < 2100)))
    steps = np.diff((12 * months.year + months.month).sort_values())
    regular = not months.hasnans and all(steps == steps[:1]) and all(steps <= 3)
    regular &= dayfirst is None
    forms = {None: ["%y%m%d", "%d%m%y", "%m%d%y"], True: ["%d%m%y"], False: ["%y%m%d", "%m%d%y"]}
    days = [pd.to_datetime(texts, format=form, errors="coerce") for form in forms[dayfirst]]
    readings = [months] if regular and len(months) > 12 else [months, *map(_in_the_past, days)]
    most = max(len(times.dropna()) for times in readings)
    readings = [times for times in readings if len(times.dropna()) == most]
    if readings[1:] and most >= _FEWEST_TELLING_DATES and not regular:
        readings = [times for times in readings if _in_order(times.dropna())] or readings
        shortest = min(times.max() - times.min() for times in readings)
        readings = [times for times in readings if times.max() - times.min() < 3 * shortest]
    if not all(times.equals(readings[0]) for times in readings):
        codes[:] = -1
    return pd.DatetimeIndex([*readings[0], pd.NaT]).as_unit("us")[codes]  # a blank's code is -1


def _in_order(times: pd.DatetimeIndex) -> bool:
    return times.is_monotonic_increasing or times.is_monotonic_decreasing


def _in_the_past(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """strptime takes two-digit years up to 68 for future ones."""
    future = times > pd.Timestamp.now(times.tz) + pd.DateOffset(years=10)
    return times.where(~future, times - pd.DateOffset(years=100))


def _from_digits(values: NDArray[np.float64], form: str, width: int) -> pd.DatetimeIndex:
    codes, distinct = pd.factorize(values)
    texts = [text if len(text) == width else "" for text in map(cell_text, distinct.tolist())]
    return pd.to_datetime([*texts, ""], format=form, errors="coerce").as_unit("us")[codes]


def _from_epochs(values: NDArray[np.float64], large: float) -> pd.DatetimeIndex:
    """The unit follows from the size of a `large` value."""
    micros_each = 1e6 / 1e3 ** np.searchsorted(_EPOCH_UNITS, large)
    if large / 4 < np.nanmin(values) and np.nanmax(values) < large * 4:
        return _from_counts(values, micros_each)
    years = np.abs(values) * micros_each / _MICROS_A_YEAR
    if large * micros_each < 20 * _MICROS_A_YEAR or ((years > 1) & (years < 20)).any():
        return _from_counts(values, micros_each)  # the sizes vary because the times near 1970
    # Files in several units were joined, or a cell is no epoch at all.
    micros = values * (1e6 / 1e3 ** np.searchsorted(_EPOCH_UNITS, values))
    recent = (micros > 20 * _MICROS_A_YEAR) & (micros < 130 * _MICROS_A_YEAR)
    return _from_counts(np.where(recent, micros, np.nan), 1)


def _from_counts(counts: NDArray[np.float64], micros_each: Any) -> pd.DatetimeIndex:
    ticks = np.empty(len(counts), np.int64)
    with np.errstate(invalid="ignore", over="ignore"):
        micros = counts * micros_each
        np.rint(micros, out=ticks, casting="unsafe")
    ticks[~((micros > -9e15) & (micros < 9e15))] = np.iinfo(np.int64).min  # which is NaT
    return pd.DatetimeIndex(ticks.view("M8[us]"), copy=False)


def _from_text(text: Column, dayfirst: bool) -> pd.DatetimeIndex:
    """As UTC. Each format is tried on the cells that the formats before it could not read."""
    times = np.full(len(text), np.datetime64("NaT", "us"))
    rows: Any = slice(None)
    tried: set[str | None] = {None}
    while len(tried) <= _MOST_FORMATS:
        forms = (time_format(cell.strip(), dayfirst) for cell in sample(text, 200))
        form = next((form for form in forms if form not in tried), None)
        if form is None:
            break
        parsed = pd.DatetimeIndex(pd.to_datetime(text, format=form, utc=True, errors="coerce"))
        if "%y" in form:
            parsed = _in_the_past(parsed)
        times[rows] = parsed.tz_localize(None).to_numpy()
        unread = np.flatnonzero(parsed.isna())
        rows = unread if isinstance(rows, slice) else rows[unread]
        left = text.iloc[unread]
        text = left.str.strip().str.replace(_SEPT, "Sep", regex=True)
        if text.equals(left):
            tried.add(form)
    return pd.DatetimeIndex(times, copy=False).tz_localize("UTC")


def _is_dayfirst(text: Column) -> bool:
    """The order of day and month under which the whole column can be read."""
    cells = (cell.strip() for cell in sample(text))
    example = next((cell for cell in cells if time_format(cell) != time_format(cell, True)), None)
    if example is None:
        return False
    for part in (spread(text, 1_000), text):
        by_day, by_month = _from_text(part, True), _from_text(part, False)
        if lead := len(by_day.dropna()) - len(by_month.dropna()):
            dayfirst = lead > 0
            break
    else:
        dayfirst = _break_tie(by_day.dropna(), by_month.dropna(), example)
    if "%y" in str(time_format(example)):
        _refuse_year_first(_from_text(text.iloc[:1_000], dayfirst), example)
    return dayfirst


def _break_tie(by_day: pd.DatetimeIndex, by_month: pd.DatetimeIndex, example: str) -> bool:
    if by_day.equals(by_month) or "%d.%m" in str(time_format(example, True)):
        return True  # nobody writes the month first with dots
    for dayfirst, times in ((True, by_day), (False, by_month)):
        if times.day.nunique() == 1 and times.year.nunique() > 1:
            return dayfirst  # monthly bars, and not a few January days of each year
    raise ValueError(
        f"dates such as {example!r} can be read day first or month first: "
        "pass dayfirst=True or False (--dayfirst or --monthfirst)"
    )


def _refuse_year_first(times: pd.DatetimeIndex, example: str) -> None:
    """24-01-02, 24-01-03 and so on would be read as one bar a year."""
    steps = np.abs(np.diff(times.dropna().normalize().unique().tz_localize(None).to_numpy()))
    if len(steps) and np.median(steps) > np.timedelta64(300, "D"):
        raise ValueError(
            f"dates such as {example!r} may start with the year: write years with four digits, "
            "or if they end with it pass dayfirst=True or False (--dayfirst or --monthfirst)"
        )
