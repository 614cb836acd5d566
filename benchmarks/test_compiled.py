"""Users' compiled code and the learner calling each other, and masks on single steps."""

import numba
import numpy as np
import pytest

import dynaq as dq
import numba_baselines

ALPHA, GAMMA, EPSILON = 0.1, 0.95, 0.1
SHAPE, STEPS = (300, 3), 1_000_000


@numba.njit
def reset(memory, uniforms):
    memory[:] = 0.0
    return 50 * 3 + 1


@numba.njit
def step(memory, action, uniforms):
    """A price that reverts, in 100 bins; a position of -1, 0 or 1; and a cost for changing it."""
    move = -0.05 * memory[0] + 2.45 * (uniforms[0] + uniforms[1] - 1)
    reward = (action - 1) * move - 0.05 * abs(action - 1 - memory[1])
    memory[0], memory[1] = memory[0] + move, action - 1
    return min(max(int(5 * memory[0] + 50), 0), 99) * 3 + action, reward, False


@numba.njit
def host(learner, uniforms):
    memory = np.zeros(2)
    action = learner.start(reset(memory, uniforms[0]))
    for i in range(len(uniforms)):
        state, reward, _ = step(memory, action, uniforms[i])
        action = learner.step(state, reward)


SIMULATOR = dq.Simulator(*SHAPE, reset, step, np.zeros(2), n_uniforms=2)


def new_learner(**options):
    return dq.QLearner(*SHAPE, GAMMA, ALPHA, EPSILON, seed=0, **options)


def test_train_on_a_simulator(race):
    learner, q = new_learner(), np.zeros(SHAPE)
    functions = reset, step, np.zeros(2), 2
    race(
        lambda: learner.train(SIMULATOR, STEPS),
        lambda: numba_baselines.simulated_q_learning(q, *functions, STEPS, ALPHA, GAMMA, EPSILON),
        beside="both fused in Numba",
        target=2,
    )
    assert learner.q.mean() == pytest.approx(q.mean(), rel=0.15)


@pytest.mark.parametrize("planning_steps", [0, 5])
def test_a_numba_host(race, planning_steps):
    hosted, trained = (new_learner(planning_steps=planning_steps) for _ in range(2))
    uniforms = np.random.default_rng(0).random((STEPS, 2))
    race(
        lambda: host(hosted, uniforms),
        lambda: trained.train(SIMULATOR, STEPS),
        beside="train",
        target=0.5,
    )
    assert hosted.q.mean() == pytest.approx(trained.q.mean(), rel=0.15)


def test_a_masked_step(race):
    rng = np.random.default_rng(0)
    bars = list(zip(rng.integers(300, size=50_000).tolist(), rng.random(50_000), strict=True))
    masked, plain = new_learner(), new_learner()

    def drive(learner, mask):
        learner.start(0, mask)
        for state, reward in bars:
            learner.step(state, reward, allowed=mask)

    mask = np.array([True, False, True])
    race(lambda: drive(masked, mask), lambda: drive(plain, None), beside="no mask", target=0.5)
    assert masked.visits[:, 1].sum() == 0 < plain.visits[:, 1].sum()


def test_traces_in_a_large_table(race):
    small, large = (
        dq.QLearner(size, 3, rule="sarsa", trace_decay=0.9) for size in (300, 3_000_000)
    )
    rng = np.random.default_rng(0)
    states, actions = rng.integers(300, size=100_001), rng.integers(3, size=100_001)
    log = states[:-1], actions[:-1], rng.random(100_000), states[1:], None, actions[1:]
    race(lambda: large.learn(*log), lambda: small.learn(*log), beside="a small table", target=0.8)
    np.testing.assert_array_equal(large.q[:300], small.q)
