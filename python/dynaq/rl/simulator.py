"""A user's own simulator, which the learner runs inside its loop (docs/simulators.md)."""

import ctypes
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynaq._checks import Bools, flag, real_number, whole_number
from dynaq.rl.mdp import checked_mask, checked_shape
from dynaq.rl.settings import MAX_REWARD, NEVER_TERMINATES

MAX_UNIFORMS = 1_000_000
MEMORY_TYPES = ("float64", "int64", "uint64", "int32", "uint32", "uint8", "bool")
RAISED, NOT_WHOLE = -(2**63), 1 - 2**63  # what compiled Numba functions give in place of a state

_Pointer = ctypes.c_void_p
_C_TYPES = {  # dq_reset_function and dq_step_function of dynaq_learner.h
    "reset": ctypes.CFUNCTYPE(ctypes.c_int64, _Pointer, _Pointer),
    "step": ctypes.CFUNCTYPE(ctypes.c_int64, _Pointer, ctypes.c_int64, *[_Pointer] * 3),
}


class Simulator:
    """An environment given by two functions, for `QLearner.train`.

    The functions may be plain Python, `numba.njit` functions, or C functions (from ctypes, cffi or
    `numba.cfunc`, with the signatures in dynaq_learner.h). If both are compiled, training runs
    without the GIL. All forms give the same bits.

    Parameters
    ----------
    n_states, n_actions
        The size of the learner's table.
    reset
        `reset(memory, uniforms)` begins an episode, and returns its state.
    step
        `step(memory, action, uniforms)` returns `(state, reward, terminated)`.
    memory
        The first contents of the array in which the functions keep all that changes; by default,
        one float. Each learner works on its own copy, `learner.memory`, which is saved with it.
    n_uniforms
        How many fresh random numbers each call gets, from 0 up to but not including 1. They come
        from the learner's generator, so its seed fixes the whole run.
    allowed
        Booleans of shape (n_states, n_actions): the actions open in each state.

    Examples
    --------
    >>> def reset(memory, uniforms):
    ...     return 0
    >>> def step(memory, action, uniforms):  # action 1 is a bet that wins three times in four
    ...     return 0, action * (1.0 if uniforms[0] < 0.75 else -1.0), True
    >>> learner = dq.QLearner(1, 2, seed=0)
    >>> history = learner.train(dq.Simulator(1, 2, reset, step), steps=1_000)
    >>> learner.policy().tolist()
    [1]
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        reset: Any,
        step: Any,
        memory: ArrayLike | None = None,
        n_uniforms: int = 1,
        allowed: ArrayLike | None = None,
    ) -> None:
        self.n_states, self.n_actions = shape = checked_shape(n_states, n_actions)
        self.reset, self.step = reset, step
        self.memory = np.array([0.0] if memory is None else memory, order="C", ndmin=1)
        if self.memory.dtype not in MEMORY_TYPES:
            raise TypeError(
                f"memory must be an array of {', '.join(MEMORY_TYPES)}, not of {self.memory.dtype}"
            )
        self.memory.flags.writeable = False
        self.n_uniforms = whole_number("n_uniforms", n_uniforms, 0, MAX_UNIFORMS)
        self.allowed = None if allowed is None else checked_mask("allowed", allowed, shape)
        for name, function in ("reset", reset), ("step", step):
            if not callable(function):
                raise TypeError(f"{name} must be a function, not {type(function).__name__}")
        # Tells whether an open episode belongs here, also after saving and loading.
        layout = f"{self.memory.dtype} {self.memory.shape} {self.n_uniforms}"
        self._signature = zlib.crc32(self.memory.tobytes(), zlib.crc32(layout.encode()))

    def __repr__(self) -> str:
        return f"<Simulator: {self.n_states:,} states, {self.n_actions:,} actions>"


class Simulation:
    """One learner's use of a simulator.

    The core calls `addresses` if there are any. Otherwise it calls `reset` and `step` here, as the
    twin always does.
    """

    def __init__(
        self, simulator: Simulator, memory: NDArray[Any], masks: Bools | None, can_end: bool
    ) -> None:
        self.memory, self.uniforms = memory, np.empty(simulator.n_uniforms)
        self.error: BaseException | None = None
        self._simulator, self._can_end = simulator, can_end
        self._can_act = None if masks is None else np.asarray(masks.any(axis=1))
        self._reset, self._step = self._callable("reset"), self._callable("step")

    @cached_property
    def addresses(self) -> tuple[int, int] | None:
        functions = {"reset": self._simulator.reset, "step": self._simulator.step}
        if not all(_is_jitted(each) or _c_address(each) for each in functions.values()):
            return None
        reset, step = (self._address(*named) for named in functions.items())
        return reset, step

    def _address(self, name: str, function: Any) -> int:
        if not _is_jitted(function):
            return _c_address(function)
        from dynaq.rl.numba_bridge import as_c_function

        layout = self.memory.dtype, self.memory.shape, len(self.uniforms)
        return int(as_c_function(name, function, *layout).address)

    def _callable(self, name: str) -> Callable[..., Any]:
        """The function with its Python signature, whatever its form."""
        function = getattr(self._simulator, name)
        if not (address := _c_address(function)):
            return function  # type: ignore[no-any-return]
        call = _C_TYPES[name](address)
        if name == "reset":
            return lambda memory, uniforms: call(memory.ctypes.data, uniforms.ctypes.data)

        def step(memory: NDArray[Any], action: int, uniforms: NDArray[Any]) -> Any:
            reward, terminated = ctypes.c_double(np.nan), ctypes.c_int(0)
            results = ctypes.byref(reward), ctypes.byref(terminated)
            state = call(memory.ctypes.data, action, uniforms.ctypes.data, *results)
            return state, reward.value, bool(terminated.value)

        return step

    def reset(self) -> int:
        return self._checked(self._reset(self.memory, self.uniforms), 0.0, False)[0]

    def step(self, action: int) -> tuple[int, float, bool]:
        outcome = self._step(self.memory, action, self.uniforms)
        if not isinstance(outcome, tuple) or len(outcome) != 3:
            raise TypeError(
                f"the simulator's step must return (state, reward, terminated), not {outcome!r}"
            )
        return self._checked(*outcome)

    def _checked(self, state: Any, reward: Any, terminated: Any) -> tuple[int, float, bool]:
        if type(state) is not int or not 0 <= state < self._simulator.n_states:
            state = whole_number("the simulator's state", state, 0, self._simulator.n_states - 1)
        if not isinstance(reward, float) or not abs(reward) <= MAX_REWARD:
            reward = real_number("the simulator's reward", reward, -MAX_REWARD, MAX_REWARD)
        if type(terminated) is not bool:
            terminated = flag("the simulator's terminated", terminated)
        if terminated and not self._can_end:
            raise ValueError(NEVER_TERMINATES)
        if not (terminated or self._can_act is None or self._can_act[state]):
            raise ValueError(f"the simulator went on in state {state}, where no action is allowed")
        return state, float(reward), terminated

    def explain(self, state: int, reward: float, terminated: bool) -> NoReturn:
        """Raise the error for what made the core stop."""
        if self.error is not None:
            raise self.error
        if state == RAISED:
            raise RuntimeError(
                "a Numba function of the simulator raised an exception; to see it, "
                "give the Simulator `reset.py_func` and `step.py_func`"
            )
        if state == NOT_WHOLE:
            raise ValueError("the simulator's state must be a whole number")
        self._checked(state, reward, terminated)
        raise RuntimeError("the simulator's masks changed while it ran")


def _is_jitted(function: Any) -> bool:
    return hasattr(function, "py_func") and type(function).__module__.startswith("numba")


def _c_address(function: Any) -> int:
    """Where a C function starts; 0 for any other kind of function."""
    library = type(function).__module__.partition(".")[0]
    if library == "numba" and not _is_jitted(function):
        return int(getattr(function, "address", 0))
    if library == "_cffi_backend":
        from cffi import FFI

        address = int(FFI().cast("uintptr_t", function))
    elif isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        address = ctypes.cast(function, _Pointer).value or 0
    else:
        return 0
    if not address:
        raise ValueError("a function of the simulator is a null pointer")
    return address
