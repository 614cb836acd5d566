"""Pictures of an execution policy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints
from dynaq.report.canvas import GREY, new_figure


def trades_figure(inventories: Ints, trades: Mapping[str, NDArray[Any]]) -> Figure:
    """A heat map of each named table of trades, by (period, inventory)."""
    figure, axes = new_figure(
        1, len(trades), (3 * len(trades) + 1, 3.4), sharey=True, squeeze=False
    )
    # The last period's forced trades would wash out all the others.
    most = max(table[: max(len(table) * 3 // 4, 1)].max() for table in trades.values())
    for panel, (name, table) in zip(axes[0], trades.items(), strict=True):
        periods = np.arange(len(table))
        cells = panel.pcolormesh(periods, inventories, table.T, cmap="YlOrRd", vmin=0, vmax=most)
        panel.set(title=name, xlabel="Period")
    axes[0, 0].set_ylabel("Shares left")
    axes[0, 0].yaxis.set_major_formatter(EngFormatter())
    figure.colorbar(
        cells, ax=axes[0], label="Shares to trade", format=EngFormatter(), extend="max", pad=0.015
    )
    return figure


def paths_figure(prices: Floats, remaining: NDArray[Any], fixed: Mapping[str, Floats]) -> Figure:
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
