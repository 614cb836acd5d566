"""Trading an asset whose price reverts to a mean (docs/mean-reversion.md)."""

import math
import os
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dynaq._checks import Floats, one_of, real_number, whole_number
from dynaq.market.bars import as_bars
from dynaq.market.costs import DEFAULT_COSTS, Costs, as_costs
from dynaq.market.stats import periods_per_year, regress, sharpe_ratio
from dynaq.tasks.autoregression import MAX_HALF_LIFE, generator
from dynaq.tasks.reversion_learning import PriceModel, plan, train
from dynaq.tasks.reversion_policy import MeanReversionPolicy
from dynaq.tasks.reversion_terms import ReversionTerms

MIN_BARS = 30
MAX_BARS = 20_000_000
MAX_BINS = 1000
DEFAULT_SAMPLES = {"dyna": 100_000, "dyna-q": 5_000_000, "q": 10_000_000}
_PLANNING_STEPS = {"dyna-q": 5, "q": 0}
_BINS = 40
_EXACT_LEVELS = 301
# Dickey and Fuller's 5% critical value, and Engle and Granger's for a fitted hedge ratio.
_UNIT_ROOT, _UNIT_ROOT_OF_PAIR = -2.86, -3.34


class MeanReversion(ReversionTerms):
    """Trade a price that reverts to `mean`, closing half the gap in `half_life` bars.

    `volatility` is the deviation of a bar's shock, in money; with `log`, the logarithm of the price
    reverts, and it is a share of the price. Quotes are rounded to `tick` and stop at `max_price`.
    `max_position` and `max_trade` count lots of `lot` units. A trade fills before the price moves,
    and a bar's reward is its profit after `costs`, less `risk_aversion / 2` times its square,
    discounted by `gamma`. After `horizon` bars, n lots still held cost `closing_penalty * n**2`.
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
        """Fit `mean`, `half_life` and `volatility` to bars or a price file; `terms` are the rest.

        With `other`, the price is the spread `bars - hedge_ratio * other`. The ratio is fitted
        unless given, and `costs.bps` becomes a cost per unit that pays for both legs.
        """
        prices, critical = _closes(bars), _UNIT_ROOT
        if other is not None:
            first, second = _aligned(prices, _closes(other))
            if hedge_ratio is None:
                hedge_ratio = regress(np.asarray(second), np.asarray(first))[0]
                critical = _UNIT_ROOT_OF_PAIR
            hedge_ratio = real_number("hedge_ratio", hedge_ratio)
            prices = first - hedge_ratio * second
            costs = as_costs(terms.get("costs", DEFAULT_COSTS))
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
        learner: str = "dyna",
        seed: int = 0,
        samples: int | None = None,
        bins: int | None = None,
    ) -> MeanReversionPolicy:
        """Learn a policy from `samples` simulated bars, seeing the price in `bins` levels.

        "dyna" counts the price's moves and plans every trade from every inventory on them. "q"
        and "dyna-q" are `QLearner`, without and with planning, which learns from its own trades.
        """
        one_of("learner", learner, DEFAULT_SAMPLES)
        seed = whole_number("seed", seed)
        samples = DEFAULT_SAMPLES[learner] if samples is None else samples
        samples = whole_number(
            "samples", samples, MIN_BARS, MAX_BARS if learner == "dyna" else 2**60
        )
        bins = None if bins is None else whole_number("bins", bins, 2, MAX_BINS)
        if learner == "dyna":
            prices = self._prices(samples + 1, seed, stream=0)
            bins = bins or min(_BINS, round(0.4 * math.sqrt(samples)))
            return plan(self, PriceModel.of_path(prices, bins))
        model = PriceModel.of_process(self, bins or _BINS, deviations=3.5)
        return train(self, model, samples, _PLANNING_STEPS[learner], seed)

    def solve(self) -> MeanReversionPolicy:
        """The exact policy, on the true process at 301 price levels."""
        return plan(self, PriceModel.of_process(self, _EXACT_LEVELS, deviations=5))

    def simulate(self, policy: MeanReversionPolicy, bars: int = 250, seed: int = 0) -> pd.DataFrame:
        """Follow a policy on a fresh path, which `fit` never sees. Each row is a bar.

        With a horizon, one episode follows another, each starting flat.
        """
        self._check_policy(policy)
        prices = self._prices(whole_number("bars", bars, 1, MAX_BARS) + 1, seed, stream=1)
        held = policy.follow(prices[:-1], self.horizon)
        trades, closing = np.diff(held, prepend=0), np.zeros(len(held))
        if self.horizon is not None:
            firsts, lasts = np.s_[:: self.horizon], np.s_[self.horizon - 1 :: self.horizon]
            trades[firsts], closing[lasts] = held[firsts], self.closing_costs(held[lasts])
        profits = self.profits(trades, held, prices[:-1], np.diff(prices))
        columns = {"price": prices[:-1], "trade": trades, "inventory": held}
        results = {"profit": profits - closing, "reward": self.rewards(profits) - closing}
        return pd.DataFrame(columns | results | {"wealth": results["profit"].cumsum()})

    def evaluate(
        self, policy: MeanReversionPolicy, bars: int = 500_000, seed: int = 0
    ) -> "pd.Series[float]":
        """The yearly `sharpe` ratio, and the mean `reward`, `profit` and `turnover` a bar."""
        path = self.simulate(policy, bars, seed)
        return pd.Series(
            {
                "sharpe": sharpe_ratio(path["profit"].to_numpy(), self.periods_per_year),
                "reward": path["reward"].mean(),
                "profit": path["profit"].mean(),
                "turnover": path["trade"].abs().mean(),
            }
        )

    def _prices(self, count: int, seed: int, stream: int) -> Floats:
        random = generator(seed, stream)
        return self.quotes(self.process.simulate(random, count)[0])

    def _check_policy(self, policy: MeanReversionPolicy) -> None:
        if not isinstance(policy, MeanReversionPolicy):
            raise TypeError(f"policy must come from fit or solve, not be a {type(policy).__name__}")
        fits = policy.lot == self.lot and len(policy.table) in (1, self.horizon)
        if not fits or policy.max_position > self.max_position:
            raise ValueError("this policy is for a task with another lot, max_position or horizon")
        if np.abs(policy.table).max() > self.max_trade:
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
    if slope * float(now.std()) * math.sqrt(len(now)) / volatility > critical:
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
