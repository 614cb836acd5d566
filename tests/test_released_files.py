"""What 0.1.0 stored opens, and decides as that release did: `decisions.json` has its answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dynaq as dq

STORED = Path(__file__).parent / "stored" / "v1"
DECISIONS = json.loads((STORED / "decisions.json").read_text())
BAR = np.arange(160)
WAVE = pd.DataFrame(
    {"close": 100 + 0.5 * abs(BAR % 12 - 6) - 0.25 * (BAR % 7), "x1": (BAR % 9 - 4) / 2},
    pd.bdate_range("2024-01-01", periods=len(BAR)),
)


def stored(*kinds):
    return pytest.mark.parametrize("name", [name for name in DECISIONS if name.startswith(kinds)])


@pytest.fixture(params=["as stored", "saved again"])
def opened(request, name, tmp_path):
    loaded = dq.load(STORED / f"{name}.dynaq")
    if request.param == "as stored":
        return loaded
    loaded.save(tmp_path / "again.dynaq")
    return dq.load(tmp_path / "again.dynaq")


@stored("strategy")
def test_a_strategy_wants_the_same_targets(name, opened):
    assert opened.targets(WAVE).tolist() == DECISIONS[name]
    assert opened.trader(history=WAVE).target == DECISIONS[name][-1]


def test_a_snapshot_goes_on_to_the_same_targets():
    snapshot = json.loads((STORED / "snapshot.json").read_text())
    trader = dq.load(STORED / "strategy.dynaq").trader(snapshot=snapshot)
    targets = [trader.on_bar(close, time=time) for time, close in WAVE["close"][100:].items()]
    assert targets == DECISIONS["strategy"][100:]


@stored("learner")
def test_a_learner_goes_on_to_the_same_bits(name, opened):
    mdp = dq.MDP([[[0.5, 0.5], [0.125, 0.875]], [[0.75, 0.25], [0.25, 0.75]]], [[1, 0], [0, 2]])
    opened.train(mdp, 100)
    assert opened.q.tolist() == DECISIONS[name]


@stored("execution", "mean_reversion")
def test_a_task_policy_makes_the_same_trades(name, opened):
    assert [[*case, opened.trade(*case)] for *case, _ in DECISIONS[name]] == DECISIONS[name]
