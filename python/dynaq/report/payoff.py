"""An option position's profit at expiry."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from dynaq._checks import Floats
from dynaq.report.canvas import BLUE, GREEN, RED, literal, new_figure, styled


@styled
def payoff_figure(
    prices: Floats, profits: Floats, break_evens: Sequence[float], title: str
) -> Figure:
    """`prices` hold every corner and zero, so the line is straight between them."""
    figure, axes = new_figure(size=(8, 3.8))
    axes.plot(prices, profits, color=BLUE)
    for side, color in ((np.maximum(profits, 0), GREEN), (np.minimum(profits, 0), RED)):
        axes.fill_between(prices, side, color=color, alpha=0.18, linewidth=0)
    axes.axhline(0, color="black", linewidth=0.6)
    for price in break_evens:
        rising = np.interp(price * 1.0001, prices, profits) > np.interp(price, prices, profits)
        axes.plot(price, 0, "o", color="black", markersize=4)
        offset, side_of_text = ((-5, 5), "right") if rising else ((5, 5), "left")
        axes.annotate(
            f"{price:,.2f}", (price, 0), offset, textcoords="offset points", ha=side_of_text
        )
    axes.set(xlabel="Price at expiry", ylabel="Profit", xlim=(prices[0], prices[-1]))
    axes.set_title(literal(title), fontsize="medium", wrap=True)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    return figure
