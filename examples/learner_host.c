/* Both directions in C: a loop that calls a learner, and a simulator that a learner calls.
 * docs/simulators.md says how to build it. */
#include <Python.h>

#include "dynaq_learner.h"

/* On bar i, action a leads to states[i][a] and earns a * rewards[i]. Call it holding the GIL.
 * Returns the last action, or DQ_FAILED with a Python exception set. */
int64_t run(PyObject *capsule, int64_t n_bars, const int64_t *states, const double *rewards,
            const uint8_t *masks) {
    const dq_learner *learner = (dq_learner *)PyCapsule_GetPointer(capsule, DQ_LEARNER_CAPSULE);
    int64_t i, action;
    if (learner == NULL) return DQ_FAILED;
    Py_BEGIN_ALLOW_THREADS
    action = learner->start(learner->engine, 0, NULL);
    for (i = 0; i < n_bars && action != DQ_FAILED; i++) {
        int64_t row = i * learner->n_actions;
        action = learner->step(learner->engine, states[row + action], (double)action * rewards[i],
                               0, DQ_NO_ACTION, masks + row);
    }
    Py_END_ALLOW_THREADS
    return action;
}

/* A walk on 0 to 9, which ends at 9. Action 1 heads there, and slips one time in four. */
int64_t walk_reset(void *memory, const double *uniforms) {
    double *place = (double *)memory;
    *place = (double)(int64_t)(5 * uniforms[0]);
    return (int64_t)*place;
}

int64_t walk_step(void *memory, int64_t action, const double *uniforms, double *reward,
                  int *terminated) {
    double *place = (double *)memory;
    *place += action == 1 && uniforms[0] < 0.75 ? 1 : *place > 0 ? -1 : 0;
    *reward = uniforms[1] - 1;
    *terminated = *place == 9;
    return (int64_t)*place;
}
