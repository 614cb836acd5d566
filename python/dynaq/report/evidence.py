"""What a result has to say, as plain sentences and tables, and how it reads in a terminal."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

_WIDTH = 88


class Table(NamedTuple):
    """The first column holds labels, the others numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Evidence(NamedTuple):
    headline: str
    remarks: Sequence[str]
    tables: Sequence[Table]
    verdict: str = ""

    def __str__(self) -> str:
        lead = [textwrap.fill(printable(text), _WIDTH) for text in (self.headline, *self.remarks)]
        tables = (aligned([table.title, *table.header[1:]], table.rows) for table in self.tables)
        return "\n\n".join(["\n".join(lead), *tables])


def figures_table(title: str, columns: Mapping[str, Any]) -> Table:
    """The main statistics of several equity curves, side by side."""
    labels = ("Total return", "Sharpe ratio", "Volatility", "Max drawdown")
    cells = [
        (
            percent(stats["total_return"]),
            ratio(stats["sharpe"]),
            percent(stats["volatility"], sign=""),
            percent(stats["max_drawdown"]),
        )
        for stats in columns.values()
    ]
    return Table(title, ("", *columns), list(zip(labels, *cells, strict=True)))


def aligned(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[printable(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "   ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for label, *cells in lines
    )


def printable(text: str) -> str:
    """A name from a file must not break the line or send escape codes to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def percent(share: float, sign: str = "+") -> str:
    """With two significant digits at least, so that a small gain never reads as none."""
    if share == 0:
        return "0%"
    if not abs(share) < 1e7:
        return f"{share * 100:{sign}.1e}%" if math.isfinite(share) else "n/a"
    digits = min(6, max(1, 1 - math.floor(math.log10(abs(share) * 100))))
    return f"{share:{sign},.{digits}%}"


def ratio(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.2f}"


def money(amount: float) -> str:
    return f"{amount:+,.2f}" if abs(amount) < 1e15 else f"{amount:+.2e}"
