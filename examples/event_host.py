"""An event-driven host with partial fills, a restart, and a refit every night.

The broker here is made up. It fills a random part of each order at the next open, and cancels the
rest at the close. The host never adds up fills itself: it tells the trader what is really held.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

import dynaq as dq

COSTS, CASH, LOT = dq.Costs(bps=2), 1_000_000, 10


class Broker:
    def __init__(self, least_filled):
        self.cash, self.held, self.pending, self.price = CASH, 0, 0, 0.0
        self._least_filled, self._random = least_filled, np.random.default_rng(0)

    @property
    def equity(self):
        return self.cash + self.held * self.price

    def on_open(self, price):
        units = LOT * round(self.pending * self._random.uniform(self._least_filled, 1) / LOT)
        self.cash -= units * price + float(COSTS.of(units, price))
        self.held, self.pending, self.price = self.held + units, self.pending - units, price

    def on_close(self, price):
        self.pending, self.price = 0, price


class Host:
    """All that it needs after a restart is in two files."""

    def __init__(self, folder, broker, bars):
        self._policy, self._state = folder / "policy.dynaq", folder / "state.json"
        self._broker = broker
        self.start(bars)

    def start(self, bars):
        """`bars` need only reach back to the last one that the snapshot or the policy has had."""
        snapshot = json.loads(self._state.read_text()) if self._state.exists() else None
        self.trader = dq.load(self._policy, dq.Strategy).trader(bars, snapshot, resume=True)
        self.trader.require_warm()

    def on_close(self, time, close):
        trader, broker = self.trader, self._broker
        try:
            # While something looks wrong, take no new risk.
            trader.on_bar(close, time=time, allowed=None if trader.health().ok else "reduce")
        except dq.GuardError as refusal:
            print(f"Skipped a bar: {refusal}")
            return
        broker.pending += trader.orders(broker.equity, broker.held, broker.pending, LOT)
        written = self._state.with_suffix(".new")
        written.write_text(json.dumps(trader.snapshot()))
        written.replace(self._state)  # so that a crash never leaves half a file


def refit(folder, bars):
    """Replace the policy, unless it no longer shows an edge."""
    result = dq.walk_forward(dq.Strategy(costs=COSTS), bars)
    if result.verdict == "edge":
        result.refit().save(folder / "policy.dynaq")


def run(bars, folder, n_days, least_filled=0.3, restart_on=(), nightly=True):
    """Trade the last `n_days` of `bars`. Return each day's target, units held and equity."""
    first, broker, days = len(bars) - n_days, Broker(least_filled), []
    refit(folder, bars[:first])
    host = Host(folder, broker, bars[:first].tail(10))
    for day, bar in enumerate(bars[first:].itertuples()):
        broker.on_open(bar.open)
        broker.on_close(bar.close)
        host.on_close(bar.Index, bar.close)
        days.append((host.trader.target, broker.held, broker.equity))
        known = bars[: bar.Index]
        if nightly:
            refit(folder, known)
            host.start(known.tail(10))
        if day in restart_on:
            host = Host(folder, broker, known.tail(10))
    return np.array(days)


def made_up_bars():
    bars = dq.simulate.mean_reverting(1_500, half_life=3, seed=1)[["close"]]
    gaps = np.random.default_rng(1).normal(0, 0.001, len(bars))
    return bars.assign(open=bars["close"].shift().bfill() * np.exp(gaps))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for target, held, equity in run(made_up_bars(), Path(scratch), 30, restart_on=[12]):
            print(f"target {target:+.0f}, held {held:+8,.0f}, equity {equity:12,.2f}")
