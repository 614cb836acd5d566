"""A parent order under Almgren and Chriss's model of impact, and its fixed schedules.

With n[k] shares traded in period k and x[k] left after it:

    expected cost = sum of n[k] (half_spread + temporary_impact n[k] + permanent_impact x[k])
    variance      = sum of (volatility x[k])^2
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints, one_of, positive_number, real_number, whole_number
from dynaq.tasks.autoregression import MAX_HALF_LIFE

MAX_SHARES = 10**14
MAX_PERIODS = 10_000
_MAX_RATE = 1e12
_RATES = ("volatility", "temporary_impact", "permanent_impact", "half_spread", "risk_aversion")


@dataclass(frozen=True, eq=False)
class Schedule:
    """Shares to trade in each period, whichever the side, and what that costs if prices wander.

    Attributes
    ----------
    trades : array
        The shares for each period.
    expected_cost, variance : float
        The mean and variance of the shortfall, in money.
    objective : float
        `expected_cost + risk_aversion * variance`.
    """

    trades: NDArray[Any]
    expected_cost: float
    variance: float
    objective: float

    @property
    def remaining(self) -> NDArray[Any]:
        """Shares left before each period, and after the last."""
        return np.append(np.cumsum(self.trades[::-1])[::-1], 0)


@dataclass(frozen=True)
class Order:
    """The terms of an `Execution`, which explains them."""

    shares: int
    periods: int
    lot: int = 1
    volatility: float = 0.0
    temporary_impact: float = 0.0
    permanent_impact: float = 0.0
    half_spread: float = 0.0
    risk_aversion: float = 0.0
    side: str = "sell"
    max_trade: int | None = None
    half_life: float | None = None

    def __post_init__(self) -> None:
        vars(self).update(
            {name: real_number(name, getattr(self, name), 0, _MAX_RATE) for name in _RATES},
            shares=whole_number("shares", self.shares, 1, MAX_SHARES),
            periods=whole_number("periods", self.periods, 1, MAX_PERIODS),
            lot=whole_number("lot", self.lot, 1, MAX_SHARES),
            side=one_of("side", self.side, ("buy", "sell")),
        )
        if self.max_trade is not None:
            vars(self)["max_trade"] = whole_number("max_trade", self.max_trade, 1, MAX_SHARES)
        if self.half_life is not None:
            vars(self)["half_life"] = positive_number("half_life", self.half_life, MAX_HALF_LIFE)
            if not self.volatility:
                raise ValueError("a price with a half_life needs a volatility above zero")
        if not self.can_finish(self.shares, self.periods):
            raise ValueError(
                f"{self.shares:,} shares cannot be traded in {self.periods:,} periods, in lots of "
                f"{self.lot:,} and at most {self.cap:,} a period; raise max_trade or periods"
            )

    @property
    def cap(self) -> int:
        """The most shares that one period can trade."""
        return min(self.max_trade or self.shares, self.shares)

    @property
    def direction(self) -> int:
        """1 if a rise in the price helps what is left of the order, or else -1."""
        return 1 if self.side == "sell" else -1

    def can_finish(self, shares: Any, periods: int) -> Any:
        """Whether whole lots within the cap are enough, if one trade takes the odd shares too."""
        odd = shares % self.lot
        lots = periods * (self.cap // self.lot) - (odd > self.cap % self.lot)
        return (shares == 0) | ((periods > 0) & (shares // self.lot <= lots))

    def impact_cost(self, trades: NDArray[Any], left: NDArray[Any]) -> Floats:
        """What each trade costs, counting the harm that it does to the shares `left` after it."""
        per_share = self.half_spread + self.temporary_impact * trades + self.permanent_impact * left
        return np.asarray(trades * per_share)

    def risk(self, left: NDArray[Any]) -> Floats:
        """The variance that comes of holding `left` shares for a period."""
        return np.asarray(np.square(self.volatility * left))

    def outcomes(self, trades: NDArray[Any], moves: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """The shortfall and variance of each row of trades, given the price move after each."""
        left = np.cumsum(trades[..., ::-1], axis=-1)[..., ::-1] - trades
        shortfalls = self.impact_cost(trades, left) - self.direction * left * moves
        return shortfalls.sum(axis=-1), self.risk(left).sum(axis=-1)

    def priced(self, trades: NDArray[Any]) -> Schedule:
        """These trades, one for each period, with their cost and risk."""
        cost, variance = map(float, self.outcomes(trades))
        return Schedule(trades, cost, variance, cost + self.risk_aversion * variance)

    def twap(self) -> Schedule:
        """Spread whole lots as evenly as they go. Odd shares join one of the smallest trades.

        Returns
        -------
        Schedule

        Examples
        --------
        >>> dq.Execution(shares=1050, periods=4, lot=100).twap().trades.tolist()
        [300, 200, 300, 250]
        """
        (lots, odd), periods = divmod(self.shares, self.lot), self.periods
        each, spare = divmod(lots, periods)
        extra: Ints = np.diff(
            (np.arange(periods + 1, dtype=np.int64) * spare + periods // 2) // periods
        )
        trades = (each + extra) * self.lot
        trades[-1 - trades[::-1].argmin()] += odd
        return self.priced(trades)

    def almgren_chriss(self) -> Schedule:
        """The closed form: x[k] = shares sinh(kappa (N - k)) / sinh(kappa N).

        Returns
        -------
        Schedule
            It is unrounded, and knows nothing of `max_trade` or of a price that reverts.
        """
        curvature = self.temporary_impact - self.permanent_impact / 2
        urgency = self.risk_aversion * self.volatility**2
        done, periods = np.arange(self.periods + 1), self.periods
        if urgency == 0 and curvature >= 0:
            share = 1 - done / periods
        elif curvature <= urgency * 1e-30:  # waiting saves nothing
            share = np.where(done == 0, 1.0, 0.0)
        else:
            kappa = 2 * math.asinh(math.sqrt(urgency) / math.sqrt(curvature) / 2)
            ratio = np.expm1(-2 * kappa * (periods - done)) / math.expm1(-2 * kappa * periods)
            share = np.exp(-kappa * done) * ratio
        return self.priced(self.shares * (share[:-1] - share[1:]))
