import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

from dynaq import load, storage
from dynaq.tasks.execution import Execution
from dynaq.tasks.execution_policy import ExecutionPolicy
from dynaq.tasks.mean_reversion import MeanReversion
from dynaq.tasks.reversion_policy import MeanReversionPolicy

STORED = Path(__file__).parents[1] / "stored" / "v1"
CLASSES = {"execution": ExecutionPolicy, "mean_reversion": MeanReversionPolicy}


def copies(policy, folder):
    policy.save(folder / "policy.dynaq")
    return load(folder / "policy.dynaq"), pickle.loads(pickle.dumps(policy)), copy.deepcopy(policy)


def test_an_execution_policy_survives_files_and_pickles(tmp_path):
    task = Execution(1050, 5, 100, 0.5, 1e-3, side="buy", max_trade=400, half_life=2)
    policy, paths = task.fit(), task.simulate(50)[:, :-1]
    for twin in copies(policy, tmp_path):
        assert twin.order == policy.order
        np.testing.assert_array_equal(twin.follow(paths), policy.follow(paths))


def test_a_mean_reversion_policy_survives_files_and_pickles(tmp_path):
    task = MeanReversion(lot=10, horizon=4, closing_penalty=1)
    policy = task.fit(samples=2000)
    for twin in copies(policy, tmp_path):
        assert task.simulate(twin).equals(task.simulate(policy))


def test_version_1_files_still_open():
    seller, trader = (load(STORED / f"{kind}.dynaq") for kind in CLASSES)
    assert seller.schedule([0, 1, -1, 0]).trades.tolist() == [300, 400, 100, 200]
    assert [trader.trade(price, 0) for price in (45, 50, 55)] == [2, 0, -2]


@pytest.mark.parametrize(
    ("kind", "name", "damage"),
    [
        ("execution", "table", lambda table: table + 1),
        ("execution", "table", lambda table: table - 1),
        ("execution", "table", lambda table: table[1:]),
        ("execution", "inventories", lambda shares: shares * 2),
        ("execution", "signals", lambda signals: signals[::-1]),
        ("execution", "signals", lambda signals: signals * np.nan),
        ("mean_reversion", "table", lambda table: table + 3),
        ("mean_reversion", "table", lambda table: table[:0]),
        ("mean_reversion", "table", lambda table: table[..., 1:]),
        ("mean_reversion", "edges", lambda edges: edges[::-1]),
        ("mean_reversion", "edges", lambda edges: edges[1:]),
    ],
)
def test_a_file_that_makes_no_sense_is_refused(kind, name, damage):
    _, state = storage.read(STORED / f"{kind}.dynaq")
    state.arrays[name] = damage(state.arrays[name])
    with pytest.raises(ValueError, match=r"^its "):
        CLASSES[kind]._restore(state)
