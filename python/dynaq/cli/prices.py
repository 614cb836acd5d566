"""The options and the loading step of every command that takes price files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dynaq._files import input_files
from dynaq.cli import output
from dynaq.cli.groups import with_group

if TYPE_CHECKING:
    import pandas as pd

    from dynaq.market.prices.panels import ReadOptions

_PANEL = "Price file"

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Price files, or a folder of them.")
]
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
Encoding = Annotated[
    str | None,
    typer.Option("--encoding", help="Such as cp1251; inferred by default.", rich_help_panel=_PANEL),
]
Every = Annotated[
    str | None,
    typer.Option(
        "--every",
        metavar="LENGTH",
        help="Make bars of this length from ticks or finer bars: 30s, 5min, 1h, 1d, 1w, 1mo.",
        rich_help_panel=_PANEL,
    ),
]


def _reading(
    columns: Columns = None,
    dayfirst: DayFirst = None,
    encoding: Encoding = None,
    every: Every = None,
) -> dict[str, Any]:
    return {"columns": columns, "dayfirst": dayfirst, "encoding": encoding, "every": every}


# For a command that ends in `**reading`, and passes that on to one of the loaders below.
with_reading_options = with_group("reading", _reading)


def load_market(
    files: Sequence[Path], symbol: str | None = None, **reading: Any
) -> "pd.DataFrame | dict[Any, pd.DataFrame]":
    """A panel, or one symbol's bars if `symbol` picks one or there is no other."""
    if symbol is not None and len(paths := [*input_files(files[0]), *files[1:]]) == 1:
        return load_bars(paths[0], symbol, **reading)
    panel = load_panel(files, symbol, **reading)
    return panel if len(panel) > 1 else next(iter(panel.values()))


def load_panel(
    files: Sequence[Path], symbol: str | None = None, **reading: Any
) -> "dict[Any, pd.DataFrame]":
    """Read every symbol, or the one that is named, and say on stderr what was read."""
    from dynaq.market.prices.panels import read_symbols
    from dynaq.market.prices.reader import warn_of

    panel = read_symbols(files, read_options(**reading))
    if symbol is not None:
        panel.keep_only(symbol)
    warn_of([*panel.doubt_lines(), *panel.failure_lines()])
    output.note(panel.summary())
    return panel.bars


def load_bars(
    path: Path,
    symbol: str | None = None,
    columns: str | None = None,
    dayfirst: bool | None = None,
    **reading: Any,
) -> "pd.DataFrame":
    """Read one symbol from a price file, and say on stderr what was read."""
    from dynaq.market.prices import read_prices

    bars = read_prices(path, symbol, parse_columns(columns), dayfirst, **reading)
    output.note(bars.attrs["summary"])
    return bars


def read_options(columns: str | None = None, **reading: Any) -> "ReadOptions":
    from dynaq.market.prices.panels import ReadOptions

    return ReadOptions(parse_columns(columns), **reading)


def parse_columns(text: str | None) -> dict[str, str] | None:
    """`time=Fecha,close=Último` as `read_prices` takes it. A name may hold commas."""
    if text is None:
        return None
    pairs = [pair.partition("=") for pair in re.split(r",(?=[\w ]+=)", text)]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError(f"--columns takes pairs such as time=Date,close=Last, not {text!r}")
    return {role.strip(): name.strip() for role, _, name in pairs}
