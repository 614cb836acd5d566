import numpy as np
import pandas as pd
import pytest

import dynaq as dq
from served import bars_of, part, ragged_panel

BARS = dq.simulate.mean_reverting(900)[["close"]]
WEEKDAYS = pd.bdate_range("2000", periods=4000)


@pytest.fixture(scope="module")
def strategy():
    return dq.walk_forward(dq.Strategy(), BARS[:700]).refit()


def reasons(trader, now=None):
    return " ".join(trader.health(now).reasons)


def test_a_market_like_trainings_is_healthy(strategy):
    health = strategy.trader(BARS).health(now=BARS.index[-1] + pd.Timedelta(days=4))
    assert (health.ok, health.reasons, str(health), health.n_bars) == (True, [], "Healthy.", 200)


def test_the_gains_on_paper_are_the_ledgers():
    terms = {"costs": dq.Costs(0, per_unit=0.05), "sizing": "units"}
    strategy = dq.Strategy(**terms).fit(BARS[:700])
    gains = dq.backtest(BARS, strategy.targets(BARS), **terms).equity.diff()[700:]
    expected = gains.mean() / gains.std(ddof=0) * 252**0.5
    assert strategy.trader(BARS).health().sharpe == pytest.approx(expected)


def test_stale_frozen_and_too_few_prices_are_named(strategy):
    trader = strategy.trader(BARS)
    assert "stale: the last bar, 2003-06-13, is 17 days old" in reasons(trader, "2003-06-30")
    assert "older than training's" in reasons(strategy.trader(BARS[:500]))
    assert "not warm" in reasons(strategy.trader(BARS[-30:]))
    trader.warm_up(np.full(5, BARS["close"].iloc[-1]))
    assert "frozen" in reasons(trader)
    trader.on_bar(100.0)
    assert trader.health().ok


@pytest.mark.parametrize(("scale", "words"), [(4, "twice as large"), (0.2, "half as large")])
def test_moves_of_another_size_are_named(strategy, scale, words):
    trader = strategy.trader(BARS[:700])
    trader.warm_up(BARS.iloc[699] * (BARS[700:] / BARS.iloc[699]) ** scale)
    assert words in reasons(trader)


def test_a_feature_far_outside_its_range_is_named():
    bars = dq.simulate.mean_reverting(700)
    trader = dq.Strategy(["expected"]).fit(bars).trader(bars)
    trader.on_bar(100.0, features={"expected": 5.0})
    assert "far from training: expected is 5" in reasons(trader)


def test_a_panel_names_the_symbols_that_are_stale_or_frozen():
    panel = ragged_panel(0)
    trader = dq.Strategy().fit(part(panel, stop=150)).trader(part(panel, stop=160))
    assert trader.health().ok
    for time, closes, _ in bars_of(part(panel, 160, 170)):
        trader.on_bar(closes | {"S0": 100.0, "S3": np.nan}, time=time)
    assert "'S3' is stale" in reasons(trader)
    assert "'S0' is frozen" in reasons(trader)


def market(seed, after):
    """A feature foretells the return, with a Sharpe ratio near 2, until it is scaled by `after`."""
    shocks, noise = np.random.default_rng(seed).normal(size=(2, len(WEEKDAYS)))
    feature = pd.Series(noise).ewm(alpha=0.1).mean().to_numpy() * 19**0.5
    strength = np.where(np.arange(len(shocks)) < 3000, 0.17, 0.17 * after)
    closes = 100 * np.exp(0.01 * np.cumsum(shocks + strength * np.roll(feature, 2)))
    return pd.DataFrame({"close": closes, "x": feature}, WEEKDAYS)


@pytest.mark.one_backend("a long statistical test")
def test_a_reversed_or_dead_edge_is_flagged_and_a_live_one_is_not():
    sharpes, flagged = [], []
    for seed in range(40):
        strategy = dq.walk_forward(dq.Strategy(["x"]), market(seed, 1)[:3000], test=1000).refit()
        sharpes.append(strategy.record.sharpe)
        for after, n_bars in ((1, 1000), (-1, 250), (0, 1000)):
            bars = market(seed, after)[2990 : 3000 + n_bars]
            flagged.append("Gains" in reasons(strategy.trader(bars, resume=True)))
    live, reversed_, dead = np.reshape(flagged, (-1, 3)).mean(axis=0)
    assert np.mean(sharpes) == pytest.approx(2, abs=0.25)
    assert live <= 0.05
    assert min(reversed_, dead) >= 0.9


def test_the_alarm_outlasts_a_restart_and_a_refit():
    bars = market(0, -1)[2000:3500]
    trader = dq.Strategy(["x"]).fit(bars[:1000]).trader(bars)
    refitted = dq.Strategy(["x"]).fit(bars[:1100]).trader(snapshot=trader.snapshot())
    assert "far below those in training" in reasons(trader)
    assert "far below those in training" in reasons(refitted)


def test_the_verdict_goes_with_the_strategy_that_was_tested(tmp_path):
    result = dq.walk_forward(dq.Strategy(), BARS)
    assert dq.Strategy().fit(BARS).verdict is None
    for strategy in (result.strategy, result.refit(), result.attach(dq.Strategy().fit(BARS))):
        strategy.save(tmp_path / "policy.dynaq")
        record = dq.load(tmp_path / "policy.dynaq", dq.Strategy).record
        assert (record.verdict, record.sharpe) == ("edge", result.stats["sharpe"])
        assert record.headline == result.evidence().headline
    assert strategy.fit(BARS).verdict is None
    with pytest.raises(ValueError, match="other terms"):
        result.attach(dq.Strategy(costs=dq.Costs(0)).fit(BARS))
