"""The price process, limits and rewards of the mean-reversion task."""

from dataclasses import dataclass

import numpy as np

from dynaq._checks import Floats, Ints, MaybeNone, flag, positive_number, real_number, whole_number
from dynaq.market.costs import DEFAULT_COSTS, Costs, as_fixed_costs
from dynaq.tasks.autoregression import MAX_HALF_LIFE, Autoregression

MAX_POSITION = 1000
MAX_HORIZON = 10_000
_MAX_AMOUNT = 1e15
_MAX_LOG_DEVIATION = 2.0


@dataclass(frozen=True)
class ReversionTerms:
    """The terms of a `MeanReversion`, which explains them."""

    mean: float = 50.0
    half_life: float = 5.0
    volatility: float = 1.0
    max_position: int = 10
    max_trade: int = 5
    costs: Costs = DEFAULT_COSTS
    lot: float = 1.0
    risk_aversion: float = 0.0
    gamma: float = 0.999
    horizon: int | None = None
    closing_penalty: float = 0.0
    log: bool = False
    tick: float | None = None
    max_price: float | None = None
    periods_per_year: float = 252.0
    hedge_ratio: float | MaybeNone = None

    def __post_init__(self) -> None:
        given = vars(self)
        for name in ("volatility", "lot", "periods_per_year"):
            given[name] = positive_number(name, given[name], _MAX_AMOUNT)
        for name in ("risk_aversion", "closing_penalty"):
            given[name] = real_number(name, given[name], 0, _MAX_AMOUNT)
        given.update(
            mean=real_number("mean", self.mean, -_MAX_AMOUNT, _MAX_AMOUNT),
            half_life=positive_number("half_life", self.half_life, MAX_HALF_LIFE),
            max_position=whole_number("max_position", self.max_position, 1, MAX_POSITION),
            max_trade=whole_number("max_trade", self.max_trade, 1),
            costs=as_fixed_costs(self.costs),
            gamma=real_number("gamma", self.gamma, 0, 1),
            log=flag("log", self.log),
        )
        if self.tick is not None:
            given["tick"] = positive_number("tick", self.tick)
        if self.max_price is not None:
            given["max_price"] = real_number("max_price", self.max_price, self.mean)
        if self.hedge_ratio is not None:
            given["hedge_ratio"] = real_number("hedge_ratio", self.hedge_ratio)
        if self.horizon is not None:
            given["horizon"] = whole_number("horizon", self.horizon, 1, MAX_HORIZON)
        self._refuse_nonsense()

    def _refuse_nonsense(self) -> None:
        if self.horizon is None and self.gamma == 1:
            raise ValueError("an endless task needs gamma below 1; lower it or give a horizon")
        if self.horizon is None and self.closing_penalty:
            raise ValueError("closing_penalty applies at the end of a horizon; give one")
        if self.log and self.mean <= 0:
            raise ValueError("with log=True the mean must be above zero; a spread needs log=False")
        if self.log and self.process.deviation > _MAX_LOG_DEVIATION:
            raise ValueError(
                f"with log=True volatility is a share of the price, and {self.volatility:g} would "
                "send it over many orders of magnitude; 0.01 means 1% a bar"
            )

    @property
    def process(self) -> Autoregression:
        """Of the price's distance from the mean, or with `log` of log(price / mean)."""
        return Autoregression.with_half_life(0.0, self.half_life, self.volatility)

    def quotes(self, gaps: Floats) -> Floats:
        """The prices at these values of the process."""
        prices = self.mean * np.exp(gaps) if self.log else self.mean + gaps
        if self.tick is not None:
            prices = np.rint(prices / self.tick) * self.tick
        return prices if self.max_price is None else np.minimum(prices, self.max_price)

    def charges(self, trades: Ints, held: Ints, prices: Floats) -> Floats:
        """The cost of trading so many lots, and of then holding `held` for a bar."""
        return self.costs.of_bar(trades * self.lot, held * self.lot, prices, self.periods_per_year)
