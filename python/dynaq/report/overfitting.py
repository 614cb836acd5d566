"""Error in and out of sample, as a model is allowed to fit more closely."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from dynaq.report.canvas import BLUE, GREY, new_figure, styled

if TYPE_CHECKING:
    import pandas as pd

_TALLEST = 2.5  # times the lowest error out of sample; a wild polynomial would flatten the rest


@styled
def overfitting_figure(tables: Sequence["pd.DataFrame"]) -> Figure:
    """A panel for each table of `rmse_in` and `rmse_out`, whose index is the knob that varies."""
    size = (2 + 2.6 * len(tables), 3.4)
    figure, (panels,) = new_figure(1, len(tables), size, sharey=True, squeeze=False)
    for axes, table in zip(panels, tables, strict=True):
        values = [str(value) for value in table.index]
        axes.plot(values, table["rmse_in"], "o-", color=GREY, label="In sample")
        axes.plot(values, table["rmse_out"], "o-", color=BLUE, label="Out of sample")
        axes.set_xlabel(f"{table.index.name} (closer fit →)")
    ceiling = _TALLEST * min(table["rmse_out"].min() for table in tables)
    if 0 < ceiling < panels[0].get_ylim()[1]:
        panels[0].set_ylim(-0.03 * ceiling, ceiling)
    panels[0].set_ylabel("RMSE of the forecast")
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, frameon=False, ncols=2, loc="outside upper right")
    return figure
