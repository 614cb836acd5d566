"""Q-learning and Dyna-Q: epsilon-greedy passes over the bars, until the return stops improving."""

import numpy as np

from dynaq.control.policy import Policy
from dynaq.control.task import Task, reward
from dynaq.control.trainer import Paths, Trainer
from dynaq.market import features as indicators
from dynaq.market.bins import Grid
from dynaq.market.scores import SMOOTHED
from dynaq.rl.schedules import Geometric
from dynaq.trading.observations import Observations
from dynaq.trading.policy import earnings, greedy_policy, quantile_grid
from dynaq.trading.settings import Learning

FEATURES = (indicators.bollinger(20), indicators.momentum(10), indicators.rsi(14))
BINS, ALPHA, GAMMA = 10, 0.2, 0.9
_EPSILON_KEPT_A_PASS = 0.9
_PATIENCE, _MOST_PASSES = 20, 300


def learn(seen: Observations, task: Task, settings: Learning, seed: int) -> Policy:
    """Bin all the features, and keep the table of the best pass over `task`."""
    (columns, moves), (levels, _, allowed, _) = seen.examples, task.inventory
    # Every column multiplies the table, so a score's smoothed twin gets no bins.
    bins = [1 if name.endswith(SMOOTHED) else settings.bins or BINS for name in seen.names]
    grid = quantile_grid(seen.names, columns, bins, len(levels))
    all_states = grid.states(columns)
    # Most states of a large grid are never met, so learning numbers only those that are.
    met, visits = np.unique(all_states, return_counts=True)
    numbering = Grid({"state": met[:-1].astype(float)})
    states = numbering.states([all_states.astype(float)])
    epsilon = Geometric(1.0, _EPSILON_KEPT_A_PASS ** (1 / len(states)))
    steps = settings.planning_steps
    trainer = Trainer(task, len(met), alpha=ALPHA, epsilon=epsilon, planning_steps=steps, seed=seed)
    ends = np.unique(np.append(0, seen.usable.sum(axis=0).cumsum()))  # an episode for each symbol
    episodes = np.broadcast_arrays(ends[:-1], ends[1:] - 1, 0, levels.searchsorted(0))
    one_pass = Paths(states, moves, np.column_stack(episodes))
    q = np.full((grid.n_states, len(levels), len(levels)), np.where(allowed, 0.0, -np.inf))
    best_return, best_pass = -np.inf, 0
    for number in range(_MOST_PASSES):
        trainer.play(one_pass, per_trade=settings.reward == "trade")
        policy = greedy_policy(numbering, levels, trainer.q, visits)
        gains = earnings(policy, states, moves, task.charges)
        total = reward(gains, task.risk_aversion).sum()
        if total > best_return:
            best_return, best_pass, q[met] = total, number, policy.q
        elif number - best_pass >= _PATIENCE:
            break
    return greedy_policy(grid, levels, q, np.bincount(all_states, minlength=grid.n_states))
