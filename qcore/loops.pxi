# Real transitions, from an MDP, a simulator or a log. Twin: _fallback/_qcore.py.

# The episode that training has open.
cdef struct Episode:
    Py_ssize_t state  # -1 between episodes
    Py_ssize_t action
    double total  # its rewards so far
    int64_t length


# The limits of one call, and the episodes that have ended in it.
cdef struct Stretch:
    int64_t steps_left
    int64_t max_length
    Py_ssize_t n_ended
    Py_ssize_t max_ended
    double* returns
    int64_t* lengths
    const uint8_t* masks  # what both the environment and the learner allow; NULL if that is all
    int fault  # 0; or 1 if a simulator's step was unusable, and 2 if that step also terminated


# Training in an MDP; see dynaq.rl.sampler.
cdef struct Rollout:
    Episode episode
    Stretch stretch
    const Slot* slots
    const int64_t* offsets  # of each pair's slots; NULL if all pairs have `width` slots
    Py_ssize_t width
    const double* rewards  # one for each pair, or for each slot
    bint rewards_by_slot
    const Slot* starts
    Py_ssize_t n_starts
    uint8_t* last_actions  # the one last taken in each state; only a hint for prefetching


cdef struct Log:
    const uint64_t* states
    const uint64_t* actions
    const double* rewards
    const uint64_t* next_states
    const uint8_t* terminated  # or NULL
    const uint64_t* next_actions  # NULL but for SARSA
    Py_ssize_t size  # on return, the rows that were applied


ctypedef fused Environment:
    Rollout
    Simulation


cdef inline const uint8_t* stretch_masks(const Agent* agent, const Stretch* stretch) noexcept nogil:
    return stretch.masks if agent.usable else NULL  # a loop specialised for no masks sees NULL


cdef inline Py_ssize_t sample_start(Agent* agent, const Rollout* mdp) noexcept nogil:
    cdef uint64_t word = draw(&agent.now.counter)
    cdef const Slot* slot = mdp.starts + take(&word, mdp.n_starts)
    return either(keeps(slot, word), slot.own, slot.alias)


cdef inline Py_ssize_t sample_step(Agent* agent, const Rollout* mdp, double* reward) noexcept nogil:
    """The outcome of the open episode's action."""
    cdef uint64_t word = draw(&agent.now.counter)
    cdef Py_ssize_t pair = mdp.episode.state * agent.n_actions + mdp.episode.action, first, column
    if mdp.offsets == NULL:
        first, column = pair * mdp.width, take(&word, mdp.width)
        prefetch_slots(agent, mdp, column)
    else:
        prefetch(mdp.offsets + mdp.episode.state * agent.n_actions)
        first = mdp.offsets[pair]
        column = take(&word, mdp.offsets[pair + 1] - first)
    cdef const Slot* slot = mdp.slots + first + column
    cdef bint kept = keeps(slot, word)
    if mdp.rewards_by_slot:
        reward[0] = mdp.rewards[first + either(kept, column, slot.extra)]
    else:
        reward[0] = mdp.rewards[pair]
    return either(kept, slot.own, slot.alias)


cdef inline int run_episodes(Agent* agent, DynaModel model, Environment* env) except -1 nogil:
    cdef Episode* episode = &env.episode
    cdef Stretch* stretch = &env.stretch
    cdef Transition seen
    cdef Py_ssize_t outcome
    cdef double reward = 0.0
    cdef const uint8_t* masks = stretch_masks(agent, stretch)
    while stretch.steps_left > 0:
        if episode.state < 0:
            if Environment is Rollout:
                episode.state = sample_start(agent, env)
            else:
                episode.state = simulate_start(agent, env)
                if episode.state == FAULT:
                    break
            seen.mask = mask_at(agent, masks, episode.state)
            episode.action = first_action(agent, episode.state, seen.mask)
        if Environment is Rollout:
            outcome = sample_step(agent, env, &reward)
        else:
            outcome = simulate_step(agent, env, &reward)
            if outcome == FAULT:
                break
        stretch.steps_left -= 1
        episode.total += reward
        episode.length += 1
        if outcome >= 0:
            if Environment is Rollout:
                prefetch_state(agent, env, outcome)
            seen = Transition(episode.state, episode.action, reward, outcome, False, NULL, 0)
            seen.mask = mask_at(agent, masks, outcome)
            episode.state, episode.action = outcome, real_step(agent, model, seen, True)
            if episode.length < stretch.max_length:
                continue
        else:
            seen = Transition(episode.state, episode.action, reward, ~outcome, True, NULL, 0)
            real_step(agent, model, seen, False)
        stretch.returns[stretch.n_ended] = episode.total
        stretch.lengths[stretch.n_ended] = episode.length
        episode.state, episode.action, episode.total, episode.length = -1, NO_ACTION, 0.0, 0
        stretch.n_ended += 1
        if stretch.n_ended == stretch.max_ended:
            break
    return 0


cdef inline int replay_log(Agent* agent, DynaModel model, Log* log) except -1 nogil:
    """Stop at a bad row. No earlier check will do, since users can write to the log meanwhile."""
    cdef uint64_t state, action, next_state, next_action = 0
    cdef uint64_t n_states = agent.n_states, n_actions = agent.n_actions
    cdef Transition seen
    cdef Py_ssize_t i
    for i in range(log.size):
        prefetch_row(agent, log, i)
        state, action, next_state = log.states[i], log.actions[i], log.next_states[i]
        if agent.rule == SARSA:
            next_action = log.next_actions[i]
        seen = Transition(state, action, log.rewards[i], next_state, False, NULL, next_action)
        if (
            state >= n_states or next_state >= n_states
            or action >= n_actions or next_action >= n_actions
            or not fabs(seen.reward) <= MAX_REWARD
        ):
            log.size = i
            break
        seen.terminated = rare(log.terminated != NULL) and log.terminated[i]
        seen.mask = mask_at(agent, agent.usable, next_state)
        real_step(agent, model, seen, False)
    return 0
