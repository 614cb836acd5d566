"""Runs jobs on this machine's cores, on an executor or on Dask, with the same bits everywhere.

A walk-forward test holds the GIL for most of its time, so cores need processes. They are loky's,
which take lambdas and never import the user's script. The calling process works too, so that a
small batch does not wait for them to start.
"""

import math
import os
import pickle
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from multiprocessing import Pipe
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeAlias

from joblib import cpu_count, wrap_non_picklable_objects
from joblib.externals.loky import ProcessPoolExecutor

from dynaq._checks import require_extra, whole_number
from dynaq._threads import one_thread

MAX_WORKERS = 1024
_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 30  # how long a scheduler that is given by its address may have no workers
_QUIET_SECONDS = 1  # without an outcome, before the cluster is looked at
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


class Job(NamedTuple):
    function: Callable[[Any], Any]
    data: Any  # many jobs may share it, and Dask is sent it once


# A job's place in the list, and what it returned or the exception that it raised.
Outcomes: TypeAlias = Generator[tuple[int, Any], None, None]
Runner: TypeAlias = Callable[[Sequence[Job]], Outcomes]


@contextmanager
def runner(workers: int | None, executor: Any) -> Iterator[Runner]:
    """Yield what runs jobs. Closing its generator early abandons those that are unfinished."""
    if executor is not None and workers is not None:
        raise ValueError("workers counts this machine's cores; with an executor, leave it out")
    if executor is None:
        n = cpu_count() if workers is None else whole_number("workers", workers, 1, MAX_WORKERS)
        yield partial(_on_cores, n)
    elif isinstance(executor, Executor):
        yield partial(_on_executor, executor)
    elif hasattr(executor, "get_executor"):
        yield partial(_on_dask, executor)
    elif isinstance(executor, str) and executor.strip():
        with _connect(executor) as client:
            yield partial(_on_dask, client, patience=_WORKERLESS_SECONDS)
    else:
        raise ValueError(
            "the executor must be a Dask scheduler's address, a Dask client or a "
            f"concurrent.futures executor, not {executor!r}"
        )


def _run(function: Callable[[Any], Any], data: Any) -> Any:
    with one_thread():
        return function(data)


def _run_on_worker(function: Callable[[Any], Any], data: Any) -> Any:
    one_thread()  # not lifted, since the worker's other threads may be in the midst of a job
    return function(data)


def _outcome(call: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return call(*arguments)
    except (Exception, CancelledError) as error:
        return error.with_traceback(None)


def _on_executor(
    executor: Executor, jobs: Sequence[Job], check: Callable[[], None] = lambda: None
) -> Outcomes:
    """`check` is called when a job fails or none finishes, to raise if the executor is to blame."""
    places: dict[Future[Any], int] = {}
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
    try:
        with one_thread():  # gives this process its threads back, if the workers are in it
            for place, job in enumerate(jobs):
                function = wrap_non_picklable_objects(job.function)
                future = executor.submit(_run_on_worker, function, job.data)
                places[future] = place
                future.add_done_callback(finished.put)
            while places:
                try:
                    future = finished.get(timeout=_QUIET_SECONDS)
                except Empty:
                    check()
                    continue
                outcome = _outcome(future.result)
                if isinstance(outcome, Exception):
                    check()
                if isinstance(outcome, BrokenExecutor | CancelledError):
                    raise ConnectionError(f"the executor stopped running jobs ({outcome!r})")
                yield places.pop(future), outcome
    except (KeyboardInterrupt, ConnectionError):
        done = {places[future]: _outcome(future.result) for future in places if future.done()}
        yield from (item for item in done.items() if not isinstance(item[1], BaseException))
        raise
    finally:
        for future in places:
            future.cancel()


def _connect(address: str) -> Any:
    client = require_extra("distributed", "dask").Client
    try:
        return client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"no Dask scheduler answers at {address} ({error}); "
            "give the address that `dask scheduler` prints, such as tcp://HOST:8786"
        ) from None


def _on_dask(client: Any, jobs: Sequence[Job], patience: float = math.inf) -> Outcomes:
    """`patience` is how many seconds to wait while there are no workers."""
    address = client.scheduler.address
    workerless_since: float | None = None

    def check() -> None:
        nonlocal workerless_since
        workers = _outcome(client.nthreads) if client.status == "running" else None
        if not isinstance(workers, dict):
            raise ConnectionError(f"the Dask scheduler at {address} was lost")
        if workers:
            workerless_since = None
        elif workerless_since is None:
            workerless_since = time.monotonic()
            warnings.warn("the Dask scheduler has no workers; waiting for one", stacklevel=1)
        elif time.monotonic() - workerless_since > patience:
            raise ConnectionError(
                f"the Dask scheduler at {address} has had no workers for {patience:g} seconds: "
                f"start one with `dask worker {address}`"
            )

    check()
    # Unlike scattered data, a task's result outlives the worker that held it.
    shared = {id(job.data): job.data for job in jobs}
    sent = {key: client.submit(_same, data, pure=False) for key, data in shared.items()}
    remote = [Job(job.function, sent[id(job.data)]) for job in jobs]
    yield from _on_executor(client.get_executor(pure=False), remote, check)


def _same(data: Any) -> Any:
    return data


def _on_cores(n_cores: int, jobs: Sequence[Job]) -> Outcomes:
    waiting = deque(enumerate(jobs))
    with _workers(min(n_cores, len(jobs)) - 1, waiting) as finished:
        try:
            for _ in jobs:
                if finished.empty() and (taken := _take(waiting)):
                    place, outcome = taken[0], _Unsent()
                else:
                    place, outcome = finished.get()
                unsent = isinstance(outcome, _Unsent)
                yield place, _outcome(_run, *jobs[place]) if unsent else outcome
        except KeyboardInterrupt:
            waiting.clear()
            done = [finished.get() for _ in range(finished.qsize())]
            yield from (item for item in done if not isinstance(item[1], _Unsent | BrokenExecutor))
            raise


@contextmanager
def _workers(count: int, waiting: deque[tuple[int, Job]]) -> Iterator[SimpleQueue[tuple[int, Any]]]:
    """Processes that take jobs from `waiting`, and the queue in which their outcomes arrive.

    A crash breaks a whole executor, so each process has its own, and costs only its job.
    """
    finished: SimpleQueue[tuple[int, Any]] = SimpleQueue()
    executors: list[Any] = []
    lifeline, held_end = Pipe(duplex=False)

    def start() -> None:
        executor = ProcessPoolExecutor(1, initializer=_tie, initargs=[lifeline], env=_ONE_THREAD)
        executors.append(executor)
        executor.submit(_warm_up).add_done_callback(partial(go_on, executor, None))

    def go_on(executor: Any, place: int | None, future: Future[Any]) -> None:
        outcome = _outcome(future.result)
        if place is not None:
            finished.put((place, outcome))
        if place is None and outcome is not None and waiting:
            warnings.warn(f"a core is left idle: its process failed ({outcome})", stacklevel=1)
        elif isinstance(outcome, BrokenExecutor) and waiting:
            start()
        elif taken := _take(waiting):
            packed = _outcome(pickle.dumps, wrap_non_picklable_objects(taken[1]))
            sent = _outcome(executor.submit, _run_packed, packed if type(packed) is bytes else b"")
            if isinstance(sent, Exception):
                finished.put((taken[0], _Unsent()))
            else:
                sent.add_done_callback(partial(go_on, executor, taken[0]))

    with lifeline, held_end:
        try:
            for _ in range(count):
                start()
            yield finished
        finally:
            waiting.clear()
            for executor in executors:
                executor.shutdown(kill_workers=True)


def _take(waiting: deque[tuple[int, Job]]) -> tuple[int, Job] | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


class _Unsent:
    """The outcome of a job that cannot reach another process, which the caller then runs."""


def _tie(lifeline: Any) -> None:
    """Leave Ctrl-C to the caller, and end when the caller does, however it ends."""

    def end_with_caller() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()  # nothing is ever sent
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_caller, daemon=True).start()


def _warm_up() -> None:
    import_module("dynaq.research.sweep")


def _run_packed(packed: bytes) -> Any:
    job = _outcome(pickle.loads, packed)
    return _Unsent() if isinstance(job, Exception) else _run(job.function, job.data)
