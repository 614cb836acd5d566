import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import dynaq as dq
from dynaq import simulate
from dynaq.cli import app
from support import with_opens

pytestmark = pytest.mark.one_backend("these are statistical, and the checks reach no kernel")
ARTEFACTS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "artefacts.py"))
COLUMNS = [f"x{i}" for i in range(1, 7)]
# The records that the rule for fills disarms have no cause to name.
CAUSES = {
    "carried forward": "the_same_filled_at_the_close",
    "older than the close": "opens_from_the_row_before heikin_ashi_bars",
    "smoothed": "moving_average interpolated_months mean_prices_filled_at_the_close "
    "highs_filled_at_the_close panel_with_three_smoothed_symbols pair_with_a_smoothed_leg",
    "bounce": "bounce_filled_at_the_close closes_that_stay_on_one_side pair_with_a_bouncing_leg "
    "panel_with_slight_bounce_in_all",
    "two levels": "closes_that_switch_sources_slowly",
    "coarse tick": "coarse_tick",
    "bad ticks": "bad_ticks panel_with_bad_ticks",
    "payout": "fund_that_pays_out_monthly unadjusted_dividends",
    "split": "short_across_splits",
    "dq.Pair": "spread_in_one_file",
    "older than the other": "panel_that_closes_at_different_hours",
    "look-ahead": "a_column_of_tomorrows_news a_column_of_next_months_return "
    "a_centred_average_in_a_column a_months_return_on_each_of_its_days targets_of_tomorrows_sign "
    "targets_of_next_months_sign",
}


def case(name, seed=0):
    return ARTEFACTS[name](np.random.default_rng(seed))


@pytest.mark.parametrize("name", [record.__name__ for record in ARTEFACTS["RECORDS"]])
def test_a_flawed_record_is_no_edge_and_its_cause_is_named(name):
    results = [case(name, seed).result() for seed in range(3)]
    assert "edge" not in [result.verdict for result in results]
    for cause in (cause for cause, names in CAUSES.items() if name in names.split()):
        assert any(r.verdict == "suspect" and cause in r.doubts[0] for r in results)


def in_cents_with_opens(bars, seed=50):
    return with_opens(bars["close"], seed).round(2).join(bars.drop(columns="close"))


@pytest.mark.parametrize("fill", ["next", "close"])
@pytest.mark.parametrize(
    ("market", "features"),
    [
        (lambda seed: simulate.mean_reverting(half_life=3, seed=seed), None),
        (lambda seed: simulate.mean_reverting(half_life=10, seed=seed), None),
        (lambda seed: simulate.trending(drift=0.005, seed=seed), None),
        (lambda seed: simulate.useful_feature(strength=0.004, seed=seed), COLUMNS),
        (lambda seed: simulate.agreeing_features(seed=seed), COLUMNS),
    ],
)
def test_a_planted_edge_stands(market, features, fill):
    strategy = dq.Strategy(features, fill=fill)
    for bars in (market(0), market(1), in_cents_with_opens(market(2))):
        assert dq.walk_forward(strategy, bars).verdict == "edge"


def test_an_edge_stands_where_opens_are_noisier_than_closes():
    bars = with_opens(simulate.mean_reverting(10_000, volatility=0.001)["close"])
    assert dq.walk_forward(dq.Strategy(costs=dq.Costs(1)), bars).verdict == "edge"


def test_the_true_expectation_is_no_look_ahead():
    for market in (simulate.mean_reverting, simulate.trending, simulate.useful_feature):
        bars = market()
        assert dq.backtest(bars, np.sign(bars["expected"])).verdict == "edge"


def test_an_edge_stands_beside_bounce_that_the_costs_cover():
    closes = simulate.mean_reverting(half_life=10, volatility=0.02)["close"]
    prints = closes * (1 + 0.004 * np.random.default_rng(1).choice([-1, 1], len(closes)))
    assert dq.walk_forward(dq.Strategy(costs=dq.Costs(40)), prints).verdict == "edge"


def test_an_edge_stands_beside_a_flawed_symbol_that_gave_little_of_it():
    panel = {f"S{seed}": simulate.mean_reverting(seed=seed)["close"] for seed in range(8)}
    panel["smooth"] = simulate.random_walk(seed=9)["close"].ewm(alpha=0.5).mean()
    assert dq.walk_forward(dq.Strategy(), panel).verdict == "edge"


def test_a_few_flawed_symbols_are_found_and_named_among_many():
    closes = ARTEFACTS["panel_of"](np.random.default_rng(0), 60)
    closes[["S17", "S41"]] = closes[["S17", "S41"]].rolling(8, min_periods=1).mean()
    result = dq.backtest(closes, np.sign(closes.diff()).fillna(0) / 60, dq.Costs(0))
    assert result.verdict == "suspect"
    assert "'S17'" in result.doubts[0]
    assert "'S41'" in result.doubts[0]


def test_a_forecaster_is_held_to_the_same_checks():
    bars = case("moving_average").bars
    assert dq.walk_forward(dq.ForecastStrategy("linear"), bars).verdict == "suspect"


def test_a_spread_is_an_edge_once_its_legs_are_paid_for():
    spread = case("spread_in_one_file").bars
    paying = dq.Strategy(sizing="units", costs=dq.Costs(per_unit=0.05))
    assert dq.walk_forward(paying, spread).verdict == "edge"


def test_the_cure_for_bounce_takes_the_gain_away():
    result = case("closes_that_stay_on_one_side").result()
    bps = float(result.doubts[0].rpartition("bps=")[2].removesuffix(")."))
    assert bps == pytest.approx(120, rel=0.3)
    again = dq.backtest(
        case("closes_that_stay_on_one_side").bars[1000:], result.targets, dq.Costs(bps)
    )
    assert again.verdict == "no edge"


@pytest.mark.parametrize("factor", [0.5, 100])
def test_a_split_is_named_whatever_the_verdict(factor):
    closes = simulate.random_walk(900)["close"]
    closes["2002-06-03":] *= factor
    for bars in (closes, {"A": closes, "B": simulate.random_walk(900, seed=1)}):
        result = dq.walk_forward(dq.Strategy(), bars)
        assert result.verdict == "no edge"
        assert "2002-06-03" in result.doubts[0]
        assert result.doubts[0] in result.evidence().remarks
    assert dq.walk_forward(dq.Strategy(), closes, train=640).doubts == []


def test_a_crash_on_heavy_volume_is_not_named_as_a_split():
    bars = simulate.random_walk(900).assign(volume=1e3)
    bars.loc["2002-06-03":, "close"] /= 2
    bars.loc["2002-06-03", "volume"] = 2e4
    assert dq.backtest(bars, np.ones(900)).doubts == []


def test_the_reason_reaches_every_output(tmp_path):
    prices, page, policy = (tmp_path / name for name in ("p.csv", "r.html", "p.dynaq"))
    case("moving_average").bars.rename("close").to_csv(prices, index_label="date")
    options = ["--json", "--report", str(page), "--save", str(policy)]
    printed = json.loads(CliRunner().invoke(app, ["backtest", str(prices), *options]).stdout)
    assert printed["verdict"] == "suspect"
    assert 'class="headline suspect"' in page.read_text()
    row = dq.sweep(prices).iloc[0]
    assert row["verdict"] == "suspect"
    shown = [
        CliRunner().invoke(app, job).stdout
        for job in (["sweep", str(prices)], ["inspect", str(policy)])
    ]
    for text in (printed["summary"], page.read_text(), row["doubts"], *shown):
        assert "smoothed or interpolated" in " ".join(text.split())


def test_no_later_bar_changes_a_target_that_is_sized_by_risk():
    times = pd.bdate_range("2020", periods=200).append(pd.date_range("2021", periods=700))
    closes = simulate.random_walk(900)["close"].set_axis(times)
    whole, part = (dq.backtest(closes[:n], np.ones(n), sizing=dq.Risk()) for n in (900, 190))
    assert whole.targets[:190].equals(part.targets)


def test_a_feature_that_leaks_plainly_in_some_symbols_is_a_leak_in_all():
    random, panel = np.random.default_rng(9), {}
    for seed in range(10):
        closes = simulate.random_walk(1500, seed=seed)["close"]
        noise = random.normal(0, 0.025 if seed < 2 else 0.06, 1500)
        panel[seed] = pd.DataFrame({"close": closes, "x": closes.pct_change().shift(-2) + noise})
    result = dq.walk_forward(dq.Strategy(["x"], costs=dq.Costs(0)), panel)
    assert result.verdict == "suspect"
    assert "'x' knows the coming move" in result.doubts[0]
