"""What a column's name says about its role."""

import re
from collections import Counter
from collections.abc import Mapping

from dynaq.market.bars import ADJUSTED_CLOSE_KEYS, name_key

# The spellings of each role, the best first.
_SPELLINGS = {
    "time": "date time datetime timestamp unix opentime timeopen starttime windowstart"
    " dtyyyymmdd dt ts t",
    "symbol": "symbol ticker tickersymbol tic sym instrument pair asset stock code tscode name",
    "open": "open opening opn o",
    "high": "high highest hi h",
    "low": "low lowest lo l",
    "close": "close closing cls closelast last lasttrade settle settlement price c",
    "adj_close": " ".join(ADJUSTED_CLOSE_KEYS) + " adjustedclosing adjusted",
    "volume": "volume vol totalvolume realvolume tickvolume tickvol sharestraded v",
}
_ROLES = {
    key: (role, rank) for role, keys in _SPELLINGS.items() for rank, key in enumerate(keys.split())
}
LAST_RANK = 99
PRICE_ROLES = ("open", "high", "low", "close", "adj_close")

_DECORATION = re.compile(r"^\d+[a-z]?\. |(?<=\S)\s*[(\[].*[)\]]\s*$")  # "4. close", "Close (USD)"
_DERIVED = re.compile(r"%|\b(prev|previous|prior|chg|change|interest)\b", re.I)  # "Close (prev)"
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TIME_WORDS = {"date", "time", "datetime", "timestamp", "unix", "epoch"}
_FIELD = r"(?:adj[a-z]*[ ._]*)?close|adjusted|open|high|low|volume"
_SYMBOL_AND_FIELD = (
    re.compile(rf"(?P<symbol>.+?)[ ._:-]+(?P<field>{_FIELD})", re.IGNORECASE),
    re.compile(rf"(?P<field>{_FIELD})[ ._:-]+(?P<symbol>.+)", re.IGNORECASE),
)


def ranked_role(name: str) -> tuple[str | None, int]:
    """The role that a name claims, and its rank among the spellings of that role."""
    if _DERIVED.search(name):
        return None, LAST_RANK
    key = name_key(name)
    if key not in _ROLES:  # the brackets of "Close (adj)" matter
        key = name_key(_DECORATION.sub("", name[:200]))
    for spelling in (key, re.sub(r"^(price|px)|(price|pric|px)$", "", key)):
        if spelling in _ROLES:
            return _ROLES[spelling]
    words = [word.lower() for word in _WORD.findall(name)]
    if _TIME_WORDS.intersection(words):
        return "time", LAST_RANK
    if words[:1] == ["volume"] and len(words) == 2 and words[1] not in ("ma", "sma", "ema"):
        return "volume", LAST_RANK  # "Volume BTC"
    return None, LAST_RANK


def role_of(name: str) -> str | None:
    return ranked_role(name)[0]


def symbols_and_fields(names: Mapping[int, str]) -> dict[int, tuple[str, str]]:
    """The symbols and fields in names such as "AAPL.Close" or "close_AAPL", if any repeat."""
    readings = []
    for pattern in _SYMBOL_AND_FIELD:
        matches = {at: pattern.fullmatch(name[:200]) for at, name in names.items()}
        readings.append({at: (m["symbol"], m["field"]) for at, m in matches.items() if m})
    parts = max(readings, key=len)
    repeats = Counter(word for part in parts.values() for word in part)
    return parts if max(repeats.values(), default=0) > 1 else {}
