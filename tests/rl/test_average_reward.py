"""Average reward: the exact solver against other methods, and the learner against the solver."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import binom

import dynaq as dq
from learners import bits, random_mdp
from support import on_both_backends


def dense(mdp):
    table = np.zeros((mdp.rewards.size, mdp.n_states))
    rows = np.repeat(np.arange(len(table)), np.diff(mdp.offsets))
    np.add.at(table, (rows, mdp.successors), mdp.probabilities)
    return table


def gain_by_linear_program(mdp):
    """The best stationary distribution over states and actions."""
    balance = dense(mdp).T - np.eye(mdp.n_states).repeat(mdp.n_actions, axis=1)
    equations = np.vstack([balance, np.ones(mdp.rewards.size)])
    return -linprog(-mdp.rewards.ravel(), A_eq=equations, b_eq=np.eye(len(equations))[-1]).fun


def access_control():
    """Sutton and Barto's queue. The state is 4 * free servers + priority; action 1 accepts."""
    transitions, rewards = np.zeros((11, 4, 2, 11, 4)), np.zeros((11, 4, 2))
    for free, accept in itertools.product(range(11), range(2)):
        left = max(free - accept, 0)
        transitions[free, :, accept, left:] = binom.pmf(range(11 - left), 10 - left, 0.06)[:, None]
        rewards[free, :, accept] = 2.0 ** np.arange(4) * (free - left)
    return dq.MDP(transitions.reshape(44, 2, 44) / 4, rewards.reshape(44, 2), start=40)


def test_the_access_control_queue_is_solved():
    best = dq.solve(access_control(), average_reward=True)
    assert best.gain == pytest.approx(gain_by_linear_program(access_control()), abs=1e-6)
    accepts = best.policy.reshape(11, 4)[1:]
    assert accepts[:, 2:].all()
    assert not accepts[:, 0].any()


@given(seed=st.integers(0, 999), n_states=st.integers(1, 8), width=st.integers(1, 3))
def test_the_gain_and_values_satisfy_the_bellman_equation(seed, n_states, width):
    """A ring action joins all states. Other policies may be periodic, or split the chain."""
    some = random_mdp(n_states, 2, width, seed)
    ring = np.roll(np.eye(n_states), 1, axis=1)[:, None]
    transitions = np.concatenate([dense(some).reshape(n_states, 2, -1), ring], axis=1)
    mdp = dq.MDP(transitions, np.column_stack([some.rewards, -np.ones(n_states)]))
    best = dq.solve(mdp, average_reward=True)
    assert abs(best.gain - gain_by_linear_program(mdp)) <= best.error_bound + 1e-7
    assert best.q == pytest.approx(mdp.rewards - best.gain + transitions @ best.values, abs=1e-5)
    assert best.values[0] == 0


def test_a_long_cycle_earns_its_mean():
    places, rewards = np.arange(3_000), np.random.default_rng(0).normal(size=3_000)
    onward = (places + 1) % 3_000
    mdp = dq.MDP.from_outcomes(3_000, 1, places, 0 * places, onward, places**0, rewards)
    best = dq.solve(mdp, average_reward=True)
    assert best.gain == pytest.approx(rewards.mean(), abs=1e-6)
    assert best.values[1:] == pytest.approx(-(rewards - rewards.mean()).cumsum()[:-1], abs=1e-5)


def test_tasks_with_no_single_gain_are_refused():
    apart = dq.MDP(np.eye(2)[:, None], [[0], [1]])
    ending = dq.MDP([[[0, 1]], [[0, 1]]], [[1], [0]], terminal=[False, True])
    learner = dq.QLearner(2, 1, average_reward=True)
    learner.start(0)
    before = bits(learner)
    for call, message in [
        (lambda: dq.solve(apart, average_reward=True), "differ between states"),
        (lambda: dq.solve(ending, average_reward=True), "never end"),
        (lambda: dq.solve(apart, 0.9, average_reward=True), "no discount"),
        (lambda: dq.solve(apart, horizon=3, average_reward=True), "no horizon"),
        (lambda: dq.QLearner(2, 1, 0.9, average_reward=True), "no discount"),
        (lambda: learner.train(ending, 5), "never end"),
        (lambda: learner.step(1, 0.0, terminated=True), "never end"),
        (lambda: learner.learn([0], [0], [0], [1], [True]), "never end"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert bits(learner) == before


def test_two_updates_by_hand():
    learner = dq.QLearner(2, 2, alpha=0.5, average_reward=True)  # the gain gets 1 / sqrt(4)
    learner.learn([0], [0], [8.0], [1])
    assert (learner.q[0, 0], learner.gain) == (4, 2)
    learner.learn([1], [1], [1.0], [0])  # the error is 1 - 2 + 4 - 0
    assert (learner.q[1, 1], learner.gain) == (1.5, 2.75)
    assert dq.QLearner(2, 2).gain is None


@pytest.mark.one_backend("a long statistical run")
@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, 1_000_000),
        ({"rule": "double"}, 1_000_000),
        ({"rule": "sarsa"}, 1_000_000),
        ({"trace_decay": 0.5}, 1_000_000),
        ({"planning_steps": 5}, 100_000),
    ],
)
def test_the_learner_finds_the_queues_gain(options, steps):
    mdp = access_control()
    exact = dq.solve(mdp, average_reward=True)
    best = exact.gain
    learners = [dq.QLearner(44, 2, average_reward=True, seed=seed, **options) for seed in range(5)]
    for learner in learners:
        learner.train(mdp, steps)
        # From a full queue, since states with many free servers are hardly ever seen.
        assert dq.evaluate(mdp, learner.policy(), 0.999)[0] * 1e-3 > 0.97 * best
    if learner.rule == "sarsa":  # it values the policy that explores
        epsilon = learner.current_epsilon
        best = (
            dq.evaluate(mdp, (1 - epsilon) * np.eye(2)[exact.policy] + epsilon / 2, 0.99999)[0]
            / 1e5
        )
    assert np.mean([learner.gain for learner in learners]) == pytest.approx(best, rel=0.03)


@pytest.mark.one_backend("compares the backends itself")
@pytest.mark.parametrize(
    "options", [{}, {"rule": "double", "planning_steps": 2}, {"trace_decay": 1}]
)
def test_backends_agree_and_files_resume(options, tmp_path):
    mdp = random_mdp(9, 3, masked=True)

    def job():
        whole, split = (dq.QLearner(9, 3, average_reward=True, seed=0, **options) for _ in "ab")
        whole.train(mdp, 500)
        split.train(mdp, 200)
        split.save(tmp_path / "learner.dynaq")
        split = dq.load(tmp_path / "learner.dynaq")
        split.train(mdp, 300)
        assert bits(split) == bits(whole)
        return bits(whole), dq.solve(mdp, average_reward=True).q.tobytes()

    compiled, python = on_both_backends(job)
    assert compiled == python


@pytest.mark.parametrize("max_episode_steps", [None, 7])
def test_history_has_the_mean_reward_of_each_window(max_episode_steps):
    def step(memory, action, uniforms):
        memory[0] += 1
        return 0, memory[0], False

    learner, simulator = dq.QLearner(1, 1), dq.Simulator(1, 1, lambda *_: 0, step)
    learner.train(simulator, 10)
    history = learner.train(simulator, 1_200, max_episode_steps=max_episode_steps)
    assert history.checkpoints.tolist() == [500, 1_000, 1_200]
    assert history.rewards.tolist() == [260.5, 760.5, 1_110.5]
    if max_episode_steps is None:
        assert history.plot().axes[0].lines[0].get_ydata().tolist() == history.rewards.tolist()
