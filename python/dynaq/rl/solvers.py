"""Exact solutions of an MDP: the best policy, and the worth of a given one (docs/solving.md)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynaq._checks import (
    Bools,
    Floats,
    Ints,
    MaybeNone,
    flag,
    one_of,
    positive_number,
    whole_number,
)
from dynaq.rl.average import solve_average
from dynaq.rl.discounted import solve_discounted
from dynaq.rl.mdp import MAX_PAIRS, MDP
from dynaq.rl.problem import DecisionProblem, largest
from dynaq.rl.settings import NEVER_TERMINATES, checked_gamma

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
        No value is further than this from the true one, rounding included. With
        `average_reward`, it bounds the error of `gain` instead.
    gain
        With `average_reward`, the best reward per step; `q` and `values` are then the extra reward
        of starting there rather than in state 0. Otherwise None.
    """

    q: Floats
    values: Floats
    policy: Ints
    error_bound: float
    gain: float | MaybeNone = None


def solve(
    mdp: MDP,
    gamma: float | None = None,
    horizon: int | None = None,
    method: Literal["auto", "value", "policy", "modified"] = "auto",
    tol: float = 1e-6,
    *,
    average_reward: bool = False,
) -> Solution:
    """Find the optimal policy and its values, or raise a ValueError that says why not.

    Parameters
    ----------
    mdp
        The problem.
    gamma
        The discount, from 0 to 1; by default 0.95. At 1 with no horizon, episodes must end.
    horizon
        Plan for this many steps, by backward induction.
    method
        "value", "policy" or "modified" (policy) iteration, or "auto", which adapts to the problem.
    tol
        The largest error allowed in any value.
    average_reward
        Seek the most reward per step, with no discount, in a task that never ends.

    Returns
    -------
    Solution

    Examples
    --------
    >>> mdp = dq.MDP([[[0.8, 0.2], [1, 0]], [[0, 1], [1, 0]]], rewards=[[10, -5], [4, -5]])
    >>> dq.solve(mdp, gamma=0.95).policy.tolist()
    [0, 1]
    """
    gamma = _checked_gamma(mdp, gamma, flag("average_reward", average_reward))
    tol = positive_number("tol", tol)
    one_of("method", method, METHODS)
    if average_reward:
        if horizon is not None or method != "auto":
            raise ValueError("average_reward takes no horizon and no method")
        return _solve_average(mdp, tol)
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


def _checked_gamma(mdp: MDP, gamma: float | None, average_reward: bool = False) -> float:
    if not isinstance(mdp, MDP):
        raise TypeError(f"mdp must be a dynaq.MDP, not {type(mdp).__name__}")
    return checked_gamma(gamma, average_reward)


def _solve_average(mdp: MDP, tol: float) -> Solution:
    if mdp.terminal.any():
        raise ValueError(NEVER_TERMINATES)
    problem = DecisionProblem.of(mdp)
    with np.errstate(over="ignore", invalid="ignore"):  # an overflow shows in the bound
        q, gain, bound = solve_average(problem, tol)
    if not bound <= tol:
        raise ValueError(
            f"the gain could be found only to within {bound:.2g}, not tol={tol:g}. It may differ "
            "between states that cannot reach each other; if so use a discount, else a larger tol"
        )
    chosen = problem.best_rows(q)
    q = q - q[chosen[0]]
    return Solution(
        q.reshape(mdp.rewards.shape), q[chosen], chosen - problem.choices[:-1], bound, gain
    )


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
    weights = action_weights(np.asarray(policy), (mdp.n_states, mdp.n_actions), mdp.terminal)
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


def action_weights(policy: NDArray[Any], shape: tuple[int, int], terminal: Bools) -> Floats:
    """The probability of each action in each state; all zero in terminal states."""
    live = ~terminal[:, None]
    if policy.shape == shape[:1] and policy.dtype.kind in "iuf":
        weights = (policy[:, None] == np.arange(shape[1])).astype(np.float64)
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
            f"the policy must give state {state} an action from 0 to {shape[1] - 1}, or "
            f"probabilities that sum to 1, not {policy[state].tolist()}"
        )
    return weights / np.where(live, totals, 1.0)
