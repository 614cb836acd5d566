"""What a trader can hold and do, and the reward for it.

    gain   = level held after the action * the market's move - the action's charge
    reward = gain - risk_aversion / 2 * gain**2 - the penalty on that level

An action that does not fill leaves the level as it was, and is not charged.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Bools, Floats, Indices
from dynaq.control.market import Market


def risk_charge(squares: Any, risk_aversion: float) -> Floats:
    """What is taken off a reward for the `squares` of gains, or for their mean or variance."""
    return np.asarray(risk_aversion / 2 * squares)


def reward(gains: Floats, risk_aversion: float, variances: Floats | float = 0.0) -> Floats:
    """The reward for `gains`; or its mean, for gains with these means and `variances`."""
    return gains - risk_charge(gains**2 + variances, risk_aversion)


def spread(values: Floats | float, shape: tuple[int, ...]) -> Floats:
    """`values` as doubles of this shape, repeated along missing axes without being copied."""
    return np.broadcast_to(np.asarray(values, float), shape)


class Inventory(NamedTuple):
    """What can be held, and where each action leads.

    All but `levels` are by (market state, level held, action), and may leave out leading axes.

    Attributes
    ----------
    levels : array
        The amounts that can be held, ascending.
    after : array of int
        The index of the level that an action leads to if it fills.
    allowed : array of bool
        Whether it may be taken. Among equally good actions, the first is taken.
    fills : array or float
        The chance that it fills.
    """

    levels: NDArray[Any]
    after: NDArray[np.integer]
    allowed: Bools
    fills: Floats | float = 1.0

    @classmethod
    def free(cls, levels: Floats, allowed: Bools) -> Self:
        """Action `a` goes from any level straight to `levels[a]`, if that is `allowed`."""
        return cls(levels, np.arange(len(levels)), allowed)

    def successors(self, n_states: int) -> Indices:
        """`after` with all three axes, and checked, since the core trusts it."""
        if not 0 <= self.after.min() <= self.after.max() < len(self.levels):
            raise ValueError("an action leads outside the inventory's levels")
        shape = n_states, len(self.levels), self.after.shape[-1]
        return np.broadcast_to(self.after.astype(np.int32), shape)

    def targets(self, actions: Indices) -> Indices:
        """The index of the level that each of `actions`, by (..., market state, held), aims at."""
        states, held = np.arange(actions.shape[-2])[:, None], np.arange(len(self.levels))
        return np.asarray(self.successors(len(states))[states, held, actions])


@dataclass(frozen=True, eq=False)
class Task:
    """The whole of a control problem but the market. The module's docstring gives its reward.

    Attributes
    ----------
    inventory : Inventory
    charges : array
        What an action costs if it fills, by (market state, level held, action). Like `penalties`,
        it may leave out leading axes.
    gamma : float
        The discount per period: below 1, unless there is a horizon.
    risk_aversion : float
        The weight on the square of each period's gain.
    penalties : array or float
        A further charge for holding each level through a period, by (market state, level).
    horizon : int or None
        The number of periods, or None for a task that never ends.
    final : array or float
        The worth of each level when the horizon is reached, by (market state, level).
    """

    inventory: Inventory
    charges: Floats
    gamma: float
    risk_aversion: float = 0.0
    penalties: Floats | float = 0.0
    horizon: int | None = None
    final: Floats | float = 0.0

    def rewards(self, market: Market) -> Floats:
        """The mean reward by (market state, level held, action); -inf where not allowed."""
        levels, after, allowed, fills = self.inventory
        states = np.arange(len(market.drifts))[:, None, None]
        penalties = spread(self.penalties, (len(states), len(levels)))

        def on_reaching(level: NDArray[np.integer], charges: Floats | float) -> Floats:
            gains = levels[level] * market.drifts[states] - charges
            variances = np.square(levels[level], dtype=float) * market.variances[states]
            rewards = reward(gains, self.risk_aversion, variances)
            rewards -= penalties[states, level]
            return rewards

        rewards = on_reaching(after, self.charges)
        if np.any(fills != 1):
            unfilled = on_reaching(np.arange(len(levels))[:, None], 0.0)
            rewards = fills * rewards + (1 - fills) * unfilled
        return np.where(allowed, rewards, -np.inf)
