"""Users' compiled code and the learner, calling each other: the same bits as plain Python."""

import ctypes
import pickle
import subprocess
import sys
import sysconfig
import threading
from functools import cache
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path

import numba
import numpy as np
import pytest

import dynaq as dq
from learners import VARIANTS, bits, walk_reset, walk_step

EXAMPLES = Path(__file__).parents[2] / "examples"
core_only = pytest.mark.one_backend("compiled hosts need the compiled core")

RANDOM = np.random.default_rng(0)
STATES, REWARDS = RANDOM.integers(10, size=(300, 3)), RANDOM.normal(size=300)
MASKS = (RANDOM.random((300, 3)) < 0.5) | (np.arange(3) == 1)
OWN_MASKS = (RANDOM.random((10, 3)) < 0.7) | (np.arange(3) == 1)


def compile_library(source, library, *flags):
    includes = f"-I{dq.get_include()}", f"-I{sysconfig.get_path('include')}"
    lookup = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    command = ["cc", "-shared", "-fPIC", *lookup, *includes, *flags, source, "-o", library]
    subprocess.run(command, check=True)
    return str(library)


@pytest.fixture(scope="session")
def c_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("c") / "host.so"
    strict = "-std=c99", "-Wall", "-Wextra", "-Werror"
    return compile_library(EXAMPLES / "learner_host.c", library, *strict)


@pytest.fixture(scope="session")
def cython_host(tmp_path_factory):
    folder, installed = tmp_path_factory.mktemp("cython"), Path(dq.__file__).parents[1]
    translate = [sys.executable, "-m", "cython", f"-I{installed}", "-o", folder / "host.c"]
    subprocess.run([*translate, EXAMPLES / "learner_host.pyx"], check=True)
    library = compile_library(folder / "host.c", folder / "host.so")
    spec = spec_from_loader("learner_host", ExtensionFileLoader("learner_host", library))
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return lambda learner, *bars: module.run(learner, *bars[:2], bars[2].view(np.uint8))


@pytest.fixture(scope="session")
def c_host(c_library):
    run = ctypes.PyDLL(c_library).run
    run.restype = ctypes.c_int64
    run.argtypes = ctypes.py_object, ctypes.c_int64, *[ctypes.c_void_p] * 3

    def host(learner, *bars):
        with learner.lock:
            return run(learner.capsule, len(bars[0]), *(column.ctypes.data for column in bars))

    return host


def python_host(learner, states, rewards, masks):
    action = learner.start(0)
    for i in range(len(states)):
        action = learner.step(states[i, action], action * rewards[i], allowed=masks[i])
    return action


@pytest.fixture(scope="session")
def numba_host():
    return numba.njit(python_host)


@pytest.fixture(params=["cython_host", "c_host", "numba_host"])
def host(request):
    return request.getfixturevalue(request.param)


@core_only
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_compiled_host_gets_the_bits_of_step(host, variant):
    for allowed in None, OWN_MASKS:
        options = VARIANTS[variant] | {"allowed": allowed, "seed": 3}
        compiled, plain = dq.QLearner(10, 3, **options), dq.QLearner(10, 3, **options)
        assert host(compiled, STATES, REWARDS, MASKS) == python_host(plain, STATES, REWARDS, MASKS)
        assert bits(compiled) == bits(plain)


@core_only
@pytest.mark.parametrize(("column", "bad"), [(0, 10), (0, -1), (1, np.nan), (2, False)])
def test_a_hosts_bad_step_is_an_error_that_changes_nothing(host, column, bad):
    bars = [STATES.copy(), REWARDS.copy(), MASKS.copy()]
    bars[column][50] = bad
    refused, plain = dq.QLearner(10, 3, seed=0), dq.QLearner(10, 3, seed=0)
    with pytest.raises(ValueError, match="step refused"):
        host(refused, *bars)
    python_host(plain, STATES[:50], REWARDS, MASKS)
    assert bits(refused) == bits(plain)


@core_only
def test_a_host_cannot_take_a_busy_learner(host):
    learner = dq.QLearner(10, 3)
    with learner.lock, pytest.raises(RuntimeError, match="busy"):
        host(learner, STATES, REWARDS, MASKS)
    assert learner.steps == 0


@core_only
def test_numba_passes_endings_and_overrides_and_checks_masks():
    @numba.njit
    def play(learner, mask):
        learner.start(0, mask)
        return learner.step(1, 2, terminated=True, taken=1)

    learner = dq.QLearner(2, 2, alpha=0.5)
    assert play(learner, np.array([True, False])) == -1
    assert learner.q.tolist() == [[0, 1], [0, 0]]
    with pytest.raises(ValueError, match="a boolean for each action"):
        play(learner, np.array([True]))
    with pytest.raises(ValueError, match="start refused"):
        play(learner, np.array([False, False]))


@core_only
def test_another_capsule_is_refused(cython_host):
    class Stranger:
        capsule = np.random.PCG64().capsule

    with pytest.raises(ValueError, match="rebuild against this dynaq"):
        cython_host(Stranger(), STATES, REWARDS, MASKS)


def test_the_capsule_needs_the_core_and_keeps_its_learner_alive(backend, c_library):
    if backend == "python":
        with pytest.raises(RuntimeError, match="compiled core"):
            _ = dq.QLearner(10, 3).capsule
        return
    capsule, run = dq.QLearner(10, 3, seed=0).capsule, ctypes.PyDLL(c_library).run
    columns = (ctypes.c_void_p(column.ctypes.data) for column in (STATES, REWARDS, MASKS))
    last = run(ctypes.py_object(capsule), ctypes.c_int64(300), *columns)
    assert last == python_host(dq.QLearner(10, 3, seed=0), STATES, REWARDS, MASKS)


@cache
def jitted():
    return numba.njit(walk_reset), numba.njit(walk_step)


@pytest.fixture(params=["numba", "ctypes", "cffi", "mixed"])
def functions(request, c_library):
    if request.param == "numba":
        return jitted()
    if request.param == "cffi":
        ffi = pytest.importorskip("cffi").FFI()
        ffi.cdef("int64_t walk_reset(void*, double*);")
        ffi.cdef("int64_t walk_step(void*, int64_t, double*, double*, int*);")
        library = request.node.keeps_open = ffi.dlopen(c_library)
    else:
        library = ctypes.CDLL(c_library)
    return walk_reset if request.param == "mixed" else library.walk_reset, library.walk_step


@pytest.mark.parametrize("variant", ["q", "double", "dyna", "sarsa_lambda"])
def test_every_form_of_simulator_gives_the_same_bits(functions, variant):
    def run(reset, step):
        learner = dq.QLearner(10, 2, seed=1, **VARIANTS[variant])
        history = learner.train(dq.Simulator(10, 2, reset, step, n_uniforms=2), 700)
        return bits(learner), history.returns.tolist()

    assert run(*functions) == run(walk_reset, walk_step)


@cache
def misbehaving():
    """On its third step it gives the state and reward in its memory, or raises."""

    @numba.njit
    def step(memory, action, uniforms):
        memory[0] += 1
        if memory[0] == 3 and memory[1] == 99:
            raise ZeroDivisionError
        return (memory[1], memory[2], False) if memory[0] == 3 else (0.0, 1.0, False)

    return numba.njit(lambda memory, uniforms: 0), step


@pytest.mark.parametrize(
    ("state", "reward", "message"),
    [
        (2, 0, "state must be at most 1"),
        (-1, 0, "state must be at least 0"),
        (0.5, 0, "state must be a whole number"),
        (np.nan, 0, "state must be a whole number"),
        (0, np.nan, "reward must be finite"),
        (0, 1e200, "reward must be at most"),
        (1, 0, "no action is allowed"),
        (99, 0, None),
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_a_simulators_bad_step_is_an_error(compiled, state, reward, message):
    reset, step = (each if compiled else each.py_func for each in misbehaving())
    simulator = dq.Simulator(2, 1, reset, step, [0.0, state, reward], allowed=[[1], [0]])
    learner = dq.QLearner(2, 1, gamma=0, alpha=0.5)
    with pytest.raises(ValueError if message else (RuntimeError, ZeroDivisionError), match=message):
        learner.train(simulator, 10)
    assert (learner.steps, learner.q[0, 0]) == (2, 0.75)
    assert pickle.loads(pickle.dumps(learner)).train(simulator, 10).steps == 10


@core_only
def test_a_compiled_simulator_runs_without_the_gil():
    """Its one step waits until another thread, which needs the GIL, has seen it start."""

    @numba.njit
    def step(memory, action, uniforms):
        for _ in range(2_000):
            memory[0] = 1
            sleep(1_000)
            if memory[1]:
                break
        return 0, memory[1], True

    sleep = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint)(("usleep", ctypes.CDLL(None)))
    learner, done = dq.QLearner(1, 1, alpha=1.0), threading.Event()

    def answer():
        while not done.wait(0.001):
            if learner.memory is not None and learner.memory[0]:
                learner.memory[1] = 1

    other = threading.Thread(target=answer)
    other.start()
    try:
        learner.train(dq.Simulator(1, 1, misbehaving()[0], step, np.zeros(2)), 1)
    finally:
        done.set()
        other.join()
    assert learner.q[0, 0] == 1
