"""A portfolio's weights, and what they earned."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dynaq.report.canvas import BLUE, GREY, literal, new_figure, styled
from dynaq.report.curves import label_times, scale_amounts, thinned_line

if TYPE_CHECKING:
    import pandas as pd

_MOST_BARS = 15


@styled
def portfolio_figure(weights: "pd.Series[float]", periods: Mapping[str, "pd.DataFrame"]) -> Figure:
    """Each period has two curves of equity: the portfolio's, then its benchmark's."""
    size, widths = (3 + 4.5 * len(periods), 3.6), [1] + [2.5] * len(periods)
    figure, (bars, *panels) = new_figure(1, 1 + len(periods), size, width_ratios=widths)
    shown = weights.nlargest(_MOST_BARS).iloc[::-1]
    bars.barh(range(len(shown)), shown, color=BLUE, tick_label=list(map(literal, shown.index)))
    bars.set_title("Weights" if len(shown) == len(weights) else "Largest weights", size="medium")
    bars.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    bars.grid(axis="y", visible=False)
    for axes, (title, curves) in zip(panels, periods.items(), strict=True):
        times = curves.index.tz_localize(None).to_numpy()  # type: ignore[attr-defined]
        for name, color, height in zip(curves, (BLUE, GREY), (3, 2), strict=True):
            values = curves[name].to_numpy()
            thinned_line(axes, times, values, label=name, color=color, zorder=height, linewidth=1.2)
        scale_amounts(axes, list(curves.to_numpy().T))
        label_times(axes)
        axes.set_title(title, size="medium")
    panels[0].legend(frameon=False)
    return figure
