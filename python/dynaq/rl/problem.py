"""The form in which the exact solvers see a decision problem."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq._checks import Floats, Ints
from dynaq.rl.mdp import MDP

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from dynaq._fallback._bellman import Rows

EPSILON = 2.0**-52


@dataclass(frozen=True)
class DecisionProblem:
    """Rows of outcomes, of which state `s` chooses one from `choices[s]:choices[s + 1]`.

    An empty row ends the episode. A row that may not be chosen has a reward of minus infinity.
    """

    choices: Ints
    offsets: Ints
    successors: NDArray[np.int32]
    probabilities: Floats
    rewards: Floats

    @classmethod
    def of(cls, mdp: MDP) -> Self:
        rewards = mdp.rewards
        if mdp.allowed is not None:
            # A terminal state that allows nothing must still be worth zero.
            open_rows = mdp.allowed | ~mdp.allowed.any(axis=1, keepdims=True)
            rewards = np.where(open_rows, rewards, -np.inf)
        choices = np.arange(0, rewards.size + 1, mdp.n_actions, dtype=np.int64)
        return cls(choices, mdp.offsets, mdp.successors, mdp.probabilities, rewards.ravel())

    @property
    def n_states(self) -> int:
        return len(self.choices) - 1

    @cached_property
    def rows(self) -> "Rows":
        rows: Rows = core.bellman.Rows(self.offsets, self.successors, self.probabilities)
        return rows

    @cached_property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def owners(self) -> Ints:
        """The state of each row."""
        return np.repeat(np.arange(self.n_states), np.diff(self.choices))

    @cached_property
    def rounding(self) -> float:
        """Bounds a backup's rounding and a row sum's distance from 1, per unit of value."""
        longest = int(self.lengths.max())
        return EPSILON * (longest + 2 + 5 * math.sqrt(max(longest - 1, 0)))

    @cached_property
    def matrix(self) -> "csr_array":
        """The rows for SciPy, which only the hard cases need."""
        from scipy.sparse import csr_array

        arrays = self.probabilities, self.successors, self.offsets
        return csr_array(arrays, shape=(len(self.rewards), self.n_states), copy=True)

    def backup(self, values: Floats, gamma: float) -> Floats:
        return self.rows.backup(self.rewards, gamma, values)

    def best_rows(self, q: Floats) -> Ints:
        best: Ints = core.bellman.best_rows(q, self.choices)
        return best


def largest(values: Floats) -> float:
    return float(np.abs(values).max())
