"""A learned execution policy against TWAP and Almgren-Chriss, on windows that it has not seen."""

import math
from dataclasses import dataclass
from typing import Self

import pandas as pd
from scipy.special import stdtrit

from dynaq._checks import Floats
from dynaq.market.stats import standard_error
from dynaq.tasks.execution_policy import ExecutionPolicy
from dynaq.tasks.windows import Windows

_NEGLIGIBLE = 1e-3  # of a typical shortfall: as much as the rounding of trades can cause


@dataclass(frozen=True, eq=False)
class Shortfalls:
    """What a learned policy and its benchmarks cost in each test window."""

    shortfalls: pd.DataFrame
    risk_charges: dict[str, float]
    notional: float
    n_train: int

    @property
    def stats(self) -> pd.DataFrame:
        """Each method's mean shortfall with its 95% interval, and its deviation across windows."""
        return _intervals(self.shortfalls).assign(deviation=self.shortfalls.std())

    @property
    def savings(self) -> pd.DataFrame:
        """What the policy saved against each benchmark, window by window, with a 95% interval.

        The verdict is "noise" if the interval includes zero. It is "cheaper" or "dearer" if it
        stays on one side once the difference in risk is charged for, and otherwise "trade-off".
        """
        benchmarks = self.shortfalls.drop(columns="learned")
        table = _intervals(benchmarks.sub(self.shortfalls["learned"], axis=0))
        rounding = _NEGLIGIBLE * float(self.shortfalls.abs().to_numpy().mean())
        verdicts = []
        for name, low, high in zip(benchmarks, table["low"], table["high"], strict=True):
            risk_saved = self.risk_charges[str(name)] - self.risk_charges["learned"]
            verdicts.append(_verdict(low - rounding, high + rounding, risk_saved))
        return table.assign(verdict=verdicts)


@dataclass(frozen=True, eq=False)
class Replay(Shortfalls):
    """Implementation shortfall in money: what the order cost beyond its arrival price.

    Attributes
    ----------
    policy : ExecutionPolicy
        What was learned on the earlier windows.
    shortfalls : DataFrame
        A row for each test window, and the columns "learned", "twap" and "almgren_chriss".
    risk_charges : dict
        The mean `risk_aversion * variance` of each of those.
    notional : float
        The order's mean value at arrival.
    n_train : int
        The windows that it learned from.
    """

    policy: ExecutionPolicy

    @classmethod
    def of(cls, policy: ExecutionPolicy, windows: Windows, n_train: int) -> Self:
        """Work the policy's order in each of `windows`, by all three methods."""
        order = policy.order
        trades = {
            "learned": policy.trades_along(windows.signals),
            "twap": order.twap().trades,
            "almgren_chriss": order.almgren_chriss().trades,
        }
        costs, charges = {}, {}
        for name, method in trades.items():
            costs[name], variances = order.outcomes(method, windows.moves)
            charges[name] = order.risk_aversion * float(variances.mean())
        notional = order.shares * float(abs(windows.arrivals).mean())
        return cls(pd.DataFrame(costs, windows.starts), charges, notional, n_train, policy)


def _verdict(low: float, high: float, risk_saved: float) -> str:
    if low <= 0 <= high:
        return "noise"
    if low > max(-risk_saved, 0):
        return "cheaper"
    return "dearer" if high < min(-risk_saved, 0) else "trade-off"


def _intervals(samples: pd.DataFrame) -> pd.DataFrame:
    means = samples.mean()
    margins = [_margin(column.to_numpy()) for _, column in samples.items()]
    return pd.DataFrame({"mean": means, "low": means - margins, "high": means + margins})


def _margin(samples: Floats) -> float:
    # With few windows the error that allows for autocorrelation can be too small by chance.
    error = max(standard_error(samples), float(samples.std(ddof=1)) / math.sqrt(len(samples)))
    return float(stdtrit(len(samples) - 1, 0.975)) * error
