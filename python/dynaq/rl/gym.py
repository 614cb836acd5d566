"""The bridge to Gymnasium: learning in an environment, and toy-text environments as MDPs."""

from typing import Any

import numpy as np

from dynaq._checks import Floats, Ints
from dynaq.rl.mdp import MDP
from dynaq.rl.spaces import Numbering as Numbering


def table_shape(env: Any, bins: Any = None, action_bins: Any = None) -> tuple[int, int]:
    """The size of the table that an environment needs.

    Parameters
    ----------
    env
        A Gymnasium environment.
    bins, action_bins
        How to cut up `Box` observations and actions; see `Numbering`.

    Returns
    -------
    tuple
        `n_states` and `n_actions`, for `QLearner`.
    """
    states = Numbering(env.observation_space, bins)
    return states.size, Numbering(env.action_space, action_bins).size


class GymPlayer:
    """Steps a learner through a Gymnasium environment."""

    def __init__(self, env: Any, learner: Any, bins: Any, action_bins: Any) -> None:
        if not hasattr(env, "observation_space"):
            raise TypeError(
                "train needs a Simulator, an MDP or a Gymnasium environment, "
                f"not {type(env).__name__}"
            )
        self._env, self._learner = env, learner
        self._states = Numbering(env.observation_space, bins)
        self._actions = Numbering(env.action_space, action_bins)
        needed = self._states.size, self._actions.size
        shape = learner.n_states, learner.n_actions
        if needed != shape:
            raise ValueError(f"this environment needs a QLearner{needed}, not a QLearner{shape}")
        # Each call of `train` reseeds the environment, so the learner's seed fixes the whole run.
        entropy = np.random.SeedSequence(learner.seed, spawn_key=(learner.steps,))
        self._seed: int | None = int(entropy.generate_state(1)[0])
        self._episode: tuple[Any, float, int] = None, 0.0, 0

    def play(
        self, steps: int, max_length: int, returns: Floats, lengths: Ints
    ) -> tuple[int, int, float]:
        env, learner, states, actions = self._env, self._learner, self._states, self._actions
        action, total, length = self._episode
        before, taken, n_ended = total, 0, 0
        while taken < steps and n_ended < len(returns):
            if action is None:
                (observation, info), self._seed = env.reset(seed=self._seed), None
                mask = actions.mask(info.get("action_mask"))
                action = learner.start(states.index(observation), mask)
            observation, reward, terminated, truncated, info = env.step(actions.member(action))
            mask = actions.mask(info.get("action_mask"))
            if truncated and mask is not None and not np.any(mask):
                mask = None
            action = learner.step(states.index(observation), float(reward), terminated, None, mask)
            taken, total, length = taken + 1, total + float(reward), length + 1
            if terminated or truncated or length >= max_length:
                returns[n_ended], lengths[n_ended] = total, length
                action, total, length, n_ended = None, 0.0, 0, n_ended + 1
        self._episode = action, total, length
        return taken, n_ended, total - before


def to_mdp(env: Any) -> MDP:
    """A toy-text environment (FrozenLake, Taxi, CliffWalking) as an MDP with the same numbering.

    Parameters
    ----------
    env
        An environment with the table `env.unwrapped.P`. Wrappers play no part, so pass a time limit
        to `train` as `max_episode_steps`.

    Returns
    -------
    MDP
        It has one more terminal state, at the end, if the same state can be reached both with and
        without terminating.
    """
    inner = getattr(env, "unwrapped", env)
    if not hasattr(inner, "P") or getattr(inner, "fickle_passenger", False):
        raise ValueError(
            "this environment has no table `P` of all its transitions; use learner.train(env)"
        )
    numbering, n_actions = Numbering(inner.observation_space), Numbering(inner.action_space).size
    actions, n_states = Numbering(inner.action_space), numbering.size
    outcomes = [
        (state, action, numbering.index(following), probability, reward, terminated)
        for state in range(n_states)
        for action in range(n_actions)
        for probability, following, reward, terminated in (
            inner.P[numbering.member(state)][actions.member(action)]
        )
        if probability
    ]
    states, taken, successors, probabilities, rewards, ends = map(
        np.array, zip(*outcomes, strict=True)
    )
    ends = ends.astype(bool)
    start = np.append(getattr(inner, "initial_state_distrib", np.arange(n_states) == 0), 0.0)
    live = _reachable(start > 0, states[~ends], successors[~ends])
    terminal = np.zeros(n_states + 1, bool)
    terminal[successors[ends]] = True
    terminal &= ~live
    misplaced = ends & live[successors]
    successors[misplaced], terminal[n_states] = n_states, True
    size = n_states + int(misplaced.any())
    return MDP.from_outcomes(
        size, n_actions, states, taken, successors, probabilities, rewards,
        terminal=terminal[:size], start=start[:size],
    )  # fmt: skip


def _reachable(found: Any, states: Any, successors: Any) -> Any:
    while True:
        new = successors[found[states] & ~found[successors]]
        if not len(new):
            return found
        found[new] = True
