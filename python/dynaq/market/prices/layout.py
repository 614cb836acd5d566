"""Where the table starts among the first rows of a file, and what its columns are called."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

from dynaq.market.column_names import PRICE_ROLES, role_of
from dynaq.market.prices.formats import is_clock
from dynaq.market.prices.numbers import is_number
from dynaq.market.prices.times import looks_like_time

Rows = list[list[str]]

HEAD_ROWS = 200


class Layout(NamedTuple):
    start: int  # the first row of data
    width: int
    names: list[str] | None
    symbols: list[str] | None


def split_rows(lines: list[str]) -> tuple[str, Rows]:
    """The delimiter that parts a header, or else the times in most rows, and the cells."""
    delimiters = [delimiter for delimiter in "\t;,| " if any(delimiter in line for line in lines)]
    splits = {delimiter: _split(lines, delimiter) for delimiter in delimiters or ","}

    def merit(delimiter: str) -> tuple[bool, bool, bool, int]:
        rows = [row for row in splits[delimiter] if len(row) > 1]
        timed = sum(map(_has_time, rows[-20:]))
        common = 2 * len(rows) >= sum(bool(line.strip()) for line in lines)
        named = common and delimiter != " " and any(map(_names_prices, rows[:20]))
        return named, common and timed > 0, delimiter != " ", timed or common

    delimiter = max(splits, key=merit)
    return delimiter, splits[delimiter]


def find_layout(rows: Rows) -> Layout:
    header = next((at for at, row in enumerate(rows) if _names_prices(row)), None)
    start = _first_record(rows) if header is None else _first_record_below(rows, header)
    if start is None:
        raise ValueError(_no_table(rows))
    widths = Counter(map(_width, filter(_is_record, rows[start : start + 20])))
    width = max(widths, default=_width(rows[start]))
    if header is None:
        header = _likeliest_header(rows[:start], width)
    if header is None:
        return Layout(start, max(map(len, rows[start:])), None, None)
    names = rows[header]
    if min(widths, default=0) == _width(names) + 1:
        names = _with_a_name_more(names, rows[start])
    named = max(len(names), *map(_width, rows[header:start]))
    padding = [""] * (max(map(len, rows[header:])) - len(names))
    names, symbols = _with_symbols(names + padding, rows[:header][-1:], rows[header + 1 : start])
    _refuse_overflow(rows, start, named)
    return Layout(start, len(names), names, symbols)


def _with_a_name_more(names: list[str], record: list[str]) -> list[str]:
    """The header is one short where one name covers a date and a clock, or row labels have none."""
    timed = [at for at, name in enumerate(names) if role_of(name) == "time"]
    if len(timed) == 1 and any(map(is_clock, record[timed[0] + 1 :][:1])):
        return [*names[: timed[0] + 1], "", *names[timed[0] + 1 :]]
    unlabelled = not timed and len(record) > len(names) and looks_like_time(record[0])
    return ["", *names] if unlabelled else names


def _split(lines: list[str], delimiter: str) -> Rows:
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in islice(rows, HEAD_ROWS)]


def _width(row: list[str]) -> int:
    return next((at + 1 for at in reversed(range(len(row))) if row[at]), 0)


def _has_time(row: list[str]) -> bool:
    return any(map(looks_like_time, row[:20] + row[20:][-3:]))


def _is_record(row: list[str]) -> bool:
    """A time, and a number beside it."""
    numbers = list(islice(filter(is_number, row), 2))
    return _has_time(row) and len(numbers) > any(map(looks_like_time, numbers))


def _names_prices(row: list[str]) -> bool:
    if _has_time(row):
        return False
    roles = set(map(role_of, filter(None, row[:200]))) - {None}
    return len(roles) > 1 and not roles.isdisjoint(PRICE_ROLES)


def _first_record_below(rows: Rows, header: int) -> int | None:
    for at, row in enumerate(rows[header + 1 :], header + 1):
        if _has_time(row) or (any(map(is_number, row)) and not _lists_symbols(row)):
            return at
    return None


def _first_record(rows: Rows) -> int | None:
    start = next((at for at, row in enumerate(rows) if _is_record(row)), None)
    if start is None:
        # Times may be spreadsheet day numbers or years, or the first prices may all be missing.
        likely = (sum(map(is_number, row)) > 1 or _has_time(row[:1]) for row in rows)
        return next((at for at, found in enumerate(likely) if found), None)
    column = next(at for at, cell in enumerate(rows[start]) if looks_like_time(cell))
    while start and _width(rows[start - 1]) and _continues(rows[start - 1], rows[start], column):
        start -= 1
    return start


def _continues(above: list[str], row: list[str], column: int) -> bool:
    """Whether the row above a record is one too, though its time or its price is unreadable."""
    labelled = role_of(above[0]) == "time"
    return not labelled and len(above) == len(row) and above[column][:1].isdigit()


def _likeliest_header(above: Rows, width: int) -> int | None:
    """The row that names the times, or else the fullest. The nearest one wins a tie."""
    merits = {}
    for at, row in enumerate(above):
        filled = sum(map(bool, row))
        unnamed_index = filled == 1 and width == 2 and _width(row) == 2
        if (unnamed_index or filled >= max(2, width / 2)) and not _has_time(row):
            merits[at] = ("time" in map(role_of, row[:20]), filled, at)
    return max(merits, key=merits.__getitem__, default=None)


def _lists_symbols(row: list[str]) -> bool:
    return bool(row) and role_of(row[0].lower().removesuffix("s")) == "symbol"


def _with_symbols(names: list[str], above: Rows, below: Rows) -> tuple[list[str], list[str] | None]:
    """pandas writes two-level columns as a row for each level, and then the name of the index."""
    if below and _width(below[-1]) == 1:
        names, below = [below[-1][0], *names[1:]], below[:-1]
    neighbours = [row for row in below[:1] + above if _width(row) > 1]
    prices = [name for name in names[1:] if role_of(name) in PRICE_ROLES]
    merged = "" in names[1 : _width(names)] and any(
        _width(row) > _width(names) for row in below[:1]
    )
    repeats = merged or len(set(prices)) < len(prices)
    labelled = [row for row in neighbours if _lists_symbols(row) and _width(row) >= _width(names)]
    if not prices or not (labelled or (repeats and neighbours)):
        return names, None
    symbols = ["", *(labelled or neighbours)[0][1 : len(names)]]
    symbols += [""] * (len(names) - len(symbols))
    return _unmerged(names, symbols), _unmerged(symbols, names)


def _unmerged(row: list[str], other: list[str]) -> list[str]:
    """A spreadsheet holds the text of merged cells in the first one alone."""
    filled: Iterator[str] = accumulate(row, lambda before, cell: cell or before)
    return [cell if own or twin else "" for cell, own, twin in zip(filled, row, other, strict=True)]


def _refuse_overflow(rows: Rows, start: int, width: int) -> None:
    for at, row in enumerate(rows[start:], start):
        if _width(row) > width and _is_record(row):
            raise ValueError(too_many_cells(at + 1, _width(row), width))


def too_many_cells(line: int, found: int, expected: int) -> str:
    return (
        f"line {line} has {found} cells but the table has {expected} columns: "
        "put numbers that hold the delimiter in quotes, or name every column"
    )


def _no_table(rows: Rows) -> str:
    first = next((" ".join(filter(None, row)) for row in rows if any(row)), None)
    if first is None:
        return "it is empty: export it again"
    if first.startswith(("{", "[")):
        return "it is JSON, not a table: export the prices as CSV"
    return (
        f"it has no rows with a time and a price, and starts with {first[:80]!r}: export it again"
    )
