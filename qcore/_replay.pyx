"""One pass of a learner over training bars. It calls the learner's own `step` for each."""

from libc.stdint cimport int32_t


def replay(
    learner,
    const int32_t[::1] states,
    const double[::1] moves,
    const double[::1] levels,
    const double[:, ::1] charges,
    Py_ssize_t held,
    double risk_aversion,
    bint per_trade,
):
    cdef Py_ssize_t bar, n_levels = levels.shape[0]
    cdef Py_ssize_t taken = learner.start(states[0] * n_levels + held)
    cdef double gain, earned, unpaid = 0.0
    step = learner.step
    for bar in range(states.shape[0] - 1):
        earned = levels[taken] * moves[bar]
        if not per_trade:
            gain = earned - charges[held, taken]
        elif taken == held:
            gain, unpaid = 0.0, unpaid + (earned - charges[held, taken])
        else:
            gain, unpaid = unpaid - charges[held, taken], earned
        held = taken
        taken = step(states[bar + 1] * n_levels + held, gain - risk_aversion / 2 * gain * gain)
