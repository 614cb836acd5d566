"""The calls that read prices."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import pandas as pd

from dynaq._checks import attempt
from dynaq.market.bars import listed
from dynaq.market.prices import audit
from dynaq.market.prices.series import PriceTable
from dynaq.market.prices.sources import UNNAMED, Source, open_table, source_name
from dynaq.market.prices.table import PriceWarning


def read_prices(
    source: Source,
    symbol: str | None = None,
    columns: Mapping[str, str | int] | None = None,
    dayfirst: bool | None = None,
) -> pd.DataFrame:
    """Bars from a price file or a DataFrame, with one line on them in `attrs["summary"]`.

    `symbol` picks one of several. `columns` maps roles to names or positions, as in
    `{"time": "Fecha", "close": "Último"}`. `dayfirst` says how to read 01/02/2024. Each is needed
    only where the file does not tell. What looks wrong is reported as a `PriceWarning`.
    """
    name = source_name(source)
    with _errors_naming(name):
        prices = PriceTable(open_table(source), columns, dayfirst)
        symbol = prices.pick(symbol, name)
        bars = prices.bars(symbol)
    bars.attrs["summary"] = f"Read {name}: {bars.attrs['summary']}"
    _warn(name, [*prices.doubts, *audit.doubts(bars)])
    return bars


def read_closes(
    source: Source, columns: Mapping[str, str | int] | None = None, dayfirst: bool | None = None
) -> pd.DataFrame:
    """The closes of every symbol in a table, one column each, and NaN where one has no bar.

    A series that has no symbol is named after its file.
    """
    name = source_name(source)
    closes, doubts = {}, []
    with _errors_naming(name):
        prices = PriceTable(open_table(source), columns, dayfirst)
        for symbol in prices.priced_symbols():
            bars = prices.bars(symbol, closes_only=True)
            closes[symbol or file_label(source)] = bars["close"]
            doubts += _doubts_of(symbol, bars)
    frame = pd.concat(closes, axis=1, sort=True)
    several = audit.span(pd.DatetimeIndex(frame.index), listed(closes, 5))
    frame.attrs = {
        "summary": f"Read {name}: {several if len(closes) > 1 else bars.attrs['summary']}"
    }
    _warn(name, [*prices.doubts, *doubts])
    return frame


def read_symbols(
    source: Source, columns: Mapping[str, str | int] | None = None, dayfirst: bool | None = None
) -> dict[str, pd.DataFrame | Exception]:
    """Each symbol's bars, or the error that reading them gave."""
    prices = PriceTable(open_table(source), columns, dayfirst)
    held = {symbol: attempt(prices.bars, symbol) for symbol in prices.priced_symbols()}
    read = {symbol: bars for symbol, bars in held.items() if not isinstance(bars, Exception)}
    doubts = [doubt for symbol, bars in read.items() for doubt in _doubts_of(symbol, bars)]
    _warn(source_name(source), [*prices.doubts, *doubts])
    return held


def _doubts_of(symbol: str, bars: pd.DataFrame) -> list[str]:
    return [f"{symbol}: {doubt}" if symbol else doubt for doubt in audit.doubts(bars)]


def file_label(source: Source) -> str:
    name = source_name(source)
    stem = re.sub(r"(\.(csv|tsv|txt|parquet|pq|xls[xm]|gz|bz2|xz|zip))+$", "", name, flags=re.I)
    return "close" if name == UNNAMED else stem


@contextmanager
def _errors_naming(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error.__cause__


def _warn(name: str, doubts: Iterable[str]) -> None:
    for doubt in dict.fromkeys(doubts):
        warnings.warn(f"{name}: {doubt}", PriceWarning, stacklevel=3)
