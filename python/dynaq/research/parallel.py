"""Runs jobs on this machine's cores, on an executor or on Dask, with the same bits everywhere.

A walk-forward test holds the GIL for most of its time, so cores need processes. They are loky's,
which take lambdas and never import the user's script. The calling process works too, so that a
small batch does not wait for them to start.
"""

import pickle
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, as_completed
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeAlias

from joblib import cpu_count, wrap_non_picklable_objects
from joblib.externals.loky import ProcessPoolExecutor

from dynaq._checks import require_extra, whole_number
from dynaq._threads import one_thread

MAX_WORKERS = 1024
_CONNECT_SECONDS = 10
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
            yield partial(_on_dask, client)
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


def _on_executor(executor: Executor, jobs: Sequence[Job]) -> Outcomes:
    places: dict[Future[Any], int] = {}
    try:
        with one_thread():  # gives this process its threads back, if the workers are in it
            for place, job in enumerate(jobs):
                function = wrap_non_picklable_objects(job.function)
                places[executor.submit(_run_on_worker, function, job.data)] = place
            for future in as_completed(places):
                yield places[future], _outcome(future.result)
    except KeyboardInterrupt:
        yield from ((places[done], _outcome(done.result)) for done in places if done.done())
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


def _on_dask(client: Any, jobs: Sequence[Job]) -> Outcomes:
    if not client.nthreads():
        warnings.warn("the Dask scheduler has no workers yet; waiting for one", stacklevel=2)
    # Unlike scattered data, a task's result outlives the worker that held it.
    shared = {id(job.data): job.data for job in jobs}
    sent = {key: client.submit(_same, data, pure=False) for key, data in shared.items()}
    remote = [Job(job.function, sent[id(job.data)]) for job in jobs]
    yield from _on_executor(client.get_executor(pure=False), remote)


def _same(data: Any) -> Any:
    return data


def _on_cores(n_cores: int, jobs: Sequence[Job]) -> Outcomes:
    waiting = deque(enumerate(jobs))
    finished: SimpleQueue[tuple[int, Any]] = SimpleQueue()
    lanes = [_Lane(waiting, finished) for _ in range(min(n_cores, len(jobs)) - 1)]
    try:
        for lane in lanes:
            lane.start()
        for _ in jobs:
            if finished.empty() and (taken := _take(waiting)):
                yield taken[0], _outcome(_run, *taken[1])
                continue
            place, outcome = finished.get()
            yield place, _outcome(_run, *jobs[place]) if isinstance(outcome, _Unsent) else outcome
    except KeyboardInterrupt:
        waiting.clear()
        while not finished.empty():
            place, outcome = finished.get()
            if not isinstance(outcome, _Unsent):
                yield place, outcome
        raise
    finally:
        waiting.clear()
        for lane in lanes:
            lane.stop()


def _take(waiting: deque[tuple[int, Job]]) -> tuple[int, Job] | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


class _Unsent:
    """The outcome of a job that cannot reach another process, which the caller then runs."""


class _Lane(threading.Thread):
    """Feeds a process of its own, so that a crash costs only the job that caused it."""

    def __init__(
        self, waiting: deque[tuple[int, Job]], finished: "SimpleQueue[tuple[int, Any]]"
    ) -> None:
        super().__init__(daemon=True)
        self._waiting, self._finished, self._busy = waiting, finished, False
        self._pool = ProcessPoolExecutor(
            1, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN), env=_ONE_THREAD
        )

    def run(self) -> None:
        failure = _outcome(self._call, _warm_up)
        if failure is not None and self._waiting:
            warnings.warn(f"a core is left idle: its process failed ({failure})", stacklevel=1)
        while failure is None and (taken := _take(self._waiting)):
            place, job = taken
            self._busy = True
            packed = _outcome(pickle.dumps, wrap_non_picklable_objects(job))
            sendable = isinstance(packed, bytes)
            outcome = _outcome(self._call, _run_packed, packed) if sendable else _Unsent()
            self._busy = False
            self._finished.put((place, outcome))
            failure = outcome if isinstance(outcome, BrokenExecutor) else None

    def stop(self) -> None:
        self._pool.shutdown(wait=self._busy, kill_workers=self._busy)

    def _call(self, *call: Any) -> Any:
        return self._pool.submit(*call).result()


def _warm_up() -> None:
    import_module("dynaq.research.sweep")


def _run_packed(packed: bytes) -> Any:
    job = _outcome(pickle.loads, packed)
    return _Unsent() if isinstance(job, Exception) else _run(job.function, job.data)
