"""Learning in real Gymnasium environments, step by step and as MDPs."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import dynaq as dq
from dynaq.rl.gym import Numbering, table_shape, to_mdp
from learners import bits


def make(name, **options):
    """The newest version, since Gymnasium retires old ones."""
    versions = [key for key in gymnasium.registry if key.startswith(f"{name}-v")]
    return gymnasium.make(max(versions), **options)


def mean_return(env, learner, episodes):
    policy, total = learner.policy(), 0.0
    env.reset(seed=0)
    for _ in range(episodes):
        (state, _), over = env.reset(), False
        while not over:
            state, reward, terminated, truncated, _ = env.step(policy[state])
            total, over = total + reward, terminated or truncated
    return total / episodes


@pytest.mark.parametrize("in_core", [False, True])
@pytest.mark.one_backend("a long statistical run")
def test_frozen_lake(in_core):
    env, learner = make("FrozenLake"), dq.QLearner(16, 4, gamma=0.99, seed=0)
    if in_core:
        learner.train(to_mdp(env), 2_000_000, max_episode_steps=100)
    else:
        learner.train(env, 400_000)
    assert mean_return(env, learner, 1_000) >= 0.68


@pytest.mark.parametrize("in_core", [False, True])
@pytest.mark.one_backend("a long statistical run")
def test_taxi(in_core):
    env = make("Taxi")
    learner = dq.QLearner(*table_shape(env), epsilon=0.1, planning_steps=10, seed=0)
    learner.train(to_mdp(env) if in_core else env, 50_000)
    assert mean_return(env, learner, 200) > 7.3  # the best is 7.93 on average
    offered = np.array([env.unwrapped.action_mask(state) for state in range(500)])
    assert learner.visits[offered == 0].any() == in_core


@pytest.mark.parametrize("in_core", [False, True])
def test_cliff_walking(in_core):
    env = make("CliffWalking", max_episode_steps=500)
    learner = dq.QLearner(48, 4, gamma=1, alpha=1.0, epsilon=0.1, seed=0)
    assert learner.train(to_mdp(env) if in_core else env, episodes=150).episodes == 150
    assert mean_return(env, learner, 1) == -13


@pytest.mark.parametrize(
    ("name", "value"), [("FrozenLake", 14 / 17), ("Taxi", 7.93), ("CliffWalking", -13)]
)
def test_toy_text_mdps_have_the_known_values(name, value):
    mdp = to_mdp(make(name))
    assert mdp.start @ dq.solve(mdp, gamma=1, horizon=2_000).values[0] == pytest.approx(value)


def test_the_learners_seed_fixes_the_environment():
    def run(seed):
        learner = dq.QLearner(*table_shape(gymnasium.make("Blackjack-v1")), seed=seed)
        return learner.train(gymnasium.make("Blackjack-v1"), 300).returns.tolist(), bits(learner)

    assert run(1) == run(1)
    assert run(1)[0] != run(2)[0]


class OneStep(gymnasium.Env):
    """Odd starts, tuples and masks. Each episode is one step, from state 0 to state 5."""

    observation_space = Tuple([Discrete(2, start=-1), Discrete(3, start=10)])
    action_space = Tuple([Discrete(2, start=5), Discrete(2, start=-3)])

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, seed=None):
        return (-1, 10), {"action_mask": (np.int8([0, 1]), np.int8([1, 0]))}

    def step(self, action):
        assert action == (6, -3)
        return (0, 12), 1, self.terminates, not self.terminates, {}


@pytest.mark.parametrize(("terminates", "value"), [(True, 1), (False, 10)])
def test_starts_tuples_masks_and_endings(terminates, value):
    learner = dq.QLearner(6, 4, gamma=0.9, alpha=1.0, epsilon=1.0)
    learner.q[5] = 10
    assert learner.train(OneStep(terminates), episodes=20).lengths.tolist() == [1] * 20
    assert learner.q[0].tolist() == [0, 0, value, 0]


def test_numbering_is_row_major():
    numbering = Numbering(OneStep.observation_space)
    members = [(first, second) for first in (-1, 0) for second in (10, 11, 12)]
    assert [numbering.member(index) for index in range(6)] == members
    assert [numbering.index(member) for member in members] == list(range(6))
    with pytest.raises(ValueError, match="13 is not in"):
        numbering.index((-1, 13))


def test_unfit_environments_are_refused():
    with pytest.raises(TypeError, match="Discrete spaces"):
        dq.QLearner(2, 2).train(gymnasium.make("CartPole-v1"), 1)
    with pytest.raises(ValueError, match=r"needs a QLearner\(16, 4\)"):
        dq.QLearner(2, 2).train(make("FrozenLake"), 1)
    with pytest.raises(ValueError, match=r"use learner\.train"):
        to_mdp(gymnasium.make("Blackjack-v1"))


@pytest.mark.parametrize(
    ("space", "bins", "size"),
    [
        (MultiDiscrete([[2, 3], [1, 2]], start=[[5, -1], [0, 0]]), None, 12),
        (MultiBinary(3), None, 8),
        (Box(-1, 1, shape=(2, 1)), 3, 9),
        (Box(np.float32([-np.inf, 0, -np.inf]), np.float32([np.inf, np.inf, 2])), [3, 2, [0]], 12),
        (Dict(side=Discrete(2), price=Box(0, 1, shape=())), {"price": 4}, 8),
        (Tuple([Discrete(3), Dict(x=Box(0, 1, shape=(1,)))]), 2, 6),
    ],
)
def test_every_number_is_a_member_of_its_space_and_back(space, bins, size):
    numbering = Numbering(space, bins)
    members = [numbering.member(index) for index in range(numbering.size)]
    assert all(member in space for member in members)
    assert [numbering.index(member) for member in members] == list(range(size))


def test_bins_are_even_between_bounds_and_normal_without():
    bounded = Numbering(Box(0, 8, shape=(1,)), 4)
    assert [bounded.index([x]) for x in (-5, 1.9, 2, 7.9, 99)] == [0, 0, 1, 3, 3]
    endless = Numbering(Box(-np.inf, np.inf, shape=(1,)), 4)  # the quartiles are 0.674 from 0
    assert [endless.index([x]) for x in (-0.68, -0.67, 0.67, 0.68)] == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="NaN"):
        bounded.index([np.nan])
    for bins, message in ([2, 2], "have 1 entries"), ([[3, 1]], "ascend"), (0, "at least 1"):
        with pytest.raises(ValueError, match=message):
            Numbering(Box(0, 8, shape=(1,)), bins)


def test_masks_of_multi_discrete_and_dict_actions():
    parts = np.int8([0, 1]), np.int8([1, 0, 1])
    assert Numbering(MultiDiscrete([2, 3])).mask(parts).tolist() == [0, 0, 0, 1, 0, 1]
    named = Numbering(Dict(a=Discrete(2), b=Discrete(3)))
    assert named.mask({"b": parts[1], "a": parts[0]}).tolist() == [0, 0, 0, 1, 0, 1]


@pytest.mark.one_backend("a long statistical run")
@pytest.mark.parametrize(
    ("name", "bins", "steps", "good"),
    [("CartPole", 8, 60_000, 100), ("MountainCar", 10, 100_000, -180)],
)
def test_classic_control_trains_with_no_glue(name, bins, steps, good):
    """Random actions get about 22 and -200."""
    env, options = make(name), {"gamma": 0.99, "alpha": 0.1, "trace_decay": 0.9, "seed": 0}
    learner = dq.QLearner(*table_shape(env, bins), rule="sarsa", **options)
    learner.epsilon = dq.Geometric(1.0, 0.9998)
    assert learner.train(env, steps, bins=bins).returns[-50:].mean() > good


def test_box_actions_are_the_middles_of_their_bins():
    env = make("Pendulum")
    learner = dq.QLearner(*table_shape(env, 3, action_bins=4), seed=0)
    assert learner.train(env, 300, bins=3, action_bins=4).lengths.tolist() == [200]
    assert Numbering(env.action_space, 4).member(0).tolist() == [-1.5]
