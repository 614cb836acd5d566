"""One seed gives the same bits: on both backends, in any chunks, in any process, in any release."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from dynaq._fallback._sampling import SplitMix64
from learners import VARIANTS, bits, exercise, random_mdp
from support import on_both_backends

SCHEDULES = st.sampled_from(
    [None, 0.0, 0.3, 1.0, dq.Harmonic(3, 2.5, floor=0.05), dq.Geometric(0.9, 0.97, floor=0.01)]
)


@pytest.mark.one_backend("compares the backends itself")
@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=30)
@given(
    n_states=st.integers(1, 12),
    n_actions=st.integers(1, 11),
    width=st.integers(1, 9),
    kinds=st.fixed_dictionaries(dict.fromkeys(["episodic", "masked", "ragged"], st.booleans())),
    gamma=st.sampled_from([0.0, 0.9, 1.0]),
    alpha=SCHEDULES,
    epsilon=SCHEDULES,
    seed=st.integers(0, 2**70),
)
def test_backends_agree_on_every_bit(
    variant, n_states, n_actions, width, kinds, gamma, alpha, epsilon, seed
):
    def job():
        mdp = random_mdp(n_states, n_actions, width, seed, **kinds)
        options = VARIANTS[variant]
        learner = dq.QLearner(n_states, n_actions, gamma, alpha, epsilon, seed=seed, **options)
        return exercise(learner, mdp, seed), bits(learner)

    compiled, python = on_both_backends(job)
    assert compiled == python


@pytest.mark.one_backend("compares the backends itself")
@pytest.mark.parametrize("rule", ["q", "double"])
def test_backends_agree_on_tables_large_enough_to_prefetch(rule):
    rng = np.random.default_rng(0)
    states, following = rng.integers(40_000, size=(2, 90_000))
    log = states, rng.integers(3, size=90_000), rng.normal(size=90_000), following

    def job():
        learner = dq.QLearner(40_000, 3, rule=rule, keep_model=True, seed=1)
        learner.learn(*log, terminated=following % 7 == 0)
        learner.plan(3_000)
        return bits(learner)

    compiled, python = on_both_backends(job)
    assert compiled == python


@pytest.mark.parametrize("variant", VARIANTS)
def test_chunks_make_no_difference(variant):
    mdp = random_mdp(12, 3, episodic=True, masked=True)
    whole, pieces = (dq.QLearner(12, 3, seed=5, **VARIANTS[variant]) for _ in range(2))
    returns = whole.train(mdp, 700).returns
    parts = [pieces.train(mdp, steps).returns for steps in (1, 0, 2, 97, 600)]
    if whole.planning_steps:
        whole.plan(200)
        for n in (1, 63, 136):
            pieces.plan(n)
    assert bits(whole) == bits(pieces)
    assert np.array_equal(returns, np.concatenate(parts))


def test_the_generator_is_splitmix64():
    words = SplitMix64(1234567)
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [words.draw() for _ in range(3)] == published


def reference_run(variant):
    """Made with no `Generator`, whose streams may change with NumPy."""
    transitions = (np.arange(6 * 3 * 6).reshape(6, 3, 6) ** 2 % 7 + 1.0) / 64
    transitions[:, :, 0] += 1 - transitions.sum(axis=2)
    mdp = dq.MDP(transitions, np.arange(18).reshape(6, 3) % 5 / 4 - 0.5, np.arange(6) == 5)
    alpha, epsilon = dq.Harmonic(10, 10), dq.Geometric(0.9, 0.999)
    learner = dq.QLearner(6, 3, 0.9, alpha, epsilon, seed=2024, **VARIANTS[variant])
    learner.train(mdp, 1_000)
    return hashlib.sha256(learner.q.tobytes() + learner.visits.tobytes()).hexdigest()[:16]


REFERENCE = {
    "q": "fdd6ff0e4daea4ec",
    "double": "fb675bc5b8dddeff",
    "sarsa": "206cec0d46a27614",
    "expected_sarsa": "d339c514d60cd614",
    "q_lambda": "ca587bbcafe1c9d6",
    "sarsa_lambda": "19927c774eabcf21",
    "dyna_lambda": "b1e090af528d24a4",
    "dyna": "c13d37815d89bbe5",
    "dyna_last": "90cca0fd7aa800f0",
    "dyna_double": "21cf0c046edbab32",
    "dyna_expected": "a7ff23a031c51d09",
    "dyna_plus": "8698ca28838ff6d0",
    "prioritized": "69322334d97e04e1",
    "prioritized_last": "2f7805fa39661c62",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_seed_gives_the_stored_stream(variant):
    assert reference_run(variant) == REFERENCE[variant]


def test_hash_seeds_make_no_difference_and_only_numpy_loads():
    script = """
import sys, dynaq as dq
learner = dq.QLearner(3, 2, planning_steps=4, prioritized=True, seed=1)
learner.train(dq.MDP([[[0.5, 0.25, 0.25]] * 2] * 3, [[0, 1], [2, 0], [1, 1]]), 300)
assert not {"scipy", "pandas", "matplotlib", "rich", "gymnasium"} & set(sys.modules)
print(learner.q.tobytes().hex())
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | hashing)
        for hashing in ({"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2"})
    )
    assert first == second


def test_an_unseeded_learner_tells_its_seed():
    mdp, first = random_mdp(5, 2), dq.QLearner(5, 2)
    again, other = dq.QLearner(5, 2, seed=first.seed), dq.QLearner(5, 2)
    for learner in first, again, other:
        learner.train(mdp, 200)
    assert bits(first) == bits(again)
    assert not np.array_equal(first.q, other.q)
