"""Picks the compiled core or its pure-Python twin, and holds its modules: `qcore` is `_qcore`."""

import os
import warnings
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the twin has the core's interface, and types that a checker can read
    from dynaq._fallback import _bellman as bellman
    from dynaq._fallback import _control as control
    from dynaq._fallback import _ledger as ledger
    from dynaq._fallback import _matching as matching
    from dynaq._fallback import _panel as panel
    from dynaq._fallback import _qcore as qcore
    from dynaq._fallback import _runtime as runtime

__all__ = ["bellman", "control", "ledger", "matching", "panel", "qcore", "runtime"]

_PACKAGES = {"compiled": "dynaq", "python": "dynaq._fallback"}
_backend = ""


def backend() -> str:
    """Return "compiled" or "python"."""
    return _backend


def use(name: str) -> None:
    """Switch backend, wholly or not at all. Objects made earlier keep their kernels."""
    modules = {module: import_module(f"{_PACKAGES[name]}._{module}") for module in __all__}
    globals().update(modules, _backend=name)


def _pick(forced: str) -> None:
    if forced and forced not in _PACKAGES:
        raise ValueError(f"DYNAQ_BACKEND must be 'compiled' or 'python', not {forced!r}")
    try:
        use(forced or "compiled")
    except ImportError as error:
        problem = f"dynaq's compiled core is missing ({error}); reinstall with a C compiler"
        if forced:
            raise ImportError(f"{problem}, or unset DYNAQ_BACKEND") from error
        warnings.warn(f"{problem}. Until then results are the same, but slow.", stacklevel=4)
        use("python")


_pick(os.environ.get("DYNAQ_BACKEND", ""))
