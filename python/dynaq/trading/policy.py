"""A strategy's table: what its learners share."""

from collections.abc import Iterable, Sequence

import numpy as np

from dynaq._checks import Floats, Indices, Ints, within_limit
from dynaq.control.policy import Policy, best_levels
from dynaq.market.bins import Grid, quantile_edges

MAX_Q_VALUES = 20_000_000


def quantile_grid(
    names: Iterable[str], columns: Sequence[Floats], n_bins: Iterable[int], n_levels: int
) -> Grid:
    """Cut each named column into its number of bins, unless the Q table would be too large."""
    grid = Grid(dict(zip(names, map(quantile_edges, columns, n_bins), strict=True)))
    cure = "use fewer features, bins or positions"
    within_limit(grid.n_states * n_levels**2, MAX_Q_VALUES, "Q values", cure)
    return grid


def greedy_policy(grid: Grid, levels: Floats, q: Floats, visits: Ints) -> Policy:
    """Takes the position with the best `q`. A tie, or a state with no visits, keeps the old one."""
    return Policy(grid, levels, best_levels(q, known=visits != 0), q=q, visits=visits)


def changes(policy: Policy, states: Indices) -> tuple[Indices, Indices]:
    """The index of the position held before and after each of `states`, from a flat start."""
    taken = policy.follow(states)
    return np.insert(taken[:-1], 0, policy.index(0.0)), taken


def earnings(policy: Policy, states: Indices, moves: Floats, charges: Floats) -> Floats:
    """Each bar's gain after `charges`, which are by (position held, position taken)."""
    held, taken = changes(policy, states)
    return np.asarray(policy.levels[taken] * moves - charges[held, taken])
