"""The textbook learner: epsilon-greedy passes over the bars, until the return stops improving."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq.market import features as indicators
from dynaq.market.bins import quantile_edges
from dynaq.rl.learner import QLearner
from dynaq.rl.schedules import Geometric
from dynaq.trading.observations import Observations
from dynaq.trading.policy import Grid, Policy
from dynaq.trading.settings import Settings

FEATURES = (indicators.bollinger(20), indicators.momentum(10), indicators.rsi(14))
BINS, ALPHA, GAMMA = 10, 0.2, 0.9
_EPSILON_KEPT_A_PASS = 0.9
_PATIENCE, _MOST_PASSES = 20, 300


def learn(seen: Observations, grid: Grid, settings: Settings, seed: int) -> Policy:
    """`grid` gives the features and positions; its bins are set here."""
    columns, _ = seen.examples
    grid = replace(grid, edges=tuple(quantile_edges(c, settings.bins or BINS) for c in columns))
    # Most states of a large grid are never met, so learning numbers only those that are.
    met, states = np.unique(grid.states(columns), return_inverse=True)
    learned = _best_pass(seen, grid, states.astype(np.int32), settings, seed)
    q = np.full((grid.n_states, *learned.q.shape[1:]), np.where(grid.allowed, 0.0, -np.inf))
    visits = np.zeros(grid.n_states, np.int64)
    q[met], visits[met] = learned.q, learned.visits
    return Policy(grid, q, visits)


def _best_pass(
    seen: Observations, grid: Grid, states: NDArray[np.int32], settings: Settings, seed: int
) -> Policy:
    moves, levels, visits = seen.examples[1], grid.levels, np.bincount(states)
    charges = seen.mean_charges(levels)
    n_rows = len(visits) * len(levels)
    learner = QLearner(
        n_rows,
        len(levels),
        gamma=settings.gamma,
        alpha=ALPHA,
        epsilon=Geometric(1.0, _EPSILON_KEPT_A_PASS ** (1 / len(states))),
        planning_steps=settings.planning_steps,
        allowed=np.tile(grid.allowed, (n_rows, 1)),
        seed=seed,
    )
    per_trade, risk_aversion = settings.reward == "trade", settings.risk_aversion

    def after_one_more_pass() -> tuple[float, Policy]:
        core.replay.replay(
            learner, states, moves, levels, charges, grid.flat, risk_aversion, per_trade
        )
        q = np.where(grid.allowed, learner.q.reshape(-1, *charges.shape), -np.inf)
        policy = Policy(grid, q, visits)
        gains = policy.gains(states, moves, charges)
        return float((gains - risk_aversion / 2 * gains**2).sum()), policy

    (best_return, best), best_pass = after_one_more_pass(), 0
    for number in range(1, _MOST_PASSES):
        total, policy = after_one_more_pass()
        if total > best_return:
            best_return, best, best_pass = total, policy, number
        elif number - best_pass >= _PATIENCE:
            break
    return best
