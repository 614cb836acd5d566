"""Ways to a mean-reversion policy: plan on a model of the price, or let `QLearner` trade."""

import math
from typing import NamedTuple, Self

import numpy as np

from dynaq._checks import Floats
from dynaq.control import planner
from dynaq.control.market import Market, count_transitions
from dynaq.control.task import Inventory, Task
from dynaq.market.bins import quantile_edges
from dynaq.rl.learner import QLearner
from dynaq.rl.mdp import MDP
from dynaq.rl.schedules import Harmonic
from dynaq.tasks.induction import best_inventories
from dynaq.tasks.reversion_policy import MeanReversionPolicy
from dynaq.tasks.reversion_terms import ReversionTerms

MAX_OUTCOMES = 30_000_000
MAX_WORK = 3 * 10**9
# Rewards here are mostly noise, so every trade must be tried often and its targets averaged.
_ALPHA, _EPSILON = Harmonic(2, 2), 0.7


class PriceModel(NamedTuple):
    """A Markov chain over price levels, with the mean and variance of the move from each."""

    edges: Floats
    prices: Floats
    transitions: Floats
    drifts: Floats
    variances: Floats

    @classmethod
    def of_process(cls, terms: ReversionTerms, n_levels: int, deviations: float) -> Self:
        """The true process, within so many long-run `deviations` of its mean."""
        gaps = np.linspace(-deviations, deviations, n_levels) * terms.process.deviation
        # A policy sees quotes, so levels that round to the same one merge, weighted by their odds.
        prices, firsts = np.unique(terms.quotes(gaps), return_index=True)
        weights = np.exp(-((gaps / terms.process.deviation) ** 2) / 2)
        flows = weights[:, None] * terms.process.transitions(gaps)
        flows = np.add.reduceat(np.add.reduceat(flows, firsts, axis=0), firsts, axis=1)
        transitions = flows / flows.sum(axis=1, keepdims=True)
        moves = prices - prices[:, None]
        drifts = (transitions * moves).sum(axis=1)
        variances = (transitions * (moves - drifts[:, None]) ** 2).sum(axis=1)
        return cls((prices[:-1] + prices[1:]) / 2, prices, transitions, drifts, variances)

    @classmethod
    def of_path(cls, prices: Floats, n_levels: int) -> Self:
        """What a run of prices shows, in levels that hold equal shares of it."""
        now, moves = prices[:-1], np.diff(prices)
        edges = quantile_edges(now, n_levels)
        levels = edges.searchsorted(prices, "right").astype(np.int32)
        visits = np.bincount(levels[:-1])

        def by_level(values: Floats) -> Floats:
            return np.asarray(np.bincount(levels[:-1], values) / visits, np.float64)

        drifts = by_level(moves)
        variances = by_level((moves - drifts[levels[:-1]]) ** 2)
        return cls(
            edges,
            by_level(now),
            count_transitions(levels[:-1], levels[1:], len(visits)),
            drifts,
            variances,
        )


def plan(terms: ReversionTerms, model: PriceModel) -> MeanReversionPolicy:
    """The best policy on a model, which gives every trade's reward from every inventory."""
    n_levels, after = len(model.prices), terms.after
    outcomes = n_levels * after.size + int(np.count_nonzero(model.transitions)) * len(after)
    _check_size(outcomes, MAX_OUTCOMES)
    _check_size(outcomes * (terms.horizon or 1), MAX_WORK)

    held = terms.inventories[after]
    prices, drifts, variances = (
        column[:, None, None] for column in (model.prices, model.drifts, model.variances)
    )
    rewards = terms.rewards(terms.profits(terms.trades, held, prices, drifts))
    rewards -= terms.risk_aversion / 2 * (held * terms.lot) ** 2 * variances
    if terms.horizon is None:
        task = Task(Inventory(0.0 * terms.inventories, after, terms.allowed), -rewards, terms.gamma)
        market = Market(model.transitions, model.drifts, model.variances)
        trades = terms.trades[planner.plan(task, market)][None]
    else:
        rewards[:, ~terms.allowed] = -np.inf
        final = -terms.closing_costs(terms.inventories)
        best = best_inventories(
            model.transitions, rewards, after, final, terms.horizon, terms.gamma
        )
        trades = np.subtract(best, np.arange(len(after)))
    return MeanReversionPolicy(model.edges, trades.astype(np.int32), terms.lot)


def simulator(terms: ReversionTerms, model: PriceModel) -> MDP:
    """The task over states (step, price level, inventory), paying the reward of the actual move.

    One more state, the last, ends an episode.
    """
    steps, after = terms.horizon or 1, terms.after
    now, later = (index[:, None] for index in np.nonzero(model.transitions))
    held, action = np.nonzero(terms.allowed)
    _check_size(steps * len(now) * len(held), MAX_OUTCOMES)

    shape = steps, len(model.prices), len(after)
    states, end = np.arange(math.prod(shape)).reshape(shape), math.prod(shape)
    taken = after[held, action]
    lots, moves = terms.inventories[taken], model.prices[later] - model.prices[now]
    rewards = terms.rewards(terms.profits(terms.trades[action], lots, model.prices[now], moves))
    rewards = np.repeat(rewards[None], steps, axis=0)
    next_states = np.roll(states, -1, axis=0)[:, later, taken]
    if terms.horizon is not None:
        next_states[-1] = end
        rewards[-1] -= terms.gamma * terms.closing_costs(lots)

    # Episodes start anywhere that the price goes, so that the policy can take over any inventory.
    start = np.zeros(end + 1)
    start[states[0]] = 1 / states[0].size
    return MDP.from_outcomes(
        end + 1,
        len(terms.trades),
        states=states[:, now, held].ravel(),
        actions=np.broadcast_to(action, rewards.shape).ravel(),
        next_states=next_states.ravel(),
        probabilities=np.broadcast_to(model.transitions[now, later], rewards.shape).ravel(),
        rewards=rewards.ravel(),
        terminal=np.arange(end + 1) == end,
        start=start,
        allowed=np.resize(terms.allowed, (end + 1, len(terms.trades))),
    )


def train(
    terms: ReversionTerms, model: PriceModel, steps: int, planning_steps: int, seed: int
) -> MeanReversionPolicy:
    """Epsilon-greedy Q-learning or Dyna-Q, which see only the outcomes of their own trades."""
    mdp = simulator(terms, model)
    learner = QLearner(
        mdp.n_states, mdp.n_actions, terms.gamma, _ALPHA, _EPSILON,
        planning_steps=planning_steps, allowed=mdp.allowed, seed=seed,
    )  # fmt: skip
    learner.train(mdp, steps, progress=None)
    # A trade never tried has no value, and a state never seen keeps its inventory.
    actions = np.where(learner.visits > 0, learner.q, -np.inf).argmax(axis=1)[:-1]
    table = terms.trades[actions].reshape(-1, len(model.prices), len(terms.inventories))
    return MeanReversionPolicy(model.edges, table.astype(np.int32), terms.lot)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(
            f"this task needs {size:,} outcomes, past the limit of {limit:,}; use a larger lot "
            "with lower max_position and max_trade, fewer bins, or a shorter horizon"
        )
