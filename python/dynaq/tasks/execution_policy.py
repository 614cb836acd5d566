"""An execution policy: how much to trade now, from the period, the shares left and the signal."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dynaq import _core as core
from dynaq._checks import Floats, Integer, Ints, real_number, whole_number
from dynaq.control.policy import Policy, ascends, stored_fields
from dynaq.market.bins import Grid
from dynaq.storage import State, Storable
from dynaq.tasks.order import MAX_PERIODS, Order, Schedule

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class ExecutionPolicy(Policy, Storable):
    """What `Execution.fit` and `solve` return: a table over period, signal and the shares left.

    Between the table's signals and levels, the policy interpolates.

    Attributes
    ----------
    order : Order
        The task's arguments.
    signals : array
        The signal that each market state stands for.
    average_span : int or None
        That of the moving average behind the built-in signal, if the policy learned from it.
    """

    kind = "execution"

    order: Order
    signals: Floats
    average_span: int | None = None

    @property
    def adapts(self) -> bool:
        """Whether the signal matters."""
        return len(self.signals) > 1

    def trade(self, period: Integer, remaining: Integer, signal: float | None = None) -> int:
        """Decide one period, keeping to the deadline and the cap.

        Parameters
        ----------
        period : int
            Counted from 0.
        remaining : int
            The shares really left. If missed fills have left more than `max_trade` lets it
            finish, that is a ValueError.
        signal : float, optional
            By default an average one.

        Returns
        -------
        int
            The shares to trade now.

        Examples
        --------
        >>> policy = dq.Execution(shares=1000, periods=4, temporary_impact=0.01).solve()
        >>> policy.trade(period=0, remaining=1000), policy.trade(period=2, remaining=900)
        (250, 450)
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
        """Work the whole order, with every trade filled.

        Parameters
        ----------
        signals : array_like, optional
            One for each period. By default all are average.

        Returns
        -------
        Schedule
        """
        periods = self.order.periods
        path = np.full(periods, self._neutral) if signals is None else np.asarray(signals, float)
        if path.shape != (periods,) or not np.isfinite(path).all():
            raise ValueError(f"signals must be {periods:,} finite numbers, one for each period")
        return self.order.priced(self.trades_along(path[None])[0])

    def trades_along(self, signals: Floats) -> Ints:
        """The trades along each row of (paths, periods) signals."""
        trades = np.empty(signals.shape, np.int64)
        remaining = np.full(len(signals), self.order.shares, np.int64)
        for period in range(self.order.periods):
            trades[:, period] = self._trades(period, remaining, signals[:, period])
            remaining -= trades[:, period]
        return trades

    def signal(self, bars: "pd.DataFrame | pd.Series[Any]") -> "pd.Series[float]":
        """The built-in signal, for a policy that learned from bars with it.

        Parameters
        ----------
        bars : DataFrame or Series
            Bars of the spacing that it learned from.

        Returns
        -------
        Series
            After each bar, the close less its exponential mean.
        """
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
        for state, state_weight in _neighbours(self.signals, signals):
            for held, weight in _neighbours(self.levels, remaining):
                trade = self.levels[held] - self.levels[self.actions[period, state, held]]
                wanted += state_weight * weight * trade
        return wanted

    def _state(self) -> State:
        settings = {"order": asdict(self.order), "average_span": self.average_span}
        return State(settings, self.arrays() | {"signals": self.signals})

    @classmethod
    def _restore(cls, state: State) -> Self:
        order, span = Order(**state.settings["order"]), state.settings["average_span"]
        span = None if span is None else whole_number("average_span", span, 2, MAX_PERIODS)
        signals, arrays = state.array("signals", np.float64, None), state.arrays
        if "table" in arrays:  # version 1
            arrays.update(levels=arrays["inventories"].astype(float), actions=arrays["table"])
            arrays["edges_0"] = Grid.around("signal", signals).edges["signal"]
        policy = cls(*stored_fields(state, "signal"), order, signals, span)
        if not ascends(signals) or policy.actions.shape[:-1] != (order.periods, len(signals)):
            raise ValueError("its table does not fit its periods and ascending signals")
        grows = (policy.actions > np.arange(len(policy.levels))).any()
        if grows or policy.levels[[0, -1]].tolist() != [0, order.shares]:
            raise ValueError("its table does not lead from the order's shares down to 0")
        return policy

    def __repr__(self) -> str:
        order, manner = self.order, "following a signal" if self.adapts else "on a fixed schedule"
        terms = f"{order.side} {order.shares:,} in {order.periods:,} periods"
        return f"<ExecutionPolicy: {terms}, {manner}>"


def gap_to_average(closes: "pd.Series[float]", span: int) -> "pd.Series[float]":
    """The built-in signal: the last known close less its exponential moving average."""
    from dynaq.market.features import price_over_ema

    known = closes.ffill().dropna()
    prices, gaps = np.ascontiguousarray(known), np.empty(len(known))
    # The mean starts as if the first close had stood for ever: pandas' `adjust=False`.
    memory = np.array([prices[:1].sum(), (span + 1) / 2])
    row = replace(price_over_ema(span, relative=False), warmup=0).row()
    core.runtime.indicate(row, memory, prices, gaps)
    return known.to_frame().assign(signal=gaps)["signal"].reindex(closes.index)


def _neighbours(points: Floats, values: Floats | Ints) -> list[tuple[Ints, Floats]]:
    """The points on either side of each value, with their weights in a linear interpolation."""
    position = np.interp(values, points, np.arange(len(points)))
    below, share = position.astype(np.int64), position % 1
    return [(below, 1 - share), (below + (share > 0), share)]
