"""Optimal execution: finish an order on time at least cost and risk (docs/execution.md)."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dynaq._checks import Floats, Indices, one_of, real_number, whole_number, within_limit
from dynaq.control.planner import plan
from dynaq.control.task import Task
from dynaq.control.trainer import LEARNERS, PLANNING_STEPS, LearnerName, learn_by_trial
from dynaq.market.bins import Grid
from dynaq.rl.schedules import Harmonic
from dynaq.tasks import execution_model as model
from dynaq.tasks.autoregression import Autoregression, generator
from dynaq.tasks.execution_policy import ExecutionPolicy
from dynaq.tasks.order import Order, Schedule

if TYPE_CHECKING:
    from dynaq.tasks.replay import Replay

MAX_SIMULATED_PERIODS = 50_000_000
MAX_UPDATES, MAX_LEARNED_VALUES = 2 * 10**9, 2_500_000
MAX_EXACT_VALUES, MAX_EXACT_UPDATES = 25_000_000, 3 * 10**9
_TRAINING_HALF_LIVES = 50_000  # a slower reversion is a fainter effect, and needs more episodes
_EVALUATION_PERIODS = 1_000_000
_EXACT_STATES, _PLANNED_STATES, _LEARNED_STATES = 61, 17, 5
_TRIALS_A_VALUE, _EPSILON = {"q": 100, "dyna-q": 40}, 0.3


class Expectation(NamedTuple):
    """What `Execution.evaluate` returns.

    Attributes
    ----------
    expected_cost, variance, objective : float
        Means over the simulated paths.
    standard_error : float
        That of the objective.
    """

    expected_cost: float
    variance: float
    objective: float
    standard_error: float


class Execution(Order):
    """Buy or sell `shares` in `periods`, for the least `expected_cost + risk_aversion * variance`.

    Parameters
    ----------
    shares, periods : int
        The size of the order, and the periods in which to finish it.
    lot : int
        Trades are multiples of this, but for one that takes any odd shares too.
    volatility : float
        The price's deviation per period.
    temporary_impact, permanent_impact, half_spread : float
        Trading n shares in a period costs `half_spread + temporary_impact * n` a share, and moves
        the price by `permanent_impact * n` for good.
    risk_aversion : float
        The weight on the variance of the cost.
    side : {"sell", "buy"}
        Trades are positive on either side.
    max_trade : int, optional
        The most shares to trade in a period.
    half_life : float, optional
        The price reverts to where it started, with this half-life in periods. Its distance from
        there, the order's own impact aside, is the signal.

    Examples
    --------
    >>> task = dq.Execution(1000, 4, lot=50, volatility=1, temporary_impact=0.1, risk_aversion=0.05)
    >>> task.fit().schedule().trades.tolist()
    [500, 250, 150, 100]
    """

    def fit(
        self, seed: int = 0, bars: Any = None, signal: Any = None, learner: LearnerName = "dyna"
    ) -> ExecutionPolicy:
        """Learn a policy from simulated episodes, or from real bars.

        Parameters
        ----------
        seed : int
            The same seed gives the same policy.
        bars : DataFrame or Series, optional
            Prices to learn from, one bar to a period.
        signal : str or Series, optional
            With `bars`: a column's name or a Series, known at each bar's close. By default the
            close less its moving average. A signal that foretells nothing is ignored.
        learner : {"dyna", "dyna-q", "q"}
            "dyna" plans every trade on a model of the signal. "dyna-q" and "q" are `QLearner`,
            with and without planning, on its own trades and a coarser table.

        Returns
        -------
        ExecutionPolicy
        """
        if bars is not None:
            from dynaq.tasks.windows import Windows

            windows = Windows.cut(bars, self.periods, signal)
            return self._learn(windows.signals, windows.moves, learner, seed, windows.average_span)
        if signal is not None:
            raise ValueError("a signal needs the bars whose prices it foretells; pass bars too")
        periods = _TRAINING_HALF_LIVES * np.clip(self.half_life or 0, 4, 40)
        episodes = 1 if self.half_life is None else max(int(periods / self.periods), 50)
        gaps = self._price.simulate(generator(seed, stream=0), self.periods + 1, episodes)
        return self._learn(
            gaps[:, :-1] * (self.half_life is not None), np.diff(gaps), learner, seed
        )

    def solve(self) -> ExecutionPolicy:
        """Find the best `ExecutionPolicy` in whole lots, by planning on the true model."""
        if not self.is_solvable:
            raise ValueError(
                f"{self.shares // self.lot:,} lots are too many for the exact solution; "
                "use a larger lot, or fit, which has no such limit"
            )
        (signals, market), price = model.NO_SIGNAL, self._price
        if self.half_life is not None:
            reach = 5 * min(price.deviation, self.volatility * math.sqrt(self.periods))
            slope = self.direction * (price.persistence - 1)
            signals, market = model.linear_market(price, slope, reach, _EXACT_STATES)
        task = model.as_task(self, model.every_lot(self))
        return self._policy(task, signals, plan(task, market))

    @property
    def is_solvable(self) -> bool:
        """Whether the lots are few enough for `solve`."""
        n_levels = (2 if self.shares % self.lot else 1) * (self.shares // self.lot + 1)
        n_states = 1 if self.half_life is None else _EXACT_STATES
        size = n_states * n_levels * min(n_levels, 2 * (self.cap // self.lot + 1))
        return size <= MAX_EXACT_VALUES and size * self.periods <= MAX_EXACT_UPDATES

    def simulate(self, paths: int = 1, seed: int = 0) -> Floats:
        """Draw fresh prices, which `fit` never sees.

        Parameters
        ----------
        paths, seed : int
            How many paths, and which.

        Returns
        -------
        (paths, periods + 1) array
            Each price less the first, without the order's own impact.
        """
        paths = whole_number("paths", paths, 1, MAX_SIMULATED_PERIODS // self.periods)
        return self._price.simulate(generator(seed, stream=1), self.periods + 1, paths)

    def evaluate(
        self, policy: ExecutionPolicy | Schedule, paths: int | None = None, seed: int = 0
    ) -> Expectation:
        """How a policy or a schedule does on fresh paths, which `fit` never sees.

        Each move counts at its expected size given the price before it, and the luck that a fixed
        schedule would have had is taken out. That keeps the mean and removes most of the noise.

        Parameters
        ----------
        policy : ExecutionPolicy or Schedule
        paths : int, optional
            By default, enough for a million periods.
        seed : int
            Which paths.

        Returns
        -------
        Expectation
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
        costs, variances = self.outcomes(policy.trades_along(gaps), drifts)
        costs -= self.outcomes(plain.trades, drifts)[0] - self.outcomes(plain.trades)[0]
        objectives = costs + self.risk_aversion * variances
        error = objectives.std(ddof=1) / math.sqrt(len(gaps))
        return Expectation(*map(float, (costs.mean(), variances.mean(), objectives.mean(), error)))

    def replay(
        self,
        bars: Any,
        signal: Any = None,
        train: float = 0.7,
        seed: int = 0,
        learner: LearnerName = "dyna",
    ) -> "Replay":
        """Cut bars into windows, learn on the earlier ones, and test on the later.

        Parameters
        ----------
        bars, signal, seed, learner
            As for `fit`.
        train : float
            The share of the windows to learn from.

        Returns
        -------
        Replay
            The policy, and its shortfall beside TWAP's and Almgren-Chriss's.
        """
        from dynaq.tasks.replay import Replay
        from dynaq.tasks.windows import Windows

        earlier, later = Windows.cut(bars, self.periods, signal).split(real_number("train", train))
        policy = self._learn(earlier.signals, earlier.moves, learner, seed, earlier.average_span)
        return Replay.of(policy, later, n_train=len(earlier.starts))

    @property
    def _price(self) -> Autoregression:
        return Autoregression.with_half_life(0.0, self.half_life or math.inf, self.volatility)

    def _learn(
        self, episodes: Floats, moves: Floats, learner: str, seed: int, span: int | None = None
    ) -> ExecutionPolicy:
        """From (episodes, periods) signals, and the price move after each."""
        by_trial, random = one_of("learner", learner, LEARNERS) != "dyna", generator(seed, stream=2)
        n_states = _LEARNED_STATES if by_trial else _PLANNED_STATES
        signals, market = model.fitted_market(episodes, self.direction * moves, n_states)
        task = model.as_task(self, model.sized_inventory(self, len(signals), by_trial))
        size = self.periods * len(signals) * task.charges.size
        cure = "use fewer, longer periods or a larger lot"
        within_limit(size, MAX_LEARNED_VALUES if by_trial else MAX_UPDATES, "Q values", cure)
        if not by_trial:
            return self._policy(task, signals, plan(task, market), span)

        def replayed(paths: int, bars: int) -> tuple[Indices, Floats]:
            # Each move counts at the size that its signal foretold: the rest is only noise.
            drawn = np.pad(random.choice(episodes, paths), [(0, 0), (0, bars - self.periods)])
            states = Grid.around("signal", signals).states([drawn.ravel()])
            return states, market.drifts[states]

        # A target rests on those of all later periods, so the step size must fall that slowly.
        alpha = Harmonic(1 + self.periods / 2, 1 + self.periods / 2)
        settings = {"alpha": alpha, "epsilon": _EPSILON, "planning_steps": PLANNING_STEPS[learner]}
        steps = _TRIALS_A_VALUE[learner] * size
        actions = learn_by_trial(task, len(signals), replayed, steps, random, **settings)
        return self._policy(task, signals, actions, span)

    def _policy(
        self, task: Task, signals: Floats, actions: Indices, span: int | None = None
    ) -> ExecutionPolicy:
        grid, levels = Grid.around("signal", signals), task.inventory.levels.astype(float)
        targets = task.inventory.targets(actions)
        return ExecutionPolicy(grid, levels, targets, Order(**asdict(self)), signals, span)
