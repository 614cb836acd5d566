"""Pictures of the mean-reversion task."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints
from dynaq.report.canvas import BLUE, GREEN, GREY, ORANGE, SELL_TO_BUY, new_figure


def policies_figure(
    prices: Floats, inventories: Ints, trades: Mapping[str, NDArray[Any]]
) -> Figure:
    """A heat map of each named table of trades, by (price, inventory)."""
    figure, axes = new_figure(
        1, len(trades), (2.5 * len(trades) + 1, 3.4), sharey=True, squeeze=False
    )
    most = max(abs(table).max() for table in trades.values()) or 1
    for panel, (name, table) in zip(axes[0], trades.items(), strict=True):
        cells = panel.pcolormesh(
            prices, inventories, table.T, cmap=SELL_TO_BUY, vmin=-most, vmax=most
        )
        panel.set(title=name, xlabel="Price")
        panel.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5]))
    axes[0, 0].set_ylabel("Inventory, lots")
    figure.colorbar(cells, ax=axes[0], label="Lots to sell (-) or buy (+)", pad=0.015)
    return figure


def path_figure(prices: Floats, mean: float, inventories: Ints, wealth: Floats) -> Figure:
    figure, (top, middle, bottom) = new_figure(3, 1, (9, 5), sharex=True)
    top.plot(prices, color=BLUE)
    top.axhline(mean, color=GREY, linestyle="--", linewidth=1)
    top.set(ylabel="Price", title="The learned policy on a fresh path")
    middle.fill_between(range(len(prices)), inventories, step="post", color=ORANGE, linewidth=0)
    middle.set(ylabel="Inventory, lots")
    bottom.plot(wealth, color=GREEN)
    bottom.set(ylabel="Wealth", xlabel="Bar")
    bottom.yaxis.set_major_formatter("{x:,.0f}")
    figure.align_ylabels()
    return figure


def distances_figure(distances: Mapping[str, Mapping[int, float]]) -> Figure:
    """For each learner, the share of the best reward that it misses, by samples used."""
    figure, axes = new_figure(size=(7, 3.8))
    for name, curve in distances.items():
        axes.plot(list(curve), list(curve.values()), marker="o", label=name)
    axes.set(xscale="log", xlabel="Bars of experience", ylabel="Reward below the optimum's")
    axes.set_yscale("symlog", linthresh=0.01, linscale=0.4)
    shown = [distance for curve in distances.values() for distance in curve.values()]
    axes.set_ylim(min(0.0, *shown) - 0.001, 1.5 * max(0.01, *shown))
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.set_title("Distance from the optimum")
    axes.legend(frameon=False)
    return figure
