"""A trader's memory as JSON values, and the checks before it is taken back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import real_number
from dynaq.serving.baseline import Baseline, Memory
from dynaq.serving.guards import GuardError, duration
from dynaq.serving.landmarks import Landmarks

VERSION = 1


def as_snapshot(memory: Memory, layout: Mapping[str, Any], baseline: Baseline) -> dict[str, Any]:
    market: dict[str, Any] = {"symbols": list(baseline.symbols), "spacing": baseline.spacing.usual}
    if (marks := baseline.landmarks) is not None:
        market["landmarks"] = [list(marks.symbols), _plain(marks.stamps), _plain(marks.closes)]
    arrays = {name: _plain(array) for name, array in memory.arrays.items()}
    return {"version": VERSION, **layout, "market": market, "time": memory.time, **arrays}


def _plain(array: NDArray[Any]) -> Any:
    return np.where(np.isfinite(array), array, np.array(None)).tolist()


def memory_in(snapshot: Mapping[str, Any], layout: Mapping[str, Any], fresh: Memory) -> Memory:
    """The snapshots of release 0.1.0 name no market, and lack what traders have gained since."""
    if snapshot["version"] != VERSION:
        raise ValueError(f"its version is {snapshot['version']!r}; upgrade dynaq")
    if differing := [key for key, value in layout.items() if snapshot.get(key) != value]:
        what = " and ".join(differing).replace("levels", "positions")
        raise ValueError(f"it is of a trader with other {what}; start from history instead")
    names = fresh.arrays if "market" in snapshot else ("bars", "held", "before", "memory")
    arrays = {name: np.array(snapshot[name], float) for name in names}
    return Memory(snapshot["time"], {**fresh.arrays, **arrays})


def check_shapes(memory: Memory, fresh: Memory) -> None:
    for name, array in fresh.arrays.items():
        if memory.arrays[name].shape != array.shape or np.isinf(memory.arrays[name]).any():
            raise ValueError(f"its {name!r} has the wrong size, or is infinite")


def check_market(snapshot: Mapping[str, Any], baseline: Baseline) -> None:
    """A later fit is told from another market's by the bars that the two were trained on."""
    if (market := snapshot.get("market")) is None:
        return
    if baseline.spacing.is_unlike(usual := real_number("spacing", market["spacing"])):
        raise GuardError(
            f"this snapshot is of a policy for bars {duration(usual)} apart, and this policy's are "
            f"{duration(baseline.spacing.usual)} apart"
        )
    marks = Landmarks.checked(*market["landmarks"]) if "landmarks" in market else None
    baseline.recognises("this snapshot is of a policy for", market["symbols"], marks)
