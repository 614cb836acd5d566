"""What a trader refuses because it can hardly be meant: the limits, and the words for each.

dynaq.h applies the limits. Each is far beyond anything in training, since a guard that stopped a
trader in a real crash would do more harm than the mistakes that it catches.
"""

import datetime as dt
import math
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from dynaq._checks import Bools, Floats
from dynaq.market.bars import listed
from dynaq.serving.blocks import DAY, shown

UNLIKE = 1.9  # as DYNAQ_UNLIKE
# A stock can halve in a day whatever its past, while a slip of the decimal point is tenfold.
LEAST_RATIO, MOST_RATIO = 3.0, 9.0
_TIMES_LARGEST_MOVE = 10.0
_FEWEST_ODD_GAPS = 6.0
_SHORTEST_DAY = 20 * 3600.0


class GuardError(ValueError):
    """A trader refused what looks like a mistake, and changed nothing.

    If it was meant, make the same call with `confirm=True`.
    """

    def __str__(self) -> str:
        return f"{self.args[0]}. If it is meant, pass confirm=True (--confirm)"


class Status(IntEnum):
    """As dynaq_status."""

    BAD_CLOSE = 1
    BAD_POSITION = 2
    BAD_INPUT = 3
    BAD_TIME = 4
    JUMP = 5
    FAR_POSITION = 6
    OTHER_SPACING = 7


class Spacing(NamedTuple):
    """Seconds between bars. The first three are dynaq_spacing."""

    usual: float = 0.0  # 0 where bars come at no fixed spacing, or it is not known
    shortest: float = 0.0
    most_odd: float = 0.0
    longest: float = 0.0

    @classmethod
    def of(cls, seconds: Floats) -> Self:
        """Weekends, nights and idle minutes make long gaps, so the usual one is a short one."""
        gaps = np.diff(seconds)
        usual, longest = np.quantile(gaps, [0.05, 0.999], method="higher").tolist()
        odd = (gaps > usual * UNLIKE) | (gaps * UNLIKE < usual)
        if odd.mean() > 0.75:
            return cls(longest=longest)
        most_odd = max(_FEWEST_ODD_GAPS, 3.0 * _longest_run(odd))
        return cls(usual, min(usual / 4, float(gaps.min()) / 2), most_odd, longest)

    @classmethod
    def assumed(cls, periods_per_year: float) -> Self:
        """From the bars in a year alone, which tell only daily bars for certain."""
        if 240 <= periods_per_year <= 366:
            return cls(DAY, DAY / 4, _FEWEST_ODD_GAPS, 5 * DAY)
        return cls()

    @property
    def by_date(self) -> bool:
        """Whether a bar is known by its local date, whatever hour it is stamped with."""
        return self.usual >= _SHORTEST_DAY

    def is_unlike(self, usual: float) -> bool:
        return 0 < min(usual, self.usual) * UNLIKE < max(usual, self.usual)


def _longest_run(flags: Bools) -> int:
    return int(np.diff(np.flatnonzero(~np.pad(flags, 1))).max()) - 1


def jump_limits(closes: Floats, needs_positive: bool) -> Floats:
    """A dynaq_jump_limits for each symbol of training's (bars, symbols) closes."""
    limits = np.tile(assumed_jump_limits(needs_positive), (closes.shape[1], 1))
    for row, prices in zip(limits, closes.T, strict=True):
        if len(prices := prices[~np.isnan(prices)]) < 2:
            continue
        largest_change = float(np.abs(np.diff(prices)).max())
        if prices.min() <= 0:  # near zero a ratio says little, so the change must be huge too
            row[:] = MOST_RATIO, 3 * _TIMES_LARGEST_MOVE * largest_change
            continue
        steps = prices[1:] / prices[:-1]
        largest = max(steps.max(), 1 / steps.min())
        if needs_positive:
            scaled = min(max(1 + _TIMES_LARGEST_MOVE * (largest - 1), LEAST_RATIO), MOST_RATIO)
            row[:] = max(scaled, 2 * largest), 0.0
        else:  # it may yet come to zero
            row[:] = max(MOST_RATIO, 2 * largest), 3 * largest_change
    return limits


def assumed_jump_limits(needs_positive: bool) -> Floats:
    """Where training's moves are not known."""
    return np.array([MOST_RATIO if needs_positive else 0.0, 0.0])


def duration(seconds: float) -> str:
    units = (("day", DAY), ("hour", 3600.0), ("minute", 60.0), ("second", 1.0))
    name, size = next((unit for unit in units if seconds >= unit[1]), units[-1])
    count = round(float(seconds) / size, 1 if seconds >= 1 else 6)
    return f"{count:,g} {name}{'s' * (count != 1)}"


def bad_close(close: float, whose: str = "") -> ValueError:
    if math.isfinite(close):
        return ValueError(
            f"the close{whose} is {close:g}, and this policy needs prices above zero; "
            'learn one with sizing="units"'
        )
    return ValueError(f"the close{whose} must be finite, not {close}; skip a bar that has no price")


def bad_input() -> ValueError:
    return ValueError("a feature's value is infinite; pass NaN where it is unknown")


def jump(last: float, close: float, whose: str = "") -> GuardError:
    return GuardError(
        f"the close{whose} jumps from {last:g} to {close:g}, far beyond any move in training; "
        "skip a bad tick, and call adjust before a split"
    )


def bad_time(
    status: int, time: dt.datetime | None, last: dt.datetime | None, gap: float, usual: float
) -> ValueError:
    if status == Status.OTHER_SPACING:
        return GuardError(
            f"these bars are of another spacing: the one at {shown(time)} comes {duration(gap)} "
            f"after the last, and in training they were {duration(usual)} apart"
        )
    problem = "is repeated" if gap == 0 else f"is late: the last one was at {shown(last)}"
    return ValueError(f"the bar at {shown(time)} {problem}")


def check_zones(zone: dt.tzinfo | None, last: dt.datetime) -> None:
    if (zone is None) != (last.tzinfo is None):
        raise ValueError(f"of this time and the last bar's, {last}, only one has a time zone")


def unknown_symbols(name: str, unknown: Iterable[str], known: Iterable[str]) -> ValueError:
    return ValueError(
        f"{name} names {listed(sorted(unknown), 5)}, and this trader serves {listed(known, 5)}; "
        "for others, make one with strategy.trader(symbols=...)"
    )
