"""Avellaneda and Stoikov's market maker, with quotes on a grid and a limit on the inventory.

In each period a seller or a buyer may come, and trades one share if our quote on that side is near
enough to the mid price. Then the mid price moves up or down. The reward is

    the quote's depth if it filled + inventory * move - risk_aversion / 2 * (inventory * move)**2

A bid matters only if a seller comes, and an ask only if a buyer does. So choosing a depth for the
side that comes is the same as quoting both sides in advance, and the side is the market's state.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dynaq._checks import Floats, Indices
from dynaq.control.market import Market
from dynaq.control.planner import plan
from dynaq.control.task import Inventory, Task
from dynaq.rl.mdp import MDP
from dynaq.rl.simulator import Simulator
from dynaq.rl.solvers import evaluate, solve

SELLER, BUYER = 0, 1


@dataclass(frozen=True)
class MarketMaking:
    """The defaults have the paper's fill chances, risk and daily variance, in fewer periods.

    A policy is the index of a depth, by (period, side, inventory).
    """

    periods: int = 100
    move: float = 0.2  # of the mid price in a period, up or down
    arrival: float = 0.7  # the chance that a quote at the mid price fills
    decay: float = 1.5  # that chance falls as exp(-decay * depth)
    risk_aversion: float = 0.1
    limit: int = 10  # the most shares held, long or short
    depths: tuple[float, ...] = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 3.0)

    @property
    def inventories(self) -> Floats:
        return np.arange(-self.limit, self.limit + 1.0)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.periods, 2, 2 * self.limit + 1

    def simulator(self, compile_with: Callable[[Any], Any] = lambda plain: plain) -> Simulator:
        """The market as a `Simulator`, whose functions `numba.njit` can compile."""
        periods, _, n_levels = self.shape
        limit, move, risk_aversion, depths = self.limit, self.move, self.risk_aversion, self.depths
        chances = tuple(self._fill_chances().tolist())

        def reset(memory: Any, uniforms: Floats) -> int:
            side = BUYER if uniforms[0] < 0.5 else SELLER
            memory[0], memory[1], memory[2] = 0, side, 0
            return side * n_levels + limit

        def step(memory: Any, action: int, uniforms: Floats) -> tuple[int, float, bool]:
            period, held, spread = int(memory[0]) + 1, int(memory[2]), 0.0
            after = held + 1 if memory[1] == SELLER else held - 1
            if uniforms[1] < chances[action] and abs(after) <= limit:
                held, spread = after, depths[action]
            gain = held * move if uniforms[2] < 0.5 else -held * move
            side = BUYER if uniforms[0] < 0.5 else SELLER
            memory[0], memory[1], memory[2] = period, side, held
            state = (period % periods * 2 + side) * n_levels + held + limit
            return state, spread + gain - risk_aversion / 2 * gain * gain, period == periods

        functions = compile_with(reset), compile_with(step)
        return Simulator(math.prod(self.shape), len(depths), *functions, np.zeros(3, np.int64), 3)

    def planned(self, periods_watched: int, seed: int) -> Indices:
        """Watch the market without trading, and plan on what was seen.

        Each order shows how deep a quote it would have filled, so it tests every depth at once.
        """
        random = np.random.default_rng(seed)
        sides = random.integers(2, size=periods_watched + 1, dtype=np.int32)
        came = random.random(periods_watched) < self.arrival
        reach = np.where(came, random.exponential(1 / self.decay, periods_watched), -1.0)
        moves = random.choice([-self.move, self.move], periods_watched)
        chances = (reach[:, None] >= self.depths).mean(axis=0)
        # A market maker takes no view: a drift seen by chance would only tilt the inventory.
        market = Market.observed(sides[:-1], sides[1:], moves, 2)._replace(drifts=np.zeros(2))
        after, fills = self._fills(chances)
        task = Task(
            Inventory(self.inventories, after, np.ones(len(self.depths), bool), fills),
            charges=-np.array(self.depths),
            gamma=1.0,
            penalties=self.risk_aversion / 2 * self.inventories**2 * market.variances[:, None],
            horizon=self.periods,
        )
        return plan(task, market)

    def exact(self) -> Indices:
        """The optimal policy."""
        policy = solve(self._mdp(), gamma=1, horizon=self.periods).policy
        return policy.reshape(self.shape).astype(np.int32)

    def worth(self, policy: Indices | None) -> float:
        """A policy's exact mean reward over a day that starts flat. None quotes at random."""
        mdp = self._mdp()
        at_random = np.full(mdp.rewards.shape, 1 / mdp.n_actions)
        choices = at_random if policy is None else policy.reshape(self.periods, -1)
        return float(evaluate(mdp, choices, 1, self.periods)[0] @ mdp.start)

    def _fill_chances(self) -> Floats:
        return np.array([self.arrival * math.exp(-self.decay * depth) for depth in self.depths])

    def _fills(self, chances: Floats) -> tuple[Indices, Floats]:
        """Where a fill leads and its chance, by (side, inventory, depth); 0 at the limit."""
        sides, held, _ = np.indices((*self.shape[1:], len(self.depths)), np.int32)
        after = np.where(sides == SELLER, held + 1, held - 1).clip(0, 2 * self.limit)
        return after, np.where(after == held, 0.0, chances)

    def _mdp(self) -> MDP:
        after, fills = self._fills(self._fill_chances())
        n_levels, n_actions = after.shape[1:]
        # Four outcomes for each pair: filled or not, and then either side.
        side, held, action, filled, later = np.indices((*after.shape, 2, 2)).reshape(5, -1)
        chance, reached = fills[side, held, action], after[side, held, action]
        reached = np.where(filled, reached, held)
        risk = self.risk_aversion / 2 * (self.inventories[reached] * self.move) ** 2
        return MDP.from_outcomes(
            2 * n_levels,
            n_actions,
            side * n_levels + held,
            action,
            later * n_levels + reached,
            np.where(filled, chance, 1 - chance) / 2,
            filled * np.array(self.depths)[action] - risk,
            start=np.tile(self.inventories == 0, 2) / 2,
        )
