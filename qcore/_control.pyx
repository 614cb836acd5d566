"""The loops of `dynaq.control`. Twin: _fallback/_control.py, which gives the same bits.

Callers check sizes and indices. Arrays by (market state, level held, action) may be broadcast.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

import numpy as np


def back_up(problem, double[:, ::1] values, int sweeps, double[:, :, ::1] q=None):
    """Apply Bellman's equation to `values`, `sweeps` times. Return the last sweep's best actions.

        later[s, i] = gamma * sum over s' of P(s' | s) values[s', i]
        q[s, i, a] = rewards[s, i, a] + fill * later[s, after[s, i, a]] + (1 - fill) * later[s, i]
        values[s, i] = max over a of q[s, i, a]
    """
    cdef const int64_t[::1] sources = problem.sources, successors = problem.successors
    cdef const double[::1] weights = problem.weights
    cdef const double[:, :, :] rewards = problem.rewards, fills = problem.fills
    cdef const int32_t[:, :, :] after = problem.after
    cdef double[:, ::1] later = np.empty_like(values)
    cdef int32_t[:, ::1] best = np.zeros_like(values, np.int32)
    cdef Py_ssize_t k, state, held, action
    cdef double fill, value, top
    with nogil:
        for _ in range(sweeps):
            later[:, :] = 0.0
            for k in range(weights.shape[0]):
                add_scaled(later, sources[k], weights[k], &values[successors[k], 0])
            for state in range(rewards.shape[0]):
                for held in range(rewards.shape[1]):
                    top = -INFINITY
                    for action in range(rewards.shape[2]):
                        fill = fills[state, held, action]
                        value = rewards[state, held, action] + (
                            fill * later[state, after[state, held, action]]
                            + (1.0 - fill) * later[state, held]
                        )
                        if value > top:
                            top, best[state, held] = value, <int32_t> action
                        if q is not None:
                            q[state, held, action] = value
                    values[state, held] = top
    return np.asarray(best)


cdef inline void add_scaled(
    double[:, ::1] sums, Py_ssize_t row, double weight, const double *values
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(sums.shape[1]):
        sums[row, i] += weight * values[i]


def follow(const int32_t[:, :, ::1] actions, const int32_t[::1] states, int start, int64_t horizon):
    """The level taken in each of `states`, from `start` and again after each `horizon` bars."""
    cdef int32_t[::1] taken = np.empty_like(states)
    cdef Py_ssize_t bar, period = 0, last = actions.shape[0] - 1
    cdef int32_t held = start
    with nogil:
        for bar in range(states.shape[0]):
            if period == horizon:
                period, held = 0, start
            if states[bar] >= 0:
                held = actions[min(period, last), states[bar], held]
            taken[bar] = held
            period += 1
    return np.asarray(taken)
