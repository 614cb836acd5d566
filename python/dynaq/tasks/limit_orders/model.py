"""Limit orders as a task of `control`: the inventory is the shares left, the market the quotes.

Every snapshot is tried with every placement and size, for one period. In ticks, a period costs

    shares left * the mid's move + shares filled * (their price - the mid after the move)

and these costs add up to the shortfall. Resting orders fill just when the price comes their way,
so the part of the move that the state did not foretell is charged to the fill.
"""

from copy import copy
from dataclasses import asdict, replace

import numpy as np

from dynaq._checks import Floats, Indices
from dynaq.control.market import Market, count_transitions
from dynaq.control.planner import plan
from dynaq.control.task import Inventory, Task
from dynaq.control.trainer import PLANNING_STEPS, learn_by_trial
from dynaq.market.bins import Grid, totals
from dynaq.market.stats import standard_error
from dynaq.rl.schedules import Harmonic
from dynaq.tasks.limit_orders.book import Orders
from dynaq.tasks.limit_orders.episodes import Episodes
from dynaq.tasks.limit_orders.placements import JOIN, PLACEMENTS, WAIT, Snapshot
from dynaq.tasks.limit_orders.policy import LimitOrderPolicy
from dynaq.tasks.limit_orders.states import admitted, means, ratios, smoothed
from dynaq.tasks.limit_orders.terms import LimitTerms

_CLEAR_TREND = 4.0  # standard errors
_TRIALS_A_VALUE, _EPSILON = {"q": 2_000, "dyna-q": 1_000}, 0.5
_MOST_TRIALS = 50_000_000


def learn(episodes: Episodes, learner: str, random: np.random.Generator) -> LimitOrderPolicy:
    """The policy that does best on what these episodes show."""
    trials = _Trials(episodes)
    grid = admitted(trials.seen, trials.moves, trials.outcomes(JOIN, episodes.terms.levels[1])[0])
    paths = grid.states([values.ravel() for values in episodes.seen.variables()])
    paths = paths.reshape(episodes.times.shape)
    market = _market(grid, paths, trials.moves, chance_trend(episodes))
    task, placements = _task(trials, grid, paths)
    if learner == "dyna":
        actions = plan(task, market)
    else:
        actions = _by_trial(task, market, paths, learner, random)
    terms = replace(LimitTerms(**asdict(episodes.terms)), depth=episodes.book.depth)
    targets = task.inventory.targets(actions)
    return LimitOrderPolicy(grid, terms.levels, targets, terms, placements[actions])


def chance_trend(episodes: Episodes) -> float:
    """The mid's mean move in a period, unless it is too clear to be chance: no reason to hurry."""
    moves = np.diff(episodes.mids).ravel()
    return 0.0 if abs(moves.mean()) > _CLEAR_TREND * standard_error(moves) else float(moves.mean())


class _Trials:
    """Every snapshot before a deadline, as the start of an order that lasts one period."""

    def __init__(self, episodes: Episodes) -> None:
        self.episodes, arrivals = episodes, episodes.arrivals
        self.seen = Snapshot(*(values[:, :-1].ravel() for values in episodes.seen))
        self.mids, self.moves = episodes.mids[:, :-1].ravel(), np.diff(episodes.mids).ravel()
        self._ends = arrivals[:, 1:].ravel()
        self._fresh = Orders(episodes.book, arrivals[:, :-1].ravel(), 0)

    def outcomes(self, placement: int, shares: float) -> tuple[Floats, Floats]:
        """The share of such an order that fills, and what it pays above the mid, per share sent."""
        orders = self._sent(self.seen.price(placement, shares, self.episodes.book.depth), shares)
        orders.rest(self._ends)
        filled = 1 - orders.left / shares
        return filled, orders.paid / shares - filled * self.mids

    def crossing(self, shares: float) -> Floats:
        """What a market order pays above the mid."""
        return self._sent(np.inf, shares).paid - shares * self.mids

    def _sent(self, prices: Floats | float, shares: float) -> Orders:
        orders = copy(self._fresh)
        orders.records["left"] = shares
        orders.place(prices, shares)
        return orders


def _market(grid: Grid, paths: Indices, moves: Floats, trend: float) -> Market:
    """A rise in the price is a loss on each share that is left to buy."""
    now, later, n_states = paths[:, :-1].ravel(), paths[:, 1:].ravel(), grid.n_states
    visits, noise = np.bincount(now, minlength=n_states), np.var(moves - means(now, moves)[now])
    rises = smoothed(grid, totals(now, moves, n_states), visits, float(noise)) - trend
    return Market(count_transitions(now, later, n_states), -rises, np.zeros(n_states))


def _task(trials: _Trials, grid: Grid, paths: Indices) -> tuple[Task, Indices]:
    """The task, and each action's placement. Ties go to waiting, then to the larger order."""
    terms, states, n_states = trials.episodes.terms, paths[:, :-1].ravel(), grid.n_states
    levels, visits = terms.levels, np.bincount(states, minlength=n_states)
    surprises = trials.moves - means(states, trials.moves)[states]
    choices = [(WAIT, 0)] + [
        (placement, blocks)
        for placement in range(WAIT + 1, len(PLACEMENTS))
        for blocks in range(len(levels) - 1, 0, -1)
    ]
    fills, costs = np.zeros((2, n_states, 1, len(choices)))
    for action, (placement, blocks) in enumerate(choices[1:], 1):
        filled, paid = trials.outcomes(placement, levels[blocks])
        weights = totals(states, filled, n_states)
        noise = ratios(np.sum(filled * surprises**2, keepdims=True), weights.sum(keepdims=True))
        moved = smoothed(grid, totals(states, filled * surprises, n_states), weights, noise.item())
        fills[:, 0, action] = ratios(weights, visits)
        costs[:, 0, action] = ratios(totals(states, paid, n_states), weights) - moved

    placements, steps = np.array(choices, np.int32).T
    after = np.arange(len(levels))[:, None] - steps
    inventory = Inventory(levels, np.maximum(after, 0), after >= 0, fills)
    charges = (levels[:, None] - levels[inventory.after]) * costs
    crossing = [ratios(totals(states, trials.crossing(left), n_states), visits) for left in levels]
    final = -np.column_stack(crossing)
    return Task(inventory, charges, gamma=1.0, horizon=terms.periods, final=final), placements


def _by_trial(
    task: Task, market: Market, paths: Indices, learner: str, random: np.random.Generator
) -> Indices:
    """`QLearner` along the recorded market states. Each move counts at its foretold size."""

    def replayed(count: int, _: int) -> tuple[Indices, Floats]:
        states = random.choice(paths, count)
        return states, market.drifts[states]

    periods, n_states = paths.shape[1] - 1, len(market.drifts)
    n_values = periods * n_states * int(task.inventory.allowed.sum())
    steps = min(_TRIALS_A_VALUE[learner] * n_values, _MOST_TRIALS)
    settings = {"epsilon": _EPSILON, "planning_steps": PLANNING_STEPS[learner]}
    return learn_by_trial(task, n_states, replayed, steps, random, alpha=Harmonic(2, 2), **settings)
