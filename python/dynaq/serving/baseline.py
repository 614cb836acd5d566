"""What the training bars were like: the yardstick of a trader's guards and of its health."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats, flag, real_number, whole_number
from dynaq.control.policy import Policy
from dynaq.market.bars import listed
from dynaq.market.feature_kinds import Feature
from dynaq.market.session import Clock
from dynaq.market.terms import Terms
from dynaq.serving.blocks import DAY, as_time
from dynaq.serving.guards import GuardError, Spacing, assumed_jump_limits
from dynaq.serving.landmarks import Landmarks
from dynaq.serving.record import TrackRecord
from dynaq.storage import State

_MEMORY = "baseline.memory."
_LAST_STAMP = 1e13


class Memory(NamedTuple):
    """All that a trader remembers."""

    time: str | None  # of its last bar
    arrays: Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Baseline:
    """Arrays have a row for each of `symbols`. A file of version 1 has only what is `assumed`."""

    symbols: tuple[str, ...]  # one symbol's bars may have the name ""
    spacing: Spacing
    first: float  # the `stamps` of the first and last bar
    last: float
    jumps: Floats  # dynaq_jump_limits
    costs: Floats  # of trading a target of 1
    lagged: bool  # whether a target starts to earn only at the next close
    on_wall_clock: bool = False  # whether its stamps are local times; version 1 kept no zone
    settling: int = 0  # bars after which the position no longer depends on where it started
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)  # of features, by name
    landmarks: Landmarks | None = None
    memory: Memory | None = None  # a trader's, after all the training bars

    @classmethod
    def assumed(cls, training: Any, terms: Terms) -> Self:
        """From a `Training` alone."""
        symbols, spacing = training.symbols or ("",), Spacing.assumed(training.periods_per_year)
        jumps = np.tile(assumed_jump_limits(terms.fractional), (len(symbols), 1))
        baseline = cls(symbols, spacing, 0, 0, jumps, np.zeros(len(symbols)), bool(terms.lag), True)
        return baseline.spanning(np.array([training.first, training.last], "M8[us]"), np.zeros(2))

    def stamps(self, clock: Clock, seconds: Floats) -> Floats:
        """What bars are matched by, in seconds: daily ones by local date, and others by instant."""
        if self.spacing.by_date:
            return np.asarray(clock.astype("M8[D]").astype(float) * DAY)
        return np.asarray(clock.astype(float) / 1e6 if self.on_wall_clock else seconds)

    def spanning(self, clock: Clock, seconds: Floats) -> Self:
        first, last = self.stamps(clock[[0, -1]], seconds[[0, -1]]).tolist()
        return replace(self, first=first, last=last)

    def rows(self, array: Floats, symbols: Sequence[str], others: Any) -> Floats:
        """A row for each of these symbols, with `others` for those that training did not have."""
        if len(symbols) == len(self.symbols) == 1:
            return array.copy()
        place = {symbol: j for j, symbol in enumerate(self.symbols)}
        padded = np.concatenate([array, np.broadcast_to(others, array[:1].shape)])
        return padded[[place.get(symbol, -1) for symbol in symbols]]

    def jumps_of(self, symbols: Sequence[str]) -> Floats:
        return self.rows(self.jumps, symbols, self.jumps.max(axis=0))

    def recognises(self, subject: str, symbols: Sequence[str], marks: Landmarks | None) -> bool:
        """Whether the prices prove that this is the same market. Another is refused."""
        agree = None
        if marks is not None and (own := self.landmarks) is not None:
            if len(symbols) == len(self.symbols) == 1:  # a symbol may be renamed, or have no name
                marks = marks._replace(symbols=own.symbols[: len(marks.symbols)])
            agree = own.agree_with(marks)
        if agree is False:
            raise GuardError(
                f"{subject} another symbol than this policy learned from: on the same dates, their "
                "prices moved differently"
            )
        names, known = ({name.casefold() for name in s} - {""} for s in (symbols, self.symbols))
        if not agree and names and known and names.isdisjoint(known):
            raise GuardError(
                f"{subject} another symbol, {listed(symbols, 5)}: this policy learned from "
                f"{listed(self.symbols, 5)}"
            )
        return bool(agree)

    def state(self) -> State:
        names = ("symbols", "first", "last", "lagged", "on_wall_clock", "settling", "ranges")
        settings = {name: getattr(self, name) for name in names} | self.spacing._asdict()
        arrays: dict[str, Any] = {"baseline.jumps": self.jumps, "baseline.costs": self.costs}
        if self.landmarks is not None and self.memory is not None:
            settings |= {"landmarks": self.landmarks.symbols, "time": self.memory.time}
            _, arrays["baseline.stamps"], arrays["baseline.landmarks"] = self.landmarks
            arrays |= {_MEMORY + name: array for name, array in self.memory.arrays.items()}
        return State(settings, arrays)

    @classmethod
    def restored(cls, stored: Mapping[str, Any], state: State) -> Self:
        """The rest of the memory is checked when a trader takes it."""
        symbols = tuple(map(str, stored["symbols"]))
        jumps = state.array("baseline.jumps", np.float64, len(symbols), 2)
        costs = state.array("baseline.costs", np.float64, len(symbols))
        if not (symbols and (np.append(jumps, costs) >= 0).all()):
            raise ValueError("its guards' limits or its costs are impossible")
        landmarks = memory = None
        if "landmarks" in stored:
            marks = state.arrays["baseline.stamps"], state.arrays["baseline.landmarks"]
            landmarks = Landmarks.checked(stored["landmarks"], *marks)
            kept = {name: np.array(a) for name, a in state.arrays.items() if _MEMORY in name}
            arrays = {name.removeprefix(_MEMORY): array for name, array in kept.items()}
            shapes = arrays["prices"].shape, arrays["gains"].shape
            if shapes != ((len(symbols), 12), (9,)):
                raise ValueError("its memory has the wrong size")
            memory = Memory(as_time(stored["time"]).isoformat(), arrays)
        return cls(
            symbols,
            Spacing(*(real_number(name, stored[name], 0) for name in Spacing._fields)),
            real_number("first", stored["first"], -_LAST_STAMP, _LAST_STAMP),
            real_number("last", stored["last"], -_LAST_STAMP, _LAST_STAMP),
            jumps,
            costs,
            flag("lagged", stored["lagged"]),
            flag("on_wall_clock", stored["on_wall_clock"]),
            whole_number("settling", stored["settling"]),
            {
                str(name): (real_number("low", low), real_number("high", high))
                for name, (low, high) in stored["ranges"].items()
            },
            landmarks,
            memory,
        )


def settling_bars(policy: Policy, states: NDArray[np.int32]) -> int:
    """Costs make a position depend on the one before. This is twice the longest that it took runs
    from a flat start to meet the unbroken run."""
    unbroken, horizon = policy.follow(states), 16
    while True:
        ages = np.flatnonzero(policy.follow(states, horizon=horizon) != unbroken) % horizon
        longest = 2 * int(ages.max(initial=-1) + 1)
        if longest <= horizon or horizon * 4 >= len(states):
            return longest
        horizon *= 2


def ranges_of(columns: Mapping[str, Floats]) -> dict[str, tuple[float, float]]:
    found = {
        name: (float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None)))
        for name, values in columns.items()
    }
    return {name: span for name, span in found.items() if math.isfinite(span[1] - span[0])}


@dataclass(frozen=True, eq=False)
class Served:
    """All that a trader needs of a fitted strategy."""

    policy: Policy
    features: Sequence[Feature]
    terms: Terms
    periods_per_year: float
    baseline: Baseline
    record: TrackRecord | None
