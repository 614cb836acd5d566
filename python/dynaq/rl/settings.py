"""What a learner is made of: its checked settings, its tables and its scalars."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
NEVER_TERMINATES = (
    "average_reward is for tasks that never end, but an episode terminates; "
    "lead it back to a start instead, or use a discount"
)
_DEFAULT_GAMMA = 0.95
_EPISODE_GUESS = 50  # the horizon assumed where there is no discount to tell it


def checked_gamma(gamma: Any, average_reward: bool) -> float:
    if gamma is None:
        return 1.0 if average_reward else _DEFAULT_GAMMA
    checked = real_number("gamma", gamma, 0, 1)
    if average_reward and checked != 1:
        raise ValueError(f"average_reward has no discount; leave out gamma={checked:g}")
    return checked


@dataclass(frozen=True)
class LearnerSettings:
    """See `QLearner` for the meanings. Once made, `alpha` and `epsilon` are never None."""

    n_states: int
    n_actions: int
    gamma: Any
    alpha: Any
    epsilon: Any
    rule: str
    planning_steps: int
    model: str
    keep_model: bool
    prioritized: bool
    priority_threshold: float
    exploration_bonus: float
    trace_decay: float = 0.0
    average_reward: bool = False
    alpha_is_default: bool = False

    def __post_init__(self) -> None:
        n_states, n_actions = checked_shape(self.n_states, self.n_actions)
        vars(self).update(
            n_states=n_states,
            n_actions=n_actions,
            gamma=checked_gamma(self.gamma, flag("average_reward", self.average_reward)),
            average_reward=bool(self.average_reward),
            trace_decay=real_number("trace_decay", self.trace_decay, 0, 1),
            rule=one_of("rule", self.rule, RULES),
            planning_steps=whole_number("planning_steps", self.planning_steps, 0, MAX_STEPS),
            model=one_of("model", self.model, MODELS),
            keep_model=flag("keep_model", self.keep_model),
            prioritized=flag("prioritized", self.prioritized),
            priority_threshold=real_number("priority_threshold", self.priority_threshold, 0),
            exploration_bonus=real_number("exploration_bonus", self.exploration_bonus, 0, 1e90),
        )
        self._refuse_nonsense()
        is_default = flag("alpha_is_default", self.alpha_is_default) or self.alpha is None
        alpha = self._default_alpha() if self.alpha is None else self.alpha
        epsilon = self._default_epsilon() if self.epsilon is None else self.epsilon
        vars(self).update(
            alpha=checked_schedule("alpha", alpha),
            epsilon=checked_schedule("epsilon", epsilon),
            alpha_is_default=is_default,
        )
        if is_default and not isinstance(self.alpha, Harmonic):
            raise ValueError("a default alpha is a Harmonic")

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
        if self.trace_decay and (self.rule == "double" or self.prioritized):
            other = "prioritized sweeping" if self.prioritized else "rule='double'"
            raise ValueError(f"trace_decay does not go with {other}; use one or the other")
        if self.average_reward and (self.prioritized or self.exploration_bonus):
            option = "prioritized" if self.prioritized else "exploration_bonus"
            raise ValueError(f"{option} needs a discount; with average_reward, use plain Dyna-Q")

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

    def new_clocks(self) -> Floats | None:
        """Alpha's clock for each entry of Q, unless alpha is constant."""
        rate, shape = self.alpha_rate, (self.n_tables, *self.shape)
        if rate.kind == CONSTANT:
            return None
        return np.full(shape, rate.first_clock) if rate.first_clock else np.zeros(shape)

    def _default_alpha(self) -> RateSchedule:
        # Early errors fade as k ** -(a * (1 - gamma)), so `a` must grow with the horizon. The SARSA
        # rules must also forget the values of their earlier, more random policies.
        a = self._horizon * (4 if self._is_on_policy else 1)
        # Planning runs up k without new evidence; a floor lets Q follow a model that changes.
        floor = 0.0 if not self.has_model else 0.005 if self.model == "counts" else 0.05
        return Harmonic(a, a, floor)

    @cached_property
    def for_logs(self) -> "LearnerSettings":
        """The settings of `learn`, whose default alpha starts lower and falls later.

        Large steps leave luck in Q, which `max` picks out and a long horizon compounds. Acting on
        a lucky value soon corrects it, and so does planning, but a log goes its own way.
        """
        if not self.alpha_is_default or self.has_model or self._is_on_policy or self._horizon <= 2:
            return self
        a = 2 * self._horizon
        return replace(self, alpha=Harmonic(a, a * min(self._horizon / 2, 10)))

    @property
    def _horizon(self) -> float:
        return min(1 / (1 - self.gamma), 1000) if self.gamma < 1 else _EPISODE_GUESS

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
    def gain_rate(self) -> float:
        """The gain's share of each update; 0 with discounting.

        Every pair adds to the gain, so a large table's share is less. So is it under a Harmonic
        alpha, whose large steps on rare pairs would leave the gain noisy.
        """
        share = 0.25 if isinstance(self.alpha, Harmonic) else 1.0
        return share / math.sqrt(self.n_states * self.n_actions) if self.average_reward else 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_states, self.n_actions

    @property
    def n_tables(self) -> int:
        return 2 if self.rule == "double" else 1

    @property
    def rule_number(self) -> int:
        return RULES.index(self.rule)

    @cached_property
    def alpha_rate(self) -> Rate:
        return as_rate(self.alpha)

    @cached_property
    def epsilon_rate(self) -> Rate:
        return as_rate(self.epsilon)

    @property
    def steps_per_call(self) -> int:
        """Real steps that keep a kernel for some milliseconds, so that Ctrl-C is soon heard."""
        per_step = (self.n_actions + 16) * (1 + self.planning_steps + 4 * self.has_model)
        if self.trace_decay:  # a trace lives for up to 18 / (1 - gamma * lambda) steps
            lifetime = 18 / max(1 - self.gamma * self.trace_decay, 1e-9)
            per_step += int(min(lifetime, self.n_states * self.n_actions))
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
        shape = settings.shape
        mask = None if allowed is None else checked_mask("allowed", allowed, shape)
        if mask is not None and not mask.any():
            raise ValueError("allowed rules out every action in every state")
        return cls(
            q=np.zeros((settings.n_tables, *shape)),
            visits=np.zeros(shape, np.int64),
            clocks=settings.new_clocks(),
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
    position: int = -1  # of the episode that `train` left open
    next_action: int = -1
    total: float = 0.0  # that episode's rewards so far
    length: int = 0
    reward_rate: float = 0.0  # the gain, with average_reward
    trace_state: int = -1  # where the traced steps led
    traces: Sequence[tuple[int, float, float]] = ()  # each live one's pair, alpha and eligibility

    def between_episodes(self) -> "Cursor":
        return self._replace(position=-1, next_action=-1, total=0.0, length=0)
