"""Serves every .dynaq file in the working folder. It must run where only NumPy is installed."""

import json
from pathlib import Path

import numpy as np

import dynaq as dq

TIMES = np.datetime64("2030-01-01") + np.arange(300)
CLOSES = 100 + np.cumsum(np.random.default_rng(0).normal(size=(300, 64)), axis=0)

for path in sorted(Path().glob("*.dynaq")):
    policy = dq.load(path)
    if policy.kind == "execution":
        print(path.stem, policy.trade(0, policy.order.shares))
    elif policy.kind == "mean_reversion":
        print(path.stem, policy.trade(45.0, 0))
    else:
        symbols = policy.training.symbols
        closes = dict(zip(symbols, CLOSES.T, strict=False)) or CLOSES[:, 0]
        policy.trader(history=closes)
        trader = policy.trader()
        trader.warm_up(closes, times=TIMES)
        trader = policy.trader(snapshot=json.loads(json.dumps(trader.snapshot())))
        bar = {symbol: closes[symbol][-1] for symbol in symbols} or closes[-1]
        target = trader.on_bar(bar, time="2030-10-28", allowed="long")
        trader.explain()
        print(path.stem, target, trader.orders(1e6, held=0), trader.health("2030-10-29").ok)
