"""A pair: two assets that are learned as one spread, and traded as two legs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from dynaq._checks import Floats, real_number
from dynaq._pandas import pd
from dynaq.market.bars import priced
from dynaq.market.joining import on_one_clock
from dynaq.market.panel import Panel
from dynaq.market.sizing import Sizer
from dynaq.market.stats import regress
from dynaq.market.terms import Terms
from dynaq.trading.observations import MIN_EXAMPLES
from dynaq.trading.pooled import PooledObservations


class Pair:
    """Two assets, whose spread is `first - hedge_ratio * second`. Pass it wherever bars go.

    Parameters
    ----------
    first, second : DataFrame or Series
        Each one's bars or closes. Only the times that both have are used.
    hedge_ratio : float, optional
        Units of `second` sold for each unit of `first` bought. By default it is fitted by least
        squares to each window's training bars.
    names : pair of str, optional
        The legs' names in `targets`. By default, the names of two Series, or "first" and "second".

    Examples
    --------
    >>> result = dq.walk_forward(dq.Strategy(), dq.Pair(*dq.simulate.cointegrated_pair()))
    >>> result.verdict, list(result.targets)
    ('edge', ['first', 'second'])
    """

    def __init__(
        self, first: Any, second: Any, hedge_ratio: float | None = None, names: Any = None
    ) -> None:
        if names is None:
            names = [leg.name if isinstance(leg, pd.Series) else None for leg in (first, second)]
            names = ("first", "second") if None in names or names[0] == names[1] else names
        if len(set(names)) != 2 or isinstance(names, str):
            raise ValueError(f"names must be two different names, not {names!r}")
        legs = on_one_clock(dict(zip(names, (first, second), strict=True)))
        one, other = (priced(bars).index for bars in legs.values())
        if len(times := one.intersection(other)) < MIN_EXAMPLES:
            raise ValueError(f"the two legs have {len(times)} times in common, which is too few")
        # One leg must not fill at the open while the other waits for the close.
        unused = [] if all("open" in bars for bars in legs.values()) else ["open"]
        self.legs = {
            name: bars.loc[times].drop(columns=unused, errors="ignore")
            for name, bars in legs.items()
        }
        self.hedge_ratio = None if hedge_ratio is None else real_number("hedge_ratio", hedge_ratio)

    def __repr__(self) -> str:
        (first, bars), (second, _) = self.legs.items()
        return f"<Pair: {first} and {second}, {len(bars):,} bars>"


class Hedge(NamedTuple):
    """What a position of 1 in a spread holds."""

    ratio: float  # units of the second leg sold for each of the first
    lot: float  # units of the first, under unit sizing

    @classmethod
    def fitted(cls, closes: Floats, ratio: float | None, worth: float | None) -> Self:
        """A lot is one unit, or as many as make both legs together `worth` so much, lately."""
        if ratio is None:
            ratio = regress(closes[:, 1], closes[:, 0])[0]
        gross = float(np.median(np.abs(closes[-20:] * [1, ratio]).sum(axis=1)))
        return cls(ratio, worth / gross if worth and gross else 1.0)

    @property
    def units(self) -> Floats:
        return np.array([1.0, -self.ratio])

    def spread(self, legs: Panel) -> Panel:
        closes, fills = (
            (p * self.units).sum(axis=1, keepdims=True) for p in (legs.closes, legs.fills)
        )
        return Panel(legs.times, closes, fills)

    def charge(
        self, legs: Panel, terms: Terms, held: Any, wanted: Any, periods: float, bars: Any
    ) -> Floats:
        """What both legs pay for a change of position, in money for each unit of the spread."""
        units = self.units * self.lot
        money = legs.charge(
            replace(terms, sizing="units"), held * units, wanted * units, periods, bars
        )
        return np.asarray(money.sum(axis=-1, keepdims=True) / self.lot)


@dataclass(frozen=True, eq=False, kw_only=True)
class SpreadObservations(PooledObservations):
    """The panel is the spread, in money."""

    legs: Panel
    hedge: Hedge
    ledger_terms: Terms
    observe: Callable[[slice], Any]  # the same bars, with the hedge that is fitted to some of them

    def __getitem__(self, span: slice) -> Self:
        return replace(super().__getitem__(span), legs=self.legs[span])

    def charges(self, levels: Floats, bars: Any, periods: float) -> Floats:
        held, wanted = levels[:, None, None, None], levels[:, None, None]
        money = self.hedge.charge(self.legs, self.terms, held, wanted, periods, bars)
        return np.asarray(money / self.risk.deviations[bars])

    def hedged_on(self, train: slice) -> Any:
        return self.observe(train)

    @property
    def traded(self) -> tuple[Panel, Terms]:
        return self.legs, self.ledger_terms

    def orders(self, positions: Floats, sizer: Sizer, periods_per_year: float) -> Floats:
        """A share of equity is split between the legs at the prices at which it last changed."""
        if not self.ledger_terms.fractional:
            return np.asarray(positions * self.hedge.lot * self.hedge.units + 0.0)
        return struck(self.shares_and_splits(positions, sizer, periods_per_year))[1]

    def shares_and_splits(self, positions: Floats, sizer: Sizer, periods_per_year: float) -> Floats:
        """By bar: the spread's share of equity, then each leg's part of it at that bar's prices."""
        risk, values = self.risk, self.legs.closes * self.hedge.units
        gross = np.abs(values).sum(axis=1, keepdims=True)
        changes, deviations, costs = (
            a / gross for a in (risk.changes, risk.deviations, risk.costs)
        )
        relative = replace(risk, changes=changes, deviations=deviations, costs=costs)
        return np.hstack([sizer.run(positions, relative, periods_per_year), values / gross])


def struck(shares_and_splits: Floats) -> tuple[Floats, Floats]:
    """Each bar's row as it was when the share last changed, and the legs' targets from it."""
    changed = np.diff(shares_and_splits[:, 0], prepend=np.nan) != 0
    rows = shares_and_splits[np.maximum.accumulate(changed * np.arange(len(changed)))]
    return rows, rows[:, :1] * rows[:, 1:] + 0.0
