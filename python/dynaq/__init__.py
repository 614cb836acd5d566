"""Tabular Q-learning and Dyna-Q for trading, with an honest out-of-sample verdict."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dynaq._backend import backend

__version__ = "0.1.0"

# Each name loads its module on first use, so that a host that only learns never loads pandas.
_HOMES = {
    "rl.learner": ["QLearner"],
    "rl.mdp": ["MDP"],
    "rl.schedules": ["Geometric", "Harmonic"],
    "rl.solvers": ["evaluate", "solve"],
    "market.prices": ["read_prices"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'dynaq' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"dynaq.{_HOME_OF[name]}"), name)
    return value
