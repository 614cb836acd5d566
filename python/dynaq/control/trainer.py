"""A task as an environment for `QLearner`, which sees only the outcomes of its own actions."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from dynaq import _core as core
from dynaq._checks import Floats, Indices, Ints
from dynaq.control.task import Task, spread
from dynaq.report.progress import progress_bar
from dynaq.rl.learner import QLearner

LearnerName: TypeAlias = Literal["dyna", "dyna-q", "q"]

PLANNING_STEPS = {"dyna-q": 5, "q": 0}
LEARNERS: tuple[LearnerName, ...] = get_args(LearnerName)
_BATCH_BARS, _PATH_BARS = 100_000, 500


class Paths(NamedTuple):
    """Runs of the market, end to end, and the episodes to play on them.

    Attributes
    ----------
    states, moves : (bars,) arrays
        The market state on each bar, and the move that followed.
    episodes : (episodes, 4) array of int
        Each one's first bar, last bar, first period, and the index of the level first held. It
        acts on every bar but its last. It terminates at the horizon, and is otherwise cut off.
    luck : (bars,) array or float
        From 0 to 1. An action fills on a bar where this is below its chance.
    """

    states: Indices
    moves: Floats
    episodes: Ints
    luck: Floats | float = 0.0


class Trainer:
    """Plays a task with a new `QLearner`, whose states are (period, market state, level held).

    Parameters
    ----------
    task : Task
    n_states : int
        The number of market states.
    **settings
        For `QLearner`: `alpha`, `epsilon`, `planning_steps`, `seed` and so on.
    """

    def __init__(self, task: Task, n_states: int, **settings: Any) -> None:
        self.task, inventory = task, task.inventory
        self.after = inventory.successors(n_states)
        shape = self.after.shape
        self.levels = inventory.levels.astype(float)
        self.charges, self.fills = spread(task.charges, shape), spread(inventory.fills, shape)
        self.penalties, self.final = (
            spread(task.penalties, shape[:2]),
            spread(task.final, shape[:2]),
        )
        periods = (task.horizon,) if task.horizon else ()
        self.allowed = np.broadcast_to(inventory.allowed, periods + shape)
        allowed = self.allowed.reshape(-1, shape[2])
        self.learner = QLearner(len(allowed), shape[2], task.gamma, allowed=allowed, **settings)

    @property
    def q(self) -> Floats:
        """By (market state, level held, action), after any period; -inf where not allowed."""
        return np.where(self.allowed, self.learner.q.reshape(self.allowed.shape), -np.inf)

    def play(self, paths: Paths, per_trade: bool = False) -> None:
        """Act and learn through each episode. `per_trade` pays only when the level changes."""
        (first, last, period, held), n_bars = paths.episodes.T, len(paths.states)
        limits = [
            (paths.states, len(self.after)),
            (held, len(self.levels)),
            (np.array([first, last]), min(n_bars, len(paths.moves))),
        ]
        if self.task.horizon:
            limits.append((np.array([period, period + last - first]), self.task.horizon + 1))
        if not all(0 <= indices.min() <= indices.max() < limit for indices, limit in limits):
            raise IndexError("a state, level, bar or period lies outside the task or its paths")
        core.control.play(self, *paths[:3], spread(paths.luck, (n_bars,)), per_trade)


def learn_by_trial(
    task: Task,
    n_states: int,
    simulate: Callable[[int, int], tuple[Indices, Floats]],
    steps: int,
    random: np.random.Generator,
    **settings: Any,
) -> Indices:
    """Play about `steps` bars, in episodes that start from random levels.

    `simulate(paths, bars)` gives market states, and the moves that follow, in that shape.
    `settings` go to `QLearner`. The result is as `plan`'s: the best action among those that
    were tried, or else the first that is allowed.
    """
    trainer = Trainer(task, n_states, seed=random.integers(2**63), **settings)
    length = task.horizon or min(steps, _PATH_BARS)
    # A deadline drains the inventory, so only one-bar episodes meet every level in every period.
    span = 1 if task.horizon else length
    with progress_bar("Learning", steps, None) as report:
        while (left := steps - trainer.learner.steps) > 0:
            count = math.ceil(min(left, _BATCH_BARS) / length)
            states, moves = simulate(count, length + 1)
            # Late periods go first, since the values of early ones rest on theirs.
            periods = np.arange(0, length, span, dtype=np.int64)[::-1].repeat(count)
            bars = periods + np.tile(np.arange(count) * (length + 1), length // span)
            held = random.integers(len(trainer.levels), size=len(bars))
            episodes = np.column_stack([bars, bars + span, periods, held])
            trainer.play(Paths(states.ravel(), moves.ravel(), episodes, random.random(states.size)))
            report(trainer.learner.steps)
    untried = trainer.allowed & (trainer.learner.visits.reshape(trainer.allowed.shape) == 0)
    return np.asarray(np.where(untried, np.finfo(float).min, trainer.q).argmax(axis=-1), np.int32)
