"""Why a trader wants what it wants."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from dynaq.control.policy import Policy


@dataclass(frozen=True)
class Decision:
    """One look-up in the policy's table.

    Attributes
    ----------
    target : float
        The position taken, before any sizing by risk.
    position : float
        What it took to be held.
    features : dict
        Each one's value, or in a pooled policy its score; NaN where it is not known yet.
    bins : dict
        Which bin of how many, counted from 1, for all that has a say.
    q : dict
        The value of taking each position; empty while a feature is not known.
    visits : int
        The training bars in this market state.
    warm : bool
        As `Trader.warm`.
    """

    target: float
    position: float
    features: dict[str, float]
    bins: dict[str, tuple[int, int]]
    q: dict[float, float]
    visits: int
    warm: bool

    @property
    def unseen(self) -> bool:
        """Whether training never met this market state, so that the position is kept."""
        return bool(self.q) and self.visits == 0

    @classmethod
    def of(
        cls, policy: Policy, features: dict[str, float], target: float, position: float, warm: bool
    ) -> Self:
        grid = policy.grid
        state = int(grid.states([np.array([features[name]]) for name in grid.edges])[0])
        if state < 0 or policy.q is None or policy.visits is None:
            return cls(target, position, features, {}, {}, 0, warm)
        bins = {
            name: (int(np.searchsorted(edges, features[name])) + 1, len(edges) + 1)
            for name, edges in grid.used.items()
        }
        worths = policy.q[state, policy.index(position)].tolist()
        q = {p: w for p, w in zip(policy.levels.tolist(), worths, strict=True) if w > -math.inf}
        return cls(target, position, features, bins, q, int(policy.visits[state]), warm)
