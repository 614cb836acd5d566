"""The loops of `dynaq.control`. Twin: _fallback/_control.py, which gives the same bits.

Callers check sizes and indices. Arrays by (market state, level held, action) may be broadcast.
"""

from _qcore cimport NO_ACTION, Learner, open_capsule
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


def play(
    trainer,
    const int32_t[::1] states,
    const double[::1] moves,
    const int64_t[:, ::1] episodes,
    const double[:] luck,
    bint per_trade,
):
    """Let the trainer's learner act through `episodes`, and pay it the reward of each real move."""
    cdef const double[::1] levels = trainer.levels
    cdef const int32_t[:, :, :] after = trainer.after
    cdef const double[:, :, :] charges = trainer.charges, fills = trainer.fills
    cdef const double[:, :] penalties = trainer.penalties, final = trainer.final
    cdef double gamma = trainer.task.gamma, risk_aversion = trainer.task.risk_aversion
    cdef int64_t horizon = trainer.task.horizon or 0, n_levels = levels.shape[0]
    cdef int64_t a_period = after.shape[0] * n_levels if horizon else 0  # in the learner's states
    cdef int64_t episode, bar, period, state, held, taken, action, seen
    cdef double charge, earned, gain, unpaid, reward
    capsule = trainer.learner.capsule
    cdef const Learner *learner = open_capsule(capsule)
    with trainer.learner.lock, nogil:
        for episode in range(episodes.shape[0]):
            period, held, unpaid = episodes[episode, 2], episodes[episode, 3], 0.0
            state = states[episodes[episode, 0]]
            seen = period * a_period + state * n_levels + held
            action = learner.start(learner.engine, seen, NULL)
            for bar in range(episodes[episode, 0], episodes[episode, 1]):
                taken, charge = held, 0.0
                if luck[bar] < fills[state, held, action]:
                    taken, charge = after[state, held, action], charges[state, held, action]
                earned = levels[taken] * moves[bar]
                gain = earned - charge
                if per_trade and taken == held:
                    gain, unpaid = 0.0, unpaid + gain
                elif per_trade:
                    gain, unpaid = unpaid - charge, earned
                reward = gain - risk_aversion / 2 * gain * gain - penalties[state, taken]
                period, state, held = period + 1, states[bar + 1], taken
                if period == horizon:
                    reward += unpaid + gamma * final[state, held]
                    learner.step(learner.engine, seen, reward, True, NO_ACTION, NULL)
                else:
                    seen = period * a_period + state * n_levels + held
                    action = learner.step(learner.engine, seen, reward, False, NO_ACTION, NULL)


def follow(
    const int32_t[:, :, ::1] actions,
    const int32_t[:, ::1] states,
    const int32_t[::1] starts,
    int64_t horizon,
):
    """The level taken in each of `states`, by (bar, path): from `starts`, and from there again
    after each `horizon` bars."""
    cdef int32_t[:, ::1] taken = np.empty_like(states)
    cdef Py_ssize_t bar, path, period = 0, last = actions.shape[0] - 1
    cdef int32_t held
    with nogil:
        for bar in range(states.shape[0]):
            for path in range(states.shape[1]):
                held = taken[bar - 1, path] if period else starts[path]
                if states[bar, path] >= 0:
                    held = actions[min(period, last), states[bar, path], held]
                taken[bar, path] = held
            period = period + 1 if period + 1 < horizon else 0
    return np.asarray(taken)
