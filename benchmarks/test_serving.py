"""The live trader, with its guards on."""

import copy
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dynaq as dq
from dynaq.serving.export import as_c_header


@pytest.fixture(scope="module")
def served():
    bars = dq.simulate.mean_reverting(200_000)
    strategy = dq.Strategy().fit(bars[:3000])
    return strategy, bars["close"].tolist(), strategy.targets(bars).tolist()


def test_on_bar(race, served):
    strategy, closes, targets = served
    learner = dq.QLearner(1000, 3, alpha=0.1, epsilon=0.1, seed=0)
    learner.start(0)
    states = np.random.default_rng(0).integers(1000, size=len(closes)).tolist()

    def ours():
        on_bar = strategy.trader().on_bar
        return [on_bar(close) for close in closes]

    def steps():
        step = learner.step
        return [step(state, 1.0) for state in states]

    assert ours() == targets
    race(ours, steps, beside="QLearner.step", target=1 / 5)


def test_c_host(race, served, tmp_path):
    strategy, closes, targets = served
    (tmp_path / "policy.h").write_text(as_c_header(strategy))
    np.array(closes).tofile(tmp_path / "closes")
    source = Path(__file__).with_name("serve.c")
    build = ["cc", "-O2", "-I.", f"-I{dq.get_include()}", source, "-lm", "-o", "serve"]
    subprocess.run(build, cwd=tmp_path, check=True)

    def in_c():
        return float(subprocess.check_output([tmp_path / "serve", tmp_path / "closes"]))

    def in_python():
        return sum(map(strategy.trader().on_bar, closes))

    assert in_c() == in_python() == sum(targets)
    race(in_c, in_python, beside="the Python trader")


@pytest.mark.parametrize("timed", [False, True])
def test_panel_bar(race, timed):
    """One bar of 500 symbols, pooled and sized by risk."""
    panel = dq.simulate.shared_effect(n_bars=900, n_symbols=500)
    closes = pd.DataFrame({symbol: bars["close"] for symbol, bars in panel.items()})
    trader = dq.Strategy().fit(closes[:700]).trader(closes[:700])
    times = list(closes.index[700:]) if timed else [None] * 200
    bars = list(zip(times, closes[700:].to_dict("records"), strict=True))
    pooled = [copy.copy(trader) for _ in range(4)]
    single = dq.Strategy().fit(dq.simulate.mean_reverting())
    alone = [{symbol: single.trader() for symbol in panel} for _ in range(4)]

    def ours():
        on_bar = pooled.pop().on_bar
        return [on_bar(bar, time=time) for time, bar in bars]

    def one_by_one():
        traders = alone.pop().items()
        return [{s: t.on_bar(bar[s], time=time) for s, t in traders} for time, bar in bars]

    race(ours, one_by_one, beside="500 one-symbol traders", target=1, rounds=3)
