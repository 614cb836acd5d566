"""Times calls in units of the reference loop, which cancels most of a machine's speed and noise."""

import gc
import sys
import time
from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

from dynaq._threads import one_thread
from dynaq.bench.cases import CASES, REFERENCE_STEPS, Call, reference_loop
from dynaq.report.progress import progress_bar

_FEWEST_ROUNDS = 3
_QUIET = 1.03  # the reference loop's wall time over its CPU time, if it has a core to itself


class Timing(NamedTuple):
    """The time of one `unit` of a case's work, such as a step or a bar."""

    unit: str
    seconds: float
    cost: float  # in steps of the reference loop


class _Lap(NamedTuple):
    cpu: float
    wall: float


def time_cases(names: list[str], seconds: float) -> dict[str, Timing]:
    """Time the cases in turns for about `seconds`, so that a noisy spell touches each a little."""
    calls = {name: CASES[name].setup(CASES[name].size) for name in names}
    for call in calls.values():
        call()  # the first call also imports, and fills caches
    with one_thread():
        laps = _take_turns(calls, seconds)
    references = [reference for pairs in laps.values() for reference, _ in pairs]
    is_quiet = sum(lap.wall for lap in references) < _QUIET * sum(lap.cpu for lap in references)

    def duration(lap: _Lap) -> float:
        if sys.platform == "win32":  # its CPU clock ticks only 64 times a second
            return lap.wall
        # Wall time also sees a call that waits, but on a busy machine it counts others' work.
        return max(lap) if is_quiet else lap.cpu

    timings = {}
    for name, pairs in laps.items():
        each = median(duration(lap) for _, lap in pairs) / CASES[name].size
        loops = median(duration(lap) / duration(reference) for reference, lap in pairs)
        timings[name] = Timing(CASES[name].unit, each, loops * REFERENCE_STEPS / CASES[name].size)
    return timings


def _take_turns(calls: Mapping[str, Call], seconds: float) -> dict[str, list[tuple[_Lap, _Lap]]]:
    """For each call, its laps, each after a lap of the reference loop."""
    laps: dict[str, list[tuple[_Lap, _Lap]]] = {name: [] for name in calls}
    start, n_rounds = time.monotonic(), 0
    with progress_bar("Timing", seconds, None) as report:
        while n_rounds < _FEWEST_ROUNDS or time.monotonic() - start < seconds:
            for name, call in calls.items():
                laps[name].append((_lap(reference_loop), _lap(call)))
            n_rounds += 1
            report(time.monotonic() - start)
    return laps


def _lap(call: Call) -> _Lap:
    gc.disable()  # as timeit does: a collection's cost depends on the rest of the process
    try:
        cpu, wall = time.process_time(), time.perf_counter()
        call()
        return _Lap(time.process_time() - cpu, time.perf_counter() - wall)
    finally:
        gc.enable()
