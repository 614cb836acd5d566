"""The books of one run. Equity is found at once; all else, when it is first asked for."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dynaq._checks import Floats
from dynaq.market import stats
from dynaq.market.ledger import TRADE_COLUMNS, Ledger
from dynaq.market.panel import Panel
from dynaq.market.terms import Terms


class Accounts:
    """What the ledger makes of `orders`, the position wanted after each bar, by (bar, symbol)."""

    def __init__(self, panel: Panel, orders: Floats, terms: Terms) -> None:
        ledger = Ledger(panel, orders, terms)
        ledger.run()
        self.panel, self.orders, self.terms = panel, orders, terms
        self._log = dict(zip(TRADE_COLUMNS, ledger.trades().T, strict=True))
        self.equity = pd.Series(ledger.equity, panel.times, name="equity", copy=False)
        """After each bar's fills."""
        ended_at = None if ledger.last_bar is None else panel.times[ledger.last_bar]
        self.ruined_at = ended_at if ledger.equity[-1] <= 0 else None
        """When equity at or below zero ended a fraction-sized run, if it did."""
        self.outgrown_at = ended_at if self.ruined_at is None else None
        """When equity outgrew floating point, if it did. Returns and statistics stop there."""
        self._measured = ledger.equity[: panel.times.slice_locs(end=self.outgrown_at)[1]]

    def detach_orders(self) -> None:
        """Let go of an array that the user may write to. Most of its rows repeat the one before,
        so keeping only the changes is much quicker than a copy."""
        orders = vars(self).pop("orders")
        self._changed = np.flatnonzero(np.append(True, (orders[1:] != orders[:-1]).any(axis=1)))
        self._changed_to: Floats = orders[self._changed]

    @cached_property
    def orders(self) -> Floats:
        return self._changed_to.repeat(np.diff(self._changed, append=len(self.equity)), axis=0)

    @cached_property
    def targets(self) -> Any:
        """What was wanted after each bar: a Series, or a DataFrame with a column a symbol."""
        return self.panel.labelled(self.orders, "target")

    @cached_property
    def returns(self) -> "pd.Series[float]":
        """One return for each bar after the first. They compound to the total return."""
        values = stats.returns_of(self._measured, self.terms.cash)
        return pd.Series(values, self.panel.times[1 : len(values) + 1], name="return")

    @cached_property
    def trades(self) -> pd.DataFrame:
        """A row for each fill: its `time`, `units` (negative if sold), `price` and `cost`."""
        log = self._log
        columns: dict[str, Any] = {"time": self.panel.times[log["bar"].astype(int)]}
        if self.panel.symbols is not None:
            columns["symbol"] = self.panel.symbols[log["symbol"].astype(int)]
        return pd.DataFrame(columns | {name: log[name] for name in ("units", "price", "cost")})

    @cached_property
    def stats(self) -> "pd.Series[float]":
        """The main figures by name, such as `total_return`, `sharpe` and `n_trades`."""
        figures = stats.summarize(self._measured, self.terms.cash, stats.year_of(self.panel.times))
        costs = self._log["cost"]
        return pd.Series(figures | {"n_trades": len(costs), "costs_paid": costs.sum()}, dtype=float)

    @cached_property
    def sharpe_interval(self) -> tuple[float, float]:
        """The low and high ends of the Sharpe ratio's 95% interval."""
        return stats.sharpe_interval(np.asarray(self.returns), self.stats["periods_per_year"])

    @cached_property
    def yearly_returns(self) -> "pd.Series[float]":
        """The return in each calendar year, of which the first and last may be partial."""
        years = pd.Index(self.panel.times.year[: len(self._measured)], name="year")
        ends = pd.Series(self._measured, years).groupby(level=0).last()
        starts = ends.shift(fill_value=self.terms.cash)
        return ((ends - starts) / starts.where(starts > 0, self.terms.cash)).rename("return")

    @cached_property
    def exposure(self) -> pd.DataFrame:
        """After each bar, as multiples of equity: `net`, which is the value held long less that
        held short, and `leverage`, which is their sum."""
        equity = self.equity.where(self.equity > 0)
        sums = {"net": self._values.sum(axis=1), "leverage": np.abs(self._values).sum(axis=1)}
        return pd.DataFrame({name: held / equity for name, held in sums.items()})

    @cached_property
    def by_symbol(self) -> pd.DataFrame:
        """A row for each symbol: its `profit` after trading costs and before any borrowing, its
        `share_of_gain` in the total of those, and its `n_trades` and `costs_paid`."""
        log, symbols = self._log, self._log["symbol"].astype(int)
        spent, n_trades, costs = (
            np.bincount(symbols, amounts, self.panel.n_symbols)
            for amounts in (log["units"] * log["price"], None, log["cost"])
        )
        profits = self._values[len(self._measured) - 1] - spent - costs
        figures = {
            "profit": profits,
            "share_of_gain": profits / (profits.sum() or np.nan),
            "n_trades": n_trades,
            "costs_paid": costs,
        }
        return pd.DataFrame(figures, self.panel.symbols).rename_axis("symbol")

    @cached_property
    def _values(self) -> Floats:
        """By (bar, symbol): what is held, at the last known close. It stands still after ruin."""
        units, log = np.zeros(self.orders.shape), self._log
        units[log["bar"].astype(int), log["symbol"].astype(int)] = log["units"]
        marks = pd.DataFrame(self.panel.closes).ffill().fillna(0.0).to_numpy()
        values = units.cumsum(axis=0) * marks
        if self.ruined_at is not None:
            ruin = self.panel.times.searchsorted(self.ruined_at)
            values[ruin:] = values[ruin]
        return np.asarray(values)
