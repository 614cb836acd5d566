"""The hours of each day in which positions may be held."""

import datetime as dt
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Bools, Floats

_DAY = np.timedelta64(24, "h")
Clock = NDArray[np.datetime64]  # times as the bars' own wall clock shows them


class Session(NamedTuple):
    """From `start` until before `end`, as "HH:MM:SS". It may pass midnight."""

    start: str
    end: str

    @classmethod
    def of(cls, given: Any) -> Self:
        try:
            start, end = (dt.time(*map(int, str(time).split(":"))) for time in given)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            example = '("09:30", "15:55")'
            raise ValueError(f"session must be two times, such as {example}: {given!r}") from None
        if start == end:
            raise ValueError(
                f"the session starts and ends at {start}; leave it out to trade all day"
            )
        return cls(start.isoformat(), end.isoformat())

    def may_hold(self, clock: Clock, lag: int) -> Bools:
        """After which bars a position may be wanted: one that can still be closed in the session.

        Bars are taken to follow at the shortest spacing seen so far, so no later bar has a say.
        """
        spacing = np.minimum.accumulate(abs(np.diff(clock, prepend=clock[:1] - _DAY)))
        return np.asarray(self._since_start(clock) % _DAY + (lag + 1) * spacing < self._length)

    def must_be_flat(self, clock: Clock, fills: Floats) -> Bools:
        """By (bar, symbol): outside the session, and on its last bar, also if it closes early."""
        days, since = np.divmod(self._since_start(clock), _DAY)
        outside = (since >= self._length)[:, None]
        stages = np.where(outside | ~np.isnan(fills), days[:, None] + outside / 2, np.inf)
        next_stage = np.minimum.accumulate(stages[:0:-1])[::-1]
        closing = np.zeros(fills.shape, bool)
        closing[:-1] = (next_stage > days[:-1, None]) & np.isfinite(next_stage)
        return np.asarray(outside | closing)

    def _since_start(self, clock: Clock) -> NDArray[np.timedelta64]:
        return clock - np.datetime64(f"1970-01-01T{self.start}")

    @property
    def _length(self) -> np.timedelta64:
        return self._since_start(np.array([f"1970-01-01T{self.end}"], "M8[s]"))[0] % _DAY  # type: ignore[no-any-return]

    def __str__(self) -> str:
        return " to ".join(time.removesuffix(":00") for time in self)
