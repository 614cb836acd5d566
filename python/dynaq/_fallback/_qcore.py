"""Q-learning and Dyna-Q, written plainly: the twin of qcore/_qcore.pyx, with the same bits."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import reduce
from itertools import repeat
from math import sqrt
from operator import add
from threading import Lock
from typing import Any

import numpy as np

from dynaq._checks import Bools, Floats, Ints
from dynaq._fallback._agent import Agent, Mask, flat, rate_at
from dynaq._fallback._model import DynaModel
from dynaq._fallback._sampling import SplitMix64, sample_slots, slot_fields, take
from dynaq._fallback._sampling import build_aliases as build_aliases
from dynaq._fallback._sweeping import Sweeper
from dynaq._fallback._traces import open_trace, update_traced

NO_ACTION = -1
MAX_REWARD = 1e100
_PLAIN_INTEGERS = (int, np.int64, np.int32)
_BETWEEN_EPISODES = (-1, NO_ACTION, 0.0, 0)


def _is_index(value: Any, limit: int) -> bool:
    return type(value) in _PLAIN_INTEGERS and 0 <= value < limit


def _is_mask(value: Any, size: int) -> bool:
    return type(value) is np.ndarray and value.dtype == bool and value.shape == (size,)


class Engine(Agent):
    """Learns into a dynaq.rl.settings.LearnerArrays."""

    def __init__(self, settings: Any, arrays: Any) -> None:
        super().__init__(settings, arrays)
        self.allowed, self.tried_at = arrays.allowed, flat(arrays.tried_at)
        self.model: Any = DynaModel(settings) if settings.has_model else None
        self.sweeper = None
        if self.model and settings.prioritized:
            self.sweeper = Sweeper(self, self.model, arrays.priorities, settings.priority_threshold)
        self.lock = Lock()
        self.state = self.action = -1  # of the episode that `start` began
        self.episode = _BETWEEN_EPISODES  # the one that `train` left open

    def update(self, table: int, pair: int, reward: float, next_value: float) -> float:
        """Q(S, A) <- Q(S, A) + alpha [R + gamma V(S') - Q(S, A)]. Return the error."""
        entry = table * self.n_pairs + pair
        target = reward + self.gamma * next_value - self.gain  # the gain is 0 with discounting
        error: float = target - self.q[entry]
        alpha = self.alpha if self.clocks is None else self.next_alpha(entry)
        change = alpha * error
        self.q[entry] += change
        if abs(change) > self.change:
            self.change = abs(change)
        if self.gain_rate:
            self.gain += self.gain_rate * change
        return error

    def state_value(self, state: int, mask: Mask, table: int) -> float:
        """V(S'), which is all that the rules differ in. SARSA's is Q(S', A')."""
        row = self.row_at(state, mask, table)
        if self.rule == "q":
            return max(row)
        if self.rule == "double":  # the table being updated picks the action; the other values it
            return self.row_at(state, None, 1 - table)[row.index(max(row))]
        offered = [value for action, value in enumerate(row) if mask is None or mask[action]]
        mean = reduce(add, offered, 0.0) / len(offered)  # sum() rounds otherwise than the core
        return (1.0 - self.epsilon) * max(row) + self.epsilon * mean

    def real_step(
        self, pair: int, reward: float, outcome: int, mask: Mask, next_action: int | None = None
    ) -> int:
        """Learn from S, A, R, S'. Return A', which is chosen here unless it is given.

        The outcome is S', or ~S' if the episode terminated there.
        """
        old_value = self.usable_value(pair // self.n_actions) if self.sweeper else 0.0
        self.count_visit(pair)
        table = self.random.draw() >> 63 if self.rule == "double" else 0

        if outcome < 0:
            next_value, next_action = 0.0, NO_ACTION
        elif self.rule == "sarsa":
            next_action = self.epsilon_greedy(outcome, mask) if next_action is None else next_action
            next_value = self.q[outcome * self.n_actions + next_action]
        else:
            next_value = self.state_value(outcome, mask, table)
        if not self.settings.trace_decay:
            self.update(table, pair, reward, next_value)
        else:
            open_trace(self, pair, max(outcome, -1))
            update_traced(self, self.update(table, pair, reward, next_value))
        if self.model:
            self.dyna_step(pair, reward, outcome, old_value)
        return self.epsilon_greedy(outcome, mask) if next_action is None else next_action

    def dyna_step(self, pair: int, reward: float, outcome: int, old_value: float) -> None:
        """Model(S, A) <- R, S', and then n simulated steps."""
        if self.tried_at is not None:  # Dyna-Q+
            self.tried_at[pair] = self.steps
            self.model.add_untried(pair // self.n_actions, self.usable_mask(pair // self.n_actions))
        self.model.observe(pair, reward, outcome)
        if self.sweeper:
            self.sweeper.prioritize(pair, old_value)
        self.plan(self.settings.planning_steps)

    def plan(self, n: int) -> None:
        for _ in range(n):
            if not self.sweeper:
                self.simulated_step()
            elif not self.sweeper.sweep():
                return

    def simulated_step(self) -> None:
        table, word = take(self.random.draw(), 2 if self.rule == "double" else 1)
        pair, reward, outcome = self.model.sample(word)
        if self.tried_at is not None:  # Dyna-Q+
            reward += self.settings.exploration_bonus * sqrt(self.steps - self.tried_at[pair])
        next_value = 0.0
        if outcome >= 0:
            next_value = self.state_value(outcome, self.usable_mask(outcome), table)
        if self.gain_rate:  # with no discount, a lucky loop in a thin model would earn for ever
            next_value *= self.visits[pair] / (self.visits[pair] + 1.0)
        self.update(table, pair, reward, next_value)

    def train(self, sampler: Any, masks: Any, *limits: Any) -> tuple[int, int, float]:
        """In an MDP. After `sampler` and `masks`, this is a dynaq.rl.history.Advance."""
        slots, starts = slot_fields(sampler.slots), slot_fields(sampler.starts)
        rewards = flat(sampler.rewards)
        offsets, width = flat(sampler.offsets), sampler.width

        def reset() -> int:
            return sample_slots(starts, 0, len(sampler.starts), self.random.draw())[0]

        def step(pair: int) -> tuple[int, float]:
            first = offsets[pair] if offsets else pair * width
            end = offsets[pair + 1] if offsets else first + width
            outcome, slot = sample_slots(slots, first, end, self.random.draw())
            return outcome, rewards[slot if sampler.by_slot else pair]

        return self.run_episodes(reset, step, masks, *limits)

    def simulate(self, caller: Any, masks: Any, *limits: Any) -> tuple[int, int, float]:
        """As `train`, where `caller` is a dynaq.rl.simulator.Simulation."""

        def draw_uniforms() -> None:
            for i in range(len(caller.uniforms)):
                caller.uniforms[i] = (self.random.draw() >> 11) / 2**53

        def reset() -> int:
            draw_uniforms()
            return int(caller.reset())

        def step(pair: int) -> tuple[int, float]:
            draw_uniforms()
            state, reward, terminated = caller.step(pair % self.n_actions)
            return ~state if terminated else state, reward

        return self.run_episodes(reset, step, masks, *limits)

    def run_episodes(
        self,
        reset: Callable[[], int],
        step: Callable[[int], tuple[int, float]],
        masks: Any,
        steps: int,
        max_length: int,
        returns: Floats,
        lengths: Ints,
    ) -> tuple[int, int, float]:
        state, action, total, length = self.episode
        self.episode = _BETWEEN_EPISODES  # so that an error leaves none half done
        before, taken, n_ended = total, 0, 0
        while taken < steps and n_ended < len(returns):
            if state < 0:
                state = reset()
                action = self.first_action(state, None if masks is None else masks[state])
            pair = state * self.n_actions + action
            state, reward = step(pair)
            action = self.real_step(pair, reward, state, None if masks is None else masks[state])
            taken, total, length = taken + 1, total + reward, length + 1
            if state < 0 or length >= max_length:
                returns[n_ended], lengths[n_ended] = total, length
                state, action, total, length = _BETWEEN_EPISODES
                n_ended += 1
        self.episode = state, action, total, length
        return taken, n_ended, total - before

    def learn(self, *columns: Any) -> int:
        """Return how many rows were applied."""
        rows = zip(*(repeat(0) if c is None else c.data for c in columns), strict=False)
        for i, (state, action, reward, next_state, ends, next_action) in enumerate(rows):
            if not (
                0 <= min(state, next_state) <= max(state, next_state) < self.settings.n_states
                and 0 <= min(action, next_action) <= max(action, next_action) < self.n_actions
                and abs(reward) <= MAX_REWARD
            ):
                return i
            pair, outcome = state * self.n_actions + action, ~next_state if ends else next_state
            self.real_step(pair, reward, outcome, self.usable_mask(next_state), next_action)
        return len(columns[0])

    def offer(self, state: int, given: Any) -> Mask:
        """What both masks allow. Planning remembers a given one, and the actions ever taken."""
        mask = None if self.allowed is None else self.allowed[state].tolist()
        if given is None:
            return mask
        mask = [a and b for a, b in zip(given.tolist(), mask or given.tolist(), strict=True)]
        if any(mask):
            if self.usable is None:
                self.use_masks(np.ones(self.settings.shape, bool))
            for pair, offered in enumerate(mask, state * self.n_actions):
                self.usable[pair] = offered or self.visits[pair] > 0
        return mask

    def start(self, state: int, given: Any) -> Any:
        """Return NotImplemented, having changed nothing, if no action is allowed."""
        with self.claim():
            mask = self.offer(state, given)
            if mask and not any(mask):
                return NotImplemented
            self.state, self.action = state, self.first_action(state, mask)
            return self.action

    def step(self, state: Any, reward: Any, ends: Any, taken: Any, given: Any) -> Any:
        """Return NotImplemented, having changed nothing, unless all is plainly in order."""
        with self.claim():
            action = self.action if taken is None else taken
            if not (
                self.state >= 0
                and _is_index(action, self.n_actions)
                and _is_index(state, self.settings.n_states)
                and (isinstance(reward, float) or type(reward) is int)
                and abs(reward) <= MAX_REWARD
                and isinstance(ends, bool | np.bool_)
                and not (ends and self.gain_rate)
                and (given is None or _is_mask(given, self.n_actions))
                and (self.allowed is None or self.allowed[self.state, action])
            ):
                return NotImplemented
            pair, state = self.state * self.n_actions + int(action), int(state)
            mask = None if ends else self.offer(state, given)
            if mask and not any(mask):
                return NotImplemented
            if self.rule == "sarsa" and action != self.action:
                self.trace_state = -1  # the last target counted on another action
            self.state = self.action = -1  # Ctrl-C in planning leaves no episode open
            action = self.real_step(pair, float(reward), ~state if ends else state, mask)
            if ends:
                return None
            self.state, self.action = state, action
            return action

    def claim(self) -> AbstractContextManager[Any]:
        """The lock itself, since Ctrl-C could split a Python `__enter__` and leave it held."""
        if self.lock.locked():
            raise RuntimeError(
                "this learner is busy in another thread; give each thread its own learner"
            )
        return self.lock

    def capsule(self) -> object:
        raise RuntimeError("compiled hosts need dynaq's compiled core; reinstall with a C compiler")

    def use_masks(self, usable: Bools | None) -> None:
        self.usable, self.usable_table = flat(usable), usable

    def tell(self) -> tuple[Any, ...]:
        clocks = self.random.counter, self.steps, self.epsilon_clock
        traces = self.trace_state, list(self.traces)
        return *clocks, self.state, self.action, *self.episode, self.gain, *traces

    def seek(self, cursor: Any) -> None:
        counter, self.steps, self.epsilon_clock, self.state, self.action = cursor[:5]
        self.random, self.episode = SplitMix64(counter), cursor[5:9]
        self.gain, self.trace_state, self.traces = cursor[9:]
        self.epsilon = rate_at(self.epsilon_rate, self.epsilon_clock)

    def take_change(self) -> float:
        change, self.change = self.change, 0.0
        return change
