"""A learner's Dyna model as flat arrays: to save, to check on loading, and to turn into an MDP."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints
from dynaq.rl.mdp import MDP
from dynaq.rl.settings import MAX_REWARD, LearnerArrays, LearnerSettings
from dynaq.storage import State


class ModelArrays(NamedTuple):
    """A record for each pair, in order of sampling. An outcome is a state, or ~state if it ends."""

    heads: Ints  # each record's pair, and its numbers of outcomes and of recent outcomes
    rewards: Floats
    outcomes: NDArray[np.int32]
    counts: Floats  # one for each outcome; all 0 for an action that Dyna-Q+ only assumes
    recent: NDArray[np.int32]  # outcomes seen but not yet counted

    def named(self) -> dict[str, NDArray[np.generic]]:
        return {f"model_{name}": array for name, array in self._asdict().items()}


def stored_model(state: State, settings: LearnerSettings, arrays: LearnerArrays) -> ModelArrays:
    """The kernels trust every index in these arrays, and divide by their totals."""
    heads = state.array("model_heads", np.int64, None, 3)
    pairs, sizes, n_recent = heads.T
    n_outcomes = 2 * settings.n_states
    _require((pairs >= 0) & (pairs < arrays.visits.size), "an unknown pair")
    _require((n_recent >= 0) & (n_recent < sizes) & (sizes <= n_outcomes), "a wrong size")
    model = ModelArrays(
        heads,
        state.array("model_rewards", np.float64, len(heads)),
        state.array("model_outcomes", np.int32, sizes.sum()),
        state.array("model_counts", np.float64, sizes.sum()),
        state.array("model_recent", np.int32, n_recent.sum()),
    )
    reached = np.concatenate([model.outcomes, model.recent])
    _require((reached >= -settings.n_states) & (reached < settings.n_states), "an unknown state")
    records = np.repeat(np.arange(len(heads), dtype=np.int64), sizes)
    for keys in pairs, records * n_outcomes + model.outcomes:
        _require(np.diff(np.sort(keys)) > 0, "a repeated entry")
    _require(np.abs(model.rewards) <= 2 * MAX_REWARD, "a reward out of range")
    _require((model.counts >= 0) & (model.counts == np.floor(model.counts)), "a wrong count")

    totals = np.bincount(records, model.counts, len(heads))
    untried = (sizes == 1) & (settings.exploration_bonus > 0)
    _require(((totals > 0) | untried) & (totals < 2**53), "a wrong count")
    if arrays.priorities is not None:
        _require(n_recent == 0, "uncounted outcomes")
        _require(np.delete(arrays.priorities, pairs) == 0, "a priority for an untried action")
    elif settings.model == "last":
        _require(sizes == 1, "more than the last outcome")
    if arrays.allowed is not None:
        can_act = np.asarray(arrays.allowed.any(axis=1))
        _require(can_act[reached[reached >= 0]], "a state with no allowed action")
    return model


def _require(holds: NDArray[np.bool_], fault: str) -> None:
    if not holds.all():
        raise ValueError(f"its model has {fault}")


def as_mdp(model: ModelArrays, n_states: int, n_actions: int) -> MDP:
    """Untried actions are not allowed, and states that were never left are terminal."""
    pairs, sizes, n_recent = model.heads.T
    counts = np.concatenate([model.counts, np.ones(len(model.recent))])
    rows = np.concatenate([np.repeat(pairs, sizes), np.repeat(pairs, n_recent)])[counts > 0]
    outcomes = np.concatenate([model.outcomes, model.recent])[counts > 0]

    allowed = np.zeros((n_states + 1, n_actions), bool)
    allowed.flat[rows] = True
    terminal = np.asarray(~allowed.any(axis=1))
    successors = np.where(outcomes < 0, ~outcomes, outcomes)
    # An episode may end in a state from which others go on. Such endings need a state of their own.
    misplaced = (outcomes < 0) & ~terminal[successors]
    successors[misplaced] = n_states
    size = n_states + int(misplaced.any())

    keys, inverse = np.unique(rows * size + successors, return_inverse=True)
    weights = np.bincount(inverse, counts[counts > 0])
    rows, successors = np.divmod(keys, size)
    rewards = np.zeros((size, n_actions))
    rewards.flat[pairs] = model.rewards
    states, actions = np.divmod(rows, n_actions)
    probabilities = weights / np.bincount(rows, weights)[rows]
    return MDP.from_outcomes(
        size, n_actions, states, actions, successors, probabilities, rewards,
        terminal=terminal[:size], start=pairs[0] // n_actions, allowed=allowed[:size],
    )  # fmt: skip
