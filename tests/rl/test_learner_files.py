"""Saving, pickling and copying; and stored states that lie."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import dynaq as dq
from dynaq import storage
from learners import VARIANTS, bits, exercise, random_mdp
from support import BACKENDS, using

STORED = Path(__file__).parents[1] / "stored" / "v1" / "learner.dynaq"
ALPHA = dq.Geometric(0.9, 0.99, floor=0.1)


def mdp():
    return random_mdp(9, 3, 6, episodic=True, masked=True, ragged=True)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("resumed_on", BACKENDS)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(resumed_on, variant, tmp_path):
    unbroken = dq.QLearner(9, 3, alpha=ALPHA, **VARIANTS[variant])
    exercise(unbroken, mdp(), seed=1)
    unbroken.save(tmp_path / "learner.dynaq")
    with using(resumed_on):
        resumed = dq.load(tmp_path / "learner.dynaq")
        answers = resumed.step(2, 0.5), exercise(resumed, mdp(), seed=2)
    assert answers == (unbroken.step(2, 0.5), exercise(unbroken, mdp(), seed=2))
    assert bits(resumed) == bits(unbroken)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_are_equal_and_independent(clone):
    learner = dq.QLearner(3, 2, planning_steps=2, allowed=[[1, 0], [1, 1], [0, 1]])
    assert bits(clone(learner)) == bits(learner)
    learner.train(random_mdp(3, 2), 50)
    twin, before = clone(learner), bits(learner)
    twin.train(random_mdp(3, 2), 50)
    assert bits(learner) == before
    learner.train(random_mdp(3, 2), 50)
    assert bits(learner) == bits(twin)


def test_the_version_1_file_opens_and_resumes():
    transitions = [[[0.5, 0.25, 0.25], [0, 0.5, 0.5]], [[0.25, 0.75, 0], [0.5, 0, 0.5]]] * 2
    task = dq.MDP(transitions[:3], [[1, 0], [0, 2], [-1, 1]])
    unbroken = dq.QLearner(3, 2, 0.9, ALPHA, dq.Harmonic(50, 50), planning_steps=4, seed=7)
    unbroken.train(task, 300)
    resumed = dq.load(STORED)
    assert resumed.steps == 100
    resumed.train(task, 200)
    assert bits(resumed) == bits(unbroken)


NUMBERS = [-(2**31), -10, -2, -1, 0, 1, 2, 3, 8, 9, 26, 27, 2**31 - 1]
ODD_VALUES = [*NUMBERS, 2**63, 0.5, 1e308, np.nan, None, "q", True, [], {}]


def mutate(state, rng):
    def pick(choices):
        return list(choices)[rng.integers(len(choices))]

    if rng.random() < 0.3:
        entries = pick([state.settings, state.settings["cursor"]])
        entries[pick(entries)] = pick(ODD_VALUES)
        return
    name = pick(state.arrays)
    array, kind = state.arrays[name], rng.integers(10)
    if kind == 0:
        del state.arrays[name]
    elif kind == 1 or not array.size:
        with np.errstate(invalid="ignore"):  # ARM flags a negative float that becomes unsigned
            state.arrays[name] = pick([array[1:], array.T, array.astype(np.uint8)])
    else:
        cells = array.view(np.uint8) if array.dtype == bool else array
        extras = [np.nan, np.inf, 0.5, 1e300] if array.dtype.kind == "f" else []
        cells.flat[rng.integers(array.size)] = np.array(pick(NUMBERS + extras)).astype(cells.dtype)


@pytest.mark.one_backend("compares the backends itself")
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_mutated_state_is_refused_or_runs_alike_on_both_backends(variant):
    """The twin checks every index, so an index that only the core accepted would show here."""
    learner, task = dq.QLearner(9, 3, seed=0, **VARIANTS[variant]), mdp()
    exercise(learner, task, seed=1)
    rng, refused = np.random.default_rng(0), 0
    for _ in range(150):
        state = learner._state()
        mutate(state, rng)
        results = []
        try:
            for backend in BACKENDS:
                with using(backend), storage.blaming("it"):
                    results.append(dq.QLearner._restore(state))
        except ValueError:
            refused += 1
            assert not results
            continue
        if results[0].planning_steps < 100:
            for restored in results:
                restored.train(task, 30)
            assert bits(results[0]) == bits(results[1])
    assert 30 < refused < 140
