"""Planning over a learned market model, with every action backed up from every position.

A small trader does not move prices. So the market's moves between states can be counted once,
whatever was held, and they give the outcome of each action from each position.
"""

import math

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Bools, Floats, Ints
from dynaq.rl.mdp import MDP
from dynaq.rl.solvers import solve

MAX_OUTCOMES = 50_000_000


def count_transitions(states: NDArray[np.integer], n_states: int) -> Floats:
    """The chance of each market state after each other, along a path of them.

    A state that nothing followed leads to all states, in proportion to their visits.
    """
    pairs = states[:-1].astype(np.int64) * n_states + states[1:]
    counts = np.bincount(pairs, minlength=n_states**2).reshape(n_states, n_states)
    counts[~counts.any(axis=1)] = np.bincount(states, minlength=n_states)
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def plan(transitions: Floats, rewards: Floats, after: Ints, allowed: Bools, gamma: float) -> Floats:
    """The Q table for `rewards` by (market state, position, action).

    `after` and `allowed` are by (position, action): the position reached, and whether it may be.
    A bar is solved as two half steps, the trade and the market's move, so that a move is listed
    once for each position and not again for each action.
    """
    shape, n_actions = rewards.shape[:2], rewards.shape[2]
    n_outcomes = rewards.size + int(np.count_nonzero(transitions)) * shape[1]
    if n_outcomes > MAX_OUTCOMES:
        raise ValueError(
            f"this model needs {n_outcomes:,} outcomes, past the limit of {MAX_OUTCOMES:,}; "
            "use fewer positions or bins"
        )
    before, traded = np.arange(2 * math.prod(shape)).reshape(2, *shape)
    masks = np.zeros((2 * before.size, n_actions), bool)
    masks[before], masks[traded, 0] = allowed, True
    state, held, action = np.nonzero(masks[before])
    now, later = np.nonzero(transitions)
    scale = float(np.abs(rewards).max()) or 1.0
    scaled = rewards.reshape(-1, n_actions) / scale
    mdp = MDP.from_outcomes(
        len(masks),
        n_actions,
        states=np.append(before[state, held], traded[now]),
        actions=np.append(action, np.zeros_like(traded[now])),
        next_states=np.append(traded[state, after[held, action]], before[later]),
        probabilities=np.append(np.ones(len(state)), transitions[now, later].repeat(shape[1])),
        rewards=np.vstack([scaled, np.zeros_like(scaled)]),
        allowed=masks,
    )
    q = solve(mdp, math.sqrt(gamma), tol=1e-7 / (1 - gamma)).q
    return q[: before.size].reshape(rewards.shape) * scale
