# The Dyna model: what each state and action has led to. Twin: _fallback/_model.py.
#
# A pair's outcomes are an alias table over their counts, plus a list of recent outcomes that the
# table does not cover yet. The table is rebuilt when the list is as long as it. So a sample is
# exact and takes constant time, and so does recording, on average, however many outcomes there are.

cimport cython
from libc.string cimport memcpy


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


cdef spans(firsts, sizes):
    """The indices from each first on, one run after another."""
    return np.repeat(firsts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())


@cython.final
cdef class DynaModel:
    cdef Py_ssize_t n_actions
    cdef bint keeps_last  # forget all but the last outcome
    cdef bint linked  # keep counts current, and links into each state
    cdef PriorityQueue queue  # None unless sweeping is prioritized
    cdef int64_t work  # done in planning since signals were last checked
    cdef list owned, pool  # what the pointers below point to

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

    def __init__(self, settings, priorities):
        cdef Py_ssize_t n_states = settings.n_states, n_actions = settings.n_actions
        self.n_actions, self.keeps_last = n_actions, settings.model == "last"
        if settings.prioritized:
            self.queue, self.linked = PriorityQueue(priorities, settings.priority_threshold), True
        self.owned = []
        self.ranks = <int32_t*>zeros(self.owned, n_states * 4)
        self.n_taken = <int32_t*>zeros(self.owned, n_states * 4)
        self.records = <Record*>zeros(self.owned, n_states * n_actions * sizeof(Record))
        self.places = <int32_t*>zeros(self.owned, n_states * n_actions * 4)
        self.last_link = <int32_t*>zeros(self.owned, n_states * 4)
        self.columns = <int32_t*>zeros(self.owned, 2 * n_states * 4) + n_states
        self.scaled = <double*>zeros(self.owned, 2 * n_states * 8)
        self.stacks = <int32_t*>zeros(self.owned, 2 * n_states * 4)

    cdef int reserve(self, Py_ssize_t n_slots) except -1 nogil:
        cdef Py_ssize_t room = 2 * (self.used + n_slots) + 1024
        if self.used + n_slots < self.capacity:
            return 0
        with gil:
            if room >= 2**31:
                raise MemoryError("the model is full: it has seen too many distinct transitions")
            self.move_pool(room)
        return 0

    cdef move_pool(self, Py_ssize_t room):
        pool = []
        slots, counts = zeros(pool, room * sizeof(Slot)), zeros(pool, room * 8)
        links = zeros(pool, room * sizeof(Link) if self.linked else 0)
        if self.used:
            memcpy(slots, self.slots, self.used * sizeof(Slot))
            memcpy(counts, self.counts, self.used * 8)
            memcpy(links, self.links, self.capacity * sizeof(Link) if self.linked else 0)
        self.slots, self.counts, self.links = <Slot*>slots, <double*>counts, <Link*>links
        self.pool, self.capacity = pool, room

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

    cdef int add_untried(self, Py_ssize_t state, const uint8_t* mask) except -1 nogil:
        """In a new state, let each action lead back there with no reward until it is tried."""
        cdef Py_ssize_t action
        for action in range(0 if self.ranks[state] else self.n_actions):
            if mask == NULL or mask[action]:
                self.reserve(1)
                self.add_outcome(self.add_record(state * self.n_actions + action, 1), state)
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
            self.count_recent(record)
        return 0

    cdef void count_recent(self, Record* record) noexcept nogil:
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
        self.reserve(0)
        records = np.asarray(<Record[:max(self.n_visited, 1) * self.n_actions]>self.records)
        records = records[records["size"] > 0]
        slots = np.asarray(<Slot[:self.capacity]>self.slots)
        counts = np.asarray(<double[:self.capacity]>self.counts)
        heads = np.stack([records["pair"], records["size"], records["n_recent"]], 1, dtype=np.int64)
        counted, recent = spans(records["first"], heads[:, 1]), spans(records["first"], heads[:, 2])
        rewards = records["reward"].copy()
        return heads, rewards, slots["own"][counted], counts[counted], slots["extra"][recent]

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
    int table  # the one that DOUBLE updates


cdef inline void sample_pair(Sample* sample, DynaModel model, Agent* agent) noexcept nogil:
    sample.word = draw(&agent.now.counter)
    sample.table = take(&sample.word, 2) if agent.rule == DOUBLE else 0
    cdef Py_ssize_t rank = take(&sample.word, model.n_visited)
    sample.record = model.records + rank * agent.n_actions + take(&sample.word, model.n_taken[rank])


cdef inline void sample_slot(Sample* sample, DynaModel model) noexcept nogil:
    cdef const Record* record = sample.record
    cdef Py_ssize_t nth = take(&sample.word, record.total), column = take(&sample.word, record.size)
    sample.recent = nth < record.n_recent
    sample.slot = model.slots + record.first + either(sample.recent, nth, column)


cdef inline void sample_outcome(Sample* sample) noexcept nogil:
    cdef const Slot* slot = sample.slot
    cdef int64_t tabulated = either(keeps(slot, sample.word), slot.own, slot.alias)
    sample.outcome = <int32_t>either(sample.recent, slot.extra, tabulated)
