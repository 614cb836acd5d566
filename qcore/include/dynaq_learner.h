/* Call a dynaq.QLearner from compiled code, without the GIL. C99 or C++.
 * `learner.capsule` holds a dq_learner. Keep the capsule, and hold `learner.lock`, while you call. */
#ifndef DYNAQ_LEARNER_H
#define DYNAQ_LEARNER_H

#include <stdint.h>

/* The capsule's name. It changes with the struct, so a stale build cannot open a newer capsule. */
#define DQ_LEARNER_CAPSULE "dynaq.learner.v1"

#define DQ_NO_ACTION (-1) /* from `step`: the episode has terminated. As `taken`: the one suggested */
#define DQ_FAILED (-2)    /* a Python exception is set, as in Python's own C API */

/* As QLearner.start and QLearner.step. `allowed` is NULL, or a flag for each action. */
typedef struct dq_learner {
    void *engine;
    int64_t (*start)(void *engine, int64_t state, const uint8_t *allowed);
    int64_t (*step)(void *engine, int64_t next_state, double reward, int terminated, int64_t taken,
                    const uint8_t *allowed);
    int64_t n_states, n_actions;
} dq_learner;

/* The functions of a dynaq.Simulator. Each returns a state. `*terminated` starts as 0. */
typedef int64_t (*dq_reset_function)(void *memory, const double *uniforms);
typedef int64_t (*dq_step_function)(void *memory, int64_t action, const double *uniforms,
                                    double *reward, int *terminated);

#endif
