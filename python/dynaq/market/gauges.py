"""The risk of each symbol, and its share of a panel's, as they were known on each bar."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq._checks import Floats

WARMUP = 20  # changes of price before a symbol's deviation is known
_CASH_LIKE = 0.1  # of the mean deviation: a symbol that moves less is close to cash
_COMMON_SPAN = 60
# Relatives are counted on 100 weeks of daily bars, since markets close at different hours.
_BARS_A_STEP, _STEPS_KEPT, _BARS_A_REVIEW = 5, 100, 125
_FEWEST_STEPS = 20
_LARGEST_MOVE = 4.0  # deviations


class _GaugeRules(NamedTuple):
    relative: bool
    recent_span: int = 35
    usual_span: int = 1000
    recent_weight: float = 0.7  # volatility clusters, but also returns to its usual level
    warmup: int = WARMUP
    # A symbol has ended once both have passed without a price. Until then it may be a holiday.
    patience_bars: int = 5
    patience_days: float = 7.0


@dataclass(frozen=True, eq=False)
class Gauges:
    """By (bar, symbol): in returns, or in money for prices that may pass through zero."""

    changes: Floats  # since the symbol's last price; 0 where it has none
    deviations: Floats  # of the next change; NaN unless the symbol is listed
    shares: Floats  # of the panel's risk: they sum to 1 over the listed symbols
    costs: Floats  # of buying or selling a position of 1
    common_variances: Floats  # by bar: of holding every symbol at its share, in deviations

    def __getitem__(self, span: slice) -> Self:
        return type(self)(*(getattr(self, field.name)[span] for field in fields(self)))


def running_means(memory: Floats, values: Floats, span: int) -> Floats:
    """Exponential means by (bar, symbol) that skip NaN, going on from (symbols, 2) of `memory`."""
    means = np.empty(values.shape)
    core.panel.running_means(memory, np.ascontiguousarray(values, float), span, means)
    return means


class Gauger:
    """Takes a panel's bars in any number of blocks, and gives the same gauges."""

    def __init__(self, n_symbols: int, relative: bool) -> None:
        self.relative, self.n_bars = relative, 0
        self.listings = np.zeros((n_symbols, 8))
        self.weights = np.ones(n_symbols)
        self.moves = np.full((_BARS_A_STEP * _STEPS_KEPT, n_symbols), np.nan, np.float32)  # a ring
        self.last_deviations, self.last_shares = np.full(n_symbols, np.nan), np.zeros(n_symbols)
        self.common = np.ones((1, 2))  # until bars show otherwise, all symbols move as one

    def run(self, days: Floats, closes: Floats, costs: Floats, waiting: Floats | None) -> Gauges:
        """`days` holds each bar's time in days. Where `waiting` is NaN, a symbol is not listed."""
        changes, deviations, shares = (np.empty(closes.shape) for _ in range(3))
        rules = _GaugeRules(self.relative)
        core.panel.deviations(rules, self.listings, days, closes, changes, deviations)
        if waiting is not None:
            deviations[np.isnan(waiting)] = np.nan
        together, start = np.empty((len(closes), 1)), 0
        while start < len(closes):
            span = slice(start, start + _BARS_A_REVIEW - self.n_bars % _BARS_A_REVIEW)
            core.panel.shares(deviations[span], self.weights, _CASH_LIKE, shares[span])
            together[span, 0] = self._remember(changes[span], deviations[span], shares[span])
            if self.n_bars % _BARS_A_REVIEW == 0:
                self.weights = _weights_among_relatives(self.moves)
            start = span.stop
        common = running_means(self.common, together**2, _COMMON_SPAN)[:, 0]
        return Gauges(changes, deviations, shares, costs, common)

    def _remember(self, changes: Floats, deviations: Floats, shares: Floats) -> Floats:
        """Keep these bars' moves, and return the move of all together; NaN if none was listed."""
        moves = changes / np.vstack([self.last_deviations, deviations[:-1]])
        held = np.vstack([self.last_shares, shares[:-1]])
        first = self.n_bars % len(self.moves)
        self.moves[first : first + len(moves)] = moves.clip(-_LARGEST_MOVE, _LARGEST_MOVE)
        self.last_deviations, self.last_shares = deviations[-1].copy(), shares[-1].copy()
        self.n_bars += len(moves)
        together = np.where(held > 0, held * moves, 0.0).sum(axis=1)
        return np.where(held.any(axis=1), together, np.nan)


def _weights_among_relatives(moves: NDArray[np.float32]) -> Floats:
    """Less for a symbol whose moves many others share.

    Its relatives number the sum of its squared correlations. A weight of 1 over that would count a
    cluster as one bet. Correlations are noisy, so the square root goes halfway from equal weights.
    """
    steps = moves.reshape(_STEPS_KEPT, _BARS_A_STEP, -1).sum(axis=1, dtype=float)
    n_known = np.count_nonzero(~np.isnan(steps), axis=0)
    steps[np.isnan(steps)] = 0.0
    lengths = np.sqrt(np.square(steps).sum(axis=0))
    judged = (n_known >= _FEWEST_STEPS) & (lengths > 0)
    weights = np.ones(len(judged))
    if judged.any():
        # Products of whole numbers are exact, so every BLAS gives the same bits.
        units = np.rint(steps[:, judged] * (256 / lengths[judged]))
        # Going by way of (steps, steps) keeps time and memory linear in the symbols.
        sums = (units * ((units @ units.T) @ units)).sum(axis=0) / np.square(units).sum(axis=0) ** 2
        by_chance = (judged.sum() - 1) / n_known.max()
        others = np.maximum(sums - 1 - by_chance, 0.0) * (n_known.max() / n_known[judged])
        weights[judged] = 1 / np.sqrt(1 + others)
        weights[~judged] = np.median(weights[judged])
    return weights
