"""Exact solutions of an MDP: the best policy, and the worth of a given one (docs/solving.md)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynaq._checks import Floats, Ints, one_of, positive_number, real_number, whole_number
from dynaq.rl.discounted import solve_discounted
from dynaq.rl.mdp import MAX_PAIRS, MDP
from dynaq.rl.problem import DecisionProblem, largest

METHODS = ("auto", "value", "policy", "modified")
MAX_HORIZON = 1_000_000
_EVALUATION_TOLERANCE = 1e-6  # relative; `evaluate` goes as far below it as rounding lets it


@dataclass(frozen=True, eq=False)
class Solution:
    """What `solve` found. With a horizon each array gains a leading axis for time.

    Attributes
    ----------
    q
        The optimal action values, (S, A); minus infinity for an action that is not allowed.
    values
        The best `q` in each state.
    policy
        The first action with that `q` in each state.
    error_bound
        No value is further than this from the true one, rounding included.
    """

    q: Floats
    values: Floats
    policy: Ints
    error_bound: float


def solve(
    mdp: MDP,
    gamma: float = 0.95,
    horizon: int | None = None,
    method: Literal["auto", "value", "policy", "modified"] = "auto",
    tol: float = 1e-6,
) -> Solution:
    """Find the optimal policy and its values, or raise a ValueError that says why not.

    Parameters
    ----------
    mdp
        The problem.
    gamma
        The discount, from 0 to 1. At 1 with no horizon, episodes must be able to end.
    horizon
        Plan for this many steps, by backward induction.
    method
        "value", "policy" or "modified" (policy) iteration, or "auto", which adapts to the problem.
    tol
        The largest error allowed in any value.

    Returns
    -------
    Solution

    Examples
    --------
    >>> mdp = dq.MDP([[[0.8, 0.2], [1, 0]], [[0, 1], [1, 0]]], rewards=[[10, -5], [4, -5]])
    >>> dq.solve(mdp, gamma=0.95).policy.tolist()
    [0, 1]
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
    """The worth of a given policy, as exact as rounding allows.

    Parameters
    ----------
    mdp, gamma, horizon
        As for `solve`.
    policy
        An action for each state, or (S, A) probabilities; or else (horizon, S) actions.

    Returns
    -------
    ndarray
        The expected discounted reward from each state, with a leading axis for any horizon.

    Examples
    --------
    >>> dq.evaluate(dq.MDP([[[1.0]]], [[3.0]]), policy=[0], gamma=0.5).round(6).tolist()
    [6.0]
    """
    gamma, policy = _checked_gamma(mdp, gamma), np.asarray(policy)
    if policy.shape == (horizon, mdp.n_states) and policy.dtype.kind in "iu":
        values = np.zeros((len(policy) + 1, mdp.n_states))
        for time in reversed(range(len(policy))):
            values[time] = DecisionProblem.of(_following(mdp, policy[time])).backup(
                values[time + 1], gamma
            )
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
    problem, shape = DecisionProblem.of(mdp), mdp.rewards.shape
    with np.errstate(over="ignore", invalid="ignore"):  # an overflow shows in the bound
        if horizon is not None:
            longest = min(MAX_HORIZON, MAX_PAIRS // mdp.rewards.size)
            horizon = whole_number("horizon", horizon, 1, longest)
            q, chosen, bound = _backward_induction(problem, gamma, horizon)
            shape = (horizon, *shape)
        elif gamma == 1:
            from dynaq.rl.episodic import solve_episodic

            q, chosen, bound = solve_episodic(problem)
        else:
            q, bound = solve_discounted(problem, gamma, method, tol)
            chosen = problem.best_rows(q)
    values = np.take_along_axis(q, chosen, axis=-1)
    if not np.isfinite(values).all():
        raise ValueError("the values are too large for floating point; scale the rewards down")
    return Solution(q.reshape(shape), values, chosen - problem.choices[:-1], bound)


def _backward_induction(
    problem: DecisionProblem, gamma: float, horizon: int
) -> tuple[Floats, Ints, float]:
    q = np.empty((horizon, len(problem.rewards)))
    chosen = np.empty((horizon, problem.n_states), np.int64)
    values, error, bound = np.zeros(problem.n_states), 0.0, 0.0
    for time in reversed(range(horizon)):
        later = largest(values)
        q[time] = problem.backup(values, gamma)
        chosen[time] = problem.best_rows(q[time])
        values = q[time][chosen[time]]
        error = gamma * error + problem.rounding * max(later, largest(values))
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
