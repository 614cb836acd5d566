"""Exact solutions of an MDP: the best policy, and the worth of a given one (docs/solving.md)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynaq._checks import Floats, Ints, one_of, positive_number, real_number, whole_number
from dynaq.rl.discounted import solve_discounted
from dynaq.rl.mdp import MAX_PAIRS, MDP
from dynaq.rl.table import Table, largest

METHODS = ("auto", "value", "policy", "modified")
MAX_HORIZON = 1_000_000
_EVALUATION_TOLERANCE = 1e-6  # relative; `evaluate` goes as far below it as rounding lets it


@dataclass(frozen=True, eq=False)
class Solution:
    """The optimal action values (S, A), state values (S,) and actions (S,) of an MDP.

    With a horizon each gains a leading axis for time, so that `policy[t]` acts at step `t`. A
    disallowed action has a `q` of minus infinity. No value is further than `error_bound` from the
    true one, rounding included.
    """

    q: Floats
    values: Floats
    policy: Ints
    error_bound: float


def solve(
    mdp: MDP,
    gamma: float = 0.95,
    horizon: int | None = None,
    method: str = "auto",
    tol: float = 1e-6,
) -> Solution:
    """Find the optimal values to within `tol`, or raise a ValueError that says why not.

    `method` is "value", "policy" or "modified" (policy) iteration, or "auto", which adapts to the
    problem. A `horizon` is always solved by backward induction, and an endless task with
    `gamma=1` by policy iteration.
    """
    gamma, tol = _checked_gamma(mdp, gamma), positive_number("tol", tol)
    one_of("method", method, METHODS)
    solution = _solve(mdp, gamma, horizon, method, tol)
    if not solution.error_bound <= tol:
        cure = "a larger tol or a lower gamma" if method == "auto" else "method='auto'"
        raise ValueError(
            f"the values could be found only to within {solution.error_bound:.2g}, "
            f"not tol={tol:g}; try {cure}"
        )
    return solution


def evaluate(
    mdp: MDP, policy: ArrayLike, gamma: float = 0.95, horizon: int | None = None
) -> Floats:
    """The expected discounted reward from each state under `policy`, as exact as rounding allows.

    `policy` holds an action for each state, or (S, A) probabilities. With a `horizon` the result
    has a leading axis for time, as in `solve`, and so may a policy of integers.
    """
    gamma, policy = _checked_gamma(mdp, gamma), np.asarray(policy)
    if policy.shape == (horizon, mdp.n_states) and policy.dtype.kind in "iu":
        values = np.zeros((len(policy) + 1, mdp.n_states))
        for time in reversed(range(len(policy))):
            values[time] = Table.of(_following(mdp, policy[time])).backup(values[time + 1], gamma)
        return values[:-1]
    solution = _solve(_following(mdp, policy), gamma, horizon, "policy", 0.0)
    if not solution.error_bound <= _EVALUATION_TOLERANCE * max(1.0, largest(solution.values)):
        raise ValueError(
            f"the values could be found only to within {solution.error_bound:.2g}; lower gamma"
        )
    return solution.values


def _checked_gamma(mdp: MDP, gamma: float) -> float:
    if not isinstance(mdp, MDP):
        raise TypeError(f"mdp must be a dynaq.MDP, not {type(mdp).__name__}")
    return real_number("gamma", gamma, 0, 1)


def _solve(mdp: MDP, gamma: float, horizon: int | None, method: str, tol: float) -> Solution:
    table, shape = Table.of(mdp), mdp.rewards.shape
    with np.errstate(over="ignore", invalid="ignore"):  # an overflow shows in the bound
        if horizon is not None:
            longest = min(MAX_HORIZON, MAX_PAIRS // mdp.rewards.size)
            horizon = whole_number("horizon", horizon, 1, longest)
            q, chosen, bound = _backward_induction(table, gamma, horizon)
            shape = (horizon, *shape)
        elif gamma == 1:
            from dynaq.rl.episodic import solve_episodic

            q, chosen, bound = solve_episodic(table)
        else:
            q, bound = solve_discounted(table, gamma, method, tol)
            chosen = table.best_rows(q)
    values = np.take_along_axis(q, chosen, axis=-1)
    if not np.isfinite(values).all():
        raise ValueError("the values are too large for floating point; scale the rewards down")
    return Solution(q.reshape(shape), values, chosen - table.choices[:-1], bound)


def _backward_induction(table: Table, gamma: float, horizon: int) -> tuple[Floats, Ints, float]:
    q = np.empty((horizon, len(table.rewards)))
    chosen = np.empty((horizon, table.n_states), np.int64)
    values, error, bound = np.zeros(table.n_states), 0.0, 0.0
    for time in reversed(range(horizon)):
        later = largest(values)
        q[time] = table.backup(values, gamma)
        chosen[time] = table.best_rows(q[time])
        values = q[time][chosen[time]]
        error = gamma * error + table.rounding * max(later, largest(values))
        bound = max(bound, error)
    return q, chosen, bound


def _following(mdp: MDP, policy: ArrayLike) -> MDP:
    """The MDP with a single action, which is to follow `policy`."""
    weights = _action_weights(mdp, np.asarray(policy))
    if mdp.allowed is not None and (barred := (weights > 0) & ~mdp.allowed).any():
        state, action = np.argwhere(barred)[0]
        raise ValueError(f"the policy takes action {action} in state {state}, which is not allowed")
    lengths = np.diff(mdp.offsets)
    used = np.repeat(weights.ravel() > 0, lengths)
    rows = np.repeat(np.arange(weights.size), lengths * (weights.ravel() > 0))
    return MDP.from_outcomes(
        mdp.n_states,
        1,
        states=rows // mdp.n_actions,
        actions=np.zeros_like(rows),
        next_states=mdp.successors[used],
        probabilities=mdp.probabilities[used] * weights.ravel()[rows],
        rewards=(weights * mdp.rewards).sum(axis=1, keepdims=True),
        terminal=mdp.terminal,
    )


def _action_weights(mdp: MDP, policy: NDArray[Any]) -> Floats:
    """The probability of each action in each state; all zero in terminal states."""
    shape, live = mdp.rewards.shape, ~mdp.terminal[:, None]
    if policy.shape == shape[:1] and policy.dtype.kind in "iuf":
        weights = (policy[:, None] == np.arange(mdp.n_actions)).astype(np.float64)
    elif policy.shape == shape and policy.dtype.kind in "iufb":
        weights = policy.astype(np.float64)
    else:
        raise ValueError(
            f"policy must be {shape[:1]} actions or {shape} probabilities, "
            f"not {policy.dtype} of shape {policy.shape}"
        )
    weights = np.where(live, weights, 0.0)
    totals = weights.sum(axis=1, keepdims=True)
    sound = (weights >= 0).all(axis=1, keepdims=True) & (np.abs(totals - live) <= 1e-6)
    if not sound.all():
        state = sound.argmin()
        raise ValueError(
            f"the policy must give state {state} an action from 0 to {mdp.n_actions - 1}, or "
            f"probabilities that sum to 1, not {policy[state].tolist()}"
        )
    return weights / np.where(live, totals, 1.0)
