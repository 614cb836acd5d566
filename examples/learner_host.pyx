# cython: boundscheck=False, wraparound=False
"""A Cython loop that calls a learner without the GIL. docs/simulators.md says how to build it."""

from libc.stdint cimport int64_t, uint8_t

from dynaq._qcore cimport NO_ACTION, Learner, open_capsule


def run(
    learner, const int64_t[:, ::1] states, const double[::1] rewards, const uint8_t[:, ::1] masks
):
    """On bar `i`, action `a` leads to `states[i, a]` and earns `a * rewards[i]`."""
    capsule = learner.capsule
    cdef const Learner* calls = open_capsule(capsule)
    cdef int64_t i, action
    with learner.lock, nogil:
        action = calls.start(calls.engine, 0, NULL)
        for i in range(states.shape[0]):
            action = calls.step(
                calls.engine, states[i, action], action * rewards[i], False, NO_ACTION, &masks[i, 0]
            )
    return action
