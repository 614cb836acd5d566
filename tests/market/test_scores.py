"""Scores, and the features that come from the clock, from other symbols and from outside."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from dynaq.market.feature_kinds import KINDS
from dynaq.market.features import as_features, describe, from_description
from dynaq.market.scores import Scorer
from dynaq.market.sizing import Sizer
from support import closes_of, daily, on_both_backends, ragged

INDICATORS = [*(f"{kind}()" for kind in KINDS[1:]), "macd(12, 26, 9)"]
EVERY_KIND = as_features([*INDICATORS, "x", "rank(x)", "difference(rsi(5))"], relative=True)


def scored(closes, inputs, cuts=()):
    """Every array that scoring and sizing give, with the bars taken in blocks."""
    scorer = Scorer(EVERY_KIND, range(closes.shape[1]), True)
    sizer, blocks = Sizer(dq.Risk(0.2, 1.5, 0.6, 0.1), 1, closes.shape[1]), []
    for bars in (slice(*ends) for ends in pairwise(sorted({0, *cuts, len(closes)}))):
        days, costs = np.arange(len(closes))[bars] * 1.4, np.full(closes[bars].shape, 1e-3)
        gauges, scores = scorer.run(days, closes[bars], costs, {"x": inputs[bars]})
        targets = sizer.run(scores[0].astype(float), gauges, 252.0)
        blocks.append(np.hstack([gauges.deviations, gauges.shares, *scores, targets]))
    return np.vstack(blocks)


def ragged_arrays(seed):
    closes = closes_of(ragged(dq.simulate.correlated_walks(280, 4, seed=seed), seed)).to_numpy()
    inputs = np.random.default_rng(seed).choice([np.nan, 0, 1, 2.5, -3], closes.shape)
    return np.ascontiguousarray(closes), inputs


@settings(max_examples=6)
@given(st.integers(0, 999), st.lists(st.integers(0, 200), max_size=8))
def test_any_split_of_the_bars_gives_the_same_bits(seed, cuts):
    closes, inputs = ragged_arrays(seed)
    np.testing.assert_array_equal(scored(closes, inputs, [*cuts, 124, 125]), scored(closes, inputs))


@pytest.mark.one_backend("it compares the backends itself")
@settings(max_examples=8)
@given(st.integers(0, 999))
def test_both_backends_give_the_same_bits(seed):
    np.testing.assert_array_equal(*on_both_backends(lambda: scored(*ragged_arrays(seed))))


@pytest.mark.one_backend("a long statistical test")
@pytest.mark.parametrize("volatility", [0.0005, 0.02])
@pytest.mark.parametrize("feature", INDICATORS)
def test_on_a_random_walk_every_score_is_near_standard(feature, volatility):
    bars = dq.simulate.random_walk(20_000, volatility)
    scores = dq.Strategy(feature, sizing=dq.Risk()).observe(bars).columns[0][100:]
    assert abs(scores.mean()) < 0.2
    assert 0.6 < scores.std() < 1.25


def test_ranks_and_differences_by_hand():
    values, symbols = np.array([[3, np.nan, 1, 3, 9.0]]), list("ABCDE")
    ranks = dq.features.rank("x").of(values, symbols)
    np.testing.assert_array_equal(ranks, [[0, np.nan, -1, 0, 1]])
    gaps = (dq.features.difference("x", other).of(values, symbols) for other in (None, "C"))
    np.testing.assert_array_equal([*gaps], [[[-1, np.nan, -3, -1, 5]], [[2, np.nan, 0, 2, 8]]])


def test_the_calendar_reads_the_bars_own_clock():
    times = pd.DatetimeIndex(["2024-03-08 09:30", "2024-03-11 15:45"], tz="America/New_York")
    closes = pd.Series([1.0, 2], times)
    assert dq.features.time_of_day()(closes).tolist() == [9.5, 15.75]
    assert dq.features.day_of_week()(closes).tolist() == [4, 0]


@pytest.mark.parametrize(
    ("lag", "expected"), [(0, [1, 2, 2, 4]), (1, [-1, 1, 1, 2]), ("2D", [-1, -1, 1, 2])]
)
def test_an_outside_series_is_joined_as_it_was_known(lag, expected):
    series = daily([1, 2, np.nan, 4], "vix")
    assert dq.features.outside(series, lag)(daily([5] * 4)).fillna(-1).tolist() == expected


def test_a_days_value_is_not_known_during_that_day():
    times = pd.DatetimeIndex(["2024-01-02 10:00", "2024-01-02 23:00", "2024-01-03 00:00"], tz="CET")
    known = dq.features.outside(daily([1, 2, 3]), lag=0)(pd.Series(5.0, times))
    assert known.tolist() == [1, 1, 2]


def test_a_lag_into_the_future_is_refused():
    for lag in (-1, "-1D"):
        with pytest.raises(ValueError, match="lag"):
            dq.features.outside(daily([1, 2]), lag)


def test_every_kind_of_feature_is_described_whole():
    features = [*EVERY_KIND, dq.features.time_of_day(), dq.features.difference("x", "SPY")]
    assert [from_description(describe(feature)) for feature in features] == features
