"""A policy for a mean-reverting asset: what to trade, from the price and the inventory."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints, positive_number, real_number, whole_number
from dynaq.storage import State, Storable

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class MeanReversionPolicy(Storable):
    """What `MeanReversion.fit` and `MeanReversion.solve` return.

    `edges` cut prices into levels. `table[step, level, max_position + inventory]` is the trade in
    lots. With no horizon there is one step.
    """

    kind = "mean_reversion"

    edges: Floats
    table: NDArray[np.int32]
    lot: float

    def __post_init__(self) -> None:
        self.edges.flags.writeable = self.table.flags.writeable = False

    @property
    def max_position(self) -> int:
        return int(self.table.shape[2]) // 2

    def trade(self, price: float, inventory: int, step: int | None = None) -> int:
        """Lots to buy, or if negative to sell, while holding `inventory` lots.

        A task with a horizon also needs the `step`, counted from 0.
        """
        limit, horizon = self.max_position, len(self.table)
        if step is None and horizon > 1:
            raise ValueError(f"this policy has a horizon: give the step, from 0 to {horizon - 1:,}")
        step = whole_number("step", step or 0, 0, horizon - 1)
        level = self.edges.searchsorted(real_number("price", price), "right")
        held = whole_number("inventory, in lots,", inventory, -limit, limit)
        return int(self.table[step, level, held + limit])

    def follow(self, prices: Floats, horizon: int | None = None) -> Ints:
        """The lots held after trading at each price, starting flat and again after each horizon."""
        limit, width = self.max_position, self.table.shape[2]
        steps = np.arange(len(prices)) % len(self.table)
        rows = (steps * self.table.shape[1] + self.edges.searchsorted(prices, "right")) * width
        trades, inventories = self.table.reshape(-1).data, []
        length = horizon or max(len(rows), 1)
        for first in range(0, len(rows), length):
            held = 0
            for row in (rows[first : first + length] + limit).tolist():
                held += trades[row + held]
                inventories.append(held)
        return np.array(inventories, np.int64)

    def targets(self, bars: "pd.DataFrame | pd.Series[Any]") -> "pd.Series[float]":
        """The units wanted after each bar, for `dynaq.backtest` with `sizing="units"`."""
        import pandas as pd

        from dynaq.market.bars import as_bars

        if len(self.table) > 1:
            raise ValueError("a policy with a horizon has no endless run of targets; use trade")
        closes = as_bars(bars)["close"]
        known = closes.dropna()
        units = pd.Series(self.follow(known.to_numpy()) * self.lot, known.index, name="target")
        return units.reindex(closes.index).ffill().fillna(0.0)

    def _state(self) -> State:
        return State({"lot": self.lot}, {"edges": self.edges, "table": self.table})

    @classmethod
    def _restore(cls, state: State) -> Self:
        edges = state.array("edges", np.float64, None)
        table = state.array("table", np.int32, None, len(edges) + 1, None)
        if not np.isfinite(edges).all() or (edges[1:] < edges[:-1]).any():
            raise ValueError("its price edges do not ascend")
        width = table.shape[2]
        if not table.size or width % 2 == 0:
            raise ValueError("its table has the wrong shape")
        after = table + np.arange(width)
        if after.min() < 0 or after.max() >= width:
            raise ValueError("its table holds a trade past the position limit")
        return cls(edges, table, positive_number("lot", state.settings["lot"]))

    def __repr__(self) -> str:
        levels = len(self.edges) + 1
        return f"<MeanReversionPolicy: {levels:,} price levels, up to {self.max_position:,} lots>"
