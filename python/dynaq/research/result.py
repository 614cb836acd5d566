"""The outcome of a backtest: its accounts, and what to hold them against."""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dynaq._checks import Floats
from dynaq._files import FilePath
from dynaq.market.accounts import Accounts
from dynaq.report.evidence import Evidence
from dynaq.research import exhibits, summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BPS_RANGE = (0.001, 10_000.0)
_BISECTIONS = 18


class Result(Accounts):
    """What `backtest` returns. Print it for the figures in words and tables.

    Attributes
    ----------
    equity, returns, trades, stats
        The accounts, after costs.
    buy_and_hold, one_bar_later, break_even_bps, sharpe_interval
        Checks on them.
    """

    @cached_property
    def buy_and_hold(self) -> "Result":
        """Bought once on the same bars and terms: with all the equity, in equal parts, or under
        unit sizing in the size of the largest target."""
        terms, size = self.terms, self._full_size()
        if terms.fractional and len(size) > 1:  # held as units, since shares would be rebalanced
            first = pd.DataFrame(self.panel.fills[terms.lag :]).bfill().head(1).sum().to_numpy()
            size = np.divide(size * terms.cash, first, out=np.zeros_like(size), where=first > 0)
            terms = replace(terms, sizing="units")
        return Result(self.panel, np.broadcast_to(size, self.orders.shape), terms)

    @cached_property
    def one_bar_later(self) -> "Result":
        """The result of the same targets, each filled one bar later."""
        return Result(self.panel, np.pad(self.orders, ((1, 0), (0, 0)))[:-1], self.terms)

    @cached_property
    def break_even_bps(self) -> float:
        """The `bps` at which the same targets would make nothing: 0 if they lose at any cost,
        NaN if they never trade."""
        low, high = _BPS_RANGE
        if self.stats["n_trades"] == 0:
            return math.nan
        if not self._gains_at(low):
            return 0.0
        if self._gains_at(high):
            return math.inf
        for _ in range(_BISECTIONS):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if self._gains_at(middle) else (low, middle)
        return math.sqrt(low * high)

    def _gains_at(self, bps: float) -> bool:
        terms = replace(self.terms, costs=replace(self.terms.costs, bps=bps))
        return bool(Accounts(self.panel, self.orders, terms).equity.iloc[-1] > terms.cash)

    def _full_size(self) -> Floats:
        n_symbols = self.orders.shape[1]
        if self.terms.fractional:
            return np.full(n_symbols, 1 / n_symbols)
        largest = np.abs(self.orders).max(axis=0)
        return np.where(largest > 0, largest, 1.0)

    def to_csv(self, trades: FilePath | None = None, equity: FilePath | None = None) -> None:
        """Write CSV files.

        Parameters
        ----------
        trades : path, optional
            Where to write every trade.
        equity : path, optional
            Where to write the equity after each bar, beside buy-and-hold's.
        """
        exhibits.write_tables(self, self.buy_and_hold, trades, equity)

    def plot_equity(self) -> "Figure":
        """A figure of equity and drawdown, against buy-and-hold."""
        return exhibits.equity({"Strategy": self, "Buy-and-hold": self.buy_and_hold})

    def plot_positions(self) -> "Figure":
        """A figure of the price, with the position wanted beneath it."""
        return exhibits.positions(self)

    def report(self, path: FilePath, title: str = "dynaq backtest") -> None:
        """Write one HTML page that needs no network.

        Parameters
        ----------
        path : path
            Where to write it.
        title : str
            The line above the verdict.
        """
        exhibits.write_page(path, self.evidence(), self._figures(), title)

    def evidence(self) -> Evidence:
        """The sentences and tables that `print` and `report` show."""
        return summary.evidence(self, self.buy_and_hold, self.one_bar_later, self.break_even_bps)

    def _figures(self) -> dict[str, "Figure"]:
        return {"Equity": self.plot_equity(), "Price and positions": self.plot_positions()}

    def __repr__(self) -> str:
        return str(self.evidence())

    def _repr_html_(self) -> str:
        from dynaq.report.page import html

        return html(self.evidence(), {"Equity": self.plot_equity()})
