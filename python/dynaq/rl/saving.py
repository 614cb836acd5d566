"""A learner's settings, arrays and scalars, to and from a `State` that may come from any file."""

from dataclasses import fields
from typing import Any

import numpy as np

from dynaq._checks import Bools, real_number, whole_number
from dynaq.rl.mdp import checked_mask
from dynaq.rl.schedules import from_json, to_json
from dynaq.rl.settings import MAX_STEPS, MAX_VALUE, Cursor, LearnerArrays, LearnerSettings
from dynaq.storage import State

_SCHEDULES = ("alpha", "epsilon")


def settings_json(settings: LearnerSettings) -> dict[str, Any]:
    plain = {field.name: getattr(settings, field.name) for field in fields(settings)}
    return plain | {name: to_json(getattr(settings, name)) for name in _SCHEDULES}


def stored_settings(state: State) -> LearnerSettings:
    names = {field.name for field in fields(LearnerSettings)}
    stored = {name: value for name, value in state.settings.items() if name in names}
    return LearnerSettings(**stored | {name: from_json(stored[name]) for name in _SCHEDULES})


def stored_cursor(state: State, settings: LearnerSettings) -> Cursor:
    stored = dict(state.settings["cursor"])
    if "gain" in stored:  # as 0.1.0 named it
        stored["total"] = stored.pop("gain")
    cursor = Cursor(**stored)
    last_action, most_gain = settings.n_actions - 1, MAX_VALUE * settings.average_reward
    cursor = Cursor(
        whole_number("counter", cursor.counter, 0, 2**64 - 1),
        whole_number("steps", cursor.steps, 0, MAX_STEPS),
        real_number("epsilon_clock", cursor.epsilon_clock, 0, settings.epsilon_rate.max_clock),
        whole_number("state", cursor.state, -1, settings.n_states - 1),
        whole_number("action", cursor.action, -1, last_action),
        whole_number("position", cursor.position, -1, 2**31 - 1),
        whole_number("next_action", cursor.next_action, -1, last_action),
        real_number("total", cursor.total),
        whole_number("length", cursor.length, 0, MAX_STEPS),
        real_number("reward_rate", cursor.reward_rate, -most_gain, most_gain),
        whole_number("trace_state", cursor.trace_state, -1, settings.n_states - 1),
        _stored_traces(state, settings),
    )
    episodes = (cursor.state, cursor.action), (cursor.position, cursor.next_action)
    if any((state < 0) != (action < 0) for state, action in episodes):
        raise ValueError("its open episode lacks a state or an action")
    return cursor


def _stored_traces(state: State, settings: LearnerSettings) -> list[tuple[int, float, float]]:
    if not settings.trace_decay:
        return []
    last_pair = settings.n_states * settings.n_actions - 1
    traces = [
        (
            whole_number("a trace's pair", pair, 0, last_pair),
            real_number("a trace's alpha", alpha, 0, 1),
            real_number("a trace's eligibility", eligibility, 0, 1),
        )
        for pair, alpha, eligibility in state.array("traces", np.float64, None, 3).tolist()
    ]
    if len({pair for pair, _, _ in traces}) < len(traces):
        raise ValueError("it has two traces of one pair")
    return traces


def stored_arrays(state: State, settings: LearnerSettings, steps: int) -> LearnerArrays:
    if state.arrays["visits"].shape != settings.shape:  # before anything of that shape is allocated
        raise ValueError("its array 'visits' has the wrong type or shape")
    arrays = LearnerArrays.new(settings, state.arrays.get("allowed"))
    ranges = {
        "q": (-MAX_VALUE, MAX_VALUE),
        "visits": (0, MAX_STEPS),
        "clocks": (0, settings.alpha_rate.max_clock),
        "tried_at": (0, steps),
        "priorities": (0, np.inf),
    }
    for name, (low, high) in ranges.items():
        if (table := getattr(arrays, name)) is not None:
            table[...] = state.array(name, table.dtype.type, *table.shape)
            if not low <= table.min() <= table.max() <= high:
                raise ValueError(f"its array {name!r} holds a value out of range")
    return arrays


def stored_usable(state: State, settings: LearnerSettings, allowed: Bools | None) -> Bools | None:
    if allowed is None and "usable" not in state.arrays:
        return None
    usable = checked_mask("usable", state.arrays["usable"], settings.shape)
    limit = np.ones_like(usable) if allowed is None else allowed
    if (usable > limit).any() or (usable.any(axis=1) != limit.any(axis=1)).any():
        raise ValueError("its remembered masks disagree with `allowed`")
    return usable
