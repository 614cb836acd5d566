"""Policies from a log alone: finding a good one, and saying what one is worth (docs/logs.md)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dynaq._checks import Floats, Ints, real_number
from dynaq.rl.experience import LoggedModel, Transitions, read_log
from dynaq.rl.mdp import MDP
from dynaq.rl.problem import largest
from dynaq.rl.solvers import action_weights, evaluate, solve

_CAUTION = 2.5  # standard errors
_Z = 1.96  # a 95% interval
_REFITS = 20


@dataclass(frozen=True, eq=False)
class OfflineFit:
    """What `fit_offline` found.

    Attributes
    ----------
    policy
        An action for each state. Where the log never acted, it is the log's commonest action.
    q
        Cautious action values, (S, A); minus infinity for an action that the log never tried.
    coverage
        The share of all states and actions that the log tried.
    """

    policy: Ints
    q: Floats
    coverage: float


@dataclass(frozen=True)
class OfflineValue:
    """What `evaluate_offline` found.

    Attributes
    ----------
    value
        The estimate of the policy's discounted return, from where the log's episodes start.
    interval
        A 95% interval for it. It allows for the best and the worst that could follow an action
        that the log never tried.
    coverage
        The chance that the policy keeps to actions that the log tried, with later steps discounted.
    """

    value: float
    interval: tuple[float, float]
    coverage: float


def fit_offline(
    log: Any, n_states: int, n_actions: int, gamma: float = 0.95, *, caution: float = _CAUTION
) -> OfflineFit:
    """Find a good policy from a log, being wary of actions that it seldom tried.

    The log's frequencies make a model, which is solved exactly. In it, each action is charged for
    being less well known than its state's best-known action.

    Parameters
    ----------
    log
        A DataFrame or a dict with the columns `state`, `action`, `reward`, `next_state` and
        `terminated`. It may also have `episode`, a label, and `probability`, the chance with which
        each action was chosen.
    n_states, n_actions
        The size of the table.
    gamma
        The discount, from 0 to 1.
    caution
        The charge, in standard errors. At 0, every tried action is taken at face value.

    Returns
    -------
    OfflineFit

    Examples
    --------
    >>> log = {"state": [0] * 41, "action": [0] * 40 + [1], "reward": [0, 2] * 20 + [2]}
    >>> log |= {"next_state": [0] * 41, "terminated": [True] * 41}
    >>> dq.fit_offline(log, 1, 2).policy.tolist()  # action 1 paid more, but only once
    [0]
    """
    gamma, caution = real_number("gamma", gamma, 0, 1), real_number("caution", caution, 0)
    return _fit(LoggedModel(read_log(log, n_states, n_actions)), gamma, caution)


def _fit(model: LoggedModel, gamma: float, caution: float) -> OfflineFit:
    left = model.left
    habit = _behaviour_values(model, gamma)
    variances = model.target_variances(habit, gamma)
    by_state = (variances * model.behaviour()).sum(axis=1, keepdims=True)
    # A floor, so that where all targets agree, ties go to the log's own habit.
    scale = largest(model.rewards) or 1.0
    errors = np.maximum(np.sqrt(by_state), 1e-5 * scale) / np.sqrt(np.maximum(model.counts, 1))
    # Only the excess is charged. A charge on every step would make ending early look good.
    charges = caution * (errors - errors.min(axis=1, keepdims=True))
    worst = habit[left].min()  # the worth of a state that was never left
    mdp = model.mdp(model.rewards - charges, worst, model.tried | ~left[:, None])
    best = solve(mdp, gamma, tol=1e-9 * max(largest(mdp.rewards), scale) / max(1 - gamma, 1e-3))
    commonest = np.bincount(model.log.pairs % model.n_actions).argmax()
    policy, q = np.where(left, best.policy, commonest), np.where(model.tried, best.q, -np.inf)
    return OfflineFit(policy[:-1], q[:-1], float(model.tried[:-1].mean()))


def _behaviour_values(model: LoggedModel, gamma: float) -> Floats:
    """What each state is worth under the log's own choices; one never left is worth their mean."""
    left, choices = model.left, model.behaviour()
    values = evaluate(model.mdp(model.rewards, 0.0), choices, gamma)
    if left[:-1].all():
        return values
    return evaluate(model.mdp(model.rewards, float(values[left].mean())), choices, gamma)


def evaluate_offline(log: Any, policy: ArrayLike, gamma: float = 0.95) -> OfflineValue:
    """Estimate what a policy is worth, from a log that other choices made.

    A policy looks too good on the log that it was chosen on. That is allowed for if it is what
    `fit_offline` finds in this log by default; test any other on a log that it has not seen.

    Parameters
    ----------
    log
        As for `fit_offline`. Without `episode`, rows must be in order: an episode starts after a
        terminated row, and wherever a row does not go on from the one before.
    policy
        An action for each state, or (S, A) probabilities.
    gamma
        The discount, from 0 to 1.

    Returns
    -------
    OfflineValue

    Examples
    --------
    >>> log = {"state": [0] * 400, "action": [0, 1] * 200, "reward": [0, 1, 0, 3] * 100}
    >>> log |= {"next_state": [0] * 400, "terminated": [True] * 400}
    >>> worth = dq.evaluate_offline(log, policy=[1])
    >>> round(worth.value, 1), [round(end, 1) for end in worth.interval]
    (2.0, [1.9, 2.1])
    """
    gamma, policy = real_number("gamma", gamma, 0, 1), np.asarray(policy)
    model = LoggedModel(_log_for(log, policy))
    shape = model.log.shape
    choices = action_weights(policy, shape, np.zeros(shape[0], bool))
    choices = np.vstack([choices, np.eye(1, shape[1])])
    habit = _behaviour_values(model, gamma)[:, None]  # the guess for an untried action
    values = evaluate(model.mdp(model.rewards, habit), choices, gamma)
    at_start = values[model.log.starts]

    # To first order, the error is each pair's error of the mean, times how often it is taken.
    visits = _discounted_visits(model, choices, gamma)
    variances = model.target_variances(values, gamma) / np.maximum(model.counts, 1)
    variance = (visits**2 * variances)[model.tried].sum() + at_start.var() / len(at_start)
    value, margin = float(at_start.mean()), _Z * math.sqrt(variance)
    low, high = value - margin, value + margin
    if policy.ndim == 1 and np.array_equal(policy, _fit(model, gamma, _CAUTION).policy):
        optimism = _optimism(model, policy, gamma)
        value, low = value - optimism, low - 2 * optimism  # it is about as uncertain as it is large
    if not model.log.rewards.any():  # the rewards, if there are any, could be of any size
        low, high = -math.inf, math.inf

    untried = np.where(model.tried, 0.0, visits).sum(axis=1)[:-1]
    if (missed := float(untried.sum())) > 1e-12:
        (worst, best), guessed = _extremes(model.log, gamma), float(untried @ habit[:-1, 0])
        low, high = low + min(missed * worst - guessed, 0), high + max(missed * best - guessed, 0)
    return OfflineValue(value, (low, high), min(max(1 - missed, 0.0), 1.0))


def _log_for(log: Any, policy: Any) -> Transitions:
    """The policy tells the number of states, and maybe of more actions than the log has."""
    if policy.ndim not in (1, 2) or not policy.size or policy.dtype.kind not in "iufb":
        raise ValueError("policy must be an action for each state, or (S, A) probabilities")
    if policy.ndim == 2:
        return read_log(log, *policy.shape)
    logged = read_log(log, len(policy), None)
    most = int(np.nan_to_num(policy, posinf=0).max())
    return logged if most < logged.shape[1] else read_log(log, len(policy), most + 1)


def _discounted_visits(model: LoggedModel, choices: Floats, gamma: float) -> Floats:
    """How often the policy takes each pair: d = start + gamma P' d. An untried pair ends it."""
    from scipy.sparse import csc_array, identity
    from scipy.sparse.linalg import bicgstab, spsolve

    size = model.n_states + 1
    flows = model.probabilities * choices.ravel()[model.pairs] * min(gamma, 1 - 1e-9)
    onward = csc_array((flows, (model.successors, model.pairs // model.n_actions)), (size, size))
    system: Any = (identity(size) - onward).tocsc()
    start = np.bincount(model.log.starts, minlength=size) / len(model.log.starts)
    with np.errstate(all="ignore"):
        visits, _ = bicgstab(system, start, x0=np.ones(size), rtol=1e-10, maxiter=1000)
    if size <= 2000 or not largest(system @ visits - start) < 1e-8:  # factors may grow dense
        visits = spsolve(system, start)
    return np.asarray(np.where(visits > 1e-9, visits, 0)[:, None] * choices)


def _extremes(log: Transitions, gamma: float) -> tuple[float, float]:
    """The least and the most that an episode could earn with the rewards that were seen."""
    returns = []
    if log.terminated.any():
        returns += [log.rewards[log.terminated].min(), log.rewards[log.terminated].max()]
    if not log.terminated.all():
        for reward in log.rewards[~log.terminated].min(), log.rewards[~log.terminated].max():
            endless = math.copysign(math.inf, reward) if reward else 0.0
            returns.append(reward / (1 - gamma) if gamma < 1 else endless)
    return float(min(returns)), float(max(returns))


def _optimism(model: LoggedModel, fitted: Ints, gamma: float) -> float:
    """How much better a fitted policy looks on its own log, by Efron's bootstrap estimate."""
    original = model.mdp(model.rewards, _behaviour_values(model, gamma)[:, None])
    starts, random = model.log.starts, np.random.default_rng(0)

    def lead(mdp: MDP, policy: Ints) -> float:
        """Over `fitted`, which takes out the noise that all policies share."""
        ours, theirs = (evaluate(mdp, np.append(each, 0), gamma) for each in (policy, fitted))
        return float((ours - theirs)[starts].mean())

    gaps = []
    for _ in range(_REFITS):
        resampled = model.resampled(random)
        refitted = _fit(resampled, gamma, _CAUTION).policy
        own = resampled.mdp(resampled.rewards, original.rewards)
        gaps.append(lead(own, refitted) - lead(original, refitted))
    return max(float(np.mean(gaps)), 0.0)
