"""The outcome of a backtest: its accounts, and what to hold them against."""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dynaq._checks import Floats
from dynaq._files import FilePath
from dynaq.market.accounts import Accounts
from dynaq.market.gauges import WARMUP
from dynaq.market.panel import Panel
from dynaq.market.sizing import Risk, Sizer
from dynaq.market.stats import periods_per_year
from dynaq.market.terms import Terms
from dynaq.report.evidence import Evidence, Table
from dynaq.research import exhibits, summary
from dynaq.research.flaws.inquiry import Inquiry
from dynaq.research.flaws.jumps import remarks_on_splits
from dynaq.research.verdict import Finding, alpha_p_value, beta, judge, timing_p_value
from dynaq.serving.record import Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BPS_RANGE = (0.001, 10_000.0)
_BISECTIONS = 18
_MOST_PRICES_DRAWN = 2


def sized_by_risk(positions: Floats, panel: Panel, terms: Terms) -> Floats:
    """The bars in a year are counted from the bars so far, whenever those have doubled."""
    sizer, gauges = Sizer(terms.sizing, terms.lag, panel.n_symbols), panel.gauges(terms)
    blocks, start, stop = [np.empty((0, panel.n_symbols))], 0, WARMUP + 1
    while start < len(positions):
        periods = periods_per_year(panel.times[: max(start, WARMUP + 1)])
        blocks.append(sizer.run(positions[start:stop], gauges[start:stop], periods))
        start, stop = stop, 2 * stop
    return np.concatenate(blocks)


class Result(Accounts):
    """What `backtest` returns. Print it for the figures in words and tables.

    Attributes
    ----------
    verdict, p_value, doubts
        Whether the targets beat luck, and what looks wrong with the data.
    targets, equity, returns, trades, stats, by_symbol, exposure, yearly_returns
        The accounts, after costs.
    buy_and_hold, benchmark, one_bar_later, break_even_bps, sharpe_interval
        What to hold them against.
    """

    _SUBJECT = "after costs, these targets"

    @property
    def verdict(self) -> Verdict:
        """One of "edge", "no edge", "too little data" and "suspect", which is a gain that looks
        like a flaw in the data or a look-ahead. Printing the result gives the reason."""
        return self._finding.verdict

    @property
    def doubts(self) -> list[str]:
        """Sentences on what looks wrong with the data: the reason for a "suspect" verdict, and
        whatever the verdict, any suspected split that the figures count as a move."""
        suspicion = [self._finding.sentence] if self.verdict == "suspect" else []
        return [*suspicion, *remarks_on_splits(self.panel)]

    @cached_property
    def p_value(self) -> float:
        """The chance of doing this much better than holding, by luck alone."""
        return timing_p_value(self) if self._is_plain else alpha_p_value(self, self.benchmark)

    @cached_property
    def _finding(self) -> Finding:
        n_trades, total_return = self.stats[["n_trades", "total_return"]]
        figures = len(self.equity), n_trades, total_return, self.p_value
        return judge(*figures, self._is_plain, self._SUBJECT, lambda: self._inquiry().suspicion())

    def _inquiry(self) -> Inquiry:
        if self._is_plain:
            rival, share = self.orders.mean(axis=0), 1.0
        else:
            rival, share = self.benchmark.orders, beta(self, self.benchmark)
        return Inquiry(self, rival, share, self.panel, features={}, judges_targets=True)

    @property
    def _is_plain(self) -> bool:
        """Whether there is one asset, which could simply have been held throughout."""
        by_risk = isinstance(self.terms.sizing, Risk)
        return self.panel.n_symbols == 1 and not by_risk and self.terms.session is None

    @cached_property
    def buy_and_hold(self) -> "Result":
        """The result of holding every listed symbol, on the same bars and at the same costs: in
        equal shares of all the equity, or under unit sizing in the size of the largest target."""
        sizing = self.terms.sizing if isinstance(self.terms.sizing, str) else "fraction"
        return Result(self.panel, self._holding(), replace(self.terms, sizing=sizing, session=None))

    @cached_property
    def benchmark(self) -> "Result":
        """The result of being long throughout, under the same sizing and session."""
        terms, orders = self.terms, self._holding()
        if isinstance(terms.sizing, Risk):
            orders = sized_by_risk(np.ones(orders.shape), self.panel, terms)
        return Result(self.panel, orders, terms)

    def _holding(self) -> Floats:
        if not self.terms.fractional or self.panel.n_symbols == 1:
            return np.broadcast_to(self._full_size(), self.orders.shape)
        (firsts, ends), bars = self.panel.spans, np.arange(len(self.orders))[:, None]
        listed = (firsts <= bars) & (bars < ends)
        return np.asarray(listed / np.maximum(listed.sum(axis=1, keepdims=True), 1))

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
        if self.terms.fractional:
            return np.ones(1)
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
        """A figure of equity and drawdown, against holding."""
        return exhibits.equity(self._rivals())

    def plot_exposure(self) -> "Figure":
        """A figure of net exposure and leverage over time."""
        return exhibits.exposure(self)

    def plot_symbols(self) -> "Figure":
        """A figure of each symbol's profit."""
        return exhibits.symbols(self)

    def plot_years(self) -> "Figure":
        """A figure of each calendar year's return, against holding."""
        return exhibits.years(self._rivals())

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
        verdict, headline = self._finding
        remarks = [*remarks_on_splits(self.panel), *summary.remarks(self), *self._remarks()]
        tables = [
            summary.performance(self._rivals()),
            summary.checks(self, self.one_bar_later, self.break_even_bps),
            *self._more_tables(),
        ]
        return Evidence(headline, remarks, tables, verdict)

    def _rivals(self) -> dict[str, Accounts]:
        holding = "Buy-and-hold" if self.panel.n_symbols == 1 else "Equal weights"
        if not self.terms.fractional:
            holding = "Buy-and-hold"
        same = self._is_plain or self.benchmark.equity.equals(self.buy_and_hold.equity)
        benchmark = {} if same else {"Always long": self.benchmark}
        return {"Strategy": self, **benchmark, holding: self.buy_and_hold}

    def _remarks(self) -> list[str]:
        return [
            "The verdict cannot know how these targets were chosen. If they were fitted to these "
            "bars, or picked from several tries, it flatters them."
        ]

    def _more_tables(self) -> list[Table]:
        return [summary.symbols(self)] if self.panel.n_symbols > 1 else []

    def _figures(self) -> dict[str, "Figure"]:
        figures = {"Equity": self.plot_equity()}
        if self.panel.n_symbols <= _MOST_PRICES_DRAWN:
            figures["Price and positions"] = self.plot_positions()
        if not self._is_plain:
            figures["Exposure and leverage"] = self.plot_exposure()
        if self.panel.n_symbols > 1:
            figures["Profit by symbol"] = self.plot_symbols()
        if len(self.yearly_returns) > 1:
            figures["Return by year"] = self.plot_years()
        return figures

    def __repr__(self) -> str:
        return str(self.evidence())

    def _repr_html_(self) -> str:
        from dynaq.report.page import html

        return html(self.evidence(), {"Equity": self.plot_equity()})
