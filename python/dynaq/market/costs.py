"""What trading costs."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from dynaq._checks import Floats, listed, positive_number, real_number

Rate: TypeAlias = Any  # a number; by symbol, a dict; after `for_symbols`, an array
RATES = ("bps", "per_order", "impact", "borrow", "per_unit", "spread")


@dataclass(frozen=True)
class Costs:
    """Charges on each trade, and on what is borrowed.

    For a panel, any of the first six may be a dict or Series with a number for each symbol.

    Parameters
    ----------
    bps : float
        Basis points of the absolute value traded.
    per_order : float
        Money for each trade.
    impact : float
        Money for each unit traded, squared.
    borrow : float
        A yearly rate on the value held short: 0.02 for 2%.
    per_unit : float
        Money for each unit traded.
    spread : float or str
        The ask less the bid, or the name of the column that holds it on each bar. Each unit traded
        pays half.
    financing : float
        A yearly rate on borrowed cash: 0.05 for 5%.
    spread_unit : float
        What a spread of 1 is in price: 0.00001 for MetaTrader's points in EUR/USD.

    Examples
    --------
    >>> dq.Costs(bps=10, spread=0.02).of(units=100, price=50).round(2).item()
    6.0
    """

    bps: Rate = 5.0
    per_order: Rate = 0.0
    impact: Rate = 0.0
    borrow: Rate = 0.0
    per_unit: Rate = 0.0
    spread: Rate = 0.0
    financing: float = 0.0
    spread_unit: float = 1.0

    def __post_init__(self) -> None:
        given = vars(self)
        for name in RATES:
            if hasattr(given[name], "items"):
                given[name] = {
                    str(symbol): real_number(f"the {name} of {symbol!r}", rate, low=0.0)
                    for symbol, rate in given[name].items()
                }
            elif name != "spread" or not self.spread_column:
                given[name] = real_number(name, given[name], low=0.0)
        given["financing"] = real_number("financing", self.financing, low=0.0)
        given["spread_unit"] = positive_number("spread_unit", self.spread_unit)

    @property
    def spread_column(self) -> str | None:
        """The name of the column of spreads, if there is one."""
        return self.spread if isinstance(self.spread, str) else None

    @property
    def lends(self) -> bool:
        """Whether anything is charged by the year."""
        return bool(np.any(self.borrow) or self.financing)

    def for_symbols(self, symbols: Iterable[Hashable] | None) -> Self:
        """These costs, with each rate that differs by symbol as an array over `symbols`."""
        laid_out = copy.copy(self)
        for name in RATES:
            if not isinstance(rates := getattr(self, name), dict):
                continue
            if symbols is None:
                raise ValueError(f"{name} differs by symbol, and these are one symbol's bars")
            if missing := [symbol for symbol in symbols if str(symbol) not in rates]:
                raise ValueError(f"the costs have no {name} for {listed(missing)}")
            vars(laid_out)[name] = np.array([rates[str(symbol)] for symbol in symbols])
        return laid_out

    def a_unit(self, spreads: Floats | float = 0.0) -> Any:
        """The money that each unit pays whatever its price, given any column's `spreads`."""
        return self.per_unit + self.spread_unit / 2 * (
            spreads if self.spread_column else self.spread
        )

    def of(self, units: ArrayLike, price: ArrayLike, spreads: Floats | float = 0.0) -> Floats:
        """What a trade costs.

        Parameters
        ----------
        units, price : array_like
            How many are bought or sold, and at what price. Arrays broadcast.
        spreads : array or float
            The values of the spread column, if the costs name one.

        Returns
        -------
        array
            Money.
        """
        size = np.abs(np.asarray(units, dtype=float))
        linear = size * (self.bps / 1e4 * np.abs(price) + self.a_unit(spreads))
        return np.asarray(linear + (self.per_order * (size > 0) + self.impact * size * size))

    def of_bar(
        self,
        traded: ArrayLike,
        held: ArrayLike,
        price: Floats,
        periods: float,
        spreads: Floats | float = 0.0,
    ) -> Floats:
        """The money that a bar costs, with `periods` bars in a year: a trade, and any borrowing of
        the units then `held`."""
        short = np.maximum(np.negative(held), 0.0) * np.abs(price)
        return np.asarray(self.of(traded, price, spreads) + self.borrow / periods * short)


DEFAULT_COSTS = Costs()


def as_costs(costs: Any) -> Costs:
    """Also from a dict with a `Costs` for each symbol."""
    if isinstance(costs, Mapping) and costs and all(isinstance(c, Costs) for c in costs.values()):
        merged: dict[str, Any] = {}
        for name in (field.name for field in fields(Costs)):
            first, *others = rates = [getattr(each, name) for each in costs.values()]
            alike = all(rate == first for rate in others)
            merged[name] = first if alike else dict(zip(costs, rates, strict=True))
        return Costs(**merged)
    if not isinstance(costs, Costs):
        raise TypeError(f"costs must be a Costs, such as dynaq.Costs(bps=5), not {costs!r}")
    return costs


def as_fixed_costs(costs: Any) -> Costs:
    """For a simulated market, which has one symbol, no columns and no account."""
    checked = as_costs(costs).for_symbols(None)
    if checked.spread_column or checked.financing:
        raise ValueError("this task takes a spread as a number, and has no cash to finance")
    return checked
