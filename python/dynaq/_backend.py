"""Picks the compiled core or its pure-Python twin. Everything else reaches them through `core`."""

import os
import warnings
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dynaq import _bellman, _ledger, _qcore, _replay, _runtime

_MODULES = ("qcore", "bellman", "ledger", "replay", "runtime")
_PACKAGES = {"compiled": "dynaq", "python": "dynaq._fallback"}


class _Core:
    """The kernel modules of the backend in use: `core.qcore` is `_qcore`, and so on."""

    name: str

    if TYPE_CHECKING:
        bellman = _bellman
        ledger = _ledger
        qcore = _qcore
        replay = _replay
        runtime = _runtime

    def use(self, name: str) -> None:
        """Switch backend, wholly or not at all. Objects made earlier keep their kernels."""
        modules = {module: import_module(f"{_PACKAGES[name]}._{module}") for module in _MODULES}
        vars(self).update(modules, name=name)


def _pick() -> _Core:
    picked = _Core()
    forced = os.environ.get("DYNAQ_BACKEND", "")
    if forced and forced not in _PACKAGES:
        raise ValueError(f"DYNAQ_BACKEND must be 'compiled' or 'python', not {forced!r}")
    try:
        picked.use(forced or "compiled")
    except ImportError as error:
        problem = f"dynaq's compiled core is missing ({error}); reinstall with a C compiler"
        if forced:
            raise ImportError(f"{problem}, or unset DYNAQ_BACKEND") from error
        warnings.warn(f"{problem}. Until then results are the same, but slow.", stacklevel=2)
        picked.use("python")
    return picked


core = _pick()


def backend() -> str:
    """Return "compiled" or "python"."""
    return core.name
