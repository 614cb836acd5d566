"""The learner's loops: Q-learning and its relatives, with Dyna planning.

Twin: _fallback/_qcore.py, which gives the same bits. Arguments are checked in dynaq.rl, which
calls all but `start` and `step` inside `with engine.claim():`, so that threads take turns.
"""

cimport cython
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np

include "sampling.pxi"
include "rules.pxi"
include "model.pxi"
include "planner.pxi"
include "loops.pxi"

cdef object TRUE = np.True_, FALSE = np.False_, INT64 = np.int64, INT32 = np.int32
BUSY = "this learner is busy in another thread; give each thread its own learner"


cdef inline Py_ssize_t index_below(value, Py_ssize_t limit) except -2:
    """`value` if it is plainly an integer from 0 to limit - 1, and otherwise -1."""
    cdef int overflow
    if type(value) is not int and type(value) is not INT64 and type(value) is not INT32:
        return -1
    cdef long long index = PyLong_AsLongLongAndOverflow(value, &overflow)
    return index if 0 <= index < limit else -1


@cython.final
cdef class Engine:
    """Learns into `tables`, which is a dynaq.rl.settings.Tables."""

    cdef Agent agent
    cdef Planner planner
    cdef readonly Model model
    cdef list owned  # what the pointers point to
    cdef object usable, habits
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
        self.owned, self.habits = [ties, *tables], np.zeros(settings.n_states, np.uint8)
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
        self.usable = usable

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

    cdef const uint8_t* offer(self, Py_ssize_t state, bytes mask) noexcept:
        """The mask for a choice. A given one is remembered, along with the actions taken there."""
        cdef Py_ssize_t action, pair
        if mask is None:
            return mask_at(&self.agent, self.allowed, state)
        cdef const uint8_t* given = mask
        for action in range(self.agent.n_actions):
            pair = state * self.agent.n_actions + action
            self.agent.usable[pair] = given[action] or self.agent.visits[pair] > 0
        return given

    def start(self, Py_ssize_t state, bytes mask):
        if self.busy:
            raise RuntimeError(BUSY)
        self.state, self.action = state, act(&self.agent, state, self.offer(state, mask))
        return self.action

    def step(self, next_state, reward, terminated, taken, bytes mask):
        """Return NotImplemented, having changed nothing, unless all is plainly in order."""
        cdef Transition seen
        cdef Py_ssize_t action
        cdef bint ends = terminated is True or terminated is TRUE
        if self.busy:
            raise RuntimeError(BUSY)
        seen.state, seen.outcome = self.state, index_below(next_state, self.n_states)
        seen.action = self.action if taken is None else index_below(taken, self.agent.n_actions)
        if isinstance(reward, float):
            seen.reward = PyFloat_AS_DOUBLE(reward)
        elif type(reward) is int and reward.bit_length() <= 53:
            seen.reward = reward
        else:
            return NotImplemented
        if (
            min(seen.state, seen.action, seen.outcome) < 0
            or not fabs(seen.reward) <= self.max_reward
            or not (ends or terminated is False or terminated is FALSE)
        ):
            return NotImplemented
        if self.allowed != NULL and (
            not self.allowed[seen.state * self.agent.n_actions + seen.action]
            or (self.dead_ends[seen.outcome] and not ends)
        ):
            return NotImplemented

        seen.mask, seen.next_action = self.offer(seen.outcome, mask), NO_ACTION
        if ends:
            seen.outcome = ~seen.outcome
        self.busy, self.state, self.action = True, -1, NO_ACTION
        try:
            if self.plans_long:
                with nogil:
                    action = self.absorb(seen)
            else:
                action = self.absorb(seen)
        finally:
            self.busy = False
        if ends:
            return None
        self.state, self.action = seen.outcome, action
        return action

    cdef Py_ssize_t absorb(self, Transition seen) except FAILED nogil:
        return experience(&self.agent, self.planner, seen, True)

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
