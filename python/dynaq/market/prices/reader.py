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
    """Read one symbol's bars from a price file or a table.

    What looks wrong is reported as a `PriceWarning`, and what cannot be read as a `ValueError`.

    Parameters
    ----------
    source : path, open file, DataFrame or Series
        Delimited text (also compressed), Parquet or an Excel workbook.
    symbol : str, optional
        The symbol to read, where the source holds several.
    columns : dict, optional
        Names, or positions from 0, for the roles `time`, `clock`, `symbol`, `open`, `high`, `low`,
        `close`, `adj_close` and `volume`, as in `{"time": "Fecha", "close": "Último"}`. Roles that
        are left out are still looked for.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February. It is needed only where no date tells.

    Returns
    -------
    DataFrame
        On ascending times: `close`, with `open`, `high`, `low` and `volume` where known, and every
        other number column. `attrs["summary"]` says in one line what was read.

    Examples
    --------
    >>> table = pd.DataFrame({"Date": ["31/01/2024", "30/01/2024"], "Last": ["$12.50", "$11.25"]})
    >>> dq.read_prices(table)["close"].tolist()
    [11.25, 12.5]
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
    """Read the closes of every symbol in a price file or a table.

    Parameters
    ----------
    source, columns, dayfirst
        As for `read_prices`.

    Returns
    -------
    DataFrame
        A column for each symbol, with NaN where it has no bar. A series that has no symbol is
        named after its file.

    Examples
    --------
    >>> table = pd.DataFrame({"date": "2024-01-30", "ticker": ["A", "B"], "close": [10, 50]})
    >>> dq.read_closes(table).to_dict("list")
    {'A': [10.0], 'B': [50.0]}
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
