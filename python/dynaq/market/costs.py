"""What trading costs."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dynaq._checks import Floats, real_number


@dataclass(frozen=True)
class Costs:
    """Charges on each trade, and on short positions.

    `bps` is in basis points of the absolute value traded. `per_order` is money a trade,
    `per_unit` money a unit, and `impact` money per unit squared. `borrow` is a yearly rate on
    the value held short: 0.02 for 2%.
    """

    bps: float = 5.0
    per_order: float = 0.0
    impact: float = 0.0
    borrow: float = 0.0
    per_unit: float = 0.0

    def __post_init__(self) -> None:
        for field in fields(self):
            charge = real_number(field.name, getattr(self, field.name), low=0.0)
            object.__setattr__(self, field.name, charge)

    def of(self, units: ArrayLike, price: ArrayLike) -> Floats:
        """The money that trading `units` at `price` costs. Arrays broadcast."""
        size = np.abs(np.asarray(units, dtype=float))
        linear = size * (self.bps / 1e4 * np.abs(price) + self.per_unit)
        return np.asarray(linear + (self.per_order * (size > 0) + self.impact * size * size))

    def of_bar(self, traded: ArrayLike, held: ArrayLike, price: Floats, periods: float) -> Floats:
        """The money that a bar costs. Arrays broadcast.

        Parameters
        ----------
        traded, held : array_like
            The units traded, and those then held through the bar. A short pays `borrow`.
        price : array
            The price of a unit.
        periods : float
            Bars in a year.
        """
        short = np.maximum(np.negative(held), 0.0) * np.abs(price)
        return np.asarray(self.of(traded, price) + self.borrow / periods * short)


DEFAULT_COSTS = Costs()


def as_costs(costs: Any) -> Costs:
    if not isinstance(costs, Costs):
        raise TypeError(f"costs must be a Costs, such as dynaq.Costs(bps=5), not {costs!r}")
    return costs
