"""A learner's settings, tables and scalars, to and from a `State` that may come from any file."""

from dataclasses import fields
from typing import Any

import numpy as np

from dynaq._checks import Bools, real_number, whole_number
from dynaq.rl.schedules import from_json, to_json
from dynaq.rl.settings import (
    MAX_STEPS,
    MAX_VALUE,
    Cursor,
    Settings,
    Tables,
    checked_mask,
    new_tables,
)
from dynaq.storage import State

_SCHEDULES = ("alpha", "epsilon")


def settings_json(settings: Settings) -> dict[str, Any]:
    return vars(settings) | {name: to_json(getattr(settings, name)) for name in _SCHEDULES}


def stored_settings(state: State) -> Settings:
    stored = {field.name: state.settings[field.name] for field in fields(Settings)}
    return Settings(**stored | {name: from_json(stored[name]) for name in _SCHEDULES})


def stored_cursor(state: State, settings: Settings) -> Cursor:
    cursor = Cursor(**state.settings["cursor"])
    last_action = settings.n_actions - 1
    cursor = Cursor(
        whole_number("counter", cursor.counter, 0, 2**64 - 1),
        whole_number("steps", cursor.steps, 0, MAX_STEPS),
        real_number("epsilon_clock", cursor.epsilon_clock, 0, settings.epsilon_rate.max_clock),
        whole_number("state", cursor.state, -1, settings.n_states - 1),
        whole_number("action", cursor.action, -1, last_action),
        whole_number("position", cursor.position, -1, 2**31 - 1),
        whole_number("next_action", cursor.next_action, -1, last_action),
        real_number("gain", cursor.gain),
        whole_number("length", cursor.length, 0, MAX_STEPS),
    )
    if (cursor.state < 0) != (cursor.action < 0) or (cursor.position < 0) != (
        cursor.next_action < 0
    ):
        raise ValueError("its open episode lacks a state or an action")
    return cursor


def stored_tables(state: State, settings: Settings, steps: int) -> Tables:
    if state.arrays["visits"].shape != settings.shape:  # before anything of that shape is allocated
        raise ValueError("its array 'visits' has the wrong type or shape")
    tables = new_tables(settings, state.arrays.get("allowed"))
    ranges = {
        "q": (-MAX_VALUE, MAX_VALUE),
        "visits": (0, MAX_STEPS),
        "clocks": (0, settings.alpha_rate.max_clock),
        "tried_at": (0, steps),
        "priorities": (0, np.inf),
    }
    for name, (low, high) in ranges.items():
        if (table := getattr(tables, name)) is not None:
            table[...] = state.array(name, table.dtype.type, *table.shape)
            if not low <= table.min() <= table.max() <= high:
                raise ValueError(f"its array {name!r} holds a value out of range")
    return tables


def stored_usable(state: State, settings: Settings, allowed: Bools | None) -> Bools | None:
    if allowed is None and "usable" not in state.arrays:
        return None
    usable = checked_mask("usable", state.arrays["usable"], settings.shape)
    limit = np.ones_like(usable) if allowed is None else allowed
    if (usable > limit).any() or (usable.any(axis=1) != limit.any(axis=1)).any():
        raise ValueError("its remembered masks disagree with `allowed`")
    return usable
