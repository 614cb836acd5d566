"""What a column's name says about its role."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import lru_cache

ADJUSTED_CLOSE_KEYS = ("adjclose", "adjustedclose", "closeadj", "closeadjusted")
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
MOST_FIELDS = 12  # a table with more columns than this is seldom about one symbol
CLOSE_ROLES = frozenset({"close", "adj_close"})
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


def name_key(name: Hashable) -> str:
    """A column's name without its letter case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(name).casefold())))


@lru_cache(maxsize=2**15)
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


def are_fields(names: Collection[str]) -> bool:
    """Whether names are those of one symbol's prices, rather than tickers.

    C, H, L, O, V, HIGH, LOW and OPEN are tickers too. As fields they come together, and with few
    others.
    """
    if any(len(name) > 3 and role_of(name) in CLOSE_ROLES for name in names):
        return True
    roles = set(map(role_of, names)) & {*PRICE_ROLES, "volume"}
    complete = bool(roles & CLOSE_ROLES) or len(roles) >= len(names) - 1
    return roles >= {"high", "low"} and complete and len(names) <= MOST_FIELDS


def fields_come_second(first: Iterable[Hashable], second: Iterable[Hashable]) -> bool:
    """Two-level columns name a field and a ticker, in either order."""
    upper, lower = ({str(name) for name in level} for level in (first, second))
    return are_fields(lower) and "close" not in map(name_key, upper)


def symbols_and_fields(names: Mapping[int, str]) -> dict[int, tuple[str, str]]:
    """The symbols and fields in names such as "AAPL.Close" or "close_AAPL", if any repeat."""
    readings = []
    for pattern in _SYMBOL_AND_FIELD:
        matches = {at: pattern.fullmatch(name[:200]) for at, name in names.items()}
        readings.append({at: (m["symbol"], m["field"]) for at, m in matches.items() if m})
    parts = max(readings, key=len)
    repeats = Counter(word for part in parts.values() for word in part)
    return parts if max(repeats.values(), default=0) > 1 else {}
