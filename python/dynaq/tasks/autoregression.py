"""An Ornstein-Uhlenbeck process in steps: x' = mean + persistence (x - mean) + shock Z."""

import math
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from dynaq._checks import Floats, whole_number

MAX_HALF_LIFE = 100_000
_NEGLIGIBLE = 1e-9


class Autoregression(NamedTuple):
    mean: float
    persistence: float
    shock: float

    @classmethod
    def with_half_life(cls, mean: float, half_life: float, shock: float) -> Self:
        return cls(mean, 0.5 ** (1 / half_life), shock)

    @property
    def deviation(self) -> float:
        """The standard deviation in the long run."""
        return self.shock / math.sqrt(1 - self.persistence**2)

    def simulate(self, random: np.random.Generator, length: int, paths: int = 1) -> Floats:
        """(paths, length) values, each path starting at the mean."""
        kept, shocks = self.persistence, self.shock * random.standard_normal((length - 1, paths))
        # One long path steps ten times as fast on Python's floats as on arrays of one.
        steps, start = (shocks[:, 0].tolist(), 0.0) if paths == 1 else (shocks, np.zeros(paths))
        gaps = list(accumulate(steps, lambda gap, shock: kept * gap + shock, initial=start))
        return self.mean + np.array(gaps, np.float64).reshape(length, paths).T

    def transitions(self, levels: Floats) -> Floats:
        """The process as a Markov chain on evenly spaced levels.

        A value between two levels is shared between them by nearness. That keeps the expected move
        exact however coarse the levels are, where rounding would distort a slow reversion.
        """
        if len(levels) == 1:
            return np.ones((1, 1))
        from scipy.special import ndtr

        spacing = levels[1] - levels[0]
        # The sharing adds variance of its own, so less goes in.
        shock = max(self.shock / spacing, 1e-6)
        shock = math.sqrt(shock**2 - 1 / 6) if shock > 0.6 else 1.25 * shock**2
        centres = self.mean + self.persistence * (levels - self.mean)
        scores = (centres[:, None] - levels) / (spacing * shock)
        excess = shock * (scores * ndtr(scores) + np.exp(-(scores**2) / 2) / math.sqrt(math.tau))
        above = -np.diff(excess, axis=1)
        odds = -np.diff(above, axis=1, prepend=1.0, append=0.0)
        odds[odds < _NEGLIGIBLE] = 0.0
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def generator(seed: int, stream: int) -> np.random.Generator:
    """Training and evaluation draw from different streams, also under the same seed."""
    return np.random.default_rng([stream, whole_number("seed", seed)])
