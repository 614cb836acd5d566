"""Checks of logged transitions. Well-formed arrays are read in place, and never copied."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Bools, Floats, Ints
from dynaq.rl.mdp import checked_mask
from dynaq.rl.settings import MAX_REWARD, NEVER_TERMINATES, LearnerSettings


class Log(NamedTuple):
    states: Ints
    actions: Ints
    rewards: Floats
    next_states: Ints
    terminated: Bools | None
    next_actions: Ints | None

    def rows(self, first: int, count: int) -> list[Any]:
        return [None if column is None else column[first : first + count] for column in self]


def typed_log(given: Log, settings: LearnerSettings) -> Log:
    """Arrays of the right type and shape. `check_rows` checks their values."""
    if (settings.rule == "sarsa") != (given.next_actions is not None):
        raise ValueError(
            "rule='sarsa' learns from the action taken next: give next_actions="
            if settings.rule == "sarsa"
            else f"next_actions is only for rule='sarsa', not {settings.rule!r}"
        )
    if settings.average_reward and given.terminated is not None and np.any(given.terminated):
        raise ValueError(NEVER_TERMINATES)
    return typed_columns(given)


def typed_columns(given: Log) -> Log:
    states = np.asarray(given.states)
    if states.ndim != 1:
        raise ValueError(f"states must be one-dimensional, not of shape {states.shape}")
    size = len(states)
    return Log(
        _indices("states", states, size),
        _indices("actions", given.actions, size),
        np.require(_column("rewards", given.rewards, size), np.float64, ["C", "A"]),
        _indices("next_states", given.next_states, size),
        None if given.terminated is None else _flags(given.terminated, size),
        None if given.next_actions is None else _indices("next_actions", given.next_actions, size),
    )


def check_rows(log: Log, shape: tuple[int, int], allowed: Bools | None) -> None:
    names = "states", "actions", "next_states", "next_actions"
    for name, limit in zip(names, shape * 2, strict=True):
        column = getattr(log, name)
        # Read as unsigned, so that one pass finds negative ones too.
        if column is not None and column.view(np.uint64).max(initial=0) >= limit:
            row = np.argmax((column < 0) | (column >= limit))
            raise ValueError(
                f"{name} must be from 0 to {limit - 1:,}, but row {row} has {column[row]}"
            )
    if not -MAX_REWARD <= log.rewards.min(initial=0) <= log.rewards.max(initial=0) <= MAX_REWARD:
        row = np.argmin(np.abs(log.rewards) <= MAX_REWARD)
        raise ValueError(
            f"rewards must be finite and within {MAX_REWARD:g} of zero, "
            f"but row {row} has {log.rewards[row]}"
        )
    if allowed is not None:
        _check_allowed(log, allowed)


def _column(name: str, values: Any, size: int) -> NDArray[Any]:
    array = np.asarray(values)
    if array.shape != (size,):
        raise ValueError(f"{name} must have shape {(size,)}, like states, not {array.shape}")
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be numbers, not {array.dtype}")
    return array


def _indices(name: str, values: Any, size: int) -> Ints:
    array = _column(name, values, size)
    with np.errstate(invalid="ignore"):
        indices: Ints = np.require(array, np.int64, ["C", "A"])
    if array.dtype.kind == "f" and (indices != array).any():
        row = np.argmax(indices != array)
        raise ValueError(f"{name} must be whole numbers, but row {row} has {array[row]}")
    return indices


def _flags(values: Any, size: int) -> Bools:
    array = np.asarray(values)
    if array.dtype == bool and array.shape == (size,):
        return np.ascontiguousarray(array)
    return checked_mask("terminated", array, (size,))


def _check_allowed(log: Log, allowed: Bools) -> None:
    fine = allowed[log.states, log.actions]
    if not fine.all():
        row = fine.argmin()
        raise ValueError(
            f"row {row} takes action {log.actions[row]}, "
            f"which is not allowed in state {log.states[row]}"
        )
    if log.next_actions is None:
        stuck = ~allowed[log.next_states].any(axis=1)
    else:
        stuck = ~allowed[log.next_states, log.next_actions]
    if log.terminated is not None:
        stuck &= ~log.terminated
    if stuck.any():
        row = stuck.argmax()
        raise ValueError(
            f"row {row} goes on in state {log.next_states[row]} with no allowed action; "
            "allow one or mark the row terminated"
        )
