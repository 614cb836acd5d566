"""Simulated updates: Dyna-Q, Dyna-Q+ and prioritized sweeping. Twin of qcore/planner.pxi."""

import heapq
from math import sqrt
from typing import Any

import numpy as np

from dynaq._checks import Floats
from dynaq._fallback._model import Model
from dynaq._fallback._rules import DOUBLE, Agent, flat
from dynaq._fallback._sampling import take


class Queue:
    """Pairs by priority. A promoted pair is pushed again, and its older entries are skipped."""

    def __init__(self, priorities: Floats, threshold: float) -> None:
        self.priorities, self.threshold = flat(priorities), threshold
        self.rebuild(np.flatnonzero(priorities > threshold).tolist())

    def rebuild(self, pairs: Any) -> None:
        entries = {(-self.priorities[pair], pair) for pair in pairs}
        self.heap: list[tuple[float, int]]
        self.heap = sorted(entry for entry in entries if -entry[0] > self.threshold)
        self.room = 4 * len(self.heap) + 1024

    def promote(self, pair: int, amount: float) -> None:
        self.priorities[pair] += amount
        if self.priorities[pair] > self.threshold:
            heapq.heappush(self.heap, (-self.priorities[pair], pair))
            if len(self.heap) > self.room:
                self.rebuild(pair for _, pair in self.heap)

    def pop(self) -> int | None:
        while self.heap:
            key, pair = heapq.heappop(self.heap)
            if -key == self.priorities[pair]:
                self.priorities[pair] = 0.0
                return pair
        return None


class Planner:
    def __init__(self, agent: Agent, settings: Any, tables: Any) -> None:
        self.agent = agent
        self.model = Model(settings.n_actions, settings.model == "last", settings.prioritized)
        self.planning_steps: int = settings.planning_steps
        self.bonus: float = settings.exploration_bonus
        self.tried_at = flat(tables.tried_at)
        self.queue = (
            Queue(tables.priorities, settings.priority_threshold) if settings.prioritized else None
        )

    def digest(self, state: int, pair: int, reward: float, outcome: int, before: float) -> None:
        """Record a real transition, then plan. `before` is what its state was worth until then."""
        agent = self.agent
        if self.tried_at is not None:
            self.tried_at[pair] = agent.steps
            if state not in self.model.by_state:
                for other in range(state * agent.n_actions, (state + 1) * agent.n_actions):
                    if agent.usable is None or agent.usable[other]:
                        self.model.imagine(other)
        self.model.observe(pair, reward, outcome)
        if self.queue:
            self.queue.promote(pair, abs(self.backup(pair) - agent.q[pair]))
            self.alert(self.queue, state, before)
        self.plan(self.planning_steps)

    def plan(self, n: int) -> None:
        for _ in range(n):
            if not self.queue:
                self.replay()
            elif not self.sweep(self.queue):
                return

    def replay(self) -> None:
        agent, visited = self.agent, self.model.visited
        word, table = agent.words.draw(), 0
        if agent.rule == DOUBLE:
            table, word = take(word, 2)
        rank, word = take(word, len(visited))
        nth, word = take(word, len(visited[rank]))
        record = visited[rank][nth]
        outcome, target = record.sample(word), record.reward
        if self.tried_at is not None:
            target += self.bonus * sqrt(agent.steps - self.tried_at[record.pair])
        if outcome >= 0:
            mask = agent.mask_at(agent.usable, outcome)
            target += agent.gamma * agent.future_value(outcome, mask, table)
        agent.move(table * agent.n_pairs + record.pair, target)

    def sweep(self, queue: Queue) -> bool:
        """Give the most urgent pair its full backup, if there is such a pair."""
        agent, pair = self.agent, queue.pop()
        if pair is None:
            return False
        state = pair // agent.n_actions
        before, target = agent.best_usable(state), self.backup(pair)
        agent.change = max(agent.change, abs(target - agent.q[pair]))
        agent.q[pair] = target
        self.alert(queue, state, before)
        return True

    def backup(self, pair: int) -> float:
        record, future = self.model.records[pair], 0.0
        for outcome, count in record.counts.items():
            if outcome >= 0:
                future += count * self.agent.best_usable(outcome)
        return record.reward + self.agent.gamma * (future / record.total)

    def alert(self, queue: Queue, state: int, before: float) -> None:
        """Promote each pair that leads to this state by how far its backup has moved."""
        shift = self.agent.gamma * abs(self.agent.best_usable(state) - before)
        for pair in self.model.links[state] if shift > 0 else ():
            record = self.model.records[pair]
            queue.promote(pair, shift * (record.counts[state] / record.total))
