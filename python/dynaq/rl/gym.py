"""The bridge to Gymnasium: learning in an environment, and toy-text environments as MDPs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from dynaq._checks import require_extra
from dynaq.rl.mdp import MDP

if TYPE_CHECKING:
    from dynaq.rl.history import Run

_STEPS_PER_REPORT = 1000


class Numbering:
    """Numbers a discrete space's members from 0. In a tuple, the last part counts fastest."""

    def __init__(self, space: Any) -> None:
        spaces = require_extra("gymnasium.spaces", "gym")
        self._space = space
        self._parts: list[Numbering] = []
        self._start = 0
        if isinstance(space, spaces.Discrete):
            self.size, self._start = int(space.n), int(space.start)
        elif isinstance(space, spaces.Tuple) and space.spaces:
            self._parts = [Numbering(part) for part in space.spaces]
            self.size = math.prod(part.size for part in self._parts)
        else:
            raise TypeError(
                f"a table needs Discrete spaces or tuples of them, not {type(space).__name__}; "
                "wrap the environment so that it bins its values"
            )

    def index(self, member: Any) -> int:
        """The state or action number of an observation or action."""
        if not self._parts:
            index = int(member) - self._start
            if not 0 <= index < self.size or int(member) != member:
                raise ValueError(f"{member!r} is not in the space {self._space}")
            return index
        index = 0
        for part, item in zip(self._parts, member, strict=True):
            index = index * part.size + part.index(item)
        return index

    def member(self, index: int) -> Any:
        """The observation or action with this number."""
        if not self._parts:
            return int(index) + self._start
        items = []
        for part in reversed(self._parts):
            index, digit = divmod(index, part.size)
            items.append(part.member(digit))
        return tuple(reversed(items))

    def mask(self, mask: Any) -> Any:
        """One flag for each action number, from a flat mask or a tuple with one for each part."""
        if not (self._parts and isinstance(mask, tuple)):
            return mask
        joint = np.ones(1, np.int8)
        for part, flags in zip(self._parts, mask, strict=True):
            joint = np.kron(joint, np.ones(part.size) if flags is None else part.mask(flags))
        return joint


def table_shape(env: Any) -> tuple[int, int]:
    """The numbers of states and actions that a learner needs for this environment."""
    return Numbering(env.observation_space).size, Numbering(env.action_space).size


class Environment:
    """A Gymnasium environment in a learner's terms."""

    def __init__(self, env: Any, shape: tuple[int, int]) -> None:
        if not hasattr(env, "observation_space"):
            raise TypeError(
                f"train needs an MDP or a Gymnasium environment, not {type(env).__name__}"
            )
        self._env = env
        self._states, self._actions = Numbering(env.observation_space), Numbering(env.action_space)
        needed = self._states.size, self._actions.size
        if needed != shape:
            raise ValueError(f"this environment needs a QLearner{needed}, not a QLearner{shape}")

    def play(self, learner: Any, run: Run) -> Iterator[tuple[int, list[float], list[int]]]:
        """Yield steps taken and the ended episodes' returns and lengths, a stretch at a time."""
        env, states, actions = self._env, self._states, self._actions
        # Each call reseeds the environment, so that the learner's seed fixes the whole run.
        seed: int | None = int(
            np.random.SeedSequence(learner.seed, spawn_key=(learner.steps,)).generate_state(1)[0]
        )
        action, gain, length = None, 0.0, 0
        while not run.is_over:
            gains: list[float] = []
            lengths: list[int] = []
            taken, limit = 0, min(run.next_steps, _STEPS_PER_REPORT)
            while taken < limit and run.episodes + len(gains) < run.max_episodes:
                if action is None:
                    observation, info = env.reset(seed=seed)
                    seed, gain, length = None, 0.0, 0
                    mask = actions.mask(info.get("action_mask"))
                    action = learner.start(states.index(observation), mask)
                observation, reward, terminated, truncated, info = env.step(actions.member(action))
                mask = actions.mask(info.get("action_mask"))
                if truncated and mask is not None and not np.any(mask):
                    mask = None
                reward = float(reward)
                action = learner.step(states.index(observation), reward, terminated, None, mask)
                taken, gain, length = taken + 1, gain + reward, length + 1
                if terminated or truncated or length >= run.max_length:
                    gains.append(gain)
                    lengths.append(length)
                    action = None
            yield taken, gains, lengths


def to_mdp(env: Any) -> MDP:
    """A toy-text environment (FrozenLake, Taxi, CliffWalking) as an MDP with the same numbering.

    It is built from `env.unwrapped.P`, so wrappers play no part: pass a time limit to `train` as
    `max_episode_steps`. One more terminal state is added at the end if the same state can be
    reached both with and without terminating.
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
