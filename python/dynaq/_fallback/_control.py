"""The twin of qcore/_control.pyx, which explains each function."""

from typing import Any

import numpy as np

from dynaq._checks import Floats, Indices, Ints


def back_up(problem: Any, values: Floats, sweeps: int, q: Floats | None = None) -> Indices:
    states = np.arange(len(values))[:, None, None]
    cells = np.arange(values.size).reshape(values.shape)[problem.sources].ravel()
    q = np.empty(problem.rewards.shape) if q is None else q
    for _ in range(sweeps):
        # Unlike a matrix product, bincount adds in a fixed order.
        terms = problem.weights[:, None] * values[problem.successors]
        later = np.bincount(cells, terms.ravel(), values.size).reshape(values.shape)
        filled, unfilled = later[states, problem.after], later[..., None]
        q[...] = problem.rewards + (problem.fills * filled + (1.0 - problem.fills) * unfilled)
        values[...] = q.max(axis=2)
    return np.asarray(q.argmax(axis=2), np.int32)


def play(
    trainer: Any, states: Indices, moves: Floats, episodes: Ints, luck: Floats, per_trade: bool
) -> None:
    task, learner, levels = trainer.task, trainer.learner, trainer.levels.tolist()
    after, charges, fills = trainer.after.data, trainer.charges.data, trainer.fills.data
    a_period = len(after) * len(levels) if task.horizon else 0
    for first, last, period, held in episodes.tolist():
        state, unpaid = states.item(first), 0.0
        seen = period * a_period + state * len(levels) + held
        action = learner.start(seen)
        for bar in range(first, last):
            taken, charge = held, 0.0
            if luck.item(bar) < fills[state, held, action]:
                taken, charge = after[state, held, action], charges[state, held, action]
            earned = levels[taken] * moves.item(bar)
            gain = earned - charge
            if per_trade and taken == held:
                gain, unpaid = 0.0, unpaid + gain
            elif per_trade:
                gain, unpaid = unpaid - charge, earned
            reward = (
                gain - task.risk_aversion / 2 * gain * gain - trainer.penalties.item(state, taken)
            )
            period, state, held = period + 1, states.item(bar + 1), taken
            if period == task.horizon:
                reward += unpaid + task.gamma * trainer.final.item(state, held)
                learner.step(seen, reward, True)
            else:
                seen = period * a_period + state * len(levels) + held
                action = learner.step(seen, reward)


def follow(actions: Indices, states: Indices, starts: Indices, horizon: int) -> Indices:
    table, last, taken = actions.data, len(actions) - 1, np.empty_like(states)
    for path, start in enumerate(starts.tolist()):
        for bar, state in enumerate(states[:, path].tolist()):
            period = bar % horizon
            if period == 0:
                held = start
            if state >= 0:
                held = table[min(period, last), state, held]
            taken[bar, path] = held
    return taken
