"""A table of cells as its source gave them, before their meaning is known."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

Column: TypeAlias = "pd.Series[Any]"
Doubts: TypeAlias = dict[str, str]  # for each kind of thing that looks wrong, a line about it


class PriceWarning(UserWarning):
    """Something in a price file looks wrong, though the file could be read.

    `warnings.simplefilter("error", dq.PriceWarning)` turns each one into an error.
    """


@dataclass
class RawTable:
    """The cells below a header, and what is needed to point a user at one of them."""

    cells: pd.DataFrame  # rows and columns are labelled by position
    names: list[str] | None  # None where there is no header
    symbols: list[str] | None = None  # each column's symbol, from a second header row
    first_line: int | None = None  # the line of row 0, where the source has lines
    decimal: str | None = None  # the decimal mark, where the numbers show it
    delimiter: str | None = None
    encoding: str | None = None  # where it was inferred, and is not UTF-8

    @cached_property
    def columns(self) -> list[Column]:
        return [column for _, column in self.cells.items()]

    def name(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column_{column}"

    def place(self, row: int) -> str:
        if self.first_line is None:
            return f"row {row}"
        texts = (column.iloc[:row] for column in self.columns if column.dtype.kind == "O")
        breaks = sum(int(text.str.count("\n").sum()) for text in texts) if self.delimiter else 0
        return f"line {self.first_line + row + breaks}"  # a quoted cell may span lines

    def quote(self, row: int, column: int) -> str:
        """Where a cell is and what it holds, for a message."""
        cell = self.columns[column].iloc[row]
        shown: str = "nothing" if pd.isna(cell) else repr(cell_text(cell)[:40])
        return f"{self.place(row)} has {shown} in {self.name(column)!r}"


def cell_text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()


def spread(column: Column, count: int) -> Column:
    """At most `count` cells from all over a column, without its blanks."""
    if len(column) > count:
        column = column.take(np.linspace(0, len(column) - 1, count).astype(np.int64))
    return column.dropna() if column.hasnans else column


def sample(column: Column, count: int = 60) -> Column:
    """Like `spread`, but it also finds the cells of a column that is mostly blank."""
    cells = spread(column, count)
    return cells if 2 * len(cells) >= min(count, len(column)) else spread(column.dropna(), count)
