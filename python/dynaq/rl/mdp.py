"""A finite Markov decision process, held as a sparse table of outcomes.

Action `a` in state `s` is row `s * n_actions + a`. Its outcomes lie at
`offsets[row]:offsets[row + 1]` of `successors`, `probabilities` and `transition_rewards`.
Reaching a terminal state ends the episode, so such a state is worth zero and has empty rows.
"""

from typing import Any, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynaq._checks import Bools, Floats, Ints, whole_number

MAX_PAIRS = 2**28
_SUM_TOLERANCE = 1e-6  # lets single-precision probabilities through
_SUM_ROUNDING = 1e-15

_Scalar = TypeVar("_Scalar", bound=np.generic)


class MDP:
    """A Markov decision process with S states and A actions. It cannot be changed once made.

    Parameters
    ----------
    transitions
        Probabilities: dense (S, A, S), or SciPy sparse (S*A, S) with row `s*A + a`.
    rewards
        (S, A), or shaped like `transitions`.
    terminal
        Booleans (S,): the states in which an episode ends. Their other entries are ignored.
    start
        Where a learner's episodes begin: a state, or a probability for each.
    allowed
        Booleans (S, A): the actions open in each state. The others' entries are ignored.

    Examples
    --------
    >>> dq.MDP([[[0.8, 0.2], [1, 0]], [[0, 1], [1, 0]]], rewards=[[10, -5], [4, -5]])
    <MDP: 2 states, 2 actions, 5 outcomes>
    """

    n_states: int
    n_actions: int
    offsets: Ints
    successors: NDArray[np.int32]
    probabilities: Floats
    rewards: Floats  # expected, (S, A)
    transition_rewards: Floats | None
    terminal: Bools
    allowed: Bools | None
    start: Floats

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        terminal: ArrayLike | None = None,
        start: ArrayLike = 0,
        allowed: ArrayLike | None = None,
    ) -> None:
        shape, rows, successors, probabilities = _non_zeros(transitions)
        rewards = _rewards_at(rewards, shape, rows, successors)
        self._build(shape, rows, successors, probabilities, rewards, terminal, start, allowed)

    @classmethod
    def from_outcomes(
        cls,
        n_states: int,
        n_actions: int,
        states: ArrayLike,
        actions: ArrayLike,
        next_states: ArrayLike,
        probabilities: ArrayLike,
        rewards: ArrayLike,
        terminal: ArrayLike | None = None,
        start: ArrayLike = 0,
        allowed: ArrayLike | None = None,
    ) -> Self:
        """Build an MDP from flat arrays with one entry for each outcome, in any order.

        Parameters
        ----------
        n_states, n_actions
            S and A.
        states, actions, next_states, probabilities
            Each outcome. A state and action may lead to the same successor more than once.
        rewards
            One for each outcome, or (S, A).
        terminal, start, allowed
            As for `MDP`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> bet = dq.MDP.from_outcomes(1, 1, [0, 0], [0, 0], [0, 0], [0.5, 0.5], [3, -1])
        >>> bet.rewards.tolist()
        [[1.0]]
        """
        shape = n_states, n_actions = checked_shape(n_states, n_actions)
        probabilities = _numbers("probabilities", probabilities)
        if probabilities.ndim != 1:
            raise ValueError(f"probabilities must be flat, not of shape {probabilities.shape}")
        count = len(probabilities)
        rows = np.multiply(_indices("states", states, count, n_states), n_actions, dtype=np.int64)
        rows += _indices("actions", actions, count, n_actions)
        successors = _indices("next_states", next_states, count, n_states)
        rewards = _numbers("rewards", rewards)
        if rewards.shape not in (shape, (count,)):
            raise ValueError(f"rewards must have shape {(count,)} or {shape}, not {rewards.shape}")
        mdp = cls.__new__(cls)
        mdp._build(shape, rows, successors, probabilities, rewards, terminal, start, allowed)
        return mdp

    def _build(
        self,
        shape: tuple[int, int],
        rows: Ints,
        successors: NDArray[Any],
        probabilities: Floats,
        rewards: Floats,
        terminal: ArrayLike | None,
        start: ArrayLike,
        allowed: ArrayLike | None,
    ) -> None:
        if vars(self):
            raise AttributeError("an MDP cannot be changed; build a new one")
        n_states, n_actions = shape
        terminal = np.zeros(n_states, bool) if terminal is None else terminal
        ends = checked_mask("terminal", terminal, (n_states,))
        mask = None if allowed is None else checked_mask("allowed", allowed, shape)
        live = _live_pairs(ends, mask, n_actions)

        kept = _kept_in_order(rows, probabilities, live)
        rows, successors, probabilities = rows[kept], successors[kept], probabilities[kept]
        probabilities = _normalised(rows, probabilities, live)
        per_outcome = rewards[kept] if rewards.ndim == 1 else None
        if per_outcome is not None:
            rewards = _row_sums(rows, probabilities * per_outcome, live.size)
        rewards = np.where(live, rewards.reshape(shape), 0.0)
        if not np.isfinite(rewards).all():
            where = _pair(np.argmin(np.isfinite(rewards)), n_actions)
            raise ValueError(
                f"the reward of {where} is not finite; use `allowed` to rule an action out"
            )

        counts = np.bincount(rows, minlength=live.size)
        vars(self).update(
            n_states=n_states,
            n_actions=n_actions,
            offsets=_frozen(np.concatenate([[0], counts.cumsum()]), np.int64),
            successors=_frozen(successors, np.int32),
            probabilities=_frozen(probabilities, np.float64),
            rewards=_frozen(rewards, np.float64),
            transition_rewards=None if per_outcome is None else _frozen(per_outcome, np.float64),
            terminal=_frozen(ends, np.bool_),
            allowed=None if mask is None else _frozen(mask, np.bool_),
            start=_frozen(_start_distribution(start, n_states), np.float64),
        )

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"an MDP's {name} cannot be changed; build a new MDP")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        rows = np.repeat(np.arange(self.rewards.size), np.diff(self.offsets))
        rewards = self.rewards if self.transition_rewards is None else self.transition_rewards
        outcomes = (*np.divmod(rows, self.n_actions), self.successors, self.probabilities, rewards)
        rules = self.terminal, self.start, self.allowed
        return self.from_outcomes, (self.n_states, self.n_actions, *outcomes, *rules)

    def __repr__(self) -> str:
        return (
            f"<MDP: {self.n_states:,} states, {self.n_actions:,} actions, "
            f"{len(self.successors):,} outcomes>"
        )


def checked_shape(n_states: int, n_actions: int) -> tuple[int, int]:
    shape = whole_number("n_states", n_states, 1), whole_number("n_actions", n_actions, 1)
    if shape[0] * shape[1] > MAX_PAIRS:
        raise ValueError(
            f"{shape[0]:,} states x {shape[1]:,} actions is too large, past the limit of "
            f"{MAX_PAIRS:,} pairs; use fewer states or actions"
        )
    return shape


def _non_zeros(transitions: Any) -> tuple[tuple[int, int], Ints, NDArray[Any], Floats]:
    """The numbers of states and actions, and the row, successor and probability of each outcome."""
    sparse = hasattr(transitions, "tocoo")
    table = transitions if sparse else _numbers("transitions", transitions)
    size = table.shape
    if sparse and len(size) == 2 and size[1] and size[0] % size[1] == 0:
        shape = checked_shape(size[1], size[0] // size[1])
        entries = transitions.tocoo()
        rows = _indices("rows of transitions", entries.row, entries.nnz, size[0])
        columns = _indices("columns of transitions", entries.col, entries.nnz, size[1])
        return shape, rows.astype(np.int64), columns, _numbers("transitions", entries.data)
    if not sparse and len(size) == 3 and size[0] == size[2]:
        table = table.reshape(size[0] * size[1], size[0])
        rows, columns = np.nonzero(table)
        return checked_shape(*size[:2]), rows, columns, table[rows, columns]
    raise ValueError(f"transitions must be dense (S, A, S) or sparse (S*A, S), not of shape {size}")


def _rewards_at(rewards: Any, shape: tuple[int, int], rows: Ints, columns: NDArray[Any]) -> Floats:
    """Rewards as (S, A), or flat with one for each outcome."""
    n_states, n_actions = shape
    flat = (n_states * n_actions, n_states)
    if hasattr(rewards, "tocsr") and rewards.shape == flat:
        return _numbers("rewards", rewards.tocsr()[rows, columns] if len(rows) else []).ravel()
    table = _numbers("rewards", rewards.toarray() if hasattr(rewards, "toarray") else rewards)
    if table.shape == shape:
        return table
    if table.shape in (flat, (*shape, n_states)):
        return np.asarray(table.reshape(flat)[rows, columns])
    raise ValueError(f"rewards must have shape {shape}, or that of transitions, not {table.shape}")


def _live_pairs(terminal: Bools, allowed: Bools | None, n_actions: int) -> Bools:
    """Which actions can be taken in which states."""
    live = np.repeat(~terminal[:, None], n_actions, axis=1)
    if allowed is None:
        return live
    stuck = ~(allowed.any(axis=1) | terminal)
    if stuck.any():
        raise ValueError(
            f"state {stuck.argmax()} has no allowed action; allow one or make the state terminal"
        )
    return live & allowed


def _kept_in_order(rows: Ints, probabilities: Floats, live: Bools) -> Ints | slice:
    """Select the possible outcomes, by row. Tidy input gets a slice, which copies nothing."""
    possible = probabilities != 0
    if not live.all():
        possible &= live.ravel()[rows]
    if (rows[1:] >= rows[:-1]).all():
        return slice(None) if possible.all() else np.flatnonzero(possible)
    kept = np.flatnonzero(possible)
    return kept[np.argsort(rows[kept], kind="stable")]


def _normalised(rows: Ints, probabilities: Floats, live: Bools) -> Floats:
    """Check that each row is a distribution, and scale away what little it is off by."""
    n_actions = live.shape[1]
    if not probabilities.min(initial=1.0) > 0:
        first = np.argmin(probabilities > 0)
        where = _pair(rows[first], n_actions)
        raise ValueError(
            f"probabilities must be from 0 to 1, but {where} has {probabilities[first]}"
        )
    totals = _row_sums(rows, probabilities, live.size)
    gaps = np.abs(totals - live.ravel())
    if gaps.max() > _SUM_TOLERANCE:
        row = np.argmax(gaps > _SUM_TOLERANCE)
        cure = "" if totals[row] else "; mark the state `terminal` or the action not `allowed`"
        raise ValueError(
            f"the probabilities of {_pair(row, n_actions)} sum to {totals[row]:.9g}, not 1{cure}"
        )
    # Rows that are off by no more than the sum's own rounding keep their bits.
    off = gaps > _SUM_ROUNDING * np.sqrt(np.bincount(rows, minlength=live.size))
    return probabilities / np.where(off, totals, 1.0)[rows] if off.any() else probabilities


def _row_sums(rows: Ints, terms: Floats, n_rows: int) -> Floats:
    return np.asarray(np.bincount(rows, terms, n_rows), np.float64)


def _start_distribution(start: ArrayLike, n_states: int) -> Floats:
    if np.ndim(start) == 0:
        weights = np.zeros(n_states)
        weights[whole_number("start", np.asarray(start).item(), 0, n_states - 1)] = 1.0
        return weights
    weights = _numbers("start", start)
    total = weights.sum()
    if weights.shape != (n_states,) or not (
        weights.min() >= 0 and abs(total - 1) <= _SUM_TOLERANCE
    ):
        raise ValueError(f"start must be a state, or {n_states:,} probabilities that sum to 1")
    return weights / total if abs(total - 1) > 1e-12 else weights


def _numbers(name: str, values: Any) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be an array of real numbers, not of {array.dtype}")
    return array.astype(np.float64, copy=False)


def _indices(name: str, values: ArrayLike, count: int, limit: int) -> NDArray[Any]:
    array = np.asarray(values)
    if array.shape != (count,):
        raise ValueError(
            f"{name} must have shape {(count,)}, like probabilities, not {array.shape}"
        )
    if count and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {array.dtype}")
    if count and not 0 <= array.min() <= array.max() < limit:
        wrong = array[(array < 0) | (array >= limit)][0]
        raise ValueError(f"{name} must be from 0 to {limit - 1:,}, not {wrong}")
    return array if array.dtype.kind == "i" else array.astype(np.int64)


def checked_mask(name: str, values: Any, shape: tuple[int, ...]) -> Bools:
    """A private array of booleans, each stored as exactly 0 or 1."""
    array = np.asarray(values)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be booleans of shape {shape}, not {array.dtype} of shape {array.shape}"
        )
    is_boolean = array.dtype == bool
    mask: Bools = np.not_equal(array.view(np.uint8) if is_boolean else array, 0, order="C")
    if not is_boolean and np.count_nonzero(mask != array):
        raise ValueError(f"{name} must be booleans: only True and False, or 1 and 0")
    return mask


def _frozen(array: NDArray[Any], dtype: type[_Scalar]) -> NDArray[_Scalar]:
    """A copy on top of `bytes`, which no flag can make writable: the core trusts these arrays."""
    return np.frombuffer(np.asarray(array, dtype).tobytes(), dtype).reshape(array.shape)


def _pair(row: Any, n_actions: int) -> str:
    return f"state {row // n_actions}, action {row % n_actions}"
