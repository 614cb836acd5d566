# Prioritized sweeping (Sutton and Barto, 8.4). Twin: _fallback/_sweeping.py.

@cython.final
cdef class PriorityQueue:
    """A binary heap of pairs: the highest priority first, and among equals the lowest pair."""

    cdef double[::1] priorities  # for each pair, in the heap or not
    cdef double threshold  # a pair is in the heap while its priority is above this
    cdef int32_t[::1] heap  # from index 1
    cdef int32_t[::1] places  # for each pair, its index in the heap; 0 if it is not there
    cdef Py_ssize_t size

    def __init__(self, priorities, double threshold):
        self.priorities, self.threshold = priorities, threshold
        self.heap = np.zeros(len(priorities) + 1, np.int32)
        self.places = np.zeros(len(priorities), np.int32)
        for pair in np.flatnonzero(priorities > threshold):
            self.promote(pair, 0.0)

    cdef inline bint precedes(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        if self.priorities[a] == self.priorities[b]:
            return a < b
        return self.priorities[a] > self.priorities[b]

    cdef inline void put(self, Py_ssize_t place, Py_ssize_t pair) noexcept nogil:
        self.heap[place], self.places[pair] = <int32_t>pair, <int32_t>place

    cdef void promote(self, Py_ssize_t pair, double amount) noexcept nogil:
        self.priorities[pair] += amount
        if not self.priorities[pair] > self.threshold:
            return
        cdef Py_ssize_t place = self.places[pair]
        if not place:
            self.size += 1
            place = self.size
        while place > 1 and self.precedes(pair, self.heap[place // 2]):
            self.put(place, self.heap[place // 2])
            place //= 2
        self.put(place, pair)

    cdef Py_ssize_t pop(self) noexcept nogil:
        cdef Py_ssize_t top = self.heap[1], last = self.heap[self.size], place = 1, child
        self.size -= 1
        while 2 * place <= self.size:
            child = 2 * place
            child += child < self.size and self.precedes(self.heap[child + 1], self.heap[child])
            if not self.precedes(self.heap[child], last):
                break
            self.put(place, self.heap[child])
            place = child
        self.put(place, last)
        self.places[top], self.priorities[top] = 0, 0.0
        return top


cdef void sweep(Agent* agent, DynaModel model) noexcept nogil:
    """Give the most urgent pair its expected update."""
    cdef Py_ssize_t pair = model.queue.pop(), state = pair // agent.n_actions
    cdef double old_value = usable_value(agent, state), target = expected_target(agent, model, pair)
    agent.now.change = larger(agent.now.change, fabs(target - agent.q[pair]))
    agent.q[pair] = target
    promote_predecessors(agent, model, state, old_value)


cdef void prioritize(
    Agent* agent, DynaModel model, Py_ssize_t pair, double old_value
) noexcept nogil:
    """After a real step from a state that was worth `old_value` until then."""
    model.queue.promote(pair, fabs(expected_target(agent, model, pair) - agent.q[pair]))
    promote_predecessors(agent, model, pair // agent.n_actions, old_value)


cdef double expected_target(const Agent* agent, DynaModel model, Py_ssize_t pair) noexcept nogil:
    cdef const Record* record = model.record_of(pair)
    cdef double future = 0.0
    cdef Py_ssize_t i
    for i in range(record.first, record.first + record.size):
        if model.slots[i].own >= 0:
            future += model.counts[i] * usable_value(agent, model.slots[i].own)
    model.work += record.size * (agent.n_actions + 16) + 256
    return record.reward + agent.gamma * (future / record.total)


cdef void promote_predecessors(
    const Agent* agent, DynaModel model, Py_ssize_t state, double old_value
) noexcept nogil:
    """Promote each pair that leads to this state by how far its target has moved."""
    cdef double shift = agent.gamma * fabs(usable_value(agent, state) - old_value)
    cdef int32_t index = model.last_link[state] if shift > 0 else 0
    cdef const Record* record
    cdef Link link
    while index:
        link = model.links[index]
        record = model.record_of(link.pair)
        model.queue.promote(
            link.pair, shift * (model.counts[record.first + link.column] / record.total)
        )
        model.work += 64
        index = link.earlier
