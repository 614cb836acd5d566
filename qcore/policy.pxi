# The best value in a state, and the epsilon-greedy choice. Twin: _fallback/_agent.py.
#
# A mask is a state's row of 0 or 1 for each action, with at least one 1; NULL allows all.
# Users can write anything to Q, so no index here relies on its values being numbers.

from libc.math cimport INFINITY


cdef extern from "intrinsics.h" nogil:
    ctypedef struct Lanes "dq_lanes":
        pass
    Lanes lanes_of "dq_lanes_of"(double a, double b)
    Lanes lanes_at "dq_lanes_at"(const double* address)
    Lanes lanes_max "dq_lanes_max"(Lanes x, Lanes y)
    double top "dq_top"(Lanes x)
    uint64_t reach "dq_reach"(Lanes x, double level)
    int lowest_bit "dq_lowest_bit"(uint64_t bits)


cdef enum:
    FEW_ACTIONS = 4  # loops over this many or fewer are unrolled


# A state's action values: `first`, plus `second` unless that is NULL, under a mask.
cdef struct Row:
    const double* first
    const double* second
    const uint8_t* mask
    Py_ssize_t size


cdef double[2] MASK_PENALTY = [-INFINITY, 0.0]


cdef inline const uint8_t* mask_at(
    const Agent* agent, const uint8_t* masks, Py_ssize_t state
) noexcept nogil:
    return masks + state * agent.n_actions if masks != NULL else NULL


cdef inline Row row_at(const Agent* agent, Py_ssize_t state, const uint8_t* mask) noexcept nogil:
    cdef Row row = Row(agent.q + state * agent.n_actions, NULL, mask, agent.n_actions)
    if agent.rule == DOUBLE:
        row.second = row.first + agent.n_pairs
    return row


cdef inline Row usable_row(const Agent* agent, Py_ssize_t state) noexcept nogil:
    return row_at(agent, state, mask_at(agent, agent.usable, state))


cdef inline bint offers(Row row, Py_ssize_t action) noexcept nogil:
    return row.mask == NULL or row.mask[action] != 0


cdef inline bint offers_any(Row row) noexcept nogil:
    cdef Py_ssize_t action
    cdef bint found = row.mask == NULL
    for action in range(0 if found else row.size):
        found |= row.mask[action]
    return found


cdef inline double value_of(Row row, Py_ssize_t action) noexcept nogil:
    cdef double value = row.first[action]
    if row.second != NULL:
        value += row.second[action]
    return value + MASK_PENALTY[row.mask[action] & 1] if row.mask != NULL else value


cdef inline Lanes two_values(Row row, Py_ssize_t action) noexcept nogil:
    if row.mask == NULL and row.second == NULL:
        return lanes_at(row.first + action)
    return lanes_of(value_of(row, action), value_of(row, action + 1))


cdef inline double best_value(Row row) noexcept nogil:
    cdef double best = value_of(row, 0)
    cdef Py_ssize_t action
    if row.size <= FEW_ACTIONS:
        for action in range(1, row.size):
            best = larger(best, value_of(row, action))
        return best
    cdef Lanes x = two_values(row, row.size - 4), y = two_values(row, row.size - 2)
    for action in range(0, row.size - 4, 4):
        x, y = lanes_max(x, two_values(row, action)), lanes_max(y, two_values(row, action + 2))
    x = lanes_max(x, y)
    return top(x)


cdef inline Py_ssize_t first_best(Row row) noexcept nogil:
    cdef double best = best_value(row)
    cdef Py_ssize_t action, found = 0
    for action in range(row.size - 1, -1, -1):
        found = either(value_of(row, action) >= best, action, found)
    return found


cdef inline double mean_value(Row row) noexcept nogil:
    cdef double total = 0.0
    cdef Py_ssize_t action, count = 0
    for action in range(row.size):
        total += row.first[action] * offers(row, action)
        count += offers(row, action)
    return total / count


cdef inline bint reaches(Row row, Py_ssize_t action, double level) noexcept nogil:
    return offers(row, action) & (value_of(row, action) >= level)


cdef inline Py_ssize_t sole_best(Row row, double best) noexcept nogil:
    """A short cut: the only action worth `best`, or -1 if that is not quick to tell."""
    cdef Py_ssize_t action, count = 0, only = 0
    if row.size <= FEW_ACTIONS:
        for action in range(row.size):
            count += value_of(row, action) >= best
            only += action * (value_of(row, action) >= best)
        return only if count == 1 and offers(row, only) else -1
    if row.size > 64:
        return -1
    cdef uint64_t found = reach(two_values(row, row.size - 2), best) << (row.size - 2)
    for action in range(0, row.size - 2, 2):
        found |= reach(two_values(row, action), best) << action
    if found == 0 or found & (found - 1) or not offers(row, lowest_bit(found)):
        return -1
    return lowest_bit(found)


cdef inline Py_ssize_t epsilon_greedy(Agent* agent, Row row, double best) noexcept nogil:
    """A word's upper half decides whether to explore; its lower half picks."""
    cdef uint64_t word = draw(&agent.now.counter), pick = word << 32
    cdef Py_ssize_t action, count = 0
    if <double><int64_t>(word >> 32) >= agent.now.epsilon * 4294967296.0:
        action = sole_best(row, best)
        if action >= 0:
            return action
        for action in range(row.size):
            agent.ties[count] = <int32_t>action
            count += reaches(row, action, best)
        if count:
            return agent.ties[take(&pick, count)]
    if row.mask == NULL:
        return take(&pick, row.size)
    for action in range(row.size):
        agent.ties[count] = <int32_t>action
        count += offers(row, action)
    return agent.ties[take(&pick, count)]


cdef inline Py_ssize_t first_action(
    Agent* agent, Py_ssize_t state, const uint8_t* mask
) noexcept nogil:
    """The first action of an episode, which owes nothing to earlier steps."""
    cdef Row row = row_at(agent, state, mask)
    agent.now.trace_state = -1
    return epsilon_greedy(agent, row, best_value(row))


cdef inline double usable_value(const Agent* agent, Py_ssize_t state) noexcept nogil:
    return best_value(usable_row(agent, state))
