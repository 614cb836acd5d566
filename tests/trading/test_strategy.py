import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from dynaq import simulate
from dynaq.market.terms import Terms
from support import daily, on_both_backends, with_opens

FREE = dq.Costs(bps=0)
COLUMNS = [f"x{i}" for i in range(1, 7)]
REVERTING = simulate.mean_reverting(1500, seed=1)


def unseen_sharpe(strategy, bars, train=2500):
    targets = strategy.fit(bars[:train]).targets(bars)[train:]
    return dq.backtest(bars[train:], targets, strategy.costs, strategy.fill).stats["sharpe"]


@pytest.mark.parametrize("learner", ["dyna", "dyna-q", "q"])
@pytest.mark.parametrize(("fill", "lag"), [("close", 0), ("next", 1)])
def test_a_planted_sign_is_learned_with_the_ledgers_timing(learner, fill, lag):
    bars = simulate.random_walk(500)
    bars["sign"] = np.sign(bars["close"].diff().shift(-1 - lag)).fillna(1)
    strategy = dq.Strategy(["sign"], costs=FREE, fill=fill, learner=learner).fit(bars[:250])
    assert (strategy.targets(bars) == bars["sign"]).all()


def test_a_signal_for_the_move_between_opens_is_learned():
    bars = with_opens(simulate.random_walk(500)["close"])
    bars["sign"] = np.sign(bars["open"].diff().shift(-2)).fillna(1)
    assert (dq.Strategy("sign", costs=FREE).fit(bars).targets(bars) == bars["sign"]).all()


def test_the_reward_is_the_ledgers_profit():
    terms = Terms(dq.Costs(10, 1, 0.01, 0.1, 0.02), "close", "units")
    closes, targets = np.array([100, 100.1, 103, 101]), np.array([5.0, -5, 0, 0])
    charges = terms.charge([0, 5, -5], targets[:3], closes[:3], 252)
    result = dq.backtest(daily(closes), targets, terms.costs, "close", "units")
    profit = result.equity.iloc[-1] - terms.cash
    assert (targets[:3] * terms.moves(closes) - charges).sum() == pytest.approx(profit)


def test_a_swing_smaller_than_its_costs_is_left_alone():
    closes = daily([100, 100.1] * 200)
    assert dq.Strategy(costs=FREE, fill="close").fit(closes).targets(closes).any()
    assert not dq.Strategy(costs=dq.Costs(10), fill="close").fit(closes).targets(closes).any()


@pytest.mark.parametrize("half_life", [3, 20])
def test_mean_reversion_comes_near_a_rule_that_knows_the_mean(half_life):
    ours, informed = [], []
    for seed in range(6):
        bars = simulate.mean_reverting(7500, half_life, seed=seed)
        ours.append(unseen_sharpe(dq.Strategy(costs=dq.Costs(10)), bars))
        z = bars["expected"][2500:] / bars["expected"].std()
        rule = np.sign(z).where(z.abs() > 0.8).mask(z.abs() < 0.3, 0).ffill().fillna(0)
        informed.append(dq.backtest(bars[2500:], rule, dq.Costs(10)).stats["sharpe"])
    assert np.mean(ours) > 0.9 * np.mean(informed)


@pytest.mark.parametrize(
    ("market", "useful"),
    [(simulate.useful_feature, ["x1"]), (simulate.agreeing_features, ["x1", "x2"])],
)
def test_only_useful_features_get_bins(market, useful):
    strategy = dq.Strategy(COLUMNS)
    assert unseen_sharpe(strategy, market(7500)) > 1
    assert list(strategy.policy.grid.used) == useful


def test_trends_are_followed():
    paths = (simulate.trending(7500, seed=seed) for seed in range(6))
    assert np.mean([unseen_sharpe(dq.Strategy(), bars) for bars in paths]) > 2


def test_an_effect_with_no_smooth_shape_is_found():
    hour = np.arange(6000) % 24
    moves = 0.004 * (-1) ** hour + np.random.default_rng(0).normal(0, 0.01, 6000)
    bars = daily(100 * np.exp(np.cumsum(moves))).to_frame().assign(hour=hour)
    assert unseen_sharpe(dq.Strategy("hour", costs=FREE), bars) > 4


def test_costs_cut_trades_and_risk_aversion_cuts_size():
    def targets(**options):
        return (
            dq.Strategy(positions=np.linspace(-1, 1, 5), **options)
            .fit(REVERTING)
            .targets(REVERTING)
        )

    trades = [(targets(costs=dq.Costs(bps)).diff() != 0).sum() for bps in (0, 10, 50)]
    sizes = [targets(risk_aversion=risk).abs().mean() for risk in (0, 50, 150)]
    assert trades[0] > trades[1] > trades[2]
    assert sizes[0] > sizes[1] > sizes[2]
    assert targets(aim="profit").abs().mean() > sizes[0]


def test_a_short_with_nothing_to_gain_is_closed():
    closes = simulate.random_walk(900)["close"]
    closes *= (0.9 * closes.iloc[0] / closes.iloc[-1]) ** np.linspace(0, 1, 900)  # a weak fall
    strategy = dq.Strategy().fit(closes)
    assert strategy.policy.table()["from -1"].tolist() == [0]


def test_spreads_through_zero_are_traded_in_units():
    spread = REVERTING["close"] - 100
    strategy = dq.Strategy(sizing="units").fit(spread[:1000])
    assert dq.backtest(spread, strategy.targets(spread), sizing="units").stats["sharpe"] > 1.5
    with pytest.raises(ValueError, match='sizing="units"'):
        dq.Strategy().fit(spread)


def test_targets_are_flat_until_warm_and_held_over_gaps():
    closes = daily(100 * 1.001 ** np.arange(200))
    strategy = dq.Strategy().fit(closes)
    closes.iloc[[5, 100]] = np.nan
    assert strategy.targets(closes).tolist() == [0] * 21 + [1] * 179


@pytest.mark.parametrize("learner", ["dyna", "dyna-q", "q"])
def test_flat_is_never_chosen_unless_it_is_a_position(learner):
    targets = dq.Strategy(positions=(-1, 1), learner=learner).fit(REVERTING).targets(REVERTING)
    assert set(targets[:19]) == {0}
    assert set(targets[20:]) == {-1, 1}


def test_an_unseen_state_keeps_the_position():
    bars = simulate.random_walk(300).assign(a=np.arange(300) % 2, b=np.arange(300) % 2)
    trader = dq.Strategy(["a", "b"], learner="q").fit(bars).trader()
    for position in (-1, 0, 1):
        assert trader.on_bar(100, position, features={"a": 0, "b": 1}) == position
        assert trader.explain().unseen


@pytest.mark.parametrize("reward", ["bar", "trade"])
def test_the_textbook_learner_finds_a_clean_cycle(reward):
    closes = daily(100 + 5 * np.sin(np.arange(900) * np.pi / 10))
    strategy = dq.Strategy(learner="q", reward=reward, planning_steps=2, fill="close")
    assert unseen_sharpe(strategy, closes, train=600) > 5


def test_dyna_q_is_q_learning_with_five_planning_steps():
    named, spelled, plain = (
        dq.Strategy(**options).fit(REVERTING[:200]).q
        for options in (
            {"learner": "dyna-q"},
            {"learner": "q", "planning_steps": 5},
            {"learner": "q"},
        )
    )
    assert named.tobytes() == spelled.tobytes() != plain.tobytes()


@pytest.mark.one_backend("compares the backends itself")
@pytest.mark.parametrize(
    "options", [{}, {"learner": "dyna-q"}, {"learner": "q", "reward": "trade", "risk_aversion": 3}]
)
def test_both_backends_learn_the_same_bits(options):
    first, second = on_both_backends(lambda: dq.Strategy(**options).fit(REVERTING[:600]).q)
    assert first.tobytes() == second.tobytes()


def own_feature(bars):
    return bars["close"] / bars["close"].rolling(30).median()


@settings(max_examples=15)
@given(
    st.sampled_from(["dyna", "q"]),
    st.sampled_from([None, [own_feature, "volume", "rsi(5)"]]),
    st.integers(301, 699),
    st.integers(0, 99),
)
def test_later_bars_never_change_an_earlier_decision(learner, features, cut, seed):
    bars = with_opens(simulate.mean_reverting(700, 3, seed=seed)["close"])
    other = with_opens(simulate.random_walk(700, 0.05, seed=seed + 1)["close"]) * 3
    changed = pd.concat([bars[:cut], other[cut:]])
    strategy = dq.Strategy(features, learner=learner)
    walks = [dq.walk_forward(strategy, b, train=300, test=150) for b in (bars, changed)]
    assert walks[0].targets[: cut - 300].equals(walks[1].targets[: cut - 300])
    assert walks[0].equity[: cut - 300].equals(walks[1].equity[: cut - 300])
    strategy.fit(bars[:300])
    assert strategy.targets(bars)[:cut].equals(strategy.targets(changed)[:cut])


@pytest.mark.parametrize(
    "peek",
    [
        lambda bars: bars["close"].shift(-1),
        lambda bars: bars["close"].shift(-1) > bars["close"],
        lambda bars: bars["close"].pct_change().shift(-1) > 0.028,
        lambda bars: bars["close"] / bars["close"].mean(),
        lambda bars: bars["close"].rank(pct=True),
        lambda bars: bars["close"].rolling(9, center=True, min_periods=1).mean(),
        lambda bars: bars["close"].rolling(20).mean().bfill(),
        lambda bars: bars["close"].groupby(bars.index.to_period("M")).transform("last"),
    ],
)
def test_a_function_that_looks_ahead_is_refused(peek):
    with pytest.raises(ValueError, match="looks ahead"):
        dq.Strategy([peek]).fit(REVERTING)


def test_a_failed_fit_leaves_the_strategy_as_it_was():
    strategy = dq.Strategy().fit(REVERTING)
    before = strategy.policy
    with pytest.raises(ValueError, match="too few bars"):
        strategy.fit(REVERTING[:40])
    assert strategy.policy is before


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"fill": "open"}, "fill"),
        ({"positions": (1,)}, "choice"),
        ({"positions": range(10**12)}, "at most"),
        ({"positions": (0, np.nan)}, "finite"),
        ({"risk_aversion": -1}, "risk_aversion"),
        ({"planning_steps": 5}, 'learner="q"'),
        ({"features": [lambda bars: bars["Close"]]}, "asked for 'Close'"),
        ({"features": ["nowhere"]}, "not among the columns"),
        ({"features": [lambda bars: bars["close"] * np.inf]}, "infinite"),
        ({"features": [f"rsi({n})" for n in range(2, 14)], "learner": "q"}, "limit"),
    ],
)
def test_bad_settings_are_refused(options, problem):
    with pytest.raises(ValueError, match=problem):
        dq.Strategy(**options).fit(REVERTING)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_feature_functions_and_need_no_fit(clone):
    strategy = clone(dq.Strategy([own_feature])).fit(REVERTING)
    assert clone(strategy).targets(REVERTING).equals(strategy.targets(REVERTING))


@pytest.mark.one_backend("a long series")
def test_windows_that_share_a_screening_trade_as_separate_fits_would():
    bars = simulate.mean_reverting(4500, half_life=20)
    result = dq.walk_forward(dq.Strategy(), bars, train=4200, test=20)
    assert result.strategy.q.tobytes() == dq.Strategy().fit(bars[:4480]).q.tobytes()
    assert len(result.strategy.influence()) > 0
