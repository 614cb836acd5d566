"""Limit orders as a task of `control`: the inventory is the shares left, the market the quotes.

Every snapshot is tried with every placement and size, for one period. In ticks, a period costs

    shares left * the mid's move + shares filled * (their price - the mid after the move)

and these costs add up to the shortfall. `control` takes fills to be independent of the market,
but resting orders fill just when the price comes their way. So a fill is charged for what the state
did not foretell: of the move, and of the further move that the next state foretells.
"""

from dataclasses import asdict, replace
from functools import partial

import numpy as np

from dynaq._checks import Floats, Indices, within_limit
from dynaq.control.market import Market, count_transitions
from dynaq.control.planner import plan
from dynaq.control.task import Inventory, Task
from dynaq.control.trainer import PLANNING_STEPS, learn_by_trial
from dynaq.market.bins import Grid, totals
from dynaq.market.stats import standard_error
from dynaq.rl.schedules import Harmonic
from dynaq.tasks.limit_orders.episodes import Episodes
from dynaq.tasks.limit_orders.placements import JOIN, PLACEMENTS, WAIT
from dynaq.tasks.limit_orders.policy import LimitOrderPolicy
from dynaq.tasks.limit_orders.states import admitted, means, ratios, smoothed, smoothed_means
from dynaq.tasks.limit_orders.terms import LimitTerms
from dynaq.tasks.limit_orders.trials import Trials

_CLEAR_TREND = 4.0  # standard errors
_QUEUE_MATTERS = 1.02  # if keeping its place lets an order fill so many times as often
_STEPS_A_VALUE, _EPSILON = {"q": 2_000, "dyna-q": 1_000}, 0.5
_MOST_STEPS, _MOST_VALUES = 50_000_000, 1_000_000


def learn(episodes: Episodes, learner: str, random: np.random.Generator) -> LimitOrderPolicy:
    """The policy that does best on what these episodes show."""
    terms = replace(LimitTerms(**asdict(episodes.terms)), depth=episodes.book.depth)
    trials = Trials(episodes)
    joined, _ = trials.outcomes(JOIN, terms.levels[1])
    grid = admitted(trials.seen, trials.moves, joined)
    paths = grid.states([values.ravel() for values in episodes.seen.variables()])
    paths = paths.reshape(episodes.times.shape)
    now, later = paths.T[:-1].ravel(), paths.T[1:].ravel()
    market = _market(grid, now, later, trials.moves, chance_trend(episodes))
    free, placements = _task(terms, trials, grid, now, later, market)

    def solved(task: Task) -> LimitOrderPolicy:
        by_trial = learner != "dyna"
        actions = (
            _by_trial(task, market, paths, learner, random) if by_trial else plan(task, market)
        )
        targets = task.inventory.targets(actions)
        return LimitOrderPolicy(grid, terms.levels, targets, terms, placements[actions])

    joined_anew, _ = trials.outcomes(JOIN, terms.levels[1], keeps_place=False)
    if joined.sum() <= _QUEUE_MATTERS * joined_anew.sum():
        return solved(free)
    # The table does not know that stepping back costs an order its place. The replay does.
    allowed = free.inventory.allowed & ((placements >= JOIN) | (terms.levels == 0)[:, None])
    staying = replace(free, inventory=free.inventory._replace(allowed=allowed))
    return min(
        (solved(staying), solved(free)),
        key=lambda policy: episodes.shortfalls(policy.decide, terms.periods).mean(),
    )


def chance_trend(episodes: Episodes) -> float:
    """The mid's mean move in a period, unless it is too clear to be chance: no reason to hurry."""
    moves = np.diff(episodes.mids).ravel()
    return 0.0 if abs(moves.mean()) > _CLEAR_TREND * standard_error(moves) else float(moves.mean())


def _market(grid: Grid, now: Indices, later: Indices, moves: Floats, trend: float) -> Market:
    """A rise in the price is a loss on each share that is left to buy."""
    n_states, rises = grid.n_states, smoothed_means(grid, now, moves) - trend
    return Market(count_transitions(now, later, n_states), -rises, np.zeros(n_states))


def _task(
    terms: LimitTerms, trials: Trials, grid: Grid, now: Indices, later: Indices, market: Market
) -> tuple[Task, Indices]:
    """The task, and each action's placement. Ties go to the more patient, then to the larger."""
    levels, n_states = terms.levels, grid.n_states
    by_state, visits = partial(totals, now, n_states=n_states), np.bincount(now, minlength=n_states)
    crossing = np.column_stack([ratios(by_state(trials.crossing(left)), visits) for left in levels])
    surprises = trials.moves - market.drifts[later]
    surprises -= means(now, surprises)[now]

    choices = [(WAIT, 0)] + [
        (placement, blocks)
        for placement in range(WAIT + 1, len(PLACEMENTS))
        for blocks in range(len(levels) - 1, 0, -1)
    ]
    fills, costs = np.zeros((2, n_states, 1, len(choices)))
    for action, (placement, blocks) in enumerate(choices[1:], 1):
        filled, paid = trials.outcomes(placement, levels[blocks])
        weights = by_state(filled)
        fills[:, 0, action] = smoothed_means(grid, now, filled).clip(0, 1)
        noise = (filled * surprises**2).sum() / (weights.sum() or 1)
        moved = smoothed(grid, by_state(filled * surprises), weights, noise)
        costs[:, 0, action] = ratios(by_state(paid), weights) - moved

    placements, steps = np.array(choices, np.int32).T
    after = np.arange(len(levels))[:, None] - steps
    inventory = Inventory(levels, np.maximum(after, 0), after >= 0, fills)
    charges = (levels[:, None] - levels[inventory.after]) * costs
    return Task(inventory, charges, gamma=1.0, horizon=terms.periods, final=-crossing), placements


def _by_trial(
    task: Task, market: Market, paths: Indices, learner: str, random: np.random.Generator
) -> Indices:
    """`QLearner` along the recorded market states. Each move counts at its foretold size."""

    def replayed(count: int, _: int) -> tuple[Indices, Floats]:
        states = random.choice(paths, count)
        return states, market.drifts[states]

    periods, n_states = paths.shape[1] - 1, len(market.drifts)
    n_values = periods * n_states * int(task.inventory.allowed.sum())
    within_limit(n_values, _MOST_VALUES, "Q values", 'use fewer periods, or learner="dyna"')
    steps = min(_STEPS_A_VALUE[learner] * n_values, _MOST_STEPS)
    settings = {"epsilon": _EPSILON, "planning_steps": PLANNING_STEPS[learner]}
    return learn_by_trial(task, n_states, replayed, steps, random, alpha=Harmonic(2, 2), **settings)
