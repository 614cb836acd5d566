"""A policy for a mean-reverting asset: what to trade, from the price and the inventory."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dynaq._checks import Integer, positive_number, real_number, whole_number
from dynaq.control.policy import Policy, stored_fields
from dynaq.market.costs import Costs
from dynaq.storage import State, Storable
from dynaq.tasks.reversion_terms import ReversionTerms

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class MeanReversionPolicy(Policy, Storable):
    """What `MeanReversion.fit` and `solve` return: a table over price bins and the lots held.

    Attributes
    ----------
    lot : float
        The units in a lot.
    terms : ReversionTerms or None
        The task's arguments, such as `terms.costs` and `terms.hedge_ratio`. None for a file of
        format version 1, which did not hold them.
    """

    kind = "mean_reversion"

    lot: float
    terms: ReversionTerms | None

    @property
    def max_position(self) -> int:
        """The most lots that it holds, long or short."""
        return len(self.levels) // 2

    def trade(self, price: float, inventory: Integer, step: Integer | None = None) -> int:
        """Decide one bar.

        Parameters
        ----------
        price : float
            The price now; for a pair, the spread.
        inventory : int
            The lots held.
        step : int, optional
            Bars since the start, from 0. A task with a horizon needs it.

        Returns
        -------
        int
            Lots to buy, or if negative to sell.

        Examples
        --------
        >>> dq.MeanReversion(mean=50, max_trade=5).solve().trade(price=45, inventory=0)
        5
        """
        limit, last = self.max_position, (self.horizon or 1) - 1
        if step is None and last:
            raise ValueError(f"this policy has a horizon: give the step, from 0 to {last:,}")
        step = whole_number("step", step or 0, 0, last)
        state = self.grid.states([np.array([real_number("price", price)])])[0]
        held = whole_number("inventory, in lots,", inventory, -limit, limit) + limit
        return int(self.by_period[step, state, held]) - held

    def targets(self, bars: "pd.DataFrame | pd.Series[Any]") -> "pd.Series[float]":
        """Follow the policy from a flat start. A missing price keeps the position.

        Parameters
        ----------
        bars : DataFrame or Series
            Bars with a close, or the closes alone; for a pair, the spread.

        Returns
        -------
        Series
            The units wanted after each bar, for `dynaq.backtest` with `sizing="units"`.
        """
        from dynaq.market.bars import as_bars

        if self.horizon:
            raise ValueError("a policy with a horizon has no endless run of targets; use trade")
        bars = as_bars(bars)
        lots = self.levels[self.follow(self.grid.states([bars["close"].to_numpy()]))]
        return bars.assign(target=lots * self.lot)["target"]

    def _state(self) -> State:
        return State({"lot": self.lot, "terms": self.terms and asdict(self.terms)}, self.arrays())

    @classmethod
    def _restore(cls, state: State) -> Self:
        if "table" in state.arrays:
            _migrate(state)
        grid, levels, actions = stored_fields(state, "price")
        if not np.array_equal(levels, np.arange(-(len(levels) // 2), len(levels) // 2 + 1)):
            raise ValueError("its levels are not whole lots on both sides of 0")
        if (terms := state.settings.get("terms")) is not None:
            terms = ReversionTerms(**terms | {"costs": Costs(**terms["costs"])})
        return cls(grid, levels, actions, positive_number("lot", state.settings["lot"]), terms)

    def __repr__(self) -> str:
        levels = self.grid.n_states
        return f"<MeanReversionPolicy: {levels:,} price levels, up to {self.max_position:,} lots>"


def _migrate(state: State) -> None:
    """Version 1 stored trades, and put a price that lay on an edge in the upper bin."""
    trades = state.array("table", np.int32, None, None, None)
    held = np.arange(trades.shape[2], dtype=np.int32)
    state.arrays.update(
        levels=held - float(len(held) // 2),
        actions=held + (trades[0] if len(trades) == 1 else trades),
        edges_0=np.nextafter(state.array("edges", np.float64, None), -np.inf),
    )
