# What Python and compiled hosts call. Twin: _fallback/_qcore.py.
#
# dynaq.rl checks the arguments of all but `start` and `step`, and calls those others inside
# `with engine.claim():`, so that threads take turns.

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.math cimport NAN

from _qcore cimport CAPSULE_NAME, Learner, open_capsule


cdef object TRUE = np.True_, FALSE = np.False_, INT64 = np.int64, INT32 = np.int32


cdef inline int64_t index_of(value) except? -1:
    """`value` if it is plainly an integer from 0 up, and otherwise REFUSED."""
    cdef int overflow
    if type(value) is not int and type(value) is not INT64 and type(value) is not INT32:
        return REFUSED
    cdef int64_t index = PyLong_AsLongLongAndOverflow(value, &overflow)
    return index if index >= 0 else REFUSED


@cython.final
cdef class Engine:
    """Learns into a dynaq.rl.settings.LearnerArrays."""

    cdef Agent agent
    cdef readonly DynaModel model
    cdef list owned  # what the pointers point to
    cdef readonly object usable_table
    cdef const uint8_t* allowed  # the masks that always hold; NULL if there are none
    cdef uint8_t* offered  # the mask of the choice in hand
    cdef uint8_t* last_actions
    cdef Py_ssize_t state, action  # of the episode that `start` began; -1 if there is none
    cdef Episode episode  # the one that `train` left open
    cdef Learner calls
    cdef bint busy

    def __init__(self, settings, arrays):
        cdef Agent* agent = &self.agent
        agent.n_states, agent.n_actions = settings.shape
        agent.n_pairs = agent.n_states * agent.n_actions
        agent.rule, agent.gamma = settings.rule_number, settings.gamma
        agent.alpha, agent.epsilon = settings.alpha_rate._asdict(), settings.epsilon_rate._asdict()
        agent.sweeps = settings.prioritized
        agent.planning_steps, agent.bonus = settings.planning_steps, settings.exploration_bonus
        self.owned = list(arrays)
        agent.q = <double*>address(arrays.q, settings.n_tables * agent.n_pairs * 8)
        agent.clocks = <double*>address(arrays.clocks, settings.n_tables * agent.n_pairs * 8)
        agent.visits = <int64_t*>address(arrays.visits, agent.n_pairs * 8)
        agent.tried_at = <int64_t*>address(arrays.tried_at, agent.n_pairs * 8)
        agent.ties = <int32_t*>zeros(self.owned, agent.n_actions * 4)
        self.allowed = <uint8_t*>address(arrays.allowed, agent.n_pairs)
        self.offered = <uint8_t*>zeros(self.owned, agent.n_actions)
        self.last_actions = <uint8_t*>zeros(self.owned, agent.n_states)
        self.model = DynaModel(settings, arrays.priorities) if settings.has_model else None
        self.calls = Learner(<void*>self, start_for_host, step_for_host)

    def claim(self):
        return self

    cpdef __enter__(self):
        if self.busy:
            raise RuntimeError(
                "this learner is busy in another thread; give each thread its own learner"
            )
        self.busy = True

    def __exit__(self, *_):
        self.busy = False

    def capsule(self):
        capsule = PyCapsule_New(&self.calls, CAPSULE_NAME, release_engine)
        Py_INCREF(self)
        return capsule

    def use_masks(self, usable):
        self.agent.usable = <uint8_t*>address(usable, self.agent.n_pairs)
        self.usable_table = usable

    def tell(self):
        """The scalars, in the order of dynaq.rl.settings.Cursor."""
        cdef Progress now = self.agent.now
        cdef Episode left = self.episode
        episodes = self.state, self.action, left.state, left.action, left.total, left.length
        return now.counter, now.steps, now.epsilon_clock, *episodes

    def seek(self, cursor):
        cdef double epsilon = rate_at(&self.agent.epsilon, cursor.epsilon_clock)
        self.agent.now = Progress(cursor.counter, cursor.steps, cursor.epsilon_clock, epsilon, 0.0)
        self.state, self.action = cursor.state, cursor.action
        self.episode = Episode(cursor.position, cursor.next_action, cursor.gain, cursor.length)

    @property
    def epsilon(self):
        return self.agent.now.epsilon

    def take_change(self):
        """The largest update since the last call."""
        change, self.agent.now.change = self.agent.now.change, 0.0
        return change

    cdef inline int offer(self, Py_ssize_t state, const uint8_t* given) except -1 nogil:
        """Fill `offered` with what both masks allow, and say whether that is anything.

        Planning remembers a given mask, along with the actions that were ever taken in the state.
        """
        cdef Py_ssize_t action, n_actions = self.agent.n_actions, first = state * n_actions
        cdef bint found = False
        for action in range(n_actions):
            self.offered[action] = (
                (given == NULL or given[action] != 0)
                & (self.allowed == NULL or self.allowed[first + action] != 0)
            )
            found |= self.offered[action]
        if found and given != NULL:
            if self.agent.usable == NULL:
                with gil:
                    self.use_masks(np.ones((self.agent.n_states, n_actions), bool))
            for action in range(n_actions):
                self.agent.usable[first + action] = (
                    self.offered[action] | (self.agent.visits[first + action] > 0)
                )
        return found

    cdef int64_t begin(self, int64_t state, const uint8_t* given) except FAILED nogil:
        if not 0 <= state < self.agent.n_states or not self.offer(state, given):
            return REFUSED
        self.state, self.action = state, act(&self.agent, state, self.offered)
        return self.action

    cdef inline int64_t advance(
        self, int64_t state, double reward, bint ends, int64_t taken, const uint8_t* given
    ) except FAILED nogil:
        cdef Py_ssize_t action = self.action if taken == NO_ACTION else taken
        cdef Transition seen = Transition(self.state, action, reward, state, ends, NULL, NO_ACTION)
        if (
            self.state < 0
            or not 0 <= action < self.agent.n_actions
            or not 0 <= state < self.agent.n_states
            or not fabs(reward) <= MAX_REWARD
            or (self.allowed and not self.allowed[self.state * self.agent.n_actions + action])
        ):
            return REFUSED
        if (given or self.allowed) and not ends:
            if not self.offer(state, given):
                return REFUSED
            seen.mask = self.offered
        self.state, self.action = -1, NO_ACTION  # Ctrl-C in planning leaves no episode open
        self.action = real_step(&self.agent, self.model, seen, True)
        self.state = -1 if ends else state
        return self.action

    def start(self, int64_t state, bytes mask):
        """Return NotImplemented, having changed nothing, if no action is allowed."""
        with self:
            action = self.begin(state, NULL if mask is None else <uint8_t*>mask)
            return NotImplemented if action == REFUSED else action

    def step(self, next_state, reward, terminated, taken, bytes mask):
        """Return NotImplemented, having changed nothing, unless all is plainly in order."""
        cdef bint ends = terminated is True or terminated is TRUE
        cdef const uint8_t* given = NULL if mask is None else <uint8_t*>mask
        cdef int64_t state = index_of(next_state)
        cdef int64_t action = NO_ACTION if taken is None else index_of(taken)
        cdef double amount = NAN
        if isinstance(reward, float) or type(reward) is int and reward.bit_length() <= 53:
            amount = reward
        if not (ends or terminated is False or terminated is FALSE):
            return NotImplemented
        self.__enter__()
        try:
            if self.agent.planning_steps >= 1000:  # long enough to let other threads run
                with nogil:
                    action = self.advance(state, amount, ends, action, given)
            else:
                action = self.advance(state, amount, ends, action, given)
        finally:
            self.busy = False
        return NotImplemented if action == REFUSED else None if ends else action

    def plan(self, int64_t n):
        with nogil:
            plan(&self.agent, self.model, n)

    def train(self, sampler, masks, int64_t steps, int64_t max_length, returns, lengths):
        """Stop after `steps`, or once `returns` is full. Return steps taken and episodes ended."""
        cdef Py_ssize_t n_pairs = self.agent.n_pairs, n_slots = len(sampler.slots)
        cdef Py_ssize_t room = len(returns), n_starts = len(sampler.starts)
        cdef Stretch stretch = Stretch(steps, max_length, 0, room, NULL, NULL)
        stretch.returns = <double*>address(returns, room * 8)
        stretch.lengths = <int64_t*>address(lengths, room * 8)
        cdef Rollout mdp = Rollout(
            self.episode,
            stretch,
            <Slot*>address(sampler.slots, n_slots * sizeof(Slot)),
            <int64_t*>address(sampler.offsets, (n_pairs + 1) * 8),
            sampler.width,
            <double*>address(sampler.rewards, 8 * (n_slots if sampler.by_slot else n_pairs)),
            sampler.by_slot,
            <Slot*>address(sampler.starts, n_starts * sizeof(Slot)),
            n_starts,
            <uint8_t*>address(masks, n_pairs),
            self.last_actions,
        )
        with nogil:
            run_specialised(&self.agent, self.model, &mdp)
        self.episode = mdp.episode
        return steps - mdp.stretch.steps_left, mdp.stretch.n_ended

    def learn(self, states, actions, rewards, next_states, terminated, next_actions):
        """Return how many rows were applied."""
        cdef Py_ssize_t size = len(states)
        cdef Log log = Log(
            <uint64_t*>address(states, size * 8),
            <uint64_t*>address(actions, size * 8),
            <double*>address(rewards, size * 8),
            <uint64_t*>address(next_states, size * 8),
            <uint8_t*>address(terminated, size),
            <uint64_t*>address(next_actions, size * 8),
            size,
        )
        with nogil:
            run_specialised(&self.agent, self.model, &log)
        return log.size


cdef int64_t start_for_host(void* engine, int64_t state, const uint8_t* allowed) except -2 nogil:
    cdef int64_t action = (<Engine>engine).begin(state, allowed)
    if action == REFUSED:
        with gil:
            raise ValueError(f"start refused state {state}: it must exist and allow an action")
    return action


cdef int64_t step_for_host(
    void* engine, int64_t state, double reward, int ends, int64_t taken, const uint8_t* allowed
) except -2 nogil:
    cdef int64_t action = (<Engine>engine).advance(state, reward, ends, taken, allowed)
    if action == REFUSED:
        with gil:
            raise ValueError(
                f"step refused state {state}, reward {reward} and taken={taken}: it needs an open "
                "episode, a state that exists and allows an action, a finite reward, a legal move"
            )
    return action


cdef void release_engine(capsule) noexcept:
    Py_DECREF(<object>open_capsule(capsule).engine)
