# What Python and compiled hosts call. Twin: _fallback/_qcore.py.
#
# dynaq.rl checks the arguments of all but `start` and `step`, and calls those others inside
# `with engine.claim():`, so that threads take turns.

from cpython.buffer cimport PyBUF_STRIDES
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF

from _qcore cimport CAPSULE_NAME, Learner, open_capsule


cdef object TRUE = np.True_, FALSE = np.False_, INT64 = np.int64, INT32 = np.int32
cdef object NDARRAY = np.ndarray


cdef inline int64_t index_of(value) except? -1:
    """`value` if it is plainly an integer from 0 up, and otherwise REFUSED."""
    cdef int overflow
    if type(value) is not int and type(value) is not INT64 and type(value) is not INT32:
        return REFUSED
    cdef int64_t index = PyLong_AsLongLongAndOverflow(value, &overflow)
    return index if index >= 0 else REFUSED


cdef bint read_flags(flags, uint8_t* mask, Py_ssize_t size) except -1:
    """Copy `flags` into `mask`, and say whether they were plainly `size` zeros and ones."""
    cdef Py_buffer view
    cdef Py_ssize_t i
    cdef uint64_t flag, seen = 0
    cdef const char* item
    if type(flags) is NDARRAY:
        PyObject_GetBuffer(flags, &view, PyBUF_STRIDES)
        if view.ndim != 1 or view.shape[0] != size or view.itemsize not in (1, 8):
            seen = 2
        for i in range(0 if seen else size):
            item = <const char*>view.buf + i * view.strides[0]
            flag = <uint8_t>item[0]
            if view.itemsize == 8:
                memcpy(&flag, item, 8)
            mask[i], seen = <uint8_t>flag, seen | flag
        PyBuffer_Release(&view)
        return seen <= 1
    if type(flags) is not list and type(flags) is not tuple or len(flags) != size:
        return False
    for i in range(size):
        each = flags[i]
        flag = 1 if each is True else 0 if each is False else index_of(each)
        mask[i], seen = <uint8_t>flag, seen | flag
    return seen <= 1


@cython.final
cdef class Engine:
    """Learns into a dynaq.rl.settings.LearnerArrays."""

    cdef Agent agent
    cdef readonly DynaModel model
    cdef list owned  # what the pointers point to
    cdef readonly object usable_table
    cdef const uint8_t* allowed  # the masks that always hold; NULL if there are none
    cdef uint8_t* offered  # the mask of the choice in hand
    cdef object clocks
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
        agent.trace_decay = settings.trace_decay
        agent.sweeps = settings.prioritized
        agent.planning_steps, agent.bonus = settings.planning_steps, settings.exploration_bonus
        self.owned = list(arrays._replace(clocks=None))
        self.use_schedules(settings, arrays.clocks)
        agent.q = <double*>address(arrays.q, settings.n_tables * agent.n_pairs * 8)
        agent.visits = <int64_t*>address(arrays.visits, agent.n_pairs * 8)
        agent.tried_at = <int64_t*>address(arrays.tried_at, agent.n_pairs * 8)
        if agent.trace_decay:
            agent.traces = <Trace*>zeros(self.owned, (agent.n_pairs + 1) * sizeof(Trace))
        agent.ties = <int32_t*>zeros(self.owned, agent.n_actions * 4)
        self.allowed = <uint8_t*>address(arrays.allowed, agent.n_pairs)
        self.offered = <uint8_t*>zeros(self.owned, agent.n_actions)
        self.last_actions = <uint8_t*>zeros(self.owned, agent.n_states)
        self.model = DynaModel(settings, arrays.priorities) if settings.has_model else None
        self.calls = Learner(
            <void*>self, start_for_host, step_for_host, agent.n_states, agent.n_actions
        )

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

    def use_schedules(self, settings, clocks):
        self.agent.clocks = <double*>address(clocks, settings.n_tables * self.agent.n_pairs * 8)
        self.agent.alpha, self.clocks = settings.alpha_rate._asdict(), clocks
        self.agent.epsilon = settings.epsilon_rate._asdict()
        self.agent.gain_rate = settings.gain_rate

    def use_masks(self, usable):
        self.agent.usable = <uint8_t*>address(usable, self.agent.n_pairs)
        self.usable_table = usable

    def tell(self):
        """The scalars, in the order of dynaq.rl.settings.Cursor."""
        cdef Progress now = self.agent.now
        cdef Episode left = self.episode
        cdef const Trace* live = self.agent.traces
        traces = [(live[i].pair, live[i].alpha, live[i].eligibility) for i in range(now.n_traces)]
        return (
            now.counter, now.steps, now.epsilon_clock, self.state, self.action,
            left.state, left.action, left.total, left.length, now.gain, now.trace_state, traces,
        )

    def seek(self, cursor):
        cdef Progress* now = &self.agent.now
        cdef Episode* left = &self.episode
        cdef Trace* live = self.agent.traces
        cdef Py_ssize_t i
        (
            now.counter, now.steps, now.epsilon_clock, self.state, self.action,
            left.state, left.action, left.total, left.length, now.gain, now.trace_state, traces,
        ) = cursor
        now.epsilon, now.n_traces = rate_at(&self.agent.epsilon, now.epsilon_clock), len(traces)
        for i in range(now.n_traces):
            live[i].pair, live[i].alpha, live[i].eligibility = traces[i]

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
        self.state, self.action = state, first_action(&self.agent, state, self.offered)
        return self.action

    cdef int64_t advance(
        self, int64_t state, double reward, bint ends, int64_t taken, const uint8_t* given
    ) except FAILED nogil:
        cdef Py_ssize_t action = self.action if taken == NO_ACTION else taken
        cdef Transition seen = Transition(self.state, action, reward, state, ends, NULL, NO_ACTION)
        if (
            self.state < 0
            or not 0 <= action < self.agent.n_actions
            or not 0 <= state < self.agent.n_states
            or not fabs(reward) <= MAX_REWARD
            or (ends and self.agent.gain_rate)
            or (self.allowed and not self.allowed[self.state * self.agent.n_actions + action])
        ):
            return REFUSED
        if (given or self.allowed) and not ends:
            if not self.offer(state, given):
                return REFUSED
            seen.mask = self.offered
        if self.agent.rule == SARSA and action != self.action:
            self.agent.now.trace_state = -1  # the last target counted on another action
        self.state, self.action = -1, NO_ACTION  # Ctrl-C in planning leaves no episode open
        self.action = real_step(&self.agent, self.model, seen, True)
        self.state = -1 if ends else state
        return self.action

    def start(self, int64_t state, allowed):
        """Return NotImplemented, having changed nothing, if no action is allowed."""
        with self:
            if allowed is not None and not read_flags(allowed, self.offered, self.agent.n_actions):
                return NotImplemented
            action = self.begin(state, NULL if allowed is None else self.offered)
            return NotImplemented if action == REFUSED else action

    def step(self, next_state, reward, terminated, taken, allowed):
        """Return NotImplemented, having changed nothing, unless all is plainly in order."""
        cdef bint ends = terminated is True or terminated is TRUE
        cdef uint8_t* given = NULL if allowed is None or ends else self.offered
        cdef int64_t state = index_of(next_state)
        cdef int64_t action = NO_ACTION if taken is None else index_of(taken)
        cdef double amount = NAN
        if isinstance(reward, float) or type(reward) is int and reward.bit_length() <= 53:
            amount = reward
        if not (ends or terminated is False or terminated is FALSE):
            return NotImplemented
        self.__enter__()
        try:
            if given and not read_flags(allowed, given, self.agent.n_actions):
                return NotImplemented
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

    cdef Stretch stretch_of(self, masks, steps, max_length, returns, lengths) except *:
        cdef Stretch stretch = Stretch(steps, max_length, 0, len(returns), NULL, NULL, NULL, 0)
        stretch.returns = <double*>address(returns, stretch.max_ended * 8)
        stretch.lengths = <int64_t*>address(lengths, stretch.max_ended * 8)
        stretch.masks = <uint8_t*>address(masks, self.agent.n_pairs)
        return stretch

    cdef void close_episode(self) noexcept:
        """Until a stretch hands its episode back, so that an error leaves none half done."""
        self.episode.state, self.episode.action = -1, NO_ACTION
        self.episode.total, self.episode.length = 0.0, 0

    def train(self, sampler, masks, int64_t steps, max_length, returns, lengths):
        """In an MDP. After `sampler` and `masks`, this is a dynaq.rl.history.Advance."""
        cdef Py_ssize_t n_pairs = self.agent.n_pairs, n_slots = len(sampler.slots)
        cdef Rollout mdp
        mdp.episode = self.episode
        mdp.stretch = self.stretch_of(masks, steps, max_length, returns, lengths)
        mdp.slots, mdp.width = <Slot*>address(sampler.slots, n_slots * sizeof(Slot)), sampler.width
        mdp.offsets = <int64_t*>address(sampler.offsets, (n_pairs + 1) * 8)
        mdp.rewards_by_slot, mdp.n_starts = sampler.by_slot, len(sampler.starts)
        n_rewards = n_slots if sampler.by_slot else n_pairs
        mdp.rewards = <double*>address(sampler.rewards, n_rewards * 8)
        mdp.starts = <Slot*>address(sampler.starts, mdp.n_starts * sizeof(Slot))
        mdp.last_actions = self.last_actions
        before = self.episode.total
        self.close_episode()
        with nogil:
            run_specialised(&self.agent, self.model, &mdp)
        self.episode = mdp.episode
        return steps - mdp.stretch.steps_left, mdp.stretch.n_ended, mdp.episode.total - before

    def simulate(self, caller, masks, int64_t steps, max_length, returns, lengths):
        """As `train`, where `caller` is a dynaq.rl.simulator.Simulation."""
        cdef Simulation run
        run.episode = self.episode
        run.stretch = self.stretch_of(masks, steps, max_length, returns, lengths)
        run.n_uniforms = len(caller.uniforms)
        run.uniforms = <double*>address(caller.uniforms, run.n_uniforms * 8)
        before, addresses = self.episode.total, caller.addresses
        self.close_episode()
        if addresses is None:
            run.reset, run.step, run.memory = reset_in_python, step_in_python, <void*>caller
            run_specialised(&self.agent, self.model, &run)
        else:
            run.reset = <ResetFunction><size_t>addresses[0]
            run.step = <StepFunction><size_t>addresses[1]
            run.memory = address(caller.memory, caller.memory.nbytes)
            with nogil:
                run_specialised(&self.agent, self.model, &run)
        if run.stretch.fault:
            caller.explain(run.bad_state, run.bad_reward, run.stretch.fault == 2)
        self.episode = run.episode
        return steps - run.stretch.steps_left, run.stretch.n_ended, run.episode.total - before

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
                f"step refused state {state}, reward {reward}, terminated={ends} and "
                f"taken={taken}. It needs an open episode, a state that exists and allows an "
                "action, a finite reward, an allowed `taken`, and with average_reward no ending."
            )
    return action


cdef void release_engine(capsule) noexcept:
    Py_DECREF(<object>open_capsule(capsule).engine)
