"""`dynaq signal`, `orders` and `monitor`."""

import json
from pathlib import Path

import pandas as pd
import pytest

import dynaq as dq
from dynaq.cli import main
from dynaq.cli.holdings import of_one_symbol
from served import part, ragged_panel

pytestmark = pytest.mark.one_backend("the commands add no kernel to the trader's, tested on both")

BARS = dq.simulate.mean_reverting(700, half_life=3)[["close"]].rename_axis("date")
PANEL = ragged_panel(2)


@pytest.fixture(scope="module")
def strategy():
    return dq.walk_forward(dq.Strategy(["price_over_ema(1000)"]), BARS[:600]).refit()


@pytest.fixture
def dynaq(tmp_path, monkeypatch, capsys, strategy):
    monkeypatch.chdir(tmp_path)
    strategy.save("p.dynaq")

    def run(command, bars=BARS):
        if isinstance(bars, dict):
            bars = pd.concat(bars, names=["symbol", "date"])
        bars.to_csv("prices.csv")
        name, *options = command.split()
        status = main([name, "p.dynaq", *["prices.csv"] * (name != "inspect"), *options])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in options and out else out + err

    return run


@pytest.mark.parametrize("start", [0, 550, 600])
def test_a_file_that_joins_on_to_training_gives_the_backtests_signal(dynaq, strategy, start):
    _, printed = dynaq("signal --json", BARS[start:])
    assert printed["features"] == pytest.approx(strategy.trader(BARS).explain().features)
    assert (printed["target"], printed["warm"]) == (strategy.targets(BARS).iloc[-1], True)


@pytest.mark.parametrize("command", ["signal", "orders --equity 1000 --holdings 0"])
@pytest.mark.parametrize(
    ("bars", "cause"),
    [
        (BARS[-50:], "it has had 50 bars, and needs 7,0"),
        (BARS[:500], "before training did"),
        (BARS[::5], "another spacing"),
        (BARS.replace(BARS.iloc[650, 0], 1e4), "jumps"),
        (dq.simulate.random_walk(700, seed=9)[["close"]].rename_axis("date"), "another symbol"),
    ],
    ids=["short", "old", "weekly", "tick", "other"],
)
def test_a_mistaken_file_is_refused_unless_confirmed(dynaq, command, bars, cause):
    status, printed = dynaq(f"{command} --state s.json", bars)
    assert (status, cause in printed, Path("s.json").exists()) == (1, True, False)
    assert dynaq(f"{command} --confirm", bars)[0] == 0


def test_a_far_position_is_refused(dynaq):
    assert "far outside" in dynaq("signal --position 250")[1]


@pytest.mark.parametrize(
    "command", ["signal", "orders --equity 1000 --holdings 0", "monitor", "inspect"]
)
def test_the_verdict_is_shown(dynaq, command):
    result = dq.walk_forward(dq.Strategy(learner="q", costs=dq.Costs(90), bins=3), BARS)
    result.refit().save("p.dynaq")
    assert "No edge: " in dynaq(command)[1]
    assert dynaq(f"{command} --json")[1]["verdict"] == "no edge"
    dq.Strategy().fit(BARS).save("p.dynaq")
    assert "Not tested" in dynaq(command)[1]


def test_the_state_lets_a_small_partial_fill_be_made_up(dynaq, strategy):
    targets = strategy.targets(BARS)[600:]
    day = targets.index[(targets == 1) & (targets.shift() != 1) & (targets.shift(-1) == 1)][0]
    today, tomorrow = BARS[:day], BARS[: day + pd.offsets.BDay()][-5:]
    command = "orders --json --equity 1e6 --state s.json --holdings"
    units = int(1e6 / BARS["close"][day])
    assert dynaq(f"{command} 0", today)[1]["orders"] == units
    assert dynaq(f"{command} {units - 70}", tomorrow)[1]["orders"] == 70
    assert (
        "Buy 60 after"
        in dynaq(f"{command} {units - 70} --lot 20".replace("--json", ""), tomorrow)[1]
    )


@pytest.mark.parametrize(
    "holdings",
    [
        "symbol,units\nS0,120\nS1,-40\n",
        "\ufeffS0;100\r\nS1;-40\r\nS0;20\r\n",
        "Account,Quantity,Ticker\nX,120,S0\nX,-40,S1\n",
        '{"S0": 120, "S1": -40}',
    ],
)
def test_a_panels_orders_agree_with_python(dynaq, holdings):
    strategy = dq.Strategy(costs=dq.Costs(1), fill="close").fit(part(PANEL, stop=200))
    strategy.save("p.dynaq")
    Path("held.txt").write_text(holdings, "utf-8")
    expected = strategy.trader(PANEL).orders(1e6, {"S0": 120, "S1": -40}, lot=10)
    for given in ("held.txt", "S0=120,s1=-40"):
        command = f"orders --json --equity 1e6 --lot 10 --holdings {given}"
        assert dynaq(command, part(PANEL, 190))[1]["orders"] == expected != {}
    unknown = dynaq("orders --equity 1e6 --holdings XYZ=1", part(PANEL, 190))
    assert "--holdings names 'XYZ', but this policy trades 'S0'" in str(unknown)


def test_one_symbols_rows_add_up_in_any_letter_case():
    assert of_one_symbol("SPY", {"SPY": 100.0, "spy": 20.0, "QQQ": 7.0}) == 120


def test_a_panel_that_lacks_a_symbol_is_refused(dynaq):
    dq.Strategy().fit(part(PANEL, stop=200)).save("p.dynaq")
    assert "Targets after" in dynaq("signal", PANEL)[1]
    assert "no prices of 'S1'" in dynaq("signal", {s: PANEL[s] for s in ("S0", "S2", "S3")})[1]


def test_a_pairs_legs_are_picked_from_a_file_of_many(dynaq):
    first, second = dq.simulate.cointegrated_pair(300, half_life=1)
    pair = dq.Pair(first, second, names=("B", "A"))
    strategy = dq.Strategy(["momentum(1)"], (-1, 1), learner="q").fit(pair)
    strategy.save("p.dynaq")
    _, printed = dynaq("signal --json", {"A": second, "B": first, "C": first * 2})
    assert printed["targets"] == pytest.approx(strategy.targets(pair).iloc[-1].to_dict())
    assert printed["targets"]["A"] != 0


def test_monitor_exits_with_3_when_prices_are_stale(dynaq):
    assert dynaq(f"monitor --now {BARS.index[-1].date()}")[0] == 0
    status, printed = dynaq("monitor --json")
    assert (status, printed["ok"], printed["n_bars"]) == (3, False, 100)
    assert "stale" in printed["reasons"][0]
