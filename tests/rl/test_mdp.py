import copy
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from dynaq import MDP

ARRAYS = (
    "offsets", "successors", "probabilities", "rewards", "transition_rewards", "terminal",
    "allowed", "start",
)  # fmt: skip
MOVES = np.array([[[0.5, 0.5], [0.0, 1.0]], [[1.0, 0.0], [0.25, 0.75]]])
PAYS = np.array([[[2.0, 4.0], [99.0, 1.0]], [[-1.0, 99.0], [8.0, 0.0]]])
ZEROS = np.zeros((2, 2))


def assert_same(left, right):
    for name in ARRAYS:
        np.testing.assert_array_equal(getattr(left, name), getattr(right, name), strict=True)


def test_layout_by_hand():
    mdp = MDP(MOVES, PAYS, start=1)
    assert (mdp.n_states, mdp.n_actions) == (2, 2)
    assert mdp.offsets.tolist() == [0, 2, 3, 4, 6]
    assert mdp.successors.tolist() == [0, 1, 1, 0, 0, 1]
    assert mdp.probabilities.tolist() == [0.5, 0.5, 1, 1, 0.25, 0.75]
    assert mdp.transition_rewards.tolist() == [2, 4, 1, -1, 8, 0]
    assert mdp.rewards.tolist() == [[3, 1], [-1, 2]]
    assert mdp.start.tolist() == [0, 1]
    assert (mdp.offsets.dtype, mdp.successors.dtype) == (np.int64, np.int32)
    assert MDP(MOVES, ZEROS).transition_rewards is None


@pytest.mark.parametrize(
    "kind", [sparse.csr_array, sparse.csr_matrix, sparse.coo_matrix, sparse.csc_array]
)
def test_sparse_input_equals_dense(kind):
    moves = kind(MOVES.reshape(4, 2))
    assert_same(MDP(moves, kind(PAYS.reshape(4, 2))), MDP(MOVES, PAYS))
    assert_same(MDP(moves, PAYS), MDP(MOVES, PAYS))


@given(st.permutations(range(6)))
def test_outcomes_may_come_in_any_order(order):
    columns = [*np.nonzero(MOVES), MOVES[MOVES > 0], PAYS[MOVES > 0]]
    mdp = MDP.from_outcomes(2, 2, *(column[order] for column in columns))
    assert mdp.rewards.tolist() == [[3, 1], [-1, 2]]
    rebuilt = sparse.csr_array((mdp.probabilities, mdp.successors, mdp.offsets))
    np.testing.assert_array_equal(rebuilt.toarray(), MOVES.reshape(4, 2))


def test_one_successor_may_pay_different_rewards():
    mdp = MDP.from_outcomes(1, 1, [0, 0], [0, 0], [0, 0], [0.5, 0.5], [0.75, -1.25])
    assert mdp.transition_rewards.tolist() == [0.75, -1.25]
    assert mdp.rewards.tolist() == [[-0.25]]


def test_terminal_states_and_disallowed_actions_are_ignored():
    moves, rewards = MOVES.copy(), np.array([[1.0, -np.inf], [np.nan, 5.0]])
    moves[0, 1] = moves[1] = 0
    mdp = MDP(moves, rewards, terminal=[False, True], allowed=[[True, False], [False, False]])
    assert mdp.offsets.tolist() == [0, 2, 2, 2, 2]
    assert mdp.rewards.tolist() == [[1, 0], [0, 0]]


def test_single_precision_is_accepted_and_renormalised():
    moves = np.random.default_rng(0).dirichlet(np.ones(30), (30, 2)).astype(np.float32)
    mdp = MDP(moves, np.zeros((30, 2)))
    assert np.abs(np.add.reduceat(mdp.probabilities, mdp.offsets[:-1]) - 1).max() < 1e-14


def test_nothing_can_change_an_mdp():
    moves, allowed = MOVES.copy(), np.ones((2, 2), bool)
    mdp = MDP(moves, PAYS, allowed=allowed)
    moves[:], allowed[:] = 7, False
    assert_same(mdp, MDP(MOVES, PAYS, allowed=~allowed))
    for name in ARRAYS:
        with pytest.raises(ValueError, match="WRITEABLE"):
            getattr(mdp, name).setflags(write=True)
        with pytest.raises(AttributeError, match="cannot be changed"):
            setattr(mdp, name, None)
        with pytest.raises(AttributeError, match="cannot be changed"):
            delattr(mdp, name)


@pytest.mark.parametrize("rewards", [PAYS, ZEROS + 1])
def test_pickles_copies_and_keys_a_weak_cache(rewards):
    mdp = MDP(MOVES, rewards, terminal=[0, 1], start=[0.3, 0.7], allowed=[[1, 0], [1, 1]])
    for twin in (pickle.loads(pickle.dumps(mdp)), copy.deepcopy(mdp)):
        assert_same(twin, mdp)
        assert not twin.successors.flags.writeable
        assert twin not in weakref.WeakKeyDictionary({mdp: 1})


def test_memory_follows_the_non_zeros():
    moves = sparse.identity(100_000, format="csr")
    tracemalloc.start()
    MDP(moves, moves)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * moves.nnz


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": MOVES * 0.9}, "state 0, action 0 sum to 0.9,"),
        ({"transitions": MOVES * [[[1]], [[0]]]}, "state 1, action 0 sum to 0, .*terminal"),
        ({"transitions": MOVES + np.array([-0.5, 0.5])}, "state 0, action 1 has -0.5"),
        ({"transitions": MOVES * np.nan}, "has nan"),
        ({"transitions": MOVES[:1]}, r"dense \(S, A, S\)"),
        ({"transitions": sparse.csr_array(np.ones((3, 2)))}, r"sparse \(S\*A, S\)"),
        ({"transitions": np.zeros((0, 2, 0))}, "n_states must be at least 1"),
        ({"rewards": [[0, 0], [0, np.inf]]}, "state 1, action 1 is not finite"),
        ({"rewards": PAYS * np.nan}, "not finite"),
        ({"rewards": [1, 2, 3]}, "rewards must have shape"),
        ({"terminal": [1]}, "terminal must be booleans"),
        ({"terminal": [0, 2]}, "terminal must be booleans"),
        ({"allowed": [[1, 1], [0, 0]]}, "state 1 has no allowed action"),
        ({"start": 2}, "start must be at most 1"),
        ({"start": [0.5, 0.6]}, "sum to 1"),
        ({"start": [1.5, -0.5]}, "sum to 1"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        MDP(**{"transitions": MOVES, "rewards": ZEROS, **change})


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((1, 1, [0], [0], [1], [1], [0]), ValueError, "next_states must be from 0 to 0, not 1"),
        ((1, 1, [0], [-1], [0], [1], [0]), ValueError, "actions must be from 0 to 0, not -1"),
        ((1, 1, [0.5], [0], [0], [1], [0]), TypeError, "states must be integers"),
        ((1, 1, [0, 0], [0], [0], [1], [0]), ValueError, "states must have shape"),
        ((1, 1, [0], [0], [0], [1], ["a"]), TypeError, "real numbers"),
        ((10**9, 10**3, [0], [0], [0], [1], [0]), ValueError, "past the limit"),
    ],
)
def test_bad_outcomes_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        MDP.from_outcomes(*arguments)
