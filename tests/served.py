"""Markets for the tests of serving, and a host's loop over their bars."""

import numpy as np
import pandas as pd

import dynaq as dq
from support import with_opens


def ragged_panel(seed, n_bars=260):
    """S0 has every bar, S1 keeps holidays, S2 lists late, and S3 ends early."""
    random, panel = np.random.default_rng(seed), {}
    for j in range(4):
        bars = dq.simulate.mean_reverting(n_bars, half_life=2, seed=4 * seed + j)
        opens = with_opens(bars["close"], seed)["open"]
        panel[f"S{j}"] = bars.assign(open=opens, spread=random.uniform(0.01, 0.03, n_bars))
    panel["S1"] = panel["S1"][random.random(n_bars) > 0.05]
    panel["S2"] = panel["S2"][random.integers(30, 120) :]
    panel["S3"] = panel["S3"][: -random.integers(20, 50)]
    return panel


def part(panel, start=0, stop=None):
    """By the rows of the first symbol."""
    times = next(iter(panel.values())).index[start:stop]
    return {symbol: bars[bars.index.isin(times)] for symbol, bars in panel.items()}


def bars_of(panel):
    """Each time, with its closes by symbol, and all its fields by symbol."""
    rows = {symbol: bars.to_dict("index") for symbol, bars in panel.items()}
    for time in sorted(set().union(*rows.values())):
        fields = {symbol: own[time] for symbol, own in rows.items() if time in own}
        yield time, {symbol: bar["close"] for symbol, bar in fields.items()}, fields


def replayed(trader, panel):
    targets = {t: trader.on_bar(closes, None, t, fields) for t, closes, fields in bars_of(panel)}
    frame = pd.DataFrame.from_dict(targets, orient="index")
    if isinstance(frame.index, pd.DatetimeIndex):  # pandas 2 forgets the times' unit
        frame.index = frame.index.as_unit(next(iter(targets)).unit)
    return frame
