"""The market as a Markov chain."""

from typing import NamedTuple, Self

import numpy as np

from dynaq._checks import Floats, Indices
from dynaq.market.bins import totals


class Market(NamedTuple):
    """How market states follow each other, and what the price does meanwhile.

    Attributes
    ----------
    transitions : (states, states) array
        The chance of each next state. Rows sum to 1.
    drifts, variances : (states,) array
        The mean and variance of the coming move: what holding a level of 1 gains in a period.
    """

    transitions: Floats
    drifts: Floats
    variances: Floats

    @classmethod
    def observed(cls, now: Indices, later: Indices, moves: Floats, n_states: int) -> Self:
        """The plain averages of steps from state `now` to state `later`, each with its move."""
        visits = np.maximum(np.bincount(now, minlength=n_states), 1)
        drifts = totals(now, moves, n_states) / visits
        variances = totals(now, (moves - drifts[now]) ** 2, n_states) / visits
        return cls(count_transitions(now, later, n_states), drifts, variances)


def count_transitions(now: Indices, later: Indices, n_states: int) -> Floats:
    """The chance of each state after each other, from steps that went from `now` to `later`.

    A state that nothing followed leads to all states, in proportion to their visits.
    """
    pairs = now.astype(np.int64) * n_states + later
    counts = np.bincount(pairs, minlength=n_states**2).reshape(n_states, n_states)
    counts[~counts.any(axis=1)] = counts.sum(axis=1)
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))
