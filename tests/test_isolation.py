"""Results depend on nothing that a user changes afterwards or elsewhere."""

import ast
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import dynaq as dq

pytestmark = pytest.mark.one_backend("about memory, files and pictures, and not the core")


@pytest.mark.parametrize("learned", [False, True])
def test_a_result_shares_no_memory_with_a_frame_built_without_copying(learned):
    def result(spoiled):
        given = dq.simulate.mean_reverting(700)["close"]
        closes, targets = given.to_numpy().copy(), np.arange(700) % 2.0
        bars = pd.DataFrame({"close": closes}, given.index, copy=False)
        wanted = pd.Series(targets, given.index, copy=False)
        found = dq.walk_forward(dq.Strategy(), bars) if learned else dq.backtest(bars, wanted)
        if spoiled:
            closes[:], targets[:] = 1.0, 0.0
        return str(found)

    assert result(spoiled=True) == result(spoiled=False)


def test_one_path_for_two_tables_is_refused(tmp_path):
    result = dq.backtest(dq.simulate.random_walk(10), np.ones(10))
    with pytest.raises(ValueError, match="named twice"):
        result.to_csv(tmp_path / "a.csv", tmp_path / "a.csv")
    assert not list(tmp_path.iterdir())


def test_a_report_ignores_matplotlib_settings_and_leaves_them(tmp_path):
    result = dq.walk_forward(dq.Strategy(), dq.simulate.mean_reverting(700))
    result.report(tmp_path / "plain.html")
    own = {"text.usetex": True, "font.size": 30, "axes.facecolor": "k", "timezone": "Asia/Tokyo"}
    with mpl.rc_context(own | {"savefig.dpi": 20}):
        result.report(tmp_path / "own.html")
        assert {name: mpl.rcParams[name] for name in own} == own
    assert (tmp_path / "own.html").read_bytes() == (tmp_path / "plain.html").read_bytes()


def test_every_function_that_makes_a_figure_is_styled():
    sources = [file.read_text("utf-8") for file in Path(dq.__file__).parent.rglob("*.py")]
    makers = [
        node
        for source in sources
        if "= new_figure(" in source
        for node in ast.parse(source).body
        if isinstance(node, ast.FunctionDef) and ast.unparse(node.returns) == "Figure"
    ]
    assert makers
    assert [node.name for node in makers if "@styled" not in ast.unparse(node)] == []
