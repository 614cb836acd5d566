from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import dynaq as dq

pytestmark = pytest.mark.one_backend("the check reaches no kernel")
BARS = dq.simulate.random_walk(300)
VIX = dq.simulate.mean_reverting(400, seed=1)["close"]
TABLES, SETTINGS = {"vix": VIX}, SimpleNamespace(vix=VIX)


def tomorrow(series, bars):
    return series.diff().shift(-1).reindex(bars.index)


def by_a_helper(bars):
    return tomorrow(VIX, bars)


def enclosing(series):
    return lambda bars: series.diff().shift(-1)


class Peeker:
    def __init__(self):
        self.series = VIX

    def __call__(self, bars):
        return tomorrow(self.series, bars)


@pytest.mark.parametrize(
    "feature",
    [
        lambda bars: BARS.close / BARS.close.rolling(11, center=True).mean(),
        lambda bars: BARS.close.pct_change().shift(-1).to_numpy()[: len(bars)],
        lambda bars: VIX[::5].reindex(bars.index, method="bfill"),
        lambda bars: by_a_helper(bars) * 2,
        lambda bars, series=VIX: tomorrow(series, bars),
        lambda bars: tomorrow(TABLES["vix"], bars),
        lambda bars: tomorrow(SETTINGS.vix, bars),
        enclosing(VIX),
        partial(tomorrow, VIX),
        Peeker(),
        Peeker().__call__,
    ],
)
def test_looking_ahead_in_an_outer_table_is_refused(feature):
    with pytest.raises(ValueError, match="looks ahead"):
        dq.Strategy([feature]).fit(BARS)
    assert len(TABLES["vix"]) == len(SETTINGS.vix) == 400


@pytest.mark.parametrize(
    "feature",
    [
        lambda bars: BARS.close.pct_change(3),
        lambda bars: VIX.diff().reindex(bars.index),
        lambda bars: VIX[::5].reindex(bars.index, method="ffill"),
        lambda bars: bars.close - VIX.iloc[399] * 0,  # it fails on a shorter table
        dq.features.outside(VIX, lag=0),
        dq.features.outside(VIX.tz_localize("Asia/Tokyo"), lag="2D"),
    ],
)
def test_reading_an_outer_table_up_to_each_bar_is_allowed(feature):
    assert len(dq.Strategy([feature]).fit(BARS).targets(BARS)) == len(BARS)


def test_a_series_that_was_shifted_beforehand_is_suspect():
    random, bars = np.random.default_rng(1), dq.simulate.random_walk()
    vix_change = (random.normal(0, 0.01, 3000) - bars["close"].pct_change()).shift(-1)
    strategy = dq.Strategy([lambda bars: vix_change.reindex(bars.index)], fill="close")
    assert "a look-ahead" in dq.walk_forward(strategy, bars).doubts[0]
