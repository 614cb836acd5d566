"""Writing destroys nothing, and printing survives odd terminals."""

import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import dynaq as dq
from dynaq import cli
from dynaq._files import check_destinations, replacing

pytestmark = pytest.mark.one_backend("about files and streams, and not the core")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs pipes, links and a shell")


@pytest.fixture
def prices(tmp_path, monkeypatch):
    """A price file in the working folder, which is also the user's home."""
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    dq.simulate.mean_reverting(700).to_csv(tmp_path / "v.csv")
    return tmp_path / "v.csv"


def shell(command, **environment):
    command = command.replace("dynaq", f"'{sys.executable}' -m dynaq")
    done = subprocess.run(
        command, shell=True, capture_output=True, env=os.environ | environment, check=True
    )
    return done.stdout.decode("latin-1")


def test_an_input_is_never_overwritten_under_another_name(prices, capsys):
    before = prices.read_bytes()
    os.link(prices, "linked.csv")
    for source, out in [("~/v.csv", "v.csv"), ("v.csv", "~/v.csv"), ("v.csv", "linked.csv")]:
        assert cli.main(["backtest", source, "--equity", out]) == 1
        assert "named twice" in capsys.readouterr().err
    for source in (".", "*.csv"):
        with pytest.raises(ValueError, match="named twice"):
            check_destinations(["v.csv"], sources=[source])
    assert prices.read_bytes() == before


def test_checking_leaves_nothing_and_finds_what_cannot_be_written(prices):
    check_destinations(["~/new.csv", None, os.devnull, os.devnull])
    for path in (".", "no/new.csv", "x" * 300):
        with pytest.raises((ValueError, OSError), match=r"cannot write|x{300}"):
            check_destinations([path])
    assert list(prices.parent.iterdir()) == [prices]


@posix
def test_a_named_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_destinations([pipe])
    with ThreadPoolExecutor(1) as reader:
        received = reader.submit(pipe.read_bytes)
        with replacing(pipe) as file:
            file.write(b"rows")
        assert received.result(timeout=30) == b"rows"
    assert stat.S_ISFIFO(pipe.stat().st_mode)


@posix
def test_pipes_in_and_out_with_stdout_appended_to_a_file(prices):
    Path("log").write_text("earlier\n")
    shell("cat v.csv | dynaq backtest /dev/stdin --equity /dev/stdout >> log")
    log = Path("log").read_text()
    assert log.startswith("earlier\ntime,equity")
    assert "Sharpe" in log


@posix
def test_json_stays_json_with_stderr_closed(prices):
    assert "verdict" in json.loads(shell("dynaq backtest v.csv --json 2>&-"))


@posix
def test_a_name_outside_the_code_page_is_escaped(prices):
    prices.rename("日経.csv")
    assert r"\u65e5" in shell("dynaq sweep 日経.csv --workers 1", PYTHONIOENCODING="cp1252")


def test_typer_fetches_the_arguments_so_that_it_expands_them_on_windows(monkeypatch):
    given = []
    monkeypatch.setattr(cli, "app", lambda arguments, **_: given.append(arguments))
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["dynaq", "sweep", "*.csv"])
    assert (cli.main(), given) == (0, [None])
