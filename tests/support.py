"""Helpers that tests of several layers share."""

from contextlib import contextmanager

import numpy as np
import pandas as pd

from dynaq import _core as core

BACKENDS = ("compiled", "python")


@contextmanager
def using(backend):
    before = core.backend()
    core.use(backend)
    try:
        yield
    finally:
        core.use(before)


def on_both_backends(job):
    """What `job()` returns on the compiled core, and on the twin."""
    results = []
    for backend in BACKENDS:
        with using(backend):
            results.append(job())
    return results


def daily(values, name="close"):
    times = pd.bdate_range("2024-01-01", periods=len(values))
    return pd.Series(values, times, dtype=float, name=name)


def with_opens(closes, seed=0):
    """OHLCV bars whose opens lie near the previous close."""
    gaps = np.random.default_rng(seed).normal(0, 0.002, len(closes))
    bars = pd.DataFrame({"open": closes.shift().bfill() * np.exp(gaps), "close": closes})
    return bars.assign(high=bars.max(axis=1), low=bars.min(axis=1), volume=1000.0)


def closes_of(panel):
    return pd.DataFrame({symbol: bars["close"] for symbol, bars in panel.items()})


def ragged(panel, seed=0):
    """The same symbols with opens and holidays. The second lists late, and the third ends early."""
    random, changed = np.random.default_rng(seed), {}
    for place, (symbol, bars) in enumerate(panel.items()):
        span = {1: slice(len(bars) // 2, None), 2: slice(len(bars) * 3 // 4)}.get(
            place, slice(None)
        )
        kept = bars[span][random.random(len(bars[span])) > 0.04]
        changed[symbol] = with_opens(kept["close"], seed + place).assign(expected=kept["expected"])
    return changed
