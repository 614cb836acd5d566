"""An earlier run of `dynaq bench --json`, and what has become slower since."""

import json
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

import dynaq as dq
from dynaq._checks import positive_number
from dynaq.bench.timing import Timing


def environment() -> dict[str, str]:
    """What, besides dynaq's own code, moves the costs."""
    return {
        "backend": dq.backend(),
        "platform": f"{platform.system()} {platform.machine()}",
        "python": ".".join(platform.python_version_tuple()[:2]),
        "numpy": np.__version__,
        "pandas": pd.__version__,
    }


class EarlierRun(NamedTuple):
    costs: dict[str, float]
    environment: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            run = json.loads(path.read_bytes())
            cases = run["cases"]
            costs = {name: positive_number(name, cases[name]["cost"]) for name in cases}
            return cls(costs, dict(run["environment"]))
        except (ValueError, TypeError, LookupError):
            raise ValueError(
                f"{path} is not a baseline; make one with: dynaq bench --json > baseline.json"
            ) from None

    def changes(self, timings: Mapping[str, Timing]) -> dict[str, float]:
        """For each case that both runs have, its rise in cost: 0.5 is 50% longer."""
        shared = [name for name in timings if name in self.costs]
        return {name: timings[name].cost / self.costs[name] - 1 for name in shared}

    def differences(self) -> list[str]:
        """How that run's environment differs from this one's."""
        return [
            f"{name} was {self.environment.get(name)} and is {now}"
            for name, now in environment().items()
            if self.environment.get(name) != now
        ]
