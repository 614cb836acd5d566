"""The learner's loops: Q-learning and its relatives, with Dyna planning.

Twin: _fallback/_qcore.py, which gives the same bits. Arguments are checked in dynaq.rl, which
calls all but `start` and `step` inside `with engine.claim():`, so that threads take turns.
"""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.math cimport NAN, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from _qcore cimport CAPSULE_NAME, NO_ACTION, Learner, open_capsule

import numpy as np

include "sampling.pxi"
include "rules.pxi"
include "model.pxi"
include "planner.pxi"
include "loops.pxi"

cdef object TRUE = np.True_, FALSE = np.False_, INT64 = np.int64, INT32 = np.int32
BUSY = "this learner is busy in another thread; give each thread its own learner"


cdef inline int64_t index_of(value) except? -1:
    """`value` if it is plainly an integer from 0 up, and otherwise REFUSED."""
    cdef int overflow
    if type(value) is not int and type(value) is not INT64 and type(value) is not INT32:
        return REFUSED
    cdef int64_t index = PyLong_AsLongLongAndOverflow(value, &overflow)
    return index if index >= 0 else REFUSED


@cython.final
cdef class Engine:
    """Learns into `tables`, which is a dynaq.rl.settings.Tables."""

    cdef Agent agent
    cdef Planner planner
    cdef readonly Model model
    cdef list owned  # what the pointers point to
    cdef readonly object usable_table
    cdef object habits
    cdef Learner calls
    cdef uint8_t* offered  # the mask of the choice in hand
    cdef Py_ssize_t n_states
    cdef double max_reward
    cdef const uint8_t* allowed  # the masks that always hold; NULL if there are none
    cdef const uint8_t* dead_ends  # states with no allowed action; NULL with no masks
    cdef bint busy
    cdef bint plans_long  # whether `step` should release the GIL
    cdef Py_ssize_t state, action  # of the episode that `start` began; -1 if there is none
    cdef Walk walk

    def __init__(self, settings, tables):
        cdef Py_ssize_t n_pairs = settings.n_states * settings.n_actions
        cdef Py_ssize_t n_entries = n_pairs * len(tables.q)
        ties = np.zeros(settings.n_actions, np.int32)
        offered = np.zeros(settings.n_actions, np.uint8)
        self.offered = <uint8_t*>address(offered, settings.n_actions)
        self.owned, self.habits = [ties, offered, *tables], np.zeros(settings.n_states, np.uint8)
        self.n_states, self.max_reward = settings.n_states, settings.max_reward
        self.allowed = <uint8_t*>address(tables.allowed, n_pairs)
        self.dead_ends = <uint8_t*>address(tables.dead_ends, self.n_states)
        self.agent.n_actions, self.agent.n_pairs = settings.n_actions, n_pairs
        self.agent.rule, self.agent.gamma = settings.rule_number, settings.gamma
        self.agent.alpha = settings.alpha_rate._asdict()
        self.agent.epsilon = settings.epsilon_rate._asdict()
        self.agent.q = <double*>address(tables.q, n_entries * 8)
        self.agent.clocks = <double*>address(tables.clocks, n_entries * 8)
        self.agent.visits = <int64_t*>address(tables.visits, n_pairs * 8)
        self.agent.ties = <int32_t*>address(ties, self.agent.n_actions * 4)
        if settings.has_model:
            self.add_planner(settings, tables)

    cdef add_planner(self, settings, tables):
        self.model = Model(
            self.n_states, settings.n_actions, settings.model == "last", settings.prioritized
        )
        cdef Planner planner = Planner()
        planner.agent, planner.model = &self.agent, self.model
        planner.planning_steps, planner.bonus = settings.planning_steps, settings.exploration_bonus
        planner.tried_at = <int64_t*>address(tables.tried_at, self.agent.n_pairs * 8)
        if settings.prioritized:
            planner.queue = Queue(tables.priorities, settings.priority_threshold)
        self.planner, self.agent.plans = planner, True
        self.plans_long = settings.planning_steps >= 1000

    def claim(self):
        return self

    def __enter__(self):
        if self.busy:
            raise RuntimeError(BUSY)
        self.busy = True

    def __exit__(self, *_):
        self.busy = False

    def use_masks(self, usable):
        self.agent.usable = <uint8_t*>address(usable, self.agent.n_pairs)
        self.usable_table = usable

    def tell(self):
        """The scalars, in the order of dynaq.rl.settings.Cursor."""
        cdef Progress now = self.agent.now
        walk = self.walk.position, self.walk.action, self.walk.gain, self.walk.length
        return now.counter, now.steps, now.epsilon_clock, self.state, self.action, *walk

    def seek(self, cursor):
        cdef double epsilon = rate_at(&self.agent.epsilon, cursor.epsilon_clock)
        self.agent.now = Progress(cursor.counter, cursor.steps, cursor.epsilon_clock, epsilon, 0.0)
        self.state, self.action = cursor.state, cursor.action
        self.walk.position, self.walk.action = cursor.position, cursor.next_action
        self.walk.gain, self.walk.length = cursor.gain, cursor.length

    def current_epsilon(self):
        return self.agent.now.epsilon

    def take_change(self):
        """The largest update since the last call."""
        change, self.agent.now.change = self.agent.now.change, 0.0
        return change

    def capsule(self):
        self.calls = Learner(<void*>self, start_for_host, step_for_host)
        capsule = PyCapsule_New(&self.calls, CAPSULE_NAME, release_engine)
        Py_INCREF(self)
        return capsule

    cdef inline bint offers_any(self, int64_t state, const uint8_t* given) noexcept nogil:
        """Whether the learner's own mask and a given one leave an action in this state."""
        if given == NULL:
            return self.dead_ends == NULL or not self.dead_ends[state]
        cdef Row row = row_at(&self.agent, state, mask_at(&self.agent, self.allowed, state))
        cdef Py_ssize_t action
        cdef uint8_t found = 0
        for action in range(row.size):
            self.offered[action] = (given[action] != 0) & offers(row, action)
            found |= self.offered[action]
        return found

    cdef inline const uint8_t* offer(self, int64_t state, const uint8_t* given) except? NULL nogil:
        """The mask for a choice. A given one is remembered, along with the actions taken there."""
        cdef Py_ssize_t action, pair
        if given == NULL:
            return mask_at(&self.agent, self.allowed, state)
        if self.agent.usable == NULL:
            with gil:
                self.use_masks(np.ones((self.n_states, self.agent.n_actions), bool))
        for action in range(self.agent.n_actions):
            pair = state * self.agent.n_actions + action
            self.agent.usable[pair] = self.offered[action] | (self.agent.visits[pair] > 0)
        return self.offered

    cdef int64_t begin(self, int64_t state, const uint8_t* given) except FAILED nogil:
        if not 0 <= state < self.n_states or not self.offers_any(state, given):
            return REFUSED
        self.state, self.action = state, act(&self.agent, state, self.offer(state, given))
        return self.action

    cdef inline int64_t advance(
        self, int64_t next_state, double reward, bint ends, int64_t taken, const uint8_t* given
    ) except FAILED nogil:
        cdef Transition seen = Transition(self.state, taken, reward, next_state, NULL, NO_ACTION)
        if taken == NO_ACTION:
            seen.action = self.action
        if (
            seen.state < 0
            or not 0 <= seen.action < self.agent.n_actions
            or not 0 <= next_state < self.n_states
            or not fabs(reward) <= self.max_reward
            or (self.allowed and not self.allowed[seen.state * self.agent.n_actions + seen.action])
            or not (ends or self.offers_any(next_state, given))
        ):
            return REFUSED
        if ends:
            seen.outcome = ~next_state
        else:
            seen.mask = self.offer(next_state, given)
        self.state, self.action = -1, NO_ACTION
        self.action = experience(&self.agent, self.planner, seen, True)
        self.state = -1 if ends else next_state
        return self.action

    def start(self, Py_ssize_t state, bytes mask):
        with self:
            return self.begin(state, NULL if mask is None else <uint8_t*>mask)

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
        if self.busy:
            raise RuntimeError(BUSY)
        self.busy = True
        try:
            if self.plans_long:
                with nogil:
                    action = self.advance(state, amount, ends, action, given)
            else:
                action = self.advance(state, amount, ends, action, given)
        finally:
            self.busy = False
        return NotImplemented if action == REFUSED else None if ends else action

    def plan(self, int64_t n):
        with nogil:
            self.planner.plan(n)

    def train(self, course, int64_t steps, int64_t max_length, gains, lengths):
        """Stop after `steps`, or once `gains` is full. Return steps taken and episodes ended."""
        cdef World world
        table = course.world
        cdef Py_ssize_t n_rows = table.n_states * self.agent.n_actions
        world.slots = <Slot*>address(table.slots, len(table.slots) * sizeof(Slot))
        world.offsets, world.width = <int64_t*>address(table.offsets, (n_rows + 1) * 8), table.width
        world.rewards_by_slot = table.rewards_by_slot
        world.rewards = <double*>address(
            table.rewards, (len(table.slots) if world.rewards_by_slot else n_rows) * 8
        )
        world.n_starts = len(table.starts)
        world.starts = <Slot*>address(table.starts, world.n_starts * sizeof(Slot))
        world.masks = <uint8_t*>address(course.masks, n_rows)
        world.habits = <uint8_t*>address(self.habits, self.n_states)
        self.walk.steps_left, self.walk.max_length = steps, max_length
        self.walk.n_ended, self.walk.max_ended = 0, len(gains)
        self.walk.gains = <double*>address(gains, len(gains) * 8)
        self.walk.lengths = <int64_t*>address(lengths, len(gains) * 8)
        with nogil:
            self.run_world(world)
        return steps - self.walk.steps_left, self.walk.n_ended

    cdef int run_world(self, World world) except -1 nogil:
        cdef Agent agent = self.agent
        cdef Walk walk = self.walk
        if not is_plain(&agent) or agent.plans or world.masks != NULL:
            wander(&agent, self.planner, &world, &walk)
        else:
            world.masks = NULL
            if agent.n_actions == 2:
                specialise(&agent, 2)
                wander(&agent, None, &world, &walk)
            elif agent.n_actions == 3:
                specialise(&agent, 3)
                wander(&agent, None, &world, &walk)
            elif agent.n_actions == 4:
                specialise(&agent, 4)
                wander(&agent, None, &world, &walk)
            else:
                specialise(&agent, agent.n_actions)
                wander(&agent, None, &world, &walk)
        self.agent.now, self.walk = agent.now, walk
        return 0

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
            self.n_states,
            self.max_reward,
        )
        with nogil:
            size = self.run_log(log)
        return size

    cdef Py_ssize_t run_log(self, Log log) except -1 nogil:
        cdef Agent agent = self.agent
        cdef Py_ssize_t done
        if not is_plain(&agent) or agent.plans:
            done = study(&agent, self.planner, log)
        elif agent.n_actions == 2:
            specialise(&agent, 2)
            done = study(&agent, None, log)
        elif agent.n_actions == 3:
            specialise(&agent, 3)
            done = study(&agent, None, log)
        elif agent.n_actions == 4:
            specialise(&agent, 4)
            done = study(&agent, None, log)
        else:
            specialise(&agent, agent.n_actions)
            done = study(&agent, None, log)
        self.agent.now = agent.now
        return done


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
