"""Pictures for the examples of execution and mean reversion."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints
from dynaq.report.canvas import BLUE, GREEN, GREY, ORANGE, new_figure, styled


@styled
def execution_figure(
    prices: Floats, remaining: NDArray[Any], fixed: Mapping[str, Floats]
) -> Figure:
    """Rows of prices, the shares left along each, and named fixed schedules beside them."""
    figure, (top, bottom) = new_figure(2, 1, (9, 5), sharex=True)
    top.plot(prices.T)
    top.axhline(0, color=GREY, linewidth=1)
    top.set(ylabel="Price less its mean", title="The learned policy on fresh paths")
    bottom.plot(remaining.T)
    for (name, left), style in zip(fixed.items(), ("--", ":", "-."), strict=False):
        bottom.plot(left, color="black", linestyle=style, linewidth=1, label=name)
    bottom.set(ylabel="Shares left", xlabel="Period")
    bottom.yaxis.set_major_formatter(EngFormatter())
    bottom.legend(frameon=False)
    figure.align_ylabels()
    return figure


@styled
def reversion_figure(prices: Floats, mean: float, inventories: Ints, wealth: Floats) -> Figure:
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


@styled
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
