import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from dynaq import simulate
from support import with_opens

FIRST, SECOND = (leg["close"] for leg in simulate.cointegrated_pair(1200, half_life=3))


def test_a_cointegrated_pair_is_found_and_both_legs_pay():
    result = dq.walk_forward(dq.Strategy(), dq.Pair(FIRST.rename("A"), SECOND.rename("B")))
    assert result.verdict == "edge"
    assert list(result.targets) == ["A", "B"]
    trades = result.trades
    np.testing.assert_allclose(trades["cost"], 5e-4 * (trades["units"] * trades["price"]).abs())
    paid = result.by_symbol["costs_paid"]
    assert paid["A"] == pytest.approx(paid["B"], rel=0.1)


def test_the_ratio_is_fitted_to_each_windows_training_bars():
    result = dq.walk_forward(dq.Strategy(), dq.Pair(FIRST, SECOND), 600, 300)
    for fold, start in enumerate((600, 900)):
        ratio = np.polyfit(SECOND[:start], FIRST[:start], 1)[0]
        assert result.folds["hedge_ratio"][fold] == pytest.approx(ratio)
        held = result.targets[start - 600 : start - 300]
        np.testing.assert_allclose(held["second"], -ratio * held["first"])


def test_units_of_a_given_spread_earn_what_the_spread_does():
    strategy = dq.Strategy(sizing="units", costs=dq.Costs(0))
    result = dq.walk_forward(strategy, dq.Pair(FIRST - 150, SECOND, hedge_ratio=1.5), 600)
    assert result.targets["first"].abs().max() == 1
    spread = (FIRST - 150 - 1.5 * SECOND)[600:]
    alone = dq.backtest(spread, result.targets["first"], dq.Costs(0), sizing="units")
    np.testing.assert_allclose(result.equity, alone.equity)


def test_costs_on_the_legs_value_rule_out_a_spread_too_narrow_for_them():
    narrow = dq.Pair(1.5 * SECOND + (FIRST - 1.5 * SECOND) / 50, SECOND, hedge_ratio=1.5)
    assert dq.walk_forward(dq.Strategy(costs=dq.Costs(0)), narrow).verdict == "edge"
    assert dq.walk_forward(dq.Strategy(), narrow).stats["n_trades"] == 0


def test_a_pair_can_be_sized_by_risk():
    risk = dq.Risk(0.05, max_leverage=20)
    result = dq.walk_forward(dq.Strategy(sizing=risk), dq.Pair(with_opens(FIRST), SECOND))
    assert result.stats["volatility"] == pytest.approx(0.05, rel=0.25)
    assert (result.targets.prod(axis=1) <= 0).all()


@pytest.mark.one_backend("a long statistical test")
def test_unrelated_walks_have_no_edge():
    pairs = (dq.Pair(*(simulate.random_walk(seed=s + i) for i in (0, 99))) for s in range(40))
    assert sum(dq.walk_forward(dq.Strategy(), pair).verdict == "edge" for pair in pairs) <= 2


@settings(max_examples=5)
@given(st.integers(310, 590), st.sampled_from([None, dq.Risk()]))
def test_later_bars_never_change_an_earlier_target(cut, sizing):
    changed = pd.concat([SECOND[:cut], SECOND[cut:600] * 2])
    first, second = (
        dq.walk_forward(dq.Strategy(sizing=sizing), dq.Pair(FIRST[:600], leg), 300, 150).targets
        for leg in (SECOND, changed)
    )
    assert first[: cut - 300].equals(second[: cut - 300])


def test_a_saved_pair_keeps_its_ratio(tmp_path):
    strategy = dq.Strategy().fit(dq.Pair(FIRST[:600], SECOND[:600]))
    strategy.save(tmp_path / "pair.dynaq")
    loaded, pair = dq.load(tmp_path / "pair.dynaq"), dq.Pair(FIRST, SECOND)
    assert loaded.hedge_ratio == pytest.approx(np.polyfit(SECOND[:600], FIRST[:600], 1)[0])
    assert loaded.targets(pair).equals(strategy.targets(pair))
    with pytest.raises(ValueError, match="only a Pair"):
        loaded.targets(FIRST)


def test_legs_with_no_common_times_are_refused():
    with pytest.raises(ValueError, match="0 times in common"):
        dq.Pair(FIRST[:600], SECOND[600:])


def test_a_pairs_result_pickles_and_a_pair_can_be_swept():
    pair = dq.Pair(FIRST[:700], SECOND[:700])
    result = pickle.loads(pickle.dumps(dq.walk_forward(dq.Strategy(), pair, 400, 300)))
    row = dq.sweep(pair, train=400, test=300, workers=1).iloc[0]
    assert (row["sharpe"], row["p_value"]) == (result.stats["sharpe"], result.p_value)
