import itertools
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve

from dynaq import MDP, evaluate, solve
from dynaq.rl import chain, discounted
from dynaq.rl.band import Band
from dynaq.rl.problem import DecisionProblem
from dynaq.rl.solvers import METHODS
from support import on_both_backends

seeds = st.integers(0, 2**32)


def from_successors(successors, odds, rewards, **rules):
    """An MDP from an (S, A, K) array of successors."""
    states, actions, _ = np.indices(successors.shape).reshape(3, -1)
    odds = np.broadcast_to(odds, successors.shape).ravel()
    shape = successors.shape[:2]
    return MDP.from_outcomes(*shape, states, actions, successors.ravel(), odds, rewards, **rules)


def random_mdp(seed, n_states=12, n_actions=3, width=3, reach=None, scale=1.0, rules=False):
    rng = np.random.default_rng(seed)
    shape = n_states, n_actions
    steps = rng.integers(-(reach or n_states), (reach or n_states) + 1, (*shape, width))
    allowed = (rng.random(shape) < 0.6) | (np.arange(n_actions) == seed % n_actions)
    return from_successors(
        (np.arange(n_states)[:, None, None] + steps) % n_states,
        rng.dirichlet(np.ones(width), shape),
        scale * rng.normal(size=shape),
        **({"allowed": allowed, "terminal": rng.random(n_states) < 0.2} if rules else {}),
    )


def deterministic(successors, rewards, **rules):
    return from_successors(np.array(successors)[..., None], 1.0, rewards, **rules)


def matrix(mdp):
    arrays = mdp.probabilities, mdp.successors, mdp.offsets
    return sparse.csr_array(arrays, shape=(mdp.rewards.size, mdp.n_states), copy=True)


def linear_solve(mdp, policy, gamma):
    rows = np.arange(mdp.n_states) * mdp.n_actions + policy
    system = sparse.identity(mdp.n_states) - gamma * matrix(mdp)[rows]
    return spsolve(system.tocsc(), mdp.rewards.ravel()[rows])


def action_values(mdp, values, gamma):
    q = mdp.rewards + gamma * (matrix(mdp) @ values).reshape(mdp.rewards.shape)
    return q if mdp.allowed is None else np.where(mdp.allowed, q, -np.inf)


@pytest.mark.parametrize("method", METHODS)
@given(seed=seeds, gamma=st.sampled_from([0, 0.5, 0.95]), tol=st.sampled_from([1, 1e-3, 1e-9]))
def test_bound_holds_against_the_best_of_all_policies(method, seed, gamma, tol):
    mdp = random_mdp(seed, n_states=5, n_actions=2, width=1 + seed % 3, rules=seed % 2)
    policies = np.array(list(itertools.product(range(2), repeat=5)))
    if mdp.allowed is not None:
        policies = policies[mdp.allowed[range(5), policies].all(axis=1)]
    rows = np.arange(5) * 2 + policies
    systems = np.eye(5) - gamma * matrix(mdp).toarray()[rows]
    truth = np.linalg.solve(systems, mdp.rewards.ravel()[rows, None]).max(axis=0).ravel()

    best = solve(mdp, gamma, method=method, tol=tol)
    assert np.abs(best.values - truth).max() <= best.error_bound <= tol
    np.testing.assert_allclose(best.q, action_values(mdp, truth, gamma), 0, best.error_bound)
    np.testing.assert_array_equal(best.policy, best.q.argmax(axis=1))
    assert not best.values[mdp.terminal].any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [{}, {"reach": 3}, {"width": 1}, {"rules": True, "reach": 2}])
def test_gamma_near_one_matches_a_linear_solve(method, shape):
    mdp = random_mdp(1, 300, **shape)
    best = solve(mdp, 0.999, method=method)
    truth = linear_solve(mdp, best.policy, 0.999)
    assert np.abs(best.values - truth).max() <= best.error_bound <= 1e-6
    assert (action_values(mdp, truth, 0.999).max(axis=1) - truth).max() < 1e-9


@given(seeds, st.sampled_from([(0.999, 1e5), (0.99999, 100), (0.9999999, 0.1)]))
def test_bound_counts_rounding_against_exact_fractions(seed, case):
    gamma, scale = case
    rng = np.random.default_rng(seed)
    mdp = MDP(rng.dirichlet([1, 1], (2, 1)), scale * rng.random((2, 1)))
    best = solve(mdp, gamma)
    a, b, c, d = (Fraction(gamma) * Fraction(p) for p in mdp.probabilities)
    r, s = map(Fraction, mdp.rewards.ravel())
    determinant = (1 - a) * (1 - d) - b * c
    truth = ((1 - d) * r + b * s) / determinant, (c * r + (1 - a) * s) / determinant
    assert max(abs(Fraction(best.values[i]) - truth[i]) for i in (0, 1)) <= best.error_bound


@pytest.mark.parametrize("strides", [[1], [1, 2]])
def test_long_cycles_that_defeat_plain_krylov_steps(strides):
    size = 3000
    successors = (np.arange(size)[:, None, None] + strides) % size
    rewards = np.random.default_rng(0).normal(size=(size, 1))
    mdp = from_successors(successors, 1 / len(strides), rewards)
    best = solve(mdp, 0.9999)
    assert np.abs(best.values - linear_solve(mdp, 0, 0.9999)).max() <= best.error_bound


@pytest.mark.parametrize("gamma", [0.9999, 1])
@pytest.mark.parametrize("reach", [2, None], ids=["ring", "tangle"])
def test_the_banded_solve_matches_a_linear_solve(reach, gamma, monkeypatch):
    monkeypatch.setattr(chain, "_LARGE", 1)
    monkeypatch.setattr(chain, "_SLOW_KRYLOV_STEPS", 1)
    rng = np.random.default_rng(0)
    names = rng.permutation(600)  # so that the band has to be found
    steps = rng.integers(-(reach or 600), (reach or 600) + 1, (600, 2, 3))
    steps[:, :, 0] = 1
    successors = np.empty_like(steps)
    successors[names] = names[(np.arange(600)[:, None, None] + steps) % 600]
    mdp = from_successors(successors, 1 / 3, -rng.random((600, 2)), terminal=np.arange(600) == 0)
    assert (Band.of(DecisionProblem.of(mdp)) is None) == (reach is None)
    best = solve(mdp, gamma)
    truth = linear_solve(mdp, best.policy, gamma)
    assert np.abs(best.values - truth).max() <= best.error_bound
    assert (action_values(mdp, truth, gamma).max(axis=1) - truth).max() < 1e-6


@given(seeds, st.floats(0, 1))
def test_the_bellman_operator_is_a_contraction(seed, gamma):
    problem = DecisionProblem.of(random_mdp(seed, rules=True))
    u, v = np.random.default_rng(seed).normal(size=(2, 12))
    tu, tv = (q[problem.best_rows(q)] for q in (problem.backup(u, gamma), problem.backup(v, gamma)))
    assert np.abs(tu - tv).max() <= gamma * np.abs(u - v).max() + 1e-14


@given(
    seeds,
    st.sampled_from(METHODS),
    st.sampled_from([(0.9, None, 1), (0.98, None, 1e6), (1, 7, 1), (0.9, 3, 1)]),
)
@pytest.mark.one_backend("compares the backends itself")
def test_backends_give_the_same_bits(seed, method, case):
    gamma, horizon, scale = case
    mdp = random_mdp(seed, 40, width=1 + seed % 9, reach=2, scale=scale, rules=seed % 2)
    ours, twins = on_both_backends(lambda: solve(mdp, gamma, horizon, method))
    assert ours.q.tobytes() == twins.q.tobytes()
    assert (ours.policy.tolist(), ours.error_bound) == (twins.policy.tolist(), twins.error_bound)


def test_a_huge_penalty_does_not_spoil_the_bound():
    best = solve(deterministic([[0, 0]], [[-1e300, 1e4]]), 0.9999)
    assert best.values[0] == pytest.approx(1e4 / (1 - 0.9999), abs=1e-6)


def test_a_terminal_state_that_allows_nothing_is_worth_zero():
    rules = {"terminal": [False, True], "allowed": [[False, True], [False, False]]}
    for gamma in (0.9, 1):
        best = solve(deterministic([[1, 1], [1, 1]], [[9, -2], [9, 9]], **rules), gamma)
        np.testing.assert_allclose(best.q, [[-np.inf, -2], [0, 0]], atol=1e-6)


def test_missing_tol_is_an_error(monkeypatch):
    mdp = random_mdp(0, reach=1)
    with pytest.raises(ValueError, match=r"only to within .* larger tol"):
        solve(mdp, 0.99, tol=1e-18)
    with pytest.raises(ValueError, match="scale the rewards down"):
        solve(deterministic([[0]], [[1e308]]), 0.99)
    monkeypatch.setattr(discounted, "MAX_ITERATIONS", 5)
    with pytest.raises(ValueError, match="method='auto'"):
        solve(mdp, 0.999, method="value")


@pytest.mark.parametrize(
    "setting",
    [{"gamma": 1.1}, {"gamma": np.nan}, {"tol": 0}, {"method": "x"}, {"horizon": 0},
     {"horizon": 10**12}],
)  # fmt: skip
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        solve(random_mdp(0), **setting)


def test_solving_loads_only_numpy():
    script = """
import sys, numpy as np, dynaq as dq
ring = sum(np.roll(np.eye(200), step, axis=1) for step in (-1, 0, 1)) / 3
mdp = dq.MDP(np.stack([ring, np.eye(200)], axis=1), np.cos(np.arange(400.0)).reshape(200, 2))
dq.evaluate(mdp, dq.solve(mdp, 0.99).policy, 0.99), dq.solve(mdp, horizon=3)
assert not {"scipy", "pandas", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_policy_changes_near_the_end():
    # State 0 pays 1 to stay, or nothing to move to state 1, which pays 3 a step.
    best = solve(deterministic([[0, 1], [1, 1]], [[1, 0], [3, 3]]), 1, horizon=3)
    assert best.values.tolist() == [[6, 9], [3, 6], [1, 3]]
    assert best.policy[:, 0].tolist() == [1, 1, 0]
    assert best.q.shape == (3, 2, 2)


def test_a_long_horizon_tends_to_the_endless_values():
    mdp = random_mdp(3, rules=True)
    np.testing.assert_allclose(solve(mdp, 0.8, 150).q[0], solve(mdp, 0.8).q, atol=1e-6)


def test_gamblers_ruin_with_a_stake_of_nothing():
    capital, stake = np.indices((17, 9))
    allowed = stake <= np.minimum(capital, 16 - capital)
    successors = np.stack([capital + stake, capital - stake], axis=2).clip(0, 16)
    rules = {"allowed": allowed, "terminal": np.isin(range(17), (0, 16))}
    mdp = from_successors(successors, [0.4, 0.6], (successors == 16).ravel(), **rules)
    best = solve(mdp, 1)
    bold_play = [0.16, 0.4, 0.64]
    assert np.abs(best.values[[4, 8, 12]] - bold_play).max() <= best.error_bound < 1e-10
    assert (best.policy[1:16] > 0).all()


def test_a_free_corridor_is_walked_to_its_end():
    steps = (np.arange(30)[:, None] + [0, -1, 1]).clip(0, 29)
    best = solve(deterministic(steps, steps == 29, terminal=np.arange(30) == 29), 1)
    assert best.values[:29].tolist() == [1] * 29
    assert best.policy[:29].tolist() == [2] * 29


def test_a_slippery_corridor_takes_the_expected_time():
    # The first action reaches the end too, but only after about 9**60 steps.
    steps = (np.arange(61)[:, None, None] + [[-1, 1], [1, -1]]).clip(0, 60)
    mdp = from_successors(steps, [0.9, 0.1], -np.ones((61, 2)), terminal=np.arange(61) == 60)
    assert solve(mdp, 1).values[40] == pytest.approx(-20 / 0.8, abs=1e-9)


def test_staying_for_free_beats_paying_to_leave():
    best = solve(deterministic([[1, 0], [1, 1]], [[-1, 0], [0, 0]]), 1)
    assert (best.values.tolist(), best.policy[0]) == ([0, 0], 1)


@given(seeds)
def test_costs_with_free_loops_match_a_long_horizon(seed):
    rng = np.random.default_rng(seed)
    successors = rng.integers(0, 8, (8, 3, 2))
    successors[:, 2, 0] = 7
    costs = -rng.integers(0, 3, (8, 3))
    mdp = from_successors(successors, 0.5, costs, terminal=np.arange(8) == 7)
    truth = np.zeros(8)
    for _ in range(400):
        truth = action_values(mdp, truth, 1).max(axis=1)
    best = solve(mdp, 1)
    np.testing.assert_allclose(best.values, truth, atol=1e-9)
    np.testing.assert_allclose(evaluate(mdp, best.policy, 1), truth, atol=1e-9)


@pytest.mark.parametrize(
    ("successors", "rewards", "message"),
    [
        ([[0, 0], [2, 2], [2, 2]], [[-1, -1], [0, 0], [0, 0]], "from state 0 none can"),
        ([[2, 0], [2, 2], [2, 2]], [[0, 1], [0, 0], [0, 0]], "earns without limit"),
        ([[2, 1], [2, 0], [2, 2]], [[0, 1], [0, -1], [0, 0]], "cancel"),
    ],
)
def test_tasks_with_no_total_are_refused(successors, rewards, message):
    with pytest.raises(ValueError, match=f"{message}.*gamma below 1"):
        solve(deterministic(successors, rewards, terminal=[False, False, True]), 1)


@given(seeds, st.sampled_from([0, 0.9, 0.999]))
def test_evaluate_matches_a_linear_solve(seed, gamma):
    mdp = random_mdp(seed, width=1 + seed % 3)
    policy = np.random.default_rng(seed).integers(0, 3, 12)
    truth = linear_solve(mdp, policy, gamma)
    np.testing.assert_allclose(evaluate(mdp, policy, gamma), truth, 1e-10, 1e-10)


def test_the_random_walk_on_sutton_and_bartos_grid():
    row, column = np.divmod(np.arange(16), 4)
    moves = [(-1, 0), (1, 0), (0, -1), (0, 1)]
    steps = np.transpose([(row + r).clip(0, 3) * 4 + (column + c).clip(0, 3) for r, c in moves])
    mdp = deterministic(steps, -np.ones((16, 4)), terminal=np.isin(range(16), (0, 15)))
    values = evaluate(mdp, np.full((16, 4), 0.25), 1)
    np.testing.assert_allclose(values[:8], [0, -14, -20, -22, -14, -18, -20, -20], atol=1e-11)


def test_evaluate_with_a_horizon():
    values = evaluate(deterministic([[0, 0]], [[1, 5]]), [0], 0.5, horizon=3)
    assert values.tolist() == [[1.75], [1.5], [1]]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([2], "action from 0 to 1"),
        ([-1], "action from 0 to 1"),
        ([0.5], "action from 0 to 1"),
        ([[0.5, 0.4]], "sum to 1"),
        ([[np.nan, 1]], "sum to 1"),
        ([0, 0], "policy must be"),
        ([1], "not allowed"),
    ],
)
def test_bad_policies_are_named(policy, message):
    with pytest.raises(ValueError, match=message):
        evaluate(deterministic([[0, 0]], [[1, 5]], allowed=[[True, False]]), policy)


def test_a_policy_that_changes_with_time_can_be_evaluated():
    mdp = MDP([[[0.8, 0.2], [1, 0]], [[0, 1], [1, 0]]], [[10, -5], [4, -5]])
    best = solve(mdp, gamma=1, horizon=10)
    assert len(np.unique(best.policy, axis=0)) == 2
    np.testing.assert_allclose(evaluate(mdp, best.policy, 1, horizon=10), best.values)
