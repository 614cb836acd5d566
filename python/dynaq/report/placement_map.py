"""Where a limit-order policy puts its order, by the time left and the queue imbalance."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dynaq._checks import Floats, Indices
from dynaq.report.canvas import new_figure, styled

# From patient to urgent: grey waits, blues and greens rest, and warm colours cross.
_COLOURS = ("#d9dce1", "#a9c8ea", "#1f63b0", "#1b8a5a", "#9bd0a8", "#e08214", "#c23b3b")


@styled
def placement_figure(
    placements: Indices,
    names: Sequence[str],
    seconds: float,
    spread_edges: Floats,
    imbalance_edges: Floats,
    title: str,
) -> Figure:
    """`placements` indexes `names`, by (period, bin of the spread, bin of the imbalance)."""
    n_periods, n_spreads, _ = placements.shape
    size = (2.2 * n_spreads + 3.4, 3.6)
    figure, (row,) = new_figure(1, n_spreads, size, sharey=True, squeeze=False)
    times, imbalances = np.linspace(seconds, 0, n_periods + 1), [-1, *imbalance_edges, 1]
    paint = {"cmap": ListedColormap(_COLOURS), "vmin": -0.5, "vmax": len(names) - 0.5}
    for axes, cells, label in zip(
        row, placements.transpose(1, 2, 0), _ranges(spread_edges), strict=True
    ):
        axes.pcolormesh(times, imbalances, cells, **paint)
        axes.set(xlim=(seconds, 0), xlabel="Seconds left")
        axes.set_title(label, fontsize="medium")
    row[0].set_ylabel("Imbalance (1: our side's queue is longer)")
    used = [Patch(color=_COLOURS[i], label=names[i]) for i in np.unique(placements)[::-1]]
    figure.legend(handles=used, loc="outside right center", frameon=False)
    figure.suptitle(title)
    return figure


def _ranges(edges: Floats) -> list[str]:
    """A title for each bin of whole ticks."""
    tops = [math.floor(edge) for edge in edges]
    bottoms = [1, *(top + 1 for top in tops)]
    closed = [f"{a}" if a == b else f"{a} to {b}" for a, b in zip(bottoms, tops, strict=False)]
    spans = [*closed, f"{bottoms[-1]} or more"]
    return [f"Spread in ticks: {span}" for span in spans] if tops else [""]
