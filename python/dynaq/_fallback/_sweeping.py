"""Prioritized sweeping (Sutton and Barto, 8.4). Twin of qcore/sweeping.pxi."""

import heapq
from typing import Any

import numpy as np

from dynaq._checks import Floats
from dynaq._fallback._agent import Agent, flat
from dynaq._fallback._model import DynaModel


class Sweeper:
    """A heap of pairs by priority. A promoted pair is pushed again; older entries are skipped."""

    def __init__(
        self, agent: Agent, model: DynaModel, priorities: Floats, threshold: float
    ) -> None:
        self.agent, self.model = agent, model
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

    def sweep(self) -> bool:
        """Give the most urgent pair its expected update, if there is such a pair."""
        while self.heap:
            key, pair = heapq.heappop(self.heap)
            if -key == self.priorities[pair]:
                agent, state = self.agent, pair // self.agent.n_actions
                old_value, target = agent.usable_value(state), self.expected_target(pair)
                agent.change = max(agent.change, abs(target - agent.q[pair]))
                agent.q[pair], self.priorities[pair] = target, 0.0
                self.promote_predecessors(state, old_value)
                return True
        return False

    def prioritize(self, pair: int, old_value: float) -> None:
        """After a real step from a state that was worth `old_value` until then."""
        self.promote(pair, abs(self.expected_target(pair) - self.agent.q[pair]))
        self.promote_predecessors(pair // self.agent.n_actions, old_value)

    def expected_target(self, pair: int) -> float:
        record, future = self.model.records[pair], 0.0
        for outcome, count in record.counts.items():
            if outcome >= 0:
                future += count * self.agent.usable_value(outcome)
        return record.reward + self.agent.gamma * (future / record.total)

    def promote_predecessors(self, state: int, old_value: float) -> None:
        """Promote each pair that leads to this state by how far its target has moved."""
        shift = self.agent.gamma * abs(self.agent.usable_value(state) - old_value)
        for pair in self.model.links[state] if shift > 0 else ():
            record = self.model.records[pair]
            self.promote(pair, shift * (record.counts[state] / record.total))
