import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from dynaq import Costs, get_include, load, storage
from dynaq.cli import app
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
        np.testing.assert_array_equal(twin.trades_along(paths), policy.trades_along(paths))


def test_a_mean_reversion_policy_survives_files_and_pickles(tmp_path):
    task = MeanReversion(lot=10, horizon=4, closing_penalty=1, costs=Costs(3), hedge_ratio=1.5)
    policy = task.fit(samples=2000)
    for twin in copies(policy, tmp_path):
        assert MeanReversion(**vars(twin.terms)) == task
        assert task.simulate(twin).equals(task.simulate(policy))


def test_a_price_on_an_edge_of_a_version_1_file_stays_in_the_upper_bin():
    path = STORED / "mean_reversion.dynaq"
    policy, arrays = load(path), storage.read(path)[1].arrays
    for held in range(-3, 4):
        trades = [policy.trade(edge, held) for edge in arrays["edges"]]
        assert trades == arrays["table"][0, 1:, held + 3].tolist()
    assert policy.terms is None


def test_planning_and_serving_a_task_need_numpy_alone():
    script = (
        "import sys, dynaq as dq, dynaq.control.planner, dynaq.control.trainer; "
        f"at = {str(STORED)!r}; "
        "dq.load(at + '/execution.dynaq').trade(0, 500); "
        "dq.load(at + '/mean_reversion.dynaq').trade(50, 0); "
        "print({'pandas', 'scipy', 'matplotlib', 'rich', 'jinja2'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def dynaq(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.one_backend("reaches no kernel")
@pytest.mark.parametrize("path", sorted(STORED.glob("[em]*.dynaq")), ids=lambda path: path.stem)
def test_every_task_policy_is_inspected_drawn_and_exported(path, tmp_path):
    policy = load(path)
    assert f"from {policy.levels[-1]:g}" in dynaq("inspect", path, "--plot", tmp_path / "p.png")
    assert (tmp_path / "p.png").read_bytes()[1:4] == b"PNG"
    exported = json.loads(dynaq("export", path, "--json"))
    taken = np.array(exported["levels"])[exported["actions"]]
    assert taken.ravel().tolist() == policy.table().to_numpy().ravel().tolist()

    dynaq("export", path, "--out", tmp_path / "policy.h")
    (tmp_path / "host.c").write_text(
        '#include <stdio.h>\n#include "policy.h"\nint main(void) {'
        "int state = dynaq_bin(policy_edges, POLICY_STATES - 1, 1e9), held;"
        "for (held = 0; held < POLICY_POSITIONS; held++)"
        'printf("%g ", policy_positions[policy_actions[state * POLICY_POSITIONS + held]]); }'
    )
    build = ["cc", "-std=c99", "-Wall", "-Werror", f"-I{get_include()}", "host.c", "-lm"]
    subprocess.run(build, cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"]).split()
    assert list(map(float, printed)) == policy.levels[policy.by_period[0, -1]].tolist()


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("name", ["actions", "levels", "edges_0"])
@pytest.mark.parametrize("damage", [lambda a: a[..., 1:], lambda a: a * -3, lambda a: a[None]])
def test_a_version_2_file_that_makes_no_sense_is_refused(kind, name, damage):
    state = load(STORED / f"{kind}.dynaq")._state()
    state.arrays[name] = damage(state.arrays[name])
    if (kind, name, state.arrays[name].ndim) == ("mean_reversion", "actions", 3):
        state.arrays[name] = state.arrays[name][None]  # three axes would make a horizon
    with pytest.raises(ValueError, match=r"^its "):
        CLASSES[kind]._restore(state)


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
