"""The learner beside tuned Numba loops, plain NumPy, and its own simplest settings."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import pytest

import dynaq as dq
import numba_baselines
from support import using

ALPHA, GAMMA, EPSILON = 0.1, 0.95, 0.1
CONSTANT = {"alpha": ALPHA, "gamma": GAMMA, "epsilon": EPSILON, "seed": 0}


class Task:
    """One random MDP, in our form and in the baselines'."""

    def __init__(self, n_states, n_actions, width=10, masked=False):
        rng = np.random.default_rng(0)
        self.shape = n_states, n_actions
        self.successors = rng.integers(n_states, size=(*self.shape, width), dtype=np.int32)
        probabilities = rng.dirichlet(np.ones(width), self.shape)
        self.cumulative = probabilities.cumsum(axis=2)
        self.cumulative[:, :, -1] = 1.0
        self.rewards = rng.normal(size=self.shape)
        allowed = rng.random(self.shape) < 0.7
        allowed[:, 0] |= ~allowed.any(axis=1)
        self.mdp = dq.MDP.from_outcomes(
            *self.shape,
            *np.divmod(np.arange(self.rewards.size).repeat(width), n_actions),
            self.successors.ravel(),
            probabilities.ravel(),
            self.rewards,
            allowed=allowed if masked else None,
        )
        self.tables = self.successors, self.cumulative, self.rewards

    def log(self, pairs):
        """A real transition from each of these pairs."""
        states, actions = np.divmod(pairs, self.shape[1])
        draws = np.random.default_rng(1).random((len(pairs), 1))
        columns = (self.cumulative[states, actions] < draws).sum(axis=1)
        following = self.successors[states, actions, columns].astype(np.int64)
        return states, actions, self.rewards[states, actions], following

    def learner(self, **options):
        return dq.QLearner(*self.shape, **CONSTANT | options)


task_of = lru_cache(maxsize=1)(Task)


def assert_alike(ours, theirs):
    """The two sides draw different random numbers, so they can agree only on the whole."""
    assert ours.max(axis=1).mean() == pytest.approx(theirs.max(axis=1).mean(), rel=0.15)


@pytest.mark.parametrize(
    ("n_states", "n_actions", "width", "target"),
    [
        (1_000, 3, 10, 5),
        (20, 2, 3, 1.5),
        (1_000, 2, 10, 1.5),
        (1_000, 4, 10, 1.5),
        (1_000, 7, 10, 1.5),
        (1_000, 16, 10, 1.5),
        (1_000, 50, 10, 1.5),
        (30_000, 5, 10, 1.5),
        (30_000, 50, 10, 1.5),
        (400_000, 3, 10, 2.5),
        (1_000_000, 3, 10, 2.5),
    ],
)
def test_train(race, n_states, n_actions, width, target):
    task, steps = task_of(n_states, n_actions, width), 1_000_000
    learner, q = task.learner(), np.zeros(task.shape)
    race(
        lambda: learner.train(task.mdp, steps),
        lambda: numba_baselines.q_learning(q, *task.tables, steps, ALPHA, GAMMA, EPSILON),
        beside="Numba",
        target=target,
    )
    if n_states <= 1_000 and n_actions <= 7:  # others are still learning, and we break ties evenly
        assert_alike(learner.q, q)
    assert learner.visits.sum() == learner.steps >= steps


@pytest.fixture
def one_core():
    if not hasattr(os, "sched_setaffinity"):
        pytest.skip("the process cannot be pinned to a core here")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


def test_train_beside_jax(race, one_core):
    pytest.importorskip("jax")
    from jax_baseline import many_q_learners

    task, n_seeds, steps = task_of(1_000, 3, 10), 64, 100_000
    theirs = many_q_learners(*task.tables, n_seeds, steps, ALPHA, GAMMA, EPSILON)

    def ours():
        learners = [task.learner(seed=seed) for seed in range(n_seeds)]
        for learner in learners:
            learner.train(task.mdp, steps)
        return np.concatenate([learner.q for learner in learners])

    race(ours, theirs, beside="JAX, mapped over 64 seeds", target=2.5, rounds=3)
    assert_alike(ours(), np.concatenate(theirs()))


@pytest.mark.parametrize(
    ("options", "masked"),
    [
        pytest.param({"alpha": None, "epsilon": None}, False, id="default_schedules"),
        pytest.param({"rule": "double"}, False, id="double"),
        pytest.param({"rule": "sarsa"}, False, id="sarsa"),
        pytest.param({"rule": "expected_sarsa"}, False, id="expected_sarsa"),
        pytest.param({}, True, id="masks"),
    ],
)
def test_train_variant(race, options, masked):
    plain, task = Task(1_000, 3), Task(1_000, 3, masked=masked)
    simplest, learner = plain.learner(), task.learner(**options)
    race(
        lambda: learner.train(task.mdp, 1_000_000),
        lambda: simplest.train(plain.mdp, 1_000_000),
        beside="constant-rate Q-learning",
        target=0.5,
    )
    values = learner.q[np.arange(1_000), learner.policy()]
    assert values.mean() == pytest.approx(dq.solve(task.mdp, GAMMA).values.mean(), rel=0.2)


def with_model(task, **options):
    learner = task.learner(keep_model=True, **options)
    n_pairs = task.rewards.size
    for _ in range(1 if n_pairs > 100_000 else 10):
        learner.learn(*task.log(np.tile(np.arange(n_pairs), 10)))
    learner.q = 0.0
    return learner


@pytest.mark.parametrize("n_states", [1_000, 300_000])
def test_plan(race, n_states):
    task, updates = task_of(n_states, 3, 10), 2_000_000
    learner, q = with_model(task), np.zeros(task.shape)
    race(
        lambda: learner.plan(updates),
        lambda: numba_baselines.dyna_planning(q, *task.tables, updates, ALPHA, GAMMA),
        beside="Numba",
        target=8 if n_states == 1_000 else 5,
        rounds=4,
    )
    assert_alike(learner.q, q)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"model": "last"}, id="last"),
        pytest.param({"rule": "double"}, id="double"),
        pytest.param({"exploration_bonus": 1e-4}, id="dyna_q_plus"),
        pytest.param({"prioritized": True}, id="prioritized"),
    ],
)
def test_train_with_planner(race, options):
    task = task_of(1_000, 3, 10)
    dyna, learner = task.learner(planning_steps=10), task.learner(planning_steps=10, **options)
    race(
        lambda: learner.train(task.mdp, 50_000),
        lambda: dyna.train(task.mdp, 50_000),
        beside="Dyna-Q",
        rounds=3,
    )
    assert_alike(learner.q, dyna.q)


@pytest.mark.parametrize(("n_states", "n_actions"), [(1_000, 3), (1_000, 10), (300_000, 3)])
def test_learn(race, n_states, n_actions):
    task = task_of(n_states, n_actions, 10)
    log = task.log(np.random.default_rng(2).integers(task.rewards.size, size=2_000_000))
    learner, q = task.learner(), np.zeros(task.shape)
    race(
        lambda: learner.learn(*log),
        lambda: numba_baselines.learn_logged(q, *log, ALPHA, GAMMA),
        beside="Numba",
        target=0.6,
    )
    np.testing.assert_array_equal(learner.q, q)


class NumpyLearner:
    """A class as a skilled user writes it: array methods and `random` beat NumPy's functions."""

    def __init__(self, n_states, n_actions):
        self.q, self.n_actions = np.zeros((n_states, n_actions)), n_actions

    def start(self, state):
        explores = random.random() < EPSILON
        self.state = state
        self.action = random.randrange(self.n_actions) if explores else self.q[state].argmax()
        return self.action

    def step(self, next_state, reward):
        target = reward + GAMMA * self.q[next_state].max()
        self.q[self.state, self.action] += ALPHA * (target - self.q[self.state, self.action])
        return self.start(next_state)


def test_step(race):
    rng = np.random.default_rng(0)
    states, rewards = rng.integers(1_000, size=50_000).tolist(), rng.random(50_000).tolist()
    learner, plain = dq.QLearner(1_000, 3, **CONSTANT), NumpyLearner(1_000, 3)

    def drive(agent):
        agent.start(0)
        for state, reward in zip(states, rewards, strict=True):
            agent.step(state, reward)

    race(lambda: drive(learner), lambda: drive(plain), beside="a NumPy class", target=20)
    assert_alike(learner.q, plain.q)


def test_fallback_train(race):
    task, steps = task_of(1_000, 3, 10), 50_000
    q, (successors, cumulative, rewards) = np.zeros(task.shape), task.tables
    random.seed(0)

    def numpy_loop():
        state = 0
        for _ in range(steps):
            action = random.randrange(3) if random.random() < EPSILON else q[state].argmax()
            column = cumulative[state, action].searchsorted(random.random())
            following = successors[state, action, column]
            target = rewards[state, action] + GAMMA * q[following].max()
            q[state, action] += ALPHA * (target - q[state, action])
            state = following

    with using("python"):
        learner = task.learner()
        race(lambda: learner.train(task.mdp, steps), numpy_loop, beside="a NumPy loop", target=1)
    assert_alike(learner.q, q)


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two cores")
def test_two_threads(race):
    task = task_of(1_000, 3, 10)
    together, in_turn = ([task.learner(seed=seed) for seed in (1, 2)] for _ in range(2))

    def train(learner):
        learner.train(task.mdp, 10_000_000)

    with ThreadPoolExecutor(2) as pool:
        race(
            lambda: list(pool.map(train, together)),
            lambda: list(map(train, in_turn)),
            beside="one thread",
            target=1.7,
        )
    for threaded, serial in zip(together, in_turn, strict=True):
        np.testing.assert_array_equal(threaded.q, serial.q)
