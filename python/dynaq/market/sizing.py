"""How positions become targets: as they are, in equal parts, or by risk.

Sizing by risk takes four steps on each bar:

1. Each position is multiplied by its symbol's share of risk, and divided by its deviation.
2. The variance of that book is predicted from its positions and from how closely the symbols have
   moved together, and corrected by how far earlier predictions were off. The scale is such that
   the last year's usual positions would meet the aim. So the book is larger on strong signals than
   on weak ones, up to twice the aim.
3. Weights and leverage are cut to their limits, and all is cut further in a drawdown.
4. A target moves only once it is a fifth away from what is wanted.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dynaq import _core as core
from dynaq._checks import Floats, positive_number
from dynaq.market.gauges import Gauges

_ROUNDING = 1e-12  # kept below the leverage limit, so that no order of adding passes it
_PRIOR_BARS = 10.0  # at first, predictions count as having been right for so long


@dataclass(frozen=True)
class Risk:
    """Sizing that gives each symbol a like share of risk, and the whole book a set volatility.

    Parameters
    ----------
    volatility : float
        The yearly volatility to aim at: 0.10 for 10%.
    max_leverage : float
        The most that long and short targets may add up to, as a multiple of equity.
    max_weight : float, optional
        The largest target of any one symbol: 0.2 for a fifth of equity.
    max_drawdown : float, optional
        With 0.2, exposure is cut once equity is 10% below its peak, down to nothing at 20%.

    Examples
    --------
    >>> strategy = dq.Strategy(sizing=dq.Risk(volatility=0.05, max_weight=0.25))
    >>> result = dq.walk_forward(strategy, dq.simulate.correlated_walks(800, n_symbols=8))
    >>> bool(result.targets.abs().max().max() <= 0.25)
    True
    """

    volatility: float = 0.10
    max_leverage: float = 1.0
    max_weight: float | None = None
    max_drawdown: float | None = None

    def __post_init__(self) -> None:
        most = {"volatility": 5.0, "max_leverage": 1e3, "max_weight": 1e3, "max_drawdown": 1.0}
        for name, high in most.items():
            if getattr(self, name) is not None or name in ("volatility", "max_leverage"):
                vars(self)[name] = positive_number(name, getattr(self, name), high)


class _SizingRules(NamedTuple):
    aim: float  # the book's deviation a bar
    floor: float  # a symbol that moves less could not carry its risk within the leverage
    leverage: float
    weight: float
    drawdown: float
    lag: int
    band: float = 0.2
    span: int = 250
    least_variance: float = 0.25  # of this bar's prediction, which caps its risk at twice the aim


class Sizer:
    """Takes positions in any number of blocks of bars, and gives the same targets."""

    def __init__(self, sizing: Risk | str, lag: int, n_symbols: int) -> None:
        self.sizing, self.lag = sizing, lag
        self.book = np.array(
            [0.0, 0.0, 0.0, 0.0, 1.0, _PRIOR_BARS, 0.0, 1.0]
        )  # as Book in _panel.pyx
        self.holdings = np.zeros((n_symbols, 4))

    def run(self, positions: Floats, gauges: Gauges | None, periods_per_year: float) -> Floats:
        """Targets by (bar, symbol). One symbol in shares of equity or units needs no `gauges`."""
        risk = self.sizing
        if gauges is None or risk == "units":
            return positions
        if not isinstance(risk, Risk):
            listed = gauges.shares > 0
            return np.asarray(positions * listed / np.maximum(listed.sum(axis=1), 1)[:, None])
        aim = risk.volatility / math.sqrt(periods_per_year)
        rules = _SizingRules(
            aim,
            aim / risk.max_leverage / 2,
            risk.max_leverage * (1 - _ROUNDING),
            risk.max_weight or math.inf,
            risk.max_drawdown or math.inf,
            self.lag,
        )
        targets = np.empty(positions.shape)
        positions = np.ascontiguousarray(positions, float)
        core.panel.size(rules, self.book, self.holdings, positions, gauges, targets)
        return targets
