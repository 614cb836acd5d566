"""Checks of users' arguments. Each returns the clean value or raises an error that names it."""

import math
from collections.abc import Callable, Collection, Iterable
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Indices: TypeAlias = NDArray[np.int32]
Bools: TypeAlias = NDArray[np.bool_]
Integer: TypeAlias = int | np.integer[Any]  # for users' arguments, which often come out of arrays
# `float | MaybeNone` is None only where the caller knows it, so a checker asks for no test.
MaybeNone: TypeAlias = Any


def whole_number(name: str, value: Any, low: int = 0, high: int = 2**63 - 1) -> int:
    """An integer from `low` to `high`. A float such as 1e6 counts if it is whole."""
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if not whole or isinstance(value, bool):
        kind = ValueError if isinstance(value, float) else TypeError
        raise kind(f"{name} must be a whole number, not {value!r}")
    number = int(value)
    if not low <= number <= high:
        bound = f"at least {low:,}" if number < low else f"at most {high:,}"
        raise ValueError(f"{name} must be {bound}, not {number:,}")
    return number


def real_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {number}")
    if not low <= number <= high:
        bound = f"at least {low:g}" if number < low else f"at most {high:g}"
        raise ValueError(f"{name} must be {bound}, not {number:g}")
    return number


def positive_number(name: str, value: Any, high: float = math.inf) -> float:
    """A finite number above zero."""
    number = real_number(name, value, high=high)
    if number <= 0:
        raise ValueError(f"{name} must be above zero, not {number:g}")
    return number


def flag(name: str, value: Any) -> bool:
    if np.ndim(value) or value not in (False, True):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def within_limit(size: int, limit: int, what: str, cure: str) -> None:
    """Refuse a job that needs more than `limit` of `what`."""
    if size > limit:
        raise ValueError(f"this needs {size:,} {what}, past the limit of {limit:,}; {cure}")


def listed(names: Iterable[Any], most: int = 12) -> str:
    """Names for a one-line message."""
    shown = [repr(str(name)[:40]) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return (", ".join(shown[:most]) or "none") + more


def attempt(call: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    """What the call returns, or the error that bad input made it raise."""
    try:
        return call(*arguments, **named)
    except (ValueError, TypeError, OSError) as error:
        return error


def require_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"this needs {module}: install dynaq with the [{extra}] extra") from error
