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
        periods = stats.periods_per_year(self.panel.times)
        figures = stats.summarize(self._measured, self.terms.cash, periods)
        costs = self._log["cost"]
        return pd.Series(figures | {"n_trades": len(costs), "costs_paid": costs.sum()}, dtype=float)

    @cached_property
    def sharpe_interval(self) -> tuple[float, float]:
        """The low and high ends of the Sharpe ratio's 95% interval."""
        return stats.sharpe_interval(np.asarray(self.returns), self.stats["periods_per_year"])
