"""Direct solves for problems whose states lead only to near neighbours, as on a line or a ring.

Such chains mix slowly, which is the worst case for iterative methods and the best for this one.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dgbtrf, dgbtrs
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from dynaq._checks import Floats, Ints
from dynaq.rl.problem import DecisionProblem

_MAX_WIDTH = 100
_MAX_ENTRIES = 2**26  # half a gigabyte of factors


class Band(NamedTuple):
    """An order of the states in which no action leads further than `width` places."""

    places: Ints  # of each state
    width: int

    @classmethod
    def of(cls, problem: DecisionProblem) -> Self | None:
        """None if no narrow band is found."""
        size, offsets = problem.n_states, problem.offsets[problem.choices]
        links = np.ones(len(problem.successors), bool), problem.successors, offsets
        graph = csr_array(links, shape=(size, size), copy=True)
        graph.sum_duplicates()
        places = np.argsort(reverse_cuthill_mckee(graph))
        sources, successors = graph.nonzero()
        width = int(np.abs(places[sources] - places[successors]).max(initial=0))
        is_narrow = width <= _MAX_WIDTH and (3 * width + 1) * size <= _MAX_ENTRIES
        return cls(places, width) if is_narrow else None

    def inverse(self, moves: csr_array, gamma: float) -> Callable[[Floats], Floats] | None:
        """Multiplies by the inverse of I - gamma * moves; None if there is none."""
        places, width = self
        rows, columns = places.repeat(np.diff(moves.indptr)), places[moves.indices]
        # LAPACK keeps each column's band together, below room for what pivoting fills in.
        height = 3 * width + 1
        cells = columns * height + (2 * width + rows - columns)
        sums = np.bincount(cells, -gamma * moves.data, height * len(places))
        matrix = np.asarray(sums, np.float64).reshape(-1, height).T
        matrix[2 * width] += 1.0
        factors, pivots, singular = dgbtrf(matrix, width, width, overwrite_ab=True)

        def multiply(vector: Floats) -> Floats:
            ordered = np.empty_like(vector)
            ordered[places] = vector
            return np.asarray(dgbtrs(factors, width, width, ordered, pivots)[0])[places]

        return None if singular else multiply
