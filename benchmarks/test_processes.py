"""Whole processes, beside the least that any tool on NumPy or pandas must do."""

import json
import subprocess
import sys

import pytest

import dynaq as dq
from support import with_opens


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout


@pytest.mark.parametrize("name", ["backend", "QLearner"])
def test_import(race, name):
    race(
        lambda: python("-c", f"from dynaq import {name}"),
        lambda: python("-c", "import numpy"),
        beside="import numpy",
        target=1 / 1.5 if name == "backend" else None,
    )


@pytest.mark.parametrize("market", ["random_walk", "mean_reverting"])
@pytest.mark.parametrize("n_bars", [10_000, 1_000_000])
def test_main_job(race, tmp_path, n_bars, market):
    path, large = tmp_path / "prices.csv", n_bars > 10_000
    closes = getattr(dq.simulate, market)(n_bars, volatility=0.001)["close"]
    with_opens(closes).round(4).to_csv(path)
    read = f"; pandas.read_csv({str(path)!r}, index_col=0, parse_dates=True)" if large else ""
    verdict = json.loads(python("-m", "dynaq", "backtest", path, "--json", "--cost-bps=1"))[
        "verdict"
    ]
    assert verdict == ("no edge" if market == "random_walk" else "edge")
    race(
        lambda: python("-m", "dynaq", "backtest", path, "--cost-bps=1"),
        lambda: python("-c", "import pandas" + read),
        beside="a pandas process that reads it" if large else "import pandas",
        target=1 / 5 if large else 1 / 3,
        rounds=3,
    )
