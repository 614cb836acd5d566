# Users' simulators, called through function pointers; see dynaq.rl.simulator.

from libc.math cimport NAN

from _qcore cimport ResetFunction, StepFunction


cdef enum:
    FAULT = -2147483647  # in place of an outcome: the simulator gave something unusable


cdef struct Simulation:
    Episode episode
    Stretch stretch
    ResetFunction reset
    StepFunction step
    void* memory
    double* uniforms
    Py_ssize_t n_uniforms
    int64_t bad_state  # what the simulator gave, after a FAULT
    double bad_reward


cdef inline void draw_uniforms(Agent* agent, Simulation* simulation) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(simulation.n_uniforms):
        simulation.uniforms[i] = <int64_t>(draw(&agent.now.counter) >> 11) / 9007199254740992.0


cdef inline Py_ssize_t simulate_start(Agent* agent, Simulation* simulation) noexcept nogil:
    draw_uniforms(agent, simulation)
    cdef int64_t state = simulation.reset(simulation.memory, simulation.uniforms)
    return checked_outcome(agent, simulation, state, 0.0, False)


cdef inline Py_ssize_t simulate_step(
    Agent* agent, Simulation* simulation, double* reward
) noexcept nogil:
    cdef double given = NAN
    cdef int terminated = False
    draw_uniforms(agent, simulation)
    cdef int64_t state = simulation.step(
        simulation.memory, simulation.episode.action, simulation.uniforms, &given, &terminated
    )
    reward[0] = given
    return checked_outcome(agent, simulation, state, given, terminated)


cdef inline Py_ssize_t checked_outcome(
    const Agent* agent, Simulation* simulation, int64_t state, double reward, bint terminated
) noexcept nogil:
    cdef const uint8_t* masks = stretch_masks(agent, &simulation.stretch)
    if <uint64_t>state < <uint64_t>agent.n_states and fabs(reward) <= MAX_REWARD:
        if not terminated and offers_any(row_at(agent, state, mask_at(agent, masks, state))):
            return state
        if terminated and not agent.gain_rate:
            return ~state
    simulation.bad_state, simulation.bad_reward = state, reward
    simulation.stretch.fault = 1 + (terminated != 0)
    return FAULT


# For plain Python functions, the "memory" is the object that calls them and keeps any exception.

cdef int64_t reset_in_python(void* caller, const double* uniforms) noexcept with gil:
    try:
        return (<object>caller).reset()
    except BaseException as error:
        (<object>caller).error = error
        return -1


cdef int64_t step_in_python(
    void* caller, int64_t action, const double* uniforms, double* reward, int* terminated
) noexcept with gil:
    try:
        state, reward[0], terminated[0] = (<object>caller).step(action)
        return state
    except BaseException as error:
        (<object>caller).error = error
        return -1
