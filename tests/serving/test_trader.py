import copy
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from support import BACKENDS, using

BARS = dq.simulate.mean_reverting(700, half_life=3, seed=4)
CLOSES = BARS["close"].tolist()
EVERY_KIND = [
    "momentum(3)", "price_over_sma(7)", "price_over_ema(50)", "bollinger(9)", "rsi(5)",
    "volatility(6)", "macd(3, 8, 4)",
]  # fmt: skip


@pytest.fixture(scope="module")
def strategy():
    return dq.Strategy(EVERY_KIND).fit(BARS)


@pytest.mark.parametrize("learner", ["dyna", "q"])
def test_the_trader_equals_targets(learner):
    strategy = dq.Strategy(learner=learner).fit(BARS[:400])
    targets = list(map(strategy.trader().on_bar, CLOSES))
    assert targets == strategy.targets(BARS).tolist()
    assert set(targets) == {-1, 0, 1}


@settings(max_examples=15)
@given(st.integers(0, 699), st.permutations(BACKENDS))
def test_a_restart_on_either_backend_changes_nothing(strategy, cut, backends):
    with using(backends[0]):
        saved = json.dumps(strategy.trader(BARS[:cut]).snapshot(), allow_nan=False)
        unbroken = strategy.trader(BARS)
    with using(backends[1]):
        trader = strategy.trader(snapshot=json.loads(saved))
        targets = [trader.on_bar(close, time=time) for time, close in BARS["close"][cut:].items()]
    assert targets == strategy.targets(BARS)[cut:].tolist()
    assert trader.snapshot() == unbroken.snapshot()


@pytest.mark.parametrize("clone", [copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_its_own_way(strategy, clone):
    trader = strategy.trader(BARS[:100])
    twin = clone(trader)
    assert twin.snapshot() == trader.snapshot()
    twin.on_bar(100.0)
    assert (trader.n_bars, twin.n_bars) == (100, 101)


def test_refitting_the_strategy_does_not_change_a_running_trader():
    strategy = dq.Strategy().fit(BARS)
    trader, expected = strategy.trader(), strategy.targets(BARS).tolist()
    strategy.fit(dq.simulate.random_walk())
    assert list(map(copy.copy(trader).on_bar, CLOSES)) == expected


@pytest.mark.parametrize(("held", "level"), [(-1.7, -1), (-0.4, 0), (0.6, 1), (np.float32(1), 1)])
def test_the_position_held_snaps_to_a_level(strategy, held, level):
    trader = strategy.trader(BARS[:100])
    target = trader.on_bar(CLOSES[100], held)
    decision = trader.explain()
    assert decision.position == level
    assert decision.target == target == max(decision.q, key=decision.q.get)


def test_a_decision_is_explained(strategy):
    assert not strategy.trader().explain().warm
    decision = strategy.trader(BARS).explain()
    assert decision.features == {f.name: f(BARS).iloc[-1] for f in strategy.features}
    row = np.ravel_multi_index(*zip(*[(i - 1, n) for i, n in decision.bins.values()], strict=True))
    assert decision.visits == strategy.policy.table()["visits"].iloc[row]


@pytest.mark.parametrize("sizing", ["fraction", "units"])
def test_a_split_is_as_if_prices_had_always_been_adjusted(sizing):
    strategy = dq.Strategy(EVERY_KIND, sizing=sizing).fit(BARS)
    trader = strategy.trader(BARS[:303])
    trader.adjust(0.25)
    trader.warm_up(BARS[303:305] / 4)
    assert trader.snapshot()["memory"] == strategy.trader(BARS[:305] / 4).snapshot()["memory"]


@pytest.mark.parametrize(
    ("bar", "problem"),
    [
        ({"close": np.nan}, "finite"),
        ({"close": np.inf, "time": "2100"}, "finite"),
        ({"close": 0.0}, "above zero"),
        ({"close": "100"}, "real number"),
        ({"close": 100, "position": np.nan}, "position"),
        ({"close": 100, "time": BARS.index[99]}, "repeated"),
        ({"close": 100, "time": BARS.index[3]}, "late"),
        ({"close": 100, "time": 4_100_000_000}, "unit"),
        ({"close": 100, "time": "2100-01-01T00:00Z"}, "time zone"),
    ],
)
def test_a_refused_bar_changes_nothing(strategy, bar, problem):
    trader = strategy.trader(BARS[:100])
    before = trader.snapshot()
    with pytest.raises((ValueError, TypeError), match=problem):
        trader.on_bar(**bar)
    assert trader.snapshot() == before


def test_a_refused_history_changes_nothing(strategy):
    trader = strategy.trader()
    with pytest.raises(ValueError, match="above zero"):
        trader.warm_up(BARS["close"].mask(BARS.index == BARS.index[-1], -1))
    assert trader.snapshot() == strategy.trader().snapshot()


@pytest.mark.parametrize(
    "change", [{"held": 3}, {"bars": -1}, {"memory": [0.0]}, {"levels": [0, 1]}, {"version": 2}]
)
def test_a_bad_snapshot_is_refused(strategy, change):
    with pytest.raises(ValueError, match="snapshot"):
        strategy.trader(snapshot=strategy.trader().snapshot() | change)


def test_own_features_are_served_by_name(tmp_path):
    def gap(bars):
        return bars["close"] - bars["close"].rolling(50).mean()

    strategy = dq.Strategy([gap, "rsi(5)", "expected"]).fit(BARS)
    strategy.save(tmp_path / "policy.dynaq")
    loaded, rows = dq.load(tmp_path / "policy.dynaq"), BARS.assign(gap=gap)
    trader = loaded.trader()
    served = [trader.on_bar(row["close"], features=row) for row in rows.to_dict("records")]
    assert served == strategy.targets(BARS).tolist() == loaded.targets(rows).tolist()
    with pytest.raises(ValueError, match="'gap', 'expected'"):
        trader.on_bar(100.0)
    with pytest.raises(ValueError, match="infinite"):
        trader.on_bar(100.0, features={"gap": np.inf, "expected": 0})
    assert trader.n_bars == len(BARS)


def test_a_function_that_a_column_would_stand_in_for_is_not_saved(tmp_path):
    strategy = dq.Strategy({"expected": lambda bars: -bars["expected"]}).fit(BARS)
    with pytest.raises(ValueError, match="rename it"):
        strategy.save(tmp_path / "policy.dynaq")


def test_memory_stays_constant(strategy):
    trader = strategy.trader(BARS)
    tracemalloc.start()
    for close in CLOSES * 5:
        trader.on_bar(close)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 4000
