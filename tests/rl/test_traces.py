"""Eligibility traces: by hand, against the textbook's dense form, and on its random walk."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dynaq as dq


def chain(rule, initial_q=0.0):
    """Four states and two actions; gamma * lambda is 0.4."""
    return dq.QLearner(4, 2, 0.8, 0.5, 0.0, rule, initial_q=initial_q, trace_decay=0.5, seed=0)


@pytest.mark.parametrize("rule", ["q", "sarsa", "expected_sarsa"])
def test_a_reward_fades_back_along_the_path(rule):
    learner = chain(rule)
    learner.start(0)
    for state, reward in (1, 0), (2, 0), (3, 10):
        learner.step(state, reward, terminated=state == 3)
    assert learner.q.sum(axis=1).tolist() == pytest.approx([5 * 0.4**2, 5 * 0.4, 5, 0])


def test_watkins_cuts_the_traces_at_an_exploring_action():
    learner = chain("q", [[0, 0], [1, 0], [0, 0], [0, 0]])
    learner.learn([0, 1, 2], [0, 1, 0], [0, 0, 10], [1, 2, 3], [False, False, True])
    assert learner.q[:3] == pytest.approx(np.array([[0.5 * 0.8, 0], [1, 5 * 0.4], [5, 0]]))


def test_a_second_visit_replaces_the_trace():
    learner = chain("q")
    learner.learn([0, 0, 1], [0, 0, 0], [0, 0, 10], [0, 1, 2])
    assert learner.q[0, 0] == pytest.approx(5 * 0.4)


@pytest.mark.parametrize("how", ["terminated", "start", "jump", "override"])
def test_traces_end_where_the_path_breaks(how):
    learner = chain("sarsa")
    learner.start(0)
    action = learner.step(1, 0.0, terminated=how == "terminated")
    if how in ("terminated", "start"):
        action = learner.start(1)
    if how == "jump":
        learner.learn([2], [0], [10.0], [3], next_actions=[0])
    else:
        learner.step(2, 10.0, taken=1 - action if how == "override" else None)
    assert (learner.q.sum(), learner.q[0].sum()) == (5, 0)


@given(st.sampled_from(["q", "sarsa"]), st.floats(0.01, 1), st.integers(0, 99))
def test_sparse_traces_are_the_textbooks_dense_ones(rule, decay, seed):
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(6, size=101), rng.integers(2, size=101)
    rewards, ends, q = rng.normal(size=100), rng.random(100) < 0.05, rng.normal(size=(6, 2))
    learner = dq.QLearner(6, 2, 0.9, 0.2, rule=rule, initial_q=q, trace_decay=decay)
    following = actions[1:] if rule == "sarsa" else None
    learner.learn(states[:-1], actions[:-1], rewards, states[1:], ends, following)
    traces = np.zeros((6, 2))
    for i, (s, a) in enumerate(zip(states[:-1], actions[:-1], strict=True)):
        if rule == "q" and q[s, a] < q[s].max():
            traces[:] = 0
        onward = q[states[i + 1], actions[i + 1]] if rule == "sarsa" else q[states[i + 1]].max()
        traces[s, a] = 1
        q += 0.2 * (rewards[i] + (0 if ends[i] else 0.9 * onward) - q[s, a]) * traces
        traces *= 0 if ends[i] else 0.9 * decay
    assert learner.q == pytest.approx(q, abs=1e-6)


def test_only_live_traces_are_kept():
    size = 1_000
    learner = dq.QLearner(1_000_000, 1, gamma=1, trace_decay=0.5)
    learner.learn(np.arange(size), [0] * size, [0] * size, np.arange(size) + 1)
    assert len(learner._state().arrays["traces"]) == 27  # 0.5**26 is the last above 1e-8


@pytest.mark.one_backend("a long statistical run")
def test_on_the_19_state_walk_a_middling_lambda_is_best():
    """Sutton and Barto's measure: the error over 10 episodes, at each lambda's best alpha."""
    transitions = (np.eye(21, k=1) + np.eye(21, k=-1))[:, None] / 2
    rewards = np.broadcast_to(np.eye(21)[20] - np.eye(21)[0], (21, 1, 21))
    walk = dq.MDP(transitions, rewards, terminal=np.arange(21) % 20 == 0, start=10)
    truth = np.arange(-9, 10) / 10

    def error(decay, alpha):
        errors = []
        for seed in range(30):
            learner = dq.QLearner(21, 1, 1, alpha, rule="sarsa", trace_decay=decay, seed=seed)
            for _ in range(10):
                learner.train(walk, episodes=1)
                errors.append(np.sqrt(np.mean((learner.q[1:-1, 0] - truth) ** 2)))
        return np.mean(errors)

    best = {decay: min(error(decay, a) for a in (0.2, 0.4, 0.6, 0.8)) for decay in (0, 0.8, 1)}
    assert best[0] == pytest.approx(0.35, abs=0.03)
    assert best[0.8] < 0.28 < min(best[0], best[1])
