"""The ledger and the indicators."""

import numpy as np
import pandas as pd
import pytest
import vectorbt

import dynaq as dq


@pytest.mark.parametrize("sizing", ["units", "fraction"])
@pytest.mark.parametrize(
    ("n_bars", "n_symbols"), [(10**6, 1), (2_500, 1), (10**7, 1), (10**4, 100)]
)
def test_backtest(race, n_bars, n_symbols, sizing):
    """About 3 bars in 100 trade."""
    random, shape = np.random.default_rng(0), (n_bars, n_symbols)
    times = pd.date_range("2000", periods=n_bars, freq="min")
    closes = pd.DataFrame(100 * np.exp(random.normal(0, 1e-4, shape).cumsum(axis=0)), times)
    targets = pd.DataFrame((random.random(shape) < 0.03).cumsum(axis=0) % 2 / n_symbols, times)
    if n_symbols == 1:
        closes, targets = closes[0], targets[0]
    orders = targets.where(targets.diff() != 0)
    # With a fee, vectorbt sizes a share of equity a little differently, so that race has none.
    bps, size_type = (1.0, "targetamount") if sizing == "units" else (0.0, "targetpercent")

    def ours():
        return dq.backtest(closes, targets, dq.Costs(bps), "close", sizing).equity

    def theirs():
        shared = {"cash_sharing": True, "call_seq": "auto"} if n_symbols > 1 else {}
        return vectorbt.Portfolio.from_orders(
            closes,
            orders,
            size_type=size_type,
            fees=bps / 1e4,
            init_cash=100_000,
            engine="rust",
            **shared,
        ).value()

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-9)
    race(ours, theirs, beside="vectorbt in Rust", target=5 if n_bars == 10**6 else None, rounds=5)


@pytest.mark.parametrize("n_bars", [2_500, 10**6, 10**7])
def test_backtest_at_opens(race, n_bars):
    random, times = np.random.default_rng(0), pd.date_range("2000", periods=n_bars, freq="min")
    prices = 100 * np.exp(random.normal(0, 1e-4, 2 * n_bars).cumsum())
    bars = pd.DataFrame({"open": prices[::2], "close": prices[1::2]}, times)
    targets = pd.Series((random.random(n_bars) < 0.03).cumsum() % 2.0, times)
    orders = targets.where(targets.diff() != 0).shift()

    def ours():
        return dq.backtest(bars, targets, dq.Costs(1), sizing="units").equity

    def theirs():
        return vectorbt.Portfolio.from_orders(
            bars["close"],
            orders,
            size_type="targetamount",
            price=bars["open"],
            fees=1e-4,
            init_cash=100_000,
            engine="rust",
        ).value()

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-6)
    race(ours, theirs, beside="vectorbt in Rust", target=7 if n_bars == 10**6 else None, rounds=5)


IN_PANDAS = {
    "bollinger": lambda c: (c - c.rolling(20).mean()) / (2 * c.rolling(20).std()),
    "price_over_ema": lambda c: c / c.ewm(span=20, min_periods=20).mean() - 1,
    "volatility": lambda c: c.pct_change().rolling(20).std(),
}


@pytest.mark.parametrize("name", IN_PANDAS)
def test_indicator(race, name):
    closes = dq.simulate.mean_reverting(10**6)["close"]
    indicator, in_pandas = getattr(dq.features, name)(20), IN_PANDAS[name]
    np.testing.assert_allclose(indicator(closes), in_pandas(closes), atol=1e-6)
    race(lambda: indicator(closes), lambda: in_pandas(closes), beside="pandas")
