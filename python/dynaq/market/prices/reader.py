"""The calls that read prices."""

import warnings
from collections.abc import Iterable
from typing import Any

import pandas as pd

from dynaq.market.prices.panels import ReadOptions, read_symbols
from dynaq.market.prices.roles import Columns
from dynaq.market.prices.series import NO_PRICES
from dynaq.market.prices.sources import Source, source_name
from dynaq.market.prices.table import PriceWarning


def read_prices(
    source: Source,
    symbol: str | None = None,
    columns: Columns = None,
    dayfirst: bool | None = None,
    *,
    encoding: str | None = None,
    every: str | None = None,
) -> pd.DataFrame:
    """Read one symbol's bars from a price file or a table.

    What looks wrong is reported as a `PriceWarning`, and what cannot be read as a `ValueError`.

    Parameters
    ----------
    source : path, open file, DataFrame or Series
        Delimited text (also compressed), Parquet, Feather or an Excel workbook; or a pandas,
        polars or Arrow table.
    symbol : str, optional
        The symbol to read, where the source holds several.
    columns : dict, optional
        Names, or positions from 0, for the roles `time`, `clock`, `symbol`, `open`, `high`, `low`,
        `close`, `adj_close` and `volume`, as in `{"time": "Fecha", "close": "Último"}`. Roles that
        are left out are still looked for.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February. It is needed only where no date tells.
    encoding : str, optional
        Such as "cp1251". By default it is inferred.
    every : str, optional
        Make bars of this length from ticks or finer bars: "30s", "5min", "1h", "1d", "1w" or "1mo".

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
    with ReadOptions(columns, dayfirst, encoding, every).opened(source) as (prices, described):
        reading = prices.read(prices.pick(symbol, name), with_other_symbols=True)
    reading.bars.attrs["summary"] = f"Read {described}: {reading.summary()}"
    warn_of(f"{name}: {doubt}" for doubt in (prices.doubts | reading.doubts).values())
    return reading.bars


def read_panel(
    source: Any,
    columns: Columns = None,
    dayfirst: bool | None = None,
    *,
    encoding: str | None = None,
    every: str | None = None,
) -> dict[Any, pd.DataFrame]:
    """Read the bars of many symbols.

    A symbol that cannot be read, or such a file in a folder, is left out and named in a
    `PriceWarning`. It is an error if nothing is left, or if a file that you name cannot be read.

    Parameters
    ----------
    source : path, table, list or dict
        A long or wide file or table, a folder, a pattern such as "data/*.csv", a list of these,
        or a dict of them by symbol. A series that has no symbol is named after its file.
    columns, dayfirst, encoding, every
        As for `read_prices`. They apply to every file.

    Returns
    -------
    dict
        Each symbol's bars, as `read_prices` gives them, on that symbol's own times.

    Examples
    --------
    >>> table = pd.DataFrame(
    ...     {"date": "2024-01-30", "symbol": ["CAD10", "3M"], "close": [98, 95], "carry": [1, 2]}
    ... )
    >>> panel = dq.read_panel(table)
    >>> list(panel), list(panel["3M"])
    (['CAD10', '3M'], ['close', 'carry'])
    """
    reading = read_symbols(source, ReadOptions(columns, dayfirst, encoding, every))
    warn_of([*reading.doubt_lines(), *reading.failure_lines()])
    return reading.bars


def read_closes(
    source: Source,
    columns: Columns = None,
    dayfirst: bool | None = None,
    *,
    encoding: str | None = None,
    every: str | None = None,
) -> pd.DataFrame:
    """Read the closes of every symbol in a price file or a table.

    Parameters
    ----------
    source, columns, dayfirst, encoding, every
        As for `read_panel`, but a symbol whose prices cannot be read is an error.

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
    reading = read_symbols(source, ReadOptions(columns, dayfirst, encoding, every))
    for error in reading.failures.values():
        if NO_PRICES not in str(error):
            raise error
    warn_of([*reading.doubt_lines(), *reading.failure_lines()])
    closes = {symbol: bars["close"] for symbol, bars in reading.bars.items()}
    frame: pd.DataFrame = pd.concat(closes, axis=1, sort=True)
    frame.attrs = {"summary": reading.summary()}
    return frame


def warn_of(lines: Iterable[str]) -> None:
    """The warnings point at the caller of the function that calls this."""
    for line in lines:
        warnings.warn(line, PriceWarning, stacklevel=3)
