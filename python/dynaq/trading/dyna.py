"""The default learner: screen the features, model the market, and plan (docs/strategy.md)."""

import math
from dataclasses import replace

import numpy as np

from dynaq._checks import Floats
from dynaq.market.bins import quantile_edges
from dynaq.trading.base import History
from dynaq.trading.market_model import count_transitions, plan
from dynaq.trading.policy import Grid, Policy
from dynaq.trading.screening import screen
from dynaq.trading.settings import Settings
from dynaq.trading.shrinkage import estimate_moves

GAMMA = 0.99
_MOST_STATES, _MOST_BINS, _FEWEST_BINS = 256, 32, 4
_BARS_A_STATE = 20
_SHARPE_ROUNDS = 2
_SHORT_HURDLE = 0.002  # deviations a bar: a short that promises nothing is closed, not left open


def learn(history: History, grid: Grid, settings: Settings) -> Policy:
    """`grid` gives the features and positions; its bins are set here."""
    columns, moves = history.examples()
    room = min(len(moves) / _BARS_A_STATE, _MOST_STATES)
    most_features = math.log(room + 0.5, max(settings.bins or 0, _FEWEST_BINS))
    terms = screen(columns, moves, max(1, int(most_features)))
    used = {feature for term in terms for feature in term.features}
    n_bins = settings.bins or min(int((room + 0.5) ** (1 / max(len(used), 1))), _MOST_BINS)
    edges = [quantile_edges(c, n_bins) if i in used else np.empty(0) for i, c in enumerate(columns)]
    grid = replace(grid, edges=tuple(edges))

    path = grid.states(history.columns)
    states = path[: len(history.usable)][history.usable]
    visits = np.bincount(states, minlength=grid.n_states)
    means, variances = estimate_moves(states, moves, grid.shape, terms)
    transitions = count_transitions(path, grid.n_states)

    charges = history.mean_charges(grid.levels)
    gains = means[:, None, None] * grid.levels - charges
    noise = variances[:, None, None] * grid.levels**2
    rewards = gains - settings.risk_aversion / 2 * (gains**2 + noise)

    def planned(rewards: Floats) -> Policy:
        return Policy(grid, plan(transitions, rewards, grid.allowed, settings.gamma), visits)

    if settings.aim == "profit":
        return planned(rewards)

    rewards -= _SHORT_HURDLE * np.sqrt(noise) * (grid.levels < 0)
    policy = planned(rewards)
    for _ in range(_SHARPE_ROUNDS):
        # The policy with the best Sharpe ratio charges for noise at the rate that it earns on it.
        held, taken = policy.changes(states)
        earned = gains[states, held, taken]
        if earned.sum() <= 0:
            break
        rate = earned.sum() / (earned**2 + noise[states, 0, taken]).sum()
        policy = planned(rewards - max(rate - settings.risk_aversion, 0.0) / 2 * noise)
    return policy
