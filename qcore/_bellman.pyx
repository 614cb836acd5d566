"""The inner loops of the exact solvers. The twin, `dynaq/_fallback/_bellman.py`, explains them.

Nothing is checked here: every index comes from an `MDP`, which cannot be written to.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t

cdef extern from "intrinsics.h":
    void dq_prefetch(const void *address) noexcept nogil

cdef enum:
    LINE = 64        # bytes in a cache line
    PAGE = 4096      # the processor's own prefetcher stops at each page's end
    ROWS_AHEAD = 16
    ABREAST = 4      # rows of one width that are summed side by side
    LANES = 8        # separate sums, which the processor can add at once
    MAX_PADDING = 4  # entries a row that cost less than a mispredicted branch


cdef inline void fetch_ahead(const void *at, size_t distance) noexcept nogil:
    dq_prefetch(<const void *>(<size_t>at + distance))


@cython.final
cdef class Rows:
    cdef const int64_t[::1] offsets        # row i lies at offsets[i]:offsets[i + 1]
    cdef const int32_t[::1] successors     # the column of each entry
    cdef const double[::1] probabilities   # the value of each entry
    cdef Py_ssize_t width                  # of every row, or 0 if that is not known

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
        cdef Py_ssize_t done = n_rows - n_rows % ABREAST if self.width else 0
        with nogil:
            for row in range(done // ABREAST):
                self._back_up_abreast(row * ABREAST, &rewards[0], gamma, &values[0], &out[0])
            k = offsets[done]
            for row in range(done, n_rows):
                total = 0.0
                end = offsets[row + 1]
                fetch_ahead(probabilities + k, PAGE)
                fetch_ahead(probabilities + k, PAGE + LINE)
                fetch_ahead(successors + k, PAGE)
                while k < end:
                    total += probabilities[k] * values[successors[k]]
                    k += 1
                out[row] = rewards[row] + gamma * total
        return result

    cdef inline void _back_up_abreast(
        self, Py_ssize_t row, const double *rewards, double gamma, const double *values, double *out
    ) noexcept nogil:
        cdef Py_ssize_t i, k, width = self.width
        cdef const int32_t *successors = &self.successors[row * width]
        cdef const double *probabilities = &self.probabilities[row * width]
        cdef double[ABREAST] totals
        for i in range(ABREAST):
            totals[i] = 0.0
        for k in range(width):
            for i in range(ABREAST):
                totals[i] += probabilities[k + i * width] * values[successors[k + i * width]]
        for i in range(ABREAST):
            out[row + i] = rewards[row + i] + gamma * totals[i]

    def take(self, const int64_t[::1] rows):
        cdef int64_t[::1] offsets
        offsets, width = self._layout(rows)
        cdef Py_ssize_t n_rows = rows.shape[0], i, k, at
        cdef int32_t[::1] successors = np.zeros(offsets[n_rows], np.int32)
        cdef double[::1] probabilities = np.zeros(offsets[n_rows])
        cdef const int64_t *old_offsets = &self.offsets[0]
        cdef const int32_t *old_successors = &self.successors[0]
        cdef const double *old_probabilities = &self.probabilities[0]
        with nogil:
            for i in range(n_rows):
                k = old_offsets[rows[min(i + ROWS_AHEAD, n_rows - 1)]]
                fetch_ahead(old_successors + k, 0)
                fetch_ahead(old_successors + k, LINE)
                fetch_ahead(old_probabilities + k, 0)
                fetch_ahead(old_probabilities + k, LINE)
                at = offsets[i]
                for k in range(old_offsets[rows[i]], old_offsets[rows[i] + 1]):
                    successors[at] = old_successors[k]
                    probabilities[at] = old_probabilities[k]
                    at += 1
        cdef Rows taken = Rows(offsets, successors, probabilities)
        taken.width = width
        return taken

    cdef _layout(self, const int64_t[::1] rows):
        """Offsets and width. Near-equal rows are padded with zeros, which change no sum."""
        cdef Py_ssize_t n_rows = rows.shape[0], i
        cdef int64_t[::1] offsets = np.zeros(n_rows + 1, np.int64)
        cdef int64_t length, width = 0
        with nogil:
            for i in range(n_rows):
                length = self.offsets[rows[i] + 1] - self.offsets[rows[i]]
                offsets[i + 1] = offsets[i] + length
                width = max(width, length)
            if (width - MAX_PADDING) * n_rows > offsets[n_rows]:
                width = 0
            else:
                for i in range(n_rows + 1):
                    offsets[i] = i * width
        return offsets, width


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
    cdef Py_ssize_t size = left.shape[0], whole = size - size % LANES, block, i
    cdef double[LANES] sums
    cdef double total = 0.0
    with nogil:
        for i in range(LANES):
            sums[i] = 0.0
        for block in range(size // LANES):
            for i in range(LANES):
                sums[i] += left[block * LANES + i] * right[block * LANES + i]
        for i in range(LANES):
            total += sums[i]
        for i in range(whole, size):
            total += left[i] * right[i]
    return total


def add_scaled(double[::1] out, const double[::1] base, double scale, const double[::1] step):
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            out[i] = base[i] + scale * step[i]
