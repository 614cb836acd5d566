import json
import subprocess
import sys

import pandas as pd
import pytest

import dynaq as dq
from dynaq.cli import main
from support import with_opens

BARS = with_opens(dq.simulate.mean_reverting(900, half_life=3)["close"])


@pytest.fixture
def dynaq(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    BARS.rename(columns=str.title).rename_axis("Date").to_csv("prices.csv")

    def run(command):
        status = main(command.split())
        return status, *capsys.readouterr()

    return run


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_the_main_job_agrees_with_python(dynaq):
    status, out, err = dynaq("backtest prices.csv --json --cost-bps 8 --fill close")
    expected = dq.walk_forward(dq.Strategy(costs=dq.Costs(8), fill="close"), BARS)
    printed = strict(out)
    assert (status, printed["verdict"]) == (0, "edge")
    assert printed["stats"] == expected.stats.to_dict()
    assert printed["buy_and_hold"] == expected.buy_and_hold.stats.to_dict()
    assert "900 bars" in err


def test_json_is_strict_when_there_are_no_trades(dynaq):
    assert strict(dynaq("backtest prices.csv --json --cost-bps 9000")[1])["break_even_bps"] is None


def test_from_a_price_file_to_a_served_policy(dynaq, tmp_path):
    _, out, _ = dynaq("backtest prices.csv --save p.dynaq --report r.html --trades t.csv")
    assert out.startswith("Edge: ")
    assert "Edge: " in (tmp_path / "r.html").read_text()
    assert len(pd.read_csv("t.csv")) > 50
    strategy = dq.Strategy().fit(BARS)
    target = strategy.targets(BARS).iloc[-1]
    assert strict(dynaq("signal p.dynaq prices.csv --json")[1])["target"] == target
    assert dynaq("signal p.dynaq prices.csv")[1].startswith(f"Target {target:g} after 2003-06-13")
    assert strict(dynaq("signal p.dynaq prices.csv --json --position -0.9")[1])["position"] == -1
    assert strategy.training.fingerprint in dynaq("inspect p.dynaq --plot p.png")[1]
    assert strict(dynaq("inspect p.dynaq --json")[1])["terms"]["costs"]["bps"] == 5
    assert "static const dynaq_policy oil =" in dynaq("export p.dynaq --name oil")[1]
    dynaq("export p.dynaq --out p.json")
    assert strict((tmp_path / "p.json").read_text())["visits"] == strategy.visits.tolist()


def test_a_signal_from_bars_of_another_spacing_is_refused(dynaq):
    dq.Strategy().fit(BARS).save("p.dynaq")
    BARS[::5].to_csv("weekly.csv")
    assert "another spacing" in dynaq("signal p.dynaq weekly.csv")[2]


def test_a_saved_learner_can_be_inspected_but_gives_no_signal(dynaq):
    dq.QLearner(4, 2).save("l.dynaq")
    assert "learner" in dynaq("inspect l.dynaq")[1]
    assert "needs a strategy" in dynaq("signal l.dynaq prices.csv")[2]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("backtest missing.csv", "missing.csv"),
        ("backtest", "FILE"),
        ("backtest prices.csv --fill open", "--fill"),
        ("backtest prices.csv --cost-bps -1", "bps"),
        ("backtest prices.csv --positions long", "--positions"),
        ("backtest prices.csv --report nowhere/r.html", "folder"),
        ("backtest prices.csv --equity prices.csv", "overwritten"),
        ("inspect prices.csv", "not a file that dynaq saved"),
        ("nonsense", "nonsense"),
    ],
)
def test_a_mistake_takes_one_line(dynaq, command, cause):
    status, out, err = dynaq(command)
    assert status != 0
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err


def test_a_negative_price_names_the_cure(dynaq):
    (BARS["close"] - 100).to_csv("spread.csv")
    status, _, err = dynaq("backtest spread.csv")
    assert status == 1
    assert "--sizing units" in err.splitlines()[-1]
    assert "look like a spread" in dynaq("backtest spread.csv --sizing units")[1]
    assert dynaq("backtest spread.csv --sizing units --cost-bps 0")[1].startswith("Edge: ")


@pytest.mark.one_backend("the demo's panel takes the twin many seconds")
def test_the_demo_writes_three_reports(dynaq, tmp_path):
    status, out, _ = dynaq("demo")
    assert (status, out.count("\nEdge: "), out.count("\nNo edge: ")) == (0, 2, 1)
    assert len(list(tmp_path.glob("dynaq-demo/*.html"))) == 3


def test_the_main_job_loads_no_heavy_library_that_it_does_not_need(dynaq):
    script = (
        "import sys; from dynaq.cli import main; main(['backtest', 'prices.csv']); "
        "print(sorted({'scipy', 'matplotlib', 'jinja2', 'sklearn'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("[]\n")
