"""Optimal action values for gamma = 1, with a bound on their error.

Loops that pay nothing, such as walking into a wall for free, give the Bellman equation many
solutions. So each set of states within which one can roam for free is first merged into a single
state that may also stop. Then policy iteration runs over policies that end.

The bound is checked, not assumed. If weights w >= 0 satisfy Q_v(s, a) - v(s) <= e (w(s) - P_a w)
for every action, then T(v + e w) <= v + e w, and so V* <= v + e w. The expected length of the
longest episode under near-best actions is such a w. The policy found gives the lower bound alike.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from dynaq._checks import Bools, Floats, Ints
from dynaq.rl.chain import Chain
from dynaq.rl.problem import DecisionProblem, largest

_CURE = "use gamma below 1, or a horizon"
_MAX_STALLS = 10


class _EndlessGainError(ValueError):
    """The best policy never ends."""


def solve_episodic(problem: DecisionProblem) -> tuple[Floats, Ints, float]:
    """Q for each row, an optimal row for each state, and the error bound."""
    group, roaming = _free_loops(problem)
    merged, origins = _merge(problem, group, roaming)
    chosen = _routes(merged, np.isfinite(merged.rewards), _ends(merged))
    if (chosen < 0).any():
        state = np.argmax(chosen[group] < 0)
        raise ValueError(
            f"with gamma = 1 episodes must end, but from state {state} none can; {_CURE}"
        )
    values, chosen = _policy_iteration(merged, chosen)
    bound = _error_bound(merged, values, chosen) + problem.rounding * 2 * largest(values)

    # Every move within a free loop is as good as its way out, so greed alone might never leave.
    exits = np.zeros(len(problem.rewards), bool)
    exits[origins[chosen]] = True
    return problem.backup(values[group], 1.0), _routes(problem, roaming, exits), bound


def _ends(problem: DecisionProblem) -> Bools:
    return np.where(problem.lengths == 0, np.isfinite(problem.rewards), False)


def _edges(problem: DecisionProblem, usable: Bools) -> tuple[Ints, Ints, Floats]:
    """The row, successor and probability of each outcome of the usable rows."""
    rows = np.repeat(np.arange(len(usable)), problem.lengths)
    kept = usable[rows]
    return rows[kept], problem.successors[kept].astype(np.int64), problem.probabilities[kept]


def _graph(tails: Ints, heads: Ints, weights: Floats, size: int) -> "csr_array":
    ends = tails.astype(np.int32), heads.astype(np.int32)
    return csr_array((weights, ends), shape=(size, size))


def _free_loops(problem: DecisionProblem) -> tuple[Ints, Bools]:
    """Number the maximal end components without reward; other states get a number each.

    Also returns the rows that stay within their component.
    """
    roaming = (problem.rewards == 0) & (problem.lengths > 0)
    while True:
        rows, successors, odds = _edges(problem, roaming)
        states = problem.owners[rows]
        graph = _graph(states, successors, odds, problem.n_states)
        _, group = connected_components(graph, connection="strong")
        leaving = group[states] != group[successors]
        if not leaving.any():
            return group.astype(np.int64), roaming
        roaming[rows[leaving]] = False


def _merge(problem: DecisionProblem, group: Ints, roaming: Bools) -> tuple[DecisionProblem, Ints]:
    """The problem over groups, in which a roaming row stops; and the original of each row."""
    origins = np.lexsort((roaming, group[problem.owners]))
    lengths = np.where(roaming, 0, problem.lengths)[origins]
    offsets = np.concatenate([[0], lengths.cumsum()])
    entries = np.repeat(problem.offsets[origins] - offsets[:-1], lengths) + np.arange(offsets[-1])
    choices = np.concatenate([[0], np.bincount(group[problem.owners]).cumsum()])
    successors = group[problem.successors[entries]].astype(np.int32)
    rewards = problem.rewards[origins]
    return DecisionProblem(
        choices, offsets, successors, problem.probabilities[entries], rewards
    ), origins


def _routes(problem: DecisionProblem, usable: Bools, goals: Bools) -> Ints:
    """For each state a goal row, or a usable row that leads toward one, or else -1."""
    n_states, n_rows = problem.n_states, len(usable)
    rows, successors, odds = _edges(problem, usable)
    # Search backwards through a graph whose nodes are the rows, then the states, then a root.
    root, goal_rows = n_rows + n_states, np.flatnonzero(goals)
    tails = [np.full(len(goal_rows), root), n_rows + successors, np.arange(n_rows)]
    heads = [goal_rows, rows, n_rows + problem.owners]
    weights = np.concatenate([np.ones(len(goal_rows)), odds, np.ones(n_rows)])
    graph = _graph(np.concatenate(tails), np.concatenate(heads), weights, root + 1)
    # A route of unlikely slips ends too, but after so long that its values cannot be computed.
    graph.data = 1 / np.maximum(graph.data, 1e-9)
    _, parents = dijkstra(graph, indices=[root], return_predecessors=True)
    return np.maximum(parents[0, n_rows:root], -1).astype(np.int64)


def _policy_iteration(problem: DecisionProblem, chosen: Ints) -> tuple[Floats, Ints]:
    """The best values and rows, from rows under which every episode ends."""
    values, stalls = np.zeros(problem.n_states), 0
    chain = Chain(problem, chosen, 1.0)
    while stalls < _MAX_STALLS:
        noise = problem.rounding * max(largest(values), largest(problem.rewards[chosen]))
        values = chain.settle(values, noise / 4)
        q = problem.backup(values, 1.0)
        best = problem.best_rows(q)
        noise, residual = problem.rounding * largest(values), largest(q[chosen] - values)
        better = q[best] > q[chosen] + 4 * (noise + residual)
        if better.any():
            chosen = np.where(better, best, chosen)
            _require_end(problem, chosen)
            chain = chain.choosing(chosen)
        elif residual <= noise:
            break
        else:
            stalls += 1
    return values, chosen


def _require_end(problem: DecisionProblem, chosen: Ints) -> None:
    usable = np.zeros(len(problem.rewards), bool)
    usable[chosen] = True
    if (_routes(problem, usable, usable & _ends(problem)) < 0).any():
        raise _EndlessGainError(f"with gamma = 1 a loop of this MDP earns without limit; {_CURE}")


def _error_bound(problem: DecisionProblem, values: Floats, chosen: Ints) -> float:
    noise = 2 * problem.rounding * largest(values)
    advantages = problem.backup(values, 1.0) - values[problem.owners]
    shortfall = largest(advantages[chosen]) + noise
    near_best = advantages >= -shortfall
    while True:
        counting = replace(problem, rewards=np.where(near_best, 1.0, -np.inf))
        try:
            steps, _ = _policy_iteration(counting, chosen)
        except _EndlessGainError:
            raise ValueError(
                f"with gamma = 1 the gains and losses on a loop of this MDP cancel, so its total "
                f"reward has no limit; {_CURE}"
            ) from None
        progress = problem.rows.backup(steps[problem.owners], -1.0, steps)
        progress -= 2 * problem.rounding * largest(steps)
        least = float(progress[near_best].min())
        if not least > 0:
            return math.inf
        rate = max(shortfall, float(advantages.max()) + noise) / least
        broken = ~near_best & (advantages + noise > rate * progress)
        if not broken.any():
            return rate * largest(steps)
        near_best |= broken
