"""The inner loops of the exact solvers: the twin of `qcore/_bellman.pyx`.

`bincount` and `cumsum` add from left to right, as the core's loops do, so the bits are the same.
"""

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints

LANES = 8


class Rows:
    """A sparse matrix of probabilities, with a column for each state."""

    def __init__(self, offsets: Ints, successors: NDArray[np.int32], probabilities: Floats) -> None:
        self._offsets = offsets
        self._successors = successors.astype(np.intp)
        self._probabilities = probabilities
        self._row_of = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))

    def backup(self, rewards: Floats, gamma: float, values: Floats) -> Floats:
        """Each row's reward, plus gamma times the expected value of its successor."""
        terms = self._probabilities * values[self._successors]
        return rewards + gamma * np.bincount(self._row_of, terms, len(self._offsets) - 1)

    def take(self, rows: Ints) -> "Rows":
        """The matrix made of these rows."""
        lengths = self._offsets[rows + 1] - self._offsets[rows]
        offsets = np.concatenate([[0], lengths.cumsum()])
        entries = np.repeat(self._offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Rows(offsets, self._successors[entries], self._probabilities[entries])


def best_rows(q: Floats, choices: Ints) -> Ints:
    """For each state `s`, the first row of `choices[s]:choices[s + 1]` with the highest `q`."""
    top = np.repeat(np.maximum.reduceat(q, choices[:-1]), np.diff(choices))
    return np.minimum.reduceat(np.where(q < top, len(q), np.arange(len(q))), choices[:-1])


def dot(left: Floats, right: Floats) -> float:
    """The inner product. BLAS would give other bits on other machines and thread counts."""
    terms, whole = left * right, len(left) - len(left) % LANES
    sums = np.concatenate([np.zeros(LANES), terms[:whole]]).reshape(-1, LANES).cumsum(axis=0)[-1]
    return float(np.concatenate([sums, terms[whole:]]).cumsum()[-1])


def add_scaled(out: Floats, base: Floats, scale: float, step: Floats) -> None:
    np.add(base, scale * step, out=out)
