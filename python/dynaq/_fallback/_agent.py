"""The tables, the schedules and the epsilon-greedy choice. Twin of agent.pxi and policy.pxi."""

from collections.abc import Sequence
from math import inf
from typing import Any, TypeAlias

from dynaq._checks import Bools
from dynaq._fallback._sampling import SplitMix64

CONSTANT, HARMONIC, GEOMETRIC = range(3)

Mask: TypeAlias = Sequence[int] | None


def flat(array: Any) -> Any:
    """An array's items, which Python reaches three times as fast this way; None for None."""
    return None if array is None else array.reshape(-1).data


def rate_at(rate: Any, clock: float) -> float:
    if rate.kind != HARMONIC:
        return clock
    value: float = rate.scale / (rate.shape + clock)
    return rate.floor if value < rate.floor else value if value < 1.0 else 1.0


def ticked(rate: Any, clock: float) -> float:
    return clock + 1.0 if rate.kind == HARMONIC else max(clock * rate.shape, rate.floor)


class Agent:
    def __init__(self, settings: Any, arrays: Any) -> None:
        self.settings = settings
        self.n_actions: int = settings.n_actions
        self.n_pairs: int = settings.n_states * settings.n_actions
        self.rule: str = settings.rule
        self.gamma: float = settings.gamma
        self.use_schedules(settings, arrays.clocks)
        self.q, self.visits = flat(arrays.q), flat(arrays.visits)
        self.usable: Any = None  # the masks to use where no real step supplies one
        self.usable_table: Bools | None = None  # the same, as an array
        self.random = SplitMix64(0)
        self.steps = 0
        self.epsilon = self.epsilon_clock = self.change = self.gain = 0.0
        self.traces: list[tuple[int, float, float]] = []  # pair, alpha and eligibility
        self.trace_state = -1  # where the traced steps led

    def use_schedules(self, settings: Any, clocks: Any) -> None:
        self.alpha: float = settings.alpha_rate.scale  # if it is constant
        self.alpha_rate, self.epsilon_rate = settings.alpha_rate, settings.epsilon_rate
        self.gain_rate: float = settings.gain_rate
        self.clocks = flat(clocks)

    def alpha_of(self, entry: int) -> float:
        return self.alpha if self.clocks is None else rate_at(self.alpha_rate, self.clocks[entry])

    def next_alpha(self, entry: int) -> float:
        """The step size of a schedule, whose clock then ticks."""
        clock = self.clocks[entry]
        self.clocks[entry] = ticked(self.alpha_rate, clock)
        return rate_at(self.alpha_rate, clock)

    def count_visit(self, pair: int) -> None:
        self.visits[pair] += 1
        self.steps += 1
        if self.usable is not None:
            self.usable[pair] = True
        if self.epsilon_rate.kind != CONSTANT:
            self.epsilon_clock = ticked(self.epsilon_rate, self.epsilon_clock)
            self.epsilon = rate_at(self.epsilon_rate, self.epsilon_clock)

    def usable_mask(self, state: int) -> Mask:
        first = state * self.n_actions
        return None if self.usable is None else self.usable[first : first + self.n_actions]

    def row_at(self, state: int, mask: Mask, table: int = 0) -> list[float]:
        """A state's action values in one table. Masked ones are -inf."""
        first = table * self.n_pairs + state * self.n_actions
        row: list[float] = self.q[first : first + self.n_actions].tolist()
        if mask is None:
            return row
        return [value if offered else -inf for value, offered in zip(row, mask, strict=True)]

    def usable_value(self, state: int) -> float:
        return max(self.row_at(state, self.usable_mask(state)))

    def epsilon_greedy(self, state: int, mask: Mask) -> int:
        """A word's upper half decides whether to explore; its lower half picks."""
        row = self.row_at(state, mask)
        if self.rule == "double":
            row = [a + b for a, b in zip(row, self.row_at(state, mask, 1), strict=True)]
        best, word = max(row), self.random.draw()
        if word >> 32 < self.epsilon * 2.0**32 or not best > -inf:
            candidates = [action for action in range(len(row)) if mask is None or mask[action]]
        elif row.count(best) == 1:
            return row.index(best)
        else:
            candidates = [action for action, value in enumerate(row) if value == best]
        return candidates[word % 2**32 * len(candidates) >> 32]

    def first_action(self, state: int, mask: Mask) -> int:
        """The first action of an episode, which owes nothing to earlier steps."""
        self.trace_state = -1
        return self.epsilon_greedy(state, mask)
