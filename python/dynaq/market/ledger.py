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

    For one symbol with no session, `targets` is read as the run goes, so a caller may decide each
    bar just before running it.
    """

    def __init__(self, panel: Panel, targets: Floats, terms: Terms) -> None:
        n_bars, n_symbols = panel.closes.shape
        if not (panel.closes.size and panel.closes.shape == panel.fills.shape == targets.shape):
            raise ValueError("a backtest needs at least one bar, and a target for each price")
        costs = terms.costs.for_symbols(panel.symbols)
        periods = periods_per_year(panel.times) if costs.lends else 1.0
        rates = np.empty((n_symbols, 5))
        rates[:] = np.column_stack(
            np.broadcast_arrays(
                costs.bps / 1e4,
                costs.a_unit(),
                costs.per_order,
                costs.impact,
                costs.borrow / periods,
            )
        )
        spreads = None if panel.spreads is None else panel.spreads * (costs.spread_unit / 2)
        fills, spreads, targets = _with_forced_sales(panel, spreads, targets, terms)
        closes = np.ascontiguousarray(panel.closes, dtype=float)
        self.equity = np.empty(n_bars)
        self._n_symbols = n_symbols
        self._logs: list[Floats] = []
        self._book = core.ledger.Book(
            closes,
            closes if fills is panel.closes else np.ascontiguousarray(fills, dtype=float),
            spreads,
            np.ascontiguousarray(targets, dtype=float),
            rates,
            self.equity,
            terms,
            costs.financing / periods,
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


def _with_forced_sales(
    panel: Panel, spreads: Floats | None, targets: Floats, terms: Terms
) -> tuple[Floats, Floats | None, Floats]:
    """Fills, spreads and targets, with what is sold whatever the targets say: a symbol that has
    ended, at its last price on the bar after; and everything as a session closes."""
    fills, lag, ends = panel.fills, terms.lag, panel.spans[1]
    ended = np.flatnonzero((ends > 0) & (ends < len(fills))) if panel.n_symbols > 1 else ()
    if len(ended):
        fills, targets = fills.copy(), targets.copy()
    for symbol in ended:
        end = ends[symbol]
        fills[end, symbol], targets[end - lag :, symbol] = panel.closes[end - 1, symbol], 0.0
        if spreads is not None:
            spreads[end, symbol] = spreads[end - 1, symbol]
    if terms.session:
        flat = terms.session.must_be_flat(panel.clock, fills)
        if flat.all() and len(flat) > 1:
            raise ValueError(
                f"no position could be held from {terms.session} on these bars; a session needs "
                "intraday bars, and hours on their own clock"
            )
        targets = np.where(np.roll(flat, -lag, axis=0), 0.0, targets)
    return fills, spreads, targets
