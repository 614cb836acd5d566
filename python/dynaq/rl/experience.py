"""A log of decisions, checked and summed up as a model of what each state and action led to."""

from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from dynaq._checks import Bools, Floats, Ints
from dynaq.rl.logged import Log, check_rows, typed_columns
from dynaq.rl.mdp import MDP, checked_shape

COLUMNS = ("state", "action", "reward", "next_state", "terminated")


class Transitions(NamedTuple):
    """The rows of a log."""

    shape: tuple[int, int]  # the numbers of states and actions
    pairs: Ints
    rewards: Floats
    next_states: Ints
    terminated: Bools
    weights: Floats  # 1 / the chance that the action was taken, where that is known
    starts: Ints  # the first state of each episode


def read_log(log: Any, n_states: int, n_actions: int | None) -> Transitions:
    """With no `n_actions`, there are as many as the log shows."""
    if not isinstance(log, Mapping) and not hasattr(log, "columns"):
        raise TypeError(f"log must be a DataFrame or a dict of columns, not {type(log).__name__}")
    if missing := [name for name in COLUMNS if name not in log]:
        raise ValueError(f"the log has no {', '.join(missing)}; it needs {', '.join(COLUMNS)}")
    columns: Any = [*(log[name] for name in COLUMNS), None]
    rows = typed_columns(Log(*columns))
    if not len(rows.states) or rows.terminated is None:
        raise ValueError("the log is empty")
    shape = checked_shape(n_states, n_actions or max(int(rows.actions.max()), 0) + 1)
    check_rows(rows, shape, None)
    pairs, ends = rows.states * shape[1] + rows.actions, rows.terminated
    weights, starts = _weights(log, len(pairs)), rows.states[_first_rows(log, rows, ends)]
    return Transitions(shape, pairs, rows.rewards, rows.next_states, ends, weights, starts)


def _weights(log: Any, size: int) -> Floats:
    if "probability" not in log:
        return np.ones(size)
    chances = np.asarray(log["probability"], np.float64)
    if chances.shape != (size,) or not ((chances >= 1e-100) & (chances <= 1)).all():
        raise ValueError("probability must be above 0 and at most 1, in every row")
    return 1 / chances


def _first_rows(log: Any, rows: Log, terminated: Bools) -> Ints:
    if "episode" not in log:
        breaks = terminated[:-1] | (rows.states[1:] != rows.next_states[:-1])
        return np.flatnonzero(np.append(True, breaks))
    labels = np.asarray(log["episode"])
    if labels.shape != terminated.shape or (labels != labels).any():
        raise ValueError("episode must have a label in every row")
    return np.unique(labels, return_index=True)[1]


class LoggedModel:
    """Frequencies and mean rewards. State `n_states` stands for the end of an episode.

    Attributes are by (state, action), with a last row for that end. `counts` are effective ones:
    rows of unequal weight count for less.
    """

    def __init__(self, log: Transitions) -> None:
        self.log = log
        self.n_states, self.n_actions = log.shape
        self._outcomes = np.where(log.terminated, self.n_states, log.next_states)
        keys = log.pairs * (self.n_states + 1) + self._outcomes
        keys, self._outcome_of_row = np.unique(keys, return_inverse=True)
        self.pairs, self.successors = np.divmod(keys, self.n_states + 1)
        self._taken = self._sums(np.ones(len(log.pairs)))
        self.tried = self._taken > 0
        self.left = np.asarray(self.tried.any(axis=1))  # the states in which the log acted
        self._weigh(log.weights)
        self.counts = self.tried / np.where(self.tried, self._sums(self._shares**2), 1)

    def _weigh(self, weights: Floats) -> None:
        self._shares = weights / self._sums(weights).ravel()[self.log.pairs]
        self.rewards = self.means(self.log.rewards)
        self.probabilities = np.bincount(self._outcome_of_row, self._shares)

    def resampled(self, random: np.random.Generator) -> Self:
        """The model of a log that might as well have been drawn (the Bayesian bootstrap)."""
        model = copy(self)
        model._weigh(self.log.weights * random.exponential(size=len(self.log.pairs)))
        return model

    def _sums(self, values: Floats) -> Floats:
        size = (self.n_states + 1) * self.n_actions
        return np.asarray(np.bincount(self.log.pairs, values, size), float).reshape(
            -1, self.n_actions
        )

    def means(self, values: Floats) -> Floats:
        """The mean for each pair of a value for each row."""
        return self._sums(self._shares * values)

    def mdp(self, rewards: Floats, fallback: Floats | float, allowed: Bools | None = None) -> MDP:
        """The model with these rewards. An untried action ends the episode, and pays `fallback`."""
        untried = np.flatnonzero(~self.tried)
        states, actions = np.divmod(np.concatenate([self.pairs, untried]), self.n_actions)
        return MDP.from_outcomes(
            self.n_states + 1,
            self.n_actions,
            states,
            actions,
            np.concatenate([self.successors, np.full(len(untried), self.n_states)]),
            np.concatenate([self.probabilities, np.ones(len(untried))]),
            np.where(self.tried, rewards, fallback),
            terminal=np.arange(self.n_states + 1) == self.n_states,
            allowed=allowed,
        )

    def behaviour(self) -> Floats:
        """How often each action was taken in each state; evenly in states that were never left."""
        taken = self._taken + ~self.left[:, None]
        return np.asarray(taken / taken.sum(axis=1, keepdims=True))

    def target_variances(self, values: Floats, gamma: float) -> Floats:
        """The variance of R + gamma V(S') for each pair.

        A few rows say little about it, so each pair also gets one row's worth of its state's
        variance, and each state of the whole log's.
        """
        targets = self.log.rewards + gamma * values[self._outcomes]
        deviations = targets - self.means(targets).ravel()[self.log.pairs]
        squares, freedom = self.counts * self.means(deviations**2), np.maximum(self.counts - 1, 0)
        overall = squares.sum() / freedom.sum() if freedom.sum() >= 1 else targets.var()
        by_state = (squares.sum(axis=1) + overall) / (freedom.sum(axis=1) + 1)
        return np.asarray((squares + by_state[:, None]) / (freedom + 1))
