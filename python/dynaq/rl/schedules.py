"""Step sizes and exploration rates that fall as learning goes on.

For alpha, `k` counts earlier updates of the same state and action; for epsilon, real steps.
"""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, TypeAlias

from dynaq._checks import positive_number, real_number

CONSTANT, HARMONIC, GEOMETRIC = range(3)
_TINY = 1e-150  # a geometric rate stops here, well before the slow subnormal numbers


@dataclass(frozen=True)
class Harmonic:
    """A rate of `a / (b + k)`, at most 1. `Harmonic(1, 1)` averages all targets equally.

    Parameters
    ----------
    a, b
        Both above zero. With `a == b`, the rate starts at 1 and has halved at `k == b`.
    floor
        The rate falls no lower than this.

    Examples
    --------
    >>> dq.Harmonic(10, 10)(30)
    0.25
    """

    a: float
    b: float
    floor: float = 0.0

    def __post_init__(self) -> None:
        vars(self).update(
            a=positive_number("Harmonic's a", self.a),
            b=positive_number("Harmonic's b", self.b),
            floor=real_number("Harmonic's floor", self.floor, 0, 1),
        )

    def __call__(self, k: int) -> float:
        return min(max(self.a / (self.b + k), self.floor), 1.0)


@dataclass(frozen=True)
class Geometric:
    """A rate of `start * decay**k`.

    Parameters
    ----------
    start
        The first rate, from 0 to 1.
    decay
        What each step multiplies the rate by. At 0.999 it halves in about 700 steps.
    floor
        The rate falls no lower than this.

    Examples
    --------
    >>> dq.Geometric(0.8, 0.5)(2)
    0.2
    """

    start: float
    decay: float
    floor: float = 0.0

    def __post_init__(self) -> None:
        vars(self).update(
            start=real_number("Geometric's start", self.start, 0, 1),
            decay=real_number("Geometric's decay", self.decay, 0, 1),
            floor=real_number("Geometric's floor", self.floor, 0, 1),
        )

    def __call__(self, k: int) -> float:
        return max(self.start * self.decay**k, self.floor)


RateSchedule: TypeAlias = float | Harmonic | Geometric


class Rate(NamedTuple):
    """A schedule as the kernels take it. Its clock is k if harmonic, or else the rate itself."""

    kind: int
    scale: float
    shape: float
    floor: float

    @property
    def first_clock(self) -> float:
        return 0.0 if self.kind == HARMONIC else max(self.scale, self.floor)

    @property
    def max_clock(self) -> float:
        return 2.0**53 if self.kind == HARMONIC else 1.0


def as_rate(schedule: RateSchedule) -> Rate:
    if isinstance(schedule, Harmonic):
        return Rate(HARMONIC, schedule.a, schedule.b, schedule.floor)
    if isinstance(schedule, Geometric):
        return Rate(GEOMETRIC, schedule.start, schedule.decay, max(schedule.floor, _TINY))
    return Rate(CONSTANT, schedule, 1.0, 0.0)


def checked_schedule(name: str, schedule: Any) -> RateSchedule:
    if isinstance(schedule, Harmonic | Geometric):
        return schedule
    try:
        return real_number(name, schedule, 0, 1)
    except TypeError:
        raise TypeError(
            f"{name} must be a number, a Harmonic or a Geometric, not {schedule!r}"
        ) from None


def to_json(schedule: RateSchedule) -> Any:
    return asdict(schedule) if isinstance(schedule, Harmonic | Geometric) else schedule


def from_json(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    return Geometric(**stored) if "decay" in stored else Harmonic(**stored)
