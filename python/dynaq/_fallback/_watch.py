"""The twin of qcore/watch.pxi, whose structs are rows of floats here."""

import math
from typing import Any

from dynaq._checks import Floats
from dynaq._fallback._indicators import change, update_mean

SIZE_ALPHA, SIZE_KNOWN = 2.0 / 61.0, 25.0
VARIANCE_ALPHA, LARGEST_SCORE = 2.0 / 251.0, 5.0
N_BARS, TOTAL, SQUARES, VARIANCE, _, SHORTFALL, N_SHORT, ALARM, SINCE = range(9)
FIRST, LAST, TARGET, PREVIOUS_TARGET, N_UNCHANGED, N_MISSED, SIZE, SIZE_WEIGHT = range(8)
MOST_UNCHANGED, MOST_MISSED, LEAST_SIZE, MOST_SIZE = range(8, 12)


class Watch:
    def __init__(self, rules: Any, costs: Floats, gains: Floats, prices: Floats) -> None:
        self._rules, self._costs = rules, costs.tolist()
        self._gains: Any = gains.data
        self._symbols: list[Any] = [row.data for row in prices]

    def run(self, closes: Floats, targets: Floats, seconds: Floats) -> None:
        for bar in zip(closes.tolist(), targets.tolist(), seconds.data, strict=True):
            self.take(*bar)

    def take(self, closes: list[float], targets: list[float], seconds: float) -> None:
        gain = 0.0
        for symbol, close, target, cost in zip(
            self._symbols, closes, targets, self._costs, strict=True
        ):
            moved = _follow_price(symbol, close, self._rules.relative)
            gain += symbol[PREVIOUS_TARGET if self._rules.lagged else TARGET] * moved
            gain -= abs(symbol[TARGET] - symbol[PREVIOUS_TARGET]) * cost
            symbol[PREVIOUS_TARGET], symbol[TARGET] = symbol[TARGET], target
        if not seconds <= self._gains[SINCE]:
            _follow_gain(self._gains, self._rules, gain)


def _follow_price(symbol: Any, close: float, relative: bool) -> float:
    if math.isnan(symbol[LAST]):
        symbol[FIRST] = symbol[LAST] = close
        return 0.0
    if math.isnan(close):
        symbol[N_MISSED] += 1.0
        return 0.0
    moved = change(close, symbol[LAST], relative)
    symbol[N_UNCHANGED] = symbol[N_UNCHANGED] + 1.0 if moved == 0.0 else 0.0
    symbol[MOST_UNCHANGED] = max(symbol[MOST_UNCHANGED], symbol[N_UNCHANGED])
    symbol[MOST_MISSED] = max(symbol[MOST_MISSED], symbol[N_MISSED])
    symbol[LAST], symbol[N_MISSED] = close, 0.0
    size = update_mean(symbol, SIZE, abs(moved), SIZE_ALPHA)
    if symbol[SIZE_WEIGHT] < SIZE_KNOWN:
        symbol[LEAST_SIZE] = symbol[MOST_SIZE] = size
    symbol[LEAST_SIZE] = min(symbol[LEAST_SIZE], size)
    symbol[MOST_SIZE] = max(symbol[MOST_SIZE], size)
    return moved


def _follow_gain(gains: Any, rules: Any, gain: float) -> None:
    variance = max(gains[VARIANCE], rules.least_variance)
    if gain == 0.0 and gains[N_BARS] == 0.0:
        return
    gains[N_BARS] += 1.0
    gains[TOTAL] += gain
    gains[SQUARES] += gain * gain
    update_mean(gains, VARIANCE, gain * gain, VARIANCE_ALPHA)
    if rules.least_variance > 0.0:
        score = min(max(gain / math.sqrt(variance), -LARGEST_SCORE), LARGEST_SCORE)
        gains[SHORTFALL] = min(gains[SHORTFALL] + (rules.allowance - score), 2.0 * rules.limit)
        gains[N_SHORT] += 1.0
        if gains[SHORTFALL] > rules.limit:
            gains[ALARM] = 1.0
        elif gains[SHORTFALL] <= 0.0:
            gains[SHORTFALL] = gains[N_SHORT] = gains[ALARM] = 0.0
