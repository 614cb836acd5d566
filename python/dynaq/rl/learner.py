"""Tabular Q-learning and its relatives, with Dyna planning.

    Q[s, a] += alpha * (r + gamma * max Q[s', :] - Q[s, a])

The loops are in the core or its twin. This module checks what goes into them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from dynaq import _core as core
from dynaq._checks import Bools, Floats, Ints, flag, real_number, whole_number
from dynaq.report.progress import progress_bar
from dynaq.rl import gym, saving
from dynaq.rl.history import History, Run
from dynaq.rl.logged import Log, check_rows, typed_log
from dynaq.rl.mdp import MDP
from dynaq.rl.model import ModelArrays, as_mdp, stored_model
from dynaq.rl.settings import (
    MAX_REWARD,
    MAX_STEPS,
    Cursor,
    Settings,
    Tables,
    checked_mask,
    checked_values,
    new_tables,
)
from dynaq.rl.world import can_resume, set_course
from dynaq.storage import State, Storable

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from dynaq._qcore import Engine
    from dynaq.rl.schedules import Schedule


def _setting(name: str) -> Any:
    return property(lambda learner: getattr(learner._settings, name))


class QLearner(Storable):
    """A table of action values, learned from an MDP, an environment, a log or the caller's loop.

    `alpha` and `epsilon` are numbers or schedules; the defaults converge without tuning. `rule` is
    "q", "double", "sarsa" or "expected_sarsa". `allowed` is a boolean (S, A) mask.

    With `planning_steps` above 0, each real transition also updates a model and is followed by
    that many simulated updates. `model` is "counts" (every outcome, mean rewards) or "last".
    `keep_model` keeps one without planning, for `plan` and `to_mdp`. `prioritized` backs up the
    pairs that are most out of date first, down to `priority_threshold`. `exploration_bonus` is
    Dyna-Q+'s kappa: a simulated reward gains kappa * sqrt(real steps since the action was tried).
    """

    __slots__ = ("__weakref__", "_course", "_engine", "_seed", "_settings", "_tables")
    kind = "learner"

    n_states: int = _setting("n_states")
    n_actions: int = _setting("n_actions")
    gamma: float = _setting("gamma")
    alpha: Schedule = _setting("alpha")
    epsilon: Schedule = _setting("epsilon")
    rule: str = _setting("rule")
    planning_steps: int = _setting("planning_steps")
    model: str = _setting("model")

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        gamma: float = 0.95,
        alpha: Schedule | None = None,
        epsilon: Schedule | None = None,
        rule: str = "q",
        planning_steps: int = 0,
        model: str = "counts",
        allowed: ArrayLike | None = None,
        initial_q: ArrayLike = 0.0,
        seed: int | None = None,
        *,
        keep_model: bool = False,
        prioritized: bool = False,
        priority_threshold: float = 0.0,
        exploration_bonus: float = 0.0,
    ) -> None:
        settings = Settings(
            n_states, n_actions, gamma, alpha, epsilon, rule, planning_steps, model,
            keep_model, prioritized, priority_threshold, exploration_bonus,
        )  # fmt: skip
        values = checked_values("initial_q", initial_q, settings.shape)
        entropy = np.random.SeedSequence(None if seed is None else _checked_seed(seed))
        tables = new_tables(settings, allowed)
        if values.any():  # untouched zeros take no memory
            tables.q[...] = values
        counter = int(entropy.generate_state(1, np.uint64)[0])
        cursor = Cursor(counter, 0, settings.epsilon_rate.first_clock)
        usable = None if tables.allowed is None else tables.allowed.copy()
        self._assemble(settings, tables, usable, cursor, entropy.entropy, course=0)

    def _assemble(
        self,
        settings: Settings,
        tables: Tables,
        usable: Bools | None,
        cursor: Cursor,
        seed: Any,
        course: int,
    ) -> None:
        self._settings, self._tables, self._seed = settings, tables, _checked_seed(seed)
        self._course = course  # the signature of the MDP in which `train` left an episode open
        self._engine: Engine = core.qcore.Engine(settings, tables)
        self._engine.use_masks(usable)
        self._engine.seek(cursor)

    @property
    def q(self) -> Floats:
        """The live (S, A) table. With rule="double", a read-only copy of the two tables' mean."""
        tables = self._tables.q
        return tables[0] if len(tables) == 1 else _read_only((tables[0] + tables[1]) / 2)

    @q.setter
    def q(self, values: ArrayLike) -> None:
        with self._engine.claim():
            self._tables.q[...] = checked_values("q", values, self._settings.shape)

    @property
    def visits(self) -> Ints:
        """How often each action was really taken in each state; live and read-only."""
        return _read_only(self._tables.visits.view())

    @property
    def steps(self) -> int:
        """Real transitions so far."""
        return self._cursor().steps

    @property
    def seed(self) -> int:
        """The seed given, or else the one drawn from the system."""
        return self._seed

    @property
    def current_epsilon(self) -> float:
        return self._engine.current_epsilon()

    @property
    def capsule(self) -> object:
        """What compiled code calls the learner through; see dynaq_learner.h."""
        return self._engine.capsule()

    @property
    def lock(self) -> Any:
        """Hold this, in a `with` block, while compiled code calls the learner."""
        return self._engine.claim()

    @property
    def _usable(self) -> Bools | None:
        """`allowed`, narrowed by the masks that states have come with."""
        return self._engine.usable_table

    def policy(self) -> Ints:
        """The best allowed action in each state; among equals, the lowest."""
        values = self.q if self._usable is None else np.where(self._usable, self.q, -np.inf)
        return np.asarray(values.argmax(axis=1), np.int64)

    def start(self, state: int, allowed: ArrayLike | None = None) -> int:
        """Begin an episode and return its first action. Nothing is learned."""
        state = whole_number("state", state, 0, self.n_states - 1)
        return self._engine.start(state, self._choices(state, allowed))

    def step(
        self,
        next_state: int,
        reward: float,
        terminated: bool = False,
        taken: int | None = None,
        allowed: ArrayLike | None = None,
    ) -> int | None:
        """Learn from the last action's outcome. Return the next action, or None if `terminated`.

        `taken` is the action really carried out, if not the one suggested. `allowed` masks the
        actions in `next_state`. An episode that is cut off is not terminated: just `start` again.
        """
        if allowed is None:
            action: int | None = self._engine.step(next_state, reward, terminated, taken, None)
            if action is not NotImplemented:
                return action
        return self._checked_step(next_state, reward, terminated, taken, allowed)

    def _checked_step(
        self, next_state: Any, reward: Any, terminated: Any, taken: Any, allowed: Any
    ) -> int | None:
        n_states, n_actions = self._settings.shape
        next_state = whole_number("next_state", next_state, 0, n_states - 1)
        reward = real_number("reward", reward, -MAX_REWARD, MAX_REWARD)
        terminated = flag("terminated", terminated)
        taken = None if taken is None else whole_number("taken", taken, 0, n_actions - 1)
        mask = None if terminated else self._choices(next_state, allowed)
        action: int | None = self._engine.step(next_state, reward, terminated, taken, mask)
        if action is not NotImplemented:
            return action
        state = self._cursor().state
        if state < 0:
            raise ValueError("no episode is open: call start(state) before step")
        raise ValueError(f"taken is action {taken}, which is not allowed in state {state}")

    def _choices(self, state: int, allowed: ArrayLike | None) -> bytes | None:
        """A checked mask for the engine, or None if the learner's own is all there is."""
        own = self._tables.allowed
        mask: Bools | None = None if own is None else own[state]
        if allowed is not None:
            given = checked_mask("allowed", allowed, (self._settings.n_actions,))
            mask = given if mask is None else given & mask
        if mask is not None and not np.count_nonzero(mask):
            raise ValueError(f"no action is allowed in state {state}; allow one or end the episode")
        if mask is None or allowed is None:
            return None
        if self._usable is None:
            with self._engine.claim():
                self._masks()
        return mask.tobytes()

    def _masks(self) -> Bools:
        if self._usable is None:
            self._engine.use_masks(np.ones(self._settings.shape, bool))
        return cast(Bools, self._usable)

    def train(
        self,
        mdp: Any,
        steps: int | None = None,
        episodes: int | None = None,
        *,
        max_episode_steps: int | None = None,
        tol: float | None = None,
        progress: bool | None = False,
    ) -> History:
        """Act and learn in an MDP or a Gymnasium environment, for `steps` or `episodes`.

        With both, the first to run out ends the call. `max_episode_steps` cuts episodes off.
        `tol` stops early, once a long stretch passes in which no update moves Q by more than that.
        An episode left open in an MDP goes on at the next call with that MDP.
        """
        run = Run(steps, episodes, max_episode_steps, tol, self._tables.q)
        if isinstance(mdp, MDP):
            with self._engine.claim():
                self._follow(run, self._walk(mdp, run), mdp.n_states, progress)
        else:
            environment = gym.Environment(mdp, self._settings.shape)
            self._follow(run, environment.play(self, run), self.n_states, progress)
        return run.history()

    def _follow(
        self, run: Run, stretches: Iterator[tuple[int, Any, Any]], size: int, show: bool | None
    ) -> None:
        self._engine.take_change()
        with progress_bar("Training", 1.0, show) as report:
            for stretch in stretches:
                run.add(*stretch, self._engine.take_change)
                run.refuse_endless(size)
                report(run.share_done)

    def _walk(self, mdp: MDP, run: Run) -> Iterator[tuple[int, Floats, Ints]]:
        """Yield steps taken and the ended episodes' returns and lengths, a stretch at a time."""
        if run.may_never_end and not mdp.terminal.any():
            raise ValueError(
                "this MDP has no terminal state, so its episodes never end; "
                "give steps= or max_episode_steps="
            )
        course = set_course(mdp, self._settings, self._tables.allowed)
        cursor = self._cursor()
        if course.world.signature != self._course or not can_resume(cursor, mdp):
            self._engine.seek(cursor.between_episodes())
            self._course = course.world.signature
        if mdp.allowed is not None and course.masks is not None:
            np.copyto(self._masks(), course.masks, where=~mdp.terminal[:, None])
        most_steps = self._settings.steps_per_call
        room = min(most_steps, run.max_steps, run.max_episodes)
        gains, lengths = np.empty(room), np.empty(room, np.int64)
        while not run.is_over:
            wanted = run.max_episodes - run.episodes
            taken, ended = self._engine.train(
                course, min(run.next_steps, most_steps), run.max_length,
                gains[:wanted], lengths[:wanted],
            )  # fmt: skip
            yield taken, gains[:ended], lengths[:ended]

    def learn(
        self,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_states: ArrayLike,
        terminated: ArrayLike | None = None,
        next_actions: ArrayLike | None = None,
    ) -> None:
        """Learn from logged transitions, in order; from none if any row is bad.

        rule="sarsa" needs `next_actions`, the action taken in each next state.
        """
        columns: Any = states, actions, rewards, next_states, terminated, next_actions
        log = typed_log(Log(*columns), self._settings)
        with self._engine.claim():
            if not self._learned_on_trial(log):
                check_rows(log, self._settings, self._tables)
                if not self._apply(log):
                    raise RuntimeError("the logged arrays changed while they were being learned")

    def _learned_on_trial(self, log: Log) -> bool:
        """Where a copy of the tables costs less than reading the log twice, be ready to undo."""
        if self._settings.has_model or self._usable is not None:
            return False
        tables = [table for table in self._tables if table is not None]
        if sum(table.nbytes for table in tables) > 2 * log.rewards.nbytes:
            return False
        copies, cursor = [table.copy() for table in tables], self._cursor()
        if self._apply(log):
            return True
        for table, copy in zip(tables, copies, strict=True):
            table[...] = copy
        self._engine.seek(cursor)
        return False

    def _apply(self, log: Log) -> bool:
        """Learn from the rows up to the first bad one, and return whether that was all of them."""
        count = self._settings.steps_per_call
        chunks = (log.rows(first, count) for first in range(0, len(log.states), count))
        return all(self._engine.learn(*rows) == len(rows[0]) for rows in chunks)

    def plan(self, n: int) -> None:
        """Make `n` simulated updates from the model; none while the model is empty."""
        n = whole_number("n", n, 0, MAX_STEPS)
        self._settings.check_rule_can_plan()
        with self._engine.claim():
            if not self._model().is_empty():
                self._engine.plan(n)

    def to_mdp(self) -> MDP:
        """The model as an MDP, for `solve`: outcome frequencies and mean rewards.

        Untried actions are not allowed, and states never left are terminal. One more terminal
        state is added at the end if an episode has terminated in a state that was also left.
        """
        with self._engine.claim():
            if self._model().is_empty():
                raise ValueError("the model is empty: train, step or learn first")
            return as_mdp(ModelArrays(*self._model().dump()), *self._settings.shape)

    def _model(self) -> Any:
        if self._engine.model is None:
            raise ValueError(
                "this learner keeps no model; give it planning_steps above 0 or keep_model=True"
            )
        return self._engine.model

    def _cursor(self) -> Cursor:
        return Cursor(*self._engine.tell())

    def _state(self) -> State:
        with self._engine.claim():
            checked_values("q", self._tables.q, self._tables.q.shape)  # users can write to it
            tables = self._tables._asdict() | {"usable": self._usable, "dead_ends": None}
            arrays = {name: table.copy() for name, table in tables.items() if table is not None}
            if self._settings.has_model:
                arrays |= ModelArrays(*self._model().dump()).named()
            scalars = {"seed": self._seed, "course": self._course}
            cursor = {"cursor": self._cursor()._asdict()}
            return State(saving.settings_json(self._settings) | scalars | cursor, arrays)

    @classmethod
    def _restore(cls, state: State) -> Self:
        settings = saving.stored_settings(state)
        cursor = saving.stored_cursor(state, settings)
        tables = saving.stored_tables(state, settings, cursor.steps)
        usable = saving.stored_usable(state, settings, tables.allowed)
        course = whole_number("course", state.settings["course"])
        learner = cls.__new__(cls)
        learner._assemble(settings, tables, usable, cursor, state.settings["seed"], course)
        if settings.has_model:
            learner._model().load(*stored_model(state, settings, tables))
        return learner

    def __repr__(self) -> str:
        return (
            f"<QLearner: {self.n_states:,} states, {self.n_actions:,} actions, "
            f"rule {self.rule!r}, {self.steps:,} steps>"
        )


def _checked_seed(seed: Any) -> int:
    return whole_number("seed", seed, 0, 2**256)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
