"""Planning over a learned market model, with every action backed up from every position.

A small trader does not move prices. So the market's moves between states can be counted once,
whatever was held, and they give the outcome of each action from each position.
"""

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Bools, Floats
from dynaq.rl.mdp import MDP
from dynaq.rl.solvers import solve

MAX_OUTCOMES = 50_000_000


def count_transitions(states: NDArray[np.integer], n_states: int) -> Floats:
    """The chance of each market state after each other, in a path where -1 is unknown.

    A state that nothing followed leads to all states, in proportion to their visits.
    """
    now, after = states[:-1].astype(np.int64), states[1:]
    pairs = (now * n_states + after)[(now >= 0) & (after >= 0)]
    counts = np.bincount(pairs, minlength=n_states**2).reshape(n_states, n_states)
    counts[~counts.any(axis=1)] = np.bincount(states[states >= 0], minlength=n_states)
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def plan(transitions: Floats, rewards: Floats, allowed: Bools, gamma: float) -> Floats:
    """The Q table (market state, position held, position taken) for `rewards` of that shape."""
    n_states, n_positions, _ = rewards.shape
    if np.count_nonzero(transitions) * n_positions**2 > MAX_OUTCOMES:
        raise ValueError(
            f"{n_states:,} market states and {n_positions} positions need more than "
            f"{MAX_OUTCOMES:,} outcomes; use fewer positions or bins"
        )
    now, after = np.nonzero(transitions)
    held, taken = np.divmod(np.arange(n_positions**2)[:, None], n_positions)
    scale = float(np.abs(rewards).max()) or 1.0
    mdp = MDP.from_outcomes(
        n_states * n_positions,
        n_positions,
        states=(now * n_positions + held).ravel(),
        actions=np.repeat(taken, len(now)),
        next_states=(after * n_positions + taken).ravel(),
        probabilities=np.tile(transitions[now, after], n_positions**2),
        rewards=rewards.reshape(-1, n_positions) / scale,
        allowed=np.tile(allowed, (n_states * n_positions, 1)),
    )
    return solve(mdp, gamma, tol=1e-7 / (1 - gamma)).q.reshape(rewards.shape) * scale
