import re

import numpy as np
import pandas as pd
import pytest

import dynaq as dq
from dynaq.report.evidence import percent
from support import daily

HOSTILE = '=HYPERLINK("x")<script>alert(1)</script>$\\bad{$'


def test_the_report_leads_with_the_verdict_and_needs_no_network(tmp_path):
    bars = dq.simulate.useful_feature(strength=0.003).rename(columns={"x1": HOSTILE})
    result = dq.walk_forward(dq.Strategy([HOSTILE, "x2"]), bars)
    result.report(tmp_path / "report.html", title=HOSTILE)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.search(r'class="headline edge">Edge: ', page)
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 5
    for evidence in ("95% interval", "Break-even cost", "one bar later", "Sharpe in sample"):
        assert evidence in page
        assert evidence in str(result)
    assert "<html" not in result._repr_html_()


def test_long_series_are_thinned_without_losing_a_spike():
    closes = dq.simulate.random_walk(200_000, volatility=1e-4)["close"]
    closes.iloc[123_457] = 500
    line = dq.backtest(closes, np.ones(len(closes))).plot_positions().axes[0].lines[0]
    assert len(line.get_ydata()) < 4000
    assert line.get_ydata().max() == 500


@pytest.mark.parametrize("features", [["x3"], ["x1", "x2"], None])
def test_the_heat_map_shows_the_table(features):
    learner = "dyna" if features else "q"
    policy = dq.Strategy(features, learner=learner).fit(dq.simulate.agreeing_features()).policy
    drawn = policy.plot().axes[0].collections[0].get_array()
    seen = policy.table().query("visits > 0").drop(columns="visits")
    shown = seen if len(policy.grid.used) <= 1 else seen["from -1"]
    assert sorted(drawn.compressed()) == sorted(shown.to_numpy().ravel())


def test_csv_files_keep_names_as_text_and_numbers_as_numbers(tmp_path):
    closes = pd.DataFrame({HOSTILE: daily([10, 11]), "B": daily([5, 6])})
    result = dq.backtest(closes, closes * 0 - 0.5, fill="close")
    result.to_csv(trades=tmp_path / "trades.csv", equity=tmp_path / "equity.csv")
    result.report(tmp_path / "report.html")
    trades = pd.read_csv(tmp_path / "trades.csv")
    assert trades["symbol"].tolist()[:2] == ["'" + HOSTILE, "B"]
    assert trades["units"].tolist()[:2] == [-5000, -10_000]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "equity.csv")["equity"], result.equity)


def test_small_percentages_keep_their_digits():
    assert [percent(x) for x in (0, 0.1234, -0.00012, 15)] == [
        "0%",
        "+12.3%",
        "-0.012%",
        "+1,500.0%",
    ]
