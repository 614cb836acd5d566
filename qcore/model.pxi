# The Dyna model: what each state and action has led to. Twin: _fallback/_model.py.
#
# A pair's outcomes are an alias table over their counts, plus a list of recent outcomes that the
# table does not cover yet. The table is rebuilt when the list is as long as it. So a sample is
# exact and takes constant time, and so does recording, on average, however many outcomes there are.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np


cdef struct Record:
    double reward  # the mean, or the last
    int64_t total  # outcomes counted, recent ones included
    uint32_t first  # where its block starts in the pool; a block has room_for(size) slots
    int32_t size  # distinct outcomes in the alias table
    int32_t n_recent  # fewer than `size`; they lie in the slots' `extra`
    int32_t pair


# One way into a state, for prioritized sweeping.
cdef struct Link:
    int32_t pair
    int32_t column  # of that pair's block
    int32_t earlier  # the previous link into the same state; 0 if there is none


cdef inline Py_ssize_t room_for(Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t room = size > 0
    while room < size:
        room *= 2
    return room


@cython.final
cdef class Model:
    cdef Py_ssize_t n_states, n_actions
    cdef bint keeps_last  # forget all but the last outcome
    cdef bint linked  # keep counts current, and links into each state
    cdef dict arrays  # owns all that the pointers below point to

    cdef Py_ssize_t n_visited
    cdef int32_t* ranks  # for each state, 1 + its place among the visited; 0 if unvisited
    cdef int32_t* n_taken  # for each visited state, how many records it has
    cdef Record* records  # room for n_actions for each visited state, in the order first taken
    cdef int32_t* places  # for each pair, 1 + the index of its record; 0 if it has none

    cdef Py_ssize_t used, capacity  # of the pool
    cdef Slot* slots
    cdef double* counts  # one for each slot

    cdef int32_t n_links
    cdef Link* links  # from index 1
    cdef int32_t* last_link  # for each state

    cdef int32_t* columns  # scratch, indexed by outcome: 1 + its column; otherwise all 0
    cdef double* scaled  # scratch for fill_aliases
    cdef int32_t* stacks

    def __init__(self, Py_ssize_t n_states, Py_ssize_t n_actions, bint keeps_last, bint linked):
        self.n_states, self.n_actions = n_states, n_actions
        self.keeps_last, self.linked = keeps_last, linked
        self.arrays = {}
        self.ranks = <int32_t*>self.allocate("ranks", n_states * 4)
        self.n_taken = <int32_t*>self.allocate("n_taken", n_states * 4)
        self.records = <Record*>self.allocate("records", n_states * n_actions * sizeof(Record))
        self.places = <int32_t*>self.allocate("places", n_states * n_actions * 4)
        self.last_link = <int32_t*>self.allocate("last_link", n_states * 4)
        self.columns = <int32_t*>self.allocate("columns", 2 * n_states * 4) + n_states
        self.scaled = <double*>self.allocate("scaled", 2 * n_states * 8)
        self.stacks = <int32_t*>self.allocate("stacks", 2 * n_states * 4)

    cdef void* allocate(self, name, Py_ssize_t n_bytes, void* old=NULL, size_t kept=0) except NULL:
        """Zeros from a cache line on. NumPy's cost nothing until touched, and get huge pages."""
        array = np.zeros(n_bytes + 64, np.uint8)
        cdef uint8_t* start = <uint8_t*>address(array, n_bytes + 64)
        start += 64 - <size_t>start % 64
        if kept:
            memcpy(start, old, kept)
        self.arrays[name] = array
        return start

    cdef int reserve(self, Py_ssize_t n_slots) except -1 nogil:
        cdef Py_ssize_t room = 2 * (self.used + n_slots) + 1024
        if self.used + n_slots < self.capacity:
            return 0
        with gil:
            if room >= 2**31:
                raise MemoryError("the model is full: it has seen too many distinct transitions")
            self.slots = <Slot*>self.allocate(
                "slots", room * sizeof(Slot), self.slots, self.used * sizeof(Slot)
            )
            self.counts = <double*>self.allocate("counts", room * 8, self.counts, self.used * 8)
            if self.linked:
                self.links = <Link*>self.allocate(
                    "links", room * sizeof(Link), self.links, self.capacity * sizeof(Link)
                )
            self.capacity = room
        return 0

    cdef inline Record* record_of(self, Py_ssize_t pair) noexcept nogil:
        return &self.records[self.places[pair] - 1]

    cdef Record* add_record(self, Py_ssize_t pair, Py_ssize_t room) noexcept nogil:
        cdef Py_ssize_t state = pair // self.n_actions
        if not self.ranks[state]:
            self.n_visited += 1
            self.ranks[state] = <int32_t>self.n_visited
        cdef Py_ssize_t rank = self.ranks[state] - 1
        self.n_taken[rank] += 1
        self.places[pair] = <int32_t>(rank * self.n_actions + self.n_taken[rank])
        self.record_of(pair)[0] = Record(0.0, 0, <uint32_t>self.used, 0, 0, <int32_t>pair)
        self.used += room
        return self.record_of(pair)

    cdef void add_outcome(self, Record* record, int32_t outcome) noexcept nogil:
        self.slots[record.first + record.size] = Slot(0, outcome, outcome, 0)
        if self.linked and outcome >= 0:
            self.n_links += 1
            self.links[self.n_links] = Link(record.pair, record.size, self.last_link[outcome])
            self.last_link[outcome] = self.n_links
        record.size += 1

    cdef int imagine(self, Py_ssize_t pair) except -1 nogil:
        """Until it is tried, let an action lead back to its own state with no reward."""
        self.reserve(1)
        if not self.places[pair]:
            self.add_outcome(self.add_record(pair, 1), <int32_t>(pair // self.n_actions))
        return 0

    cdef int observe(self, Py_ssize_t pair, double reward, int32_t outcome) except -1 nogil:
        if not self.places[pair]:
            self.reserve(1)
            self.add_outcome(self.add_record(pair, 1), outcome)
        cdef Record* record = self.record_of(pair)
        cdef Py_ssize_t column
        self.reserve(4 * record.size)
        if self.keeps_last or record.total == 0:
            record.reward, record.total = reward, 1
            if not self.linked:
                self.slots[record.first] = Slot(0, outcome, outcome, 0)
                self.counts[record.first] = 1.0
                return 0
            for column in range(record.size):  # links point at columns, so those must stay
                self.counts[record.first + column] = 0.0
        else:
            record.total += 1
            record.reward += (reward - record.reward) / record.total
        self.slots[record.first + record.n_recent].extra = outcome
        record.n_recent += 1
        if self.linked or record.n_recent == record.size:
            self.absorb(record)
        return 0

    cdef void absorb(self, Record* record) noexcept nogil:
        """Count the recent outcomes into the alias table."""
        cdef Py_ssize_t i, first = record.first
        cdef int32_t outcome
        for i in range(record.size):
            self.columns[self.slots[first + i].own] = <int32_t>(i + 1)
        for i in range(record.n_recent):
            outcome = self.slots[first + i].extra
            if not self.columns[outcome]:
                if record.size == room_for(record.size):
                    self.enlarge(record)
                self.add_outcome(record, outcome)
                self.columns[outcome] = record.size
            self.counts[record.first + self.columns[outcome] - 1] += 1.0
        for i in range(record.size):
            self.columns[self.slots[record.first + i].own] = 0
        record.n_recent = 0
        self.tabulate(record)

    cdef void enlarge(self, Record* record) noexcept nogil:
        memcpy(self.slots + self.used, self.slots + record.first, record.size * sizeof(Slot))
        memcpy(self.counts + self.used, self.counts + record.first, record.size * 8)
        record.first = <uint32_t>self.used
        self.used += 2 * record.size

    cdef void tabulate(self, Record* record) noexcept nogil:
        cdef Py_ssize_t first = record.first
        fill_aliases(self.slots + first, self.counts + first, record.size, self.scaled, self.stacks)

    def is_empty(self):
        return self.n_visited == 0

    def dump(self):
        """The arrays that `load` takes, with the records in the order in which they are sampled."""
        cdef Py_ssize_t rank, i, j, n = 0, n_outcomes = 0, n_recent = 0
        cdef Record record
        for rank in range(self.n_visited):
            n += self.n_taken[rank]
        cdef int64_t[:, ::1] heads = np.empty((n, 3), np.int64)
        cdef double[::1] rewards = np.empty(n), counts = np.empty(self.used)
        cdef int32_t[::1] outcomes = np.empty(self.used, np.int32)
        cdef int32_t[::1] recent = np.empty(self.used, np.int32)
        n = 0
        for rank in range(self.n_visited):
            for i in range(self.n_taken[rank]):
                record = self.records[rank * self.n_actions + i]
                heads[n, 0], heads[n, 1], heads[n, 2] = record.pair, record.size, record.n_recent
                rewards[n] = record.reward
                for j in range(record.size):
                    outcomes[n_outcomes + j] = self.slots[record.first + j].own
                    counts[n_outcomes + j] = self.counts[record.first + j]
                for j in range(record.n_recent):
                    recent[n_recent + j] = self.slots[record.first + j].extra
                n += 1
                n_outcomes, n_recent = n_outcomes + record.size, n_recent + record.n_recent
        return (
            np.asarray(heads),
            np.asarray(rewards),
            np.asarray(outcomes)[:n_outcomes],
            np.asarray(counts)[:n_outcomes],
            np.asarray(recent)[:n_recent],
        )

    def load(
        self,
        const int64_t[:, ::1] heads,
        const double[::1] rewards,
        const int32_t[::1] outcomes,
        const double[::1] counts,
        const int32_t[::1] recent,
    ):
        """Fill an empty model from checked arrays."""
        cdef Py_ssize_t n, j, n_outcomes = 0, n_recent = 0
        cdef Record* record
        self.reserve(2 * outcomes.shape[0])
        for n in range(heads.shape[0]):
            record = self.add_record(heads[n, 0], room_for(heads[n, 1]))
            record.reward, record.n_recent = rewards[n], <int32_t>heads[n, 2]
            record.total = record.n_recent
            for j in range(heads[n, 1]):
                self.add_outcome(record, outcomes[n_outcomes + j])
                self.counts[record.first + j] = counts[n_outcomes + j]
                record.total += <int64_t>counts[n_outcomes + j]
            self.tabulate(record)
            for j in range(record.n_recent):
                self.slots[record.first + j].extra = recent[n_recent + j]
            n_outcomes, n_recent = n_outcomes + record.size, n_recent + record.n_recent


# A sample of the model on its way through the stages of planning.
cdef struct Sample:
    uint64_t word  # what is left of its random word
    const Record* record
    const Slot* slot
    int32_t outcome
    bint recent
    bint second  # which table DOUBLE updates


cdef inline void pick_record(Sample* sample, Model model, Agent* agent) noexcept nogil:
    sample.word = draw(&agent.now.counter)
    if agent.rule == DOUBLE:
        sample.second = take(&sample.word, 2)
    cdef Py_ssize_t rank = take(&sample.word, model.n_visited)
    sample.record = model.records + rank * agent.n_actions + take(&sample.word, model.n_taken[rank])


cdef inline void pick_slot(Sample* sample, Model model) noexcept nogil:
    cdef const Record* record = sample.record
    cdef Py_ssize_t nth = take(&sample.word, record.total), column = take(&sample.word, record.size)
    sample.recent = nth < record.n_recent
    sample.slot = model.slots + record.first + either(sample.recent, nth, column)


cdef inline void pick_outcome(Sample* sample) noexcept nogil:
    cdef const Slot* slot = sample.slot
    cdef int64_t tabulated = either(keeps(slot, sample.word), slot.own, slot.alias)
    sample.outcome = <int32_t>either(sample.recent, slot.extra, tabulated)
