"""One policy across many symbols."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import dynaq as dq
from dynaq import simulate
from support import closes_of, daily, on_both_backends, ragged

LONG = pytest.mark.one_backend("a long statistical test")
STRONG = simulate.shared_effect("reversal", 600, 5, strength=0.4)
FEW = ["price_over_ema(5)", "momentum(20)"]


@LONG
@pytest.mark.parametrize("effect", ["trend", "reversal", "cross-section"])
def test_a_faint_effect_is_found_across_the_panel_and_not_on_one_symbol(effect):
    strategy = dq.Strategy(costs=dq.Costs(2))
    panels = [simulate.shared_effect(effect, seed=seed) for seed in range(6)]
    assert sum(dq.walk_forward(strategy, panel).verdict == "edge" for panel in panels) >= 5
    alone = [dq.walk_forward(strategy, bars).verdict for bars in list(panels[0].values())[:15]]
    assert alone.count("edge") <= 3


@LONG
@pytest.mark.parametrize("correlation", [0.1, 0.9])
def test_correlated_walks_have_no_edge(correlation):
    panels = (simulate.correlated_walks(1500, 15, correlation, seed=seed) for seed in range(30))
    assert sum(dq.walk_forward(dq.Strategy(), panel).verdict == "edge" for panel in panels) <= 1


@LONG
@pytest.mark.parametrize("memory", [5, 300])
def test_the_test_of_alpha_keeps_its_size_for_quick_and_slow_contrarians(memory):
    p_values = []
    for seed in range(400):
        closes = closes_of(
            simulate.correlated_walks(700, 3, 0.8, 0.001, False, late_listings=0, seed=seed)
        )
        level = np.log(closes).sub(0.001 * np.arange(700), axis=0)
        targets = (level < level.ewm(span=memory).mean()) / 3
        p_values.append(dq.backtest(closes, targets, dq.Costs(0)).p_value)
    assert 0.02 < np.mean(np.array(p_values) < 0.05) < 0.1  # a hindsight beta alone passes 14%


@LONG
def test_copies_of_one_symbol_are_no_more_evidence_than_it_is():
    walks = (simulate.random_walk(1500, seed=seed)["close"] for seed in range(30))
    fits = (dq.Strategy(costs=dq.Costs(0)).fit(dict.fromkeys(range(30), walk)) for walk in walks)
    assert sum(len(strategy.influence()) > 0 for strategy in fits) <= 5


def test_sizing_by_risk_alone_is_no_edge():
    panel = simulate.correlated_walks(600, 4, drift=0.002)
    result = dq.walk_forward(dq.Strategy("rsi(14)"), panel)
    assert result.stats["total_return"] > 0.2
    assert (result.verdict, result.p_value) == ("no edge", 1)
    assert result.equity.equals(result.benchmark.equity)


def test_a_feature_earns_its_place_only_after_costs():
    used = [dq.Strategy(FEW, costs=dq.Costs(bps)).fit(STRONG).influence() for bps in (1, 200)]
    assert used[0]["price_over_ema(5)"] < 0
    assert (used[0] < 0).all()
    assert used[1].empty


def test_a_dear_symbol_is_traded_less_and_does_not_hide_the_edge_in_the_others():
    costs = dq.Costs(bps=dict.fromkeys(STRONG, 0.5) | {"S01": 100})
    strategy = dq.Strategy(FEW, costs=costs, sizing="units").fit(STRONG)
    turnover = strategy.targets(STRONG).diff().abs().sum()
    assert turnover["S01"] < turnover.drop("S01").min() / 3


def test_a_crash_in_training_does_not_turn_the_book_short():
    panel = simulate.correlated_walks(400, 4, correlation=0.8, drift=-0.001, late_listings=0)
    last = [dq.Strategy("rsi(14)", drift=d).fit(panel).targets(panel) for d in ("learn", "none")]
    assert (last[0].iloc[-1] > 0).all()
    assert not last[1].any().any()


def test_without_drift_one_rising_symbol_is_not_held():
    closes = simulate.random_walk(600, drift=0.001)["close"]
    assert dq.Strategy().fit(closes).targets(closes).iloc[-1] == 1
    assert not dq.Strategy(drift="none").fit(closes).targets(closes).any()


def test_an_own_feature_counts_whatever_its_units_on_each_symbol():
    panel = {n: simulate.useful_feature(600, 0.004, seed=n) for n in range(4)}
    rescaled = {n: bars.assign(x1=bars["x1"] * 1024.0**n) for n, bars in panel.items()}
    strategy = dq.Strategy("rsi(14)", extra_features=["x1", "x2"])
    assert strategy.fit(panel).influence().index[0].startswith("x1")
    assert strategy.targets(panel).equals(strategy.fit(rescaled).targets(rescaled))


def test_extra_features_join_the_defaults():
    plain, more = dq.Strategy(), dq.Strategy(extra_features=["x1", "rsi(14)"])
    assert [f.name for f in more.features] == [*(f.name for f in plain.features), "x1"]


def test_it_trades_symbols_that_it_never_saw():
    others = simulate.shared_effect("reversal", 400, 3, strength=0.4, seed=9)
    others = {f"new {name}": bars * 50 for name, bars in others.items()}
    for learned_from in (STRONG, STRONG["S01"]):
        targets = dq.Strategy(FEW).fit(learned_from).targets(others)
        assert dq.backtest(others, targets).stats["sharpe"] > 2


def test_the_result_is_the_ledgers_for_its_targets():
    panel = ragged(STRONG)
    result = dq.walk_forward(dq.Strategy(FEW), panel, 200, 200)
    tested = {symbol: bars[result.targets.index[0] :] for symbol, bars in panel.items()}
    assert result.equity.equals(dq.backtest(tested, result.targets).equity)
    assert result.by_symbol["profit"].sum() == pytest.approx(result.equity.iloc[-1] - 100_000)
    assert not result.targets["S02"][: panel["S02"].index[19]].any()
    assert not result.targets["S03"][panel["S03"].index[-1] :][6:].any()


def test_a_table_of_closes_is_a_dict_of_them_and_one_symbol_is_a_panel_of_one():
    closes = closes_of(ragged(STRONG)).rename(columns={"S01": "LOW", "S02": "OPEN"})
    table, parts = (dq.walk_forward(dq.Strategy(FEW), d, 300, 300) for d in (closes, dict(closes)))
    assert table.targets.equals(parts.targets)
    for sizing in (dq.Risk(), "fraction"):
        strategy, bars = dq.Strategy(FEW, sizing=sizing), STRONG["S01"]
        one, alone = (dq.walk_forward(strategy, d, 300, 300) for d in ({"A": bars}, bars))
        assert one.equity.equals(alone.equity)


STRATEGIES = st.sampled_from(
    [
        dq.Strategy(FEW, sizing=dq.Risk(0.2, 2, 0.8, 0.1)),
        dq.Strategy(
            FEW, sizing="fraction", extra_features=["volume", "rank(rsi(5))"], fill="close"
        ),
    ]
)
FORECASTERS = st.builds(lambda: dq.ForecastStrategy(features=FEW))  # --parity has no scikit-learn


@settings(max_examples=8)
@given(STRATEGIES | FORECASTERS, st.integers(160, 380), st.integers(0, 99), st.booleans())
def test_no_later_bar_of_any_symbol_changes_an_earlier_target(strategy, cut, seed, vanish):
    panel, other = (
        ragged(simulate.shared_effect("reversal", 400, 4, 0.7, seed=seed + i), seed + i)
        for i in (0, 1)
    )
    time = closes_of(panel).index[cut]
    changed = {
        symbol: pd.concat([bars[bars.index < time], other[symbol][time:] * 3])
        for symbol, bars in panel.items()
    }
    if vanish:
        changed["S04"] = changed["S04"][changed["S04"].index < time]
    first, second = (dq.walk_forward(strategy, p, 150, 100).targets for p in (panel, changed))
    assert first[: cut - 150].equals(second[: cut - 150])
    assume(first[: cut - 150].any().any())


@pytest.mark.one_backend("it compares the backends itself")
def test_both_backends_give_the_same_targets():
    ours, twins = on_both_backends(lambda: dq.walk_forward(dq.Strategy(), ragged(STRONG), 300, 150))
    assert ours.targets.equals(twins.targets)
    assert ours.strategy.q.tobytes() == twins.strategy.q.tobytes()


@pytest.mark.parametrize("learner", ["dyna", "q"])
def test_a_pooled_strategy_is_saved_whole(tmp_path, learner):
    panel = dict(list(STRONG.items())[:2])
    costs = dq.Costs({"S01": 1, "S02": 2})
    options = {"costs": costs, "learner": learner, "bins": 3, "sizing": dq.Risk(0.2, 3)}
    strategy = dq.Strategy(["price_over_ema(5)", "rank(expected)"], **options).fit(panel)
    strategy.save(tmp_path / "p.dynaq")
    copies = (
        dq.load(tmp_path / "p.dynaq"),
        pickle.loads(pickle.dumps(strategy)),
        copy.copy(strategy),
    )
    for twin in copies:
        assert twin.targets(panel).equals(strategy.targets(panel))
        assert (twin.training.symbols, twin.costs) == (("S01", "S02"), costs)


@pytest.mark.one_backend("Q-learning's passes take the twin many seconds")
def test_every_learner_and_forecaster_pools():
    panel = simulate.shared_effect("reversal", 600, 5, strength=0.35)
    table = dq.compare(
        panel, ["dyna", "q", "linear"], 300, 300, features="expected", fill="close"
    ).table
    assert table["verdict"].tolist() == ["edge"] * 3
    assert table.loc["linear", "correlation_out"] > 0.15


def test_daily_bars_join_on_their_local_dates():
    closes = closes_of(STRONG)[["S01", "S02"]]
    zoned = {
        "S01": closes["S01"].tz_localize("America/New_York"),
        "S02": closes["S02"].tz_localize("Europe/London"),
    }
    assert dq.optimize_portfolio(zoned).equity.equals(dq.optimize_portfolio(closes).equity)
    strategy = dq.Strategy(FEW).fit(closes)
    assert strategy.targets(zoned).equals(strategy.targets(closes))


def test_one_symbols_fields_are_never_taken_for_assets():
    bars = STRONG["S01"][["close"]].rename(columns={"close": "Last"}).assign(volume=np.arange(600))
    assert isinstance(dq.walk_forward(dq.Strategy(FEW), bars).targets, pd.Series)
    assert len(dq.sweep(bars, features=FEW, workers=1)) == 1
    with pytest.raises(ValueError, match="fields of one symbol"):
        dq.optimize_portfolio(bars)


HOURS = pd.Series(np.linspace(1, 2, 600), pd.date_range("2000-01-03", periods=600, freq="h"))


@pytest.mark.parametrize(
    ("other", "features", "problem"),
    [
        (STRONG["S02"][::5], FEW, "mixed spacings: 1 days for 'A', and 7 days for 'B'"),
        (HOURS, FEW, "mixed spacings"),
        (daily(np.linspace(1, 2, 600)), FEW, "no date or time in common"),
        (STRONG["S02"][["close"]], "expected", "B: the feature 'expected' is not among"),
        (STRONG["S02"] - 1000, FEW, "the price of 'B' is -"),
        (STRONG["S02"][::-1], FEW, "B: bars must be in ascending"),
    ],
)
def test_a_symbol_that_does_not_fit_is_named(other, features, problem):
    with pytest.raises(ValueError, match=problem):
        dq.walk_forward(dq.Strategy(features), {"A": STRONG["S01"], "B": other})


def test_a_symbol_with_too_little_to_go_on_is_left_out_by_name():
    blank = STRONG["S03"].assign(expected=np.nan)
    panel = {
        "A": STRONG["S01"],
        "B": STRONG["S02"][-10:],
        "C": blank,
        "D": STRONG["S04"].assign(close=5.0),
    }
    with pytest.warns(
        UserWarning, match="'B' are too few|'C' had no value|'D' never move"
    ) as warned:
        targets = dq.walk_forward(dq.Strategy("expected"), panel).targets
    assert len(warned) == 3
    assert targets.any().tolist() == [True, False, False, False]


@pytest.mark.parametrize("sizing", ["fraction", dq.Risk()])
def test_a_session_keeps_the_strategy_flat_outside_its_hours(sizing):
    bars = simulate.mean_reverting(3000, half_life=3)
    bars.index = pd.date_range("2024-01-01", periods=3000, freq="h")
    features = [*FEW, dq.features.time_of_day]
    result = dq.walk_forward(dq.Strategy(features, sizing=sizing, session=("09:00", "18:00")), bars)
    assert set(result.targets[result.targets != 0].index.hour) == set(range(9, 16))
    assert result.trades["time"].dt.hour.agg(["min", "max"]).tolist() == [10, 17]


@pytest.mark.parametrize("sizing", ["fraction", dq.Risk()])
def test_a_drift_too_small_for_a_round_trip_each_session_is_left_alone(sizing):
    bars = simulate.random_walk(1500, volatility=0.001, drift=0.0001)
    bars.index = pd.date_range("2024-01-01", periods=1500, freq="h")
    held = [
        dq.Strategy("rsi(14)", costs=dq.Costs(3), sizing=sizing, session=session).fit(bars)
        for session in (None, ("09:00", "14:00"))
    ]
    assert [strategy.targets(bars).any() for strategy in held] == [True, False]


def test_what_one_daily_series_cannot_have_is_refused():
    bars = STRONG["S01"]
    with pytest.raises(ValueError, match="needs a panel of several"):
        dq.Strategy("rank(rsi(5))").fit(bars)
    with pytest.raises(ValueError, match="a session needs intraday bars"):
        dq.backtest(bars, np.ones(len(bars)), session=("09:30", "16:00"))
