"""Features as scores, which mean the same on every symbol, and the forecast that is made of them.

A built-in indicator is divided by the deviation that it would have on a random walk of the
symbol's own volatility. Nothing is known of the units of any other feature, so it is divided by
its own usual size. It is also offered smoothed, since a noisy signal seldom pays for its trades.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq._checks import Floats
from dynaq.market.feature_kinds import Across, Feature, Indicator, Input
from dynaq.market.gauges import Gauger, Gauges, running_means

Scores = NDArray[np.float32]  # by (bar, symbol)

SMOOTHED = ", smoothed"
_LIMIT = 2.5  # so that one wild value cannot decide a forecast
_SIZE_SPAN, _SMOOTHING_SPAN = 1000, 60


def score_names(features: Sequence[Feature]) -> list[str]:
    return [
        feature.name + form
        for feature in features
        for form in (("",) if isinstance(feature, Indicator) else ("", SMOOTHED))
    ]


def inputs_of(features: Sequence[Feature]) -> list[Input]:
    """The features whose values a `Scorer` must be given."""
    inner = (f.feature if isinstance(f, Across) else f for f in features)
    return list({f.name: f for f in inner if isinstance(f, Input)}.values())


class Scorer:
    """Takes a panel's bars in any number of blocks, and gives the same scores."""

    def __init__(
        self, features: Sequence[Feature], symbols: Sequence[Hashable], relative: bool
    ) -> None:
        self.features, self.symbols = features, symbols
        self.gauger = Gauger(len(symbols), relative)
        self.memory: dict[str, Floats] = {}

    def run(
        self, days: Floats, closes: Floats, costs: Floats, inputs: Mapping[str, Floats]
    ) -> tuple[Gauges, list[Scores]]:
        """A symbol waits until it has had a value of each input, and then keeps the last one."""
        last = {name: self._means(f"last {name}", values, 1) for name, values in inputs.items()}
        gauges = self.gauger.run(days, closes, costs, np.sum([*last.values()], 0) if last else None)
        scores: list[Scores] = []
        for feature in self.features:
            name, inner = feature.name, feature.feature if isinstance(feature, Across) else feature
            if isinstance(inner, Input):
                values = last[inner.name]
            else:
                scores.append(self._indicator(name, inner, closes, gauges))
                if inner is feature:
                    continue
                values = scores.pop().astype(float)
            if isinstance(feature, Across):
                values = feature.of(np.where(gauges.shares > 0, values, np.nan), self.symbols)
                n_known = np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True), 1)
                squares = np.nansum(values**2, axis=1, keepdims=True) / n_known
            else:
                squares = self._means(f"size {name}", inputs[name] ** 2, _SIZE_SPAN)
            level = (values / np.sqrt(np.where(squares > 0, squares, np.inf))).clip(-_LIMIT, _LIMIT)
            smoothed = self._means(f"smoothed {name}", level, _SMOOTHING_SPAN)
            scores += [np.nan_to_num(form).astype(np.float32) for form in (level, smoothed)]
        return gauges, scores

    def _indicator(self, name: str, indicator: Indicator, closes: Floats, gauges: Gauges) -> Scores:
        scores, memory = np.empty(closes.shape, np.float32), self._own(name, 3 + indicator.n_memory)
        row, noise = indicator.row(), indicator.noise
        core.panel.scores(row, noise, _LIMIT, memory, closes, gauges.deviations, scores)
        return scores

    def _means(self, key: str, values: Floats, span: int) -> Floats:
        return running_means(self._own(key, 2), values, span)

    def _own(self, key: str, width: int) -> Floats:
        if key not in self.memory:
            self.memory[key] = np.zeros((len(self.symbols), width))
        return self.memory[key]


class Forecast(NamedTuple):
    """A symbol's coming move in deviations, as a weighted sum of its scores.

    `own` has a weight for each score, and `relative` one for each score less its mean over the
    listed symbols.
    """

    intercept: float
    own: Floats
    relative: Floats

    def of(self, scores: Sequence[Scores], shares: Floats) -> Floats:
        return self.without_means(scores) - self.means(scores, shares)

    def without_means(self, scores: Sequence[Scores]) -> Floats:
        return np.add(_weighted(self.own + self.relative, scores), self.intercept, dtype=float)

    def means(self, scores: Sequence[Scores], shares: Floats) -> Floats:
        """What the mean scores take off each bar's forecasts."""
        if not self.relative.any():
            return np.zeros((len(shares), 1))
        return np.asarray((_weighted(self.relative, scores) * shares).sum(axis=1, keepdims=True))


def _weighted(weights: Floats, scores: Sequence[Scores]) -> Scores:
    """Added in turn: a matrix product's bits would depend on the number of bars."""
    total = np.zeros(scores[0].shape, np.float32)
    for i in np.flatnonzero(weights).tolist():
        total += np.float32(weights[i]) * scores[i]
    return total
