"""A user's program, which `make lint` gives to mypy and pyright. It is never run.

Each ignore marks a mistake that both checkers must find: one that is not needed is an error.
"""

# pyright: standard, reportUnnecessaryComparison=true, reportUnnecessaryTypeIgnoreComment=true
# pyright: reportWildcardImportFromLibrary=false
# ruff: noqa: F403, F405

from typing import Any, assert_type

import numpy as np

import dynaq as dq
from dynaq import *


def what_the_manual_shows() -> None:
    bars = dq.read_prices("prices.csv")
    strategy = dq.load("policy.dynaq", dq.Strategy)
    assert_type(strategy, Strategy)
    trader = strategy.trader(history=bars[:-100])
    for time, close in bars["close"][-100:].items():
        trader.on_bar(close, time=time)
    assert_type(trader.on_bar(101.5, position=np.int64(1), allowed="long"), float)
    assert_type(trader.on_bar({"SPY": 101.5}), dict[Any, float])
    print(trader.orders(equity=1e6, held={"SPY": 120}, lot=1), trader.health().reasons)
    if walk_forward(strategy, bars).verdict == "edge" or strategy.verdict == "suspect":
        strategy.save("policy.dynaq")

    learner = dq.QLearner(2, 2, alpha=0.1, rule="sarsa", seed=0)
    action = learner.start(0)
    for bar in range(1_000):
        action = learner.step(bar % 2, float(action == 1))


def numpy_integers(n: np.int64) -> None:
    learner = dq.QLearner(n, n, planning_steps=n, seed=n)
    learner.start(np.argmax([0, 1]))
    learner.step(n, 1.0, taken=n)
    learner.train(dq.MDP([[[1.0]]], [[1.0]]), steps=n)
    strategy = dq.Strategy([dq.features.momentum(n)], bins=n, seed=n)
    dq.walk_forward(strategy, dq.sample_prices(), train=n, test=n)
    dq.Execution(shares=1000, periods=4).solve().trade(n, n)


def mistakes(result: dq.WalkForward, trader: dq.Trader) -> None:
    dq.Stratgy()  # type: ignore[attr-defined]  # pyright: ignore[reportAttributeAccessIssue]
    dq.Strategy(fill="nxt")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    dq.QLearner(2, 2, rule="sarsaa")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    dq.load("a.dynaq", dq.Strategy).tradr()  # type: ignore[attr-defined]  # pyright: ignore[reportAttributeAccessIssue]
    trader.orders(1e6, 0, allowed="lng")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    if result.verdict == "Edge":  # type: ignore[comparison-overlap]  # pyright: ignore[reportUnnecessaryComparison]
        print("never")
