"""The table policy that every task saves, draws, follows and exports."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from dynaq import _core as core
from dynaq._checks import Bools, Floats, Indices, Ints
from dynaq.market.bins import Grid
from dynaq.storage import State

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Which level to hold next, from the market state and the level held.

    Attributes
    ----------
    grid : Grid
        The bins that make the market states.
    levels : array
        All that can be held, ascending.
    actions : array of int
        The index of the level to take, by (market state, level held). With a horizon, the period
        is a first axis.
    q : array or None
        The value of taking each level, by (market state, level held), for a strategy.
    visits : array of int or None
        The training bars in each market state, for a strategy.
    """

    grid: Grid
    levels: Floats
    actions: Indices
    q: Floats | None = field(default=None, kw_only=True)
    visits: Ints | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        # The core trusts these, and they may come from any file.
        shape, actions = (self.grid.n_states, len(self.levels)), self.actions
        if not all(map(ascends, (self.levels, *self.grid.edges.values()))):
            raise ValueError("its levels or bin edges do not ascend")
        if actions.shape[-2:] != shape or actions.ndim > 3 or not actions.size:
            raise ValueError("its table has the wrong shape")
        if not 0 <= actions.min() <= actions.max() < len(self.levels):
            raise ValueError("its table leads outside its levels")
        for array in self.arrays().values():
            array.flags.writeable = False

    @property
    def horizon(self) -> int | None:
        """The number of periods, or None if the policy never ends."""
        return len(self.actions) if self.actions.ndim == 3 else None

    @property
    def by_period(self) -> Indices:
        """`actions` by (period, market state, level held), with one period if there is no end."""
        return self.actions.reshape(-1, *self.actions.shape[-2:])

    def index(self, level: float) -> int:
        """The place of the nearest of `levels`."""
        return int(np.abs(self.levels - level).argmin())

    def follow(self, states: Indices, start: float = 0.0, horizon: int | None = None) -> Indices:
        """Follow the table along a path, with every action filled.

        Parameters
        ----------
        states : array of int
            The market state on each bar. Where it is -1, the level is kept.
        start : float
            What is held before the first bar.
        horizon : int, optional
            Begin again from `start` after so many bars. By default, the policy's own horizon.

        Returns
        -------
        array of int
            The index of the level taken on each bar.
        """
        if states.max(initial=-1) >= self.grid.n_states:
            raise IndexError("a market state lies outside this policy's table")
        horizon = horizon or self.horizon or len(states)
        starts = np.array([self.index(start)], np.int32)
        return core.control.follow(self.by_period, states.reshape(-1, 1), starts, horizon)[:, 0]

    def table(self, most_levels: int | None = None) -> "pd.DataFrame":
        """The policy in figures.

        Parameters
        ----------
        most_levels : int, optional
            Show only so many of the levels held, evenly spread. By default, all.

        Returns
        -------
        DataFrame
            A row for each market state (and period), indexed by its bins. The column `from x`
            holds the level to take while holding x. A strategy's also has `visits`.

        Examples
        --------
        >>> list(dq.Strategy().fit(dq.simulate.mean_reverting(1000)).policy.table())
        ['visits', 'from -1', 'from 0', 'from 1']
        """
        import pandas as pd

        axes: list[Any] = [pd.RangeIndex(self.horizon, name="period")] if self.horizon else []
        for name, edges in self.grid.used.items():
            axes.append(pd.IntervalIndex.from_breaks([-np.inf, *edges, np.inf], name=name))
        index = pd.MultiIndex.from_product(axes) if axes else pd.Index(["any"], name="state")
        last = len(self.levels) - 1
        held = np.unique(np.linspace(0, last, most_levels or last + 1).round().astype(int))
        taken = self.levels[self.actions[..., held]].reshape(len(index), -1)
        table = pd.DataFrame(taken, index, [f"from {level:.15g}" for level in self.levels[held]])
        if self.visits is not None:
            table.insert(0, "visits", self.visits)
        return table

    def plot(self) -> "Figure":
        """Draw the table as heat maps.

        Returns
        -------
        matplotlib.figure.Figure
            For a strategy, the position taken, beside the visits to each state. For a task, the
            trade; with a horizon, in a low, a middling and a high market state.
        """
        from dynaq.report import policy_map

        edges, targets = self.grid.used, self.levels[self.actions]
        if self.visits is None or self.horizon:
            return policy_map.trade_figure(edges, self.levels, targets - self.levels)
        return policy_map.position_figure(edges, self.levels, targets, self.visits)

    def arrays(self) -> dict[str, Any]:
        """The arrays of a saved file, which `stored_fields` reads."""
        arrays = {name: getattr(self, name) for name in ("levels", "actions", "q", "visits")}
        arrays |= {f"edges_{i}": edges for i, edges in enumerate(self.grid.edges.values())}
        return {name: array for name, array in arrays.items() if array is not None}


def stored_fields(state: State, *names: str) -> tuple[Grid, Floats, Indices]:
    """A saved policy's grid, levels and actions, given the names of its features."""
    edges = {name: state.array(f"edges_{i}", np.float64, None) for i, name in enumerate(names)}
    actions = state.array("actions", np.int32, *state.arrays["actions"].shape)
    return Grid(edges), state.array("levels", np.float64, None), actions


def best_levels(values: Floats, known: Bools) -> Indices:
    """From values by (case, level held, level taken). A tie or an unknown case keeps the level."""
    held = np.arange(values.shape[1])
    keep = (values[:, held, held] >= values.max(axis=2)) | ~known[:, None]
    return np.where(keep, held, values.argmax(axis=2)).astype(np.int32, order="C")


def ascends(values: Floats) -> bool:
    """Whether `values` are finite, and each is above the one before."""
    return bool(np.isfinite(values).all() and (values[1:] > values[:-1]).all())
