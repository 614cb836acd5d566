"""The Dyna model: what each state and action has led to. Twin of qcore/model.pxi.

Ctrl-C can land between any two calls, so each change is prepared first and then made at once.
"""

from collections import defaultdict
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynaq._fallback._agent import Mask
from dynaq._fallback._sampling import alias_table, take


class Record:
    recent: list[int]  # outcomes that the alias table does not cover yet

    def __init__(self, pair: int, reward: float, counts: dict[int, float]) -> None:
        self.pair, self.reward = pair, reward
        self.tabulate(counts)

    def tabulate(self, counts: dict[int, float]) -> None:
        table = list(counts), *alias_table(list(counts.values()))
        total = int(sum(counts.values()))
        self.counts, self.table, self.tabulated, self.recent = counts, table, total, []

    @property
    def total(self) -> int:
        return self.tabulated + len(self.recent)

    def sample(self, word: int) -> int:
        nth, word = take(word, self.total)
        if nth < len(self.recent):
            return self.recent[nth]
        outcomes, thresholds, aliases = self.table
        column, word = take(word, len(outcomes))
        return outcomes[column if word >> 32 < thresholds[column] else aliases[column]]


class DynaModel:
    def __init__(self, settings: Any) -> None:
        self.n_actions: int = settings.n_actions
        self.keeps_last, self.linked = settings.model == "last", settings.prioritized
        self.records: dict[int, Record] = {}
        self.visited: list[list[Record]] = []  # each visited state's records
        self.by_state: dict[int, list[Record]] = {}
        self.links: defaultdict[int, set[int]] = defaultdict(set)  # the pairs that lead to a state

    def add(self, record: Record) -> None:
        state = record.pair // self.n_actions
        siblings = self.by_state.get(state, [])
        if not siblings:
            self.by_state[state] = siblings
            self.visited += [siblings]
        siblings += [record]
        self.records[record.pair] = record

    def add_untried(self, state: int, mask: Mask) -> None:
        """In a new state, let each action lead back there with no reward until it is tried."""
        for action in range(0 if state in self.by_state else self.n_actions):
            if mask is None or mask[action]:
                self.add(Record(state * self.n_actions + action, 0.0, {state: 0.0}))

    def sample(self, word: int) -> tuple[int, float, int]:
        """A state seen before and an action taken there, with a reward and an outcome."""
        rank, word = take(word, len(self.visited))
        nth, word = take(word, len(self.visited[rank]))
        record = self.visited[rank][nth]
        return record.pair, record.reward, record.sample(word)

    def observe(self, pair: int, reward: float, outcome: int) -> None:
        record = self.records.get(pair)
        if record is None:
            self.add(Record(pair, reward, {outcome: 1.0}))
        elif self.keeps_last or record.total == 0:
            forgotten = dict.fromkeys(record.counts, 0.0) if self.linked else {}
            record.tabulate(forgotten | {outcome: 1.0})
            record.reward = reward
        else:
            record.reward += (reward - record.reward) / (record.total + 1)
            if self.linked or len(record.recent) + 1 == len(record.counts):
                counts = record.counts.copy()
                for recent in (*record.recent, outcome):
                    counts[recent] = counts.get(recent, 0.0) + 1.0
                record.tabulate(counts)
            else:
                record.recent.append(outcome)
        if self.linked:
            self.links[outcome].add(pair)

    def is_empty(self) -> bool:
        return not self.visited

    def dump(self) -> tuple[NDArray[Any], ...]:
        records = [record for siblings in self.visited for record in siblings]
        heads = [(record.pair, len(record.counts), len(record.recent)) for record in records]
        return (
            np.array(heads, np.int64).reshape(-1, 3),
            np.array([record.reward for record in records], np.float64),
            np.array([outcome for record in records for outcome in record.counts], np.int32),
            np.array([n for record in records for n in record.counts.values()], np.float64),
            np.array([outcome for record in records for outcome in record.recent], np.int32),
        )

    def load(self, *arrays: NDArray[Any]) -> None:
        heads, rewards, outcomes, counts, recent = (iter(array.tolist()) for array in arrays)
        tallies = zip(outcomes, counts, strict=True)
        for (pair, size, n_recent), reward in zip(heads, rewards, strict=True):
            record = Record(pair, reward, dict(islice(tallies, size)))
            record.recent += islice(recent, n_recent)
            self.add(record)
            for outcome in record.counts if self.linked else ():
                self.links[outcome].add(pair)
