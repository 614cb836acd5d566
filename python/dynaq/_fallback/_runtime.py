"""The twin of qcore/_runtime.pyx and of dynaq.h, which explains the layout of memory."""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats

INPUT, MOMENTUM, PRICE_OVER_SMA, PRICE_OVER_EMA, BOLLINGER, RSI, VOLATILITY, MACD = range(8)
BAD_CLOSE, BAD_POSITION, BAD_INPUT = 1, 2, 3


def _change(value: float, base: float, relative: int) -> float:
    if not relative:
        return value - base
    return (value / base if base else value * math.inf) - 1.0


def update_mean(memory: Any, at: int, value: Any, alpha: float) -> Any:
    """pandas' adjusted exponential mean, kept at `at`, with its total weight in the next place."""
    weight = memory[at + 1] = memory[at + 1] * (1.0 - alpha) + 1.0
    memory[at] += (value - memory[at]) * (1.0 / weight)
    return memory[at]


class Indicator:
    def __init__(self, row: list[int], memory: Floats) -> None:
        self.kind, self.n, self.slow, self.signal, self.relative, self.warmup = row[:6]
        self.memory: Any = memory.data

    def update(self, bars: int, previous: float, close: float) -> float:
        value = self._value(bars, previous, close)
        return math.nan if bars < self.warmup else value

    def rescale(self, factor: float) -> None:
        if self.relative and self.kind == VOLATILITY:
            return
        averages = self.kind in (PRICE_OVER_EMA, RSI, MACD)
        n_in_prices = 4 if self.relative and self.kind == MACD else len(self.memory)
        for i in range(0, n_in_prices, 2 if averages else 1):
            self.memory[i] *= factor
        if n_in_prices > 0 and not averages and self.kind != MOMENTUM:
            self.memory[2] *= factor

    def _value(self, bars: int, previous: float, close: float) -> float:
        kind, n, relative, memory = self.kind, self.n, self.relative, self.memory
        if kind == PRICE_OVER_EMA:
            return _change(close, update_mean(memory, 0, close, 2.0 / (n + 1.0)), relative)
        if kind == MOMENTUM:
            base, memory[bars % n] = memory[bars % n], close
            return 0.0 if bars < n else _change(close, base, relative)
        if kind == PRICE_OVER_SMA:
            self._roll(bars, close)
            return _change(close, memory[0] + memory[1] / n, relative)
        if kind == BOLLINGER:
            self._roll(bars, close)
            deviation = self._deviation()
            return (close - memory[0] - memory[1] / n) / (2.0 * deviation) if deviation else 0.0
        if kind == MACD:
            fast = update_mean(memory, 0, close, 2.0 / (n + 1.0))
            line = _change(fast, update_mean(memory, 2, close, 2.0 / (self.slow + 1.0)), relative)
            return (
                line - update_mean(memory, 4, line, 2.0 / (self.signal + 1.0))
                if self.signal
                else line
            )
        if bars == 0:
            return 0.0
        if kind == RSI:
            net = update_mean(memory, 0, close - previous, 1.0 / n)
            gross = update_mean(memory, 2, abs(close - previous), 1.0 / n)
            return 50.0 + 50.0 * net / gross if gross > 0.0 else 50.0
        self._roll(bars - 1, _change(close, previous, relative))
        return self._deviation()

    def _roll(self, count: int, value: float) -> None:
        window, slot = self.memory, count % self.n
        leaving, entering = window[3 + slot] - window[0], value - window[0]
        window[3 + slot] = value
        if slot < self.n - 1:
            window[1] += entering - leaving
            window[2] += (entering - leaving) * (entering + leaving)
            return
        total = squares = 0.0
        for kept in window[3:]:
            total += kept - value
            squares += (kept - value) * (kept - value)
        window[0], window[1], window[2] = value, total, squares

    def _deviation(self) -> float:
        window, n = self.memory, self.n
        variance = (window[2] - window[1] * window[1] / n) / (n - 1)
        return math.sqrt(variance) if variance > 0.0 else 0.0


def indicate(row: NDArray[np.int32], memory: Floats, closes: Floats, out: Floats) -> None:
    update, prices = Indicator(row.tolist(), memory).update, closes.tolist()
    out[:] = list(map(update, range(len(prices)), [0.0, *prices], prices))


def extend(states: NDArray[np.int32], edges: Floats, values: Floats) -> None:
    longer = states * (len(edges) + 1) + np.searchsorted(edges, values)
    states[:] = np.where((states < 0) | np.isnan(values), -1, longer)


class Trader:
    def __init__(
        self,
        features: NDArray[np.int32],
        edges: Floats,
        positions: Floats,
        actions: NDArray[np.uint8],
        needs_positive: bool,
        memory: Floats,
        inputs: Floats,
        refuse: Callable[[int, float], NoReturn],
    ) -> None:
        memory[:] = 0.0
        owned = np.split(memory[1 + len(features) :], np.cumsum(features[:-1, 6]))
        self._indicators = list(map(Indicator, features.tolist(), owned))
        self._edges = [part.tolist() for part in np.split(edges, np.cumsum(features[:-1, 7]))]
        self._positions: list[float] = positions.tolist()
        self._actions = actions.tolist()
        self._needs_positive = needs_positive
        self._memory: Any = memory.data
        self._inputs = inputs
        self._refuse = refuse
        self._bars = 0
        self._held: int = self._nearest(0.0)
        self._before = self._held

    def on_bar(self, close: float, position: float | None) -> float:
        if not math.isfinite(close) or (self._needs_positive and close <= 0.0):
            self._refuse(BAD_CLOSE, close)
        if position is not None and not math.isfinite(position):
            self._refuse(BAD_POSITION, close)
        inputs = self._inputs.tolist()
        if any(map(math.isinf, inputs)):
            self._refuse(BAD_INPUT, close)

        close, memory, state = float(close), self._memory, 0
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
        return self._positions[self._held]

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
