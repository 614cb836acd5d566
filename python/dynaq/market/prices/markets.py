"""Many symbols' bars, from files, tables or both. One that cannot be read spoils no other."""

from collections import Counter
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from dynaq._checks import attempt
from dynaq.market.bars import ADJUSTED_CLOSE_KEYS, name_key
from dynaq.market.prices.reader import file_label, read_symbols


def read_markets(prices: Any, **how: Any) -> dict[Any, Any]:
    """Each symbol's bars, or the error that reading them gave. `how` is as for `read_prices`."""
    if isinstance(prices, pd.Series) or (isinstance(prices, pd.DataFrame) and _is_bars(prices)):
        return {"prices": prices}
    if isinstance(prices, Mapping | pd.DataFrame):
        sources = list(prices.items())
    else:
        paths = [prices] if isinstance(prices, str | PathLike) else list(prices)
        if not all(isinstance(path, str | PathLike) for path in paths):
            raise TypeError("a list of prices must hold files; pass bars as {symbol: bars}")
        sources = [(None, path) for path in dict.fromkeys(map(Path, paths))]
    found = []
    for name, source in sources:
        if not isinstance(source, str | PathLike):
            found.append((name, source, source))
            continue
        held = attempt(read_symbols, source, **how)
        for symbol, bars in ({"": held} if isinstance(held, Exception) else held).items():
            whole = name is not None and (isinstance(held, Exception) or len(held) == 1)
            found.append((name if whole else symbol or file_label(source), source, bars))
    if not found:
        raise ValueError("there are no prices to test on: name a file, or pass bars")
    uses = Counter(symbol for symbol, _, _ in found)
    return {
        f"{symbol} ({source})" if uses[symbol] > 1 and source is not bars else symbol: bars
        for symbol, source, bars in found
    }


def _is_bars(table: pd.DataFrame) -> bool:
    """Or else it has a column of closes for each symbol."""
    names = map(name_key, table.columns)
    return table.columns.nlevels > 1 or any(key in ("close", *ADJUSTED_CLOSE_KEYS) for key in names)
