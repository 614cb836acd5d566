"""The twin of qcore/_control.pyx, which explains each function."""

from typing import Any

import numpy as np

from dynaq._checks import Floats, Indices


def back_up(problem: Any, values: Floats, sweeps: int, q: Floats | None = None) -> Indices:
    states, held = np.indices(values.shape, sparse=True)
    cells = (problem.sources[:, None] * values.shape[1] + held).ravel()
    q = np.empty(problem.rewards.shape) if q is None else q
    for _ in range(sweeps):
        # Unlike a matrix product, bincount adds in a fixed order.
        terms = problem.weights[:, None] * values[problem.successors]
        later = np.bincount(cells, terms.ravel(), values.size).reshape(values.shape)
        filled, unfilled = later[states[..., None], problem.after], later[..., None]
        q[...] = problem.rewards + (problem.fills * filled + (1.0 - problem.fills) * unfilled)
        values[...] = q.max(axis=2)
    return np.asarray(q.argmax(axis=2), np.int32)


def follow(actions: Indices, states: Indices, start: int, horizon: int) -> Indices:
    table, last, held, taken = actions.data, len(actions) - 1, start, []
    for bar, state in enumerate(states.tolist()):
        period = bar % horizon
        if period == 0:
            held = start
        if state >= 0:
            held = table[min(period, last), state, held]
        taken.append(held)
    return np.array(taken, np.int32)
