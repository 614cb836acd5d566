"""The look that all figures share. It neither depends on the user's settings nor changes them."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from matplotlib import rc_context, style
from matplotlib.figure import Figure

_Arguments = ParamSpec("_Arguments")
_Drawn = TypeVar("_Drawn")

BLUE, ORANGE, GREEN, RED, PURPLE = "#1f63b0", "#e08214", "#1b8a5a", "#c23b3b", "#7b52ab"
GREY = "#8a8f98"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, GREY)
SELL_TO_BUY = "RdBu"


def styled(draw: Callable[_Arguments, _Drawn]) -> Callable[_Arguments, _Drawn]:
    """Draw under matplotlib's defaults. Every function that makes a figure needs this."""

    @wraps(draw)
    def with_defaults(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Drawn:
        # No style holds the time zone, and the times that are drawn have none.
        with style.context("default"), rc_context({"timezone": "UTC"}):
            return draw(*arguments, **named)

    return with_defaults


class Picture(Figure):
    """A matplotlib figure that a notebook shows without pyplot."""

    # Ticks and their labels are made only when a figure is shown or saved.
    draw = styled(Figure.draw)
    savefig = styled(Figure.savefig)

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None})
    return image.getvalue()


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (9, 4), **grid: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `Figure.subplots` returns them."""
    figure = Picture(figsize=size, dpi=110, layout="constrained")
    axes = figure.subplots(rows, columns, **grid)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=PALETTE)
        panel.set_axisbelow(True)
        panel.grid(color="#e6e8eb")
    return figure, axes


def literal(text: object) -> str:
    """A user's text as a label: matplotlib would read a pair of dollar signs as mathematics."""
    return str(text).replace("$", r"\$")
