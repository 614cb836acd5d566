"""The calls that read quotes and trades. Times may repeat, and rows keep their order."""

from typing import Any

import numpy as np
import pandas as pd

from dynaq._checks import Ints, listed
from dynaq.market.column_names import name_key
from dynaq.market.prices.lobster import lobster_files, lobster_quotes, lobster_trades
from dynaq.market.prices.reader import warn_of
from dynaq.market.prices.roles import Columns, Roles
from dynaq.market.prices.series import spelling_of
from dynaq.market.prices.sources import open_table, source_name
from dynaq.market.prices.timed import TimedTable

QUOTE_ROLES = ("bid", "ask", "bid_size", "ask_size")
TRADE_ROLES = ("price", "size")


def _spellings(sides: str, fields: str) -> list[str]:
    """As `name_key` gives them, the best first: bidpx, bestbidprice, bidpx00, pricebid..."""
    return [
        f"{best}{name}{level}"
        for level in ("", "00", "0", "1", "01")
        for best in ("", "best")
        for side in sides.split("|")
        for field in fields.split("|")
        for name in (side + field, field + side)
    ]


_PRICES, _SIZES = "|price|px|prc", "size|sz|siz|qty|quantity|volume|vol|amount|shares"
_SPELLINGS = {
    "bid": [*_spellings("bid|bids", _PRICES), "bp"],
    "ask": [*_spellings("ask|asks|offer|ofr", _PRICES), "ap"],
    "bid_size": [*_spellings("bid|bids", _SIZES), "bs"],
    "ask_size": [*_spellings("ask|asks|offer|ofr", _SIZES), "as"],
    "price": [*_spellings("|trade|last", _PRICES[1:]), "last", "p"],
    "size": [*_spellings("|trade|last", _SIZES), "s", "q"],
}


def read_quotes(
    source: Any,
    symbol: str | None = None,
    columns: Columns = None,
    dayfirst: bool | None = None,
    *,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read one symbol's best bids and asks.

    Parameters
    ----------
    source : path, open file, DataFrame or pair
        Anything that `read_prices` takes. Or either of LOBSTER's two files, with the other beside
        it; or, under other names, the pair (messages, order book).
    symbol, dayfirst, encoding
        As for `read_prices`.
    columns : dict, optional
        Names, or positions from 0, for the roles `time`, `clock`, `symbol`, `bid`, `ask`,
        `bid_size` and `ask_size`. Roles that are left out are still looked for.

    Returns
    -------
    DataFrame
        `bid`, `ask`, `bid_size` and `ask_size` on ascending times, with NaN where a side is empty.
        `attrs["summary"]` says in one line what was read.

    Examples
    --------
    >>> row = {"Time": "2024-01-30 09:30", "Bid": 9.98, "Offer": 10, "BidQty": 300, "OfferQty": 100}
    >>> dq.read_quotes(pd.DataFrame([row])).to_dict("records")
    [{'bid': 9.98, 'ask': 10.0, 'bid_size': 300.0, 'ask_size': 100.0}]
    """
    quotes, doubts = _read(source, "quotes", symbol, columns, dayfirst, encoding)
    warn_of(doubts)
    return quotes


def read_trades(
    source: Any,
    symbol: str | None = None,
    columns: Columns = None,
    dayfirst: bool | None = None,
    *,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read one symbol's trades.

    Parameters
    ----------
    source, symbol, dayfirst, encoding
        As for `read_quotes`.
    columns : dict, optional
        Names, or positions from 0, for the roles `time`, `clock`, `symbol`, `price` and `size`.

    Returns
    -------
    DataFrame
        `price` and `size` on ascending times. `attrs["summary"]` says in one line what was read.

    Examples
    --------
    >>> row = {"Time": "2024-01-30 09:30", "Price": 9.98, "Qty": 200}
    >>> dq.read_trades(pd.DataFrame([row])).to_dict("records")
    [{'price': 9.98, 'size': 200.0}]
    """
    trades, doubts = _read(source, "trades", symbol, columns, dayfirst, encoding)
    warn_of(doubts)
    return trades


def _read(
    source: Any,
    what: str,
    symbol: str | None,
    columns: Columns,
    dayfirst: bool | None,
    encoding: str | None,
) -> tuple[pd.DataFrame, list[str]]:
    """The "quotes" or "trades", and what looks wrong in them."""
    pair = lobster_files(source)
    name = source_name(source[0] if isinstance(source, tuple | list) else source)
    try:
        if pair:
            frame, doubts = (
                lobster_quotes(*pair) if what == "quotes" else lobster_trades(pair[0]),
                {},
            )
        else:
            roles = QUOTE_ROLES if what == "quotes" else TRADE_ROLES
            timed = TimedTable(open_table(source, encoding), columns, dayfirst, roles)
            frame, doubts = _events(timed, _found_roles(timed, roles), symbol), timed.doubts
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error.__cause__
    span = f", {frame.index[0]} to {frame.index[-1]}" if len(frame) else ""
    frame.attrs["summary"] = f"Read {name}: {len(frame):,} {what}{span}"
    return frame, [f"{name}: {doubt}" for doubt in doubts.values()]


def _found_roles(timed: TimedTable, roles: tuple[str, ...]) -> Roles:
    table, found = timed.table, {}
    taken = {*timed.given.values(), timed.keys["time"]}
    keys = {at: name_key(table.name(at)) for at in range(len(table.columns)) if at not in taken}
    for role in roles:
        spelling = next((key for key in _SPELLINGS[role] if key in keys.values()), None)
        claims = [at for at, key in keys.items() if key == spelling]
        if role not in timed.given and len(claims) != 1:
            names = listed(map(table.name, range(len(table.columns))))
            has = "there is no header" if table.names is None else f"the columns are {names}"
            raise ValueError(
                f"cannot tell which column is the {role}; {has}: give its name or its position "
                f"from 0, as in columns={{{role!r}: 2}} (--columns {role}=2)"
            )
        found[role] = timed.given[role] if role in timed.given else claims[0]
    return found


def _events(timed: TimedTable, roles: Roles, symbol: str | None) -> pd.DataFrame:
    rows, values = _symbol_rows(timed, roles, symbol), {}
    blank = np.ones(len(timed.times), bool)
    for role, column in roles.items():
        values[role], stray = timed.values(column)
        if len(wrong := rows[(stray & ~timed.timeless)[rows]]):
            raise ValueError(f"{timed.table.quote(int(wrong[0]), column)}, which is not a number")
        blank &= np.isnan(values[role])
    # Empty rows, notes and repeated headers have neither a time nor numbers.
    if len(wrong := rows[(timed.timeless & ~blank)[rows]]):
        raise timed.bad_time(int(wrong[0]))
    rows = _oldest_first(timed, rows[~timed.timeless[rows]])
    times = pd.DatetimeIndex(timed.times[rows], name="time")
    return pd.DataFrame({role: each[rows] for role, each in values.items()}, times, copy=False)


def _symbol_rows(timed: TimedTable, roles: Roles, symbol: str | None) -> Ints:
    # Where times repeat, a column of prices with some words in it can pass for one of symbols.
    if not timed.rows or timed.keys["symbol"] in roles.values():
        return np.arange(len(timed.times))
    if symbol is None and len(timed.rows) > 1:
        raise ValueError(
            f"it holds several symbols ({listed(timed.rows)}): "
            "pick one with symbol=NAME (--symbol NAME)"
        )
    symbols = list(timed.rows)
    return timed.rows[symbols[0] if symbol is None else spelling_of(symbol, symbols)]


def _oldest_first(timed: TimedTable, rows: Ints) -> Ints:
    """Rows in any order but these two are an error: sorting would hide a fault of the feed."""
    steps = np.diff(timed.times.view(np.int64)[rows])
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
        rows, steps = rows[::-1], -steps[::-1]
    if (steps < 0).any():
        before, row = rows[(steps < 0).argmax() :][:2]
        raise ValueError(
            f"its times are out of order: {timed.table.place(row)} has {timed.times[row]}, after "
            f"{timed.times[before]}; sort the rows by time"
        )
    return rows
