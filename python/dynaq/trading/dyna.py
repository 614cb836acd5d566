"""The default learner: screen the features, model the market, and plan (docs/strategy.md)."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dynaq._checks import Floats
from dynaq.control.market import Market, count_transitions
from dynaq.control.planner import action_values
from dynaq.control.policy import Policy
from dynaq.control.task import Task, risk_charge
from dynaq.market.bins import Grid
from dynaq.trading.observations import Observations
from dynaq.trading.policy import changes, earnings, greedy_policy, quantile_grid
from dynaq.trading.screening import Term, screen
from dynaq.trading.settings import Learning
from dynaq.trading.shrinkage import estimate_moves

GAMMA = 0.99
_MOST_STATES, _MOST_BINS, _FEWEST_BINS = 256, 32, 4
_BARS_A_STATE = 20
_SHARPE_ROUNDS = 2
_SHORT_HURDLE = 0.002  # deviations a bar: a short that promises nothing is closed, not left open


def learn(seen: Observations, names: Sequence[str], task: Task, settings: Learning) -> Policy:
    """Bin those of the features, called `names`, that earn it, and solve `task` on their states."""
    columns, moves = seen.examples
    room = min(len(moves) / _BARS_A_STATE, _MOST_STATES) + 0.5  # so that exact roots round safely
    most_features = int(math.log(room, max(settings.bins or 0, _FEWEST_BINS)))
    terms = screen(columns, moves, max(most_features, 1))

    if terms:
        used = {feature for term in terms for feature in term.features}
        n_bins = settings.bins or max(2, min(int(room ** (1 / len(used))), _MOST_BINS))
        bins = [n_bins if i in used else 1 for i in range(len(columns))]
        grid = quantile_grid(names, columns, bins, len(task.inventory.levels))
        policy = _plan_on(seen, grid, terms, task, settings.aim)
        # A pattern that loses even on its training bars is not worth trading.
        if earnings(policy, grid.states(columns), moves, task.charges).sum() >= 0:
            return policy
    return _plan_on(seen, Grid(dict.fromkeys(names, np.empty(0))), [], task, settings.aim)


def _plan_on(seen: Observations, grid: Grid, terms: Sequence[Term], task: Task, aim: str) -> Policy:
    columns, moves = seen.examples
    states, levels = grid.states(columns), task.inventory.levels
    visits = np.bincount(states, minlength=grid.n_states)
    transitions = count_transitions(states[:-1], states[1:], grid.n_states)
    market = Market(transitions, *estimate_moves(states, moves, grid.shape, terms))

    def planned(penalties: Floats | float) -> Policy:
        q = action_values(replace(task, penalties=penalties), market)
        return greedy_policy(grid, levels, q, visits)

    if aim == "profit":
        return planned(0.0)

    gains = market.drifts[:, None, None] * levels - task.charges
    noise = market.variances[:, None] * levels**2
    hurdles = _SHORT_HURDLE * np.sqrt(noise) * (levels < 0)
    policy = planned(hurdles)
    for _ in range(_SHARPE_ROUNDS):
        # The best Sharpe ratio needs a risk aversion of mean gain over mean squared gain.
        held, taken = changes(policy, states)
        entries = (states * len(levels) + held) * len(levels) + taken
        counts = np.bincount(entries, minlength=gains.size).reshape(gains.shape)
        earned = (counts * gains).sum()
        if earned <= 0:
            break
        aversion = earned / (counts * (gains**2 + noise[:, None])).sum()
        policy = planned(hurdles + risk_charge(noise, max(aversion - task.risk_aversion, 0.0)))
    return policy
