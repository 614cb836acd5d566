"""`dynaq backtest` on several symbols."""

import json

import pandas as pd
import pytest

import dynaq as dq
from dynaq.cli import main
from support import closes_of

PANEL = dq.simulate.shared_effect("reversal", 700, 3, strength=0.3, seed=2)
QUICK = "--feature price_over_ema(5) --train 400 --test 300"


@pytest.fixture
def dynaq(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder").mkdir()
    for symbol, bars in PANEL.items():
        bars.to_csv(f"folder/{symbol}.csv")
    pd.concat(PANEL, names=["symbol"]).to_csv("long.csv")
    closes_of(PANEL).to_csv("wide.csv")

    def run(command):
        return main(f"backtest {command} {QUICK}".split()), *capsys.readouterr()

    return run


def in_python(market, **settings):
    return dq.walk_forward(dq.Strategy("price_over_ema(5)", **settings), market, 400, 300)


@pytest.mark.parametrize(
    "files", ["folder", "long.csv", "wide.csv", "folder/S01.csv folder/S02.csv folder/S03.csv"]
)
def test_several_symbols_are_one_panel_test(dynaq, files):
    printed, expected = json.loads(dynaq(f"{files} --json")[1]), in_python(PANEL)
    assert printed["verdict"] == "edge"
    assert printed["stats"] == pytest.approx(expected.stats.to_dict())
    assert printed["benchmark"] == pytest.approx(expected.benchmark.stats.to_dict())
    assert list(printed["by_symbol"]) == list(PANEL)


def test_the_options_for_risk_and_costs_are_those_of_python(dynaq):
    risk, costs = dq.Risk(0.5, 4, 2, 0.3), dq.Costs(2, 1, 0, 0.01, 0.002, 0.02, 0.05)
    options = (
        "--volatility 0.5 --max-leverage 4 --max-weight 2 --max-drawdown 0.3 --band 0.1 "
        "--cost-bps 2 --per-order 1 --borrow 0.01 --per-unit 0.002 --spread 0.02 --financing 0.05"
    )
    expected = in_python(PANEL, sizing=risk, costs=costs, band=0.1).stats.to_dict()
    assert json.loads(dynaq(f"wide.csv --json {options}")[1])["stats"] == pytest.approx(expected)
    assert "leave out --sizing units" in dynaq("wide.csv --volatility 0.1 --sizing units")[2]


def test_a_symbol_or_a_pair_can_be_picked(dynaq):
    one = json.loads(dynaq("long.csv --symbol S02 --json")[1])
    assert one["stats"] == pytest.approx(in_python(PANEL["S02"]).stats.to_dict())
    pair = json.loads(dynaq("wide.csv --pair --symbol s03,S01 --hedge-ratio 1 --json")[1])
    expected = in_python(dq.Pair(PANEL["S03"], PANEL["S01"], 1))
    assert pair["stats"] == pytest.approx(expected.stats.to_dict())
    assert "a pair is two of" in dynaq("wide.csv --pair")[2]


def test_require_sets_the_exit_status(dynaq):
    assert dynaq("wide.csv --require edge")[0] == 0
    assert dynaq("wide.csv --require edge --cost-bps 500")[0] == 3


def test_the_report_and_the_saved_policy_cover_the_panel(dynaq, tmp_path):
    dynaq("wide.csv --report r.html --save p.dynaq")
    page = (tmp_path / "r.html").read_text("utf-8")
    parts = ("Profit by symbol", "Exposure and leverage", "Return by year", "Always long")
    for part in (*parts, "Equal weights", "Influence", "Not charged: borrow"):
        assert part in page
    expected = dq.Strategy("price_over_ema(5)").fit(PANEL).targets(PANEL)
    pd.testing.assert_frame_equal(dq.load("p.dynaq").targets(PANEL), expected)
