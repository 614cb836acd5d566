"""The values of one fixed policy: the solution of v = r + gamma P v.

Sweeps are cheapest where the chain mixes fast. Where it mixes slowly BiCGSTAB takes over, and
where that stalls too, as on long cycles, SciPy's sparse LU factorisation helps. Large chains
that lie along a line or a ring are solved directly, once BiCGSTAB has proved slow on one.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from dynaq import _core as core
from dynaq._checks import Floats, Ints
from dynaq.rl.problem import DecisionProblem

if TYPE_CHECKING:
    from dynaq.rl.band import Band

_SLOW_RATE = 0.7  # a sweep that leaves more of the residual than this is slower than BiCGSTAB
_FEW_SWEEPS = 50
_MANY_SWEEPS = 10_000  # still quicker, on a small chain, than importing SciPy
_MAX_KRYLOV_STEPS = 1000
_SLOW_KRYLOV_STEPS = 60  # these cost about as much as a direct solve
_LARGE = 5_000  # states; fewer are not worth importing SciPy for

_Operator = Callable[[Floats], Floats]


class Chain:
    """The Markov chain that follows from choosing one row of `problem` in each state."""

    def __init__(self, problem: DecisionProblem, chosen: Ints, gamma: float) -> None:
        self.chosen = chosen
        self._problem = problem
        self._rows = problem.rows.take(chosen)
        self._rewards = problem.rewards[chosen]
        self._gamma = gamma
        self._band: Band | None = None
        self._may_have_band = problem.n_states >= _LARGE

    def choosing(self, chosen: Ints) -> "Chain":
        """The chain of other rows, which keeps what has been found out about the problem."""
        chain = Chain(self._problem, chosen, self._gamma)
        chain._band, chain._may_have_band = self._band, self._may_have_band
        return chain

    def sweep(
        self, values: Floats, goal: float, slow_rate: float = 1.0, limit: int = _FEW_SWEEPS
    ) -> tuple[Floats, bool]:
        """Sweep while it pays, and say whether the residual's span has come down to `goal`."""
        span = math.inf
        for _ in range(limit):
            before, values = values, self._rows.backup(self._rewards, self._gamma, values)
            change = values - before
            last, span = span, float(change.max() - change.min())
            if span <= goal or span > slow_rate * last:
                break
        return values, span <= goal

    def settle(self, values: Floats, goal: float) -> Floats:
        """Improve `values` until the residual's span is about `goal`."""
        values, settled = self.sweep(values, goal, _SLOW_RATE)
        if settled:
            return values
        residual = self._rows.backup(self._rewards, self._gamma, values) - values
        correction = None
        if self._may_have_band:
            correction = self._bicgstab(residual, goal, _SLOW_KRYLOV_STEPS)
            if correction is None:
                from dynaq.rl.band import Band

                self._band, self._may_have_band = Band.of(self._problem), False
        if self._band:
            inverse = self._band.inverse(self._problem.matrix[self.chosen], self._gamma)
            correction = inverse(residual) if inverse else None
        if correction is None:
            correction = self._bicgstab(residual, goal, _MAX_KRYLOV_STEPS)
        if correction is None:
            if np.ptp(residual) * self._gamma**_MANY_SWEEPS <= goal:
                return self.sweep(values, goal, math.inf, _MANY_SWEEPS)[0]
            rough_inverse = self._inverse(rough=True)
            correction = self._bicgstab(residual, goal, _MAX_KRYLOV_STEPS, rough_inverse)
        if correction is None:
            correction = self._inverse(rough=False)(residual)
        return values + correction

    def _bicgstab(
        self,
        residual: Floats,
        goal: float,
        limit: int,
        precondition: _Operator = lambda vector: vector,
    ) -> Floats | None:
        """Solve (I - gamma P) x = residual by van der Vorst's method, or give up."""
        dot, add_scaled = core.bellman.dot, core.bellman.add_scaled

        def apply(vector: Floats) -> Floats:
            vector = precondition(vector)
            return self._rows.backup(vector, -self._gamma, vector)

        # The usual shadow vector, the residual itself, breaks down at once on sparse rewards.
        shadow: Floats = np.arange(1.0, len(residual) + 1) * 0.6180339887498949
        shadow *= shadow
        shadow -= np.rint(shadow)
        solution, residual, direction = np.zeros(len(residual)), residual.copy(), residual.copy()
        rho = dot(shadow, residual)
        for _ in range(limit):
            image = apply(direction)
            alpha = _ratio(rho, dot(shadow, image))
            add_scaled(solution, solution, alpha, direction)
            add_scaled(residual, residual, -alpha, image)
            echo = apply(residual)
            omega = _ratio(dot(echo, residual), dot(echo, echo))
            add_scaled(solution, solution, omega, residual)
            add_scaled(residual, residual, -omega, echo)
            if residual.max() - residual.min() <= goal:
                return precondition(solution)
            last_rho, rho = rho, dot(shadow, residual)
            beta = _ratio(rho * alpha, last_rho * omega)
            if beta == 0 or not math.isfinite(beta):
                break
            add_scaled(direction, direction, -omega, image)
            add_scaled(direction, residual, beta, direction)
        return None

    def _inverse(self, rough: bool) -> _Operator:
        """Multiplies by the inverse of I - gamma P.

        A rough one keeps only the outcomes likelier than not. With one a row at most, its factors
        stay sparse, where those of a tangled chain would grow dense.
        """
        from scipy.sparse import identity
        from scipy.sparse.linalg import splu

        moves = self._problem.matrix[self.chosen]
        if rough:
            moves.data[moves.data <= 0.5] = 0.0
            moves.eliminate_zeros()
        try:
            return splu((identity(len(self.chosen)) - self._gamma * moves).tocsc()).solve
        except RuntimeError:
            raise ValueError("episodes are too long for floating point; lower gamma") from None


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else 0.0
