"""Training on a simulator of plain Python functions."""

import _thread
import copy

import numpy as np
import pytest
from scipy.stats import kstest

import dynaq as dq
from learners import VARIANTS, bits, random_mdp, walk_reset, walk_step
from support import on_both_backends


def walk(**options):
    return dq.Simulator(10, 2, walk_reset, walk_step, n_uniforms=2, **options)


def test_it_learns_the_values_of_the_same_mdp():
    places = np.arange(10)
    transitions = np.zeros((10, 2, 10))
    transitions[places, :, np.maximum(places - 1, 0)] = 1.0, 0.25
    transitions[places[:-1], 1, places[1:]] = 0.75
    exact = dq.solve(dq.MDP(transitions, np.full((10, 2), -0.5), places == 9), gamma=0.8).q
    learner = dq.QLearner(10, 2, gamma=0.8, seed=0)
    learner.train(walk(), 40_000, max_episode_steps=30)
    assert learner.q == pytest.approx(exact, abs=0.15)


@pytest.mark.one_backend("compares the backends itself")
@pytest.mark.parametrize("variant", VARIANTS)
def test_backends_agree(variant):
    def job():
        learner = dq.QLearner(10, 2, seed=0, **VARIANTS[variant])
        history = learner.train(walk(allowed=[[0, 1]] + [[1, 1]] * 9), 600, max_episode_steps=40)
        return bits(learner), history.returns.tolist(), history.rewards.tolist()

    compiled, python = on_both_backends(job)
    assert compiled == python


def test_an_open_episode_outlives_saving_and_other_learners(tmp_path):
    simulator = walk()
    whole, split, other = (dq.QLearner(10, 2, seed=seed) for seed in (0, 0, 1))
    whole.train(simulator, 500)
    split.train(simulator, 203)
    other.train(simulator, 50)
    split = copy.deepcopy(split)
    split.train(simulator, 97)
    split.save(tmp_path / "learner.dynaq")
    split = dq.load(tmp_path / "learner.dynaq")
    split.train(walk(), 200)
    assert bits(split) == bits(whole)
    assert simulator.memory.tolist() == [0]


def test_other_functions_or_an_mdp_get_a_new_episode():
    def counting(length):
        def step(memory, action, uniforms):
            memory[0] += 1
            return 0, 1, bool(memory[0] == length)

        return dq.Simulator(1, 1, lambda memory, uniforms: 0, step)

    learner, same = dq.QLearner(1, 1), counting(5)
    learner.train(counting(9), 7)
    assert learner.train(same, 2).episodes == 0
    assert learner.memory.tolist() == [2]
    learner.train(random_mdp(1, 1), 2)
    assert learner.train(same, episodes=1).returns.tolist() == [5]


def test_the_uniforms_are_fresh_and_uniform():
    seen = []

    def step(memory, action, uniforms):
        seen.extend(uniforms)
        return 0, 0.0, False

    dq.QLearner(1, 1, seed=0).train(dq.Simulator(1, 1, lambda *_: 0, step, n_uniforms=3), 1_000)
    assert len(set(seen)) == 3_000
    assert kstest(seen, "uniform").pvalue > 1e-3


def test_masks_bind_choices_and_the_policy():
    allowed = np.array([[False, True], [True, True]] * 5)
    learner = dq.QLearner(10, 2, initial_q=[9, 0], planning_steps=2, seed=0)
    learner.train(walk(allowed=allowed), 500)
    assert not learner.visits[~allowed].any()
    assert learner.policy()[::2].all()


@pytest.mark.parametrize(
    ("first", "outcome", "message"),
    [
        (1, None, "state must be at most 0"),
        (None, None, "state must be a whole number"),
        (0, (0, 1.0), r"\(state, reward, terminated\)"),
        (0, (0, "1", False), "reward must be a number"),
        (0, (0, 1.0, "no"), "terminated must be True or False"),
    ],
)
def test_bad_results_are_named(first, outcome, message):
    learner = dq.QLearner(1, 1)
    with pytest.raises((ValueError, TypeError), match=message):
        learner.train(dq.Simulator(1, 1, lambda *_: first, lambda *_: outcome), 5)
    assert learner.steps == 0


def test_ctrl_c_inside_a_step_ends_training():
    def step(memory, action, uniforms):
        memory[0] += 1
        if memory[0] == 10:
            _thread.interrupt_main()
        return 0, 1.0, False

    learner = dq.QLearner(1, 1)
    with pytest.raises(KeyboardInterrupt):
        learner.train(dq.Simulator(1, 1, lambda *_: 0, step), 10**12)
    assert learner.steps == learner.visits.sum() <= 10


def test_bad_simulators_are_refused():
    for make, message in [
        (lambda: walk(memory=["a"]), "memory must be an array of"),
        (lambda: walk(allowed=[1, 1]), r"shape \(10, 2\)"),
        (lambda: dq.Simulator(2, 2, walk_reset, 5), "step must be a function"),
        (lambda: dq.Simulator(2, 2, walk_reset, walk_step, n_uniforms=-1), "at least 0"),
        (lambda: dq.QLearner(9, 2).train(walk(), 1), "Simulator has 10 states"),
        (lambda: dq.QLearner(10, 2).train(walk(), 1, bins=3), "only for a Gymnasium"),
        (lambda: dq.QLearner(10, 2, average_reward=True).train(walk(), 9_999), "never end"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            make()
