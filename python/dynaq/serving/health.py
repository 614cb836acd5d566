"""Whether a running policy still meets the market that it was tested on.

Gains are judged by Page's cumulative sum. Each bar's gain on paper is measured in deviations, and
what it lacks of about half the expected gain is added to a shortfall, which never falls below 0. A
live edge keeps that shortfall small, and a dead one makes it grow steadily. The alarm goes at a
level that a live edge reaches in 1 of 25 spans of four years, and stays until the shortfall is 0.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dynaq import _core as core
from dynaq._checks import Bools, Floats
from dynaq.market.bars import listed
from dynaq.serving.baseline import Served
from dynaq.serving.blocks import DAY

# The structs of qcore/watch.pxi, by column.
_N_BARS, _TOTAL, _SQUARES, _VARIANCE, _WEIGHT, _SHORTFALL, _N_SHORT, _ALARM, _SINCE = range(9)
FIRST, LAST, TARGET, PREVIOUS_TARGET, _N_UNCHANGED, N_MISSED, _SIZE, _SIZE_WEIGHT = range(8)
_MOST_UNCHANGED, _MOST_MISSED, _LEAST_SIZE, _MOST_SIZE = range(8, 12)
_SIZE_KNOWN = 25.0

_YEARS, _FEWEST_BARS = 4, 1000  # the span in which false alarms are counted
_ALLOWANCE = 0.45  # of the expected gain: half would suit a death, and less a reversal
_HEAD_START = 0.35  # of the limit, since a policy most often fails from its first live bar
_PRIOR_BARS = 50.0  # the weight of the expected variance, against live gains
_FROZEN_BARS, _SILENT_BARS, _DELISTED_BARS = 5, 4, 60
_UNLIKE_SIZE = 2.0
_FAR = 1.0  # of the width of a feature's range in training
_MANY = 0.25  # of the symbols; in a large panel, some are always having a strange day


@dataclass(frozen=True)
class Health:
    """What `Trader.health` found.

    Attributes
    ----------
    reasons : list of str
        Each thing that is wrong, in a sentence.
    n_bars : int
        The bars whose gains have been judged: those since training, once something was held.
    sharpe : float
        The yearly Sharpe ratio on those bars, on paper and after costs; NaN if there is none yet.
    expected_sharpe : float
        That of the walk-forward test or, if the strategy carries none, of its training bars.
    """

    reasons: list[str]
    n_bars: int
    sharpe: float
    expected_sharpe: float

    @property
    def ok(self) -> bool:
        """Whether nothing is wrong."""
        return not self.reasons

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(self.reasons) or "Healthy."


class _WatchRules(NamedTuple):
    relative: bool
    lagged: bool
    allowance: float
    limit: float
    least_variance: float


class Monitor:
    """Follows each symbol's prices and the gains of the targets, in constant memory."""

    def __init__(self, served: Served, symbols: Sequence[str]) -> None:
        baseline, self._served, self._symbols = served.baseline, served, np.array(symbols)
        self.gains, self.prices = np.zeros(9), np.zeros((len(symbols), 12))
        self.prices[:, [FIRST, LAST]] = np.nan
        trained = {} if baseline.memory is None else baseline.memory.arrays
        self.trained = np.full(self.prices.shape, np.nan)  # `prices`, as training left them
        if "prices" in trained:
            self.trained = baseline.rows(trained["prices"], symbols, np.nan)
        if (record := served.record) is not None:
            n_bars, mean, deviation = record.n_bars, record.mean_gain, record.deviation
        else:
            n_bars, mean, deviation = _moments(trained.get("gains", self.gains))
        self._variance = deviation * deviation
        self._expected = mean / deviation if self._variance > 0 else math.nan
        allowance, limit = _alarm(self._expected, n_bars, served.periods_per_year)
        self._rules = _WatchRules(
            served.terms.fractional, baseline.lagged, allowance, limit, self._variance / 4
        )
        costs = baseline.rows(baseline.costs, symbols, baseline.costs.mean())
        self.watch = core.runtime.Watch(self._rules, costs, self.gains, self.prices)
        self.forget_gains()

    def forget_gains(self) -> None:
        self.gains[:] = 0.0
        self.gains[[_VARIANCE, _WEIGHT]] = self._variance, _PRIOR_BARS
        self.gains[_SHORTFALL] = _HEAD_START * self._rules.limit
        baseline = self._served.baseline
        self.gains[_SINCE] = baseline.last + baseline.spacing.by_date * (DAY - 1)

    def adjust(self, symbol: int, factor: float) -> None:
        self.prices[symbol, LAST] *= factor
        if not self._rules.relative:
            self.prices[symbol, _SIZE] *= factor

    def health(self, reasons: Sequence[str], features: Mapping[str, Floats]) -> Health:
        """With the trader's own `reasons`, and each feature's last value by symbol."""
        n_bars, mean, deviation = _moments(self.gains)
        yearly = math.sqrt(self._served.periods_per_year)
        sharpe = mean / deviation * yearly if deviation > 0 else math.nan
        found = [*reasons, *self._of_prices(), *self._of_states(features), *self._of_gains(yearly)]
        return Health(found, n_bars, sharpe, self._expected * yearly)

    def _of_prices(self) -> Iterator[str]:
        live, trained = self.prices.T, self.trained.T
        silent = live[N_MISSED] > np.fmax(_SILENT_BARS, np.minimum(trained[_MOST_MISSED], 10))
        if (stale := silent & (live[N_MISSED] <= _DELISTED_BARS)).any():
            n_bars = live[N_MISSED][stale].min()
            yield f"The price{self._whose(stale)} is stale: none has come for {n_bars:,.0f} bars."
        frozen = live[_N_UNCHANGED] >= np.fmax(_FROZEN_BARS, 2 * trained[_MOST_UNCHANGED] + 1)
        if (frozen := frozen & ~silent).any():
            whose, n_bars = self._whose(frozen), live[_N_UNCHANGED][frozen].min()
            yield f"The price{whose} is frozen: it has not moved for {n_bars:,.0f} bars."

    def _of_states(self, features: Mapping[str, Floats]) -> Iterator[str]:
        live, trained = self.prices.T, self.trained.T
        known = np.minimum(live[_SIZE_WEIGHT], trained[_SIZE_WEIGHT]) >= _SIZE_KNOWN
        wild = known & (live[_SIZE] > _UNLIKE_SIZE * trained[_MOST_SIZE])
        quiet = known & (live[_SIZE] * _UNLIKE_SIZE < trained[_LEAST_SIZE])
        for found, words in ((wild, "over twice as large"), (quiet, "under half as large")):
            if found.mean() >= _MANY:
                yield (
                    f"The market is far from training: recent moves{self._whose(found)} are "
                    f"{words} as at any time then."
                )
        for name, (low, high) in self._served.baseline.ranges.items():
            values, margin = features.get(name, np.zeros(1) + low), _FAR * (high - low)
            if (far := (values < low - margin) | (values > high + margin)).mean() >= _MANY:
                yield (
                    f"The market is far from training: {name}{self._whose(far)} is "
                    f"{values[far][0]:.4g}, and then it lay between {low:.4g} and {high:.4g}."
                )

    def _of_gains(self, yearly: float) -> Iterator[str]:
        n_bars, alarm = self.gains[[_N_SHORT, _ALARM]]
        if alarm:
            where = "training" if self._served.record is None else "the walk-forward test"
            yield (
                f"Gains have been far below those in {where}, whose Sharpe ratio was "
                f"{self._expected * yearly:.2f}, for the last {n_bars:,.0f} bars."
            )

    def _whose(self, found: Bools) -> str:
        several = len(found) == len(self._symbols) > 1
        return f" of {listed(self._symbols[found], 5)}" if several else ""


def _moments(gains: Floats) -> tuple[int, float, float]:
    n_bars, total, squares = gains[[_N_BARS, _TOTAL, _SQUARES]].tolist()
    if not 2 <= n_bars < math.inf:
        return 0, 0.0, 0.0
    mean = total / n_bars
    return int(n_bars), mean, math.sqrt(max(squares / n_bars - mean * mean, 0.0))


def _alarm(expected: float, n_bars: int, periods_per_year: float) -> tuple[float, float]:
    """The allowance and the limit, for a Sharpe ratio a bar that was measured on `n_bars`."""
    if math.isnan(expected):
        return 0.0, 0.0
    allowance = min(expected, _ALLOWANCE * expected)
    # The ratio is an estimate, so a live edge may have less to spare than it seems to.
    spare = max(expected - allowance - 0.5 / math.sqrt(n_bars), 0.0)
    # A close fit to the 96% quantile of the largest fall of a random walk with that drift.
    root = math.sqrt(max(_YEARS * periods_per_year, _FEWEST_BARS))
    return allowance, 2.42 * root / (1 + 0.44 * spare * root)
