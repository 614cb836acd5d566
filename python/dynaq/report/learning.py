"""Pictures of a learner: its learning curve, and its way through a maze."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints
from dynaq.report.canvas import BLUE, ORANGE, literal, new_figure, styled

_MAX_POINTS = 200


@styled
def learning_curve(
    returns: Floats, checkpoints: Ints, rewards: Floats, q_changes: Floats
) -> Figure:
    """Returns by episode, or if none ended rewards by step, beside the largest update of Q."""
    figure, axes = new_figure(1, 2 if len(rewards) else 1, squeeze=False)
    if len(returns):
        _draw_returns(axes[0, 0], returns)
    elif len(rewards):
        axes[0, 0].plot(checkpoints, rewards, color=BLUE, marker=".")
        axes[0, 0].set(title="Mean reward of a step", xlabel="Step", xscale="log")
    panel = axes[0, -1]
    panel.plot(checkpoints, q_changes, color=ORANGE, marker=".")
    panel.set(title="Largest update of Q", xlabel="Step")
    if q_changes.any():
        panel.set(xscale="log", yscale="log")
    return figure


def _draw_returns(panel: Any, returns: Floats) -> None:
    size = -(-len(returns) // _MAX_POINTS)
    firsts = np.arange(0, len(returns), size)
    ends = np.append(firsts[1:], len(returns))
    means = np.add.reduceat(returns, firsts) / (ends - firsts)
    panel.plot(ends, means, color=BLUE, marker="." if len(means) < 30 else "")
    title = "Return" if size == 1 else f"Return, mean of {size:,} episodes"
    panel.set(title=title, xlabel="Episode")
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))


@styled
def maze_figure(
    cells: NDArray[np.str_],
    values: Floats,
    moves: Ints,
    path: Sequence[int],
    curves: Mapping[str, Floats],
) -> Figure:
    """A maze's values, best moves (row and column steps) and path, beside steps per episode."""
    figure, (maze, steps) = new_figure(1, 2, size=(11, 4))
    _draw_maze(maze, cells, values.reshape(cells.shape), moves.reshape(*cells.shape, 2))
    rows, columns = np.divmod(np.array(path, np.int64), cells.shape[1])
    maze.plot(columns, rows, color=ORANGE, linewidth=5, alpha=0.8, zorder=1)
    for label, lengths in curves.items():
        steps.plot(np.arange(1, len(lengths) + 1), lengths, label=literal(label))
    steps.set(title="Steps per episode", xlabel="Episode", yscale="log")
    steps.yaxis.set_major_formatter("{x:,.0f}")
    steps.legend(frameon=False)
    return figure


def _draw_maze(panel: Any, cells: NDArray[np.str_], values: Floats, moves: Ints) -> None:
    panel.imshow(values, cmap="Blues", vmax=values.max() + 0.6 * np.ptp(values))
    panel.imshow(np.ma.masked_where(cells != "#", values), cmap=ListedColormap(["#3a3f47"]))
    rows, columns = np.nonzero(cells == ".")
    down, right = moves[rows, columns].T
    panel.quiver(columns, rows, right, -down, pivot="middle", scale=24, width=0.005, zorder=2)
    for row, column in np.argwhere(np.isin(cells, ["S", "G"])):
        panel.text(
            column, row, cells[row, column], ha="center", va="center", size=15, weight="bold"
        )
    panel.set(title="Learned values, best moves and path", xticks=[], yticks=[])
    panel.spines[:].set_visible(True)
