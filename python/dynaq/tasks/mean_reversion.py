"""Trading an asset whose price reverts to a mean (docs/mean-reversion.md)."""

import math
import os
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dynaq._checks import Floats, Indices, one_of, real_number, whole_number, within_limit
from dynaq.control.market import Market
from dynaq.control.planner import plan
from dynaq.control.task import Inventory, Task, reward
from dynaq.control.trainer import LEARNERS, PLANNING_STEPS, LearnerName, learn_by_trial
from dynaq.market.bars import as_bars
from dynaq.market.bins import Grid, quantile_edges, totals
from dynaq.market.costs import DEFAULT_COSTS, Costs, as_fixed_costs
from dynaq.market.stats import periods_per_year, regress, sharpe_ratio
from dynaq.rl.schedules import Harmonic
from dynaq.tasks.autoregression import MAX_HALF_LIFE, generator
from dynaq.tasks.reversion_policy import MeanReversionPolicy
from dynaq.tasks.reversion_terms import ReversionTerms
from dynaq.tasks.unit_root import CRITICAL, CRITICAL_OF_PAIR, dickey_fuller

MIN_BARS = 30
MAX_BARS = 20_000_000
MAX_BINS = 1000
DEFAULT_SAMPLES = {"dyna": 100_000, "dyna-q": 5_000_000, "q": 10_000_000}
MAX_VALUES = 30_000_000
MAX_UPDATES = 3 * 10**9
_BINS = 40
# Rewards here are mostly noise, so every trade must be tried often and its targets averaged.
_RATES = {"alpha": Harmonic(2, 2), "epsilon": 0.7}
_EXACT_LEVELS = 301


class MeanReversion(ReversionTerms):
    """Trade a price that reverts to `mean`, closing half the gap in `half_life` bars.

    A trade fills before the price moves. A bar's reward is its profit after costs, less
    `risk_aversion / 2` times the square of that.

    Parameters
    ----------
    mean, half_life : float
        The price closes half its gap to `mean` in `half_life` bars.
    volatility : float
        The deviation of a bar's shock, in money; with `log`, as a share of the price.
    max_position, max_trade : int
        The most lots to hold, long or short, and to trade on one bar.
    costs : Costs
        What trading and borrowing cost.
    lot : float
        The units in a lot.
    risk_aversion, gamma : float
        The weight on squared profit, and the discount per bar.
    horizon : int, optional
        The bars in an episode. By default trading never ends.
    closing_penalty : float
        At the horizon, n lots still held cost `closing_penalty * n**2`.
    log : bool
        Whether it is the logarithm of the price that reverts.
    tick, max_price : float, optional
        Quotes are rounded to `tick`, and stop at `max_price`.
    periods_per_year : float
        For the Sharpe ratio and for `Costs.borrow`.
    hedge_ratio : float, optional
        If the price is a spread, the units of the second asset against one of the first.

    Examples
    --------
    >>> policy = dq.MeanReversion(mean=50, half_life=5, risk_aversion=0.05).fit()
    >>> policy.trade(price=47, inventory=0) > 0 > policy.trade(price=53, inventory=0)
    True
    """

    @classmethod
    def ritter(cls) -> Self:
        """The task of Ritter's "Machine Learning for Trading" (2017)."""
        return cls(
            mean=50,
            half_life=math.log(0.5) / math.log(1 - math.log(2) / 5),
            volatility=0.1,
            costs=Costs(bps=0, per_unit=0.1, impact=0.001),
            lot=100,
            risk_aversion=1e-4,
            log=True,
            tick=0.1,
            max_price=100,
        )

    @classmethod
    def from_prices(
        cls, bars: Any, other: Any = None, hedge_ratio: float | None = None, **terms: Any
    ) -> Self:
        """Fit `mean`, `half_life` and `volatility` to prices, by least squares.

        Parameters
        ----------
        bars : DataFrame, Series or path
            The prices, or a file of them.
        other : DataFrame, Series or path, optional
            A second asset. The price is then the spread `bars - hedge_ratio * other`, and
            `costs.bps` becomes a cost per unit that pays for both legs.
        hedge_ratio : float, optional
            By default it is fitted.
        **terms
            The other arguments of `MeanReversion`.

        Returns
        -------
        MeanReversion
            With a warning if the prices could well be a random walk.
        """
        prices, critical = _closes(bars), CRITICAL
        if other is not None:
            first, second = _aligned(prices, _closes(other))
            if hedge_ratio is None:
                hedge_ratio = regress(np.asarray(second), np.asarray(first))[0]
                critical = CRITICAL_OF_PAIR
            hedge_ratio = real_number("hedge_ratio", hedge_ratio)
            prices = first - hedge_ratio * second
            costs = as_fixed_costs(terms.get("costs", DEFAULT_COSTS))
            gross = float((first.abs() + (hedge_ratio * second).abs()).mean())
            terms["costs"] = replace(
                costs, bps=0, per_unit=costs.per_unit + costs.bps / 1e4 * gross
            )
        elif hedge_ratio is not None:
            raise ValueError("hedge_ratio needs the other asset's prices; pass other too")
        fitted = _fit_process(np.asarray(prices), bool(terms.get("log")), critical)
        fitted["periods_per_year"] = periods_per_year(pd.DatetimeIndex(prices.index))
        return cls(hedge_ratio=hedge_ratio, **(fitted | terms))

    def fit(
        self,
        learner: LearnerName = "dyna",
        seed: int = 0,
        samples: int | None = None,
        bins: int | None = None,
    ) -> MeanReversionPolicy:
        """Learn a policy from simulated prices.

        Parameters
        ----------
        learner : {"dyna", "dyna-q", "q"}
            "dyna" counts the price's moves, and plans every trade from every inventory on them.
            "dyna-q" and "q" are `QLearner`, with and without planning, on its own trades.
        seed : int
            The same seed gives the same policy.
        samples : int, optional
            Bars to learn from: by default 100,000, 5,000,000 and 10,000,000, in that order.
        bins : int, optional
            The price levels that the policy tells apart; by default at most 40.

        Returns
        -------
        MeanReversionPolicy
        """
        by_trial = one_of("learner", learner, LEARNERS) != "dyna"
        samples = DEFAULT_SAMPLES[learner] if samples is None else samples
        samples = whole_number("samples", samples, MIN_BARS, 2**60 if by_trial else MAX_BARS)
        bins = min(_BINS, round(0.4 * math.sqrt(samples))) if bins is None else bins
        random = generator(seed, stream=0)
        path = self._prices(min(samples, DEFAULT_SAMPLES["dyna"]) if by_trial else samples, random)
        grid = Grid({"price": quantile_edges(path[:-1], whole_number("bins", bins, 2, MAX_BINS))})
        states = grid.states([path])
        now, later = states[:-1], states[1:]
        task = self._task(totals(now, path[:-1]) / np.bincount(now), by_trial)

        def simulate(paths: int, bars: int) -> tuple[Indices, Floats]:
            starts = random.normal(0, self.process.deviation, (paths, 1))
            decay = self.process.persistence ** np.arange(bars + 1)
            prices = self.quotes(starts * decay + self.process.simulate(random, bars + 1, paths))
            return grid.states([prices[:, :-1].ravel()]), np.diff(prices)

        if by_trial:
            settings = _RATES | {"planning_steps": PLANNING_STEPS[learner]}
            actions = learn_by_trial(task, grid.n_states, simulate, samples, random, **settings)
        else:
            actions = plan(task, Market.observed(now, later, np.diff(path), grid.n_states))
        return self._policy(grid, task, actions)

    def solve(self) -> MeanReversionPolicy:
        """Find the exact `MeanReversionPolicy`, on the true process at 301 price levels."""
        prices, market = self._true_market()
        task = self._task(prices)
        return self._policy(Grid.around("price", prices), task, plan(task, market))

    def simulate(self, policy: MeanReversionPolicy, bars: int = 250, seed: int = 0) -> pd.DataFrame:
        """Follow a policy on a fresh path, which `fit` never sees.

        Parameters
        ----------
        policy : MeanReversionPolicy
        bars : int
            The length of the path. With a horizon, one episode follows another, each from flat.
        seed : int
            Which path.

        Returns
        -------
        DataFrame
            Each bar's `price`, `trade`, `inventory`, `profit`, `reward` and `wealth`.
        """
        self._check_policy(policy)
        path = self._prices(whole_number("bars", bars, 1, MAX_BARS), generator(seed, stream=1))
        prices = path[:-1]
        taken = policy.follow(policy.grid.states([prices]), horizon=self.horizon)
        held = policy.levels.astype(np.int64)[taken]
        trades, closing = np.diff(held, prepend=0), np.zeros(len(held))
        if self.horizon is not None:
            firsts, lasts = np.s_[:: self.horizon], np.s_[self.horizon - 1 :: self.horizon]
            trades[firsts], closing[lasts] = held[firsts], self.closing_penalty * held[lasts] ** 2
        profits = held * self.lot * np.diff(path) - self.charges(trades, held, prices)
        columns = {"price": prices, "trade": trades, "inventory": held, "profit": profits - closing}
        rewards = reward(profits, self.risk_aversion) - closing
        return pd.DataFrame(columns | {"reward": rewards, "wealth": columns["profit"].cumsum()})

    def evaluate(
        self, policy: MeanReversionPolicy, bars: int = 500_000, seed: int = 0
    ) -> "pd.Series[float]":
        """Sum up the path that `simulate` gives for the same arguments.

        Returns
        -------
        Series
            The yearly `sharpe` ratio, and the mean `reward`, `profit` and `turnover` a bar.
        """
        path = self.simulate(policy, bars, seed)
        return pd.Series(
            {
                "sharpe": sharpe_ratio(path["profit"].to_numpy(), self.periods_per_year),
                "reward": path["reward"].mean(),
                "profit": path["profit"].mean(),
                "turnover": path["trade"].abs().mean(),
            }
        )

    def _prices(self, bars: int, random: np.random.Generator) -> Floats:
        return self.quotes(self.process.simulate(random, bars + 1)[0])

    def _true_market(self) -> tuple[Floats, Market]:
        """Price levels within five long-run deviations of the mean, and the chain over them."""
        scores = np.linspace(-5, 5, _EXACT_LEVELS)
        gaps = scores * self.process.deviation
        # A policy sees quotes, so levels that round to the same one merge, weighted by their odds.
        prices, firsts = np.unique(self.quotes(gaps), return_index=True)
        flows = np.exp(-(scores**2) / 2)[:, None] * self.process.transitions(gaps)
        flows = np.add.reduceat(np.add.reduceat(flows, firsts, axis=0), firsts, axis=1)
        transitions, moves = flows / flows.sum(axis=1, keepdims=True), prices - prices[:, None]
        drifts = (transitions * moves).sum(axis=1)
        variances = (transitions * (moves - drifts[:, None]) ** 2).sum(axis=1)
        return prices, Market(transitions, drifts, variances)

    def _task(self, prices: Floats, by_trial: bool = False) -> Task:
        """In a market whose states have these prices."""
        limit, periods = self.max_position, self.horizon or 1
        lots, sizes = np.arange(-limit, limit + 1), np.arange(1, min(self.max_trade, 2 * limit) + 1)
        trades = np.append(0, np.column_stack([sizes, -sizes]))  # so ties go to the smallest
        size = len(prices) * len(lots) * len(trades)
        cure = "use a larger lot with lower max_position and max_trade, fewer bins or fewer periods"
        within_limit(size * (periods if by_trial else 1), MAX_VALUES, "Q values", cure)
        within_limit((size + len(prices) ** 2 * len(lots)) * periods, MAX_UPDATES, "updates", cure)
        held = lots[:, None] + trades
        inventory = Inventory(
            lots * self.lot, (held + limit).clip(0, 2 * limit), abs(held) <= limit
        )
        charges = np.array([self.charges(trades, held, price) for price in prices])
        final = -self.closing_penalty * lots.astype(float) ** 2
        return Task(inventory, charges, self.gamma, self.risk_aversion, 0.0, self.horizon, final)

    def _policy(self, grid: Grid, task: Task, actions: Indices) -> MeanReversionPolicy:
        lots = np.arange(-self.max_position, self.max_position + 1.0)
        targets = task.inventory.targets(actions)
        return MeanReversionPolicy(grid, lots, targets, self.lot, ReversionTerms(**vars(self)))

    def _check_policy(self, policy: MeanReversionPolicy) -> None:
        if not isinstance(policy, MeanReversionPolicy):
            raise TypeError(f"policy must come from fit or solve, not be a {type(policy).__name__}")
        fits = policy.lot == self.lot and policy.horizon in (None, self.horizon)
        if not fits or policy.max_position > self.max_position:
            raise ValueError("this policy is for a task with another lot, max_position or horizon")
        if np.abs(policy.levels[policy.actions] - policy.levels).max() > self.max_trade:
            raise ValueError(f"this policy trades more than max_trade={self.max_trade} lots")


def _closes(bars: Any) -> "pd.Series[float]":
    if isinstance(bars, str | os.PathLike):
        from dynaq.market.prices import read_prices

        bars = read_prices(bars)
    closes = as_bars(bars)["close"].dropna()
    if len(closes) < MIN_BARS:
        raise ValueError(f"fitting needs at least {MIN_BARS} prices, not {len(closes)}")
    return closes


def _aligned(
    first: "pd.Series[float]", second: "pd.Series[float]"
) -> "tuple[pd.Series[float], pd.Series[float]]":
    if (pd.DatetimeIndex(first.index).tz is None) != (pd.DatetimeIndex(second.index).tz is None):
        raise ValueError("only one of the two series has a time zone; give both one, or neither")
    first, second = first.align(second, join="inner")
    if len(first) < MIN_BARS:
        raise ValueError(f"the two series share {len(first)} times, and fitting needs {MIN_BARS}")
    return first, second


def _fit_process(prices: Floats, log: bool, critical: float) -> dict[str, Any]:
    """The parameters by least squares, with a warning unless a random walk can be ruled out."""
    if log and prices.min() <= 0:
        raise ValueError("log=True needs prices above zero; a spread needs log=False")
    values = np.log(prices) if log else prices
    now, moves = values[:-1], np.diff(values)
    slope, shocks = regress(now, moves)
    volatility = float(shocks.std(ddof=2))
    if not volatility or slope > -math.log(2) / MAX_HALF_LIFE:
        raise ValueError("these prices do not revert to a mean; try the spread of two assets")
    if dickey_fuller(values) > critical:
        warnings.warn(
            "these prices could well be a random walk (a unit root is not rejected at 5%), and "
            "then no policy for them has an edge; test it on later bars with backtest",
            stacklevel=3,
        )
    mean = float(now.mean() - moves.mean() / slope)
    return {
        "mean": math.exp(min(mean, 700)) if log else mean,
        "half_life": math.log(0.5) / math.log(max(1 + slope, 1e-3)),
        "volatility": volatility,
    }
