"""The stated lower bounds are the tested ones, and the core is built wholly or not at all."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.one_backend("reaches no kernel")
BROKEN = 'cdef extern from *:\n    """#error the true cause"""\n'


def release(version):
    return re.sub(r"(\.0)+$", "", version)


def test_every_lower_bound_is_pinned_for_the_oldest_run():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, tools = settings["project"], settings["build-system"]["requires"]
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    pins = dict(re.findall(r"(?m)^(\S+)==(\S+)", (ROOT / ".ci/oldest.txt").read_text()))
    for requirement in [*tools, *project["dependencies"], *extras]:
        name, bound = re.fullmatch(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", requirement).groups()
        assert release(pins[name]) == release(bound), name


@pytest.fixture
def build(tmp_path):
    """Runs setup.py on a core of two modules, one of which no compiler accepts."""
    shutil.copy(ROOT / "setup.py", tmp_path)
    shutil.copytree(ROOT / "qcore", tmp_path / "qcore", ignore=shutil.ignore_patterns("*.pyx"))
    (tmp_path / "python/dynaq").mkdir(parents=True)
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "x"\nversion = "1"\n[tool.setuptools.packages.find]\nwhere = ["python"]'
    )
    (tmp_path / "qcore/_sound.pyx").touch()
    (tmp_path / "qcore/_unsound.pyx").write_text(BROKEN)

    def run(**variables):
        command = [sys.executable, "setup.py", "build_ext", "--inplace"]
        environment = os.environ | {"DYNAQ_REQUIRE_CORE": ""} | variables
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert not list(tmp_path.glob("python/dynaq/_sound*"))
        return done.returncode, done.stderr.decode()

    return run


def test_one_module_that_fails_stops_the_install_and_shows_why(build):
    status, errors = build()
    assert status != 0
    assert "the true cause" in errors
    assert "DYNAQ_SKIP_CORE=1" in errors
    assert build(DYNAQ_SKIP_CORE="1")[0] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="MSVC is not chosen by CC")
def test_without_a_compiler_the_install_goes_on_unless_the_core_is_required(build):
    assert build(CC="no-such-compiler")[0] == 0
    assert build(CC="no-such-compiler", DYNAQ_REQUIRE_CORE="1")[0] != 0
