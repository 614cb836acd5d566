"""Single updates against hand arithmetic, and choices against their distributions."""

import copy
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import dynaq as dq
from learners import bits, random_mdp

TABLE = [[0.0, 0.0, 0.0], [10.0, 4.0, 1.0]]


def learner_with(**options):
    defaults = {"gamma": 0.9, "alpha": 1.0, "epsilon": 0.0, "initial_q": TABLE, "seed": 0}
    return dq.QLearner(2, 3, **defaults | options)


def assert_shares(counts, shares):
    counts, shares = np.asarray(counts), np.asarray(shares)
    assert not counts[shares == 0].any()
    assert chisquare(counts[shares > 0], counts.sum() * shares[shares > 0]).pvalue > 1e-4


@pytest.mark.parametrize(
    ("options", "step", "expected"),
    [
        ({}, {}, 1 + 0.9 * 10),
        ({}, {"terminated": True}, 1),
        ({"alpha": 0.25}, {}, 2.5),
        ({}, {"allowed": [0, 1, 1]}, 1 + 0.9 * 4),
        ({"allowed": [[1, 1, 1], [0, 1, 1]]}, {"allowed": [1, 0, 1]}, 1 + 0.9 * 1),
        ({"rule": "expected_sarsa", "epsilon": 0.3}, {}, 1 + 0.9 * (0.7 * 10 + 0.3 * 5)),
        ({"rule": "expected_sarsa", "epsilon": 1.0}, {"allowed": [0, 1, 1]}, 1 + 0.9 * 2.5),
        ({"rule": "double"}, {}, 10 / 2),
    ],
)
def test_one_update(options, step, expected):
    learner = learner_with(**options)
    learner.start(0)
    action = learner.step(1, 1.0, taken=2, **step)
    assert learner.q[0].tolist() == pytest.approx([0, 0, expected])
    assert learner.visits.tolist() == [[0, 0, 1], [0, 0, 0]]
    assert (action is None) == ("terminated" in step)


def test_sarsa_uses_the_action_that_it_returns():
    returned = set()
    for seed in range(20):
        learner = learner_with(rule="sarsa", epsilon=1.0, seed=seed)
        first = learner.start(0)
        second = learner.step(1, 1.0)
        assert learner.q[0, first] == 1 + 0.9 * TABLE[1][second]
        returned.add(second)
    assert returned == {0, 1, 2}
    learner.learn([0], [0], [1.0], [1], next_actions=[1])
    assert learner.q[0, 0] == 1 + 0.9 * 4


def test_an_episode_that_is_cut_off_keeps_its_future():
    mdp = dq.MDP([[[0, 1]], [[0, 1]]], [[1], [0]])
    learner = dq.QLearner(2, 1, gamma=0.9, alpha=1.0, initial_q=[[0], [10]])
    history = learner.train(mdp, episodes=3, max_episode_steps=1)
    assert learner.q[0, 0] == 10
    assert (history.returns.tolist(), history.lengths.tolist()) == ([1] * 3, [1] * 3)


@given(n_actions=st.integers(1, 70), size=st.integers(0, 200), seed=st.integers(0, 99))
def test_learn_is_the_textbook_loop(n_actions, size, seed):
    rng = np.random.default_rng(seed)
    states, following = rng.integers(4, size=(2, size))
    log = states, rng.integers(n_actions, size=size), rng.normal(size=size), following
    ends, q = rng.random(size) < 0.2, rng.normal(size=(4, n_actions))
    learner = dq.QLearner(4, n_actions, gamma=0.9, alpha=0.3, initial_q=q)
    learner.learn(*log, ends)
    for s, a, reward, next_state, end in zip(*log, ends, strict=True):
        q[s, a] += 0.3 * (reward + (0 if end else 0.9 * q[next_state].max()) - q[s, a])
    assert np.array_equal(learner.q, q)
    assert learner.visits.sum() == learner.steps == size


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=60))
def test_harmonic_one_one_gives_the_sample_mean(rewards):
    learner = dq.QLearner(1, 1, gamma=0, alpha=dq.Harmonic(1, 1), initial_q=7.0)
    zeros = [0] * len(rewards)
    learner.learn(zeros, zeros, rewards, zeros)
    assert learner.q[0, 0] == pytest.approx(np.mean(rewards), abs=1e-6)


@pytest.mark.parametrize(
    ("schedule", "values"),
    [
        (dq.Harmonic(3, 2, floor=0.55), [1, 1, 0.75, 0.6, 0.55]),
        (dq.Geometric(0.8, 0.5, floor=0.15), [0.8, 0.4, 0.2, 0.15, 0.15]),
    ],
)
def test_alpha_counts_a_pairs_updates_and_epsilon_counts_steps(schedule, values):
    learner = dq.QLearner(2, 1, gamma=0, alpha=schedule, epsilon=schedule)
    stepper = dq.QLearner(1, 1, epsilon=schedule, planning_steps=5)
    for k, value in enumerate(values):
        learner.q = 0.0
        learner.learn([0, 1, 1], [0] * 3, [1.0] * 3, [0] * 3)
        assert (learner.q[0, 0], schedule(k)) == pytest.approx((value, value))
        assert stepper.current_epsilon == pytest.approx(value)
        stepper.learn([0], [0], [1.0], [0])


@pytest.mark.parametrize(
    ("row", "epsilon", "mask", "shares"),
    [
        ([0, 0, 0], 0.0, None, [1 / 3] * 3),
        ([1, 0, 1], 0.3, None, [0.45, 0.1, 0.45]),
        ([9, 2, 1], 0.5, [0, 1, 1], [0, 0.75, 0.25]),
        ([0, 1, 0, 0, 0, 0, 1], 0.0, None, [0, 0.5, 0, 0, 0, 0, 0.5]),
        ([0] * 69 + [1], 0.7, None, [0.01] * 69 + [0.31]),
    ],
)
def test_choices_are_epsilon_greedy_with_even_ties(row, epsilon, mask, shares):
    learner = dq.QLearner(1, len(row), epsilon=epsilon, initial_q=[row], seed=0)
    actions = [learner.start(0, mask) for _ in range(3_000)]
    assert_shares(np.bincount(actions, minlength=len(row)), shares)
    assert learner.policy()[0] == np.argmax(shares)


@given(n_actions=st.integers(1, 70), data=st.data())
def test_the_one_best_action_is_found_wherever_it_is(n_actions, data):
    row = data.draw(st.permutations(range(n_actions)))
    assert dq.QLearner(1, n_actions, epsilon=0, initial_q=[row]).start(0) == np.argmax(row)


@pytest.mark.parametrize("n_idle", [0, 30], ids=["padded rows", "ragged rows"])
def test_outcomes_and_starts_follow_their_probabilities(n_idle):
    n_states, shares = 4 + n_idle, [0.5, 0.3, 0.15, 0.05]
    start = np.zeros(n_states)
    start[:3] = 0.1, 0.4, 0.5  # the last is terminal, and so never a start
    mdp = dq.MDP.from_outcomes(
        n_states, 1, [0] * 4 + [1] * 4, [0] * 8, [2, 3, 2, 3] * 2, shares * 2, np.arange(8.0),
        terminal=np.arange(n_states) > 1, start=start,
    )  # fmt: skip
    returns = dq.QLearner(n_states, 1, seed=0).train(mdp, episodes=10_000).returns
    assert_shares(np.bincount(returns.astype(int)), np.outer([0.2, 0.8], shares).ravel())


def test_planning_samples_states_then_actions_then_outcomes_by_count():
    learner = dq.QLearner(6, 2, gamma=1, alpha=dq.Harmonic(1, 1), keep_model=True, seed=0)
    following = [2, 3, 4, 2, 2, 5, 5]  # the last two are too recent for the alias table
    learner.learn([0] * 7 + [1, 1], [0] * 8 + [1], [0.0] * 9, [*following, 2, 2])
    learner.q[2:, 0] = 0, 1, 3, 10
    learner.plan(40_000)
    assert learner.q[0, 0] == pytest.approx(24 / 7, abs=0.1)
    updates = learner._arrays.clocks[0] - learner.visits
    assert_shares(updates[:3].ravel(), [0.5, 0, 0.25, 0.25, 0, 0])
    assert learner.visits.sum() == 9


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize(("model", "value"), [("counts", 2.0), ("last", 5.0)])
def test_the_model_keeps_mean_rewards_or_the_last(model, value, prioritized):
    learner = dq.QLearner(3, 1, alpha=1.0, planning_steps=1, model=model, prioritized=prioritized)
    learner.learn([0] * 3, [0] * 3, [0, 1, 5], [1, 1, 2], [True] * 3)
    assert learner.q[0, 0] == value


def test_the_model_becomes_an_mdp():
    learner = dq.QLearner(3, 2, keep_model=True)
    learner.learn([0, 0, 0, 1], [1, 1, 1, 0], [1, 2, 6, 4], [1, 1, 2, 2], [0, 0, 1, 1])
    mdp = learner.to_mdp()
    assert mdp.terminal.tolist() == [False, False, True]
    assert dq.solve(mdp, 0.5).q[0].tolist() == pytest.approx([-np.inf, 3 + 0.5 * 4 * 2 / 3])
    learner.learn([0], [1], [3], [1], [True])  # ends in a state that also goes on
    assert dq.solve(learner.to_mdp(), 0.5).values.tolist() == pytest.approx([4, 4, 0, 0])


@pytest.mark.parametrize("model", ["counts", "last"])
def test_sweeping_until_the_queue_is_empty_solves_the_model(model):
    learner = dq.QLearner(12, 3, 0.7, planning_steps=1, model=model, prioritized=True, seed=0)
    learner.train(random_mdp(12, 3, episodic=True), 1_500)
    learner.plan(10**12)
    tried = learner.visits > 0
    assert learner.q[tried] == pytest.approx(dq.solve(learner.to_mdp(), 0.7, tol=1e-10).q[tried])


def test_sweeping_carries_a_reward_down_a_chain_in_one_update_a_state():
    learner = dq.QLearner(31, 1, gamma=0.5, alpha=1.0, planning_steps=29, prioritized=True)
    states = np.arange(30)
    learner.learn(states, [0] * 30, 1.0 * (states == 29), states + 1, states == 29)
    assert learner.q[:30, 0].tolist() == (0.5 ** (29 - states)).tolist()


def test_the_bonus_grows_with_real_steps_across_episodes():
    learner = dq.QLearner(3, 2, gamma=0, alpha=1.0, keep_model=True, exploration_bonus=0.5, seed=0)
    for state in [0] + [1] * 9:
        learner.start(state)
        learner.step(2, 1.0, terminated=True, taken=0)
    learner.plan(200)
    untried = 0.5 * np.sqrt(10)
    assert learner.q.tolist() == [[1 + 0.5 * 3, untried], [1, untried], [0, 0]]


def test_planning_and_the_policy_remember_masks():
    learner = dq.QLearner(2, 2, gamma=1, alpha=1.0, epsilon=0, planning_steps=30, seed=0)
    learner.start(0, allowed=[True, False])
    assert learner.step(1, 0.0, allowed=[False, True]) == 1
    learner.step(0, -5.0, terminated=True)
    assert learner.q[0, 0] == -5
    assert learner.policy().tolist() == [0, 1]
    assert learner.start(1) == 0  # a mask binds one choice only


def test_the_masks_of_mdp_and_learner_both_hold():
    mdp = random_mdp(8, 4, masked=True)
    own = ~mdp.allowed | (np.arange(4) == mdp.allowed.argmax(axis=1)[:, None])
    learner = dq.QLearner(8, 4, allowed=own, initial_q=50.0, planning_steps=2, seed=0)
    learner.train(mdp, 1_000)
    assert not learner.visits[~(own & mdp.allowed)].any()
    assert learner.policy().tolist() == mdp.allowed.argmax(axis=1).tolist()


def test_another_mdp_gets_a_new_episode():
    first, second = (dq.MDP(np.eye(4, k=1)[:, None], [[r]] * 4, [0, 0, 0, 1]) for r in (1, 2))
    learner = dq.QLearner(4, 1)
    learner.train(first, steps=2)
    assert learner.train(second, episodes=1).returns.tolist() == [6]


def test_any_kind_of_number_will_do():
    plain, mixed = learner_with(), learner_with()
    plain.start(0)
    mixed.start(np.uint8(0))
    for state, reward, ended in (np.int64(1), 2, np.False_), (1.0, np.float32(2), 0):
        assert mixed.step(state, reward, ended, taken=np.int8(1)) == plain.step(1, 2.0, taken=1)
    plain.learn([0, 1], [2, 0], [1.0, 3.0], [1, 1], [True, False])
    mixed.learn(np.uint8([0, 1]), np.array([0, 9, 2])[::-2], [1, 3], [1.0, 1.0], [1, 0])
    assert bits(plain) == bits(mixed)


def test_a_well_formed_log_is_not_copied(backend):
    size = 1_000_000 if backend == "compiled" else 10_000
    zeros, rewards = np.zeros(size, np.int64), np.ones(size)
    for learner in dq.QLearner(2, 2), dq.QLearner(2, 2, keep_model=True):
        tracemalloc.start()
        learner.learn(zeros, zeros, rewards, zeros)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < max(size / 2, 20_000)  # nor does a model grow with repeats


def test_a_narrower_mdp_takes_away_actions_that_were_taken_before():
    tables = [[[0.9, 0.1], [0, 1]], [[1, 0], [0.5, 0.5]]], [[1, 0], [0, 2]]
    narrow = dq.MDP(*tables, allowed=[[True, False], [True, False]])
    learner = dq.QLearner(2, 2, planning_steps=10, seed=0)
    learner.train(dq.MDP(*tables), 1_000)
    learner.train(narrow, 3_000)
    assert learner.policy().tolist() == [0, 0]
    assert learner.q[:, 0] == pytest.approx(dq.solve(narrow).values, rel=0.1)


def test_alpha_and_epsilon_can_change_on_a_live_learner():
    learner = dq.QLearner(1, 2, gamma=0, epsilon=1.0, initial_q=[0, -9], seed=0)
    learner.start(0)
    learner.alpha, learner.epsilon = 0.25, 0.0
    assert learner.step(0, 8.0, taken=0) == 0
    assert (learner.q[0, 0], learner.alpha, learner.current_epsilon) == (2, 0.25, 0)
    learner.alpha, learner.epsilon = dq.Harmonic(1, 2), dq.Geometric(0.8, 0.5)
    copied = copy.deepcopy(learner)
    for each in learner, copied:
        each.step(0, 8.0, taken=0)
        each.learn([0], [0], [8.0], [0])
        assert (each.q[0, 0], each.current_epsilon) == (6, 0.2)
    with pytest.raises(ValueError, match="alpha must be at most 1"):
        learner.alpha = 2
    assert bits(learner) == bits(copied)


def test_only_the_default_alpha_starts_lower_on_a_log():
    default = dq.QLearner(2, 1, gamma=0.99)
    given = dq.QLearner(2, 1, gamma=0.99, alpha=default.alpha)
    for learner, first in (copy.copy(default), 0.1), (default, 0.1), (given, 1):
        learner.learn([0], [0], [1.0], [1], [True])
        learner.start(1)
        learner.step(0, 1.0, terminated=True)
        assert learner.q.ravel().tolist() == pytest.approx([first, 1])


@pytest.mark.parametrize(
    "mask",
    [
        (False, True, True),
        [0, 1, np.True_],
        np.int8([0, 1, 1]),
        np.int64([0, 1, 1]),
        np.float64([0, 1, 1]),
        np.array([True, True, False])[::-1],
        np.uint8([0, 7, 1]).view(bool),
    ],
)
def test_any_kind_of_mask_will_do(mask):
    learner = learner_with()
    learner.start(0)
    assert learner.step(1, 1.0, taken=0, allowed=mask) == 1
    assert learner.q[0, 0] == 1 + 0.9 * 4
    for bad in [0, 2, 1], np.int8([0, -1, 1]), np.ones((3, 1), bool), "011", [None, 1, 1]:
        with pytest.raises(ValueError, match="allowed must be"):
            learner.step(1, 1.0, allowed=bad)
