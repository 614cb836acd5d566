"""The best actions for a task, on a model of the market.

Each sweep backs up every action from every level, in every market state: Dyna's planning, taken
to its limit. With a horizon, one sweep for each period gives the exact answer, last period first.
Without one, policy iteration goes on until a sweep no longer changes the values.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from dynaq import _core as core
from dynaq._checks import Floats, Indices, Ints
from dynaq.control.market import Market
from dynaq.control.task import Task, spread

_TOLERANCE = 1e-8  # of the largest reward
_ROUNDING = 1e-13  # of the largest value
_IMPROVING_SWEEPS, _MOST_ROUNDS, _MOST_STEPS = 3, 100, 32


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
        rewards = spread(task.rewards(market), after.shape)
        if not np.isfinite(rewards.max(axis=2)).all():
            raise ValueError("every state needs an allowed action with a finite reward")
        transitions = market.transitions.reshape(len(rewards), len(rewards))
        sources, successors = np.array(np.nonzero(transitions), np.int64)
        weights = task.gamma * transitions[sources, successors]
        fills = spread(task.inventory.fills, rewards.shape)
        return cls(sources, successors, weights, rewards, after, fills)

    def following(self, actions: Indices) -> "_Problem":
        """The same, with no choice but `actions`."""
        tables: list[Any] = [np.take_along_axis(table, actions[..., None], 2) for table in self[3:]]
        return _Problem(self.sources, self.successors, self.weights, *tables)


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
    inventories are turned over, however slowly the market mixes.
    """
    rewards = problem.rewards
    tolerance = _TOLERANCE * max(rewards.max(), -rewards.min(where=rewards > -np.inf, initial=0))
    values = np.zeros(rewards.shape[:2])
    core.control.back_up(problem, values, _IMPROVING_SWEEPS)  # often enough, where trading is cheap
    for effort in range(4, 4 + _MOST_ROUNDS):
        before = values.copy()
        actions = core.control.back_up(problem, values, _IMPROVING_SWEEPS)
        if np.ptp(values - before, axis=1).max() <= tolerance + _ROUNDING * np.abs(values).max():
            return values - values[:, :1]
        values = _evaluated(problem.following(actions), values, effort)
    raise ValueError("planning does not settle, as positions are kept almost for ever; lower gamma")


def _evaluated(problem: _Problem, values: Floats, effort: int) -> Floats:
    """Nearly the relative values of a problem with no choices: the more `effort`, the nearer.

    Sweeps alone crawl where positions are kept for long. So this takes some steps of sweeps, and
    leaps to the mix of their results whose changes cancel best (reduced rank extrapolation).
    """
    steps = [values - values[:, :1]]
    for _ in range(min(effort, _MOST_STEPS)):
        core.control.back_up(problem, values := steps[-1].copy(), 2 * effort)
        steps.append(values - values[:, :1])
    changes = np.diff(steps, axis=0).reshape(len(steps) - 1, -1)
    shares = np.linalg.lstsq(np.diff(changes, axis=0).T, changes[-1], rcond=1e-12)[0]
    return np.asarray(steps[-1] - (shares[:, None] * changes[1:]).sum(axis=0).reshape(values.shape))
