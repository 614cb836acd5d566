"""The `--plot` option."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynaq._files import replacing
from dynaq.cli import output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = (".png", ".svg", ".pdf")


def _checked(path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() not in _FORMATS:
        raise ValueError(f"--plot writes {', '.join(_FORMATS)} files, not {path.name!r}")
    return path


Plot = Annotated[
    Path | None,
    typer.Option("--plot", metavar="OUT.png", help="Draw it: PNG, SVG or PDF.", callback=_checked),
]


def save(figure: "Figure", path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
    output.note(f"Wrote {path}")
