"""The twin of the indicators in dynaq.h, which explains the layout of their memory."""

import math
from typing import Any

from dynaq._checks import Floats

INPUT, MOMENTUM, PRICE_OVER_SMA, PRICE_OVER_EMA, BOLLINGER, RSI, VOLATILITY, MACD = range(8)


def change(value: float, base: float, relative: int) -> float:
    if not relative:
        return value - base
    return (value / base if base else value * math.inf) - 1.0


def update_mean(memory: Any, at: int, value: Any, alpha: float) -> Any:
    """pandas' adjusted exponential mean, kept at `at`, with its total weight in the next place."""
    weight = memory[at + 1] = memory[at + 1] * (1.0 - alpha) + 1.0
    memory[at] += (value - memory[at]) * (1.0 / weight)
    return memory[at]


class RunningIndicator:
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
            return change(close, update_mean(memory, 0, close, 2.0 / (n + 1.0)), relative)
        if kind == MOMENTUM:
            base, memory[bars % n] = memory[bars % n], close
            return 0.0 if bars < n else change(close, base, relative)
        if kind == PRICE_OVER_SMA:
            self._roll(bars, close)
            return change(close, memory[0] + memory[1] / n, relative)
        if kind == BOLLINGER:
            self._roll(bars, close)
            deviation = self._deviation()
            return (close - memory[0] - memory[1] / n) / (2.0 * deviation) if deviation else 0.0
        if kind == MACD:
            fast = update_mean(memory, 0, close, 2.0 / (n + 1.0))
            line = change(fast, update_mean(memory, 2, close, 2.0 / (self.slow + 1.0)), relative)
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
        self._roll(bars - 1, change(close, previous, relative))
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
