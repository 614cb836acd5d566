"""Numba in both directions: its functions as C functions, and a learner as its argument.

This is imported only once a user has brought a Numba function.
"""

import ctypes
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    intrinsic,
    models,
    overload_method,
    register_model,
    unbox,
)

from dynaq.rl.simulator import NOT_WHOLE, RAISED

_DOUBLES = types.CPointer(types.float64)
_SIGNATURES = {
    "reset": types.int64(types.voidptr, _DOUBLES),
    "step": types.int64(types.voidptr, types.int64, _DOUBLES, _DOUBLES, types.CPointer(types.intc)),
}


@numba.njit(inline="always")
def _whole(state):
    return np.int64(state) if np.int64(state) == state else NOT_WHOLE


@lru_cache(maxsize=None)  # noqa: UP033  (the core holds addresses, so nothing may be dropped)
def as_c_function(
    name: str, function: Any, dtype: np.dtype[Any], shape: tuple[int, ...], n_uniforms: int
) -> Any:
    """A simulator's `reset` or `step`, compiled with its signature in dynaq_learner.h."""

    def reset(memory, uniforms):
        try:
            state = function(numba.carray(memory, shape, dtype), numba.carray(uniforms, n_uniforms))
        except Exception:
            return RAISED
        return _whole(state)

    def step(memory, action, uniforms, reward, terminated):
        try:
            state, reward[0], ended = function(
                numba.carray(memory, shape, dtype), action, numba.carray(uniforms, n_uniforms)
            )
        except Exception:
            return RAISED
        terminated[0] = ended != 0
        return _whole(state)

    return numba.cfunc(_SIGNATURES[name])(reset if name == "reset" else step)


class LearnerType(types.Type):
    """A `QLearner` in compiled code, where it is a pointer to its dq_learner."""

    def __init__(self) -> None:
        super().__init__(name="dynaq.QLearner.v1")


LEARNER = LearnerType()
register_model(LearnerType)(models.OpaqueModel)

_BYTES, _INT64 = ir.IntType(8).as_pointer(), ir.IntType(64)
_START = ir.FunctionType(_INT64, [_BYTES, _INT64, _BYTES])
_STEP = ir.FunctionType(_INT64, [_BYTES, _INT64, ir.DoubleType(), ir.IntType(32), _INT64, _BYTES])
_DQ_LEARNER = ir.LiteralStructType(
    [_BYTES, _START.as_pointer(), _STEP.as_pointer(), _INT64, _INT64]
)
_ENGINE, _START_FIELD, _STEP_FIELD, _N_STATES, _N_ACTIONS = range(5)
_NO_ACTION, _FAILED = -1, -2

_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _lock(learner: Any) -> int:
    address: int = _open_capsule(learner.capsule, b"dynaq.learner.v1")
    learner.lock.__enter__()
    return address


def _unlock(learner: Any) -> None:
    learner.lock.__exit__(None, None, None)


@unbox(LearnerType)
def _unbox_learner(_, learner, c):
    """Hold the learner's lock for as long as the compiled function runs."""

    def call(function):
        callee = c.pyapi.unserialize(c.pyapi.serialize_object(function))
        result = c.pyapi.call_function_objargs(callee, [learner])
        c.pyapi.decref(callee)
        return result

    def unlock():
        with c.pyapi.err_push():  # a refused call has left its exception set
            c.pyapi.decref(call(_unlock))

    pointer = cgutils.alloca_once_value(c.builder, _BYTES(None))
    address = call(_lock)
    failed = cgutils.is_null(c.builder, address)
    with c.builder.if_then(c.builder.not_(failed)):
        c.builder.store(c.pyapi.long_as_voidptr(address), pointer)
        c.pyapi.decref(address)
    return NativeValue(c.builder.load(pointer), is_error=failed, cleanup=unlock)


def _field(builder, learner, index):
    struct = builder.bitcast(learner, _DQ_LEARNER.as_pointer())
    return builder.load(cgutils.gep_inbounds(builder, struct, 0, index))


def _call_field(index):
    """Code that calls `start` or `step`, whose last argument is the address of a mask."""

    def generate(context, builder, signature, arguments):
        learner, *rest, mask = arguments
        engine, function = _field(builder, learner, _ENGINE), _field(builder, learner, index)
        action = builder.call(function, [engine, *rest, builder.inttoptr(mask, _BYTES)])
        with cgutils.if_unlikely(builder, builder.icmp_signed("==", action, _INT64(_FAILED))):
            context.call_conv.return_exc(builder)
        return action

    return generate


@intrinsic
def _start(_, learner, state, mask):
    if isinstance(state, types.Integer):
        return types.int64(learner, types.int64, types.uintp), _call_field(_START_FIELD)
    return None


@intrinsic
def _step(_, learner, state, reward, terminated, taken, mask):
    if isinstance(state, types.Integer) and isinstance(taken, types.Integer):
        arguments = types.int64, types.float64, types.intc, types.int64, types.uintp
        return types.int64(learner, *arguments), _call_field(_STEP_FIELD)
    return None


@intrinsic
def _n_actions(_, learner):
    return types.int64(learner), lambda _, builder, __, given: _field(builder, given[0], _N_ACTIONS)


@numba.njit(inline="always")
def _mask_address(learner, allowed):
    if allowed.ndim != 1 or allowed.itemsize != 1 or len(allowed) != _n_actions(learner):
        raise ValueError("allowed must be an array with a boolean for each action")
    if len(allowed) > 1 and allowed.strides[0] != 1:
        raise ValueError("allowed must be contiguous")
    return allowed.ctypes.data


@numba.njit
def _mask_or_null(learner, allowed):
    if allowed is None:
        return np.uintp(0)
    return _mask_address(learner, allowed)


@numba.njit
def _taken_or_suggested(taken):
    if taken is None:
        return _NO_ACTION
    return taken


@intrinsic
def _keep_alive(_, value):
    """Numba frees a temporary array after its last use, which must come after the call."""
    return types.none(value), lambda context, *_: context.get_dummy_value()


@overload_method(LearnerType, "start")
def _overload_start(learner, state, allowed=None):
    def start(learner, state, allowed=None):
        action = _start(learner, state, _mask_or_null(learner, allowed))
        _keep_alive(allowed)
        return action

    return start


@overload_method(LearnerType, "step")
def _overload_step(learner, next_state, reward, terminated=False, taken=None, allowed=None):
    def step(learner, next_state, reward, terminated=False, taken=None, allowed=None):
        mask, action = _mask_or_null(learner, allowed), _taken_or_suggested(taken)
        action = _step(learner, next_state, reward, terminated, action, mask)
        _keep_alive(allowed)
        return action

    return step
