import os
import subprocess
import sys

import pytest

import dynaq as dq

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


def test_every_public_name_loads():
    for name in dq._HOME_OF:
        assert getattr(dq, name).__name__.rpartition(".")[2] == name
    with pytest.raises(AttributeError, match="Qlearner"):
        _ = dq.Qlearner
