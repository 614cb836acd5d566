import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from dynaq.market.gauges import Gauger
from dynaq.market.panel import Panel
from dynaq.market.terms import Terms
from support import closes_of, on_both_backends

LONG = pytest.mark.one_backend("a long statistical test")


def walks(volatilities, n_bars=1000, seed=0, drift=0.0):
    shocks = np.random.default_rng(seed).normal(drift, volatilities, (n_bars, len(volatilities)))
    return pd.DataFrame(100 * np.exp(shocks.cumsum(axis=0)), pd.bdate_range("2010", periods=n_bars))


def held_long(closes, **risk):
    return dq.backtest(closes, closes.fillna(0) * 0 + 1, sizing=dq.Risk(**risk))


def test_deviations_are_those_of_pandas():
    closes = walks([0.01, 0.03], 200)
    closes.iloc[[50, 51, 90], 1] = np.nan
    found = Panel.of(closes, Terms()).gauges(Terms()).deviations
    for symbol, column in closes.items():
        squares = column.dropna().pct_change() ** 2
        recent, usual = (squares.ewm(span=n, min_periods=20).mean() for n in (35, 1000))
        expected = np.sqrt(0.7 * recent + 0.3 * usual).reindex(closes.index).ffill()
        np.testing.assert_allclose(found[:, symbol], expected, rtol=1e-9)


@pytest.mark.one_backend("it compares the backends itself")
def test_sizes_have_the_same_bits_on_both_backends():
    closes = walks([0.01, 0.02, 0.04], 400)
    ours, twins = on_both_backends(lambda: held_long(closes, max_drawdown=0.1).targets)
    np.testing.assert_array_equal(ours, twins)


def test_weights_go_against_volatility():
    weights = held_long(walks([0.01, 0.02, 0.04]), max_leverage=5).targets[250:].mean()
    np.testing.assert_allclose(weights / weights[0], [1, 0.5, 0.25], rtol=0.1)


def test_four_copies_of_a_symbol_get_half_the_weight_each():
    closes = walks([0.01, 0.01])[[0, 0, 0, 0, 1]].to_numpy().copy(order="C")
    shares = Gauger(5, True).run(np.arange(1000.0), closes, closes * 0, None).shares[-1]
    np.testing.assert_allclose(shares, np.array([0.5, 0.5, 0.5, 0.5, 1]) / 3, rtol=0.03)


@LONG
@pytest.mark.parametrize("volatility", [0.03, 0.2])
@pytest.mark.parametrize(("n_symbols", "correlation"), [(1, 0), (5, 0.8), (60, 0), (60, 0.4)])
@pytest.mark.parametrize("rule", ["long", "momentum", "neutral", "now and then"])
def test_the_book_has_the_volatility_that_was_asked_for(volatility, n_symbols, correlation, rule):
    closes = closes_of(dq.simulate.correlated_walks(2500, n_symbols, correlation, seed=n_symbols))
    ones = closes.fillna(0) * 0 + 1
    positions = {
        "long": ones,
        "momentum": np.sign(closes.pct_change(60, fill_method=None)).fillna(0),
        "neutral": ones * np.resize([1, -1], n_symbols),
        "now and then": ones.mul(np.arange(2500) % 40 < 15, axis=0),
    }[rule]
    result = dq.backtest(closes, positions, sizing=dq.Risk(volatility, max_leverage=100))
    assert result.stats["volatility"] == pytest.approx(volatility, rel=0.25)


@settings(max_examples=15)
@given(st.integers(0, 999), st.floats(0.1, 3), st.floats(0.02, 1), st.floats(0.01, 1))
def test_no_target_passes_a_limit(seed, leverage, weight, volatility):
    closes = closes_of(dq.simulate.correlated_walks(150, 6, seed=seed))
    positions = np.random.default_rng(seed).normal(0, 3, (15, 6)).repeat(10, axis=0)
    risk = dq.Risk(volatility, leverage, weight)
    targets = dq.backtest(closes, closes.fillna(0) * 0 + positions, sizing=risk).targets.abs()
    assert 0 < targets.max().max() <= weight
    assert targets.sum(axis=1).max() <= leverage


@pytest.mark.parametrize("leverage", [1, 10])
@pytest.mark.parametrize("n_others", [1, 8])
def test_a_fund_that_is_nearly_cash_does_not_swallow_the_book(leverage, n_others):
    result = held_long(walks([0.0001] + [0.01] * n_others, 500), max_leverage=leverage)
    weights = result.targets[30:]
    assert (weights[0] / weights.sum(axis=1)).max() < 0.5
    assert result.stats["volatility"] > 0.045


def test_exposure_is_cut_as_losses_near_their_limit():
    closes = walks([0.01] * 3, drift=-0.001)
    assert held_long(closes).stats["max_drawdown"] < -0.4
    assert -0.155 < held_long(closes, max_drawdown=0.15).stats["max_drawdown"] < -0.075


@pytest.mark.parametrize(
    "limits", [{"volatility": 0}, {"volatility": 10}, {"max_leverage": -1}, {"max_drawdown": 20}]
)
def test_impossible_limits_are_refused(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        dq.Risk(**limits)
