"""A sweep that is stopped keeps its rows, leaves no process behind, and can go on."""

import errno
import json
import signal
import subprocess
import sys
import time
from importlib import import_module

import pandas as pd
import pytest

import dynaq as dq
from dynaq.cli import main
from dynaq.research import journal, parallel

pytestmark = pytest.mark.one_backend("a sweep only arranges walk-forward tests, which run on both")
posix = pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
sweeping = import_module("dynaq.research.sweep")

BARS = dq.simulate.mean_reverting(700)
GRID = {"bins": [4, 6, 8]}


@pytest.fixture
def tested(monkeypatch):
    """The strategy of each trial that is run. Ctrl-C comes after `stop_at` of them."""

    class Log(list):
        stop_at = None

    def walk_forward(strategy, *arguments, **named):
        if len(log) == log.stop_at:
            raise KeyboardInterrupt
        log.append(strategy)
        return dq.walk_forward(strategy, *arguments, **named)

    log = Log()
    monkeypatch.setattr(sweeping, "walk_forward", walk_forward)
    return log


def stop_after_two(tested, out):
    tested.stop_at = 2
    with pytest.warns(UserWarning, match="2 of 3 rows finished; resume"):
        dq.sweep(BARS, GRID, out=out, workers=1)
    tested.stop_at = None
    tested.clear()


def test_resuming_runs_only_what_is_left_and_gives_the_same_table(tested, tmp_path):
    stop_after_two(tested, out := tmp_path / "rows.csv")
    assert pd.read_csv(out)["bins"].tolist() == [4, 6]
    with journal.journal_beside(out).open("a") as file:
        file.write('\n{"key": "cut sh')
    resumed = dq.sweep(BARS, GRID, out=out, resume=True, workers=1)
    assert len(tested) == 1
    pd.testing.assert_frame_equal(resumed, dq.sweep(BARS, GRID, workers=1), check_exact=True)
    assert pd.read_csv(out)["bins"].tolist() == [4, 6, 8]
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("change", [{"prices": BARS * 2}, {"cost_bps": 50}, {"seeds": [1]}])
def test_rows_of_other_prices_or_settings_are_never_resumed(tested, tmp_path, change):
    stop_after_two(tested, out := tmp_path / "rows.csv")
    with pytest.warns(UserWarning, match="no rows of this sweep"):
        dq.sweep(**{"prices": BARS} | change, settings=GRID, out=out, resume=True, workers=1)
    assert len(tested) == 3


def test_lambdas_are_told_apart_by_their_code():
    keys = journal.trial_keys([BARS], [lambda bars: 1, lambda bars: 2])
    assert len(set(keys)) == 2


def test_bad_destinations_are_refused_before_any_trial(tested, tmp_path):
    BARS.to_csv(file := tmp_path / "prices.csv")
    for arguments, complaint in [
        ({"resume": True}, "name it with out"),
        ({"out": file}, "named twice"),
        ({"out": tmp_path / "no" / "rows.csv"}, "cannot write"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            dq.sweep({"A": file}, **arguments)
    assert not tested


def test_a_full_disk_stops_the_command_which_prints_what_it_has(tmp_path, monkeypatch, capsys):
    def keep_trial(path, key, figures):
        if path.exists():
            full()
        journal.keep_trial(path, key, figures)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device", "rows.csv")

    BARS.to_csv(file := tmp_path / "prices.csv")
    command = ["sweep", str(file), "--set", "bins=4,6,8", "--workers", "1", "--json"]
    command += ["--out", str(tmp_path / "rows.csv")]
    with monkeypatch.context() as disk:
        disk.setattr(sweeping, "keep_trial", keep_trial)
        disk.setattr(sweeping, "write_csv", full)
        assert main(command) == 1
    printed = capsys.readouterr()
    assert [row["bins"] for row in json.loads(printed.out)["rows"]] == [4, 6]
    assert "Error: rows.csv: No space left" in printed.err
    assert main([*command, "--resume"]) == 0
    assert "no rows of this sweep" not in capsys.readouterr().err


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@posix
@pytest.mark.parametrize(("stop", "status"), [("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_killed_command_leaves_its_rows_and_no_worker(tmp_path, tested, stop, status):
    BARS.to_csv(file := tmp_path / "prices.csv")
    out = tmp_path / "rows.csv"
    kept = journal.journal_beside(out)
    command = ["sweep", str(file), "--out", str(out)]
    with subprocess.Popen(
        [sys.executable, "-m", "dynaq", *command, "--seeds", "5000", "--workers", "2"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        wait_until(lambda: kept.exists() and len(journal.read_trials(kept)) >= 5)
        child.send_signal(getattr(signal, stop))
        # Workers share these pipes, so they close only once the last worker has gone.
        _, complaints = child.communicate(timeout=60)
    assert child.returncode == status
    if stop == "SIGTERM":
        assert len(pd.read_csv(out)) >= 5
        assert "Traceback" not in complaints
    assert main([*command, "--seeds", "3", "--workers", "1", "--resume"]) == 0
    assert len(tested) <= 1  # a worker may have had one of these in hand
    assert pd.read_csv(out)["seed"].tolist() == [0, 1, 2]


@pytest.fixture
def cluster(tmp_path):
    """Starts a scheduler on loopback, then workers; kills them all afterwards."""
    pytest.importorskip("distributed")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", "scheduler.json"]
    processes = []

    def start(*command):
        dask = [sys.executable, "-m", "dask", *command, *local]
        processes.append(subprocess.Popen(dask, cwd=tmp_path, stderr=subprocess.DEVNULL))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_a_cluster_without_workers_and_then_without_its_scheduler(
    cluster, tmp_path, capsys, monkeypatch
):
    scheduler, found = cluster("scheduler", "--port", "0"), tmp_path / "scheduler.json"
    wait_until(lambda: found.exists() and found.read_text().endswith("}"))
    BARS.to_csv(file := tmp_path / "prices.csv")
    command = ["sweep", str(file), "--scheduler", json.loads(found.read_text())["address"]]
    with monkeypatch.context() as impatient:
        impatient.setattr(parallel, "_WORKERLESS_SECONDS", 0.1)
        assert main(command) == 1
    assert "has had no workers" in capsys.readouterr().err

    def keep_trial(*entry):
        journal.keep_trial(*entry)
        scheduler.kill()

    cluster("worker", "--no-nanny", "--nthreads", "1", "--local-directory", ".")
    monkeypatch.setattr(sweeping, "keep_trial", keep_trial)
    assert main([*command, "--seeds", "200", "--out", str(tmp_path / "rows.csv")]) == 1
    assert "was lost" in capsys.readouterr().err.splitlines()[-1]
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert 1 <= len(rows) < 200
    assert rows["error"].isna().all()
