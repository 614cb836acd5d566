"""What a learner is made of: its checked settings, its tables and its scalars."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dynaq._checks import Bools, Floats, Ints, flag, one_of, real_number, whole_number
from dynaq.rl.mdp import checked_mask, checked_shape
from dynaq.rl.schedules import CONSTANT, Harmonic, Rate, RateSchedule, as_rate, checked_schedule

RULES = ("q", "double", "sarsa", "expected_sarsa")
MODELS = ("counts", "last")
# An update adds at most one reward to the largest value, so within these limits Q cannot overflow.
MAX_REWARD = 1e100
MAX_VALUE = 1e200
MAX_STEPS = 2**62
_EPISODE_GUESS = 50  # the horizon assumed where there is no discount to tell it


@dataclass(frozen=True)
class LearnerSettings:
    """See `QLearner` for the meanings. Once made, `alpha` and `epsilon` are never None."""

    n_states: int
    n_actions: int
    gamma: float
    alpha: Any
    epsilon: Any
    rule: str
    planning_steps: int
    model: str
    keep_model: bool
    prioritized: bool
    priority_threshold: float
    exploration_bonus: float

    def __post_init__(self) -> None:
        n_states, n_actions = checked_shape(self.n_states, self.n_actions)
        vars(self).update(
            n_states=n_states,
            n_actions=n_actions,
            gamma=real_number("gamma", self.gamma, 0, 1),
            rule=one_of("rule", self.rule, RULES),
            planning_steps=whole_number("planning_steps", self.planning_steps, 0, MAX_STEPS),
            model=one_of("model", self.model, MODELS),
            keep_model=flag("keep_model", self.keep_model),
            prioritized=flag("prioritized", self.prioritized),
            priority_threshold=real_number("priority_threshold", self.priority_threshold, 0),
            exploration_bonus=real_number("exploration_bonus", self.exploration_bonus, 0, 1e90),
        )
        self._refuse_nonsense()
        alpha = self._default_alpha() if self.alpha is None else self.alpha
        epsilon = self._default_epsilon() if self.epsilon is None else self.epsilon
        vars(self).update(
            alpha=checked_schedule("alpha", alpha), epsilon=checked_schedule("epsilon", epsilon)
        )

    def _refuse_nonsense(self) -> None:
        if self.planning_steps or self.prioritized or self.exploration_bonus:
            self.check_rule_can_plan()
        if (self.prioritized or self.exploration_bonus) and not self.has_model:
            option = "prioritized" if self.prioritized else "exploration_bonus"
            raise ValueError(f"{option} acts only in planning; set planning_steps above 0")
        if self.priority_threshold and not self.prioritized:
            raise ValueError("priority_threshold has no effect without prioritized=True")
        if self.prioritized and self.exploration_bonus:
            raise ValueError(
                "exploration_bonus grows at every step for every action, which no priority queue "
                "can follow; use it or prioritized, not both"
            )
        if self.prioritized and self.rule != "q":
            raise ValueError(
                "prioritized sweeping makes full backups of one table's best values, "
                f"so it needs rule='q', not {self.rule!r}"
            )

    def check_rule_can_plan(self) -> None:
        if self.rule == "sarsa":
            raise ValueError(
                "rule='sarsa' learns from the next action really taken, which a simulated step "
                "lacks; plan with rule='expected_sarsa'"
            )

    def checked_values(self, name: str, values: Any) -> Floats:
        """Q values that can be spread over the table."""
        array, shape = np.asarray(values), self.shape
        if array.dtype.kind not in "iuf" or array.shape not in ((), shape[-1:], shape):
            raise ValueError(
                f"{name} must be a number or numbers of shape {shape}, "
                f"not {array.dtype} of shape {array.shape}"
            )
        if not -MAX_VALUE <= float(array.min()) <= float(array.max()) <= MAX_VALUE:
            raise ValueError(f"{name} must be finite and within {MAX_VALUE:g} of zero")
        return array.astype(np.float64, copy=False)

    def _default_alpha(self) -> RateSchedule:
        # Early errors fade as k ** -(a * (1 - gamma)), so `a` must grow with the horizon. The SARSA
        # rules must also forget the values of their earlier, more random policies.
        horizon = min(1 / (1 - self.gamma), 1000) if self.gamma < 1 else _EPISODE_GUESS
        a = horizon * (4 if self._is_on_policy else 1)
        # Planning runs up k without new evidence; a floor lets Q follow a model that changes.
        floor = 0.0 if not self.has_model else 0.005 if self.model == "counts" else 0.05
        return Harmonic(a, a, floor)

    def _default_epsilon(self) -> RateSchedule:
        # The SARSA rules value the exploring policy, which is the best one only as epsilon nears 0.
        # The others lose nothing by exploring, and need it to know the worse actions' values.
        longest, floor = (40_000, 0.0) if self._is_on_policy else (200_000, 0.25)
        half_life = min(1_000 * self.n_states * self.n_actions, longest)
        return Harmonic(half_life, half_life, floor)

    @property
    def _is_on_policy(self) -> bool:
        return self.rule in ("sarsa", "expected_sarsa")

    @property
    def has_model(self) -> bool:
        return self.planning_steps > 0 or self.keep_model

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_states, self.n_actions

    @property
    def n_tables(self) -> int:
        return 2 if self.rule == "double" else 1

    @property
    def rule_number(self) -> int:
        return RULES.index(self.rule)

    @property
    def alpha_rate(self) -> Rate:
        return as_rate(self.alpha)

    @property
    def epsilon_rate(self) -> Rate:
        return as_rate(self.epsilon)

    @property
    def steps_per_call(self) -> int:
        """Real steps that keep a kernel for some milliseconds, so that Ctrl-C is soon heard."""
        per_step = (self.n_actions + 16) * (1 + self.planning_steps + 4 * self.has_model)
        return max(1, 2**22 // per_step)


class LearnerArrays(NamedTuple):
    """The arrays that the engine works in. Those that the settings do not call for are None."""

    q: Floats  # (tables, S, A)
    visits: Ints
    clocks: Floats | None  # alpha's, shaped like q
    tried_at: Ints | None  # the real step that last took each pair
    priorities: Floats | None
    allowed: Bools | None

    @classmethod
    def new(cls, settings: LearnerSettings, allowed: Any) -> "LearnerArrays":
        shape, rate = settings.shape, settings.alpha_rate
        mask = None if allowed is None else checked_mask("allowed", allowed, shape)
        if mask is not None and not mask.any():
            raise ValueError("allowed rules out every action in every state")
        q = np.zeros((settings.n_tables, *shape))
        clocks = None if rate.kind == CONSTANT else np.zeros(q.shape)
        if clocks is not None and rate.first_clock:
            clocks.fill(rate.first_clock)
        return cls(
            q=q,
            visits=np.zeros(shape, np.int64),
            clocks=clocks,
            tried_at=np.zeros(shape, np.int64) if settings.exploration_bonus else None,
            priorities=np.zeros(shape[0] * shape[1]) if settings.prioritized else None,
            allowed=mask,
        )


class Cursor(NamedTuple):
    """The engine's scalars. -1 stands for no state or action."""

    counter: int  # the generator's whole state
    steps: int
    epsilon_clock: float
    state: int = -1  # of the episode that `start` began
    action: int = -1
    position: int = -1  # of the episode that `train` left open in an MDP
    next_action: int = -1
    gain: float = 0.0
    length: int = 0

    def between_episodes(self) -> "Cursor":
        return Cursor(*self[:5])
