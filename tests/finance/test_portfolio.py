import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from dynaq.cli import main
from dynaq.finance import portfolio
from dynaq.finance.portfolio import Portfolio


def closes_of(n_assets=3, n_bars=250, seed=0, drift=5e-4):
    rng = np.random.default_rng(seed)
    moves = rng.normal(drift, rng.uniform(0.005, 0.03, n_assets), (n_bars, n_assets))
    times = pd.bdate_range("2020-01-01", periods=n_bars, name="date")
    return pd.DataFrame(50 * np.exp(moves.cumsum(axis=0)), times).add_prefix("S")


def sharpe_of(closes, weights):
    returns = (closes / closes.iloc[0] @ np.transpose(weights)).pct_change()
    return returns.mean() / returns.std() * 252**0.5


def hourly_with_one_zone(closes):
    hourly = closes.set_axis(pd.date_range("2020-01-01", periods=len(closes), freq="h"))
    return {"a": hourly["S0"], "b": hourly["S1"].tz_localize("UTC")}


def test_it_is_bought_once_and_gaps_keep_the_last_close():
    closes = pd.DataFrame({"A": [10, 20, 10, 10], "B": [5, np.nan, 5, 10]}, closes_of().index[:4])
    held = Portfolio(closes, {"B": 0.25, "A": 0.75}, cash=100)
    assert held.equity.tolist() == [100, 175, 100, 125]
    assert held.stats["total_return"] == 0.25
    assert held.stats["mean_return"] == pytest.approx((0.75 - 75 / 175 + 0.25) / 3)
    assert held.stats["max_drawdown"] == pytest.approx(-75 / 175)


def test_it_agrees_with_the_ledger():
    closes, weights = closes_of(), np.array([0.5, 0.2, 0.3])
    units = closes * 0 + weights * 100_000 / closes.iloc[0]
    ledger = dq.backtest(closes, units, dq.Costs(0), fill="close", sizing="units")
    np.testing.assert_allclose(Portfolio(closes, weights).equity, ledger.equity)


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([-0.02, -2e-3, 0, 1e-3]))
def test_no_random_weights_do_better(seed, n_assets, drift):
    closes = closes_of(n_assets, seed=seed, drift=drift)
    best = dq.optimize_portfolio(closes)
    rivals = np.random.default_rng(seed).dirichlet(np.full(n_assets, 0.4), 500)
    assert best.weights.min() >= 0
    assert best.weights.sum() == pytest.approx(1)
    assert best.stats["sharpe"] == pytest.approx(sharpe_of(closes, best.weights))
    assert best.stats["sharpe"] >= sharpe_of(closes, rivals).max() - 1e-6


def test_tiny_moves_of_many_assets_give_the_tangency_weights():
    """Weights hardly drift then, so Markowitz's closed form holds."""
    rng = np.random.default_rng(0)
    returns = rng.normal(2e-7, 1e-6, (4000, 40)) * rng.uniform(1, 2, 40)
    times = pd.date_range("2020-01-01", periods=4001, freq="min")
    closes = pd.DataFrame(np.vstack([np.ones(40), 1 + returns]).cumprod(axis=0), times)
    tangency = np.linalg.solve(np.cov(returns.T), returns.mean(axis=0))
    weights = dq.optimize_portfolio(closes).weights
    np.testing.assert_allclose(weights, tangency / tangency.sum(), atol=1e-4)


def test_no_small_purchase_or_sale_improves_a_broad_portfolio():
    closes = closes_of(300, 1000)
    best = dq.optimize_portfolio(closes)
    assert 100 < np.count_nonzero(best.weights) < 300
    nudged = best.weights.to_numpy() + np.vstack([np.eye(300), -np.eye(300)]) * 1e-5
    assert sharpe_of(closes, nudged.clip(0)).max() <= best.stats["sharpe"] + 1e-9


def test_assets_that_outnumber_the_bars_enough_to_hedge_all_risk_are_refused():
    with pytest.raises(ValueError, match=r"never varies.*more bars or fewer assets"):
        dq.optimize_portfolio(closes_of(40, 10))


def test_it_weighs_learned_strategies_and_skips_an_idle_one():
    markets = {seed: dq.simulate.mean_reverting(900, 2, seed=seed) for seed in (1, 2)}
    results = {seed: dq.walk_forward(dq.Strategy(), bars) for seed, bars in markets.items()}
    idle = results[1].equity * 0 + 100
    best = dq.optimize_portfolio(results | {"idle": idle})
    assert best.weights["idle"] == 0
    assert best.stats["sharpe"] > max(result.stats["sharpe"] for result in results.values())


def test_no_close_is_invented_before_a_listing():
    closes = closes_of()
    closes.iloc[:100, 1] = np.nan
    with pytest.warns(UserWarning, match="only 2020-05-20 to .* of 'S1'"):
        best = dq.optimize_portfolio(closes)
    assert best.weights.equals(dq.optimize_portfolio(closes.iloc[100:]).weights)


def test_a_failed_optimisation_is_an_error(monkeypatch):
    monkeypatch.setattr(portfolio, "_MOST_ITERATIONS", 1)
    with pytest.raises(ValueError, match="did not converge"):
        dq.optimize_portfolio(closes_of(drift=3e-3))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda closes: closes.assign(S1=-1.0), "leave out 'S1'"),
        (lambda closes: closes.assign(S1=np.nan), "share 0 bars.*'S1'"),
        (lambda closes: closes.assign(S1="x"), "must be numbers"),
        (lambda closes: closes.head(2), "longer span"),
        (lambda closes: closes * 0 + 1, "ever changes"),
        (lambda closes: closes[["S0", "S0"]], "twice"),
        (lambda closes: closes[::-1], "ascending"),
        (hourly_with_one_zone, "time zone"),
        (lambda closes: {}, "1 to 2,000 assets"),
    ],
)
def test_bad_closes_are_refused(spoil, complaint):
    with pytest.raises(ValueError, match=complaint):
        dq.optimize_portfolio(spoil(closes_of()))


@pytest.mark.parametrize("weights", [[1], [0.5, 0.6, -0.1], [1, 1, 1], {"S0": 1, "S1": 0, "X": 0}])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weight"):
        Portfolio(closes_of(), weights)


def test_the_command_tests_on_bars_that_it_did_not_fit(tmp_path, capsys):
    closes = closes_of(n_bars=300, drift=2e-3)
    for name, column in closes.items():
        column.rename("close").to_csv(tmp_path / f"{name}.csv")
    command = ["portfolio", *(str(tmp_path / f"{name}.csv") for name in closes)]

    def printed(*options):
        assert main([*command, "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    found, expected = printed(), dq.optimize_portfolio(closes.iloc[:200]).weights
    assert found["weights"] == pytest.approx(expected.to_dict(), abs=1e-6)
    later = found["out_of_sample"]["stats"]["sharpe"]
    assert later == pytest.approx(sharpe_of(closes.iloc[200:], expected))
    found = printed("--start", "2020-03-02", "--end", "2030-01-01", "--weights", "0,1,0")
    growth = closes["S1"].iloc[-1] / closes["S1"]["2020-03-02"]
    assert found["in_sample"]["stats"]["total_return"] == pytest.approx(growth - 1)
    assert found["out_of_sample"] is None
    assert main([*command, "--plot", str(tmp_path / "weights.png")]) == 0
    assert "Out of sample, 2020-10-07" in capsys.readouterr().out
    assert (tmp_path / "weights.png").read_bytes().startswith(b"\x89PNG")


def test_a_flat_curve_beats_a_loser_and_a_fixed_rate_is_named():
    loser = dq.simulate.random_walk(500, drift=-0.003)["close"]
    assert dq.optimize_portfolio({"flat": loser * 0 + 1, "loser": loser}).weights["flat"] == 1
    with pytest.raises(ValueError, match="'cash' never varies"):
        dq.optimize_portfolio({"cash": loser * 0 + 1.0001 ** np.arange(500), "loser": loser})
