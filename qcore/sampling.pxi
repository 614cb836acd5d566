# Random words (SplitMix64) and alias tables. Twin: _fallback/_sampling.py.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

import numpy as np


cdef extern from "intrinsics.h" nogil:
    uint64_t multiply_high "dq_multiply_high"(uint64_t a, uint64_t b)
    bint rare "dq_rare"(bint condition)
    void prefetch "dq_prefetch"(const void* address)


# One column of an alias table. An outcome is a state, or ~state if the episode ends there.
cdef struct Slot:
    uint32_t threshold  # a 32-bit coin below this gives `own`; any other gives `alias`
    int32_t own
    int32_t alias
    int32_t extra  # in an MDP, the column that `alias` came from; in the model, a recent outcome


cdef void* address(array, Py_ssize_t n_bytes) except? NULL:
    """Where a contiguous array of this size starts; NULL for None. The caller keeps it alive."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* start = view.buf
    cdef bint fits = view.len == n_bytes
    PyBuffer_Release(&view)
    if not fits:
        raise ValueError("an array does not have the size that the core expects")
    return start


cdef void* zeros(list owner, Py_ssize_t n_bytes) except NULL:
    """Zeros from a cache line on. NumPy's cost nothing until touched, and get huge pages."""
    owner.append(np.zeros(n_bytes + 64, np.uint8))
    cdef uint8_t* start = <uint8_t*>address(owner[len(owner) - 1], n_bytes + 64)
    return start + 64 - <size_t>start % 64


cdef inline uint64_t draw(uint64_t* counter) noexcept nogil:
    counter[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t word = counter[0]
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBULL
    return word ^ (word >> 31)


cdef inline Py_ssize_t take(uint64_t* word, uint64_t n) noexcept nogil:
    """Read the word as a fraction, and take off its first digit in base `n`."""
    cdef uint64_t digit = multiply_high(word[0], n)
    word[0] *= n
    return <Py_ssize_t>digit


cdef inline int64_t either(bint first, int64_t a, int64_t b) noexcept nogil:
    """`a if first else b` with no branch, for conditions that cannot be predicted."""
    return b ^ ((a ^ b) & -<int64_t>first)


cdef inline bint keeps(const Slot* slot, uint64_t word) noexcept nogil:
    return (word >> 32) < slot.threshold


cdef void fill_aliases(
    Slot* slots, const double* weights, Py_ssize_t n, double* scaled, int32_t* stacks
) noexcept nogil:
    """Vose's method, for slots whose `own` is set. `scaled` and `stacks` are room for n each."""
    cdef Py_ssize_t column, light, heavy, n_light = 0, first_heavy = n
    cdef double total = 0.0
    cdef bint is_light
    for column in range(n):
        total += weights[column]
    # Light columns stack up from the front and heavy ones down from the back.
    for column in range(n):
        scaled[column] = weights[column] * n
        slots[column] = Slot(0, slots[column].own, slots[column].own, <int32_t>column)
        is_light = scaled[column] < total
        stacks[either(is_light, n_light, first_heavy - 1)] = <int32_t>column
        n_light += is_light
        first_heavy -= not is_light
    while n_light > 0 and first_heavy < n:
        light, heavy = stacks[n_light - 1], stacks[first_heavy]
        slots[light].threshold = <uint32_t>(scaled[light] / total * 4294967296.0)
        slots[light].alias = slots[heavy].own
        slots[light].extra = <int32_t>heavy
        scaled[heavy] = (scaled[heavy] + scaled[light]) - total
        is_light = scaled[heavy] < total
        stacks[n_light - 1] = <int32_t>heavy
        n_light -= not is_light
        first_heavy += is_light


def build_aliases(const int64_t[::1] offsets, const double[::1] weights, int32_t[:, ::1] slots):
    """Fill the alias table of each row `offsets[i]:offsets[i + 1]`."""
    cdef Py_ssize_t row, first, size, widest = np.diff(offsets).max()
    cdef double[::1] scaled = np.empty(widest + 1)
    cdef int32_t[::1] stacks = np.empty(widest + 1, np.int32)
    with nogil:
        for row in range(offsets.shape[0] - 1):
            first, size = offsets[row], offsets[row + 1] - offsets[row]
            if size:
                fill_aliases(<Slot*>&slots[first, 0], &weights[first], size, &scaled[0], &stacks[0])
