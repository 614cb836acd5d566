"""LOBSTER's two files, which have no headers and a row each for every event.

TICKER_DATE_START_END_message_LEVELS.csv     seconds, type, order, size, price, direction
TICKER_DATE_START_END_orderbook_LEVELS.csv   ask, ask size, bid, bid size, and deeper levels
"""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynaq._checks import Floats
from dynaq.market.prices.numbers import read_numbers
from dynaq.market.prices.sources import open_table, source_name

_NAME = re.compile(r"(.*\d{4}-\d\d-\d\d_\d+_\d+_)(?:message|orderbook)(_\d+\..*)")
_PRICE_UNITS = 10_000  # to the dollar
_NO_PRICE = 9_999_999_999  # stands, with either sign, where a side is empty
_EXECUTIONS, _HALT = (4, 5), 7  # of shown and of hidden orders; 6 is an auction's cross
_TRADING_RESUMES = 1  # as a halt's price; -1 begins the halt, and 0 allows quotes alone


def lobster_files(source: Any) -> tuple[Any, Any] | None:
    """The message and order book files, given both or the usual name of either."""
    if isinstance(source, tuple | list):
        if len(source) != 2:
            raise ValueError("give one file, or LOBSTER's two: (messages, order book)")
        first, second = source
        return (second, first) if "message" in source_name(second) else (first, second)
    if not isinstance(source, str | os.PathLike) or not (name := _NAME.match(Path(source).name)):
        return None
    messages, book = (f"{name[1]}{part}{name[2]}" for part in ("message", "orderbook"))
    return Path(source).with_name(messages), Path(source).with_name(book)


def lobster_quotes(messages: Any, book: Any) -> pd.DataFrame:
    """The best quotes after each event. A side is NaN while it is empty, and both in a halt."""
    times, kinds, _, prices = _messages(messages)
    asks, ask_sizes, bids, bid_sizes = _numbers(book, "order book", 4)
    if len(asks) != len(times):
        raise ValueError(
            f"LOBSTER's files must have the same rows, but the messages have {len(times):,} and "
            f"the order book {len(asks):,}"
        )
    notices = pd.Series(np.where(kinds == _HALT, prices, np.nan)).ffill().to_numpy()
    halted = notices < _TRADING_RESUMES
    bids, asks = (
        np.where(halted | (np.abs(side) >= _NO_PRICE), np.nan, side / _PRICE_UNITS)
        for side in (bids, asks)
    )
    return pd.DataFrame(
        {"bid": bids, "ask": asks, "bid_size": bid_sizes, "ask_size": ask_sizes}, times
    )


def lobster_trades(messages: Any) -> pd.DataFrame:
    """The executions of continuous trading, against shown and hidden orders."""
    times, kinds, sizes, prices = _messages(messages)
    trades = pd.DataFrame({"price": prices / _PRICE_UNITS, "size": sizes}, times)
    return trades[np.isin(kinds, _EXECUTIONS)]


def _messages(source: Any) -> tuple[pd.DatetimeIndex, Floats, Floats, Floats]:
    """Times, types, sizes and prices. A name without a date puts them on 1 January 1970."""
    seconds, kinds, _, sizes, prices = _numbers(source, "message", 5)
    if not np.isin(kinds, range(1, _HALT + 1)).all():
        raise ValueError(f"{source_name(source)} is not LOBSTER's message file: its types differ")
    date = re.search(r"\d{4}-\d\d-\d\d", source_name(source))
    midnight = np.datetime64(date[0] if date else "1970-01-01", "ns")
    times = midnight + np.rint(seconds * 1e9).astype("m8[ns]")
    return pd.DatetimeIndex(times, name="time"), kinds, sizes, prices


def _numbers(source: Any, what: str, count: int) -> list[Floats]:
    """The first `count` columns."""
    table = open_table(source)
    if len(table.columns) < count:
        raise ValueError(f"LOBSTER's {what} file has {count} columns or more, unlike this one")
    columns = [read_numbers(cells, table.decimal or ".")[0] for cells in table.columns[:count]]
    filled = ~np.isnan(columns).all(axis=0)
    for at, values in enumerate(columns):
        if (unread := np.isnan(values) & filled).any():
            place = table.quote(int(unread.argmax()), at)
            raise ValueError(f"in the {what} file, {place}, which is not a number")
    return [values[filled] for values in columns]
