"""Units by symbol, as `dynaq orders` is given them."""

import csv
import io
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from dynaq._checks import attempt, listed

_SYMBOL_COLUMNS = ("symbol", "ticker", "instrument")
_UNIT_COLUMNS = ("units", "shares", "quantity", "qty", "position", "held", "lot")


def parse(option: str, text: str) -> float | dict[str, float]:
    """A number, pairs such as SPY=120,QQQ=-40, JSON, or the name of a CSV or JSON file."""
    if isinstance(number := attempt(float, text), float):
        return number
    try:
        if not text.startswith("{") and (Path(text).expanduser().exists() or "=" not in text):
            text = Path(text).expanduser().read_text("utf-8-sig").strip()
        elif not text.startswith("{"):
            text = "\n".join(",".join(pair.rsplit("=", 1)) for pair in text.split(","))
        rows = json.loads(text).items() if text.startswith("{") else _rows(text)
        units: dict[str, float] = {}
        for symbol, amount in rows:  # a broker may list a symbol once for each purchase
            units[symbol.strip()] = units.get(symbol.strip(), 0.0) + float(amount)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{option} must give a number of units for each symbol: {error}") from None
    return units


def _rows(text: str) -> Any:
    """Two columns with or without a header, or more columns with one."""
    if not text:
        raise ValueError("the file is empty; pass 0 for none")
    separator = max(",;\t", key=text.partition("\n")[0].count)
    first, *rest = rows = [row for row in csv.reader(io.StringIO(text), delimiter=separator) if row]
    if len(first) == 2:
        return rest if isinstance(attempt(float, first[1]), Exception) else rows
    names = [name.strip().lower() for name in first]
    places = [
        [names.index(n) for n in known if n in names] for known in (_SYMBOL_COLUMNS, _UNIT_COLUMNS)
    ]
    if not all(places) or any(len(row) != len(first) for row in rest):
        raise ValueError("name the file's columns symbol and units, and fill every row")
    return [(row[places[0][0]], row[places[1][0]]) for row in rest]


def of_symbols(
    option: str, symbols: Collection[str], amounts: dict[str, float]
) -> dict[str, float]:
    """Under the policy's own spelling of each symbol, whatever letter case was typed."""
    units: dict[str, float] = {}
    for typed, amount in amounts.items():
        key = typed.casefold()
        alike = [typed] if typed in symbols else [s for s in symbols if s.casefold() == key]
        if len(alike) != 1:
            raise ValueError(f"{option} names {typed!r}, but this policy trades {listed(symbols)}")
        (symbol,) = alike
        units[symbol] = units.get(symbol, 0.0) + amount
    return units


def of_one_symbol(name: str, amounts: float | dict[str, float]) -> float:
    """For a policy of one symbol, whose `name` may be empty."""
    if not isinstance(amounts, dict):
        return amounts
    own = [units for symbol, units in amounts.items() if symbol.casefold() == name.casefold()]
    if own or not amounts:
        return sum(own, 0.0)
    if name or len(amounts) > 1:
        raise ValueError(
            f"cannot tell which of {', '.join(amounts)} this policy trades; give a number"
        )
    return next(iter(amounts.values()))
