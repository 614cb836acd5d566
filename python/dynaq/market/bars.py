"""The one form of bars that the package works on, and the rule that tells them from a panel."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from dynaq._checks import Bools, Floats
from dynaq._checks import listed as listed
from dynaq._pandas import pd
from dynaq.market.column_names import (
    ADJUSTED_CLOSE_KEYS,
    CLOSE_ROLES,
    are_fields,
    fields_come_second,
    role_of,
    symbols_and_fields,
)
from dynaq.market.column_names import name_key as name_key

FIELDS = ("open", "high", "low", "close", "volume")
_ADJUSTMENT_ROUNDING = 1e-6  # of a price
_BELOW_A_TICK = 9e-4  # for a price so high that a real tick is a smaller share of it than that
_CACHED_BARS = 1 << 14
_NUMBER_KINDS = ("floating", "integer", "mixed-integer-float", "decimal", "empty")


def is_panel(data: Any) -> bool:
    """Whether `data` holds prices by symbol. Only names are looked at; see `split_symbols`."""
    if isinstance(data, Mapping):
        return True
    if isinstance(data, pd.DataFrame) and data.columns.nlevels == 2:
        return len(_tickers(data.columns)) > 1
    data = as_pandas(data)
    return isinstance(data, pd.DataFrame) and not data.columns.empty and not _names_bars(data)


def split_symbols(data: Any) -> dict[Hashable, pd.DataFrame | pd.Series[Any]] | None:
    """Each symbol's bars or closes, unchecked and uncopied; None for the bars of one symbol.

    A panel is a dict by symbol, a DataFrame of closes, or one whose two-level columns name several
    tickers. A frame of price fields is bars, also with other columns beside them. A ticker such as
    LOW among other tickers is a symbol.
    """
    data = as_pandas(data)
    if not is_panel(data):
        return None
    if isinstance(data, Mapping):
        if _names_bars(data) and not any(np.ndim(part) == 2 for part in data.values()):
            raise ValueError(
                f"a dict holds prices by symbol, but {listed(data)} are the fields of one symbol: "
                "make a DataFrame of them"
            )
        return dict(data)
    if data.columns.nlevels == 2:
        level = _ticker_level(data.columns)
        return {ticker: data.xs(ticker, axis=1, level=level) for ticker in _tickers(data.columns)}
    if data.columns.has_duplicates:
        twice = data.columns[data.columns.duplicated()][0]
        raise ValueError(f"the panel has two columns named {twice!r}: keep one")
    return dict(data.items())


def as_bars(data: pd.DataFrame | pd.Series[Any]) -> pd.DataFrame:
    """Float64 `close`, with `open`, `high`, `low` and `volume` where known, and any other columns.

    An adjusted close becomes `close`, as does `Last` where there is no close. Rows whose close is
    NaN stay. Clean bars are not copied.
    """
    data = as_pandas(data)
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
    names = _column_names(data.columns)
    given: dict[str, pd.Series[Any]] = {}
    others: dict[Hashable, pd.Series[Any]] = {}
    for name, field, (_, column) in zip(names, _fields_named(names), data.items(), strict=True):
        if field in given or name in others:
            raise ValueError(f"bars has two columns named {name!r}: keep one")
        if field:
            given[field] = _finite_floats(column, name)
        else:
            others[name] = column
    if not given.keys() & CLOSE_ROLES:
        raise ValueError(
            f"bars needs a 'close' column, but has {listed(data.columns)}: rename one, pass it as "
            "a Series, or pass the table through read_prices (read_panel, for several symbols)"
        )
    arrays = {field: column.to_numpy() for field, column in given.items()}
    # Untouched columns stay Series, so that pandas copies them if they are ever written to.
    fields: dict[Hashable, Any] = {
        field: given[field] if values is arrays.get(field) else values
        for field, values in adjusted_fields(arrays, times).items()
    }
    bars = pd.DataFrame(fields | others, index=times, copy=False)
    bars.attrs.update(data.attrs)
    return bars


def adjusted_fields(
    given: dict[str, Floats], times: pd.DatetimeIndex, adjusted_name: str = "Adj Close"
) -> dict[str, Floats]:
    """Those of `FIELDS` that are known, in order, and on the scale of any `adj_close`."""
    if given.keys() >= CLOSE_ROLES:
        adjusted, raw = given["adj_close"], given["close"]
        if len(rows := np.flatnonzero((adjusted < 0) & (raw > 0))):
            raise ValueError(
                f"{adjusted_name!r} is negative on {stamp(times[rows[0]])} ({adjusted[rows[0]]:g}) "
                f"beside a positive close ({raw[rows[0]]:g}), so the adjustment is broken: drop "
                "that column, or read raw prices with columns={'close': 'Close'} "
                "(--columns close=Close)"
            )
    fields = given | _zeros_forgotten(given)
    fields |= _adjusted(fields)
    known = ("close", "volume") if _lacks_a_scale(given) else FIELDS
    return {name: fields[name] for name in known if name in fields}


def as_pandas(data: Any) -> Any:
    """A polars or Arrow table as a DataFrame on its column of times. All else stays as it is."""
    if not hasattr(type(data), "to_pandas"):
        return data
    data = data.to_pandas()
    columns = data.items() if isinstance(data, pd.DataFrame) else ()
    kinds = ("date", "datetime", "datetime64")
    timed = [name for name, column in columns if pd.api.types.infer_dtype(column) in kinds]
    return data.set_index(timed[0]) if timed else data


def as_times(index: pd.Index[Any]) -> pd.DatetimeIndex:
    """The index as strictly ascending times."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif not isinstance(index, pd.DatetimeIndex):
        if index.inferred_type not in ("date", "datetime", "datetime64"):
            raise ValueError(
                f"bars must be indexed by time, not by {index.inferred_type} values: "
                "set a DatetimeIndex, or pass the table to read_prices "
                "(read_panel, for several symbols)"
            )
        index = pd.DatetimeIndex(index)
    if index.is_monotonic_increasing and index.is_unique and not index.hasnans:
        return index
    if index.hasnans:
        raise ValueError(f"the time of row {index.isna().argmax():,} is missing: drop that row")
    if index.has_duplicates:
        repeated = stamp(index[index.duplicated()][0])
        raise ValueError(
            f"the time {repeated} is repeated: keep one bar for each time, or pass a table of "
            "several symbols through read_panel"
        )
    late = int(np.argmax(index[1:] < index[:-1]))
    raise ValueError(
        f"bars must be in ascending time order, but {stamp(index[late + 1])} follows "
        f"{stamp(index[late])}: call sort_index() first"
    )


def column_named(bars: pd.DataFrame, name: str) -> pd.Series[Any] | None:
    """The column of this name, or the only one that differs in letter case or punctuation."""
    alike = [name] if name in bars else [c for c in bars if name_key(c) == name_key(name)]
    return bars[alike[0]] if len(alike) == 1 else None


def priced(bars: pd.DataFrame) -> pd.DataFrame:
    """The bars that have a close, uncopied if all do."""
    return bars.dropna(subset="close") if bars["close"].hasnans else bars


def stale_opens(opens: Floats, closes: Floats) -> Bools:
    """Which opens merely repeat the previous close.

    Adjusting prices can leave the two a rounding error apart. One such near miss may be chance,
    so it counts only if the bar before had one too.
    """
    before = _last_known(closes)[:-1]
    stale, near = np.zeros(len(opens), bool), np.empty(len(before), bool)
    for start in range(0, len(before), _CACHED_BARS):
        bars = slice(start, start + _CACHED_BARS)
        gaps = np.abs(opens[1:][bars] - before[bars])
        stale[1:][bars] = gaps == 0
        near[bars] = (gaps < _BELOW_A_TICK) & (gaps <= _ADJUSTMENT_ROUNDING * np.abs(before[bars]))
    stale[2:] |= near[1:] & near[:-1]
    return stale


def stamp(time: pd.Timestamp) -> str:
    """A time as messages show it: the date alone at midnight."""
    return str(time.tz_localize(None)).removesuffix(" 00:00:00")


def _names_bars(labels: Iterable[Hashable]) -> bool:
    """A volume is never an asset, so any name that shows one rules out a table of closes."""
    names = [str(label) for label in labels]
    if are_fields(names) or any(len(name) > 3 and role_of(name) == "volume" for name in names):
        return True
    joined = symbols_and_fields(dict(enumerate(names)))
    return len({role_of(field) for _, field in joined.values()}) > 1


def _ticker_level(columns: pd.Index[Any]) -> int:
    return 0 if fields_come_second(columns.unique(0), columns.unique(1)) else 1


def _tickers(columns: pd.Index[Any]) -> list[Hashable]:
    return [ticker for ticker in columns.unique(_ticker_level(columns)) if ticker != ""]


def _column_names(columns: pd.Index[Any]) -> list[Hashable]:
    if columns.nlevels != 2:
        return list(columns)
    if len(symbols := _tickers(columns)) > 1:
        raise ValueError(
            f"bars holds several symbols ({listed(symbols)}): "
            f"pick one with read_prices(bars, symbol={symbols[0]!r})"
        )
    return list(columns.get_level_values(1 - _ticker_level(columns)))


def _fields_named(names: list[Hashable]) -> list[str | None]:
    keys = [name_key(name) for name in names]
    fields = {field: field for field in FIELDS} | dict.fromkeys(ADJUSTED_CLOSE_KEYS, "adj_close")
    if "close" not in keys:
        fields["last"] = "close"
    return [fields.get(key) for key in keys]


def _finite_floats(column: pd.Series[Any], name: Hashable) -> pd.Series[float]:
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
    close = fields["close" if "close" in fields else "adj_close"]
    changed = {}
    for name in fields.keys() & {"open", "high", "low"}:
        zero = fields[name] == 0
        if zero.any() and not (close < 0).any():
            changed[name] = np.where(zero & (close != 0), np.nan, fields[name])
    return changed


def _adjusted(fields: dict[str, Floats]) -> dict[str, Floats]:
    """The adjusted close as the close, and the other prices scaled with it."""
    adjusted, raw = fields.get("adj_close"), fields.get("close")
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
    close = fields["adj_close"]
    return bool(np.any((close > fields["high"] * 1.001) | (close < fields["low"] * 0.999)))


def _last_known(closes: Floats) -> Floats:
    if not np.isnan(closes).any():
        return closes
    return np.asarray(pd.Series(closes).ffill(), np.float64)
