import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dynaq.tasks.autoregression import Autoregression
from dynaq.tasks.execution import Execution
from support import on_both_backends

EXAMPLE = Execution(
    shares=1_000_000, periods=60, lot=10_000, volatility=0.38, temporary_impact=2.5e-6,
    permanent_impact=2.5e-7, half_spread=0.0625, risk_aversion=1e-6,
)  # fmt: skip
SMALL = replace(EXAMPLE, periods=6, lot=100_000, half_life=2, risk_aversion=1e-7)


@st.composite
def orders(draw, most_lots=2000, most_periods=12):
    lot, periods = draw(st.sampled_from([1, 7, 100])), draw(st.integers(1, most_periods))
    shares = draw(st.integers(1, lot * most_lots))
    cap = draw(st.none() | st.integers(-(-shares // periods), shares))
    rates = 1 / shares, draw(st.sampled_from([0, 0.5, 3])) / shares, 0.01
    urgency = draw(st.sampled_from([0, 1e-3, 0.1, 1, 30])) / shares
    try:
        return Execution(shares, periods, lot, 1.0, *rates, urgency, max_trade=cap)
    except ValueError:
        assume(False)


def assert_feasible(task, trades):
    assert trades.dtype == np.int64
    assert trades.sum() == task.shares
    assert 0 <= trades.min() <= trades.max() <= task.cap
    assert np.count_nonzero(trades % task.lot) <= 1


def test_costs_by_hand():
    twap = Execution(20, 2, 1, 3.0, 0.5, 0.25, 0.125, risk_aversion=2).twap()
    # 10 shares at 0.125 + 5 twice; the first 10 lower the price of the rest by 2.5.
    assert (twap.expected_cost, twap.variance) == (2 * 51.25 + 25, 900)
    assert twap.objective == 127.5 + 1800
    assert twap.remaining.tolist() == [20, 10, 0]


def test_the_published_expected_cost():
    closed_form = replace(EXAMPLE, volatility=0.144**0.5).almgren_chriss()
    assert closed_form.expected_cost == pytest.approx(477_712.60, abs=0.005)


@pytest.mark.parametrize(
    ("change", "first_trade"),
    [
        ({"risk_aversion": 0}, 1e6 / 60),
        ({"risk_aversion": 1e-300}, 1e6 / 60),
        ({"risk_aversion": 1e12, "periods": 10_000}, 1e6),
        ({"temporary_impact": 0}, 1e6),
    ],
)
def test_the_closed_form_at_its_limits(change, first_trade):
    trades = replace(EXAMPLE, **change).almgren_chriss().trades
    assert (trades[0], trades.sum()) == pytest.approx((first_trade, 1e6))


def test_the_optimum_tends_to_the_closed_form_as_lots_shrink():
    best = EXAMPLE.almgren_chriss().objective
    lots = (100_000, 10_000, 1_000)
    gaps = [replace(EXAMPLE, lot=lot).solve().schedule().objective / best - 1 for lot in lots]
    assert 0 < gaps[2] < gaps[1] / 30 < gaps[0] / 900
    assert gaps[2] < 2e-5


@given(orders(most_lots=6, most_periods=4))
def test_the_optimum_is_the_best_of_all_schedules(task):
    lots, odd = divmod(task.shares, task.lot)
    schedules = [
        np.array(split) * task.lot + odd * (np.arange(task.periods) == place)
        for split in itertools.product(range(lots + 1), repeat=task.periods)
        if sum(split) == lots
        for place in range(task.periods)
    ]
    best = min(task.priced(trades).objective for trades in schedules if trades.max() <= task.cap)
    assert task.solve().schedule().objective == pytest.approx(best, rel=1e-12)


def test_the_example_is_learned_exactly():
    learned, exact = EXAMPLE.fit(seed=0).schedule(), EXAMPLE.solve().schedule()
    assert learned.objective == pytest.approx(exact.objective, rel=1e-12)


@given(orders(most_lots=900))
def test_learned_schedules_are_feasible_and_within_half_a_percent(task):
    learned, exact = task.fit().schedule(), task.solve().schedule()
    for schedule in (learned, exact, task.twap()):
        assert_feasible(task, schedule.trades)
    assert 1 - 1e-12 <= learned.objective / exact.objective <= 1.005


@pytest.mark.parametrize("risk_aversion", [0, 1e-8, 1e-6, 1e-4, 1e-2])
def test_a_million_lots_come_within_half_a_percent_of_the_closed_form(risk_aversion):
    task = replace(EXAMPLE, lot=1, risk_aversion=risk_aversion)
    assert task.fit().schedule().objective <= 1.005 * task.almgren_chriss().objective


def test_slices_smaller_than_a_share():
    task = Execution(2, 5, temporary_impact=0.1)
    for schedule in (task.twap(), task.fit().schedule()):
        assert sorted(schedule.trades) == [0, 0, 0, 1, 1]


@given(orders(), st.data())
def test_any_partial_fill_still_finishes_on_time_within_the_cap(task, data):
    policy, first = task.fit(), data.draw(st.integers(0, task.periods - 1))
    left = data.draw(st.integers(0, min(task.shares, (task.periods - first) * task.cap)))
    in_lots, trades = task.can_finish(left, task.periods - first), []
    for period in range(first, task.periods):
        trades.append(policy.trade(period, left))
        assert 0 <= trades[-1] <= min(left, task.cap)
        left -= trades[-1]
    assert left == 0
    assert not in_lots or np.count_nonzero(np.array(trades) % task.lot) <= 1


def test_after_a_missed_fill_the_policy_is_the_optimum_of_what_is_left():
    rest = replace(EXAMPLE, shares=730_000, periods=20)
    assert EXAMPLE.fit().trade(40, 730_000) == rest.solve().schedule().trades[0]


@pytest.mark.parametrize(
    "change",
    [{"half_life": 5}, {"half_life": 40, "side": "buy", "risk_aversion": 1e-8},
     {"half_life": 2, "max_trade": 30_000}],
)  # fmt: skip
def test_a_reverting_price_yields_nine_tenths_of_the_best_gain(change):
    task = replace(EXAMPLE, **change)
    fixed = replace(task, half_life=None).solve().schedule().objective
    learned, exact = (task.evaluate(policy, 4000) for policy in (task.fit(seed=1), task.solve()))
    assert fixed - exact.objective > 10 * exact.standard_error
    assert 0.9 <= (fixed - learned.objective) / (fixed - exact.objective) <= 1.01


@pytest.mark.parametrize(("side", "sign"), [("sell", 1), ("buy", -1)])
def test_the_middle_of_three_periods_has_a_closed_form(side, sign):
    # n now and x - n last cost eta (n^2 + (x - n)^2), and waiting loses half the gap on x - n.
    task = Execution(120, 3, 1, 1.0, temporary_impact=0.01, side=side, half_life=1)
    for policy, gap in itertools.product((task.solve(), task.fit()), (-2.0, 0.0, 1.2)):
        assert policy.trade(1, 100, gap) == pytest.approx(50 + sign * 0.5 * gap / 0.04, abs=1)


def test_evaluate_agrees_with_cash_counted_trade_by_trade():
    policy, prices = SMALL.fit(), SMALL.simulate(100_000, seed=5)[:, :-1]
    trades = policy.trades_along(prices)
    pushed = SMALL.permanent_impact * (trades.cumsum(axis=1) - trades)
    received = prices - pushed - SMALL.half_spread - SMALL.temporary_impact * trades
    shortfalls = -(trades * received).sum(axis=1)
    margin = 4 * shortfalls.std() / len(shortfalls) ** 0.5
    assert SMALL.evaluate(policy).expected_cost == pytest.approx(shortfalls.mean(), abs=margin)


@pytest.mark.one_backend("a long statistical test")
@pytest.mark.parametrize("learner", ["q", "dyna-q"])
@pytest.mark.parametrize(
    "change", [{}, {"lot": 1, "risk_aversion": 0}, {"shares": 1_003_500, "max_trade": 130_000}]
)
def test_learning_by_trial_nears_the_optimum(learner, change):
    task = replace(EXAMPLE, periods=10, **change)
    learned = task.fit(learner=learner).schedule()
    assert_feasible(task, learned.trades)
    assert learned.objective <= 1.02 * task.fit().schedule().objective


@pytest.mark.one_backend("a long statistical test")
@pytest.mark.parametrize(("learner", "side"), [("q", "sell"), ("dyna-q", "buy")])
def test_learning_by_trial_gains_from_a_signal(learner, side):
    task = replace(SMALL, side=side, temporary_impact=1e-6)
    fixed = replace(task, half_life=None).solve().schedule().objective
    learned, exact = (task.evaluate(p, 20_000) for p in (task.fit(learner=learner), task.solve()))
    assert (fixed - learned.objective) / (fixed - exact.objective) > 0.5


@pytest.mark.one_backend("compares the backends itself")
@pytest.mark.parametrize("learner", ["dyna", "dyna-q", "q"])
def test_a_seed_gives_the_same_policy_on_both_backends(learner):
    task = replace(SMALL, periods=3, lot=500_000)
    ours, twins = on_both_backends(lambda: task.fit(seed=3, learner=learner))
    assert ours.adapts
    np.testing.assert_array_equal(ours.actions, twins.actions)


@pytest.mark.parametrize("half_life", [0.5, 5, 200])
def test_the_chain_keeps_the_mean_and_variance_of_the_process(half_life):
    process = Autoregression.with_half_life(3.0, half_life, 0.5)
    levels = 3 + np.linspace(-7, 7, 201) * process.deviation
    odds, centres = (
        process.transitions(levels)[80:120],
        3 + process.persistence * (levels[80:120] - 3),
    )
    np.testing.assert_allclose(odds @ levels, centres, atol=1e-5)
    np.testing.assert_allclose(odds @ levels**2 - centres**2, 0.25, rtol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_trade": 16_000}, "cannot be traded in 60 periods.*raise max_trade"),
        ({"max_trade": 19_999}, "in lots of 10,000"),
        ({"shares": 0}, "shares must be at least 1"),
        ({"shares": 10.5}, "whole number"),
        ({"periods": 10**9}, "periods must be at most"),
        ({"volatility": np.nan}, "volatility must be finite"),
        ({"temporary_impact": -1}, "temporary_impact must be at least 0"),
        ({"side": "short"}, "side must be one of"),
        ({"half_life": 5, "volatility": 0}, "needs a volatility"),
    ],
)
def test_impossible_orders_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        replace(EXAMPLE, **change)


def test_bad_calls_are_refused():
    policy = replace(EXAMPLE, max_trade=20_000).fit()
    calls = {
        "period must be at most 59": lambda: policy.trade(60, 0),
        "remaining must be at most": lambda: policy.trade(0, 1_000_001),
        "signal must be finite": lambda: policy.trade(0, 10, np.nan),
        "break that cap": lambda: policy.trade(59, 20_001),
        "one for each period": lambda: policy.schedule([0.0]),
        "other shares": lambda: SMALL.evaluate(policy),
        "learner must be one of": lambda: EXAMPLE.fit(learner="sarsa"),
        "past the limit": lambda: replace(EXAMPLE, lot=1, periods=900, risk_aversion=0).fit(
            learner="q"
        ),
        "pass bars too": lambda: EXAMPLE.fit(signal="x"),
        "too many for the exact": replace(EXAMPLE, lot=1).solve,
        "fewer, longer periods": replace(EXAMPLE, lot=1, periods=5000, risk_aversion=0).fit,
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(("lots", "periods"), [(660, 60), (654, 60), (1320, 120)])
def test_an_even_pace_just_past_a_whole_block_is_learned(lots, periods):
    task = Execution(lots * 1000, periods, 1000, temporary_impact=2.5e-6)
    assert task.fit().schedule().objective <= 1.005 * task.twap().objective
