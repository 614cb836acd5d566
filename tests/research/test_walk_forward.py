import numpy as np
import pandas as pd
import pytest

import dynaq as dq
from dynaq import simulate
from support import daily, with_opens

BARS = with_opens(simulate.mean_reverting(1200, seed=2)["close"])


def test_each_window_is_traded_by_a_fit_to_earlier_bars():
    result = dq.walk_forward(dq.Strategy(), BARS, train=600, test=250)
    assert result.folds["test_bars"].tolist() == [250, 250, 100]
    expected, held = [], 0.0
    for start in (600, 850, 1100):
        trader = dq.Strategy().fit(BARS[:start]).trader(BARS[:start])
        for close in BARS["close"][start : start + 250]:
            expected.append(held := trader.on_bar(close, held))
    assert result.targets.tolist() == expected
    assert result.equity.equals(dq.backtest(BARS[600:], result.targets).equity)
    assert (1 + result.folds["test_return"]).prod() == pytest.approx(
        1 + result.stats["total_return"]
    )


def test_a_rolling_window_keeps_its_length_and_the_given_strategy_is_untouched():
    strategy = dq.Strategy()
    assert set(dq.walk_forward(strategy, BARS, 400, rolling=True).folds["train_bars"]) == {400}
    with pytest.raises(ValueError, match="call fit"):
        strategy.targets(BARS)


def test_buy_and_hold_leaves_out_the_warm_up():
    closes = daily([*np.linspace(100, 200, 100), *[200] * 300])
    result = dq.walk_forward(dq.Strategy(costs=dq.Costs(0)), closes, train=100)
    assert result.buy_and_hold.stats["total_return"] == 0


@pytest.mark.parametrize(
    "market", [{}, {"drift": 0.0006}, {"fat_tails": True}, {"clustered": True}], ids=str
)
def test_random_walks_have_no_edge(market):
    walks = (simulate.random_walk(seed=seed, **market)["close"] for seed in range(40))
    results = [dq.walk_forward(dq.Strategy(), closes) for closes in walks]
    assert sum(result.verdict == "edge" for result in results) <= 2
    assert np.mean([result.stats["n_trades"] for result in results]) <= 3 * 8


def test_growth_is_not_taken_for_timing_under_unit_sizing():
    walks = (simulate.random_walk(drift=0.002, seed=seed) for seed in range(40))
    verdicts = [dq.walk_forward(dq.Strategy(sizing="units"), bars).verdict for bars in walks]
    assert verdicts.count("edge") <= 2


def test_opens_before_the_signal_are_never_traded_at():
    walks = (with_opens(simulate.random_walk(900, seed=seed)["close"], seed) for seed in range(20))
    strategy = dq.Strategy([lambda bars: bars["close"] - bars["open"]], costs=dq.Costs(0))
    assert sum(dq.walk_forward(strategy, bars).verdict == "edge" for bars in walks) <= 1


@pytest.mark.parametrize("memory", [5, 300])
def test_the_timing_test_has_its_stated_size_for_quick_and_slow_contrarians(memory):
    p_values = []
    for seed in range(400):
        bars = simulate.random_walk(1000, drift=0.001, clustered=True, seed=seed)
        level = np.log(bars["close"]) - 0.001 * np.arange(1000)
        targets = (level < level.ewm(span=memory).mean()).to_numpy(float)
        p_values.append(dq.backtest(bars, targets, dq.Costs(0)).p_value)
    assert 0.025 < np.mean(np.array(p_values) < 0.05) < 0.08


def test_mean_reversion_is_an_edge():
    paths = (simulate.mean_reverting(seed=seed) for seed in range(20))
    assert sum(dq.walk_forward(dq.Strategy(), bars).verdict == "edge" for bars in paths) >= 19


@pytest.mark.parametrize(
    "closes",
    [
        100 * 1.001 ** np.arange(1500),
        np.linspace(100, 400, 1500),
        simulate.random_walk(1500, 0.002, drift=0.001)["close"].to_numpy(),
    ],
)
def test_rising_prices_are_called_buy_and_hold(closes):
    result = dq.walk_forward(dq.Strategy(), daily(closes))
    assert result.verdict == "no edge"
    assert "just buy-and-hold" in str(result)


def test_a_policy_that_never_trades_has_no_edge():
    result = dq.walk_forward(dq.Strategy(), daily([50.0] * 600))
    assert (result.verdict, result.stats["sharpe"]) == ("no edge", 0)
    assert "never trades" in str(result)


@pytest.mark.parametrize(("n_tested", "enough"), [(249, False), (250, True)])
def test_a_verdict_needs_250_bars(n_tested, enough):
    result = dq.walk_forward(dq.Strategy(), BARS, train=1200 - n_tested)
    assert (result.verdict != "too little data") == enough


@pytest.mark.parametrize(("n_bars", "train"), [(0, None), (1, None), (60, None), (900, 900)])
def test_too_few_bars_are_refused(n_bars, train):
    with pytest.raises(ValueError, match="too few bars"):
        dq.walk_forward(dq.Strategy(), BARS[:n_bars], train)


def test_capitalised_columns_and_time_zones_change_nothing():
    other = BARS.rename(columns=str.title).tz_localize("Asia/Tokyo")
    results = [dq.walk_forward(dq.Strategy(), bars).stats for bars in (BARS, other)]
    pd.testing.assert_series_equal(*results)
