"""From targets to the units to hold, as the backtest's own ledger would size them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dynaq import _core as core
from dynaq._checks import Bools, Floats
from dynaq.market.ledger import TRADE_COLUMNS
from dynaq.market.terms import Terms


class Standing(NamedTuple):
    """Where each symbol stands after a bar."""

    targets: Floats
    previous_targets: Floats
    closes: Floats  # the last known ones
    prices: Floats  # to trade at; NaN where the symbol cannot be traded now
    units: Floats  # held or pending


class Goals:
    """The units that the last orders were meant to reach.

    Remembering them tells a partial fill, which is made up, from drift within the band, which is
    left. A bar's goals count only from the next bar on, so asking twice does no harm.
    """

    def __init__(self, n_symbols: int, terms: Terms) -> None:
        self._terms = terms
        self.bar = np.array(-1.0)  # of the last orders
        # Before that bar and after it: the units (NaN if none were set), and the target that they
        # carry out (NaN while a trade is overdue).
        self.memory = np.full((2, 2, n_symbols), np.nan)

    def forget(self, symbol: int) -> None:
        self.memory[:, 0, symbol] = np.nan

    def units(self, bar: int, standing: Standing, equity: float) -> Floats:
        waiting = np.isnan(standing.prices)
        if not self._terms.fractional:
            return np.where(waiting, standing.units, standing.targets)
        if self.bar < 0:
            self.memory[1, 1] = standing.previous_targets
        if self.bar != bar:
            self.memory[0], self.bar[...] = self.memory[1], bar
        goals, filled = self.memory[0]
        goals = np.where(np.isnan(goals), standing.units, goals)
        goals, resized = _ledgers_trades(
            standing._replace(units=goals), filled, equity, self._terms
        )
        np.copyto(self.memory[1, 0], goals, where=resized & ~waiting)
        self.memory[1, 1] = np.where(resized & waiting, np.nan, standing.targets)
        return np.where(waiting, standing.units, goals)


def _ledgers_trades(
    standing: Standing, filled: Floats, equity: float, terms: Terms
) -> tuple[Floats, Bools]:
    """The units that a ledger holding `standing.units` would go to, and where it would trade.

    It runs two bars: on the first it looks for drift at the closes, and on the second it trades.
    """
    closes, units = np.nan_to_num(standing.closes, nan=1.0), standing.units.copy()
    prices = np.array([closes, np.where(np.isnan(standing.prices), closes, standing.prices)])
    terms = replace(terms, fill="next")
    vars(terms)["cash"] = equity - float((units * prices[1]).sum())  # borrowed, it is below zero
    targets, no_costs = np.tile(standing.targets, (2, 1)), np.zeros((len(units), 5))
    book = core.ledger.Book(prices, prices, None, targets, no_costs, np.empty(2), terms, 0.0)
    book.hold(units, filled)
    log = np.empty((2 * len(units), len(TRADE_COLUMNS)))
    trades = dict(zip(TRADE_COLUMNS, log[: book.run(2, log)].T, strict=True))
    symbols = trades["symbol"].astype(int)
    units[symbols] += trades["units"]
    return units, np.bincount(symbols, minlength=len(units)) > 0
