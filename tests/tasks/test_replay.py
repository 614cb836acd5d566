import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from dynaq import load
from dynaq.cli import example_execution
from dynaq.cli.execute import execute
from dynaq.tasks.autoregression import Autoregression
from dynaq.tasks.execution import Execution
from dynaq.tasks.windows import Windows

TASK = Execution(1000, 10, lot=20, volatility=0.1, temporary_impact=2e-4, half_spread=0.01)


def minute_bars(closes):
    return pd.DataFrame({"close": closes}, pd.date_range("2024", periods=len(closes), freq="min"))


def market(seed, persistence=1.0, n_bars=6000):
    prices = Autoregression(100, persistence, 0.1).simulate(np.random.default_rng(seed), n_bars)
    return minute_bars(prices[0])


def test_shortfall_by_hand_at_the_next_bars_open():
    bars = minute_bars(np.full(41, 50.0)).assign(open=[0.5] + [100.0, 97.0] * 20)
    task = Execution(10, 2, temporary_impact=0.1, half_spread=0.5)
    # 5 shares at 100 and 5 at 97, each with 1 of spread and impact, against 10 at 100.
    assert task.replay(bars, train=0.5).shortfalls["twap"].tolist() == [25.0] * 10
    assert replace(task, side="buy").replay(bars, train=0.5).stats.loc["twap", "mean"] == -5


def test_windows_stay_within_a_session_and_skip_missing_prices():
    bars = market(0, n_bars=1440 * 8).between_time("09:30", "09:55").copy()
    bars.iloc[30] = np.nan
    windows = Windows.cut(bars, 10)
    assert len(windows.starts) == 16
    assert (windows.starts.strftime("%H:%M") <= "09:46").all()
    assert np.isfinite(windows.moves).all()


def test_a_reverting_price_is_cheaper_out_of_sample():
    replay = TASK.replay(market(0, persistence=0.8))
    assert replay.savings["verdict"].tolist() == ["cheaper", "cheaper"]
    assert (replay.n_train, len(replay.shortfalls)) == (419, 180)


def test_random_walks_are_noise_and_intervals_cover_the_true_cost():
    replays = [TASK.replay(market(seed, n_bars=2000)) for seed in range(60)]
    assert sum(each.savings.loc["twap", "verdict"] == "cheaper" for each in replays) <= 1
    assert sum(each.policy.adapts for each in replays) <= 8
    truth, stats = TASK.twap().expected_cost, [each.stats.loc["twap"] for each in replays]
    assert sum(row["low"] < truth < row["high"] for row in stats) >= 53


def test_bid_ask_bounce_is_not_mistaken_for_an_edge():
    bounce = np.random.default_rng(1).choice([-0.1, 0.1], 6000)
    bars = market(0).add(bounce, axis=0).assign(bounce=bounce)
    assert not TASK.replay(bars, signal="bounce").policy.adapts


def test_a_users_signal_is_learned():
    bars = market(0)
    bars["Forecast"] = bars["close"].diff().shift(-2)  # the move after the fill that it decides
    assert TASK.replay(bars, signal="forecast").savings.loc["twap", "verdict"] == "cheaper"


def test_later_bars_do_not_change_what_is_learned():
    bars = market(0, persistence=0.8)
    first = TASK.replay(bars)
    bars.loc[first.shortfalls.index[0] :] *= 3
    second = TASK.replay(bars)
    np.testing.assert_array_equal(first.policy.actions, second.policy.actions)
    np.testing.assert_array_equal(first.policy.signals, second.policy.signals)


def test_serving_bar_by_bar_gives_the_replayed_trades():
    bars = market(0, persistence=0.8, n_bars=2000)
    policy, left, trades = TASK.fit(bars=bars), 1000, []
    for period in range(10):
        trades.append(policy.trade(period, left, policy.signal(bars[: 51 + period]).iloc[-1]))
        left -= trades[-1]
    assert trades == policy.trades_along(Windows.cut(bars, 10).signals)[5].tolist()


def test_the_built_in_signal_is_the_gap_to_pandas_unadjusted_mean():
    bars = market(0, persistence=0.8, n_bars=500)
    policy = TASK.fit(bars=bars)
    bars.iloc[[0, 1, 40]] = np.nan
    known = bars["close"].ffill()
    expected = (known - known.ewm(span=10, adjust=False).mean()).rename("signal")
    pd.testing.assert_series_equal(policy.signal(bars), expected, atol=1e-12, rtol=0)


@pytest.mark.one_backend("a long statistical test")
def test_the_command_takes_a_learner(tmp_path):
    market(0, persistence=0.8).to_csv(tmp_path / "bars.csv", index_label="time")
    saved, order = tmp_path / "order.dynaq", ("--periods", 5, "--lot", 100_000, "--learner", "q")
    for source in (("--half-life", 2), ("--prices", tmp_path / "bars.csv")):
        run(*order, *source, "--save", saved)
        assert len(load(saved).signals) == 5


def test_paying_to_shed_risk_is_called_a_trade_off():
    replay = replace(TASK, risk_aversion=0.05).replay(market(0))
    assert replay.savings.loc["twap", "high"] < 0
    assert replay.savings.loc["twap", "verdict"] == "trade-off"


@pytest.mark.parametrize(
    ("n_bars", "arguments", "message"),
    [
        (50, {}, "4 unbroken windows"),
        (1, {}, "0 unbroken windows"),
        (200, {}, "6 to test on"),
        (900, {"train": 1}, "between 0 and 1"),
        (900, {"signal": "alpha"}, "no column 'alpha'"),
        (900, {"signal": pd.Series([1.0])}, "same times"),
    ],
)
def test_bad_replays_are_refused(n_bars, arguments, message):
    with pytest.raises(ValueError, match=message):
        TASK.replay(market(0, n_bars=n_bars), **arguments)


def run(*arguments):
    app = typer.Typer()
    app.command()(execute)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_command_prints_json_and_saves_the_policy(tmp_path):
    saved = tmp_path / "order.dynaq"
    result = json.loads(run("--lot", 10_000, "--volatility", 0.38, "--json", "--save", saved))
    assert result["learned"]["objective"] == pytest.approx(result["exact"]["objective"])
    assert result["twap"]["expected_cost"] == pytest.approx(230_250)
    assert "volatility" not in result["assumed"]
    policy = load(saved)
    assert policy.schedule().trades.tolist() == result["trades"]


def test_the_command_replays_a_file_and_says_when_it_is_noise(tmp_path):
    path = tmp_path / "bars.csv"
    market(2).to_csv(path, index_label="time")
    arguments = "--prices", path, "--periods", 10, "--risk-aversion", 0
    assert run(*arguments).count("the difference is noise") == 2
    result = json.loads(run(*arguments, "--json"))
    assert result["order"]["volatility"] == pytest.approx(0.1, rel=0.05)
    assert result["twap"]["low"] < result["twap"]["mean"] < result["twap"]["high"]
    with pytest.raises(ValueError, match="would be overwritten"):
        run(*arguments, "--save", path)


def test_the_command_owns_up_to_its_assumptions_and_an_unfair_benchmark():
    text = run("--shares", 500, "--periods", 10, "--max-trade", 60, "--half-spread", 0.02)
    assert "Market: --half-spread 0.02\nAssumed" in text
    assert "breaks --max-trade" in text


@pytest.mark.one_backend("full-size tasks, whose kernels are tested on both")
def test_the_example_draws_its_pictures(tmp_path, capsys):
    example_execution.run(tmp_path, seed=0)
    assert "Exact optimum" in capsys.readouterr().out
    assert [path.read_bytes()[1:4] for path in tmp_path.iterdir()] == [b"PNG"] * 2
