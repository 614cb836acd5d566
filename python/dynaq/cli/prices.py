"""The options and the loading step of every command that takes a price file."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynaq.cli import output

if TYPE_CHECKING:
    import pandas as pd

_PANEL = "Price file"

Symbol = Annotated[
    str | None,
    typer.Option(
        "--symbol", help="The symbol to read from a file that has several.", rich_help_panel=_PANEL
    ),
]
Columns = Annotated[
    str | None,
    typer.Option(
        "--columns",
        metavar="ROLE=NAME,...",
        help="Which column is which, by name or by position from 0: time=Fecha,close=Último.",
        rich_help_panel=_PANEL,
    ),
]
DayFirst = Annotated[
    bool | None,
    typer.Option(
        "--dayfirst/--monthfirst",
        help="How to read 01/02/2024, where the file does not tell.",
        show_default=False,
        rich_help_panel=_PANEL,
    ),
]


def load_bars(
    path: Path, symbol: str | None = None, columns: str | None = None, dayfirst: bool | None = None
) -> "pd.DataFrame":
    """Read a price file, and say on stderr what was read."""
    from dynaq.market.prices import read_prices

    bars = read_prices(path, symbol, parse_columns(columns), dayfirst)
    output.note(bars.attrs["summary"])
    return bars


def parse_columns(text: str | None) -> dict[str, str] | None:
    """`time=Fecha,close=Último` as `read_prices` takes it. A name may hold commas."""
    if text is None:
        return None
    pairs = [pair.partition("=") for pair in re.split(r",(?=[\w ]+=)", text)]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError(f"--columns takes pairs such as time=Date,close=Last, not {text!r}")
    return {role.strip(): name.strip() for role, _, name in pairs}
