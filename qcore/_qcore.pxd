# What compiled hosts may call. dynaq_learner.h gives the meanings.

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int64_t, uint8_t


cdef extern from "dynaq_learner.h":
    const char* CAPSULE_NAME "DQ_LEARNER_CAPSULE"
    enum:
        NO_ACTION "DQ_NO_ACTION"
    ctypedef struct Learner "dq_learner":
        void* engine
        int64_t (*start)(void*, int64_t, const uint8_t*) except -2 nogil
        int64_t (*step)(void*, int64_t, double, int, int64_t, const uint8_t*) except -2 nogil
        int64_t n_states
        int64_t n_actions
    ctypedef int64_t (*ResetFunction "dq_reset_function")(void*, const double*) noexcept nogil
    ctypedef int64_t (*StepFunction "dq_step_function")(
        void*, int64_t, const double*, double*, int*
    ) noexcept nogil


cdef inline const Learner* open_capsule(capsule) except NULL:
    if not PyCapsule_IsValid(capsule, CAPSULE_NAME):
        raise ValueError("expected learner.capsule; if it is one, rebuild against this dynaq")
    return <Learner*>PyCapsule_GetPointer(capsule, CAPSULE_NAME)
