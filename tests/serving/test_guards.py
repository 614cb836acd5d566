"""What a trader refuses, what it lets pass, and when it is warm."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from served import part, ragged_panel

BARS = dq.simulate.mean_reverting(900, half_life=5)[["close"]]
OTHER = dq.simulate.mean_reverting(900, half_life=5, seed=1)[["close"]]
CLOSE, NEXT = BARS["close"].iloc[599], BARS.index[600]


@pytest.fixture(scope="module")
def strategy():
    return dq.Strategy().fit(BARS[:600])


def spaced(bars, spacing, start=NEXT):
    return bars.set_axis(pd.date_range(start, periods=len(bars), freq=spacing))


MISTAKES = {
    "a tick 100 times too high": lambda t, **c: t.on_bar(CLOSE * 100, **c),
    "a tick 10 times too low": lambda t, **c: t.on_bar(CLOSE / 10, time=NEXT, **c),
    "units for a position": lambda t, **c: t.on_bar(CLOSE, 250, **c),
    "an hourly bar": lambda t, **c: t.on_bar(CLOSE, time=t.time + dt.timedelta(hours=1), **c),
    "minute bars": lambda t, **c: t.warm_up(spaced(BARS[600:], "min"), **c),
    "weekly bars": lambda t, **c: t.warm_up(BARS[600::5], **c),
    "a tick in history": lambda t, **c: t.warm_up(BARS[600:].replace(BARS.iloc[700, 0], 1), **c),
    "a gap": lambda t, **c: t.warm_up(BARS[603:], resume=True, **c),
    "another symbol": lambda t, **c: t.warm_up(OTHER[580:], resume=True, **c),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_refused_with_nothing_changed_unless_confirmed(strategy, name):
    trader = strategy.trader(BARS[:600])
    before = trader.snapshot()
    with pytest.raises(dq.GuardError, match="confirm=True"):
        MISTAKES[name](trader)
    assert trader.snapshot() == before
    MISTAKES[name](trader, confirm=True)
    assert trader.n_bars > 600
    with pytest.raises(dq.GuardError):
        trader.on_bar(1e9)


@pytest.mark.parametrize("sizing", ["fraction", "units"])
def test_crashes_weekends_holidays_and_early_closes_pass(sizing):
    trader = dq.Strategy(sizing=sizing).fit(BARS).trader(BARS)
    time, close = BARS.index[-1] + pd.Timedelta("16h"), BARS["close"].iloc[-1]
    for hours, factor in [(72, 0.77), (48, 0.45), (21, 1.9), (240, 1), (48, 1), (72, 1), (24, 2.5)]:
        trader.on_bar(close := close * factor, time=(time := time + pd.Timedelta(hours=hours)))
    with pytest.raises(dq.GuardError):
        trader.on_bar(close * 100)


def test_the_sample_of_crude_oil_passes_through_its_negative_price():
    bars = dq.sample_prices()
    assert dq.Strategy(sizing="units").fit(bars[:250]).trader(bars).n_bars == len(bars)


def test_daily_bars_are_refused_by_a_policy_for_minutes_and_nights_are_not():
    minutes = spaced(BARS, "min", "2024-01-02 01:00")
    trader = dq.Strategy().fit(minutes).trader(minutes)
    trader.warm_up(spaced(OTHER[:5], "min", "2024-01-03 09:30"))
    with pytest.raises(dq.GuardError, match=r"1 day after the last.* 1 minute apart"):
        trader.warm_up(spaced(OTHER[:20], "D", "2024-01-04"))


def test_bars_at_no_fixed_spacing_are_never_refused_for_it():
    seconds = np.random.default_rng(0).exponential(60, len(BARS)).cumsum()
    bars = BARS.set_axis(pd.to_datetime(seconds, unit="s"))
    assert dq.Strategy().fit(bars[:100]).trader(bars).n_bars == len(bars)


@pytest.mark.parametrize(
    "time",
    [NEXT.date(), NEXT.to_pydatetime(), NEXT.to_datetime64(), NEXT.isoformat(), f"{NEXT:%d %b %Y}"],
)
def test_any_form_of_a_time_is_the_same_time(strategy, time):
    trader = strategy.trader(BARS[:600])
    trader.on_bar(CLOSE, time=time)
    with pytest.raises(ValueError, match="repeated"):
        trader.on_bar(CLOSE, time=NEXT)


def named(bars, symbol):
    return dq.read_prices(bars.rename_axis("date").reset_index().assign(symbol=symbol))


def test_a_symbol_is_known_by_its_prices_or_else_by_its_name():
    strategy = dq.Strategy().fit(named(BARS[:600], "FB"))
    for same in (
        named(BARS, "META"),
        BARS * 0.97,
        BARS + 20,
        BARS.round(2),
        named(BARS[700:], "fb"),
    ):
        strategy.trader(same)
    for other in (
        OTHER,
        named(OTHER[590:], "FB"),
        named(OTHER[700:], "IBM"),
        BARS * 0.6 + OTHER * 0.4,
    ):
        with pytest.raises(dq.GuardError, match="another symbol"):
            strategy.trader(other)


@pytest.mark.parametrize("span", [slice(601), slice(900), slice(300, 900), slice(500)])
def test_a_snapshot_fits_another_fit_on_the_same_market(strategy, span):
    snapshot = strategy.trader(BARS[:700]).snapshot()
    assert dq.Strategy(costs=dq.Costs(9)).fit(BARS[span]).trader(snapshot=snapshot).n_bars == 700


@pytest.mark.parametrize(
    ("other", "bars", "cause"),
    [
        (dq.Strategy(), OTHER, "another symbol"),
        (dq.Strategy(), spaced(BARS, "min"), "1 minute apart"),
        (dq.Strategy(["rsi(5)"]), BARS, "other features"),
        (dq.Strategy(positions=(0, 1)), BARS, "other positions"),
    ],
)
def test_another_policys_snapshot_is_refused(strategy, other, bars, cause):
    trader = strategy.trader(BARS[:100])
    before = trader.snapshot()
    with pytest.raises(ValueError, match=cause):
        trader.restore(other.fit(bars).trader(bars).snapshot())
    assert trader.snapshot() == before


def test_a_panels_snapshot_fits_its_refit_and_no_other_panel():
    panel, strategy = ragged_panel(0), dq.Strategy(["momentum(1)"])
    snapshot = strategy.fit(part(panel, stop=200)).trader(panel).snapshot()
    assert strategy.fit(panel).trader(snapshot=snapshot).warm
    with pytest.raises(dq.GuardError, match="another symbol"):
        strategy.fit(ragged_panel(1)).trader(snapshot=snapshot)


@pytest.mark.one_backend("the rule is the same Python code on both, and it takes many bars")
@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(1, 300), st.sampled_from([1, 40]))
def test_a_warm_trader_makes_the_backtests_decisions(seed, start, bps):
    bars = dq.simulate.mean_reverting(1200, seed=seed)
    strategy = dq.Strategy(["price_over_ema(60)", "momentum(2)"], costs=dq.Costs(bps), learner="q")
    expected, trader = strategy.fit(bars).targets(bars), strategy.trader()
    for time, close in bars["close"][start:].items():
        target = trader.on_bar(close, time=time)
        assert trader.warm == (trader.n_bars >= trader.bars_needed)
        assert target == expected[time] or not trader.warm


def test_a_long_average_is_warm_from_the_start_of_training_or_from_saved_memory(tmp_path):
    dq.Strategy(["price_over_ema(1000)"]).fit(BARS[:800]).save(tmp_path / "policy.dynaq")
    strategy = dq.load(tmp_path / "policy.dynaq")
    whole, short = strategy.trader(BARS), strategy.trader(BARS[-100:])
    assert (whole.warm, short.warm, short.explain().warm) == (True, False, False)
    assert strategy.trader(BARS["close"].to_numpy()).warm
    with pytest.raises(dq.GuardError, match=f"100 bars, and needs {short.bars_needed:,} bars"):
        short.require_warm()
    for start in (700, 799, 800):
        assert strategy.trader(BARS[start:], resume=True).explain() == whole.explain()
    assert not strategy.trader(BARS[801:], resume=True).warm
    adjusted = strategy.trader(BARS[780:] / 4, resume=True)
    assert adjusted.explain() == whole.explain()


def test_daily_bars_join_on_by_their_dates_whatever_their_hour_and_zone(strategy):
    restamped = BARS.set_axis((BARS.index + pd.Timedelta("15h")).tz_localize("Asia/Tokyo"))
    for start in (590, 600):
        trader = strategy.trader(restamped[start:], resume=True)
        assert trader.explain() == strategy.trader(BARS).explain()


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_a_file_of_version_1_knows_its_training_bars_in_any_zone(zone):
    bars = spaced(BARS, "min").tz_localize(zone)
    state = dq.Strategy(["price_over_ema(1000)"]).fit(bars)._state()
    del state.settings["baseline"]
    trader = dq.Strategy._restore(state).trader(bars)
    trader.require_warm()
    assert trader.n_bars < trader.bars_needed


def test_ticks_a_nanosecond_apart_are_not_repeated():
    bars = spaced(BARS, "ns", pd.Timestamp("2024-01-02").as_unit("ns"))
    strategy = dq.Strategy().fit(bars)
    assert strategy.trader(bars).target == strategy.targets(bars).iloc[-1]
