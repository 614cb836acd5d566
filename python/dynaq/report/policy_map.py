"""A trading policy as heat maps, beside how often training saw each market state."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dynaq._checks import Floats, Ints
from dynaq.report.canvas import GREY, SELL_TO_BUY, literal, new_figure, styled

_UNSEEN = "#fff3c4"
_MOST_TICKS = 9


@styled
def trade_figure(edges: Mapping[str, Floats], levels: Floats, trades: Floats) -> Figure:
    """`trades` is by (market state, level held), after a first axis of periods if there is one."""
    name, cuts = next(iter(edges.items()), ("", np.zeros(1)))
    n_states, margin = trades.shape[-2], np.ptp(cuts) / len(cuts) or 1.0
    bounds = np.concatenate([cuts[:1] - margin, cuts, cuts[-1:] + margin])[: n_states + 1]
    if trades.ndim == 2:
        return trade_maps({"": trades}, name, bounds, levels)
    panels = {
        f"{name.capitalize()} {bounds[i]:.3g} to {bounds[i + 1]:.3g}" if edges else "": trades[:, i]
        for i in sorted({n_states // 4, n_states // 2, n_states - 1 - n_states // 4})
    }
    return trade_maps(panels, "period", np.arange(len(trades) + 1) - 0.5, levels)


@styled
def trade_maps(panels: Mapping[str, Floats], across: str, bounds: Any, levels: Floats) -> Figure:
    """A heat map of each titled table of trades, by (cell between `bounds`, level held)."""
    size = (2.5 * len(panels) + 2.5, 3.4)
    figure, (row,) = new_figure(1, len(panels), size, sharey=True, squeeze=False)
    # The few trades that a deadline forces would wash out all the others.
    most = max(np.quantile(np.abs(trades), 0.95) for trades in panels.values()) or 1
    for axes, (title, trades) in zip(row, panels.items(), strict=True):
        cells = axes.pcolormesh(
            bounds, _bounds(levels), trades.T, cmap=SELL_TO_BUY, vmin=-most, vmax=most
        )
        axes.set(title=literal(title), xlabel=literal(across.capitalize()))
        axes.locator_params(nbins=5, steps=[1, 2, 5], integer=True)
    row[0].set_ylabel("Held")
    row[0].yaxis.set_major_formatter("{x:,.10g}")
    figure.colorbar(cells, ax=row, label="Change in what is held", format="{x:,.10g}", pad=0.015)
    return figure


@styled
def position_figure(
    edges: Mapping[str, Floats], positions: Floats, targets: Floats, visits: Ints
) -> Figure:
    """`edges` holds the features with several bins; `targets` is (market state, position held)."""
    shown = np.ma.masked_array(targets, np.broadcast_to(visits[:, None] == 0, targets.shape))
    paint: dict[str, Any] = {
        "cmap": colormaps[SELL_TO_BUY].with_extremes(bad=_UNSEEN),
        "norm": CenteredNorm(0, 1.3 * np.abs(positions).max()),
    }
    draw = _draw_strip if len(edges) <= 1 else _draw_grids
    figure, maps = draw(edges, positions, shown, visits, paint)
    label = "Position taken" + (" (yellow: unseen)" if (visits == 0).any() else "")
    figure.colorbar(
        maps[0].collections[0],
        ax=maps,
        label=label,
        boundaries=_bounds(positions),
        values=positions,
        ticks=positions[:: -(-len(positions) // _MOST_TICKS)],
        format="%g",
    )
    return figure


def _draw_strip(
    edges: Mapping[str, Floats],
    positions: Floats,
    targets: Floats,
    visits: Ints,
    paint: dict[str, Any],
) -> tuple[Figure, list[Axes]]:
    figure, (top, bottom) = new_figure(2, size=(9, 3.6), sharex=True, height_ratios=(2, 1))
    top.pcolormesh(targets.T, edgecolors="white", linewidth=0.5, **paint)
    rows = np.arange(len(positions))[:: -(-len(positions) // _MOST_TICKS)]
    top.set_yticks(rows + 0.5, [f"{position:g}" for position in positions[rows]])
    top.set_ylabel("Position held")
    bottom.bar(np.arange(len(visits)) + 0.5, visits, width=0.9, color=GREY)
    bottom.set_ylabel("Visits")
    for name, cuts in edges.items():
        _label_bins(bottom.xaxis, name, cuts)
    if not edges:
        bottom.set(xticks=[], xlabel="One market state: no feature earned a place in the table")
    return figure, [top]


def _draw_grids(
    edges: Mapping[str, Floats],
    positions: Floats,
    targets: Floats,
    visits: Ints,
    paint: dict[str, Any],
) -> tuple[Figure, list[Axes]]:
    """The first feature runs across and the second up; any others subdivide its rows."""
    (across, x_edges), (up, y_edges), *rest = edges.items()
    held = sorted({0, int(np.abs(positions).argmin()), len(positions) - 1})
    figure, (*maps, counts) = new_figure(1, len(held) + 1, size=(9, 3.8), sharey=True)
    n_columns = len(x_edges) + 1
    for axes, index in zip(maps, held, strict=True):
        axes.pcolormesh(targets[:, index].reshape(n_columns, -1).T, **paint)
        axes.set_title(f"Holding {positions[index]:g}", fontsize="medium")
    mesh = counts.pcolormesh(visits.reshape(n_columns, -1).T, cmap="Greys", vmin=0)
    counts.set_title("Visits", fontsize="medium")
    figure.colorbar(mesh, ax=counts, ticks=MaxNLocator(integer=True))
    for axes in (*maps, counts):
        _label_bins(axes.xaxis, "", x_edges, most=4)
        axes.tick_params(axis="x", labelrotation=90)
    figure.supxlabel(literal(across), fontsize="medium")
    within = "".join(f"\nthen {name}" for name, _ in rest)
    _label_bins(maps[0].yaxis, up + within, y_edges, len(visits) // n_columns // (len(y_edges) + 1))
    return figure, maps


def _bounds(levels: Floats) -> Floats:
    """Where the cells around `levels` meet, and their two outer ends."""
    padded = np.pad(levels, 1, "reflect", reflect_type="odd")
    return (padded[:-1] + padded[1:]) / 2


def _label_bins(
    axis: Axis, name: str, edges: Floats, size: int = 1, most: int = _MOST_TICKS
) -> None:
    step = -(-len(edges) // most)
    shown = np.arange(len(edges))[(len(edges) - 1) % step // 2 :: step]
    axis.set_ticks((shown + 1) * size, [f"{edge:.3g}" for edge in edges[shown]])
    axis.set_label_text(literal(name))
