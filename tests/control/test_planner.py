from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from dynaq.control.market import Market, count_transitions
from dynaq.control.planner import action_values, plan
from dynaq.control.task import Inventory, Task
from dynaq.control.trainer import Paths, Trainer
from support import on_both_backends

RISING = Market(np.ones((1, 1)), np.ones(1), np.zeros(1))
FLAT_OR_LONG = Inventory.free(np.array([0.0, 1.0]), np.ones(2, bool))
SWITCHING = Task(FLAT_OR_LONG, 3 * (1 - np.eye(2)), gamma=0.9)
seeds = st.integers(0, 10**6)


def random_problem(seed, gamma, horizon=None):
    """Everything differs by market state. A move is its drift, plus or minus its deviation."""
    random = np.random.default_rng(seed)
    shape = n_states, n_levels, _ = tuple(random.integers([1, 2, 1], 5))
    odds = random.random((n_states, n_states)) ** 8 * (random.random((n_states, n_states)) < 0.6)
    odds += 0.01 * np.roll(np.eye(n_states), random.integers(2), axis=1)
    market = Market(odds / odds.sum(axis=1, keepdims=True), *random.random((2, n_states)))
    allowed = (random.random(shape) < 0.7) | (np.arange(shape[2]) == 0)
    fills = random.choice([0, 0.3, 0.8, 1], shape)
    levels = np.arange(n_levels) - 1.0
    inventory = Inventory(levels, random.integers(n_levels, size=shape), allowed, fills)
    penalties, final = random.random((2, n_states, n_levels))
    return Task(inventory, random.normal(size=shape), gamma, 0.4, penalties, horizon, final), market


def explicit(task, market):
    """The MDP over (market state, level), written out outcome by outcome."""
    levels, after, allowed, fills = task.inventory
    n_states, n_levels, n_actions = after.shape
    odds = np.zeros((n_states, n_levels, n_actions, n_states, n_levels))
    rewards = np.zeros(after.shape)
    for at in np.ndindex(after.shape):
        state, held, _ = at
        outcomes = (fills[at], after[at], task.charges[at]), (1 - fills[at], held, 0)
        for (chance, level, charge), sign in product(outcomes, (-1, 1)):
            move = market.drifts[state] + sign * market.variances[state] ** 0.5
            gain = levels[level] * move - charge
            paid = gain - task.risk_aversion / 2 * gain**2 - task.penalties[state, level]
            rewards[at] += chance / 2 * paid
            odds[at][:, level] += chance / 2 * market.transitions[state]
    pairs = n_states * n_levels, n_actions
    return odds.reshape(*pairs, -1), rewards.reshape(pairs), allowed.reshape(pairs)


def test_a_switch_that_always_fills_by_hand():
    # Long pays 1 a period for ever, which is worth 10; any change costs 3.
    np.testing.assert_allclose(action_values(SWITCHING, RISING)[0], [[6.3, 7], [3.3, 10]])


def test_a_switch_that_may_not_fill_by_hand():
    # From flat, v = (10 - 3) / 2 + 0.9 v / 2.
    task, flat = replace(SWITCHING, inventory=FLAT_OR_LONG._replace(fills=0.5)), 3.5 / 0.55
    expected = [[0.9 * flat, flat], [(0.9 * flat - 3) / 2 + 5, 10]]
    np.testing.assert_allclose(action_values(task, RISING)[0], expected)


def test_a_deadline_turns_a_resting_order_into_a_crossing_one():
    # Resting earns 1 and fills one time in five, crossing costs 1, and failing costs 10.
    inventory = Inventory(np.arange(2), np.zeros(2, int), np.ones(2, bool), np.array([0.2, 1]))
    charges, final = np.array([[0, 0], [-1, 1]]), np.array([0, -10])
    task = Task(inventory, charges, gamma=1, horizon=3, final=final)
    assert plan(task, RISING._replace(drifts=np.zeros(1)))[:, 0, 1].tolist() == [0, 0, 1]


@settings(max_examples=30)
@given(seeds, st.sampled_from([0, 0.5, 0.99, 0.9999]))
def test_endless_tasks_match_solving_the_explicit_mdp(seed, gamma):
    task, market = random_problem(seed, gamma)
    odds, rewards, allowed = explicit(task, market)
    best = dq.solve(dq.MDP(odds, rewards, allowed=allowed), gamma)
    q, margin = action_values(task, market), 1e-6 / (1 - gamma)
    np.testing.assert_allclose(q.reshape(best.q.shape), best.q, atol=margin, rtol=0)
    chosen = best.q[np.arange(len(odds)), plan(task, market).ravel()]
    np.testing.assert_allclose(chosen, best.values, atol=margin, rtol=0)


@given(seeds, st.sampled_from([0.5, 1]), st.integers(1, 6))
def test_finite_tasks_match_solving_the_explicit_mdp(seed, gamma, horizon):
    task, market = random_problem(seed, gamma, horizon)
    odds, rewards, allowed = explicit(task, market)
    # Paying final worth as it changes, period by period, adds a constant to each state's values.
    shaped = rewards + gamma * odds @ task.final.ravel() - task.final.reshape(-1, 1)
    best = dq.solve(dq.MDP(odds, shaped, allowed=allowed), gamma, horizon=horizon)
    chosen = np.take_along_axis(best.q, plan(task, market).reshape(horizon, -1, 1), axis=2)
    np.testing.assert_allclose(chosen[..., 0], best.q.max(axis=2), atol=1e-9)


@pytest.mark.parametrize(("charge", "action"), [(0.9e7, 1), (1.1e7, 0)])
def test_a_gain_that_takes_millions_of_periods_to_repay_is_found(charge, action):
    task = Task(FLAT_OR_LONG, charge * (1 - np.eye(2)), gamma=1 - 1e-7)
    assert plan(task, RISING)[0, 0] == action


def chain_paths(market, random):
    def simulate(count, bars):
        states, odds = np.empty((count, bars), np.int32), market.transitions.cumsum(axis=1)
        states[:, 0] = random.integers(len(odds), size=count)
        for bar in range(1, bars):
            states[:, bar] = (random.random((count, 1)) > odds[states[:, bar - 1], :-1]).sum(axis=1)
        signs = random.choice([-1, 1], states.shape)
        return states, market.drifts[states] + signs * market.variances[states] ** 0.5

    return simulate


def trained(task, market, steps, planning_steps=0):
    random, alpha = np.random.default_rng(0), dq.Harmonic(2, 2)
    options = {"alpha": alpha, "epsilon": 1.0, "planning_steps": planning_steps, "seed": 0}
    trainer, length = Trainer(task, len(market.drifts), **options), task.horizon or 3
    states, moves = chain_paths(market, random)(steps // length, length + 1)
    firsts = np.arange(len(states)) * (length + 1)
    held = random.integers(len(trainer.levels), size=len(states))
    episodes = np.column_stack([firsts, firsts + length, 0 * firsts, held])
    trainer.play(Paths(states.ravel(), moves.ravel(), episodes, random.random(states.size)))
    return trainer


@pytest.mark.one_backend("a long statistical test")
@pytest.mark.parametrize("horizon", [None, 3])
@pytest.mark.parametrize(("seed", "planning_steps"), [(2, 0), (4, 0), (7, 2)])
def test_q_learning_reaches_the_values_of_the_same_task(seed, planning_steps, horizon):
    task, market = random_problem(seed, 0.5, horizon)
    odds, rewards, allowed = explicit(task, market)
    values = task.final.ravel()
    for _ in range(horizon or 40):
        q = np.where(allowed, rewards + 0.5 * odds @ values, -np.inf)
        values = q.max(axis=1)
    trainer = trained(task, market, 600_000, planning_steps)
    tried = (trainer.learner.visits[: len(q)] > 2000) & allowed
    assert tried.sum() >= 3
    learned = trainer.q.reshape(-1, q.shape[1])[: len(q)]
    np.testing.assert_allclose(learned[tried], q[tried], atol=0.15)


def test_each_path_is_an_episode_paid_by_hand():
    # Only long is allowed. Each update replaces the old value, and nothing later counts.
    inventory = FLAT_OR_LONG._replace(allowed=np.array([False, True]), fills=0.5)
    task = Task(inventory, 3 * (1 - np.eye(2)), gamma=0, risk_aversion=1)
    trainer = Trainer(task, 2, alpha=1.0, seed=0)
    states, moves = np.array([0, 0, 0, 1, 1], np.int32), np.array([7.0, 1, 99, 5, 99])
    episodes, luck = np.array([[0, 2, 0, 0], [3, 4, 0, 0]]), np.array([0.4, 0, 0, 0.6, 0])
    trainer.play(Paths(states, moves, episodes, luck))
    assert trainer.q[:, :, 1].tolist() == [[4 - 8, 1 - 0.5], [0, 0]]
    assert trainer.learner.visits[:, 1].tolist() == [1, 1, 1, 0]


@pytest.mark.one_backend("compares the backends itself")
@settings(max_examples=15)
@given(seeds, st.sampled_from([None, 4]))
def test_both_backends_give_the_same_bits(seed, horizon):
    task, market = random_problem(seed, 0.95, horizon)

    def results():
        endless = action_values(replace(task, horizon=None), market)
        return [a.tobytes() for a in (endless, plan(task, market), trained(task, market, 99, 2).q)]

    ours, twins = on_both_backends(results)
    assert ours == twins


def test_a_market_is_counted_by_hand():
    now, later = np.array([0, 0, 1, 0]), np.array([0, 1, 0, 2])
    market = Market.observed(now, later, np.array([1.0, 2, 5, 3]), 3)
    np.testing.assert_allclose(market.transitions, [[1 / 3] * 3, [1, 0, 0], [0.75, 0.25, 0]])
    np.testing.assert_allclose(market[1:], [[2, 5, 0], [2 / 3, 0, 0]])
    assert count_transitions(now, now, 2).tolist() == [[1, 0], [0, 1]]


def test_what_the_core_would_trust_is_checked():
    for change in ({"after": np.array([0, 2])}, {"allowed": np.zeros(2, bool)}):
        with pytest.raises(ValueError, match="action"):
            plan(replace(SWITCHING, inventory=FLAT_OR_LONG._replace(**change)), RISING)
    trainer, states = Trainer(replace(SWITCHING, horizon=2), 1), np.zeros(4, np.int32)
    for shift, *episode in ([1, 0, 1, 0, 0], [0, 3, 4, 0, 0], [0, 0, 2, 1, 0], [0, 0, 1, 0, 2]):
        with pytest.raises(IndexError):
            trainer.play(Paths(states + shift, np.zeros(4), np.array([episode])))
