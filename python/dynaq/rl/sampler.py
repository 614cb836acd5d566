"""An MDP in the form in which the kernels sample it."""

import zlib
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq._checks import Bools, Floats, Ints
from dynaq.rl.mdp import MDP
from dynaq.rl.settings import MAX_REWARD

_SLOTS_PER_CALL = 2**18
_SAMPLERS: WeakKeyDictionary[MDP, "Sampler"] = WeakKeyDictionary()


class Sampler:
    """Alias tables, with which a successor takes one random word and one look-up.

    A slot is (threshold, own outcome, alias outcome, alias column). An outcome is a state, or
    ~state if that is terminal. Rows are padded to one width where that wastes little, since the
    kernels can then find a slot without first fetching its row's offset.
    """

    def __init__(self, mdp: MDP) -> None:
        self.by_slot = mdp.transition_rewards is not None  # a reward for each slot, or each pair
        rewards = mdp.rewards if mdp.transition_rewards is None else mdp.transition_rewards
        starts = np.flatnonzero((mdp.start > 0) & ~mdp.terminal)
        if not len(starts):
            raise ValueError("every episode of this MDP starts in a terminal state; change `start`")
        if max(-rewards.min(), rewards.max()) > MAX_REWARD:
            raise ValueError(f"rewards must be within {MAX_REWARD:g} of zero; rescale them")

        offsets, outcomes, weights = mdp.offsets, mdp.successors, mdp.probabilities
        if mdp.terminal.any():
            outcomes = np.where(mdp.terminal[outcomes], ~outcomes, outcomes)
        sizes = np.diff(offsets)
        self.width = int(sizes.max())
        is_even = self.width * len(sizes) <= 2 * len(outcomes)
        if is_even and sizes.min() < self.width:
            filled = (np.arange(self.width) < sizes[:, None]).ravel()
            offsets = np.arange(len(offsets), dtype=np.int64) * self.width
            outcomes, weights = _spread(outcomes, filled), _spread(weights, filled)
            rewards = _spread(rewards, filled) if self.by_slot else rewards
        self.offsets = None if is_even else offsets
        self.rewards = rewards.copy()  # NumPy's own memory gets huge pages, and the MDP's does not
        self.slots = _alias_slots(offsets, outcomes, weights)
        self.starts = _alias_slots(np.array([0, len(starts)], np.int64), starts, mdp.start[starts])
        # Tells whether an open episode belongs here, also after saving and loading.
        self.signature = _signature(mdp.offsets, mdp.successors, mdp.rewards, starts)


def sampler_of(mdp: MDP) -> Sampler:
    """Built once for each MDP, and shared by all learners."""
    if mdp not in _SAMPLERS:
        _SAMPLERS[mdp] = Sampler(mdp)
    return _SAMPLERS[mdp]


def joint_masks(first: Bools | None, second: Bools | None) -> Bools | None:
    """What both allow, where None allows all."""
    return second if first is None else first if second is None else first & second


def has_outcomes(mdp: MDP, state: int, action: int) -> bool:
    pair = state * mdp.n_actions + action
    return 0 <= state < mdp.n_states and mdp.offsets[pair] < mdp.offsets[pair + 1]


def _spread(values: NDArray[Any], filled: Bools) -> NDArray[Any]:
    padded = np.zeros(len(filled), values.dtype)
    padded[filled] = values
    return padded


def _alias_slots(offsets: Ints, outcomes: NDArray[Any], weights: Floats) -> NDArray[np.int32]:
    slots = np.empty((len(outcomes), 4), np.int32)
    row = 0
    while offsets[row] < len(outcomes):
        end = min(int(offsets.searchsorted(offsets[row] + _SLOTS_PER_CALL)), len(offsets) - 1)
        span = slice(offsets[row], offsets[end])
        slots[span, 1] = outcomes[span]
        core.qcore.build_aliases(offsets[row : end + 1], weights, slots)
        row = end
    return slots


def _signature(*arrays: NDArray[Any]) -> int:
    signature = 0
    for array in arrays:
        sample = array.ravel()[:: array.size // 4096 + 1]
        signature = zlib.crc32(
            np.append(sample.astype("<f8"), float(array.size)).tobytes(), signature
        )
    return signature
