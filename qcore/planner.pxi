# Simulated updates: Dyna-Q, Dyna-Q+ and prioritized sweeping. Twin: _fallback/_planner.py.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t

import numpy as np


cdef enum:
    BATCH = 64  # samples whose memory is fetched together
    CACHED_SLOTS = 65536  # a model with no more slots than this gains nothing from that
    WORK_BETWEEN_SIGNALS = 8388608  # in units of about one Q value read


cdef inline void specialise(Agent* agent, Py_ssize_t n_actions) noexcept nogil:
    """Restate what holds for plain Q-learning as constants, which the compiler then folds in."""
    agent.n_actions, agent.rule, agent.usable, agent.plans = n_actions, Q_LEARNING, NULL, False


cdef inline bint is_plain(const Agent* agent) noexcept nogil:
    return agent.rule == Q_LEARNING and agent.usable == NULL


cdef inline Row usable_row(const Agent* agent, Py_ssize_t state) noexcept nogil:
    return row_at(agent, state, mask_at(agent, agent.usable, state))


@cython.final
cdef class Queue:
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


@cython.final
cdef class Planner:
    cdef Agent* agent  # the engine's
    cdef Model model
    cdef Queue queue  # None unless sweeping is prioritized
    cdef int64_t planning_steps
    cdef double bonus
    cdef int64_t* tried_at  # for each pair, the real step that last took it; NULL with no bonus
    cdef int64_t work  # done since signals were last checked

    cdef int digest(
        self, Py_ssize_t state, Py_ssize_t pair, double reward, int32_t outcome, double before
    ) except -1 nogil:
        """Record a real transition, then plan. `before` is what its state was worth until then."""
        cdef Py_ssize_t other, n_actions = self.agent.n_actions
        if self.tried_at != NULL:
            self.tried_at[pair] = self.agent.now.steps
            if not self.model.ranks[state]:
                for other in range(state * n_actions, (state + 1) * n_actions):
                    if self.agent.usable == NULL or self.agent.usable[other]:
                        self.model.imagine(other)
        self.model.observe(pair, reward, outcome)
        if self.queue is not None:
            self.queue.promote(pair, fabs(self.backup(pair) - self.agent.q[pair]))
            self.alert(state, before)
        return self.plan(self.planning_steps)

    cdef int plan(self, int64_t n) except -1 nogil:
        cdef Py_ssize_t count
        while True:
            if self.work >= WORK_BETWEEN_SIGNALS:
                self.work = 0
                with gil:
                    PyErr_CheckSignals()
            if n == 0 or (self.queue is not None and self.queue.size == 0):
                return 0
            if self.queue is None:
                count = min(n, BATCH)
                self.replay(count)
                self.work += count * (self.agent.n_actions + 16)
                n -= count
            else:
                self.sweep()
                n -= 1

    cdef void replay(self, Py_ssize_t count) noexcept nogil:
        cdef Agent agent = self.agent[0]
        if not is_plain(&agent) or self.tried_at != NULL or agent.n_actions > FEW_ACTIONS:
            self.replay_as(&agent, count, self.tried_at)
        elif agent.n_actions == 4:
            specialise(&agent, 4)
            self.replay_as(&agent, count, NULL)
        elif agent.n_actions == 3:
            specialise(&agent, 3)
            self.replay_as(&agent, count, NULL)
        else:
            specialise(&agent, agent.n_actions)
            self.replay_as(&agent, count, NULL)
        self.agent.now = agent.now

    cdef inline void replay_as(
        self, Agent* agent, Py_ssize_t count, const int64_t* tried_at
    ) noexcept nogil:
        """No sample depends on Q, so each stage can fetch for a whole batch what the next reads."""
        cdef Sample[BATCH] samples
        cdef Sample sample
        cdef Py_ssize_t i
        if self.model.used <= CACHED_SLOTS:
            for i in range(count):
                pick_record(&sample, self.model, agent)
                pick_slot(&sample, self.model)
                pick_outcome(&sample)
                self.update(agent, &sample, tried_at)
            return
        for i in range(count):
            pick_record(&samples[i], self.model, agent)
            prefetch(samples[i].record)
        for i in range(count):
            pick_slot(&samples[i], self.model)
            prefetch(samples[i].slot)
            prefetch(agent.q + samples[i].record.pair)
        for i in range(count):
            pick_outcome(&samples[i])
            prefetch(agent.q + max(samples[i].outcome, 0) * agent.n_actions)
        for i in range(count):
            self.update(agent, &samples[i], tried_at)

    cdef inline void update(
        self, Agent* agent, const Sample* sample, const int64_t* tried_at
    ) noexcept nogil:
        cdef Py_ssize_t pair = sample.record.pair
        cdef bint second = agent.rule == DOUBLE and sample.second
        cdef double target = sample.record.reward
        if tried_at != NULL:
            target += self.bonus * sqrt(<double>(agent.now.steps - tried_at[pair]))
        if sample.outcome >= 0:
            target += agent.gamma * future_value(agent, usable_row(agent, sample.outcome), second)
        move(agent, second * agent.n_pairs + pair, target)

    cdef void sweep(self) noexcept nogil:
        """Give the most urgent pair its full backup."""
        cdef Agent* agent = self.agent
        cdef Py_ssize_t pair = self.queue.pop(), state = pair // agent.n_actions
        cdef double before = best_value(usable_row(agent, state)), target = self.backup(pair)
        agent.now.change = larger(agent.now.change, fabs(target - agent.q[pair]))
        agent.q[pair] = target
        self.alert(state, before)

    cdef double backup(self, Py_ssize_t pair) noexcept nogil:
        cdef const Record* record = self.model.record_of(pair)
        cdef double future = 0.0
        cdef Py_ssize_t i, outcome
        for i in range(record.first, record.first + record.size):
            outcome = self.model.slots[i].own
            if outcome >= 0:
                future += self.model.counts[i] * best_value(usable_row(self.agent, outcome))
        self.work += record.size * (self.agent.n_actions + 16) + 256
        return record.reward + self.agent.gamma * (future / record.total)

    cdef void alert(self, Py_ssize_t state, double before) noexcept nogil:
        """Promote each pair that leads to this state by how far its backup has moved."""
        cdef double after = best_value(usable_row(self.agent, state))
        cdef double shift = self.agent.gamma * fabs(after - before)
        cdef int32_t index = self.model.last_link[state] if shift > 0 else 0
        cdef const Record* record
        cdef Link link
        while index:
            link = self.model.links[index]
            record = self.model.record_of(link.pair)
            self.queue.promote(
                link.pair, shift * (self.model.counts[record.first + link.column] / record.total)
            )
            self.work += 64
            index = link.earlier
