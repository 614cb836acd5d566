"""`solve` beside QuantEcon's DiscreteDP, at gamma 0.99 and tol 1e-6."""

import numpy as np
import pytest
from quantecon.markov import DiscreteDP
from scipy import sparse

import dynaq as dq
from dynaq.rl import chain

N_ACTIONS, N_SUCCESSORS, GAMMA, TOL = 5, 10, 0.99, 1e-6

# QuantEcon's quickest settings. Its policy iteration factorises a matrix at each step, which is
# cheap on a ring and hopeless with random successors. There 5 sweeps beat its default of 20.
BEST_SETTINGS = {"random": {"method": "mpi", "k": 5}, "ring": {"method": "pi"}}
TARGETS = {"random": 1.5, "ring": 5}


def problem(n_states, kind):
    rng = np.random.default_rng(0)
    n_rows = n_states * N_ACTIONS
    rows = np.repeat(np.arange(n_rows), N_SUCCESSORS)
    reach = 10 if kind == "ring" else n_states
    successors = (rows // N_ACTIONS + rng.integers(-reach, reach + 1, len(rows))) % n_states
    odds = rng.dirichlet(np.ones(N_SUCCESSORS), n_rows).ravel()
    transitions = sparse.csr_matrix((odds, (rows, successors)), shape=(n_rows, n_states))
    return transitions, rng.normal(size=(n_states, N_ACTIONS))


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("n_states", [100, 10_000, 100_000])
def test_solve(race, n_states, kind):
    transitions, rewards = problem(n_states, kind)
    mdp = dq.MDP(transitions, rewards)
    pairs = np.divmod(np.arange(rewards.size), N_ACTIONS)
    peer = DiscreteDP(rewards.ravel(), transitions, GAMMA, *pairs)

    def ours():
        return dq.solve(mdp, GAMMA, tol=TOL).values

    def theirs():
        return peer.solve(epsilon=TOL, **BEST_SETTINGS[kind]).v

    np.testing.assert_allclose(ours(), theirs(), rtol=0, atol=2 * TOL)
    target = TARGETS[kind] if n_states >= 10_000 else None
    race(ours, theirs, beside="QuantEcon's DiscreteDP", target=target, rounds=3)


def test_solve_a_slow_ring(race, monkeypatch):
    """At gamma 0.9999, the banded solve beside our iterative solver alone."""
    mdp, found = dq.MDP(*problem(100_000, "ring")), {}

    def solve(large):
        monkeypatch.setattr(chain, "_LARGE", large)
        found[large] = dq.solve(mdp, 0.9999, tol=TOL).values

    usual = chain._LARGE
    race(lambda: solve(usual), lambda: solve(np.inf), beside="BiCGSTAB alone", target=2, rounds=1)
    np.testing.assert_allclose(*found.values(), rtol=0, atol=2 * TOL)
