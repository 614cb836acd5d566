"""The one form of bars that the rest of the package works on."""

import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from dynaq._checks import Bools, Floats

FIELDS = ("open", "high", "low", "close", "volume")
ADJUSTED_CLOSE_KEYS = ("adjclose", "adjustedclose", "closeadj", "closeadjusted")
_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
_Pandas = TypeVar("_Pandas", bound="pd.DataFrame | pd.Series[Any]")
_ADJUSTMENT_ROUNDING = 1e-6  # of a price
_BELOW_A_TICK = 9e-4  # for a price so high that a real tick is a smaller share of it than that
_NUMBER_KINDS = ("floating", "integer", "mixed-integer-float", "decimal", "empty")


def as_bars(data: "pd.DataFrame | pd.Series[Any]") -> pd.DataFrame:
    """Float64 `close`, with `open`, `high`, `low` and `volume` where known, and any other columns.

    An adjusted close becomes `close`. Rows whose close is NaN stay. Clean bars are not copied.
    """
    if isinstance(data, pd.Series):
        data = data.to_frame("close")
    if not isinstance(data, pd.DataFrame):
        raise TypeError(
            f"bars must be a DataFrame or a Series of closes, not {type(data).__name__}; "
            "read_prices makes one from a file"
        )
    times = as_times(data.index)
    if times is not data.index:
        data = data.set_axis(times)
    given: dict[str, pd.Series[Any]] = {}
    others: dict[Hashable, pd.Series[Any]] = {}
    for name, (_, column) in zip(_column_names(data.columns), data.items(), strict=True):
        key = name_key(name)
        key = "adjclose" if key in ADJUSTED_CLOSE_KEYS else key
        if key in given or name in others:
            raise ValueError(f"bars has two columns named {name!r}: keep one")
        if key in FIELDS or key == "adjclose":
            given[key] = _finite_floats(column, name)
        else:
            others[name] = column
    if "adjclose" not in given and "close" not in given:
        raise ValueError(
            f"bars needs a 'close' column, but has {listed(data.columns)}: "
            "rename one, or pass it as a Series"
        )
    arrays = {name: column.to_numpy() for name, column in given.items()}
    changed = _zeros_forgotten(arrays)
    changed |= _adjusted(arrays | changed)
    # Untouched columns stay Series, so that pandas copies them if they are ever written to.
    fields: dict[str, Any] = {**given, **changed}
    known = ("close", "volume") if _lacks_a_scale(arrays) else FIELDS
    ordered: dict[Hashable, Any] = {name: fields[name] for name in known if name in fields}
    bars = pd.DataFrame(ordered | others, index=times, copy=False)
    bars.attrs.update(data.attrs)
    return bars


def as_times(index: "pd.Index[Any]") -> pd.DatetimeIndex:
    """The index as strictly ascending times."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif not isinstance(index, pd.DatetimeIndex):
        if index.inferred_type not in ("date", "datetime", "datetime64"):
            raise ValueError(
                f"bars must be indexed by time, not by {index.inferred_type} values: "
                "set a DatetimeIndex, or pass the table to read_prices"
            )
        index = pd.DatetimeIndex(index)
    if index.is_monotonic_increasing and index.is_unique and not index.hasnans:
        return index
    if index.hasnans:
        raise ValueError(f"the time of row {index.isna().argmax():,} is missing: drop that row")
    if index.has_duplicates:
        repeated = stamp(index[index.duplicated()][0])
        raise ValueError(f"the time {repeated} is repeated: keep one bar for each time")
    late = int(np.argmax(index[1:] < index[:-1]))
    raise ValueError(
        f"bars must be in ascending time order, but {stamp(index[late + 1])} follows "
        f"{stamp(index[late])}: call sort_index() first"
    )


def private(data: _Pandas) -> _Pandas:
    """A copy that the user's later writes cannot reach. From pandas 3 on, it copies no data."""
    return data.copy(deep=not _COPIES_ON_WRITE)  # type: ignore[return-value]


def priced(bars: pd.DataFrame) -> pd.DataFrame:
    """The bars that have a close, uncopied if all do."""
    return bars.dropna(subset="close") if bars["close"].hasnans else bars


def stale_opens(opens: Floats, closes: Floats) -> Bools:
    """Which opens merely repeat the previous close.

    Adjusting prices can leave the two a rounding error apart. One such near miss may be chance,
    so it counts only if the bar before had one too.
    """
    before = _last_known(closes)[:-1]
    gaps = np.abs(opens[1:] - before)
    near = (gaps < _BELOW_A_TICK) & (gaps <= _ADJUSTMENT_ROUNDING * np.abs(before))
    stale = np.append(False, gaps == 0)[: len(opens)]
    stale[2:] |= near[1:] & near[:-1]
    return stale


def name_key(name: Hashable) -> str:
    """A column's name without its letter case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(name).casefold())))


def stamp(time: pd.Timestamp) -> str:
    """A time as messages show it: the date alone at midnight."""
    return str(time.tz_localize(None)).removesuffix(" 00:00:00")


def listed(names: Iterable[Any], most: int = 12) -> str:
    """Names for a one-line message."""
    shown = [repr(str(name)[:40]) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return (", ".join(shown[:most]) or "none") + more


def _column_names(columns: "pd.Index[Any]") -> list[Hashable]:
    """Two-level columns name a field and a ticker, in either order."""
    if columns.nlevels != 2:
        return list(columns)
    names, tickers = columns.get_level_values(0), columns.get_level_values(1)
    if "close" in map(name_key, tickers):
        names, tickers = tickers, names
    symbols = [ticker for ticker in tickers.unique() if ticker != ""]
    if len(symbols) > 1:
        raise ValueError(
            f"bars holds several symbols ({listed(symbols)}): "
            f"pick one with read_prices(bars, symbol={symbols[0]!r})"
        )
    return list(names)


def _finite_floats(column: "pd.Series[Any]", name: Hashable) -> "pd.Series[float]":
    if column.dtype != np.float64:
        kind = pd.api.types.infer_dtype(column)
        if kind not in _NUMBER_KINDS:
            raise ValueError(
                f"the column {name!r} must hold numbers, not {kind} values: "
                "read_prices turns text into numbers"
            )
        column = pd.Series(column.to_numpy(np.float64, na_value=np.nan), column.index)
    infinite = np.isinf(column.to_numpy())
    if infinite.any():
        time = stamp(pd.DatetimeIndex(column.index)[int(infinite.argmax())])
        raise ValueError(f"the column {name!r} is infinite at {time}: correct it, or make it NaN")
    return column


def _zeros_forgotten(fields: dict[str, Floats]) -> dict[str, Floats]:
    """Vendors write 0 for a price they do not know. It is real only in a series that gets there."""
    close = fields["close" if "close" in fields else "adjclose"]
    changed = {}
    for name in fields.keys() & {"open", "high", "low"}:
        zero = fields[name] == 0
        if zero.any() and not (close < 0).any():
            changed[name] = np.where(zero & (close != 0), np.nan, fields[name])
    return changed


def _adjusted(fields: dict[str, Floats]) -> dict[str, Floats]:
    """The adjusted close as the close, and the other prices scaled with it."""
    adjusted, raw = fields.get("adjclose"), fields.get("close")
    if adjusted is None or (raw is not None and np.isnan(adjusted).all()):
        return {}
    scaled = {"close": adjusted.copy()}
    if raw is None:
        return scaled
    with np.errstate(divide="ignore", invalid="ignore"):
        factor = adjusted / raw
    zero = np.flatnonzero(raw == 0)
    factor[zero] = np.where(adjusted[zero] == 0, 1.0, np.nan)
    for name in fields.keys() & {"open", "high", "low"}:
        scaled[name] = fields[name] * factor
        np.copyto(scaled[name], adjusted, where=fields[name] == raw)
    if "open" in fields:
        # Adjusted closes that are rounded to cents would hide that an open is stale.
        stale = stale_opens(fields["open"], raw)[1:] & ~np.isnan(adjusted[1:])
        opens = scaled["open"][1:]
        np.copyto(opens, _last_known(adjusted)[:-1], where=stale)
        for name, widen in (("high", np.maximum), ("low", np.minimum)):
            if name in scaled:
                widen(scaled[name][1:], opens, out=scaled[name][1:], where=stale)
    return scaled


def _lacks_a_scale(fields: dict[str, Floats]) -> bool:
    """Without the raw close, other prices are of use only if they are visibly adjusted already."""
    if "close" in fields:
        return False
    if not fields.keys() >= {"high", "low"}:
        return True
    close = fields["adjclose"]
    return bool(np.any((close > fields["high"] * 1.001) | (close < fields["low"] * 0.999)))


def _last_known(closes: Floats) -> Floats:
    if not np.isnan(closes).any():
        return closes
    return np.asarray(pd.Series(closes).ffill(), np.float64)
