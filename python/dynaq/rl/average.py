"""The best average reward per step (the gain), for tasks that never end.

For any values h, with T the undiscounted Bellman operator, Odoni's bounds hold:

    min(Th - h)  <=  gain  <=  max(Th - h)

So only the span of Th - h has to shrink. The problem whose rewards are the advantages over h has
the same best policy, and its discounted values correct h, more nearly as the discount nears 1.
Unlike relative value iteration, this minds neither periodic chains nor policies that split them.
"""

from dataclasses import replace

import numpy as np

from dynaq._checks import Floats
from dynaq.rl.discounted import solve_discounted
from dynaq.rl.problem import DecisionProblem, largest

_DISCOUNTS = (0.9, 0.99, 0.999, *(1 - 10.0**-digits for digits in (4, 5, 6, 7, 8, 9, 9, 9, 9)))
_MARGIN = 1e-4  # the values' error is the gain's times the mixing time, so aim well below `tol`


def solve_average(problem: DecisionProblem, tol: float) -> tuple[Floats, float, float]:
    """Differential Q for each row, the gain, and the bound on the gain's error."""
    values = np.zeros(problem.n_states)
    best = problem.rewards, 0.0, np.inf
    for gamma in (*_DISCOUNTS, None):
        q = problem.backup(values, 1.0)
        residual = q[problem.best_rows(q)] - values
        gain, half_span = float(residual.max() + residual.min()) / 2, float(np.ptp(residual)) / 2
        noise = 2 * problem.rounding * (largest(values) + largest(residual))
        if half_span + noise < best[2]:
            best = q - gain, gain, half_span + noise
        if gamma is None or not half_span > max(tol * _MARGIN, noise):
            break
        advantages = replace(problem, rewards=q - gain - values[problem.owners])
        q, _ = solve_discounted(advantages, gamma, "auto", half_span / (1 - gamma) * 1e-6)
        values = values + q[problem.best_rows(q)]
        values -= values[0]
    return best
