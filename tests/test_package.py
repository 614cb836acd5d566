import os
import subprocess
import sys
from pathlib import Path

import pytest

import dynaq as dq

TESTS = Path(__file__).parent
WITHOUT_CORE = "import sys; sys.modules['dynaq._ledger'] = None; "


def python(script, backend=""):
    environment = os.environ | {"DYNAQ_BACKEND": backend}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def test_the_fixture_switches_the_backend_here_and_in_child_processes(backend):
    assert dq.backend() == backend
    assert python("import dynaq; print(dynaq.backend())", backend).stdout.strip() == backend


def test_a_missing_core_warns_once_and_falls_back():
    done = python(WITHOUT_CORE + "import dynaq; dynaq.QLearner(2, 2); print(dynaq.backend())")
    assert done.stdout == "python\n"
    assert done.stderr.count("compiled core is missing") == 1


@pytest.mark.parametrize(("forced", "error"), [("compiled", "ImportError"), ("fast", "ValueError")])
def test_forcing_what_is_not_there_is_an_error(forced, error):
    assert python(WITHOUT_CORE + "import dynaq", forced).stderr.splitlines()[-1].startswith(error)


def test_learning_loads_only_numpy():
    script = (
        "import sys, dynaq as dq; mdp = dq.MDP([[[1.0]]], [[1.0]]); dq.solve(mdp); "
        "dq.QLearner(1, 1).train(mdp, 9); "
        "print({'pandas', 'scipy', 'matplotlib', 'rich', 'typer', 'jinja2'} & sys.modules.keys())"
    )
    assert python(script).stdout == "set()\n"


def test_loading_and_serving_need_numpy_alone(tmp_path, monkeypatch):
    bars, panel = (
        dq.simulate.mean_reverting(400),
        dq.simulate.shared_effect(n_bars=300, n_symbols=3),
    )
    saved = {
        "one": dq.Strategy().fit(bars),
        "panel": dq.Strategy(costs=dq.Costs(per_order=1)).fit(panel),
        "pair": dq.Strategy().fit(dq.Pair(*dq.simulate.cointegrated_pair(300))),
        "execution": dq.Execution(shares=1000, periods=4, temporary_impact=0.01).solve(),
        "old": dq.load(TESTS / "stored" / "v1" / "mean_reversion.dynaq"),
    }
    for name, policy in saved.items():
        policy.save(tmp_path / f"{name}.dynaq")
    monkeypatch.chdir(tmp_path)
    script = (TESTS / "serving" / "numpy_alone.py").read_text()
    others = "pandas", "scipy", "matplotlib", "rich", "typer", "jinja2"
    without = f"import sys; sys.modules.update(dict.fromkeys({others}))\n"
    done, with_all = python(without + script, dq.backend()), python(script, dq.backend())
    assert (done.stderr, done.stdout.count("\n")) == ("", len(saved))
    assert done.stdout == with_all.stdout


def test_a_star_import_gives_every_public_name():
    names = {}
    exec("from dynaq import *", names)
    assert names.keys() - {"__builtins__"} == {*dq._HOME_OF, "backend", "get_include", "load"}


def test_every_public_name_loads():
    for name in dq._HOME_OF:
        assert getattr(dq, name).__name__.rpartition(".")[2] == name
    with pytest.raises(AttributeError, match="Qlearner"):
        _ = dq.Qlearner
