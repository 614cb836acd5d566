"""Tabular Q-learning and its relatives, with Dyna planning.

    Q[s, a] += alpha * (r + gamma * max Q[s', :] - Q[s, a])

The loops are in the core or its twin. This module checks what goes into them.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from dynaq import _core as core
from dynaq._checks import Bools, Floats, Integer, Ints, MaybeNone, flag, real_number, whole_number
from dynaq.rl import saving
from dynaq.rl.gym import GymPlayer
from dynaq.rl.history import Advance, History, TrainingRun
from dynaq.rl.logged import Log, check_rows, typed_log
from dynaq.rl.mdp import MDP, checked_mask
from dynaq.rl.model import ModelArrays, as_mdp, stored_model
from dynaq.rl.sampler import has_outcomes, joint_masks, sampler_of
from dynaq.rl.settings import (
    MAX_REWARD,
    MAX_STEPS,
    NEVER_TERMINATES,
    Cursor,
    LearnerArrays,
    LearnerSettings,
)
from dynaq.rl.simulator import Simulation, Simulator
from dynaq.storage import State, Storable

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from dynaq._fallback._qcore import Engine
    from dynaq.rl.schedules import RateSchedule

# The most steps between two checks for Ctrl-C, where the cost of a step is the user's.
_GYM_STEPS, _SIMULATOR_STEPS = 1000, 32_768


def _setting(name: str) -> Any:
    return property(lambda learner: getattr(learner._settings, name), doc=f"The setting `{name}`.")


class QLearner(Storable):
    """A table of action values, learned from an MDP, an environment, a log or your own loop.

    Parameters
    ----------
    n_states, n_actions
        The size of the table. States and actions are numbered from 0.
    gamma
        The discount, from 0 to 1. At the default of 0.95, a reward 14 steps away counts half.
    alpha
        The step size: a number, a `Harmonic` or a `Geometric`. The default converges untuned,
        and starts lower in `learn` than when the learner acts.
    epsilon
        The chance of a random action, given in the same way. The default explores a great deal.
    rule
        What the next state is worth: its best value ("q"), one table's value of the other's best
        action ("double"), the value of the next action ("sarsa"), or the mean of that over the
        exploring policy ("expected_sarsa").
    planning_steps
        Simulated updates after each real transition. Above 0, this is Dyna-Q.
    model
        What planning replays: every outcome by its count ("counts"), or the latest ("last").
    allowed
        Booleans of shape (n_states, n_actions): the actions open in each state.
    initial_q
        A number, one value for each action, or a whole table.
    seed
        Fixes every random choice. By default one is drawn from the system.
    keep_model
        Keep a model even with no planning steps, for `plan` and `to_mdp`.
    prioritized
        Plan by prioritized sweeping: update the pairs that are most out of date first.
    priority_threshold
        Sweeping stops when no pair can be out of date by more than this.
    exploration_bonus
        Dyna-Q+'s kappa. A simulated reward gains kappa * sqrt(steps since the action was tried).
    trace_decay
        Lambda, from 0 to 1. Above 0, each error also updates the pairs that came before it:
        SARSA(lambda), or with rule="q" Watkins's Q(lambda).
    average_reward
        Seek the most reward per step, with no discount, in a task that never ends. `gain` is that
        reward, and `q` holds differences from it.

    Examples
    --------
    >>> mdp = dq.MDP([[[0.8, 0.2], [1, 0]], [[0, 1], [1, 0]]], rewards=[[10, -5], [4, -5]])
    >>> learner = dq.QLearner(2, 2, planning_steps=5, seed=0)
    >>> history = learner.train(mdp, steps=2_000)
    >>> learner.policy().tolist()
    [0, 1]
    """

    __slots__ = (
        "__weakref__", "_arrays", "_engine", "_functions", "_memory", "_seed", "_settings",
        "_signature",
    )  # fmt: skip
    kind = "learner"

    n_states: int = _setting("n_states")
    n_actions: int = _setting("n_actions")
    gamma: float = _setting("gamma")
    rule: str = _setting("rule")
    planning_steps: int = _setting("planning_steps")
    model: str = _setting("model")
    trace_decay: float = _setting("trace_decay")
    average_reward: bool = _setting("average_reward")

    def __init__(
        self,
        n_states: Integer,
        n_actions: Integer,
        gamma: float | None = None,
        alpha: RateSchedule | None = None,
        epsilon: RateSchedule | None = None,
        rule: Literal["q", "double", "sarsa", "expected_sarsa"] = "q",
        planning_steps: Integer = 0,
        model: Literal["counts", "last"] = "counts",
        allowed: ArrayLike | None = None,
        initial_q: ArrayLike = 0.0,
        seed: Integer | None = None,
        *,
        keep_model: bool = False,
        prioritized: bool = False,
        priority_threshold: float = 0.0,
        exploration_bonus: float = 0.0,
        trace_decay: float = 0.0,
        average_reward: bool = False,
    ) -> None:
        settings = LearnerSettings(
            n_states, n_actions, gamma, alpha, epsilon, rule, planning_steps, model,  # type: ignore[arg-type]
            keep_model, prioritized, priority_threshold, exploration_bonus,
            trace_decay, average_reward,
        )  # fmt: skip
        values = settings.checked_values("initial_q", initial_q)
        entropy = np.random.SeedSequence(None if seed is None else _checked_seed(seed))
        arrays = LearnerArrays.new(settings, allowed)
        if values.any():  # untouched zeros take no memory
            arrays.q[...] = values
        counter = int(entropy.generate_state(1, np.uint64)[0])
        cursor = Cursor(counter, 0, settings.epsilon_rate.first_clock)
        self._assemble(settings, arrays, cursor, entropy.entropy)
        if arrays.allowed is not None:
            self._engine.use_masks(arrays.allowed.copy())

    def _assemble(
        self, settings: LearnerSettings, arrays: LearnerArrays, cursor: Cursor, seed: Any
    ) -> None:
        self._settings, self._arrays, self._seed = settings, arrays, _checked_seed(seed)
        self._signature = 0  # of the MDP or simulator in which `train` left an episode open
        self._functions: tuple[Any, Any] | None = None  # that simulator's, unless since loaded
        self._memory: NDArray[Any] | None = None
        self._engine: Engine = core.qcore.Engine(settings, arrays)
        self._engine.seek(cursor)

    @property
    def q(self) -> Floats:
        """The live (S, A) table. With rule="double", a read-only copy of the two tables' mean."""
        tables = self._arrays.q
        return tables[0] if len(tables) == 1 else _read_only((tables[0] + tables[1]) / 2)

    @q.setter
    def q(self, values: ArrayLike) -> None:
        with self.lock:
            self._arrays.q[...] = self._settings.checked_values("q", values)

    @property
    def alpha(self) -> RateSchedule:
        """The step size. It may be set at any time; a schedule then starts afresh."""
        return self._settings.alpha  # type: ignore[no-any-return]

    @alpha.setter
    def alpha(self, schedule: RateSchedule | None) -> None:
        with self.lock:
            settings = replace(self._settings, alpha=schedule, alpha_is_default=False)
            arrays = self._arrays._replace(clocks=settings.new_clocks())
            self._engine.use_schedules(settings, arrays.clocks)
            self._settings, self._arrays = settings, arrays

    @property
    def epsilon(self) -> RateSchedule:
        """The exploration rate. It may be set at any time; a schedule then starts afresh."""
        return self._settings.epsilon  # type: ignore[no-any-return]

    @epsilon.setter
    def epsilon(self, schedule: RateSchedule | None) -> None:
        with self.lock:
            self._settings = replace(self._settings, epsilon=schedule)
            self._engine.use_schedules(self._settings, self._arrays.clocks)
            clock = self._settings.epsilon_rate.first_clock
            self._engine.seek(self._cursor()._replace(epsilon_clock=clock))

    @property
    def gain(self) -> float | MaybeNone:
        """The estimate of the reward per step, with `average_reward`; otherwise None."""
        return self._cursor().reward_rate if self.average_reward else None

    @property
    def memory(self) -> NDArray[Any] | None:
        """This learner's live copy of a `Simulator`'s memory, if it last trained on one."""
        return self._memory

    @property
    def visits(self) -> Ints:
        """How often each action was really taken in each state; live and read-only."""
        return _read_only(self._arrays.visits.view())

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
        """The chance that the next action is a random one."""
        return self._engine.epsilon

    @property
    def capsule(self) -> object:
        """What compiled code calls the learner through; see dynaq_learner.h."""
        return self._engine.capsule()

    @property
    def lock(self) -> Any:
        """Hold this, in a `with` block, while compiled code calls the learner."""
        return self._engine.claim()

    @property
    def _numba_type_(self) -> Any:
        """Numba looks for this, so a learner can be an argument of an `njit` function."""
        if "numba" not in sys.modules:
            raise AttributeError("_numba_type_")
        from dynaq.rl.numba_bridge import LEARNER

        return LEARNER

    def policy(self) -> Ints:
        """The greedy policy.

        Returns
        -------
        ndarray
            The best allowed action in each state; among equals, the lowest.
        """
        usable = self._engine.usable_table
        values = self.q if usable is None else np.where(usable, self.q, -np.inf)
        return np.asarray(values.argmax(axis=1), np.int64)

    def start(self, state: Integer, allowed: ArrayLike | None = None) -> int:
        """Begin an episode in your own loop. Nothing is learned.

        Parameters
        ----------
        state
            Where the episode begins.
        allowed
            A flag for each action, which binds this one choice.

        Returns
        -------
        int
            The first action.
        """
        state = whole_number("state", state, 0, self.n_states - 1)
        action: int = self._engine.start(state, self._checked_mask(allowed))
        if action is NotImplemented:
            raise _dead_end(state)
        return action

    def step(
        self,
        next_state: Integer,
        reward: float,
        terminated: bool = False,
        taken: Integer | None = None,
        allowed: ArrayLike | None = None,
    ) -> int | MaybeNone:
        """Learn from the outcome of the last action, and choose the next.

        Parameters
        ----------
        next_state, reward
            What followed the action.
        terminated
            Whether the episode has ended for good. If it is only cut off, just `start` again.
        taken
            The action really carried out, if not the one suggested.
        allowed
            A flag for each action in `next_state`, which binds this one choice.

        Returns
        -------
        int or None
            The next action, or None if `terminated`.

        Examples
        --------
        >>> learner = dq.QLearner(2, 2, gamma=0.9, alpha=0.5)
        >>> action = learner.start(0)
        >>> action = learner.step(1, reward=4.0, taken=1)
        >>> learner.q[0].tolist()
        [0.0, 2.0]
        """
        action: int | None = self._engine.step(next_state, reward, terminated, taken, allowed)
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
        mask = None if terminated else self._checked_mask(allowed)
        action: int | None = self._engine.step(next_state, reward, terminated, taken, mask)
        if action is not NotImplemented:
            return action
        state = self._cursor().state
        if state < 0:
            raise ValueError("no episode is open: call start(state) before step")
        if terminated and self.average_reward:
            raise ValueError(NEVER_TERMINATES)
        own = self._arrays.allowed
        if own is not None and taken is not None and not own[state, taken]:
            raise ValueError(f"taken is action {taken}, which is not allowed in state {state}")
        raise _dead_end(next_state)

    def _checked_mask(self, allowed: ArrayLike | None) -> Bools | None:
        shape = (self._settings.n_actions,)
        return None if allowed is None else checked_mask("allowed", allowed, shape)

    def train(
        self,
        mdp: Any,
        steps: Integer | None = None,
        episodes: Integer | None = None,
        *,
        max_episode_steps: Integer | None = None,
        tol: float | None = None,
        progress: bool | None = False,
        bins: Any = None,
        action_bins: Any = None,
    ) -> History:
        """Act and learn, until the first of the limits is reached.

        Parameters
        ----------
        mdp
            An `MDP`, a `Simulator` or a Gymnasium environment. An episode left open in one of the
            first two goes on at the next call with it.
        steps, episodes
            How long to train. Give one or both.
        max_episode_steps
            Cut episodes off at this length. The last step keeps its future term.
        tol
            Stop early, after a long window in which no update moves Q by more than this.
        progress
            True shows a bar; None shows one only for a long run on a terminal.
        bins, action_bins
            How to cut up a Gymnasium environment's `Box` spaces, as given to `gym.table_shape`.

        Returns
        -------
        History
            The episodes of this call, and how far Q still moved.
        """
        run = TrainingRun(steps, episodes, max_episode_steps, tol)
        if not isinstance(mdp, MDP | Simulator):
            play = GymPlayer(mdp, self, bins, action_bins).play
            return run.record(play, _GYM_STEPS, self._engine, self._arrays.q, progress)
        if bins is not None or action_bins is not None:
            raise ValueError("bins are only for a Gymnasium environment")
        if (mdp.n_states, mdp.n_actions) != self._settings.shape:
            raise ValueError(
                f"the {type(mdp).__name__} has {mdp.n_states:,} states and {mdp.n_actions:,} "
                f"actions, but the learner has {self.n_states:,} and {self.n_actions:,}; "
                "make them agree"
            )
        most_steps = self._settings.steps_per_call
        with self.lock:
            if isinstance(mdp, MDP):
                advance = self._enter_mdp(mdp, run.may_never_end)
            else:
                advance, most_steps = self._enter_simulator(mdp), min(most_steps, _SIMULATOR_STEPS)
            return run.record(advance, most_steps, self._engine, self._arrays.q, progress)

    def _enter_mdp(self, mdp: MDP, needs_ending: bool) -> Advance:
        if needs_ending and not mdp.terminal.any():
            raise ValueError(
                "this MDP has no terminal state, so its episodes never end; "
                "give steps= or max_episode_steps="
            )
        if self.average_reward and mdp.terminal.any():
            raise ValueError(NEVER_TERMINATES)
        masks, sampler = joint_masks(mdp.allowed, self._arrays.allowed), sampler_of(mdp)
        if self._arrays.allowed is not None and masks is not None:
            stuck = ~(masks.any(axis=1) | mdp.terminal)
            if stuck.any():
                raise ValueError(
                    f"the learner's `allowed` leaves no action in the MDP's state {stuck.argmax()}"
                )
        cursor = self._cursor()
        # Signatures can collide, and files can lie.
        goes_on = has_outcomes(mdp, cursor.position, cursor.next_action)
        if sampler.signature != self._signature or not goes_on:
            self._engine.seek(cursor.between_episodes())
        self._signature, self._functions, self._memory = sampler.signature, None, None
        if mdp.allowed is not None and masks is not None:
            self._remember(masks, ~mdp.terminal)
        return partial(self._engine.train, sampler, masks)

    def _enter_simulator(self, simulator: Simulator) -> Advance:
        functions, fresh, memory = (simulator.reset, simulator.step), simulator.memory, self._memory
        if (
            memory is None
            or (memory.dtype, memory.shape) != (fresh.dtype, fresh.shape)
            or simulator._signature != self._signature
            or self._cursor().position >= self.n_states  # files can lie
            or self._functions not in (None, functions)
        ):
            memory = fresh.copy()
            self._engine.seek(self._cursor().between_episodes())
        self._signature, self._functions, self._memory = simulator._signature, functions, memory
        masks = joint_masks(simulator.allowed, self._arrays.allowed)
        if simulator.allowed is not None and masks is not None:
            self._remember(masks, np.asarray(masks.any(axis=1)))
        caller = Simulation(simulator, memory, masks, can_end=not self.average_reward)
        return partial(self._engine.simulate, caller, masks)

    def _remember(self, masks: Bools, states: Bools) -> None:
        """Let planning and `policy` use these states' masks."""
        usable = self._engine.usable_table
        usable = np.ones_like(masks) if usable is None else usable
        np.copyto(usable, masks, where=states[:, None])
        self._engine.use_masks(usable)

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

        Parameters
        ----------
        states, actions, rewards, next_states
            One entry for each transition.
        terminated
            Whether each transition ended its episode for good.
        next_actions
            The action taken in each next state. Only rule="sarsa" takes this, and needs it.

        Examples
        --------
        >>> learner = dq.QLearner(2, 1, gamma=0.5, alpha=1.0)
        >>> learner.learn(states=[1, 0], actions=[0, 0], rewards=[8, 1], next_states=[0, 1])
        >>> learner.q.tolist()
        [[5.0], [8.0]]
        """
        columns: Any = states, actions, rewards, next_states, terminated, next_actions
        log = typed_log(Log(*columns), self._settings)
        with self.lock:
            if not self._learned_on_trial(log):
                check_rows(log, self._settings.shape, self._arrays.allowed)
                if not self._apply(log):
                    raise RuntimeError("the logged arrays changed while they were being learned")

    def _learned_on_trial(self, log: Log) -> bool:
        """Where a copy of the tables costs less than reading the log twice, be ready to undo."""
        if self._settings.has_model or self._engine.usable_table is not None:
            return False
        tables = [table for table in self._arrays if table is not None]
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
        try:
            self._engine.use_schedules(self._settings.for_logs, self._arrays.clocks)
            return all(self._engine.learn(*rows) == len(rows[0]) for rows in chunks)
        finally:
            self._engine.use_schedules(self._settings, self._arrays.clocks)

    def plan(self, n: Integer) -> None:
        """Learn from the model alone. Nothing happens while the model is empty.

        Parameters
        ----------
        n
            How many simulated updates to make.
        """
        n = whole_number("n", n, 0, MAX_STEPS)
        self._settings.check_rule_can_plan()
        with self.lock:
            if not self._model().is_empty():
                self._engine.plan(n)

    def to_mdp(self) -> MDP:
        """The model as an MDP, so that `solve` can do the planning.

        Returns
        -------
        MDP
            Outcome frequencies and mean rewards. Untried actions are not allowed, and states never
            left are terminal. One more terminal state is added at the end if an episode has
            terminated in a state that was also left.
        """
        with self.lock:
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
        with self.lock:
            for table in self._arrays.q:  # users can write to it
                self._settings.checked_values("q", table)
            tables = self._arrays._asdict() | {
                "usable": self._engine.usable_table,
                "memory": self._memory,
            }
            arrays = {name: table.copy() for name, table in tables.items() if table is not None}
            if self._settings.has_model:
                arrays |= ModelArrays(*self._model().dump()).named()
            scalars = {"seed": self._seed, "course": self._signature}  # as version 1 named it
            cursor = self._cursor()._asdict()
            traces = cursor.pop("traces")
            if self.trace_decay:
                arrays["traces"] = np.array(traces, np.float64).reshape(-1, 3)
            settings = saving.settings_json(self._settings)
            return State(settings | scalars | {"cursor": cursor}, arrays)

    @classmethod
    def _restore(cls, state: State) -> Self:
        settings = saving.stored_settings(state)
        cursor = saving.stored_cursor(state, settings)
        arrays = saving.stored_arrays(state, settings, cursor.steps)
        learner = cls.__new__(cls)
        learner._assemble(settings, arrays, cursor, state.settings["seed"])
        learner._signature = whole_number("course", state.settings["course"])
        if "memory" in state.arrays:
            learner._memory = state.arrays["memory"].copy()
        learner._engine.use_masks(saving.stored_usable(state, settings, arrays.allowed))
        if settings.has_model:
            learner._model().load(*stored_model(state, settings, arrays))
        return learner

    def __repr__(self) -> str:
        return (
            f"<QLearner: {self.n_states:,} states, {self.n_actions:,} actions, "
            f"rule {self.rule!r}, {self.steps:,} steps>"
        )


def _dead_end(state: int) -> ValueError:
    return ValueError(f"no action is allowed in state {state}; allow one or end the episode")


def _checked_seed(seed: Any) -> int:
    return whole_number("seed", seed, 0, 2**256)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
