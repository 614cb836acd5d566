"""Figures of a backtest over time. Long series are thinned, keeping their peaks and troughs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints
from dynaq.report.canvas import BLUE, GREY, ORANGE, RED, literal, new_figure, styled

Times = NDArray[np.datetime64]

_BUCKETS = 1500
_MOST_NAMED_LINES = 6
_LOG_SCALE_RANGE = 8


def rival_colors(n_curves: int) -> tuple[str, ...]:
    """For a strategy, any benchmark of its own, and last plain holding."""
    return (BLUE, ORANGE, GREY) if n_curves > 2 else (BLUE, GREY)


@styled
def equity_figure(
    times: Times, equities: Mapping[str, Floats], drawdowns: Mapping[str, Floats]
) -> Figure:
    """The first curve is the subject; the others are there to compare it with."""
    figure, (top, bottom) = new_figure(2, size=(9, 4.8), sharex=True, height_ratios=(5, 2))
    for rank, name in enumerate(equities):
        style = {
            "color": rival_colors(len(equities))[rank],
            "zorder": 3 - rank / 10,
            "linewidth": 1.2,
        }
        thinned_line(top, times, equities[name], label=literal(name), **style)
        thinned_line(bottom, times, drawdowns[name], **style)
    scale_amounts(top, list(equities.values()))
    top.set_ylabel("Equity")
    top.legend(frameon=False)
    bottom.set_ylabel("Drawdown")
    bottom.yaxis.set_major_formatter(PercentFormatter(1))
    label_times(bottom)
    return figure


@styled
def positions_figure(
    times: Times, names: Sequence[object], prices: Floats, targets: Floats
) -> Figure:
    """`prices` and `targets` are (bars, symbols)."""
    figure, (top, bottom) = new_figure(2, size=(9, 4.2), sharex=True, height_ratios=(5, 2))
    starts = np.arange(0, len(times), -(-len(times) // (2 * _BUCKETS)))
    means = np.add.reduceat(targets, starts) / np.diff(starts, append=len(times))[:, None]
    if len(names) == 1:
        thinned_line(top, times, prices[:, 0], color="#3c4553", linewidth=0.9)
        for side, color in ((np.maximum(means, 0), BLUE), (np.minimum(means, 0), RED)):
            bottom.fill_between(times[starts], side[:, 0], step="post", color=color, linewidth=0)
    else:
        lines = [thinned_line(top, times, column, linewidth=0.9) for column in prices.T]
        bottom.step(times[starts], means, where="post", linewidth=0.9)
        if len(names) <= _MOST_NAMED_LINES:
            top.legend(lines, list(map(literal, names)), frameon=False)
    scale_amounts(top, [prices])
    top.set_ylabel("Price")
    bottom.set_ylabel("Target" if len(starts) == len(times) else "Mean target")
    label_times(bottom)
    return figure


@styled
def folds_figure(labels: Sequence[str], in_sample: Floats, out_of_sample: Floats) -> Figure:
    figure, axes = new_figure(size=(9, 2.8))
    places = np.arange(len(labels))
    axes.bar(places - 0.2, in_sample, 0.4, color=GREY, label="In sample")
    axes.bar(places + 0.2, out_of_sample, 0.4, color=BLUE, label="Out of sample")
    step = -(-len(labels) // 8)
    axes.set_xticks(places[::step], [label.replace(" ", "\n") for label in labels[::step]])
    axes.axhline(0, color="black", linewidth=0.6)
    axes.grid(axis="x", visible=False)
    axes.set(xlabel="Start of the test window", ylabel="Sharpe ratio")
    figure.legend(frameon=False, ncols=2, loc="outside upper right")
    return figure


def thinned_line(axes: Axes, times: Times, values: Floats, **style: Any) -> Any:
    known = np.flatnonzero(~np.isnan(values))
    kept = known[_extremes(values[known])]
    return axes.plot(times[kept], values[kept], **style)[0]


def _extremes(values: Floats) -> Ints:
    """The places of the ends, and of each bucket's lowest and highest value."""
    n = len(values)
    if n <= 2 * _BUCKETS:
        return np.arange(n)
    size = -(-n // _BUCKETS)
    buckets = np.pad(values, (0, -n % size), mode="edge").reshape(-1, size)
    starts = np.arange(0, n, size)
    places = [starts + buckets.argmin(axis=1), starts + buckets.argmax(axis=1), [0, n - 1]]
    return np.unique(np.concatenate(places))


def scale_amounts(axes: Axes, series: Sequence[Floats]) -> None:
    low, high = min(map(np.nanmin, series)), max(map(np.nanmax, series))
    if 0 < low * _LOG_SCALE_RANGE < high:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(FuncFormatter(lambda amount, _: f"{amount:,.10g}"))


def label_times(axes: Axes) -> None:
    locator = AutoDateLocator()  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
