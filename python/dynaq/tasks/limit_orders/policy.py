"""A limit-order policy: what price and size to show now. It needs NumPy alone."""

from bisect import bisect_left
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dynaq._checks import Floats, Indices, positive_number, real_number, whole_number
from dynaq.control.policy import Policy, stored_fields
from dynaq.storage import State, Storable
from dynaq.tasks.limit_orders.placements import PLACEMENTS, SWEEP, VARIABLES, WAIT, Snapshot
from dynaq.tasks.limit_orders.terms import OFF_TICK, LimitTerms

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_LARGEST = 1e15  # of prices and sizes


@dataclass(frozen=True, eq=False, repr=False)
class LimitOrderPolicy(Policy, Storable):
    """What `LimitOrders.fit` returns: a table over the period, the market and the shares left.

    Attributes
    ----------
    terms : LimitTerms
        The task's arguments, with the `depth` that was used.
    placements : array of int
        Where to put the order, by (period, market state, level left). `actions` gives its size,
        as the level that would be left if it filled.
    """

    kind = "limit_orders"

    terms: LimitTerms
    placements: Indices

    @property
    def variables(self) -> list[str]:
        """Those of "spread", "imbalance" and "signed_volume" that earned a place in the table."""
        return list(self.grid.used)

    def order(
        self,
        period: int,
        remaining: int,
        bid: float,
        ask: float,
        bid_size: float,
        ask_size: float,
        signed_volume: float = 0.0,
    ) -> tuple[float, int]:
        """Name the order that replaces the last one.

        Parameters
        ----------
        period : int
            Counted from 0. From `periods` on, the deadline has come, and all that is left crosses.
        remaining : int
            The shares really left, after any partial fills.
        bid, ask, bid_size, ask_size : float
            The best quotes, without our own order.
        signed_volume : float
            Over the last period, the shares traded above the mid price less those below it. It
            matters only if it is among `variables`.

        Returns
        -------
        price : float
            The limit. At or through the other side, it crosses the spread.
        shares : int
            0 means to cancel and wait.

        Examples
        --------
        >>> task = dq.LimitOrders(shares=100, seconds=60, periods=12)
        >>> policy = task.fit(*task.simulate(windows=300))
        >>> policy.order(0, 100, bid=49.03, ask=49.04, bid_size=900, ask_size=100)
        (49.04, 100)
        >>> policy.order(12, 40, bid=49.03, ask=49.04, bid_size=100, ask_size=900)
        (49.04, 40)
        """
        terms = self.terms
        period = whole_number("period", period)
        shares = whole_number("remaining", remaining, 0, terms.shares)
        seen = Snapshot.of(
            terms,
            self._on_tick("bid", bid),
            self._on_tick("ask", ask),
            positive_number("bid_size", bid_size, _LARGEST),
            positive_number("ask_size", ask_size, _LARGEST),
            real_number("signed_volume", signed_volume),
        )
        placement = SWEEP
        if period < terms.periods:
            (levels, *edges), state = self._as_lists, 0
            for cuts, value in zip(edges, seen.variables(), strict=True):
                state = state * (len(cuts) + 1) + bisect_left(cuts, value)
            cell = period, state, bisect_left(levels, shares)
            placement = self.placements.item(cell)
            shares = max(shares - int(levels[self.actions.item(cell)]), 0)
        ticks = terms.sign * float(seen.price(placement, shares, self.depth))
        return max(ticks, 1.0) / terms.ticks_per_unit, shares

    def decide(self, period: int, remaining: Floats, seen: Snapshot) -> tuple[Floats, Floats]:
        """As `order`, for many windows at once, in a buyer's ticks."""
        cells = period, self.grid.states(seen.variables()), self.levels.searchsorted(remaining)
        shares = np.maximum(remaining - self.levels[self.actions[cells]], 0)
        prices = [seen.price(placement, shares, self.depth) for placement in range(len(PLACEMENTS))]
        return np.choose(self.placements[cells], prices), shares

    @property
    def depth(self) -> float:
        """The shares taken to stand at each tick beyond the best quote."""
        return self.terms.depth or 0.0

    def table(self, most_levels: int | None = None) -> "pd.DataFrame":
        """The policy in words.

        Parameters
        ----------
        most_levels : int, optional
            Show only so many of the amounts left, evenly spread. By default, all.

        Returns
        -------
        DataFrame
            A row for each period and market state. The column `from x` holds the order to show
            while x shares are left, such as "join 100".
        """
        table = super().table(most_levels)
        for column in table:
            left = float(str(column).removeprefix("from "))
            placements = self.placements[..., self.index(left)].ravel()
            table[column] = [
                PLACEMENTS[placement] + f" {left - after:.0f}" * (placement != WAIT)
                for placement, after in zip(placements.tolist(), table[column], strict=True)
            ]
        return table

    def plot(self) -> "Figure":
        """Draw where the order goes while all of it is left, by the time left and the imbalance.

        Returns
        -------
        matplotlib.figure.Figure
            With a panel for each range of spreads, at no signed volume.
        """
        from dynaq.report.placement_map import placement_figure

        terms, (spreads, imbalances, volumes) = self.terms, self.grid.edges.values()
        by_variable = self.placements[..., -1].reshape(-1, *self.grid.shape)
        shown = by_variable[..., np.searchsorted(volumes, 0.0)]
        title = f"{terms.side.title()} {terms.shares:,} shares in {terms.seconds:g} seconds"
        return placement_figure(shown, PLACEMENTS, terms.seconds, spreads, imbalances, title)

    def arrays(self) -> dict[str, Any]:
        return super().arrays() | {"placements": self.placements}

    def _on_tick(self, name: str, price: float) -> float:
        price = positive_number(name, price, _LARGEST)
        ticks = price * self.terms.ticks_per_unit
        if abs(ticks - round(ticks)) > OFF_TICK:
            raise ValueError(
                f"{name}={price} is no multiple of the policy's tick, {self.terms.tick}"
            )
        return price

    @cached_property
    def _as_lists(self) -> list[list[float]]:
        return [values.tolist() for values in (self.levels, *self.grid.edges.values())]

    def _state(self) -> State:
        settings = {"terms": asdict(self.terms), "ticks_per_unit": self.terms.ticks_per_unit}
        return State(settings, self.arrays())

    @classmethod
    def _restore(cls, state: State) -> Self:
        terms = LimitTerms(**state.settings["terms"])
        grid, levels, actions = stored_fields(state, *VARIABLES)
        placements = state.array("placements", np.int32, *actions.shape)
        policy = cls(grid, levels, actions, terms, placements)
        if policy.horizon != terms.periods or not terms.depth:
            raise ValueError("its table does not fit its periods, or it has no depth")
        grows = (actions > np.arange(len(levels))).any()
        if grows or levels[[0, -1]].tolist() != [0, terms.shares] or (levels % 1).any():
            raise ValueError("its table does not lead from the order's shares down to 0")
        if not 0 <= placements.min() <= placements.max() < len(PLACEMENTS):
            raise ValueError("its table names an unknown placement")
        return policy

    def __repr__(self) -> str:
        terms, seen = self.terms, ", ".join(["time", *self.variables])
        return (
            f"<LimitOrderPolicy: {terms.side} {terms.shares:,} in {terms.seconds:g} s, by {seen}>"
        )
