"""Numbers as people write them: with currency signs, grouped digits or a decimal comma."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from dynaq._checks import Bools, Floats
from dynaq.market.prices.table import Column

_MISSING_WORDS = r"null|NaN|-nan|n/a|NA|n.a.|n/d|ND|#N/A|#N/A N/A|<NA>|NaT|None|\N"
MISSING = frozenset(
    spelling
    for word in _MISSING_WORDS.split("|")
    for spelling in (word, word.lower(), word.upper())
) | {"", ".", "..", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "Null", "Nan"}

_CODES = "USD EUR GBP GBX JPY CHF CAD AUD NZD CNY HKD INR KRW BRL MXN SEK NOK DKK PLN ZAR TRY USDT"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[$€£¥₹₩₽₺₪₿]|zł|Kč|kr\.?|Rs\.?|{_CODES.replace(' ', '|')})"
_NUMBER = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[-+]?)(?:{_CURRENCY} ?)?(?P<inner>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]{0,60}\d)?\.?)(?:[eE](?P<exponent>[-+]?\d{1,3}))?"
    rf" ?(?P<scale>[KkMmBbT%]?)(?P<trailing>-?)(?: ?{_CURRENCY})?\)?",
    re.ASCII,
)
_EXPONENTS = {"": 0, "K": 3, "M": 6, "B": 9, "T": 12, "%": -2}
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
# Digits under each decimal mark. Groups of two are the Indian way: 12,34,567.
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{group}' ]\d{{2,3}})*[{group}' ]\d{{3}})([{mark}]\d*)?"
    )
    for mark, group in (".,", ",.")
}
_UNGROUP = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
PLAIN = {mark: re.compile(rf"[-+]?\d+([{mark}]\d*)?([eE][-+]?\d+)?", re.ASCII) for mark in ".,"}


def is_number(text: str) -> bool:
    return bool(_marks(text))


def decimal_mark(cells: Iterable[object]) -> str | None:
    """The mark that most cells need. None where all can be read both ways, as 1,234 can."""
    fits = (_marks(cell) for cell in cells if isinstance(cell, str))
    votes = Counter(marks for marks in fits if len(marks) == 1)
    return max(".,", key=votes.__getitem__) if votes else None


def read_numbers(column: Column, mark: str) -> tuple[Floats, Bools]:
    """The values, and which cells hold something else. Those and missing ones are NaN."""
    if column.dtype == np.float64:
        values = column.to_numpy()
        values.flags.writeable = True  # the table is the reader's own, and the bars are the user's
    elif column.dtype.kind in "iuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
    else:
        codes, distinct = pd.factorize(column)
        parsed = [_read_cell(cell, mark) for cell in distinct.tolist()]
        values = np.array([*parsed, np.nan], np.float64)[codes]  # the code of a blank is -1
    stray = np.isinf(values)
    return (np.where(stray, np.nan, values) if stray.any() else values), stray


def _read_cell(cell: object, mark: str) -> float:
    """NaN for a missing value, and infinity for what is no number at all."""
    if not isinstance(cell, str):
        cell, mark = str(cell), "."
    if PLAIN[mark].fullmatch(cell):
        return float(cell.replace(",", "."))
    if cell.strip() in MISSING:
        return np.nan
    match = _match(cell)
    if not match or not _DIGITS[mark].fullmatch(match["digits"]):
        return np.inf
    signs = (match["bracket"] or "") + match["sign"] + match["inner"] + match["trailing"]
    exponent = int(match["exponent"] or 0) + _EXPONENTS[match["scale"].upper()]
    value = float(f"{match['digits'].translate(_UNGROUP[mark])}e{exponent}")
    return -value if signs.strip("+") else value


def _match(text: str) -> re.Match[str] | None:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    match = _NUMBER.fullmatch(text.strip())
    return match if text.count("(") == text.count(")") else None


def _marks(text: str) -> str:
    """The decimal marks under which `text` is a number."""
    match = _match(text)
    return "".join(mark for mark in ".," if match and _DIGITS[mark].fullmatch(match["digits"]))
