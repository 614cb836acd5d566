"""The twin of qcore/_ledger.pyx."""

import math
from dataclasses import dataclass

from dynaq._checks import Floats

DRIFT, CEILING = 0.25, 1e250


@dataclass(slots=True)
class _Account:
    units: float
    mark: float
    filled: float
    due: bool


class Book:
    def __init__(
        self,
        closes: Floats,
        fills: Floats,
        targets: Floats,
        accounts: Floats,
        equity: Floats,
        charges: tuple[float, float, float, float, float],
        lag: int,
        fraction: bool,
        cash: float,
    ) -> None:
        self._closes, self._fills, self._targets = closes, fills, targets
        self._accounts = [_Account(*row) for row in accounts.tolist()]
        self._equity = equity
        self._rate, self._per_unit, self._per_order, self._impact, self._borrow = charges
        self._lag, self._fraction, self._cash = lag, fraction, cash
        self.bar = 0
        self.ended = False

    def run(self, stop: int, log: Floats) -> int:
        trades: list[tuple[float, ...]] = []
        while self.bar < stop and len(trades) + len(self._accounts) <= len(log) and not self.ended:
            for account in self._accounts:
                if self._borrow > 0.0 and account.units < 0.0:
                    self._cash -= self._borrow * abs(account.units * account.mark)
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
        gross = 0.0
        for account in self._accounts:
            gross += abs(account.filled)
        for account in self._accounts:
            if abs(account.units * account.mark - account.filled * worth) > DRIFT * gross * worth:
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
                cost = abs(traded) * (self._rate * abs(price) + self._per_unit)
                cost += self._per_order + self._impact * traded * traded
                self._cash -= traded * price + cost
                trades.append((self.bar, symbol, traded, price, cost, worth))
