"""The trader of a panel, a pair, or one symbol with risk sizing or a session."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from served import bars_of, part, ragged_panel, replayed
from support import BACKENDS, using

FEATURES = ["momentum(1)", "price_over_ema(10)", "volatility(10)"]
SETTINGS = {
    "defaults": {},
    "limits": {"sizing": dq.Risk(0.2, 2, 0.6, 0.05), "fill": "close", "features": FEATURES},
    "equal parts": {"sizing": "fraction", "features": FEATURES},
    "units": {"sizing": "units", "features": FEATURES, "positions": (-10, 0, 10)},
    "own features": {
        "features": ["momentum(1)", "expected", "rank(momentum(3))", "day_of_week()"],
        "costs": dq.Costs({"S0": 1, "S1": 2, "S2": 0, "S3": 1}, per_order=0.5, spread="spread"),
    },
    "textbook": {"learner": "q", "features": FEATURES[:2], "bins": 3},
}
PANEL = ragged_panel(0)
LEGS = dq.simulate.cointegrated_pair(300, half_life=0.7)


def fitted(name="limits", panel=PANEL):
    return dq.Strategy(**{"costs": dq.Costs(1), **SETTINGS[name]}).fit(part(panel, stop=200))


@pytest.mark.parametrize("name", SETTINGS)
@settings(max_examples=2)
@given(st.integers(0, 99), st.integers(0, 250), st.sampled_from(BACKENDS))
def test_a_panels_trader_equals_targets_across_a_restart(name, seed, cut, other_backend):
    panel = ragged_panel(seed)
    strategy = fitted(name, panel)
    with using(other_backend):
        saved = json.dumps(strategy.trader(part(panel, stop=cut)).snapshot(), allow_nan=False)
    trader, expected = strategy.trader(snapshot=json.loads(saved)), strategy.targets(panel)
    served = replayed(trader, part(panel, cut))
    pd.testing.assert_frame_equal(
        served,
        expected.loc[served.index],
        check_exact=True,
        check_freq=False,
        check_names=False,
        check_index_type=False,
    )
    assert served.to_numpy().any()
    assert trader.warm


@pytest.mark.parametrize("sizing", [None, "fraction", dq.Risk(max_leverage=3)])
def test_a_pairs_trader_equals_targets(sizing, tmp_path):
    legs = {"first": LEGS[0], "second": LEGS[1].drop(LEGS[1].index[[50, 230, 231]])}
    strategy = dq.Strategy(FEATURES, costs=dq.Costs(0.1), fill="close", sizing=sizing).fit(
        dq.Pair(*part(legs, stop=200).values())
    )
    strategy.save(tmp_path / "pair.dynaq")
    expected = strategy.targets(dq.Pair(*legs.values()))
    for trader in (
        strategy.trader(dq.Pair(*part(legs, stop=210).values())),
        dq.load(tmp_path / "pair.dynaq").trader(part(legs, 195, 210), resume=True),
    ):
        served = replayed(trader, part(legs, 210))
        np.testing.assert_array_equal(served, expected.reindex(served.index, method="ffill"))
        assert served["first"].nunique() > 3
        assert trader.explain().features["forecast"] != 0


@pytest.mark.parametrize("sizing", ["fraction", dq.Risk(5.0, 2.0)])
@pytest.mark.parametrize("fill", ["next", "close"])
def test_a_session_and_the_time_of_day_come_from_the_bars_times(sizing, fill):
    times = pd.date_range("2024-03-04", "2024-03-16", freq="30min", tz="America/New_York")
    times = times[(times.hour >= 9) & (times.hour < 17)]
    bars = dq.simulate.mean_reverting(len(times), half_life=1)[["close"]].set_axis(times)
    options = {"sizing": sizing, "fill": fill, "session": ("10:00", "15:30"), "costs": dq.Costs(0)}
    strategy = dq.Strategy(["price_over_ema(5)", "time_of_day()"], **options).fit(bars)
    trader = copy.copy(strategy.trader(bars[:37]))
    served = [trader.on_bar(close, time=time) for time, close in bars["close"][37:].items()]
    assert served == strategy.targets(bars)[37:].tolist()
    assert 0 < np.count_nonzero(served) < len(served) * 11 / 16
    with pytest.raises(ValueError, match="needs time"):
        trader.on_bar(100.0)


def test_arrays_serve_as_history_and_bars_need_no_times():
    strategy, closes = fitted(), pd.DataFrame({s: bars["close"] for s, bars in PANEL.items()})
    expected = strategy.targets(PANEL)
    timed = strategy.trader()
    timed.warm_up({s: column.to_numpy() for s, column in closes.items()}, closes.index.to_numpy())
    assert timed.target == expected.iloc[-1].to_dict()
    untimed = strategy.trader(closes.to_numpy()[:199])
    assert untimed.on_bar(closes.iloc[199]) == expected.iloc[199].to_dict()
    assert untimed.warm


def test_saved_memory_makes_a_short_history_warm(tmp_path):
    fitted().save(tmp_path / "policy.dynaq")
    strategy = dq.load(tmp_path / "policy.dynaq")
    assert not strategy.trader(part(PANEL, 190)).warm
    trader = strategy.trader(part(PANEL, 190), resume=True)
    assert trader.warm
    assert trader.target == strategy.targets(PANEL).iloc[-1].to_dict()
    assert not strategy.trader(part(PANEL, 205), resume=True).warm


@pytest.mark.parametrize("name", ["limits", "units"])
def test_a_split_of_one_symbol_is_as_if_its_prices_had_always_been_adjusted(name):
    strategy, adjusted = fitted(name), PANEL | {"S0": PANEL["S0"] / 4}
    trader = strategy.trader(part(PANEL, stop=220))
    trader.adjust({"S0": 0.25})
    served = replayed(trader, part(adjusted, 220))
    np.testing.assert_array_equal(served, strategy.targets(adjusted)[220:])


def test_each_symbols_decision_is_explained_also_after_a_restart():
    trader = fitted().trader(PANEL)
    decisions = pickle.loads(pickle.dumps(trader)).explain()
    assert repr(decisions) == repr(trader.explain())
    assert decisions["S0"].target == max(decisions["S0"].q, key=decisions["S0"].q.get)


def test_symbols_keep_the_callers_own_keys():
    panel = dict(enumerate(PANEL.values()))
    trader = fitted(panel=panel).trader()
    assert list(trader.on_bar({1: 100.0, 0: 100.0})) == [0, 1, "2", "3"]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"close": {"S0": 1e4}}, "'S0'.* jumps"),
        ({"close": {"S0": -1.0}}, "above zero"),
        ({"close": {"S0": "high"}}, "numbers"),
        ({"close": {"XYZ": 100.0}}, "XYZ"),
        ({"close": 100.0}, "dict of closes"),
        ({"time": PANEL["S0"].index[5]}, "late"),
        ({"time": PANEL["S0"].index[219] + pd.Timedelta("1min")}, "spacing"),
        ({"position": {"S0": 250}}, "orders"),
        ({"allowed": "sideways"}, "allowed"),
    ],
)
def test_a_refused_bar_changes_nothing(change, problem):
    trader = fitted().trader(part(PANEL, stop=220))
    time, closes, _ = next(bars_of(part(PANEL, 220)))
    before = trader.snapshot()
    with pytest.raises((ValueError, TypeError), match=problem):
        trader.on_bar(**{"close": closes, "time": time} | change)
    assert trader.snapshot() == before


def test_a_policy_of_one_symbol_says_that_it_serves_no_panel():
    with pytest.raises(ValueError, match="a trader for each"):
        dq.Strategy().fit(PANEL["S0"]).trader(PANEL)


def test_a_snapshot_with_impossible_counts_never_reaches_the_core():
    strategy = fitted()
    snapshot = strategy.trader(PANEL).snapshot()
    snapshot["scores of momentum(1)"][0][0] = -5
    with pytest.raises(ValueError, match="impossible"):
        strategy.trader(snapshot=snapshot)
