"""What happened in one call of `train`, and when that call should stop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dynaq._checks import Floats, Ints, positive_number, whole_number
from dynaq.rl.settings import MAX_STEPS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIRST_WINDOW = 500
_WINDOW_GROWTH = 8  # a window is an eighth as long as all before it
_STEPS_PER_PAIR = 10  # a window must be this long before it can show convergence
_ENDLESS = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class History:
    steps: int  # real steps taken
    returns: Floats  # each ended episode's undiscounted sum of rewards
    lengths: Ints  # and its steps
    checkpoints: Ints  # the step at which each window of training ended
    q_changes: Floats  # the largest single update of Q in that window
    converged: bool  # whether `tol` stopped the training

    @property
    def episodes(self) -> int:
        return len(self.returns)

    def plot(self) -> Figure:
        """The learning curve. Save it with `.savefig(path)`."""
        from dynaq.report.learning import learning_curve

        return learning_curve(self.returns, self.checkpoints, self.q_changes)

    def __repr__(self) -> str:
        ending = ", converged" if self.converged else ""
        return f"<History: {self.steps:,} steps, {self.episodes:,} episodes{ending}>"


class Run:
    """The limits and the record of one call of `train`."""

    def __init__(
        self, steps: Any, episodes: Any, max_episode_steps: Any, tol: Any, q: Floats
    ) -> None:
        if steps is None and episodes is None:
            raise ValueError("say how long to train: give steps= or episodes=")
        self.max_steps = _limit("steps", steps, 0)
        self.max_episodes = _limit("episodes", episodes, 0)
        self.max_length = _limit("max_episode_steps", max_episode_steps, 1)
        self.may_never_end = steps is None and max_episode_steps is None
        self._tol = None if tol is None else positive_number("tol", tol)
        self._q = q
        self.steps = self.episodes = 0
        self._last_ending = 0
        self._window = range(_FIRST_WINDOW)
        self._converged = False
        self._returns: list[Floats] = [np.empty(0)]
        self._lengths: list[Ints] = [np.empty(0, np.int64)]
        self._checkpoints: list[int] = []
        self._changes: list[float] = []

    @property
    def is_over(self) -> bool:
        return self.steps >= self.max_steps or self.episodes >= self.max_episodes or self._converged

    @property
    def share_done(self) -> float:
        return max(self.steps / self.max_steps, self.episodes / self.max_episodes)

    @property
    def next_steps(self) -> int:
        """The most steps that may be taken before the next call of `add`."""
        return min(self._window.stop, self.max_steps) - self.steps

    def add(self, steps: int, returns: Any, lengths: Any, take_change: Callable[[], float]) -> None:
        self.steps += steps
        if len(returns):
            self._returns.append(np.array(returns, np.float64))
            self._lengths.append(np.array(lengths, np.int64))
            self.episodes += len(returns)
            self._last_ending = self.steps
        if self.steps == self._window.stop or self.is_over:
            self._close_window(take_change())

    def refuse_endless(self, n_states: int) -> None:
        open_for = self.steps - self._last_ending
        if self.may_never_end and open_for > _ENDLESS + 100 * n_states:
            raise ValueError(
                f"an episode has not ended in {open_for:,} steps; give max_episode_steps= or steps="
            )

    def _close_window(self, change: float) -> None:
        self._checkpoints.append(self.steps)
        self._changes.append(change)
        long_enough = self.steps - self._window.start >= _STEPS_PER_PAIR * self._q[0].size
        if self._tol is not None and change <= self._tol and long_enough:
            # A table that has met no reward yet stands still too.
            self._converged = bool(self._q.min() < self._q.max())
        length = max(_FIRST_WINDOW, self.steps // _WINDOW_GROWTH)
        self._window = range(self.steps, self.steps + length)

    def history(self) -> History:
        return History(
            self.steps,
            np.concatenate(self._returns),
            np.concatenate(self._lengths),
            np.array(self._checkpoints, np.int64),
            np.array(self._changes),
            self._converged,
        )


def _limit(name: str, value: Any, low: int) -> int:
    return MAX_STEPS if value is None else whole_number(name, value, low, MAX_STEPS)
