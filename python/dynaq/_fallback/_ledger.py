"""The twin of qcore/_ledger.pyx."""

import math
from dataclasses import dataclass
from typing import Any

from dynaq._checks import Floats

CEILING = 1e250


@dataclass(slots=True)
class _Account:
    of_value: float
    per_unit: float
    per_order: float
    impact: float
    borrow: float
    units: float = 0.0
    mark: float = 0.0
    filled: float = 0.0
    due: bool = False


class Book:
    def __init__(
        self,
        closes: Floats,
        fills: Floats,
        half_spreads: Floats | None,
        targets: Floats,
        rates: Floats,
        equity: Floats,
        terms: Any,
        financing: float,
    ) -> None:
        self._closes, self._fills, self._half_spreads = closes, fills, half_spreads
        self._targets, self._equity, self._financing = targets, equity, financing
        self._accounts = [_Account(*row) for row in rates.tolist()]
        self._lag, self._fraction, self._band = terms.lag, terms.fractional, terms.band
        self._cash: float = terms.cash
        self.bar = 0
        self.ended = False

    def hold(self, units: Floats, filled: Floats) -> None:
        for account, *held in zip(self._accounts, units.tolist(), filled.tolist(), strict=True):
            account.units, account.filled = held

    def run(self, stop: int, log: Floats) -> int:
        trades: list[tuple[float, ...]] = []
        while self.bar < stop and len(trades) + len(self._accounts) <= len(log) and not self.ended:
            self._cash += self._financing * min(self._cash, 0.0)
            for account in self._accounts:
                if account.units < 0.0:
                    self._cash -= account.borrow * abs(account.units * account.mark)
            fills = self._fills[self.bar].tolist()
            worth = self._worth_at(fills)
            if not (self._fraction and worth <= 0.0):
                if self._fraction and self._lag == 0:
                    self._flag_drift(worth)
                if self.bar >= self._lag:
                    self._trade(fills, worth, trades)
                worth = self._worth_at(self._closes[self.bar].tolist())
                if self._fraction and self._lag > 0:
                    self._flag_drift(worth)
            self._equity[self.bar] = worth
            self.ended = (self._fraction and worth <= 0.0) or not worth < CEILING
            self.bar += 1
        if trades:
            log[: len(trades)] = trades
        return len(trades)

    def _worth_at(self, prices: list[float]) -> float:
        worth = self._cash
        for account, price in zip(self._accounts, prices, strict=True):
            if not math.isnan(price):
                account.mark = price
            worth += account.units * account.mark
        return worth

    def _flag_drift(self, worth: float) -> None:
        for account in self._accounts:
            wanted = account.filled * worth
            if abs(account.units * account.mark - wanted) > self._band * abs(wanted):
                account.due = True

    def _trade(self, prices: list[float], worth: float, trades: list[tuple[float, ...]]) -> None:
        targets = self._targets[self.bar - self._lag].tolist()
        for symbol, account in enumerate(self._accounts):
            target, price = targets[symbol], prices[symbol]
            if (target == account.filled and not account.due) or math.isnan(price):
                continue
            units = target * worth / price if self._fraction else target
            traded = units - account.units
            account.units, account.filled, account.due = units, target, False
            if traded != 0.0:
                cost = account.of_value * abs(price) + account.per_unit
                if self._half_spreads is not None:
                    cost += float(self._half_spreads[self.bar, symbol])
                cost *= abs(traded)
                cost += account.per_order + account.impact * traded * traded
                self._cash -= traded * price + cost
                trades.append((self.bar, symbol, traded, price, cost, worth))
