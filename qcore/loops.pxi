# Real transitions: one at a time, from an MDP, and from a log. Twin: _fallback/_qcore.py.

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef enum:
    FAILED = -2
    REFUSED = -3
    LOOK_AHEAD = 16  # logged rows whose Q values are fetched early
    CACHED_PAIRS = 65536  # a table with no more pairs than this gains nothing from that


# An MDP, ready to be sampled; see dynaq.rl.world.
cdef struct World:
    const Slot* slots
    const int64_t* offsets  # of each pair's slots; NULL if all pairs have `width` slots
    Py_ssize_t width
    const double* rewards  # one for each pair, or for each slot
    bint rewards_by_slot
    const Slot* starts
    Py_ssize_t n_starts
    const uint8_t* masks  # for each of the MDP's states; NULL if all is allowed
    uint8_t* habits  # the action last taken in each of the learner's states; only a hint


# An episode in an MDP, and those that have ended in this call.
cdef struct Walk:
    Py_ssize_t position  # -1 between episodes
    Py_ssize_t action
    double gain
    int64_t length
    int64_t max_length
    int64_t steps_left
    Py_ssize_t n_ended
    Py_ssize_t max_ended
    double* gains
    int64_t* lengths


cdef struct Log:
    const uint64_t* states
    const uint64_t* actions
    const double* rewards
    const uint64_t* next_states
    const uint8_t* terminated  # or NULL
    const uint64_t* next_actions  # NULL but for SARSA
    Py_ssize_t size
    uint64_t n_states
    double max_reward


cdef struct Transition:
    Py_ssize_t state
    Py_ssize_t action
    double reward
    Py_ssize_t outcome  # the next state, or ~state if the episode terminated there
    const uint8_t* mask  # of the next state
    Py_ssize_t next_action  # for SARSA on logged data


cdef inline Py_ssize_t experience(
    Agent* agent, Planner planner, Transition seen, bint acts
) except FAILED nogil:
    """Learn from a real transition. If the agent `acts` and is not done, return its next action."""
    cdef Py_ssize_t pair = seen.state * agent.n_actions + seen.action
    cdef double target = seen.reward, before = 0.0, future = 0.0
    cdef Row row = row_at(agent, max(seen.outcome, 0), seen.mask)
    if agent.plans and planner.queue is not None:
        before = best_value(usable_row(agent, seen.state))
    count_step(agent, pair)
    cdef bint second = agent.rule == DOUBLE and draw(&agent.now.counter) >> 63
    if seen.outcome >= 0:
        if agent.rule == SARSA:
            if acts:
                seen.next_action = choose(agent, row, best_value(row))
            future = row.first[seen.next_action]
        else:
            future = future_value(agent, row, second)
        target += agent.gamma * future
    move(agent, second * agent.n_pairs + pair, target)

    if agent.plans:  # `agent` may be a copy held in registers; the planner has the original
        planner.agent.now = agent.now
        planner.digest(seen.state, pair, seen.reward, <int32_t>seen.outcome, before)
        agent.now = planner.agent.now
    if not acts or seen.outcome < 0:
        return NO_ACTION
    if agent.rule == SARSA:
        return seen.next_action
    if agent.rule != Q_LEARNING or agent.plans or seen.outcome == seen.state:
        future = best_value(row)
    return choose(agent, row, future)


cdef inline void fetch_early(
    const Agent* agent, const World* world, const Walk* walk, Py_ssize_t column
) noexcept nogil:
    """Fetch the likely slots. This needs no action, so it runs while one is still being chosen."""
    cdef const Slot* first = world.slots + walk.position * agent.n_actions * world.width + column
    cdef Py_ssize_t action
    if agent.n_actions <= FEW_ACTIONS:
        for action in range(agent.n_actions):
            prefetch(first + action * world.width)
    else:
        world.habits[walk.position] = <uint8_t>walk.action  # for `fetch_wide`


cdef inline void fetch_wide(
    const Agent* agent, const World* world, Py_ssize_t position
) noexcept nogil:
    """Choosing among many actions is too long for the processor to see past, so fetch first."""
    cdef Py_ssize_t i, row = position * agent.n_actions
    for i in range(0, min(agent.n_actions, 64), 8):
        prefetch(agent.q + row + i)
    row += world.habits[position]
    for i in range(0, min(world.width, 16) + 3, 4):
        prefetch(world.slots + row * world.width + i)
    prefetch(world.rewards + row)


cdef inline Py_ssize_t sample_step(
    Agent* agent, const World* world, const Walk* walk, double* reward
) noexcept nogil:
    cdef uint64_t word = draw(&agent.now.counter)
    cdef Py_ssize_t row = walk.position * agent.n_actions + walk.action, first, column
    if world.offsets == NULL:
        first, column = row * world.width, take(&word, world.width)
        fetch_early(agent, world, walk, column)
    else:
        prefetch(world.offsets + walk.position * agent.n_actions)
        first = world.offsets[row]
        column = take(&word, world.offsets[row + 1] - first)
    cdef const Slot* slot = world.slots + first + column
    cdef bint kept = keeps(slot, word)
    if world.rewards_by_slot:
        reward[0] = world.rewards[first + either(kept, column, slot.extra)]
    else:
        reward[0] = world.rewards[row]
    return either(kept, slot.own, slot.alias)


cdef inline void begin_episode(Agent* agent, const World* world, Walk* walk) noexcept nogil:
    cdef uint64_t word = draw(&agent.now.counter)
    cdef const Slot* slot = world.starts + take(&word, world.n_starts)
    walk.position = either(keeps(slot, word), slot.own, slot.alias)
    walk.action = act(agent, walk.position, mask_at(agent, world.masks, walk.position))


cdef inline int wander(Agent* agent, Planner planner, World* world, Walk* walk) except -1 nogil:
    cdef Transition seen
    cdef Py_ssize_t reached
    seen.next_action = NO_ACTION
    while walk.steps_left > 0:
        if walk.position < 0:
            begin_episode(agent, world, walk)
        reached = sample_step(agent, world, walk, &seen.reward)
        seen.state, seen.action = walk.position, walk.action
        walk.steps_left -= 1
        walk.gain += seen.reward
        walk.length += 1
        if reached >= 0:
            if agent.n_actions > FEW_ACTIONS and world.offsets == NULL:
                fetch_wide(agent, world, reached)
            seen.outcome, seen.mask = reached, mask_at(agent, world.masks, reached)
            walk.position, walk.action = reached, experience(agent, planner, seen, True)
            if walk.length < walk.max_length:
                continue
        else:
            seen.outcome, seen.mask = reached, NULL
            experience(agent, planner, seen, False)
        walk.gains[walk.n_ended], walk.lengths[walk.n_ended] = walk.gain, walk.length
        walk.position, walk.action, walk.gain, walk.length = -1, NO_ACTION, 0.0, 0
        walk.n_ended += 1
        if walk.n_ended == walk.max_ended:
            break
    return 0


cdef inline Py_ssize_t study(Agent* agent, Planner planner, Log log) except -1 nogil:
    """Stop at a bad row. No earlier check will do, since users can write to the log meanwhile."""
    cdef Transition seen
    cdef uint64_t state, action, following, next_action = 0, n_actions = agent.n_actions
    cdef Py_ssize_t i, ahead = log.size - LOOK_AHEAD if agent.n_pairs > CACHED_PAIRS else 0
    for i in range(log.size):
        if i < ahead:
            state = log.states[i + LOOK_AHEAD] * n_actions + log.actions[i + LOOK_AHEAD]
            prefetch(agent.q + state)
            prefetch(agent.visits + state)
            prefetch(agent.q + log.next_states[i + LOOK_AHEAD] * n_actions)
        state, action, following = log.states[i], log.actions[i], log.next_states[i]
        if agent.rule == SARSA:
            next_action = log.next_actions[i]
        seen = Transition(state, action, log.rewards[i], following, NULL, next_action)
        if state >= log.n_states or following >= log.n_states or action >= n_actions:
            return i
        if next_action >= n_actions or not fabs(seen.reward) <= log.max_reward:
            return i
        seen.mask = mask_at(agent, agent.usable, following)
        if log.terminated != NULL and log.terminated[i]:
            seen.outcome = ~seen.outcome
        experience(agent, planner, seen, False)
    return log.size
