"""Which column of a table is which."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import permutations
from typing import TypeAlias

import numpy as np
import pandas as pd

from dynaq._checks import Bools, Floats
from dynaq.market.bars import listed
from dynaq.market.column_names import (
    CLOSE_ROLES,
    LAST_RANK,
    MOST_FIELDS,
    PRICE_ROLES,
    are_fields,
    name_key,
    ranked_role,
    role_of,
    symbols_and_fields,
)
from dynaq.market.prices.numbers import MISSING, is_number, read_numbers
from dynaq.market.prices.table import Column, RawTable, cell_text, sample
from dynaq.market.prices.times import holds_clocks, holds_day_numbers, holds_times

Roles: TypeAlias = dict[str, int]  # a role, and the position of its column

VALUE_ROLES = (*PRICE_ROLES, "volume")
KEY_ROLES = ("time", "clock", "symbol")
Columns: TypeAlias = Mapping[str, str | int] | None  # a role, and its column's name or position


def given_roles(table: RawTable, columns: Columns, value_roles: Sequence[str]) -> Roles:
    """The user's `columns=`, as positions."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise TypeError(
            f"columns must be like {{'time': 'Date', 'close': 'Last'}}, not {columns!r}"
        )
    known = {name_key(role): role for role in (*KEY_ROLES, *value_roles)}
    wanted = {name_key(role): column for role, column in columns.items()}
    if "date" in wanted:
        if "time" in wanted:
            wanted["clock"] = wanted["time"]
        wanted["time"] = wanted.pop("date")
    if unknown := wanted.keys() - known.keys():
        raise ValueError(
            f"columns maps roles ({', '.join(known.values())}) to columns, "
            f"and {min(unknown)!r} is not a role"
        )
    roles = {known[key]: _position(table, column) for key, column in wanted.items()}
    if "time" in roles and list(roles.values()).count(roles["time"]) > 1:
        raise ValueError(f"columns gives {table.name(roles['time'])!r} two roles: keep one")
    return roles


def key_roles(table: RawTable, given: Roles) -> Roles:
    """The columns that say which bar a row is: `time`, and any `clock` and `symbol`."""
    roles: Roles = {role: given[role] for role in KEY_ROLES if role in given}
    free = [at for at in range(len(table.columns)) if at not in given.values()]
    if "time" not in roles:
        roles["time"] = _time_column(table, free)
    free = [at for at in free if at != roles["time"]]
    for role, find in (("clock", _clock_column), ("symbol", _symbol_column)):
        if role not in roles and (found := find(table, free)) is not None:
            roles[role] = found
    return roles


def number_columns(table: RawTable, taken: Iterable[int]) -> list[int]:
    """The columns that hold values: not times, words or row numbers."""
    free = sorted(set(range(len(table.columns))) - set(taken))
    found = [at for at in free if _holds_values(table.columns[at], table.name(at))]
    if table.names is None:
        return found
    return [at for at in found if not _is_row_number(table, at)]


def label_columns(table: RawTable, taken: Collection[int]) -> list[int]:
    """The columns of words or codes whose names claim no role."""
    texts = [at for at, column in enumerate(table.columns) if column.dtype.kind == "O"]
    free = [at for at in texts if at not in taken and role_of(table.name(at)) is None]
    return [at for at in free if _holds_labels(table.columns[at])]


def series_roles(
    table: RawTable, given: Roles, numbers: list[int], times: pd.DatetimeIndex, long: bool
) -> dict[str, Roles]:
    """The roles of each symbol that has columns of its own. A lone series has the symbol "".

    A `long` table names its symbols in a column, so its other columns are not symbols.
    """
    chosen = {role: at for role, at in given.items() if role in VALUE_ROLES}
    names = {at: table.name(at) for at in numbers}
    settled = bool(chosen.keys() & CLOSE_ROLES)
    if table.symbols and not settled:
        return _by_symbol(table, {at: (table.symbols[at], name) for at, name in names.items()})
    roles = {} if table.symbols else _named_roles(table, names, chosen.keys())
    if settled:
        return {"": _overridden(table, roles, chosen)}
    if roles.keys() & CLOSE_ROLES and (long or are_fields(names.values())):
        return {"": roles | chosen}
    for at, name in enumerate(table.names or []):
        if role_of(name) == "close" and len(name) > 3:
            raise ValueError(f"it has no prices in {table.name(at)!r}: export it again")
    if len(numbers) == 1 and (not roles or len(names[numbers[0]]) <= 2):
        return {"": {"close": numbers[0]} | chosen}
    if table.names is None:
        return {"": _positional_roles(table, numbers, times) | chosen}
    if parts := symbols_and_fields(names):
        return _by_symbol(table, parts)
    if long or len(numbers) < 2 or len(set(names.values())) < len(names):
        raise unclear(table, "close")
    return {name: {"close": at} for at, name in names.items()}


def is_one_instrument(table: RawTable, columns: list[int]) -> bool:
    """Whether columns taken for symbols look more like one symbol's prices under other names."""
    keys = {name_key(table.name(at)) for at in columns}
    if "volume" in keys or keys >= {"bid", "ask"}:
        return True
    if len(columns) > MOST_FIELDS:
        return False
    values = _head_values(table, columns)
    if keys & {"high", "vol"} or any(map(_is_volume_like, values)):
        return True
    pairs = list(permutations(values, 2)) if len(columns) >= 4 else []
    return any(_is_high_and_low(*pair) or _is_open_and_close(*pair, values) for pair in pairs)


def _is_volume_like(values: Floats) -> bool:
    """Large whole numbers that change by a sixth on a usual day."""
    known = values[values > 0]
    large = len(known) >= 10 and np.median(known) > 100 and not (known % 1).any()
    return bool(large and _typical(np.diff(np.log(known))) > 0.15)


def _is_high_and_low(high: Floats, low: Floats) -> bool:
    return bool(not (high < low).any() and (high == low).sum() > 1 and (high > low).any())


def _is_open_and_close(open_: Floats, close: Floats, columns: list[Floats]) -> bool:
    """An open lies nearer the last close than the last open, and a high lies above both."""
    crossing = min((open_ > close).sum(), (open_ < close).sum()) >= 4
    capped = any(not ((high < open_) | (high < close)).any() for high in columns)
    return crossing and capped and _typical(open_[1:] - close[:-1]) < 0.7 * _typical(np.diff(open_))


def unclear(table: RawTable, role: str) -> ValueError:
    """The error that lists the columns and shows how to name them."""
    filled = [at for at, column in enumerate(table.columns) if len(sample(column))]
    if table.names is None:
        firsts = [f"{at}: {cell_text(sample(table.columns[at]).iloc[0])}" for at in filled]
        found = f"there is no header, and the columns start with {listed(firsts)}"
    else:
        found = f"the columns are {listed(map(table.name, filled))}"
    return ValueError(f"cannot tell which column is the {role}; {found}: {naming_hint(table)}")


def naming_hint(table: RawTable) -> str:
    """It covers every price, since one that is not named would be kept as a mere feature."""
    time, other = ("0", "N") if table.names is None else ("NAME", "NAME")
    roles = ["close", "open", "high", "low", "volume"][: 5 if len(table.columns) > 2 else 1]
    pairs = {"time": time} | dict.fromkeys(roles, other)
    python = ", ".join(f"{role!r}: {column}" for role, column in pairs.items())
    option = ",".join(f"{role}={column}" for role, column in pairs.items())
    counting = ", counting from 0" if table.names is None else ""
    return f"name those that it has with columns={{{python}}} (--columns {option}){counting}"


def _position(table: RawTable, column: str | int) -> int:
    names = [table.name(at) for at in range(len(table.columns))]
    if isinstance(column, str):
        for form in (str, name_key):
            matches = [at for at, name in enumerate(names) if form(name) == form(column)]
            if len(matches) > 1:
                raise ValueError(f"{len(matches)} columns are named {column!r}: give its position")
            if matches:
                return matches[0]
    if str(column).isdecimal() and int(column) < len(names):
        return int(column)
    raise ValueError(f"it has no column {column!r}: the columns are {listed(names, 30)}")


def _time_column(table: RawTable, free: list[int]) -> int:
    ranks = {at: ranked_role(table.name(at)) for at in free}
    named = [at for at in free if ranks[at][0] == "time"]
    dated = [at for at in named if holds_times(table.columns[at])]
    if dated:
        # The finest one, so that a date does not win over the timestamp beside it.
        best = [at for at in dated if ranks[at][1] < LAST_RANK] or dated
        return max(best, key=lambda at: table.columns[at].iloc[:2_000].nunique() if best[1:] else 0)
    for at in free:
        column = table.columns[at]
        may_be_a_count = column.dtype.kind in "iuf" and (
            named or at > 1 or role_of(table.name(at)) in VALUE_ROLES
        )
        if not may_be_a_count and holds_times(column):
            return at
    if free and table.name(free[0]) == "column_0" and holds_day_numbers(table.columns[0]):
        return 0
    if named := [at for at in named if not holds_clocks(table.columns[at])]:
        return named[0]
    raise unclear(table, "time")


def _clock_column(table: RawTable, free: list[int]) -> int | None:
    for at in free:
        column = table.columns[at]
        if name_key(table.name(at)) in ("time", "hour", "minute"):
            if len(sample(column)) and not holds_times(column):
                return at
        elif column.dtype.kind in "Om" and holds_clocks(column):
            return at
    return None


def _symbol_column(table: RawTable, free: list[int]) -> int | None:
    ranks = {at: ranked_role(table.name(at)) for at in free}
    named = [at for at in free if ranks[at][0] == "symbol" and _holds_labels(table.columns[at])]
    return min(named, key=ranks.__getitem__, default=None)


def _holds_labels(column: Column) -> bool:
    """A column called "stock" may hold prices. Codes such as 3M or 7203.T have no fractions."""
    cells = [text for text in map(cell_text, sample(column)) if text not in MISSING - {"NA"}]
    fractions = any(re.search(r"\d[.,]\d", cell) for cell in cells)
    return bool(cells) and not (fractions and all(map(is_number, set(cells) - {"NA"})))


def _holds_values(column: Column, name: str) -> bool:
    role = role_of(name)
    is_time = role == "time" and (len(name) > 2 or holds_times(column))  # T is a ticker too
    if is_time or column.dtype.kind in "bMm":
        return False
    if column.dtype.kind in "iuf":
        return not pd.isna(column.array).all()
    texts = [text for text in map(cell_text, sample(column, 30)) if text not in MISSING]
    # A close that is all words must be reported, and not passed over for another column.
    return bool(texts) and (role in VALUE_ROLES or 2 * sum(map(is_number, texts)) > len(texts))


def _is_row_number(table: RawTable, at: int) -> bool:
    column = table.columns[at]
    unnamed = table.name(at).startswith(("column_", "Unnamed: ", "index"))
    return unnamed and at == 0 and all(cell_text(cell).isdigit() for cell in sample(column))


def _named_roles(table: RawTable, names: Mapping[int, str], skip: Iterable[str] = ()) -> Roles:
    claims: dict[str, list[tuple[int, int]]] = {}
    for at, name in names.items():
        role, rank = ranked_role(name)
        if role in VALUE_ROLES and role not in skip:
            claims.setdefault(role, []).append((rank, at))
    roles = {}
    for role, claimed in claims.items():
        claimed.sort()
        if role == "volume":  # MetaTrader leaves the real volume at zero beside the tick volume
            claimed.sort(key=lambda claim: not (_head_values(table, [claim[1]])[0] > 0).any())
        elif claimed[1:] and claimed[0][0] == claimed[1][0]:
            if role in CLOSE_ROLES:
                raise unclear(table, "close")
            continue
        roles[role] = claimed[0][1]
    return roles


def _overridden(table: RawTable, roles: Roles, chosen: Roles) -> Roles:
    """The close that the user names is the close, even beside an adjusted one."""
    close = chosen["adj_close" if "adj_close" in chosen else "close"]
    names = {at: table.name(at) for at in number_columns(table, chosen.values())}
    others = (table.name(at) for role, at in chosen.items() if role in ("open", "high", "low"))
    adjusted_already = any("adj" in name_key(name) for name in others)
    rivalled = role_of(table.name(close)) is None and "close" in map(role_of, names.values())
    if adjusted_already or (rivalled and "adj_close" not in chosen):
        # The prices that were not named are on another scale.
        volume = {role: at for role, at in roles.items() if role == "volume"}
        return volume | _without(chosen, "adj_close") | {"close": close}
    if "adj_close" in chosen:
        return roles | chosen
    if role_of(table.name(close)) == "adj_close":
        raw = _named_roles(table, names, ["adj_close"])
        return raw | _without(chosen, "close") | {"adj_close": close}
    return _without(roles, "adj_close") | chosen


def _without(roles: Roles, unwanted: str) -> Roles:
    return {role: at for role, at in roles.items() if role != unwanted}


def _by_symbol(table: RawTable, parts: Mapping[int, tuple[str, str]]) -> dict[str, Roles]:
    names: dict[str, dict[int, str]] = {}
    for at, (symbol, name) in parts.items():
        names.setdefault(symbol, {})[at] = name
    found = {symbol: _named_roles(table, own) for symbol, own in names.items()}
    series = {name: roles for name, roles in found.items() if roles.keys() & CLOSE_ROLES}
    if not series:
        raise unclear(table, "close")
    return series


def _positional_roles(table: RawTable, numbers: list[int], times: pd.DatetimeIndex) -> Roles:
    """Open, high, low, close and volume in that order, where the numbers bear it out."""
    if len(numbers) < 4:
        raise unclear(table, "close")
    order = times[:2_000].argsort()
    open_, high, low, close, *rest = (values[order] for values in _head_values(table, numbers[:5]))
    outside: Bools = (np.maximum(open_, close) > high) | (np.minimum(open_, close) < low)
    backwards = _typical(close[1:] - open_[:-1]) < _typical(open_[1:] - close[:-1]) / 2
    # A fifth column that follows the close is an adjusted close, and not a volume.
    with np.errstate(divide="ignore", invalid="ignore"):
        follows = (
            rest
            and _typical(np.diff(np.log(rest[0] / close))) < _typical(np.diff(np.log(close))) / 2
        )
    if outside.mean() > 0.02 or backwards or follows:
        raise unclear(table, "close")
    return dict(zip(("open", "high", "low", "close", "volume"), numbers, strict=False))


def _typical(changes: Floats) -> float:
    known = np.abs(changes[np.isfinite(changes)])
    return float(np.median(known)) if len(known) else np.inf


def _head_values(table: RawTable, columns: list[int]) -> list[Floats]:
    return [read_numbers(table.columns[at].iloc[:2_000], table.decimal or ".")[0] for at in columns]
