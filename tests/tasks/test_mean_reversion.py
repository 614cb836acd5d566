from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dynaq import MDP, evaluate, solve
from dynaq.cli import example_mean_reversion
from dynaq.control.task import reward
from dynaq.market.costs import Costs
from dynaq.research.backtest import backtest
from dynaq.tasks.autoregression import Autoregression
from dynaq.tasks.mean_reversion import MeanReversion
from support import on_both_backends

RITTER = MeanReversion.ritter()
SMALL = MeanReversion(
    mean=50, half_life=3, volatility=1, max_position=2, max_trade=1,
    costs=Costs(bps=10, per_order=0.02, impact=0.01), risk_aversion=0.1, gamma=0.95,
)  # fmt: skip
FINITE = replace(SMALL, horizon=6, closing_penalty=3, gamma=1)


def series(mean, persistence, shock, seed=0, n_bars=20_000):
    values = Autoregression(mean, persistence, shock).simulate(np.random.default_rng(seed), n_bars)
    return pd.Series(values[0], pd.bdate_range("1950", periods=n_bars))


def test_ritters_reward_by_hand():
    # Buy 3 lots, hold 4, and the price gains 0.5: 200 less 30 of spread and 90 of impact.
    profit = 200 - RITTER.charges(np.array(3), np.array(4), np.array(50.0))
    assert (profit, reward(profit, RITTER.risk_aversion)) == pytest.approx(
        (80, 80 - 0.00005 * 80**2)
    )
    assert RITTER.process.persistence == pytest.approx(1 - np.log(2) / 5)
    assert RITTER.quotes(np.array([0.01, 1.0])) == pytest.approx([50.5, 100])


def test_the_optimum_of_ritters_task():
    assert RITTER.evaluate(RITTER.solve(), 1_000_000)["sharpe"] == pytest.approx(3.74, abs=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_five_thousand_bars_reach_a_sharpe_ratio_of_three_and_a_half(seed):
    assert RITTER.evaluate(RITTER.fit(seed=seed, samples=5000), 300_000)["sharpe"] >= 3.5


def test_without_costs_the_policy_is_the_myopic_closed_form():
    task = MeanReversion(50, 1, 1.0, 10, 20, Costs(bps=0), risk_aversion=0.05)
    policy = task.solve()
    for price in (46, 49.2, 50, 50.4, 53):
        drift = (50 - price) / 2
        assert 3 + policy.trade(price, 3) == pytest.approx(drift / (0.05 * (1 + drift**2)), abs=0.7)


@pytest.mark.parametrize("task", [SMALL, FINITE])
def test_planning_matches_solving_the_whole_simulator(task):
    task = replace(task, tick=1)
    policy, (prices, market) = task.solve(), task._true_market()
    # By (price, lots held, trade, next price, next lots).
    price, held, trade, later, kept = np.ix_(prices, range(-2, 3), [-1, 0, 1], prices, range(-2, 3))
    odds = market.transitions[:, None, None, :, None] * (kept == (held + trade).clip(-2, 2))
    profits = kept * (later - price) - task.costs.of(trade, price)
    closing = task.closing_penalty * (kept**2 - held**2)  # paid as it changes, to the same total
    rewards = (odds * (profits - 0.05 * profits**2 - closing)).sum(axis=(3, 4)).reshape(-1, 3)
    allowed = np.resize(abs(held + trade) <= 2, rewards.shape)
    mdp = MDP(odds.reshape(*rewards.shape, -1), rewards, allowed=allowed)
    actions = (policy.actions - np.arange(5) + 1).reshape(*policy.actions.shape[:-2], -1)
    best = solve(mdp, task.gamma, task.horizon).values
    np.testing.assert_allclose(evaluate(mdp, actions, task.gamma, task.horizon), best, atol=1e-5)


@pytest.mark.one_backend("a long statistical test")
@pytest.mark.parametrize("task", [SMALL, FINITE])
@pytest.mark.parametrize(("learner", "samples"), [("q", 3e6), ("dyna-q", 1e6), ("dyna", 2e4)])
def test_every_learner_nears_the_optimum(task, learner, samples):
    learned, best = task.fit(learner, samples=samples, bins=20), task.solve()
    rewards = [task.evaluate(policy, 60_000)["reward"] for policy in (learned, best)]
    assert 0.9 < rewards[0] / rewards[1] < 1.02


@pytest.mark.parametrize("tick", [0.3, 2])
def test_no_learner_beats_the_exact_policy_on_a_coarse_tick(tick):
    task = replace(SMALL, tick=tick)
    learned, best = (task.evaluate(each, 100_000)["reward"] for each in (task.fit(), task.solve()))
    assert 0.97 < learned / best < 1.01


def test_a_closing_penalty_empties_the_inventory():
    task = replace(FINITE, closing_penalty=1000)
    path = task.simulate(task.solve(), 600)
    assert path["inventory"].abs().max() == 2
    assert not path["inventory"][5::6].any()


@pytest.mark.one_backend("thousands of sweeps")
def test_a_position_is_closed_only_if_its_risk_for_ever_outweighs_the_cost():
    # Holding n lots for ever costs 0.5 n^2 in risk. An order costs 1, and 0.5 more in risk.
    costs = Costs(bps=0, per_order=1)
    policy = MeanReversion(50, 20, 0.01, 2, 5, costs, risk_aversion=1, gamma=0.9999).solve()
    ever_trades = (policy.actions != np.arange(5)).any(axis=0)
    assert ever_trades.tolist() == [True, False, False, False, True]


def test_costs_above_any_edge_keep_the_policy_flat():
    task = replace(SMALL, costs=Costs(per_unit=20))
    assert task.evaluate(task.fit(samples=5000), 5000)["turnover"] == 0


@pytest.mark.one_backend("compares the backends itself")
@pytest.mark.parametrize("learner", ["dyna", "dyna-q", "q"])
def test_a_seed_gives_the_same_policy_on_both_backends(learner):
    ours, twins = on_both_backends(lambda: SMALL.fit(learner, seed=4, samples=3000))
    np.testing.assert_array_equal(ours.actions, twins.actions)
    assert not np.array_equal(ours.actions, SMALL.fit(learner, seed=5, samples=3000).actions)


@given(st.integers(1, 4), st.integers(1, 9), st.sampled_from(["dyna", "q"]), st.integers(0, 99))
def test_limits_hold_at_any_price(max_position, max_trade, learner, seed):
    task = replace(SMALL, mean=0, max_position=max_position, max_trade=max_trade)
    policy = task.fit(learner, seed, samples=200, bins=6)
    for price in (-1e9, -1, 0.3, 1e9):
        for held in range(-max_position, max_position + 1):
            trade = policy.trade(price, held)
            assert abs(trade) <= max_trade
            assert abs(held + trade) <= max_position


def test_wealth_agrees_with_the_ledger():
    task = replace(SMALL, lot=10, risk_aversion=0.01)
    policy = task.solve()
    path = task.simulate(policy, 500)
    closes = path["price"].set_axis(pd.bdate_range("2020", periods=500))
    result = backtest(closes, policy.targets(closes), task.costs, "close", "units", cash=1000)
    fees = task.costs.of(path["trade"] * 10, path["price"])
    expected = 1000 + path["wealth"].shift(fill_value=0) - fees
    np.testing.assert_allclose(result.equity, expected)


def test_targets_hold_through_a_missing_price():
    closes = pd.Series([np.nan, 40, np.nan, 40, 60], pd.bdate_range("2020", periods=5))
    assert SMALL.solve().targets(closes).tolist() == [0, 1, 1, 2, 1]


@pytest.mark.parametrize("log", [False, True])
def test_parameters_are_recovered_from_a_file(tmp_path, log):
    gaps = series(0, 0.5 ** (1 / 8), 0.02)
    (30 * np.exp(gaps) if log else 30 + gaps).to_csv(tmp_path / "p.csv", header=["close"])
    task = MeanReversion.from_prices(tmp_path / "p.csv", log=log, max_position=3)
    assert task.mean == pytest.approx(30, rel=0.01)
    assert (task.half_life, task.volatility) == pytest.approx((8, 0.02), rel=0.08)
    assert (task.max_position, task.periods_per_year) == (3, 252)


def test_a_spread_gets_its_hedge_ratio_and_pays_for_both_legs():
    leg = series(500, 1.0, 1.0, seed=1)
    other = 2 * leg + series(-3, 0.8, 0.5)
    task = MeanReversion.from_prices(other, leg[100:], costs=Costs(bps=1))
    assert task.hedge_ratio == pytest.approx(2, abs=0.002)
    assert task.volatility == pytest.approx(0.5, rel=0.03)
    assert (task.costs.bps, task.costs.per_unit) == pytest.approx((0, 4e-4 * leg.mean()), rel=0.01)
    assert MeanReversion.from_prices(other, leg, 2).mean == pytest.approx(-3, abs=0.1)


def test_prices_that_do_not_revert_are_not_taken_on_trust():
    with pytest.warns(UserWarning, match="random walk"):
        MeanReversion.from_prices(series(100, 1.0, 1.0, seed=1, n_bars=1000))
    for prices in (series(0, 1.01, 1.0, n_bars=500), series(5, 0.5, 0.0, n_bars=500)):
        with pytest.raises(ValueError, match="do not revert"):
            MeanReversion.from_prices(prices)


def test_bad_input_is_refused():
    policy = FINITE.solve()
    calls = {
        "half_life must be above zero": lambda: replace(SMALL, half_life=0),
        "gamma below 1": lambda: replace(SMALL, gamma=1),
        "end of a horizon": lambda: replace(SMALL, closing_penalty=1),
        "share of the price": lambda: replace(SMALL, log=True, volatility=5),
        "learner must be one of": lambda: SMALL.fit("sarsa"),
        "past the limit": lambda: replace(RITTER, horizon=5000).fit("q"),
        "give the step": lambda: policy.trade(50, 0),
        "price must be finite": lambda: policy.trade(np.nan, 0, 0),
        "in lots, must be at most 2": lambda: policy.trade(50, 200, 0),
        "another lot": lambda: SMALL.evaluate(policy),
        "at least 30 prices": lambda: MeanReversion.from_prices(series(0, 0.5, 1, n_bars=9)),
        "above zero": lambda: MeanReversion.from_prices(series(0, 0.5, 1, n_bars=99), log=True),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.one_backend("millions of learning steps")
def test_the_example_draws_its_pictures(tmp_path, capsys):
    example_mean_reversion.run(tmp_path, seed=0)
    assert "All-action Dyna" in capsys.readouterr().out
    assert [path.read_bytes()[1:4] for path in tmp_path.iterdir()] == [b"PNG"] * 3
