"""The best actions for a task, on a model of the market.

Each sweep backs up every action from every level, in every market state: Dyna's planning, taken
to its limit. With a horizon, one sweep for each period gives the exact answer, last period first.
Without one, sweeps go on until the values settle.
"""

from typing import NamedTuple, Self

import numpy as np

from dynaq import _core as core
from dynaq._checks import Floats, Indices, Ints
from dynaq.control.market import Market
from dynaq.control.task import Task, spread

_TOLERANCE = 1e-9  # of the largest reward
_ROUNDING = 1e-13  # of the largest value
_SWEEPS_A_STEP, _STEPS_A_LEAP, _MOST_LEAPS = 6, 6, 100_000


class _Problem(NamedTuple):
    """A task and a market, as the core's `back_up` takes them."""

    sources: Ints
    successors: Ints
    weights: Floats  # gamma times the chance of each step from a source to a successor
    rewards: Floats
    after: Indices
    fills: Floats

    @classmethod
    def of(cls, task: Task, market: Market) -> Self:
        after = task.inventory.successors(len(market.drifts))
        rewards = task.rewards(market)
        if not np.isfinite(rewards.max(axis=2)).all():
            raise ValueError("every state needs an allowed action with a finite reward")
        transitions = market.transitions.reshape(len(rewards), len(rewards))
        sources, successors = np.array(np.nonzero(transitions), np.int64)
        weights = task.gamma * transitions[sources, successors]
        fills = spread(task.inventory.fills, rewards.shape)
        return cls(sources, successors, weights, rewards, after, fills)


def plan(task: Task, market: Market) -> Indices:
    """Find the best action everywhere.

    Returns
    -------
    array of int
        By (market state, level held), after a first axis for the period if `task` has a horizon.
    """
    problem = _Problem.of(task, market)
    if task.horizon is None:
        return core.control.back_up(problem, _relative_values(problem), 1)
    values = np.full(problem.rewards.shape[:2], task.final, float)
    actions = np.empty((task.horizon, *values.shape), np.int32)
    for period in reversed(range(task.horizon)):
        actions[period] = core.control.back_up(problem, values, 1)
    return actions


def action_values(task: Task, market: Market) -> Floats:
    """Solve a task that never ends for its Q table.

    Returns
    -------
    array
        By (market state, level held, action); -inf where an action is not allowed.
    """
    problem = _Problem.of(task, market)
    values, q = _relative_values(problem), np.empty(problem.rewards.shape)
    core.control.back_up(problem, values, 1, q)
    # What the first level earns in each state is the part that relative values leave out.
    discounting = task.gamma * market.transitions
    worth = np.linalg.solve(np.eye(len(q)) - discounting, values[:, 0])
    return np.asarray(q + (worth - values[:, 0])[:, None, None])


def _relative_values(problem: _Problem) -> Floats:
    """The value of each level less the first's, by market state.

    No action moves the market, so only these differences decide, and they settle as fast as
    inventories are turned over, however slowly the market mixes. Where positions are kept for
    very long, leaps to where the values are heading make up for it.
    """
    rewards = problem.rewards
    tolerance = _TOLERANCE * max(rewards.max(), -rewards.min(where=rewards > -np.inf, initial=0))
    start = fallback = np.zeros(rewards.shape[:2])
    least_change = np.inf
    for _ in range(_MOST_LEAPS):
        steps = [start]
        for _ in range(_STEPS_A_LEAP):
            values = steps[-1].copy()
            core.control.back_up(problem, values, _SWEEPS_A_STEP)
            steps.append(values - values[:, :1])
            change = np.ptp(steps[-1] - steps[-2], axis=1).max()
            if change <= tolerance + _ROUNDING * np.abs(values).max():
                return steps[-1]
        if change < least_change or start is fallback:
            least_change, fallback, start = change, steps[-1], _extrapolated(np.array(steps))
        else:  # the leap did harm, and plain sweeps never do
            start = fallback
    raise ValueError("planning does not settle; lower gamma")


def _extrapolated(steps: Floats) -> Floats:
    """The mix of successive values whose changes cancel best (reduced rank extrapolation)."""
    changes = np.diff(steps, axis=0).reshape(len(steps) - 1, -1)
    shares = np.linalg.lstsq(np.diff(changes, axis=0).T, changes[-1], rcond=1e-12)[0]
    return np.asarray(steps[-1] - (shares[:, None] * changes[1:]).sum(0).reshape(steps[0].shape))
