import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dynaq as dq
from dynaq import features
from dynaq.market.bins import market_states, quantile_edges
from support import daily, on_both_backends

CLOSES = dq.simulate.random_walk(600, seed=3)["close"]


def wilder(values):
    return values.ewm(alpha=1 / 14, min_periods=14).mean()


def macd_line(c):
    return c.ewm(span=12).mean() - c.ewm(span=26).mean()


IN_PANDAS = [
    (features.momentum(1), lambda c: c.pct_change()),
    (features.momentum(7, relative=False), lambda c: c.diff(7)),
    (features.price_over_sma(20), lambda c: c / c.rolling(20).mean() - 1),
    (features.price_over_sma(3, relative=False), lambda c: c - c.rolling(3).mean()),
    (features.price_over_ema(100), lambda c: c / c.ewm(span=100, min_periods=20).mean() - 1),
    (features.bollinger(20), lambda c: (c - c.rolling(20).mean()) / (2 * c.rolling(20).std())),
    (features.rsi(14), lambda c: 100 * wilder(c.diff().clip(lower=0)) / wilder(c.diff().abs())),
    (features.volatility(10), lambda c: c.pct_change().rolling(10).std()),
    (features.volatility(10, relative=False), lambda c: c.diff().rolling(10).std()),
    (features.macd(), lambda c: c.ewm(span=12).mean() / c.ewm(span=26, min_periods=26).mean() - 1),
    (
        features.macd(signal=9, relative=False),
        lambda c: (macd_line(c) - macd_line(c).ewm(span=9).mean())[25:].reindex(c.index),
    ),
]


@pytest.mark.parametrize(("indicator", "in_pandas"), IN_PANDAS)
def test_indicators_match_pandas(indicator, in_pandas):
    np.testing.assert_allclose(indicator(CLOSES), in_pandas(CLOSES), rtol=1e-8, atol=1e-11)


@given(st.lists(st.floats(0.01, 1e6), min_size=1, max_size=80), st.sampled_from(IN_PANDAS))
def test_indicators_have_the_same_bits_on_both_backends(closes, case):
    compiled, python = on_both_backends(lambda: case[0](daily(closes)).to_numpy())
    np.testing.assert_array_equal(compiled, python)


def test_a_window_forgets_huge_prices_that_have_left_it():
    closes = daily([1e12] * 30 + list(CLOSES[:100]))
    expected = CLOSES[:100].diff().rolling(10).std()[-50:]
    np.testing.assert_allclose(features.volatility(10, False)(closes)[-50:], expected, rtol=1e-9)


def test_constant_prices_give_neutral_values():
    closes = daily([0.1] * 60)
    assert features.bollinger()(closes).iloc[-1] == 0
    assert features.rsi()(closes).iloc[-1] == 50
    assert features.price_over_ema()(closes).iloc[-1] == 0


def test_a_missing_close_is_skipped():
    np.testing.assert_allclose(
        features.momentum(1)(daily([100, np.nan, 90])), [np.nan, np.nan, -0.1]
    )


def test_ratios_refuse_prices_through_zero():
    with pytest.raises(ValueError, match='sizing="units"'):
        features.momentum(1)(daily([18.31, -36.98, 8.91]))


@pytest.mark.parametrize("period", [0, -1, 2.5, 10**9])
def test_a_bad_period_is_refused(period):
    with pytest.raises(ValueError, match="period"):
        features.rsi(period)


def test_features_are_given_in_many_ways():
    def spread(bars):
        return bars["close"]

    given_ones = [features.rsi, "MACD(5, 30)", "volume", spread, lambda bars: bars["close"]]
    names = [feature.name for feature in dq.Strategy(given_ones).features]
    assert names == ["rsi(14)", "macd(5, 30)", "volume", "spread", "feature_5"]
    assert dq.Strategy({"mine": spread}).features[0].name == "mine"
    with pytest.raises(ValueError, match="twice"):
        dq.Strategy(["rsi(14)", features.rsi()])


def test_edges_share_values_evenly():
    values = np.random.default_rng(0).normal(size=1000)
    bins = market_states([values], [quantile_edges(values, 10)])
    assert (bins == pd.qcut(values, 10, labels=False)).all()


@pytest.mark.parametrize("rare", [-1.0, 1.0])
def test_a_rare_flag_has_its_own_bin(rare):
    assert quantile_edges(np.array([0.0] * 990 + [rare] * 10), 10).tolist() == [rare / 2]


@given(st.lists(st.integers(-5, 5), unique=True), st.lists(st.integers(-6, 6), min_size=1))
def test_a_bin_counts_the_edges_below_a_value(edges, values):
    states = market_states([np.array(values, float)], [np.array(sorted(edges), float)])
    assert states.tolist() == [sum(edge < value for edge in edges) for value in values]
