"""The values of one fixed policy: the solution of v = r + gamma P v.

Sweeps are cheapest where the chain mixes fast. Where it mixes slowly BiCGSTAB takes over, and
where that fails too, as on long deterministic cycles, a sparse LU factorisation.
"""

import math

import numpy as np

from dynaq._backend import core
from dynaq._checks import Floats, Ints
from dynaq.rl.table import Table

_SLOW_RATE = 0.7  # a sweep that leaves more of the residual than this is slower than BiCGSTAB
_MAX_SWEEPS = 50
_MAX_KRYLOV_STEPS = 1000


class Chain:
    """The Markov chain that follows from choosing one row of `table` in each state."""

    def __init__(self, table: Table, chosen: Ints, gamma: float) -> None:
        self.chosen = chosen
        self._table = table
        self._rows = table.rows.take(chosen)
        self._rewards = table.rewards[chosen]
        self._gamma = gamma

    def sweep(self, values: Floats, goal: float, slow_rate: float = 1.0) -> tuple[Floats, bool]:
        """Sweep while it pays, and say whether the residual's span has come down to `goal`."""
        span = math.inf
        for _ in range(_MAX_SWEEPS):
            before, values = values, self._rows.backup(self._rewards, self._gamma, values)
            change = values - before
            last, span = span, change.max() - change.min()
            if span <= goal or span > slow_rate * last:
                break
        return values, span <= goal

    def settle(self, values: Floats, goal: float) -> Floats:
        """Improve `values` until the residual's span is about `goal`."""
        values, settled = self.sweep(values, goal, _SLOW_RATE)
        if settled:
            return values
        residual = self._rows.backup(self._rewards, self._gamma, values) - values
        correction = self._bicgstab(residual, goal)
        return values + (self._factorise(residual) if correction is None else correction)

    def _bicgstab(self, residual: Floats, goal: float) -> Floats | None:
        """Solve (I - gamma P) x = residual by van der Vorst's method, or give up."""
        dot, backup, minus_gamma = core.bellman.dot, self._rows.backup, -self._gamma
        # The usual shadow vector, the residual itself, breaks down at once on sparse rewards.
        shadow = np.arange(1, len(residual) + 1) * 0.6180339887498949
        shadow = (shadow * shadow) % 1.0 - 0.5
        solution = np.zeros(len(residual))
        direction = residual
        rho = dot(shadow, residual)
        for _ in range(_MAX_KRYLOV_STEPS):
            image = backup(direction, minus_gamma, direction)
            alpha = _ratio(rho, dot(shadow, image))
            halfway = residual - alpha * image
            halfway_image = backup(halfway, minus_gamma, halfway)
            omega = _ratio(dot(halfway_image, halfway), dot(halfway_image, halfway_image))
            solution += alpha * direction + omega * halfway
            residual = halfway - omega * halfway_image
            if residual.max() - residual.min() <= goal:
                return solution
            last_rho, rho = rho, dot(shadow, residual)
            beta = _ratio(rho * alpha, last_rho * omega)
            if beta == 0 or not math.isfinite(beta):
                break
            direction = residual + beta * (direction - omega * image)
        return None

    def _factorise(self, residual: Floats) -> Floats:
        from scipy.sparse import identity
        from scipy.sparse.linalg import splu

        system = identity(len(residual)) - self._gamma * self._table.matrix[self.chosen]
        return splu(system.tocsc()).solve(residual)


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else 0.0
