"""What happened in one call of `train`, and when that call should stop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dynaq._checks import Floats, Ints, positive_number, whole_number
from dynaq.report.progress import progress_bar
from dynaq.rl.settings import MAX_STEPS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Takes up to so many steps, with episodes cut off at a length, and writes down the returns and
# lengths of those that end, until there is no more room. Returns steps taken, episodes ended, and
# the change in the rewards of the episode that is open.
Advance: TypeAlias = Callable[[int, int, Floats, Ints], tuple[int, int, float]]

_FIRST_WINDOW = 500
_WINDOW_GROWTH = 8  # a window is an eighth as long as all before it
_STEPS_PER_PAIR = 10  # a window must be this long before it can show convergence
_ENDLESS = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """What happened in one call of `QLearner.train`.

    Attributes
    ----------
    steps
        Real steps taken.
    returns, lengths
        Each ended episode's undiscounted sum of rewards, and its steps.
    checkpoints
        The step at which each window of training ended. Windows grow with the run.
    rewards
        The mean reward of a step in each window: the learning curve of a task that never ends.
    q_changes
        The largest single update of Q in each window.
    converged
        Whether `tol` stopped the training.
    """

    steps: int
    returns: Floats
    lengths: Ints
    checkpoints: Ints
    rewards: Floats
    q_changes: Floats
    converged: bool

    @property
    def episodes(self) -> int:
        """How many episodes ended."""
        return len(self.returns)

    def plot(self) -> Figure:
        """Draw the learning curve.

        Returns
        -------
        matplotlib.figure.Figure
            Save it with `.savefig(path)`.
        """
        from dynaq.report.learning import learning_curve

        return learning_curve(self.returns, self.checkpoints, self.rewards, self.q_changes)

    def __repr__(self) -> str:
        ending = ", converged" if self.converged else ""
        return f"<History: {self.steps:,} steps, {self.episodes:,} episodes{ending}>"


class TrainingRun:
    """The limits and the record of one call of `train`, which is made of windows of steps."""

    def __init__(self, steps: Any, episodes: Any, max_episode_steps: Any, tol: Any) -> None:
        if steps is None and episodes is None:
            raise ValueError("say how long to train: give steps= or episodes=")
        self._max_steps = _limit("steps", steps, 0)
        self._max_episodes = _limit("episodes", episodes, 0)
        self._max_length = _limit("max_episode_steps", max_episode_steps, 1)
        self._tol = -1.0 if tol is None else positive_number("tol", tol)
        self.may_never_end = steps is None and max_episode_steps is None
        self._steps = self._episodes = self._last_ending = 0
        self._returns: list[Floats] = [np.empty(0)]
        self._lengths: list[Ints] = [np.empty(0, np.int64)]

    def record(
        self, advance: Advance, most_steps: int, engine: Any, q: Floats, show: bool | None
    ) -> History:
        """Advance by `most_steps` at a time, at most, until a limit is reached."""
        checkpoints, rewards, changes, converged = [], [], [], False
        engine.take_change()
        with progress_bar("Training", 1.0, show) as report:
            while self._room(self._max_steps) and not converged:
                first, earned = self._steps, 0.0
                end = min(first + max(_FIRST_WINDOW, first // _WINDOW_GROWTH), self._max_steps)
                while room := self._room(end):
                    earned += self._advance(advance, min(room, most_steps), q.shape[1])
                    report(max(self._steps / self._max_steps, self._episodes / self._max_episodes))
                checkpoints.append(self._steps)
                rewards.append(earned / (self._steps - first))
                changes.append(engine.take_change())
                if changes[-1] <= self._tol and self._steps - first >= _STEPS_PER_PAIR * q[0].size:
                    converged = bool(q.min() < q.max())  # before any reward, Q stands still too
        return History(
            self._steps,
            np.concatenate(self._returns),
            np.concatenate(self._lengths),
            np.array(checkpoints, np.int64),
            np.array(rewards),
            np.array(changes),
            converged,
        )

    def _room(self, end: int) -> int:
        return end - self._steps if self._episodes < self._max_episodes else 0

    def _advance(self, advance: Advance, steps: int, n_states: int) -> float:
        """Take up to `steps`, and return the sum of their rewards."""
        room = min(steps, self._max_episodes - self._episodes)
        returns, lengths = np.empty(room), np.empty(room, np.int64)
        taken, ended, earned = advance(steps, self._max_length, returns, lengths)
        self._steps += taken
        if ended:
            self._returns.append(returns[:ended].copy())
            earned += float(self._returns[-1].sum())
            self._lengths.append(lengths[:ended].copy())
            self._episodes, self._last_ending = self._episodes + ended, self._steps
        open_for = self._steps - self._last_ending
        if self.may_never_end and open_for > _ENDLESS + 100 * n_states:
            raise ValueError(
                f"an episode has not ended in {open_for:,} steps; give max_episode_steps= or steps="
            )
        return earned


def _limit(name: str, value: Any, low: int) -> int:
    return MAX_STEPS if value is None else whole_number(name, value, low, MAX_STEPS)
