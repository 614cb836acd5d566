"""The learner's loops: Q-learning and its relatives, with Dyna planning. Twin of _qcore.pyx."""

from contextlib import AbstractContextManager
from itertools import repeat
from threading import Lock
from typing import Any

import numpy as np

from dynaq._checks import Bools, Floats, Ints
from dynaq._fallback._planner import Planner
from dynaq._fallback._rules import DOUBLE, Q_LEARNING, SARSA, Agent, Mask, flat, rate_and_tick
from dynaq._fallback._sampling import build_aliases as build_aliases
from dynaq._fallback._sampling import take

NO_ACTION = -1
_PLAIN_INTEGERS = (int, np.int64, np.int32)
_BETWEEN_EPISODES = (-1, NO_ACTION, 0.0, 0)


def _index_below(value: Any, limit: int) -> int:
    return int(value) if type(value) in _PLAIN_INTEGERS and 0 <= value < limit else -1


class Engine(Agent):
    """Learns into `tables`, which is a dynaq.rl.settings.Tables."""

    def __init__(self, settings: Any, tables: Any) -> None:
        super().__init__(settings, tables)
        self.n_states, self.max_reward = settings.n_states, settings.max_reward
        self.allowed, self.dead_ends = flat(tables.allowed), flat(tables.dead_ends)
        self.planner = Planner(self, settings, tables) if settings.has_model else None
        self.model = self.planner.model if self.planner else None
        self.lock = Lock()
        self.state = self.action = -1
        self.walk = _BETWEEN_EPISODES

    def claim(self) -> AbstractContextManager[Any]:
        """The lock itself, since Ctrl-C could split a Python `__enter__` and leave it held."""
        if self.lock.locked():
            raise RuntimeError(
                "this learner is busy in another thread; give each thread its own learner"
            )
        return self.lock

    def use_masks(self, usable: Bools | None) -> None:
        self.usable, self.usable_table = flat(usable), usable

    def capsule(self) -> object:
        raise RuntimeError("compiled hosts need dynaq's compiled core; reinstall with a C compiler")

    def tell(self) -> tuple[Any, ...]:
        episode = self.state, self.action
        return self.words.tell(), self.steps, self.epsilon_clock, *episode, *self.walk

    def seek(self, cursor: Any) -> None:
        counter, self.steps, clock, self.state, self.action = cursor[:5]
        self.walk, self.change = cursor[5:], 0.0
        self.words.seek(counter)
        self.set_epsilon_clock(clock)

    def current_epsilon(self) -> float:
        return self.epsilon

    def take_change(self) -> float:
        change, self.change = self.change, 0.0
        return change

    def experience(
        self,
        state: int,
        action: int,
        reward: float,
        outcome: int,
        mask: Mask,
        next_action: int | None = None,
    ) -> int:
        """Learn from a real transition. Return the next action, chosen here unless it is given."""
        pair, planner = state * self.n_actions + action, self.planner
        before = self.best_usable(state) if planner and planner.queue else 0.0
        self.visits[pair] += 1
        self.steps += 1
        if self.usable is not None:
            self.usable[pair] = True
        if self.epsilon_rate:
            self.set_epsilon_clock(rate_and_tick(self.epsilon_rate, self.epsilon_clock)[1])

        table = self.words.draw() >> 63 if self.rule == DOUBLE else 0
        if outcome < 0:
            target, next_action = reward, NO_ACTION
        elif self.rule == Q_LEARNING:
            row = self.row_at(outcome, mask)
            best = max(row)
            target = reward + self.gamma * best
        elif self.rule == SARSA:
            next_action = self.act(outcome, mask) if next_action is None else next_action
            target = reward + self.gamma * self.q[outcome * self.n_actions + next_action]
        else:
            target = reward + self.gamma * self.future_value(outcome, mask, table)
        self.move(pair + self.n_pairs if table else pair, target)

        if planner:
            planner.digest(state, pair, reward, outcome, before)
        if next_action is not None:
            return next_action
        if self.rule != Q_LEARNING or planner or outcome == state:
            return self.act(outcome, mask)
        return self.choose(row, best, mask)

    def offer(self, state: int, mask: bytes | None) -> Mask:
        """The mask for a choice. A given one is remembered, along with the actions taken there."""
        if mask is None:
            return self.mask_at(self.allowed, state)
        for pair, offered in enumerate(mask, state * self.n_actions):
            self.usable[pair] = offered or self.visits[pair] > 0
        return mask

    def start(self, state: int, mask: bytes | None) -> int:
        with self.claim():
            self.state, self.action = state, self.act(state, self.offer(state, mask))
            return self.action

    def step(
        self, next_state: Any, reward: Any, terminated: Any, taken: Any, mask: bytes | None
    ) -> Any:
        """Return NotImplemented, having changed nothing, unless all is plainly in order."""
        with self.claim():
            state, outcome = self.state, _index_below(next_state, self.n_states)
            action = self.action if taken is None else _index_below(taken, self.n_actions)
            if (
                min(state, action, outcome) < 0
                or not (isinstance(reward, float) or type(reward) is int)
                or not abs(reward) <= self.max_reward
                or not isinstance(terminated, bool | np.bool_)
            ):
                return NotImplemented
            if self.allowed is not None and (
                not self.allowed[state * self.n_actions + action]
                or (self.dead_ends[outcome] and not terminated)
            ):
                return NotImplemented

            offered = self.offer(outcome, mask)
            outcome = ~outcome if terminated else outcome
            self.state = self.action = -1
            action = self.experience(state, action, float(reward), outcome, offered)
            if terminated:
                return None
            self.state, self.action = outcome, action
            return action

    def plan(self, n: int) -> None:
        assert self.planner
        self.planner.plan(n)

    def begin_episode(self, course: Any) -> tuple[int, int]:
        column, word = take(self.words.draw(), len(course.world.starts))
        threshold, own, alias, _ = course.world.starts[column].tolist()
        position = own if word >> 32 < threshold & 0xFFFFFFFF else alias
        return position, self.act(
            position, None if course.masks is None else course.masks[position]
        )

    def train(
        self, course: Any, steps: int, max_length: int, gains: Floats, lengths: Ints
    ) -> tuple[int, int]:
        """Stop after `steps`, or once `gains` is full. Return steps taken and episodes ended."""
        world, n_actions, experience = course.world, self.n_actions, self.experience
        thresholds = world.slots.view(np.uint32)[:, 0].data
        owns, aliases, alias_columns = (world.slots[:, field].data for field in (1, 2, 3))
        offsets, rewards = flat(world.offsets), flat(world.rewards)
        width, by_slot, masks = world.width, world.rewards_by_slot, flat(course.masks)
        stock, restock = self.words.stock, self.words.restock
        position, action, gain, length = self.walk
        done = n_ended = 0
        for done in range(1, steps + 1):  # noqa: B007
            if position < 0:
                position, action = self.begin_episode(course)
            row = position * n_actions + action
            if offsets is None:
                first = row * width
            else:
                first, width = offsets[row], offsets[row + 1] - offsets[row]
            digits = (stock or restock()).pop() * width >> 32  # a column, then a 32-bit coin
            slot = first + (digits >> 32)
            if digits & 0xFFFFFFFF < thresholds[slot]:
                reached, reward = owns[slot], rewards[slot if by_slot else row]
            else:
                reached = aliases[slot]
                reward = rewards[first + alias_columns[slot] if by_slot else row]
            mask = None if masks is None or reached < 0 else self.mask_at(masks, reached)
            position, action = reached, experience(position, action, reward, reached, mask)
            gain += reward
            length += 1
            if reached < 0 or length >= max_length:
                gains[n_ended], lengths[n_ended] = gain, length
                position, action, gain, length = _BETWEEN_EPISODES
                n_ended += 1
                if n_ended == len(gains):
                    break
        self.walk = position, action, gain, length
        return done, n_ended

    def learn(self, *columns: Any) -> int:
        """Return how many rows were applied."""
        rows = zip(*(repeat(0) if c is None else c.tolist() for c in columns), strict=False)
        for i, (state, action, reward, following, ends, next_action) in enumerate(rows):
            if not (
                0 <= min(state, following) <= max(state, following) < self.n_states
                and 0 <= min(action, next_action) <= max(action, next_action) < self.n_actions
                and abs(reward) <= self.max_reward
            ):
                return i
            mask = self.mask_at(self.usable, following)
            outcome = ~following if ends else following
            self.experience(state, action, reward, outcome, mask, next_action)
        return len(columns[0])
