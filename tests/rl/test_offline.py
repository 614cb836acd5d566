"""Learning and evaluating from logs, against the exact values of the MDPs that made them."""

from bisect import bisect
from functools import cache
from itertools import pairwise

import gymnasium
import numpy as np
import pandas as pd
import pytest

import dynaq as dq
from dynaq.rl.gym import to_mdp
from learners import random_mdp

long_run = pytest.mark.one_backend("a long statistical run")
COLUMNS = "state", "action", "reward", "next_state", "terminated", "episode"


def record(mdp, chances, size, seed, noise=0.0):
    """A log of a random policy, with episodes cut off after 200 steps."""
    rng, choices = np.random.default_rng(seed), chances.cumsum(axis=1)[:, :-1].tolist()
    spans = [slice(*ends) for ends in pairwise(mdp.offsets)]
    odds = [mdp.probabilities[span].cumsum()[:-1].tolist() for span in spans]
    rewards = mdp.transition_rewards
    if rewards is None:
        rewards = mdp.rewards.ravel().repeat(np.diff(mdp.offsets))
    rewards, successors, ends = rewards.tolist(), mdp.successors.tolist(), mdp.terminal.tolist()
    rows, state, episode, length = [], 0, 0, 0
    for first, second in rng.random((size, 2)).tolist():
        action = bisect(choices[state], first)
        pair = state * mdp.n_actions + action
        outcome = spans[pair].start + bisect(odds[pair], second)
        reached = successors[outcome]
        rows.append((state, action, rewards[outcome], reached, ends[reached], episode))
        state, length = reached, length + 1
        if ends[reached] or length == 200:
            state, episode, length = 0, episode + 1, 0
    log = dict(zip(COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))
    return log | {"reward": log["reward"] + noise * rng.normal(size=size)}


def exploring(mdp, gamma, epsilon):
    return (1 - epsilon) * np.eye(mdp.n_actions)[dq.solve(mdp, gamma).policy] + (
        epsilon / mdp.n_actions
    )


@cache
def lake():
    return to_mdp(gymnasium.make("FrozenLake-v1", map_name="8x8"))


@long_run
@pytest.mark.parametrize("epsilon", [0.2, 0.5])
def test_one_frozen_lake_log_gives_a_good_policy(epsilon):
    by_learn, by_fit = [], []
    for seed in range(3):
        log = record(lake(), exploring(lake(), 0.99, epsilon), 100_000, seed)
        learner = dq.QLearner(64, 4, gamma=0.99)
        learner.learn(*list(log.values())[:5])
        by_learn.append(dq.evaluate(lake(), learner.policy(), 0.99)[0])
        by_fit.append(dq.evaluate(lake(), dq.fit_offline(log, 64, 4, 0.99).policy, 0.99)[0])
        assert learner.q[0].max() < 0.45
    assert np.mean(by_learn) > 0.7 * 0.415
    assert min(by_fit) > 0.9 * 0.415


@long_run
def test_many_default_passes_still_converge():
    mdp = random_mdp(20, 3, 6)
    log, learner = record(mdp, np.full((20, 3), 1 / 3), 50_000, 0), dq.QLearner(20, 3)
    for _ in range(60):
        learner.learn(*list(log.values())[:5])
    exact = dq.fit_offline(log, 20, 3, caution=0).q
    assert np.abs(learner.q - exact).max() < 0.01 * np.abs(exact).max()


@long_run
@pytest.mark.parametrize("size", [300, 2_000])
@pytest.mark.parametrize(
    ("mdp", "gamma", "noise"), [(lake, 0.99, 0), (lambda: random_mdp(20, 4), 0.9, 2)]
)
def test_small_logs_do_not_fall_below_the_policy_that_made_them(mdp, gamma, noise, size):
    mdp = mdp()
    chances = exploring(mdp, gamma, 0.1)
    logs = [record(mdp, chances, size, seed, noise) for seed in range(15)]

    def worth(**options):
        fits = (dq.fit_offline(log, *chances.shape, gamma, **options) for log in logs)
        return np.mean([dq.evaluate(mdp, fit.policy, gamma)[0] for fit in fits])

    assert worth() >= dq.evaluate(mdp, chances, gamma)[0] > worth(caution=0)


@long_run
@pytest.mark.parametrize("episodic", [False, True])
def test_the_interval_holds_the_truth_95_times_in_100(episodic):
    mdp, evenly = random_mdp(12, 3, 4, episodic=episodic), np.full((12, 3), 1 / 3)
    policy = exploring(mdp, 0.9, 0.2)
    truth = dq.evaluate(mdp, policy, 0.9)[0]
    found = [dq.evaluate_offline(record(mdp, evenly, 1_500, s, 1), policy, 0.9) for s in range(150)]
    assert 0.9 <= np.mean([each.interval[0] <= truth <= each.interval[1] for each in found]) <= 0.99


@long_run
def test_a_policy_fitted_to_noise_is_not_flattered_by_its_own_log():
    barren = dq.MDP(np.full((10, 4, 10), 0.1), np.zeros((10, 4)))
    own, naive = [], []
    for seed in range(8):
        log = record(barren, np.full((10, 4), 0.25), 2_000, seed, noise=1)
        policy = dq.fit_offline(log, 10, 4, 0.9).policy
        own.append(dq.evaluate_offline(log, policy, 0.9).interval[0])
        naive.append(dq.evaluate_offline(log, np.eye(4)[policy], 0.9).interval[0])
    assert sum(low > 0 for low in own) <= 1 < 6 <= sum(low > 0 for low in naive)


SMALL = {
    "state": [0, 1, 0, 1, 0],
    "action": [0, 0, 0, 0, 0],
    "reward": [1.0, 4.0, 3.0, 4.0, 2.0],
    "next_state": [1, 2, 1, 2, 2],
    "terminated": [False, True, False, True, True],
}


@pytest.mark.parametrize("form", [dict, pd.DataFrame])
@pytest.mark.parametrize("gamma", [0.5, 1])
def test_a_small_log_by_hand(form, gamma):
    worth = 2 + gamma * 4 * 2 / 3
    fit = dq.fit_offline(form(SMALL), 3, 2, gamma)
    assert fit.q == pytest.approx(np.array([[worth, -np.inf], [4, -np.inf], [-np.inf] * 2]))
    assert (fit.policy.tolist(), fit.coverage) == ([0, 0, 0], 2 / 6)
    found = dq.evaluate_offline(form(SMALL), fit.policy, gamma)
    assert (found.value, found.coverage) == pytest.approx((worth, 1))
    assert found.interval[0] < worth < found.interval[1]


def test_an_action_never_logged_lowers_the_coverage_and_widens_the_interval():
    seen, unseen = (dq.evaluate_offline(SMALL, [0, action, 0], 0.5) for action in (0, 1))
    assert unseen.coverage == pytest.approx(1 - 0.5 * 2 / 3)
    assert unseen.interval[0] < seen.interval[0] < seen.interval[1] < unseen.interval[1]
    blind = dq.evaluate_offline(SMALL, [1, 1, 1], 0.5)
    assert (blind.coverage, blind.interval) == (0, pytest.approx((2, 6)))  # 1 or 3, for ever


def test_a_log_with_no_reward_claims_nothing_and_keeps_its_habit():
    log = {"state": [0] * 4, "action": [1, 0, 1, 1], "reward": [0] * 4}
    log |= {"next_state": [0] * 4, "terminated": [False] * 4}
    assert dq.fit_offline(log, 2, 2).policy.tolist() == [1, 1]
    assert dq.evaluate_offline(log, [0, 0]).interval == (-np.inf, np.inf)


def test_probabilities_undo_choices_made_on_hidden_knowledge():
    """Action 1 pays 1 or -1 evenly, but the trader mostly took it when it would pay."""
    rows = [(1, 1, 0.9)] * 90 + [(0, 0, 0.1)] * 10 + [(1, -1, 0.1)] * 10 + [(0, 0, 0.9)] * 90
    log = pd.DataFrame(rows, columns=["action", "reward", "probability"])
    log = log.assign(state=0, next_state=0, terminated=True)
    assert dq.evaluate_offline(log, [[0, 1]]).value == pytest.approx(0)
    assert dq.evaluate_offline(log.drop(columns="probability"), [[0, 1]]).value == pytest.approx(
        0.8
    )


def test_episode_labels_find_the_starts_of_interleaved_rows():
    log = pd.DataFrame(SMALL).assign(episode=list("aabbc")).iloc[[0, 2, 1, 4, 3]]
    assert dq.evaluate_offline(log, [0, 0, 0], 0.5).value == pytest.approx(10 / 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": [1, 2, np.nan, 4, 5]}, "row 2 has nan"),
        ({"state": [0, 1, 0, 3, 0]}, "row 3 has 3"),
        ({"action": [0]}, "like states"),
        ({"probability": [0.0] * 5}, "above 0"),
        ({"episode": [0, 0, 1, 1, np.nan]}, "label in every row"),
        ({name: [] for name in SMALL}, "empty"),
    ],
)
def test_bad_logs_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        dq.fit_offline(SMALL | change, 3, 2)
    with pytest.raises(ValueError, match=message):
        dq.evaluate_offline(SMALL | change, [0, 0, 0])


def test_missing_columns_and_bad_policies_are_named():
    with pytest.raises(ValueError, match="no next_state, terminated"):
        dq.fit_offline(pd.DataFrame(SMALL).iloc[:, :3], 3, 2)
    for policy in [0, -1, 0], [0, 0.5, 0], [[0.5, 0.4]] * 3, 0:
        with pytest.raises(ValueError, match="policy must"):
            dq.evaluate_offline(SMALL, policy)
