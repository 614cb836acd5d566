"""A session's hours, for bars that come a few at a time."""

import numpy as np

from dynaq._checks import Bools
from dynaq.market.session import Clock, Session

_DAY = 86_400e6


class Hours:
    def __init__(self, session: Session | None, lag: int) -> None:
        self._session, self._lag = session, lag
        # The last time and the shortest gap, in microseconds, then the last answer.
        self.memory = np.array([np.nan, _DAY, 1.0])

    @property
    def was_open(self) -> bool:
        return bool(self.memory[2])

    def may_hold(self, clock: Clock | None) -> Bools | None:
        """`Session.may_hold` for the next bars. Two earlier times tell it the spacing so far."""
        if self._session is None or clock is None:
            return None
        last, shortest = self.memory[:2].tolist()
        earlier = np.array([] if np.isnan(last) else [last - shortest, last], np.int64)
        clock = np.concatenate([earlier.view("M8[us]"), clock])
        may_hold, times = self._session.may_hold(clock, self._lag), clock.view(np.int64)
        self.memory[:] = times[-1], abs(np.diff(times)).min(initial=int(shortest)), may_hold[-1]
        return may_hold[len(earlier) :]
