"""Option positions at expiry, as legs that add up: `call(105, 7.16) - 2 * call(110, 2.73)`.

A payoff is straight between strikes, so its extremes and zeros follow from its corners. They are
found in exact decimal arithmetic, in which a profit of nothing is exactly zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dynaq._checks import one_of, positive_number, real_number
from dynaq.report.evidence import Evidence, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "Position",
    "butterfly",
    "call",
    "covered_call",
    "intrinsic_value",
    "moneyness",
    "put",
    "stock",
    "time_value",
]

SHARES_A_CONTRACT = 100
_LARGEST = 1e15
_SIDES = {"call": 1.0, "calls": 1.0, "c": 1.0, "put": -1.0, "puts": -1.0, "p": -1.0}


def intrinsic_value(kind: ArrayLike, strike: ArrayLike, price: ArrayLike) -> Any:
    """What exercise would pay a share, with the stock at `price`. `kind` is "call" or "put".

    Parameters
    ----------
    kind : str or column
        call, put, C or P.
    strike, price : float or column
        The option's strike, and the stock's price now.

    Returns
    -------
    float or column
        Money a share.
    """
    return np.maximum(_depth(kind, strike, price), 0.0)


def time_value(kind: ArrayLike, strike: ArrayLike, price: ArrayLike, premium: ArrayLike) -> Any:
    """The part of `premium` that is not intrinsic value.

    Parameters
    ----------
    kind : str or column
        call, put, C or P.
    strike, price : float or column
        The option's strike, and the stock's price now.
    premium : float or column
        The option's price a share.

    Returns
    -------
    float or column
        Money a share.
    """
    return _amounts("premium", premium) - intrinsic_value(kind, strike, price)


def moneyness(kind: ArrayLike, strike: ArrayLike, price: ArrayLike) -> Any:
    """Whether "in", "at" or "out" of the money; "unknown" where a number is missing.

    Parameters
    ----------
    kind : str or column
        call, put, C or P.
    strike, price : float or column
        The option's strike, and the stock's price now.

    Returns
    -------
    str or column
    """
    depth = _depth(kind, strike, price)
    words = np.select([depth > 0, depth == 0, depth < 0], ["in", "at", "out"], "unknown")
    return pd.Series(words, depth.index) if isinstance(depth, pd.Series) else words[()]


def _depth(kind: Any, strike: Any, price: Any) -> Any:
    """How far in the money. Arrays broadcast, and Series keep their index."""
    names, places = np.unique(np.asarray(kind, dtype=str), return_inverse=True)
    known = [_SIDES.get(name.strip().lower()) or _refuse_kind(name) for name in names.tolist()]
    sides: Any = np.array(known)[places].reshape(np.shape(kind))
    if isinstance(kind, pd.Series):
        sides = pd.Series(sides, kind.index)
    return sides * (_amounts("price", price) - _amounts("strike", strike)) + 0.0


def _refuse_kind(name: str) -> float:
    raise ValueError(f"an option's kind must be 'call' or 'put' (or C or P), not {name!r}")


def _amounts(name: str, values: Any) -> Any:
    try:
        amounts = values.astype(float) if isinstance(values, pd.Series) else np.array(values, float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numbers") from None
    if np.any((amounts < 0) | np.isinf(amounts)):
        raise ValueError(f"{name} must be finite and not below zero")
    return amounts


class Leg(NamedTuple):
    """Stock pays what a call with a strike of 0 does."""

    kind: str
    strike: float
    premium: float  # paid for each share
    quantity: float  # contracts, or shares of stock; below zero if written or sold short

    @property
    def shares(self) -> Fraction:
        return _exact(self.quantity) * (1 if self.kind == "stock" else SHARES_A_CONTRACT)

    def __str__(self) -> str:
        is_stock = self.kind == "stock"
        verb = "buy" if self.quantity > 0 else "sell" if is_stock else "write"
        what = self.kind if is_stock else f"{self.kind} {self.strike:.10g}"
        return f"{verb} {abs(self.quantity):.10g} {what} at {self.premium:.10g}"


def _exact(number: float) -> Fraction:
    return Fraction(repr(number))


@dataclass(frozen=True, repr=False)
class Position:
    """Legs on one stock, with one expiry. Add, subtract, negate and multiply positions freely."""

    legs: tuple[Leg, ...]

    def __add__(self, other: "Position") -> "Position":
        return Position(self.legs + other.legs) if isinstance(other, Position) else NotImplemented

    def __radd__(self, other: int) -> "Position":
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def __mul__(self, times: float) -> "Position":
        factor = _exact(real_number("a position's multiple", times, -_LARGEST, _LARGEST))
        legs = (leg._replace(quantity=float(_exact(leg.quantity) * factor)) for leg in self.legs)
        return replace(self, legs=tuple(leg for leg in legs if leg.quantity))

    __rmul__ = __mul__

    def __neg__(self) -> "Position":
        return self * -1

    def __sub__(self, other: "Position") -> "Position":
        return self + -other

    @property
    def cost(self) -> float:
        """The money paid to enter; below zero for a credit."""
        return float(sum(leg.shares * _exact(leg.premium) for leg in self.legs))

    def profit(self, price: ArrayLike) -> Any:
        """The gain after `cost`, if the stock is at `price` at expiry."""
        prices = _amounts("price", price)
        corners, profits = np.array(self._corners, dtype=float).T
        beyond = float(self._last_slope) * np.maximum(prices - corners[-1], 0.0)
        return np.interp(prices, corners, profits) + beyond

    @property
    def max_gain(self) -> float:
        """Infinite where there is no limit."""
        return math.inf if self._last_slope > 0 else float(max(gain for _, gain in self._corners))

    @property
    def max_loss(self) -> float:
        """As an amount above zero; infinite where there is no limit."""
        return (-self).max_gain

    @property
    def break_evens(self) -> tuple[float, ...]:
        """The prices at which profit is zero. Of a range of such prices, its ends."""
        corners, slope = self._corners, self._last_slope
        last, last_gain = corners[-1]
        far = abs(last_gain / slope) + 1 if slope else 1  # past any zero
        zeros = set()
        for (a, at_a), (b, at_b) in pairwise([*corners, (last + far, last_gain + slope * far)]):
            if at_a * at_b <= 0 and at_a != at_b:
                zeros.add(a + (b - a) * at_a / (at_a - at_b))
        return tuple(map(float, sorted(zeros)))

    def plot(self) -> "Figure":
        """Profit against the stock's price at expiry."""
        from dynaq.report.payoff import payoff_figure

        marks = [*(leg.strike or leg.premium for leg in self.legs), *self.break_evens] or [1.0]
        margin = max((max(marks) - min(marks)) / 2, max(marks) / 20)
        prices = np.unique([max(min(marks) - margin, 0.0), *marks, max(marks) + margin])
        return payoff_figure(prices, self.profit(prices), self.break_evens, self._name())

    def evidence(self) -> Evidence:
        rows = [
            ("Cost to enter" if self.cost >= 0 else "Credit on entry", _money(abs(self.cost))),
            ("Largest gain", _money(self.max_gain)),
            ("Largest loss", _money(self.max_loss)),
            ("Breaks even at", " and ".join(f"{x:,.2f}" for x in self.break_evens) or "no price"),
        ]
        return Evidence(f"{self._name()}.", [], [Table("At expiry", ("", ""), rows)])

    def __repr__(self) -> str:
        return str(self.evidence())

    def _name(self) -> str:
        return ", ".join(map(str, self.legs)).capitalize() or "No legs"

    @cached_property
    def _corners(self) -> list[tuple[Fraction, Fraction]]:
        """The price and the profit, at 0 and at each strike."""
        profit = slope = Fraction(0)  # both at a price of 0
        bends = {0.0: Fraction(0)}  # at its strike, any leg adds its shares to the slope
        for leg in self.legs:
            shares = leg.shares
            bends[leg.strike] = bends.get(leg.strike, 0) + shares
            profit -= shares * _exact(leg.premium)
            if leg.kind == "put":
                profit += shares * _exact(leg.strike)
                slope -= shares
        corners, last = [], Fraction(0)
        for strike in sorted(bends):
            price = _exact(strike)
            profit += slope * (price - last)
            corners.append((price, profit))
            slope, last = slope + bends[strike], price
        return corners

    @property
    def _last_slope(self) -> Fraction:
        return sum((leg.shares for leg in self.legs if leg.kind != "put"), Fraction(0))


def _money(amount: float) -> str:
    return "unlimited" if math.isinf(amount) else f"{'-' * (amount < 0)}${abs(amount):,.2f}"


def call(strike: float, premium: float, contracts: float = 1) -> Position:
    """Calls bought at `premium` a share. Negate them, or `contracts`, to write them.

    Parameters
    ----------
    strike, premium : float
        Both for one share.
    contracts : float
        Each is for 100 shares.

    Returns
    -------
    Position
    """
    return _option("call", strike, premium, contracts)


def put(strike: float, premium: float, contracts: float = 1) -> Position:
    """Puts bought at `premium` a share. Negate them, or `contracts`, to write them.

    Parameters
    ----------
    strike, premium : float
        Both for one share.
    contracts : float
        Each is for 100 shares.

    Returns
    -------
    Position
    """
    return _option("put", strike, premium, contracts)


def stock(price: float, shares: float = SHARES_A_CONTRACT) -> Position:
    """Shares bought at `price`. Negate them, or `shares`, to sell short.

    Parameters
    ----------
    price : float
        Paid for each share.
    shares : float
        How many.

    Returns
    -------
    Position
    """
    leg = Leg("stock", 0.0, positive_number("price", price, _LARGEST), 1.0)
    return Position((leg,)) * real_number("shares", shares)


def covered_call(price: float, strike: float, premium: float) -> Position:
    """100 shares bought at `price`, and one call written.

    Parameters
    ----------
    price : float
        Paid for each share.
    strike, premium : float
        The call's, for one share.

    Returns
    -------
    Position
    """
    return stock(price) - call(strike, premium)


def butterfly(strikes: Sequence[float], premiums: Sequence[float], kind: str = "call") -> Position:
    """One option bought at each of the outer strikes, and two written at the middle one.

    Parameters
    ----------
    strikes, premiums : three floats each
        The strikes ascend, and each has its premium for one share.
    kind : {"call", "put"}
        Which options.

    Returns
    -------
    Position

    Examples
    --------
    >>> dq.options.butterfly([105, 110, 115], [7.16, 2.73, 0.53]).break_evens
    (107.23, 112.77)
    """
    if not (len(strikes) == len(premiums) == 3 and all(a < b for a, b in pairwise(strikes))):
        raise ValueError("a butterfly takes three ascending strikes, and a premium for each")
    one_of("kind", kind, ("call", "put"))
    low, middle, high = (_option(kind, *pair, 1) for pair in zip(strikes, premiums, strict=True))
    return low - 2 * middle + high


def _option(kind: str, strike: float, premium: float, contracts: float) -> Position:
    strike = positive_number("strike", strike, _LARGEST)
    leg = Leg(kind, strike, real_number("premium", premium, 0, _LARGEST), 1.0)
    return Position((leg,)) * real_number("contracts", contracts)
