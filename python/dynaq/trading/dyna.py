"""The default learner: screen the features, model the market, and plan (docs/strategy.md)."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dynaq._checks import Floats
from dynaq.market.bins import quantile_edges
from dynaq.trading.market_model import count_transitions, plan
from dynaq.trading.observations import Observations
from dynaq.trading.policy import Grid, Policy
from dynaq.trading.screening import Term, screen
from dynaq.trading.settings import Settings
from dynaq.trading.shrinkage import estimate_moves

GAMMA = 0.99
_MOST_STATES, _MOST_BINS, _FEWEST_BINS = 256, 32, 4
_BARS_A_STATE = 20
_SHARPE_ROUNDS = 2
_SHORT_HURDLE = 0.002  # deviations a bar: a short that promises nothing is closed, not left open


def learn(seen: Observations, grid: Grid, settings: Settings) -> Policy:
    """`grid` gives the features and positions; its bins are set here."""
    columns, moves = seen.examples
    room = min(len(moves) / _BARS_A_STATE, _MOST_STATES) + 0.5  # so that exact roots round safely
    most_features = int(math.log(room, max(settings.bins or 0, _FEWEST_BINS)))
    terms = screen(columns, moves, max(most_features, 1))

    if terms:
        used = {feature for term in terms for feature in term.features}
        n_bins = settings.bins or max(2, min(int(room ** (1 / len(used))), _MOST_BINS))
        edges = [quantile_edges(c, n_bins if i in used else 1) for i, c in enumerate(columns)]
        policy = _plan_on(seen, replace(grid, edges=tuple(edges)), terms, settings)
        gains = policy.gains(policy.grid.states(columns), moves, seen.mean_charges(grid.levels))
        if gains.sum() >= 0:  # a pattern that loses even on its training bars is not worth trading
            return policy
    return _plan_on(seen, replace(grid, edges=(np.empty(0),) * len(columns)), [], settings)


def _plan_on(seen: Observations, grid: Grid, terms: Sequence[Term], settings: Settings) -> Policy:
    columns, moves = seen.examples
    states = grid.states(columns)
    visits = np.bincount(states, minlength=grid.n_states)
    means, variances = estimate_moves(states, moves, grid.shape, terms)
    transitions = count_transitions(states, grid.n_states)
    after = np.tile(np.arange(len(grid.levels)), (len(grid.levels), 1))

    def planned(rewards: Floats) -> Policy:
        return Policy(grid, plan(transitions, rewards, after, grid.allowed, settings.gamma), visits)

    gains = means[:, None, None] * grid.levels - seen.mean_charges(grid.levels)
    noise = variances[:, None, None] * grid.levels**2
    rewards = gains - settings.risk_aversion / 2 * (gains**2 + noise)
    if settings.aim == "profit":
        return planned(rewards)

    rewards -= _SHORT_HURDLE * np.sqrt(noise) * (grid.levels < 0)
    policy = planned(rewards)
    for _ in range(_SHARPE_ROUNDS):
        # The policy with the best Sharpe ratio charges for noise at the rate that it earns on it.
        counts = policy.tally(states)
        earned = (counts * gains).sum()
        if earned <= 0:
            break
        rate = earned / (counts * (gains**2 + noise)).sum()
        policy = planned(rewards - max(rate - settings.risk_aversion, 0.0) / 2 * noise)
    return policy
