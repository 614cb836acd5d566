"""When trades fill, how they are sized and what they cost: one answer for learning and ledger."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dynaq._checks import Floats, one_of, positive_number
from dynaq.market.bars import stale_opens, stamp
from dynaq.market.costs import DEFAULT_COSTS, Costs, as_costs


@dataclass(frozen=True)
class Terms:
    costs: Costs = DEFAULT_COSTS
    fill: str = "next"
    sizing: str = "fraction"
    cash: float = 100_000.0

    def __post_init__(self) -> None:
        as_costs(self.costs)
        one_of("fill", self.fill, ("next", "close"))
        one_of("sizing", self.sizing, ("fraction", "units"))
        object.__setattr__(self, "cash", positive_number("cash", self.cash))

    @property
    def lag(self) -> int:
        """Bars from a decision to its fill."""
        return 1 if self.fill == "next" else 0

    @property
    def fractional(self) -> bool:
        return self.sizing == "fraction"

    def check_prices(self, prices: Floats, times: "pd.Index[pd.Timestamp]") -> None:
        if self.fractional and np.fmin.reduce(prices, axis=None, initial=np.inf) <= 0:
            place = tuple(np.argwhere(prices <= 0)[0])
            raise ValueError(
                f"the price is {prices[place]:g} on {stamp(times[place[0]])}, and a share of "
                'equity needs prices above zero; use sizing="units" (--sizing units)'
            )

    def fill_prices(
        self, times: "pd.Index[pd.Timestamp]", closes: Floats, opens: Floats | None
    ) -> Floats:
        """The price at which an order fills during each bar; NaN where the bar has none."""
        self.check_prices(closes, times)
        if self.fill == "close" or opens is None:
            return closes
        self.check_prices(opens, times)
        stale = np.flatnonzero(stale_opens(opens, closes) | np.isnan(opens))
        fills = opens.copy()
        fills[stale] = closes[stale]
        return fills

    def moves(self, fills: Floats) -> Floats:
        """What a target of 1, decided on each bar, gains from its fill to the next bar's.

        The last `lag + 1` bars have no entry, since their gain is not known yet.
        """
        prices = fills[self.lag :]
        changes = prices[1:] - prices[:-1]
        return changes / prices[:-1] if self.fractional else changes

    def charge(self, held: ArrayLike, wanted: ArrayLike, price: Floats, periods: float) -> Floats:
        """The cost of going from `held` to `wanted` and keeping that for a bar, in the units of
        `moves`. Arrays broadcast."""
        units, money = (self.cash / price, self.cash) if self.fractional else (1.0, 1.0)
        traded, kept = np.subtract(wanted, held) * units, np.multiply(wanted, units)
        return self.costs.of_bar(traded, kept, price, periods) / money
