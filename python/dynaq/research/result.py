"""The outcome of a backtest. Equity is found at once; all else, when it is first asked for."""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dynaq._checks import Floats
from dynaq._files import FilePath, replacing
from dynaq.market import stats
from dynaq.market.ledger import TRADE_COLUMNS, Ledger
from dynaq.market.panel import Panel
from dynaq.market.terms import Terms
from dynaq.report.evidence import Evidence
from dynaq.report.spreadsheet import write_csv
from dynaq.research import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BPS_RANGE = (0.001, 10_000.0)
_BISECTIONS = 18


class Result:
    """`equity`, `returns`, `trades` and `stats`, with checks, pictures and a report."""

    def __init__(self, panel: Panel, targets: Floats, terms: Terms) -> None:
        ledger = Ledger(panel.times, panel.closes, panel.fills, targets, terms)
        ledger.run()
        self.terms = terms
        self._panel, self._targets = panel, targets
        self._equity, self._log = ledger.equity, ledger.trades()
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
        """One for each bar after the first. They compound to the total return."""
        values = stats.returns_of(self._measured, self.terms.cash)
        return pd.Series(values, self._panel.times[1 : len(values) + 1], name="return")

    @cached_property
    def trades(self) -> pd.DataFrame:
        """A row for each fill: its time, units (negative if sold), price and cost."""
        log = dict(zip(TRADE_COLUMNS, self._log.T, strict=True))
        columns: dict[str, Any] = {"time": self._panel.times[log["bar"].astype(int)]}
        if self._panel.symbols is not None:
            columns["symbol"] = self._panel.symbols[log["symbol"].astype(int)]
        return pd.DataFrame(columns | {name: log[name] for name in ("units", "price", "cost")})

    @cached_property
    def stats(self) -> "pd.Series[float]":
        periods = stats.periods_per_year(self._panel.times)
        figures = stats.summarize(self._measured, self.terms.cash, periods)
        figures["n_trades"] = len(self._log)
        figures["costs_paid"] = self._log[:, TRADE_COLUMNS.index("cost")].sum()
        return pd.Series(figures, dtype=float)

    @cached_property
    def sharpe_interval(self) -> tuple[float, float]:
        """95% confidence."""
        return stats.sharpe_interval(np.asarray(self.returns), self.stats["periods_per_year"])

    @cached_property
    def buy_and_hold(self) -> "Result":
        """Bought once on the same bars and terms: with all the equity, in equal parts, or under
        unit sizing in the size of the largest target."""
        terms, size = self.terms, self._full_size()
        if terms.fractional and len(size) > 1:  # held as units, since shares would be rebalanced
            first = pd.DataFrame(self._panel.fills[terms.lag :]).bfill().head(1).sum().to_numpy()
            size = np.divide(size * terms.cash, first, out=np.zeros_like(size), where=first > 0)
            terms = replace(terms, sizing="units")
        return Result(self._panel, np.broadcast_to(size, self._targets.shape), terms)

    @cached_property
    def one_bar_later(self) -> "Result":
        """The same targets, each filled one bar later."""
        return Result(self._panel, np.pad(self._targets, ((1, 0), (0, 0)))[:-1], self.terms)

    @cached_property
    def break_even_bps(self) -> float:
        """The `bps` at which the same targets would make nothing: 0 if they lose at any cost,
        NaN if they never trade."""
        low, high = _BPS_RANGE
        if not len(self._log):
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
        return bool(Result(self._panel, self._targets, terms)._equity[-1] > terms.cash)

    def _full_size(self) -> Floats:
        n_symbols = self._targets.shape[1]
        if self.terms.fractional:
            return np.full(n_symbols, 1 / n_symbols)
        largest = np.abs(self._targets).max(axis=0)
        return np.where(largest > 0, largest, 1.0)

    def to_csv(self, trades: FilePath | None = None, equity: FilePath | None = None) -> None:
        """Write the trades, the equity beside buy-and-hold's, or both."""
        if trades is None and equity is None:
            raise ValueError("give to_csv a path for trades, for equity or for both")
        if trades is not None:
            write_csv(self.trades, trades)
        if equity is not None:
            curves = pd.DataFrame({"equity": self.equity, "buy_and_hold": self.buy_and_hold.equity})
            write_csv(curves.rename_axis("time"), equity, index=True)

    def plot_equity(self) -> "Figure":
        """Equity and drawdown, against buy-and-hold."""
        from dynaq.report.curves import equity_figure

        curves = {"Strategy": self._equity, "Buy-and-hold": self.buy_and_hold._equity}
        drawdowns = {name: stats.drawdown_of(c, self.terms.cash) for name, c in curves.items()}
        return equity_figure(self._clock(), curves, drawdowns)

    def plot_positions(self) -> "Figure":
        """The price, with the position wanted beneath it."""
        from dynaq.report.curves import positions_figure

        names = ["close"] if self._panel.symbols is None else list(self._panel.symbols)
        return positions_figure(self._clock(), names, self._panel.closes, self._targets)

    def report(self, path: FilePath, title: str = "dynaq backtest") -> None:
        """Write one self-contained HTML page."""
        from dynaq.report.page import html

        page = html(self.evidence(), self._figures(), title)
        with replacing(path) as file:
            file.write(page.encode(errors="replace"))

    def evidence(self) -> Evidence:
        """The sentences and tables that `print` and `report` show."""
        return summary.evidence(self, self._targets)

    def _figures(self) -> dict[str, "Figure"]:
        return {"Equity": self.plot_equity(), "Price and positions": self.plot_positions()}

    def _clock(self) -> Any:
        return self._panel.times.tz_localize(None).to_numpy()

    def __repr__(self) -> str:
        return str(self.evidence())

    def _repr_html_(self) -> str:
        from dynaq.report.page import html

        return html(self.evidence(), {"Equity": self.plot_equity()})
