"""The ledger: the one place where targets become trades and equity."""

import numpy as np

from dynaq import _core as core
from dynaq._checks import Floats
from dynaq.market.panel import Panel
from dynaq.market.stats import periods_per_year
from dynaq.market.terms import Terms

TRADE_COLUMNS = ("bar", "symbol", "units", "price", "cost", "equity")
_LOG_ROWS = 1 << 15
_CELLS_BETWEEN_INTERRUPTS = 1 << 22


class Ledger:
    """Runs over (bars, symbols) arrays, in which NaN is a missing price.

    `targets` is read as the run goes, so a caller may decide each bar just before running it.
    """

    def __init__(self, panel: Panel, targets: Floats, terms: Terms) -> None:
        closes, fills = panel.closes, panel.fills
        n_bars, n_symbols = closes.shape
        if not (closes.size and closes.shape == fills.shape == targets.shape):
            raise ValueError("a backtest needs at least one bar, and a target for each price")
        costs = terms.costs
        borrow = costs.borrow / periods_per_year(panel.times) if costs.borrow else 0.0
        self.equity = np.empty(n_bars)
        self._n_symbols = n_symbols
        self._logs: list[Floats] = []
        self._book = core.ledger.Book(
            np.ascontiguousarray(closes, dtype=float),
            np.ascontiguousarray(fills, dtype=float),
            np.ascontiguousarray(targets, dtype=float),
            np.zeros((n_symbols, 4)),
            self.equity,
            (costs.bps / 1e4, costs.per_unit, costs.per_order, costs.impact, borrow),
            terms.lag,
            terms.fractional,
            terms.cash,
        )

    def run(self, stop: int | None = None) -> None:
        """Fill `equity` up to bar `stop`, or to the end. After an early end it stays as it was."""
        book, n_symbols = self._book, self._n_symbols
        stop = len(self.equity) if stop is None else min(stop, len(self.equity))
        while book.bar < stop and not book.ended:
            n_bars = min(stop - book.bar, _CELLS_BETWEEN_INTERRUPTS // n_symbols + 1)
            rows = min(n_bars * n_symbols, _LOG_ROWS + n_symbols)
            log = np.empty((rows, len(TRADE_COLUMNS)))
            if n_trades := book.run(book.bar + n_bars, log):
                self._logs.append(log[:n_trades])
        if book.ended:
            self.equity[book.bar :] = self.equity[book.bar - 1]

    @property
    def last_bar(self) -> int | None:
        """Where the run ended early: in ruin, or with equity too large for floating point."""
        return self._book.bar - 1 if self._book.ended else None

    def trades(self) -> Floats:
        """A row of TRADE_COLUMNS for each trade so far."""
        return np.concatenate([np.empty((0, len(TRADE_COLUMNS))), *self._logs])
