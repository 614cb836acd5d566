"""The look that all figures share. Nothing here touches pyplot or matplotlib's global settings."""

import io
from typing import Any

from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, RED, PURPLE = "#1f63b0", "#e08214", "#1b8a5a", "#c23b3b", "#7b52ab"
GREY = "#8a8f98"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, GREY)
SELL_TO_BUY = "RdBu"


class Picture(Figure):
    """A matplotlib figure that a notebook shows without pyplot."""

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
