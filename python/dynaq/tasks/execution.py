"""Optimal execution: finish an order on time at least cost and risk (docs/execution.md)."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dynaq._checks import Floats, real_number, whole_number
from dynaq.tasks import execution_learning as learning
from dynaq.tasks.autoregression import Autoregression, generator
from dynaq.tasks.execution_learning import Forecast
from dynaq.tasks.execution_policy import ExecutionPolicy
from dynaq.tasks.order import Order, Schedule

if TYPE_CHECKING:
    from dynaq.tasks.replay import Replay

MAX_SIMULATED_PERIODS = 50_000_000
_TRAINING_PERIODS = 2_000_000
_EVALUATION_PERIODS = 1_000_000
_EXACT_LEVELS = 61


class Expectation(NamedTuple):
    """Means over simulated paths, and the standard error of the objective's."""

    expected_cost: float
    variance: float
    objective: float
    standard_error: float


class Execution(Order):
    """Buy or sell `shares` in `periods`, for the least `expected_cost + risk_aversion * variance`.

    Trading n shares in a period costs `half_spread + temporary_impact * n` a share, and moves the
    price by `permanent_impact * n` for good. `volatility` is the price's deviation per period.
    Trades are multiples of `lot`, but for one that takes any odd shares too, and at most
    `max_trade` shares. With a `half_life`, in periods, the price reverts to where it started, and
    its distance from there, the order's own impact aside, is the signal.
    """

    def fit(self, seed: int = 0, bars: Any = None, signal: Any = None) -> ExecutionPolicy:
        """Learn a policy by Dyna-Q, from simulated episodes or from `bars`, one to a period.

        With bars, `signal` is a column's name or a Series, known at each bar's close. By default
        it is the close less its moving average. A signal that foretells nothing is ignored.
        """
        random = generator(seed, stream=0)
        if bars is not None:
            from dynaq.tasks.windows import Windows

            windows = Windows.cut(bars, self.periods, signal)
            return self._learn(windows.signals, windows.moves, random, windows.average_span)
        if signal is not None:
            raise ValueError("a signal needs the bars whose prices it foretells; pass bars too")
        episodes = 1 if self.half_life is None else max(_TRAINING_PERIODS // self.periods, 50)
        return self._learn(*self._episodes(episodes, random), random)

    def solve(self) -> ExecutionPolicy:
        """The exact optimum in whole lots, by dynamic programming on the true model."""
        forecast = self._true_forecast()
        grid = learning.exact_grid(self, forecast)
        table = learning.optimise(self, forecast, grid)
        return ExecutionPolicy(self._order, forecast.signals, grid.inventories, table)

    @property
    def is_solvable(self) -> bool:
        """Whether the lots are few enough for `solve`."""
        return learning.is_solvable(self, 1 if self.half_life is None else _EXACT_LEVELS)

    def simulate(self, paths: int = 1, seed: int = 0) -> Floats:
        """(paths, periods + 1) prices less the first, without the order's own impact."""
        paths = whole_number("paths", paths, 1, MAX_SIMULATED_PERIODS // self.periods)
        return self._price.simulate(generator(seed, stream=1), self.periods + 1, paths)

    def evaluate(
        self, policy: ExecutionPolicy | Schedule, paths: int | None = None, seed: int = 0
    ) -> Expectation:
        """How a policy or a schedule does on fresh paths, which `fit` never sees.

        Each move counts at its expected size given the price before it, and the luck that a fixed
        schedule would have had is taken out. That keeps the mean and removes most of the noise.
        """
        if not isinstance(policy, ExecutionPolicy | Schedule):
            raise TypeError(f"policy must be a policy or a schedule, not {type(policy).__name__}")
        plain = policy if isinstance(policy, Schedule) else policy.schedule()
        if len(plain.trades) != self.periods or not math.isclose(plain.trades.sum(), self.shares):
            raise ValueError("this policy is for an order of other shares or periods")
        if isinstance(policy, Schedule) or not policy.adapts:
            fixed = self.priced(plain.trades)
            return Expectation(fixed.expected_cost, fixed.variance, fixed.objective, 0.0)
        paths = max(_EVALUATION_PERIODS // self.periods, 50) if paths is None else paths
        gaps = self.simulate(whole_number("paths", paths, 2), seed)[:, :-1]
        drifts = (self._price.persistence - 1) * gaps
        costs, variances = self.outcomes(policy.follow(gaps), drifts)
        costs -= self.outcomes(plain.trades, drifts)[0] - self.outcomes(plain.trades)[0]
        objectives = costs + self.risk_aversion * variances
        error = objectives.std(ddof=1) / math.sqrt(len(gaps))
        return Expectation(*map(float, (costs.mean(), variances.mean(), objectives.mean(), error)))

    def replay(self, bars: Any, signal: Any = None, train: float = 0.7, seed: int = 0) -> "Replay":
        """Learn on the earliest `train` share of windows of bars, and test on the later ones."""
        from dynaq.tasks.replay import Replay
        from dynaq.tasks.windows import Windows

        earlier, later = Windows.cut(bars, self.periods, signal).split(real_number("train", train))
        random = generator(seed, stream=0)
        policy = self._learn(earlier.signals, earlier.moves, random, earlier.average_span)
        return Replay.of(policy, later, n_train=len(earlier.starts))

    @property
    def _order(self) -> Order:
        return Order(**asdict(self))

    @property
    def _price(self) -> Autoregression:
        return Autoregression.with_half_life(0.0, self.half_life or math.inf, self.volatility)

    def _episodes(self, count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Simulated signals, and the price move after each."""
        gaps = self._price.simulate(random, self.periods + 1, count)
        return gaps[:, :-1] * (self.half_life is not None), np.diff(gaps, axis=1)

    def _learn(
        self, signals: Floats, moves: Floats, random: np.random.Generator, span: int | None = None
    ) -> ExecutionPolicy:
        forecast = Forecast.learn(signals, moves)
        grid = learning.learning_grid(self, forecast)
        table = learning.plan(self, forecast, grid, random)
        return ExecutionPolicy(self._order, forecast.signals, grid.inventories, table, span)

    def _true_forecast(self) -> Forecast:
        if self.half_life is None:
            return Forecast.none()
        price = self._price
        reach = 5 * min(price.deviation, self.volatility * math.sqrt(self.periods))
        return Forecast.linear(price, price.persistence - 1, reach, _EXACT_LEVELS)
