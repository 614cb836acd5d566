"""The picture of the market-making example."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dynaq._checks import Floats
from dynaq.report.canvas import GREY, new_figure, styled


@styled
def market_making_figure(
    curves: Mapping[str, Mapping[int, float]],
    marks: Mapping[str, float],
    inventories: Floats,
    bids: Mapping[str, Floats],
) -> Figure:
    """Shares of the optimum by periods used, beside each policy's bid. The last bid is the best."""
    figure, (learning, quoting) = new_figure(1, 2, size=(11, 4.4))
    for name, curve in curves.items():
        learning.plot(list(curve), list(curve.values()), marker=".", label=name)
    for name, share in marks.items():
        learning.axhline(share, color=GREY, linestyle=":")
        place = learning.get_yaxis_transform()
        learning.text(0.02, share - 0.012, name, color=GREY, va="top", transform=place)
    learning.set(title="Share of the optimal reward", xlabel="Periods used", xscale="log")
    learning.yaxis.set_major_formatter(PercentFormatter(1))

    *learned, best = bids
    for name in learned:
        quoting.plot(inventories, bids[name])
    quoting.plot(inventories, bids[best], "k--", label=best)
    quoting.set(title="Mean depth of the bid, in the day's second quarter", xlabel="Shares held")
    quoting.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=len(bids), frameon=False)
    return figure
