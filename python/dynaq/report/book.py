"""Figures of a book of positions: its exposure, and where and when it earned."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from dynaq._checks import Floats
from dynaq.report.canvas import BLUE, GREY, RED, literal, new_figure, styled
from dynaq.report.curves import Times, label_times, rival_colors, thinned_line

if TYPE_CHECKING:
    import pandas as pd

_MOST_LABELS = 60


@styled
def exposure_figure(times: Times, net: Floats, leverage: Floats) -> Figure:
    figure, axes = new_figure(size=(9, 2.8))
    thinned_line(
        axes, times, leverage, color=GREY, linewidth=0.8, label="Leverage: long plus short"
    )
    thinned_line(axes, times, net, color=BLUE, linewidth=0.8, label="Net: long less short")
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set_ylabel("Times equity")
    label_times(axes)
    figure.legend(frameon=False, ncols=2, loc="outside upper right")
    return figure


@styled
def symbols_figure(profits: "pd.Series[float]") -> Figure:
    figure, axes = new_figure(size=(9, 3))
    ranked, places = profits.sort_values(ascending=False), np.arange(len(profits))
    named = len(ranked) <= _MOST_LABELS
    axes.bar(places, ranked, 0.8 if named else 1.0, color=np.where(ranked > 0, BLUE, RED))
    if named:
        labels = [literal(name)[:16] for name in ranked.index]
        axes.set_xticks(places, labels, rotation=90 if len(labels) > 8 else 0, fontsize="small")
    else:
        axes.set_xlabel("Symbols, from the best to the worst")
    axes.axhline(0, color="black", linewidth=0.6)
    axes.grid(axis="x", visible=False)
    axes.set(ylabel="Profit", xlim=(-1, len(ranked)))
    axes.yaxis.set_major_formatter(EngFormatter())
    return figure


@styled
def years_figure(returns: "pd.DataFrame") -> Figure:
    """A row for each year. The first column is the subject, and the others are its rivals."""
    figure, axes = new_figure(size=(9, 2.8))
    subject, *rivals = returns
    axes.bar(returns.index, returns[subject], color=BLUE, label=subject)
    for name, color in zip(rivals, rival_colors(returns.shape[1])[1:], strict=True):
        axes.plot(
            returns[name], "o", color=color, markersize=4.5, markeredgecolor="white", label=name
        )
    axes.axhline(0, color="black", linewidth=0.6)
    axes.grid(axis="x", visible=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(frameon=False, ncols=3, loc="outside upper right")
    return figure
