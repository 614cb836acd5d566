"""Choosing an action, and the update of each rule. Twin of qcore/rules.pxi."""

from collections.abc import Sequence
from math import inf
from typing import Any, TypeAlias

from dynaq._fallback._sampling import Words

Q_LEARNING, DOUBLE, SARSA, EXPECTED_SARSA = range(4)
CONSTANT, HARMONIC, GEOMETRIC = range(3)

Mask: TypeAlias = Sequence[int] | None


def flat(array: Any) -> Any:
    """An array's items, which Python reaches three times as fast this way; None for None."""
    return None if array is None else array.reshape(-1).data


def rate_and_tick(rate: tuple[int, float, float, float], clock: float) -> tuple[float, float]:
    """A schedule's value at this clock, and the next clock."""
    kind, scale, shape, floor = rate
    if kind == HARMONIC:
        value = scale / (shape + clock)
        return floor if value < floor else value if value < 1.0 else 1.0, clock + 1.0
    return clock, max(clock * shape, floor)


class Agent:
    def __init__(self, settings: Any, tables: Any) -> None:
        self.n_actions: int = settings.n_actions
        self.n_pairs: int = settings.n_states * settings.n_actions
        self.rule: int = settings.rule_number
        self.gamma: float = settings.gamma
        self.alpha: float = settings.alpha_rate.scale
        self.alpha_rate = tuple(settings.alpha_rate)
        self.epsilon_rate = tuple(settings.epsilon_rate) if settings.epsilon_rate.kind else None
        self.q, self.clocks, self.visits = flat(tables.q), flat(tables.clocks), flat(tables.visits)
        self.usable: Any = None
        self.words = Words()
        self.steps = 0
        self.epsilon = self.epsilon_clock = self.change = 0.0

    def set_epsilon_clock(self, clock: float) -> None:
        self.epsilon = rate_and_tick(self.epsilon_rate, clock)[0] if self.epsilon_rate else clock
        self.epsilon_clock = clock

    def mask_at(self, masks: Any, state: int) -> Mask:
        first = state * self.n_actions
        return None if masks is None else masks[first : first + self.n_actions]

    def row_at(self, state: int, mask: Mask, table: int | None = None) -> list[float]:
        """A state's values in one table, or as choices see them. Masked ones are -inf."""
        first = state * self.n_actions + (self.n_pairs if table else 0)
        row: list[float] = self.q[first : first + self.n_actions].tolist()
        if self.rule == DOUBLE and table is None:
            row = [a + b for a, b in zip(row, self.row_at(state, None, 1), strict=True)]
        if mask is None:
            return row
        return [value if offered else -inf for value, offered in zip(row, mask, strict=True)]

    def best_usable(self, state: int) -> float:
        return max(self.row_at(state, self.mask_at(self.usable, state)))

    def choose(self, row: list[float], best: float, mask: Mask) -> int:
        """Epsilon-greedy. A word's upper half decides whether to explore; its lower half picks."""
        word = (self.words.stock or self.words.restock()).pop()
        ties: Sequence[int] = ()
        if word >> 32 >= self.epsilon * 4294967296.0 and best > -inf:
            if row.count(best) == 1:
                return row.index(best)
            ties = [action for action, value in enumerate(row) if value >= best]
        if not ties:
            ties = range(len(row)) if mask is None else [a for a, on in enumerate(mask) if on]
        return ties[(word & 0xFFFFFFFF) * len(ties) >> 32]

    def act(self, state: int, mask: Mask) -> int:
        row = self.row_at(state, mask)
        return self.choose(row, max(row), mask)

    def future_value(self, state: int, mask: Mask, table: int) -> float:
        """What a state is worth to any rule but SARSA. `table` is the one that DOUBLE updates."""
        row = self.row_at(state, mask, table)
        if self.rule == DOUBLE:
            return self.row_at(state, None, 1 - table)[row.index(max(row))]
        if self.rule != EXPECTED_SARSA:
            return max(row)
        total, count = 0.0, 0
        for action, value in enumerate(row):
            if mask is None or mask[action]:
                total, count = total + value, count + 1
        return (1.0 - self.epsilon) * max(row) + self.epsilon * (total / count)

    def move(self, entry: int, target: float) -> None:
        alpha = self.alpha
        if self.clocks is not None:
            alpha, self.clocks[entry] = rate_and_tick(self.alpha_rate, self.clocks[entry])
        value = self.q[entry]
        change = alpha * (target - value)
        self.q[entry] = value + change
        if abs(change) > self.change:
            self.change = abs(change)
