# Prefetching and specialising. Nothing here changes a result, so none of it has a twin.

from cpython.exc cimport PyErr_CheckSignals


cdef enum:
    BATCH = 64  # simulated steps whose memory is fetched together
    SMALLEST_BATCH = 4  # fewer gain nothing from that
    LOOK_AHEAD = 16  # logged rows whose Q values are fetched early
    CACHED = 65536  # a table with no more pairs than this stays in the cache
    WORK_BETWEEN_SIGNALS = 8388608  # in units of about one Q value read


cdef struct Batch:
    Py_ssize_t size


ctypedef fused Job:
    Rollout
    Simulation
    Log
    Batch


cdef inline int run(Agent* agent, DynaModel model, Job* job) except -1 nogil:
    if Job is Log:
        replay_log(agent, model, job)
    elif Job is not Batch:
        run_episodes(agent, model, job)
    elif job.size < SMALLEST_BATCH:
        dyna_planning(agent, model, job.size)
    else:
        prefetched_planning(agent, model, job.size)
    return 0


cdef int run_specialised(Agent* agent, DynaModel model, Job* job) except -1 nogil:
    """Each line inlines the job's loop again, and the compiler folds that line's constants in."""
    if model is not None and Job is not Batch:
        return run(agent, model, job)
    if agent.rule != Q_LEARNING or agent.tried_at or agent.traces or agent.gain_rate:
        return run_as(agent, model, job, agent.n_actions, False, agent.usable)
    if agent.usable != NULL:
        return run_as(agent, model, job, agent.n_actions, True, agent.usable)
    if agent.n_actions == 2:
        return run_as(agent, model, job, 2, True, NULL)
    if agent.n_actions == 3:
        return run_as(agent, model, job, 3, True, NULL)
    if agent.n_actions == 4:
        return run_as(agent, model, job, 4, True, NULL)
    return run_as(agent, model, job, agent.n_actions, True, NULL)


cdef inline int run_as(
    Agent* agent, DynaModel model, Job* job, Py_ssize_t n_actions, bint plain, uint8_t* usable
) except -1 nogil:
    """Run on local copies, which stay in registers since no write to a table can change them."""
    cdef Agent local_agent = agent[0]
    cdef Job local_job = job[0]
    local_agent.n_actions, local_agent.usable, local_agent.sweeps = n_actions, usable, False
    if plain:
        local_agent.rule, local_agent.tried_at = Q_LEARNING, NULL
        local_agent.traces, local_agent.gain_rate = NULL, 0.0
    if Job is Batch:
        run(&local_agent, model, &local_job)
    else:
        run(&local_agent, <DynaModel>None, &local_job)
    agent.now, job[0] = local_agent.now, local_job
    return 0


cdef int plan(Agent* agent, DynaModel model, int64_t n) except -1 nogil:
    """Make `n` simulated updates, in pieces between which Ctrl-C is heard."""
    cdef Batch batch
    while True:
        if model.work >= WORK_BETWEEN_SIGNALS:
            model.work = 0
            with gil:
                PyErr_CheckSignals()
        if n == 0 or (agent.sweeps and model.queue.size == 0):
            return 0
        if agent.sweeps:
            sweep(agent, model)
            n -= 1
        else:
            batch.size = min(n, BATCH)
            run_specialised(agent, model, &batch)
            model.work += batch.size * (agent.n_actions + 16)
            n -= batch.size


cdef inline void prefetched_planning(Agent* agent, DynaModel model, Py_ssize_t n) noexcept nogil:
    """`dyna_planning` a line at a time: no sample depends on Q, so their waits overlap."""
    cdef Sample[BATCH] samples
    cdef Py_ssize_t i
    for i in range(n):
        sample_pair(&samples[i], model, agent)
        prefetch(samples[i].record)
    for i in range(n):
        sample_slot(&samples[i], model)
        prefetch(samples[i].slot)
        prefetch(agent.q + samples[i].record.pair)
    for i in range(n):
        sample_outcome(&samples[i])
        prefetch(agent.q + max(samples[i].outcome, 0) * agent.n_actions)
    for i in range(n):
        simulated_step(agent, &samples[i])


cdef inline void prefetch_slots(
    const Agent* agent, const Rollout* mdp, Py_ssize_t column
) noexcept nogil:
    """Fetch the likely slots. This needs no action, so it runs while one is still being chosen."""
    cdef const Slot* first = mdp.slots + mdp.episode.state * agent.n_actions * mdp.width + column
    cdef Py_ssize_t action
    if agent.n_actions <= FEW_ACTIONS:
        for action in range(agent.n_actions):
            prefetch(first + action * mdp.width)
        if agent.n_pairs > CACHED:
            prefetch(agent.visits + mdp.episode.state * agent.n_actions)
            prefetch(mdp.rewards + mdp.episode.state * agent.n_actions)
    else:
        mdp.last_actions[mdp.episode.state] = <uint8_t>mdp.episode.action


cdef inline void prefetch_state(
    const Agent* agent, const Rollout* mdp, Py_ssize_t state
) noexcept nogil:
    """Choosing among many actions is too long for the processor to see past, so fetch first."""
    cdef Py_ssize_t i, pair = state * agent.n_actions
    if agent.n_actions > FEW_ACTIONS and mdp.offsets == NULL:
        for i in range(0, min(agent.n_actions, 64), 8):
            prefetch(agent.q + pair + i)
        pair += mdp.last_actions[state]
        for i in range(0, min(mdp.width, 16) + 3, 4):
            prefetch(mdp.slots + pair * mdp.width + i)
        prefetch(mdp.rewards + pair)


cdef inline void prefetch_row(const Agent* agent, const Log* log, Py_ssize_t i) noexcept nogil:
    cdef uint64_t pair
    if i < (log.size - LOOK_AHEAD if agent.n_pairs > CACHED else 0):
        pair = log.states[i + LOOK_AHEAD] * agent.n_actions + log.actions[i + LOOK_AHEAD]
        prefetch(agent.q + pair)
        prefetch(agent.visits + pair)
        prefetch(agent.q + log.next_states[i + LOOK_AHEAD] * agent.n_actions)
