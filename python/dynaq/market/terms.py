"""When trades fill, how they are sized and what they cost: one answer for learning and ledger."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from dynaq._checks import Floats, one_of, positive_number
from dynaq._pandas import pd
from dynaq.market.costs import DEFAULT_COSTS, Costs, as_costs
from dynaq.market.session import Session
from dynaq.market.sizing import Risk

Fill: TypeAlias = Literal["next", "close"]
Sizing: TypeAlias = Literal["fraction", "units"] | Risk

BAND = 0.25


@dataclass(frozen=True)
class Terms:
    """The arguments that `backtest` and every strategy share, checked."""

    costs: Costs = DEFAULT_COSTS
    fill: Fill = "next"
    sizing: Sizing = "fraction"
    cash: float = 100_000.0
    band: float = BAND
    session: Session | None = None

    def __post_init__(self) -> None:
        one_of("fill", self.fill, ("next", "close"))
        if not isinstance(self.sizing, Risk):
            one_of("sizing, unless it is a Risk,", self.sizing, ("fraction", "units"))
        vars(self).update(
            costs=as_costs(self.costs),
            cash=positive_number("cash", self.cash),
            band=positive_number("band", self.band),
            session=None if self.session is None else Session.of(self.session),
        )

    @property
    def lag(self) -> int:
        """Bars from a decision to its fill."""
        return 1 if self.fill == "next" else 0

    @property
    def fractional(self) -> bool:
        """Whether targets are shares of equity."""
        return self.sizing != "units"

    def moves(self, fills: Floats) -> Floats:
        """What a target of 1, decided on each bar, gains from its fill to the next fill.

        It is NaN where the target gets no fill, since a later one replaces it. The last `lag + 1`
        bars have no entry, since their gain is not known yet.
        """
        prices = fills[self.lag :]
        changes, missing = prices[1:] - prices[:-1], np.isnan(prices)
        if missing.any() and (paused := (missing[1:] > missing[:-1]).any(axis=0)).any():
            resumed = pd.DataFrame(prices[1:, paused]).bfill().to_numpy()
            changes[:, paused] = resumed - prices[:-1, paused]
        return np.divide(changes, prices[:-1], out=changes) if self.fractional else changes

    def charge(
        self,
        held: ArrayLike,
        wanted: ArrayLike,
        price: Floats,
        periods: float,
        spreads: Floats | float = 0.0,
    ) -> Floats:
        """The cost of going from `held` to `wanted` and keeping that for a bar, in the units of
        `moves`. Arrays broadcast."""
        units, money = (self.cash / price, self.cash) if self.fractional else (1.0, 1.0)
        traded, kept = np.subtract(wanted, held) * units, np.multiply(wanted, units)
        charges = self.costs.of_bar(traded, kept, price, periods, spreads)
        if self.costs.financing:
            charges = charges + self.costs.financing / periods * (kept * price - self.cash).clip(0)
        return charges / money

    def described(self) -> dict[str, Any]:
        """As JSON values, which `from_description` reads."""
        return asdict(self) | {"session": self.session and list(self.session)}

    @classmethod
    def from_description(cls, stored: Mapping[str, Any]) -> Self:
        sizing = stored["sizing"] if isinstance(stored["sizing"], str) else Risk(**stored["sizing"])
        return cls(**{**stored, "costs": Costs(**stored["costs"]), "sizing": sizing})
