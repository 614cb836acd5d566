"""The default learner: find the market states that matter, model them, and plan on the model.

One symbol's states are the bins of the features that pass `screening`. Pooled symbols' states are
the bins of one forecast, from `admission`, and a class of cost. docs/strategy.md has the reasons.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dynaq._checks import Bools, Floats, Indices
from dynaq.control.market import Market, count_transitions
from dynaq.control.planner import action_values
from dynaq.control.policy import Policy, best_levels
from dynaq.control.task import Task, risk_charge
from dynaq.market.bins import Grid, market_states, quantile_edges, totals
from dynaq.market.scores import Forecast
from dynaq.trading.observations import Observations
from dynaq.trading.policy import changes, earnings, quantile_grid
from dynaq.trading.pooled import PooledObservations
from dynaq.trading.screening import Term, screen
from dynaq.trading.settings import Learning
from dynaq.trading.shrinkage import estimate_moves

GAMMA = 0.99
POOLED_AXES = ("forecast", "cost")
_MOST_STATES, _MOST_BINS, _FEWEST_BINS = 256, 32, 4
_BARS_A_STATE = 20
_LONG_SERIES, _ROUND_BITS = 4096, 6  # screening leaves out 3% of the bars at most
_SHARPE_ROUNDS = 2
_SHORT_HURDLE = 0.002  # deviations a bar: a short that promises nothing is closed, not left open
_FORECAST_BINS = 20
_COST_EDGES = np.ldexp(
    1.0, np.arange(-7, 3)
)  # in deviations: each class costs twice the one before
_MODELLED_CELLS, _FEWEST_MODELLED = 60_000, 8  # symbol-bars and symbols; more would add nothing
_FINE_LEVELS = 7
_FULL_SIZE = 0.95  # the largest position goes to forecasts beyond this quantile of their sizes


class _Model(NamedTuple):
    grid: Grid
    market: Market
    states: Indices  # the training bars' own
    modelled: Bools  # whether the model speaks for each state


def learn(seen: Observations, task: Task, settings: Learning) -> Policy:
    """Bin those of one symbol's features that earn it, and solve `task` on their states."""
    (columns, moves), task = seen.examples, _with_closing(task, seen.closing_rate)
    room = min(len(moves) / _BARS_A_STATE, _MOST_STATES) + 0.5  # so that exact roots round safely
    most_features = int(math.log(room, max(settings.bins or 0, _FEWEST_BINS)))
    terms = _screened(seen, max(most_features, 1))

    def planned(grid: Grid, states: Indices, terms: Sequence[Term]) -> Policy:
        transitions = count_transitions(states[:-1], states[1:], grid.n_states)
        estimates = estimate_moves(states, moves, grid.shape, terms, settings.drift == "learn")
        met = np.bincount(states, minlength=grid.n_states) > 0
        return _plan(_Model(grid, Market(transitions, *estimates), states, met), task, settings.aim)

    if terms:
        used = sorted({feature for term in terms for feature in term.features})
        n_bins = settings.bins or max(2, min(int(room ** (1 / len(used))), _MOST_BINS))
        bins = [n_bins if i in used else 1 for i in range(len(columns))]
        grid = quantile_grid(seen.names, columns, bins, len(task.inventory.levels))
        states = market_states(
            [columns[i] for i in used], [[*grid.edges.values()][i] for i in used]
        )
        policy = planned(grid, states, terms)
        # A pattern that loses even on its training bars is not worth trading.
        if earnings(policy, states, moves, task.charges).sum() >= 0:
            return policy
    return planned(Grid(dict.fromkeys(seen.names, np.empty(0))), np.zeros(len(moves), np.int32), [])


def _screened(seen: Observations, most_features: int) -> list[Term]:
    """Screening is most of a fit's work, and a few bars more do not change what it finds. So a
    long series is cut to a round length, and windows that follow closely share one answer."""
    columns, moves = seen.examples
    n_bars = len(moves)
    if n_bars > _LONG_SERIES:
        n_bars -= n_bars % 2 ** (n_bars.bit_length() - _ROUND_BITS)
    key = seen.offset, n_bars, most_features
    if key not in seen.memo:
        seen.memo[key] = screen([c[:n_bars] for c in columns], moves[:n_bars], most_features)
    return list(seen.memo[key])


def learn_pooled(
    seen: PooledObservations, forecast: Forecast, task: Task, settings: Learning
) -> Policy:
    """Solve `task` over the bins of a forecast, for each class of cost."""
    forecasts, costs, follows = _sampled_paths(seen, forecast)
    levels = task.inventory.levels
    n_bins = settings.bins or min(max(len(forecasts) // _BARS_A_STATE, 2), _FORECAST_BINS)
    cost_edges, charges = _cost_classes(seen, levels)
    grid = Grid(
        dict(zip(POOLED_AXES, (quantile_edges(forecasts, n_bins), cost_edges), strict=True))
    )
    (n_bins, n_classes), states = grid.shape, grid.states([forecasts, costs])

    # A symbol keeps its class, and its forecast moves alike in every class.
    bins = states // n_classes
    steps = count_transitions(bins[:-1][follows], bins[1:][follows], n_bins)
    drifts: Floats = totals(bins, forecasts, n_bins) / np.maximum(
        np.bincount(bins, minlength=n_bins), 1
    )
    market = Market(
        np.asarray(np.kron(steps, np.eye(n_classes))),
        drifts.repeat(n_classes),
        np.ones(grid.n_states),
    )
    model = _Model(grid, market, states, np.ones(grid.n_states, bool))
    task = _with_closing(replace(task, charges=np.tile(charges, (n_bins, 1, 1))), seen.closing_rate)
    if n_bins == 1:  # with nothing to tell bars apart, there is nothing to size by
        return _plan(model, task, settings.aim, rounds=0)
    full_size = np.quantile(np.abs(forecasts), _FULL_SIZE) / np.abs(levels).max()
    # With many levels, positions are in proportion to the forecast from the first plan on.
    rounds = 0 if len(levels) >= _FINE_LEVELS else _SHARPE_ROUNDS
    return _plan(model, task, settings.aim, float(full_size), rounds)


def _sampled_paths(seen: PooledObservations, forecast: Forecast) -> tuple[Floats, Floats, Bools]:
    """Forecasts and costs along an even spread of the symbols, one symbol after another; and
    whether each of them but the first follows on from the one before."""
    means = seen.portfolios.means
    risk = seen.risk[: len(means)]
    listed = np.flatnonzero(~seen.closed[: len(means)].all(axis=0))
    wanted = max(_MODELLED_CELLS // len(means), _FEWEST_MODELLED)
    symbols = listed[:: max(len(listed) // wanted, 1)]
    weighed = (forecast.own != 0) | (forecast.relative != 0)
    nothing = np.zeros((len(means), len(symbols)), np.float32)
    scores = [
        c[: len(means), symbols] if w else nothing
        for c, w in zip(seen.columns, weighed, strict=True)
    ]
    forecasts = forecast.without_means(scores) - (means @ forecast.relative)[:, None]
    costs = risk.costs[:, symbols] / risk.deviations[:, symbols]
    cells = np.flatnonzero(~seen.closed[: len(means), symbols].T)
    follows = (np.diff(cells) == 1) & (cells[1:] % len(means) != 0)
    return forecasts.ravel("F")[cells], costs.ravel("F")[cells], follows


def _cost_classes(seen: PooledObservations, levels: Floats) -> tuple[Floats, Floats]:
    """The edges between the classes that occur, and their charges by (class, held, wanted)."""
    open_bars = np.flatnonzero(~seen.closed.all(axis=1))
    bars = open_bars[:: len(open_bars) * seen.panel.n_symbols // 2000 + 1]
    known = ~seen.closed[bars] & ~np.isnan(seen.panel.closes[bars])
    costs = (seen.risk.costs[bars] / seen.risk.deviations[bars])[known]
    classes = _COST_EDGES.searchsorted(costs)
    met, counts = np.unique(classes, return_counts=True)
    # A rare cheap class joins the next dearer. A rare dear one stays, lest its cost be ignored.
    met = met[counts.cumsum() > len(costs) // 20]
    edges = _COST_EDGES[met[:-1]]
    classes, charges = edges.searchsorted(costs), seen.charges(levels, bars, seen.periods_per_year)
    charges = charges[:, :, known]
    return edges, np.array([charges[:, :, classes == i].mean(axis=-1) for i in range(len(met))])


def _with_closing(task: Task, rate: float) -> Task:
    """A session closes after a bar with the chance `rate`. What is held then pays for its exit,
    and earns no more."""
    exits = task.charges[..., task.inventory.levels.searchsorted(0.0)]
    charges = task.charges + rate * exits[..., None, :]
    return replace(task, charges=charges, gamma=task.gamma * (1 - rate))


def _plan(
    model: _Model, task: Task, aim: str, aversion: float = 0.0, rounds: int = _SHARPE_ROUNDS
) -> Policy:
    """For the best Sharpe ratio, charge for variance: first at `aversion`, and then at the rate
    that the last plan earned on it, which is its mean gain over its mean squared gain."""
    grid, market, states, modelled = model
    levels, visits = task.inventory.levels, np.bincount(states, minlength=grid.n_states)

    def planned(penalties: Floats | float) -> Policy:
        q = action_values(replace(task, penalties=penalties), market)
        return Policy(grid, levels, best_levels(q, modelled), q=q, visits=visits)

    if aim == "profit":
        return planned(0.0)

    gains = market.drifts[:, None, None] * levels - task.charges
    noise = market.variances[:, None] * levels**2
    hurdles = _SHORT_HURDLE * np.sqrt(noise) * (levels < 0)
    for rounds_left in range(rounds, -1, -1):
        policy = planned(hurdles + risk_charge(noise, max(aversion - task.risk_aversion, 0.0)))
        held, taken = changes(policy, states)
        entries = (states * len(levels) + held) * len(levels) + taken
        counts = np.bincount(entries, minlength=gains.size).reshape(gains.shape)
        earned = (counts * gains).sum()
        if earned <= 0 or not rounds_left:
            break
        last, aversion = aversion, earned / (counts * (gains**2 + noise[:, None])).sum()
        if aversion == last:
            break
    return policy
