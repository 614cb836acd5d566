"""Optimal action values for gamma below 1, with a bound on their error.

With T the Bellman operator, any v and d = Tv - v, MacQueen's bounds hold in every state:

    Tv + gamma / (1 - gamma) min d  <=  V*  <=  Tv + gamma / (1 - gamma) max d

So the answer is their middle, and only the span of d has to shrink. The methods differ in how far
they evaluate the greedy policy between two backups. The bound does not rest on that step.
"""

import math
from dataclasses import replace

import numpy as np

from dynaq._checks import Floats
from dynaq.rl.chain import Chain
from dynaq.rl.problem import EPSILON, DecisionProblem, largest

MAX_ITERATIONS = 1_000_000
_ROUGHNESS = 0.2  # the largest share of the residual that evaluating a policy may leave
_PATIENCE = 5


def solve_discounted(
    problem: DecisionProblem, gamma: float, method: str, tol: float
) -> tuple[Floats, float]:
    """Q for each row and its error bound, which is above `tol` if that cannot be reached."""
    q, bound, converged = _iterate(problem, gamma, method, tol)
    if bound <= tol or not converged:
        return q, bound

    # Rounding in large values is what holds the bound up. The problem whose rewards are the
    # advantages over those values has the same policy, and tiny values that correct them.
    values = q[problem.best_rows(q)]
    advantages, slack = _advantages(problem, gamma, values)
    contenders = advantages + slack >= -4 * bound
    floor = float(slack[contenders].max()) / (1 - gamma) + EPSILON * largest(values)
    remainder = replace(problem, rewards=advantages)
    correction, bound, _ = _iterate(remainder, gamma, method, max(tol - floor, floor / 100))
    return values[problem.owners] + correction, bound + floor


def _iterate(
    problem: DecisionProblem, gamma: float, method: str, tol: float
) -> tuple[Floats, float, bool]:
    """Q, its bound, and whether it is as good as `tol` asks or as rounding allows."""
    values, q = np.zeros(problem.n_states), problem.rewards
    reach = gamma / (1 - gamma)
    chain: Chain | None = None
    least_span, setbacks = math.inf, 0
    for _ in range(MAX_ITERATIONS):
        chosen = problem.best_rows(q)
        improved = q[chosen]
        change = improved - values
        low, high = float(change.min()), float(change.max())
        span, shift = high - low, reach * (low + high) / 2
        noise = problem.rounding * (largest(improved) + max(-low, high) + abs(shift))
        bound = reach * span / 2 + 2 * noise / (1 - gamma)
        converged = bound <= tol or span <= noise
        if converged or not math.isfinite(bound):
            break
        values = improved
        if method != "value":
            moved = len(chosen) if chain is None else np.count_nonzero(chosen != chain.chosen)
            if chain is None:
                chain = Chain(problem, chosen, gamma)
            elif moved:
                chain = chain.choosing(chosen)
            # Precision is wasted on a policy that is still moving. But rough evaluations can go
            # round in circles, so setbacks tighten them into policy iteration, which cannot.
            least_span, setbacks = min(least_span, span), setbacks + (span >= least_span)
            share = min(moved / len(chosen), _ROUGHNESS) * 0.5 ** (setbacks // _PATIENCE)
            goal = max(0 if method == "policy" else share * span, tol * (1 - gamma), noise / 4)
            if method == "modified":
                values, _ = chain.sweep(values, goal)
            else:
                values = chain.settle(values, goal)
        q = problem.backup(values, gamma)
    return q + shift * (problem.lengths > 0), bound, converged and math.isfinite(bound)


def _advantages(problem: DecisionProblem, gamma: float, values: Floats) -> tuple[Floats, Floats]:
    """r + gamma P v - v for each row, free of the rounding error of v's size, and an error bound.

    P and v are each split into a coarse part, on a grid of 26 bits, and the rest. The product of
    the coarse parts is exact in double precision, and the other products are small.
    """
    size = largest(values)
    grid = math.ldexp(1.0, max(math.frexp(size)[1] - 25, -1000))
    coarse_values = np.rint(values / grid) * grid
    coarse_odds = np.floor(problem.probabilities * 2.0**26) / 2.0**26
    coarse = replace(problem, probabilities=coarse_odds).rows
    fine = replace(problem, probabilities=problem.probabilities - coarse_odds).rows

    zeros = np.zeros(len(problem.rewards))
    exact = coarse.backup(zeros, 1.0, coarse_values)
    rest = fine.backup(coarse.backup(zeros, 1.0, values - coarse_values), 1.0, values)
    drift = (exact - values[problem.owners]) + rest
    decay = (1 - gamma) * (exact + rest)
    rest_size = size * (problem.lengths + 2) / 2.0**25
    rewards = np.where(np.isfinite(problem.rewards), problem.rewards, 0.0)
    slack = 2 * EPSILON * (np.abs(rewards) + np.abs(drift) + np.abs(decay))
    return problem.rewards + (drift - decay), slack + problem.rounding * rest_size
