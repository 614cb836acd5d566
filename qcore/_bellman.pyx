"""The inner loops of the exact solvers. `dynaq/_fallback/_bellman.py` is the twin and explains them.

Nothing is checked here: every index comes from an `MDP`, which cannot be written to.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t


cdef class Rows:
    cdef const int64_t[::1] offsets        # row i lies at offsets[i]:offsets[i + 1]
    cdef const int32_t[::1] successors     # the column of each entry
    cdef const double[::1] probabilities   # the value of each entry

    def __init__(self, offsets, successors, probabilities):
        self.offsets = offsets
        self.successors = successors
        self.probabilities = probabilities

    def backup(self, const double[::1] rewards, double gamma, const double[::1] values):
        cdef Py_ssize_t n_rows = self.offsets.shape[0] - 1, row, k = 0, end
        result = np.empty(n_rows)
        cdef double[::1] out = result
        cdef const int64_t *offsets = &self.offsets[0]
        cdef const int32_t *successors = &self.successors[0]
        cdef const double *probabilities = &self.probabilities[0]
        cdef double total
        with nogil:
            for row in range(n_rows):
                total = 0.0
                end = offsets[row + 1]
                while k < end:
                    total += probabilities[k] * values[successors[k]]
                    k += 1
                out[row] = rewards[row] + gamma * total
        return result

    def take(self, const int64_t[::1] rows):
        cdef Py_ssize_t i, k, at = 0
        cdef int64_t[::1] offsets = np.zeros(rows.shape[0] + 1, np.int64)
        with nogil:
            for i in range(rows.shape[0]):
                offsets[i + 1] = offsets[i] + self.offsets[rows[i] + 1] - self.offsets[rows[i]]
        cdef int32_t[::1] successors = np.empty(offsets[rows.shape[0]], np.int32)
        cdef double[::1] probabilities = np.empty(offsets[rows.shape[0]])
        with nogil:
            for i in range(rows.shape[0]):
                for k in range(self.offsets[rows[i]], self.offsets[rows[i] + 1]):
                    successors[at] = self.successors[k]
                    probabilities[at] = self.probabilities[k]
                    at += 1
        return Rows(offsets, successors, probabilities)


def best_rows(const double[::1] q, const int64_t[::1] choices):
    cdef Py_ssize_t n_states = choices.shape[0] - 1, state, row, best
    result = np.empty(n_states, np.int64)
    cdef int64_t[::1] out = result
    cdef double top
    with nogil:
        for state in range(n_states):
            best = choices[state]
            top = q[best]
            for row in range(best + 1, choices[state + 1]):
                best += (row - best) * (q[row] > top)
                top = q[row] if q[row] > top else top
            out[state] = best
    return result


def dot(const double[::1] left, const double[::1] right):
    cdef Py_ssize_t i
    cdef double total = 0.0
    with nogil:
        for i in range(left.shape[0]):
            total += left[i] * right[i]
    return total
