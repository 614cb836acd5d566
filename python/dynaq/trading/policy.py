"""A strategy's table: what its learners share."""

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from dynaq import _core as core
from dynaq._checks import Bools, Floats, Indices, Ints, within_limit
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


def positions_taken(policy: Policy, states: Indices, held: Floats, closed: Bools) -> Floats:
    """Follow the table for each symbol of (bars, symbols) `states`, going flat where `closed`."""
    actions = policy.by_period
    if closed.any():  # one more state, in which every position leads to none
        states = np.where(closed, np.int32(policy.grid.n_states), states)
        actions = np.pad(actions, ((0, 0), (0, 1), (0, 0)), constant_values=policy.index(0.0))
    midway = (policy.levels[:-1] + policy.levels[1:]) / 2
    starts = midway.searchsorted(held).astype(np.int32)
    return policy.levels.take(core.control.follow(actions, states, starts, len(states)))


def say_of_each(policy: Policy) -> dict[str, float]:
    """For each feature with bins, how much the position varies along it when all else is fixed."""
    grid, visits = policy.grid, np.reshape(cast(Ints, policy.visits), policy.grid.shape)
    wanted = policy.levels[policy.actions].mean(axis=1).reshape(grid.shape)
    variations = {}
    for axis, name in enumerate(grid.edges):
        if name in grid.used:
            sums, counts = ((visits * a).sum(axis, keepdims=True) for a in (wanted, 1))
            variations[name] = float((visits * (wanted - sums / np.maximum(counts, 1)) ** 2).sum())
    return variations


def changes(policy: Policy, states: Indices) -> tuple[Indices, Indices]:
    """The index of the position held before and after each of `states`, from a flat start."""
    taken = policy.follow(states)
    return np.insert(taken[:-1], 0, policy.index(0.0)), taken


def earnings(policy: Policy, states: Indices, moves: Floats, charges: Floats) -> Floats:
    """Each bar's gain after `charges`, which are by (position held, position taken)."""
    held, taken = changes(policy, states)
    return np.asarray(policy.levels[taken] * moves - charges[held, taken])
