import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import dynaq as dq
from dynaq.cli import main
from dynaq.cli.sweep import parse_settings
from dynaq.market.bars import is_panel
from dynaq.research import parallel
from dynaq.research.parallel import Job, runner
from dynaq.research.sweep import judge_among

pytestmark = pytest.mark.one_backend("a sweep only arranges walk-forward tests, which run on both")

MARKETS = {
    "reverting": dq.simulate.mean_reverting(900, half_life=2),
    "walk": dq.simulate.random_walk(900),
    "short": dq.simulate.random_walk(20),
}
SETTINGS = {"learner": ["dyna", "q"], "features": ["rsi(14)", lambda bars: bars["close"].diff(3)]}


def swept(**where):
    return dq.sweep(MARKETS, SETTINGS, seeds=2, test=300, **where)


@pytest.fixture(scope="module")
def on_one_core():
    return swept(workers=1)


@pytest.fixture
def files(tmp_path):
    for name, bars in MARKETS.items():
        bars[["close"]].to_csv(tmp_path / f"{name}.csv")
    return [str(tmp_path / f"{name}.csv") for name in MARKETS]


def test_each_row_is_that_walk_forward_test():
    bars = MARKETS["reverting"]
    table = dq.sweep({"A": bars}, {"cost_bps": [0, 20], "train": [400, 500]}, workers=1, bins=4)
    assert table[["cost_bps", "train"]].values.tolist() == [
        [0, 400],
        [0, 500],
        [20, 400],
        [20, 500],
    ]
    for row in table.itertuples():
        alone = dq.walk_forward(dq.Strategy(costs=dq.Costs(row.cost_bps), bins=4), bars, row.train)
        assert (row.sharpe, row.n_trades) == (alone.stats["sharpe"], alone.stats["n_trades"])
        assert row.buy_and_hold == alone.buy_and_hold.stats["total_return"]
        assert row.adjusted_p_value == min(1, 4 * alone.p_value)
        assert row.verdict == "edge"


def test_seeds_reach_the_learner(on_one_core):
    textbook = on_one_core.query("symbol == 'walk' and learner == 'q' and features == 'rsi(14)'")
    assert textbook["seed"].tolist() == [0, 1]
    assert textbook["sharpe"].nunique() == 2


def test_a_failing_symbol_is_a_row_and_no_trial(on_one_core):
    failed = on_one_core["symbol"] == "short"
    assert on_one_core["error"][failed].str.startswith("too few bars").all()
    assert (on_one_core["verdict"] == "error").equals(failed)
    assert on_one_core["error"][~failed].isna().all()
    assert on_one_core.attrs == {"n_trials": 16, "interrupted": False}


def test_a_list_of_settings_may_hold_a_bad_one():
    settings = [{"positions": (0, 1)}, {"bins": 1}]
    table = dq.sweep(MARKETS["reverting"], settings, workers=1)
    assert table["positions"][0] == "0, 1"
    assert table["verdict"].tolist() == ["edge", "error"]
    assert "bins must be at least 2" in table["error"][1]


def test_the_best_of_200_settings_on_a_random_walk_is_no_edge():
    features = [f"momentum({n})" for n in range(1, 201)]
    walk = dq.simulate.random_walk(1200, seed=3)
    table = dq.sweep(walk, {"features": features}, learner="q", cost_bps=0, test=800, workers=1)
    lucky = (table["p_value"] < 0.05) & (table["total_return"] > 0)
    assert lucky.sum() >= 2, "tested alone, these would have passed"
    assert set(table["verdict"]) == {"no edge"}


@pytest.mark.parametrize(
    "make", [ThreadPoolExecutor, lambda n: ProcessPoolExecutor(n, get_context("spawn"))]
)
def test_an_executor_gives_the_same_table_and_stays_open(on_one_core, make):
    threads = threadpool_info()
    with make(2) as executor:
        pd.testing.assert_frame_equal(swept(executor=executor), on_one_core, check_exact=True)
        assert executor.submit(abs, -1).result() == 1
    assert threadpool_info() == threads


def test_all_cores_give_the_same_bits_from_a_script_without_a_guard(tmp_path):
    """The bars are many enough for BLAS to split its sums. The caller waits for the worker."""
    script = tmp_path / "script.py"
    script.write_text(
        "import os, pathlib, time, dynaq as dq\n"
        "caller, mark, wait = os.getpid(), pathlib.Path('mark'), True\n"
        "def change(bars):\n"
        "    if os.getpid() != caller: mark.touch()\n"
        "    while wait and not mark.exists(): time.sleep(0.01)\n"
        "    return bars['close'].diff(5)\n"
        "bars = dq.simulate.mean_reverting(30_000)\n"
        "def table(n): return dq.sweep(bars, {'bins': [4, 8, 16]}, features=change, workers=n)\n"
        "print(table(2).equals(one := table(1)), *one['verdict'])\n"
    )
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.stderr) == ("True edge edge edge\n", "")


def test_awkward_jobs_do_not_spoil_the_others(tmp_path, monkeypatch):
    """The caller's job waits while the worker meets all the rest, of which the last kills it."""
    mark, lock = tmp_path / "mark", threading.Lock()
    unimportable = types.ModuleType("only_in_this_process")
    exec("def double(x): return 2 * x", vars(unimportable))
    monkeypatch.setitem(sys.modules, unimportable.__name__, unimportable)

    def wait(_):
        deadline = time.monotonic() + 60
        while not mark.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return mark.exists()

    def crash(caller):
        mark.touch()
        return os.getpid() == caller or os._exit(1)

    jobs = [
        Job(wait, None),
        Job(lambda _: lock.locked(), None),
        Job(unimportable.double, 4),
        Job(lambda _: os.getpid(), None),
        Job(crash, os.getpid()),
        Job(abs, -3),
    ]
    with runner(2, None) as run:
        outcomes = dict(run(jobs))
    assert [outcomes[place] for place in (0, 1, 2, 5)] == [True, False, 8, 3]
    assert outcomes[3] != os.getpid()
    assert "terminated" in str(outcomes[4])


def test_finished_rows_survive_ctrl_c():
    def interrupt(bars):
        raise KeyboardInterrupt

    settings = {"features": ["rsi(14)", "rsi(7)", interrupt, "rsi(5)"]}
    with pytest.warns(UserWarning, match="2 of 4 rows finished"):
        table = dq.sweep(MARKETS["reverting"], settings, workers=1)
    assert table["features"].tolist() == ["rsi(14)", "rsi(7)"]
    assert table.attrs == {"n_trials": 4, "interrupted": True}


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal to a process group")
def test_ctrl_c_stops_a_busy_worker_quietly(tmp_path):
    code = (
        "import os, signal, time, dynaq as dq\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "caller = os.getpid()\n"
        "def endless(bars):\n"
        "    if os.getpid() != caller: print('busy', flush=True)\n"
        "    time.sleep(600)\n"
        "settings = {'features': ['rsi(14)', endless, endless]}\n"
        "print(len(dq.sweep(dq.simulate.random_walk(500), settings, workers=2)))\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], start_new_session=True, **pipes) as child:
        assert child.stdout.readline() == "busy\n"
        os.killpg(child.pid, signal.SIGINT)
        printed, complaints = child.communicate(timeout=60)
    assert printed == "1\n"
    assert "Traceback" not in complaints


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """The address of a real `dask scheduler` with two workers, all on loopback."""
    distributed = pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("dask")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", "scheduler.json"]
    worker = ["worker", "--no-nanny", "--nthreads", "2", "--local-directory", "."]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command, *local], cwd=folder, stderr=subprocess.DEVNULL
        )
        for command in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        deadline = time.monotonic() + 60
        while not (folder / "scheduler.json").exists():
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.05)
        with distributed.Client(scheduler_file=str(folder / "scheduler.json")) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
            assert all(a.startswith("tcp://127.0.0.1:") for a in (address, *client.nthreads()))
        yield address
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_jobs_get_one_thread_wherever_they_run(scheduler):
    jobs = [Job(lambda _: {pool["num_threads"] for pool in threadpool_info()}, None)] * 6
    with ThreadPoolExecutor(2) as threads:
        for executor in (None, threads, scheduler):
            with runner(None, executor) as run:
                assert [found for _, found in run(jobs)] == [{1}] * 6


def test_a_dask_client_gives_the_same_table_from_both_workers(scheduler, on_one_core):
    from distributed import Client

    with Client(scheduler) as client:
        pd.testing.assert_frame_equal(swept(executor=client), on_one_core, check_exact=True)
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(counts) == 2
    assert min(counts.values()) > 0


def test_the_command_gives_the_same_rows_on_a_scheduler(scheduler, files, capsys):
    printed = []
    for where in (["--workers", "1"], ["--scheduler", scheduler]):
        assert main(["sweep", *files, "--set", "bins=4,8", "--json", *where]) == 0
        printed.append(json.loads(capsys.readouterr().out))
    assert printed[0] == printed[1]
    assert printed[0]["n_trials"] == 4
    assert (printed[0]["best"]["symbol"], printed[0]["best"]["verdict"]) == ("reverting", "edge")


def test_the_command_prints_and_writes_its_table(files, tmp_path, capsys):
    out, missing = tmp_path / "rows.csv", str(tmp_path / "=missing.csv")
    settings = ["--set", "regressor=linear,tree", "--set", "cost-bps=1", "--workers", "1"]
    assert main(["sweep", files[0], missing, *settings, "--out", str(out)]) == 0
    printed = capsys.readouterr()
    assert "allowing for 2 trials: 2." in printed.out
    assert "Failed: =missing" in printed.err
    assert pd.read_csv(out)["symbol"].tolist() == ["reverting"] * 2 + ["'=missing"] * 2
    assert main(["sweep", missing]) == 1
    assert "every trial failed" in capsys.readouterr().err


def test_files_may_hold_several_symbols_or_share_a_name(tmp_path):
    long = pd.concat({name: bars[["close"]] for name, bars in MARKETS.items()}, names=["symbol"])
    long.to_csv(tmp_path / "long.csv")
    MARKETS["walk"][["close"]].to_csv(tmp_path / "walk.csv")
    table = dq.sweep([tmp_path / "long.csv", tmp_path / "walk.csv"], workers=1)
    assert [symbol.split()[0] for symbol in table["symbol"]] == [*MARKETS, "walk"]
    assert table["symbol"].is_unique
    assert table["verdict"].tolist() == ["edge", "no edge", "error", "no edge"]


def test_each_column_of_closes_is_a_symbol():
    closes = pd.DataFrame({name: bars["close"] for name, bars in MARKETS.items()})
    assert dq.sweep(closes, workers=1).equals(dq.sweep(MARKETS, workers=1))


def test_a_scheduler_that_does_not_answer_takes_one_line(files, capsys, monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert main(["sweep", *files, "--scheduler", address]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"Error: no Dask scheduler answers at {address}")


def test_settings_are_read_and_never_run():
    texts = ["positions=(0,1),(-1,0,1)", "features=rsi(14),(x1,'my column')", "rolling=true,False"]
    assert parse_settings([*texts, "aim=exit(1)"]) == {
        "positions": [[0, 1], [-1, 0, 1]],
        "features": ["rsi(14)", ["x1", "my column"]],
        "rolling": [True, False],
        "aim": ["exit(1)"],
    }
    for text in ("bins", "bins=", "bins=(4", "bins=2**9", "bins=1]+[2"):
        with pytest.raises(ValueError, match="--set takes"):
            parse_settings([text])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"settings": {"binz": [4]}}, "binz"),
        ({"settings": {"bins": []}}, "a value or more"),
        ({"settings": {"seed": [1, 2]}}, "give seeds as"),
        ({"settings": {"bins": range(10**12)}}, "1,000,000 rows"),
        ({"settings": {"gamma": np.zeros(2000)}, "seeds": 2000}, "1,000,000 rows"),
        ({"seeds": []}, "number of seeds"),
        ({"workers": 0}, "workers must be at least 1"),
        ({"executor": ""}, "scheduler's address"),
        ({"executor": ThreadPoolExecutor(1), "workers": 2}, "leave it out"),
    ],
)
def test_mistakes_are_refused(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        dq.sweep(MARKETS, **arguments)


@pytest.mark.parametrize(
    ("own", "p_value", "among_ten"),
    [
        ("edge", 0.004, "edge"),
        ("edge", 0.006, "no edge"),
        ("no edge", 0.0, "no edge"),
        ("suspect", 0.0, "suspect"),
        ("suspect", 0.9, "suspect"),
        ("too little data", 0.0, "too little data"),
    ],
)
def test_many_trials_only_ever_take_an_edge_away(own, p_value, among_ten):
    assert judge_among(10, {"verdict": own, "p_value": p_value})["verdict"] == among_ten


def test_an_executor_that_breaks_is_an_error_that_holds_the_finished_rows():
    def stop(bars):
        executor.shutdown(wait=False, cancel_futures=True)
        return bars["close"].diff()

    def slow(bars):
        time.sleep(0.05)
        return bars["close"].diff()

    settings = {"features": [slow, stop, "rsi(5)"]}
    with (
        ThreadPoolExecutor(1) as executor,
        pytest.warns(UserWarning, match="interrupted"),
        pytest.raises(ConnectionError, match="stopped running jobs") as caught,
    ):
        dq.sweep(MARKETS["walk"], settings, executor=executor)
    assert caught.value.table["features"][0] == "slow"


def test_a_panel_is_one_market_and_its_symbols_are_otherwise_rows(files, monkeypatch):
    def walk_forward(strategy, market, **windows):
        given.append(list(market) if is_panel(market) else "bars")
        return dq.walk_forward(strategy, MARKETS["walk"], **windows)

    monkeypatch.setattr(sys.modules["dynaq.research.sweep"], "walk_forward", walk_forward)
    closes = pd.DataFrame({name: bars["close"] for name, bars in MARKETS.items()})
    for prices in (files, MARKETS, closes):
        given = []
        assert dq.sweep(prices, panel=True, workers=1)["symbol"].tolist() == ["panel"]
        assert given == [list(MARKETS)]
    given = []
    table = dq.sweep({"A": MARKETS, "B": files[0], "C": closes}, workers=1)
    assert table["symbol"].tolist() == ["A", "B", "C"]
    assert given == [list(MARKETS), "bars", list(MARKETS)]
    with pytest.raises(ValueError, match="hold panels"):
        dq.sweep({"A": MARKETS}, panel=True)


def test_a_panels_row_is_its_walk_forward_test_here_and_on_dask(scheduler, files, capsys):
    alone = dq.walk_forward(dq.Strategy(), dq.read_panel(files[:2]))
    for where in (["--workers", "1"], ["--scheduler", scheduler]):
        assert main(["sweep", *files[:2], "--panel", "--json", *where]) == 0
        (row,) = json.loads(capsys.readouterr().out)["rows"]
        assert (row["symbol"], row["verdict"]) == ("panel", alone.verdict)
        assert (row["sharpe"], row["p_value"]) == (alone.stats["sharpe"], alone.p_value)
