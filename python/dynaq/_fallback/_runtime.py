"""The twin of qcore/_runtime.pyx, and of the guards and the trader in dynaq.h."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats
from dynaq._fallback._indicators import INPUT, RunningIndicator
from dynaq._fallback._watch import Watch as Watch

OK, BAD_CLOSE, BAD_POSITION, BAD_INPUT, BAD_TIME, JUMP, FAR_POSITION, OTHER_SPACING = range(8)
UNLIKE = 1.9


def indicate(row: NDArray[np.int32], memory: Floats, closes: Floats, out: Floats) -> None:
    update, prices = RunningIndicator(row.tolist(), memory).update, closes.tolist()
    out[:] = list(map(update, range(len(prices)), [0.0, *prices], prices))


def extend(states: NDArray[np.int32], edges: Floats, values: Floats) -> None:
    longer = states * (len(edges) + 1) + np.searchsorted(edges, values)
    states[:] = np.where((states < 0) | np.isnan(values), -1, longer)


def rescale(row: NDArray[np.int32], memory: Floats, factor: float) -> None:
    RunningIndicator(row.tolist(), memory).rescale(factor)


def _is_jump(ratio: Any, change: Any, last: Any, close: Any) -> Any:
    """For numbers or arrays."""
    a, b = abs(last), abs(close)
    return ((b > a * ratio) | (a > b * ratio)) & (ratio > 0.0) & (abs(close - last) > change)


def _tick(clock: list[float], spacing: Sequence[float], seconds: float, confirmed: bool) -> int:
    usual, shortest, most_odd = spacing
    gap = seconds - clock[0]
    is_odd = usual > 0.0 and (gap > usual * UNLIKE or gap * UNLIKE < usual)
    n_odd = clock[1] + 1.0 if is_odd else 0.0
    if not math.isfinite(seconds) or gap <= 0.0:
        return BAD_TIME
    if not confirmed and (gap < shortest or n_odd > most_odd):
        return OTHER_SPACING
    clock[:] = seconds, 0.0 if confirmed else n_odd
    return OK


def tick(clock: Floats, spacing: Floats, seconds: Floats, confirmed: bool) -> tuple[int, int]:
    moved, limits = clock.tolist(), spacing.tolist()
    statuses = ((_tick(moved, limits, time, confirmed), i) for i, time in enumerate(seconds.data))
    refusal = next((found for found in statuses if found[0]), (OK, 0))
    clock[:] = moved
    return refusal


def first_jump(limits: Floats, lasts: Floats, closes: Floats) -> tuple[int, int] | None:
    for bar, row in enumerate(closes):
        if (jumps := _is_jump(limits[:, 0], limits[:, 1], lasts, row)).any():
            return bar, int(jumps.argmax())
        np.copyto(lasts, row, where=~np.isnan(row))
    return None


class SymbolTrader:
    def __init__(
        self,
        table: Any,
        memory: Floats,
        inputs: Floats,
        clock: Floats,
        watch: Watch,
        refuse: Callable[[int, float, Any, Any], NoReturn],
    ) -> None:
        features, memory[:] = table.features, 0.0
        owned = np.split(memory[1 + len(features) :], np.cumsum(features[:-1, 6]))
        self._indicators = list(map(RunningIndicator, features.tolist(), owned))
        self._edges = [part.tolist() for part in np.split(table.edges, features[:-1, 7].cumsum())]
        self._positions: list[float] = table.positions.tolist()
        self._actions = table.actions.tolist()
        self._needs_positive = table.needs_positive
        self._jump, self._spacing = table.baseline[:2].tolist(), table.baseline[2:5].tolist()
        self._memory: Any = memory.data
        self._inputs, self._clock, self._watch, self._refuse = inputs, clock, watch, refuse
        self._bars = 0
        self._held: int = self._nearest(0.0)
        self._before = self._held

    def on_bar(
        self, close: float, position: float | None, seconds: float | None, confirmed: bool
    ) -> float:
        clock, inputs = self._clock.tolist(), self._inputs.tolist()
        status = OK if seconds is None else _tick(clock, self._spacing, seconds, confirmed)
        if status := status or self._status(close, inputs, position, confirmed):
            self._refuse(status, close, position, seconds)
        self._clock[:] = clock
        self._decide(float(close), inputs, position)
        target = self._positions[self._held]
        self._watch.take([float(close)], [target], math.nan if seconds is None else seconds)
        return target

    def run(
        self, closes: Floats, inputs: Floats, closed: NDArray[np.uint8], seconds: Floats
    ) -> None:
        bars = zip(closes.data, inputs.tolist(), closed.data, seconds.data, strict=True)
        for close, values, flat, time in bars:
            self._decide(close, values, None)
            if flat:
                self._held = self._nearest(0.0)
            self._watch.take([close], [self._positions[self._held]], time)

    def _status(
        self, close: float, inputs: list[float], position: float | None, confirmed: bool
    ) -> int:
        if not math.isfinite(close) or (self._needs_positive and close <= 0.0):
            return BAD_CLOSE
        if position is not None and not math.isfinite(position):
            return BAD_POSITION
        if any(map(math.isinf, inputs)):
            return BAD_INPUT
        if confirmed:
            return OK
        low, high = self._positions[0], self._positions[-1]
        margin = max(high, -low)
        if position is not None and not low - margin <= position <= high + margin:
            return FAR_POSITION
        ratio, change = self._jump
        return JUMP if self._bars and _is_jump(ratio, change, self._memory[0], close) else OK

    def _decide(self, close: float, inputs: list[float], position: float | None) -> None:
        memory, state = self._memory, 0
        for i, (indicator, edges) in enumerate(zip(self._indicators, self._edges, strict=True)):
            if indicator.kind == INPUT:
                value = inputs.pop(0)
            else:
                value = indicator.update(self._bars, memory[0], close)
            memory[1 + i] = value
            unknown = state < 0 or value != value
            state = -1 if unknown else state * (len(edges) + 1) + bisect_left(edges, value)
        memory[0] = close
        self._bars += 1
        self._before = self._held if position is None else self._nearest(float(position))
        self._held = self._before if state < 0 else self._actions[state][self._before]

    def adjust(self, factor: float) -> None:
        self._memory[0] *= factor
        for indicator in self._indicators:
            indicator.rescale(factor)

    def counters(self) -> tuple[int, int, int]:
        return self._bars, self._held, self._before

    def resume(self, bars: int, held: int, before: int) -> None:
        self._bars, self._held, self._before = bars, held, before

    def _nearest(self, position: float) -> int:
        levels, i = self._positions, 0
        while i + 1 < len(levels) and position - levels[i] > levels[i + 1] - position:
            i += 1
        return i
