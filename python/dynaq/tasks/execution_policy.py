"""An execution policy: how much to trade now, from the period, the shares left and the signal."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynaq._checks import Floats, Ints, real_number, whole_number
from dynaq.storage import State, Storable
from dynaq.tasks.order import MAX_PERIODS, Order, Schedule

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class ExecutionPolicy(Storable):
    """What `Execution.fit` and `Execution.solve` return.

    `table[period, j, i]` is the index in `inventories` to trade down to, from `inventories[i]`
    shares at the signal `signals[j]`. Between those points the policy interpolates.
    """

    kind = "execution"

    order: Order
    signals: Floats
    inventories: Ints
    table: NDArray[np.int32]
    average_span: int | None = None  # of the moving average behind the built-in signal

    def __post_init__(self) -> None:
        for array in (self.signals, self.inventories, self.table):
            array.flags.writeable = False

    @property
    def adapts(self) -> bool:
        """Whether the signal matters."""
        return len(self.signals) > 1

    def trade(self, period: int, remaining: int, signal: float | None = None) -> int:
        """Shares to trade in `period`, counted from 0, with `remaining` shares really left.

        Without a `signal` the policy acts as at an average one. If missed fills have left more
        than `max_trade` lets it finish, it raises a ValueError.
        """
        order = self.order
        period = whole_number("period", period, 0, order.periods - 1)
        remaining = whole_number("remaining", remaining, 0, order.shares)
        signal = self._neutral if signal is None else real_number("signal", signal)
        if remaining > (order.periods - period) * order.cap:
            raise ValueError(
                f"{remaining:,} shares cannot be traded in the {order.periods - period:,} periods "
                f"left at max_trade={order.cap:,}; break that cap or give the order more time"
            )
        return int(self._trades(period, np.array([remaining], np.int64), np.array([signal]))[0])

    def schedule(self, signals: ArrayLike | None = None) -> Schedule:
        """The trades if every one fills, given a signal for each period or else an average one."""
        periods = self.order.periods
        path = np.full(periods, self._neutral) if signals is None else np.asarray(signals, float)
        if path.shape != (periods,) or not np.isfinite(path).all():
            raise ValueError(f"signals must be {periods:,} finite numbers, one for each period")
        return self.order.priced(self.follow(path[None])[0])

    def follow(self, signals: Floats) -> Ints:
        """The trades along each row of (paths, periods) signals."""
        trades = np.empty(signals.shape, np.int64)
        remaining = np.full(len(signals), self.order.shares, np.int64)
        for period in range(self.order.periods):
            trades[:, period] = self._trades(period, remaining, signals[:, period])
            remaining -= trades[:, period]
        return trades

    def signal(self, bars: "pd.DataFrame | pd.Series[Any]") -> "pd.Series[float]":
        """The built-in signal after each bar, for a policy that learned from bars with it."""
        from dynaq.market.bars import as_bars

        if self.average_span is None:
            raise ValueError("this policy did not learn from the built-in signal; supply its own")
        return gap_to_average(as_bars(bars)["close"], self.average_span)

    @property
    def _neutral(self) -> float:
        return float(self.signals[len(self.signals) // 2])

    def _trades(self, period: int, remaining: Ints, signals: Floats) -> Ints:
        lot, cap, later = self.order.lot, self.order.cap, self.order.periods - period - 1
        wanted = self._wanted(period, remaining, signals)
        odd = remaining % lot
        whole = np.rint(wanted / lot).astype(np.int64) * lot
        with_odd = np.rint((wanted - odd) / lot).clip(0).astype(np.int64) * lot + odd
        trades = np.where(np.abs(with_odd - wanted) < np.abs(whole - wanted), with_odd, whole)
        most = np.minimum(remaining, cap)
        most -= np.minimum(most % lot, (most - odd) % lot)
        trades = np.minimum(trades, most)
        # Off the table's points the deadline comes first, then the cap, and whole lots last.
        needed = np.minimum(remaining - min(later * (cap // lot) * lot, self.order.shares), cap)
        return np.where(self.order.can_finish(remaining - trades, later), trades, needed)

    def _wanted(self, period: int, remaining: Ints, signals: Floats) -> Floats:
        wanted = np.zeros(len(remaining))
        for row, row_weight in _neighbours(self.signals, signals):
            for column, weight in _neighbours(self.inventories, remaining):
                trade = self.inventories[column] - self.inventories[self.table[period, row, column]]
                wanted += row_weight * weight * trade
        return wanted

    def _state(self) -> State:
        settings = {"order": asdict(self.order), "average_span": self.average_span}
        arrays = {name: getattr(self, name) for name in ("signals", "inventories", "table")}
        return State(settings, arrays)

    @classmethod
    def _restore(cls, state: State) -> Self:
        order = Order(**state.settings["order"])
        signals = state.array("signals", np.float64, None)
        inventories = state.array("inventories", np.int64, None)
        table = state.array("table", np.int32, order.periods, len(signals), len(inventories))
        if not (len(signals) and np.isfinite(signals).all() and (signals[1:] > signals[:-1]).all()):
            raise ValueError("its signals do not ascend")
        ends = inventories[:1].tolist() + inventories[-1:].tolist()
        if ends != [0, order.shares] or (inventories[1:] <= inventories[:-1]).any():
            raise ValueError("its inventories do not ascend from 0 to the order's shares")
        if table.min() < 0 or (table > np.arange(len(inventories))).any():
            raise ValueError("its table holds a trade that is not possible")
        span = state.settings["average_span"]
        span = None if span is None else whole_number("average_span", span, 1, MAX_PERIODS)
        return cls(order, signals, inventories, table, span)

    def __repr__(self) -> str:
        order, manner = self.order, "following a signal" if self.adapts else "on a fixed schedule"
        terms = f"{order.side} {order.shares:,} in {order.periods:,} periods"
        return f"<ExecutionPolicy: {terms}, {manner}>"


def gap_to_average(closes: "pd.Series[float]", span: int) -> "pd.Series[float]":
    """The built-in signal: the last known close less its exponential moving average."""
    known = closes.ffill()
    return (known - known.ewm(span=span, adjust=False).mean()).rename("signal")


def _neighbours(points: NDArray[Any], values: NDArray[Any]) -> list[tuple[Ints, Floats]]:
    """The points on either side of each value, with their weights in a linear interpolation."""
    position = np.interp(values, points, np.arange(len(points)))
    below, above = np.floor(position), np.ceil(position)
    return [
        (below.astype(np.int64), 1 - (position - below)),
        (above.astype(np.int64), position - below),
    ]
