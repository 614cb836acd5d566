"""What is timed. Saved baselines know a case by its name, so one that changes needs a new name."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

import dynaq as dq

Call: TypeAlias = Callable[[], object]
Setup: TypeAlias = Callable[[int], Call]

REFERENCE_STEPS = 50_000
_SHAPE, _SUCCESSORS = (1_000, 3), 10
_TRAINING_BARS, _SYMBOLS = 500, 20


def reference_loop() -> None:
    """Q-learning in plain Python, which measures the machine. It must never change."""
    q, state, draw = [[0.0] * 3 for _ in range(1_000)], 0, 1
    for _ in range(REFERENCE_STEPS):
        draw = draw * 75 % 65_537
        action, following = draw % 3, draw % 1_000
        target = draw / 65_537 + 0.95 * max(q[following])
        q[state][action] += 0.1 * (target - q[state][action])
        state = following


class Case(NamedTuple):
    """`setup(size)` makes the inputs, and returns a call that does the same work each time."""

    setup: Setup
    unit: str
    sizes: dict[str, int]  # by backend: the units in one call, which should take 5 to 100 ms

    @property
    def size(self) -> int:
        return self.sizes[dq.backend()]


CASES: dict[str, Case] = {}


def case(unit: str, compiled: int, python: int) -> Callable[[Setup], Setup]:
    def register(setup: Setup) -> Setup:
        CASES[setup.__name__] = Case(setup, unit, {"compiled": compiled, "python": python})
        return setup

    return register


def _random_mdp(n_states: int = _SHAPE[0]) -> dq.MDP:
    random, shape = np.random.default_rng(0), (n_states, _SHAPE[1])
    states, actions, _ = np.indices((*shape, _SUCCESSORS)).reshape(3, -1)
    following = random.integers(n_states, size=len(states))
    odds = random.dirichlet(np.ones(_SUCCESSORS), shape).ravel()
    return dq.MDP.from_outcomes(*shape, states, actions, following, odds, random.normal(size=shape))


def _random_log(n_steps: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    states = random.integers(_SHAPE[0], size=n_steps + 1)
    return {
        "state": states[:-1],
        "action": random.integers(_SHAPE[1], size=n_steps),
        "reward": random.normal(size=n_steps),
        "next_state": states[1:],
        "terminated": random.random(n_steps) < 0.01,
    }


def _learner(**options: Any) -> dq.QLearner:
    return dq.QLearner(*_SHAPE, alpha=0.1, epsilon=0.1, seed=0, **options)


def _panel(n_closes: int) -> dict[str, pd.DataFrame]:
    return dq.simulate.shared_effect("reversal", n_closes // _SYMBOLS, _SYMBOLS, strength=0.2)


@case("step", 1_000_000, 20_000)
def train(size: int) -> Call:
    mdp = _random_mdp()
    return lambda: _learner().train(mdp, size)


@case("step", 30_000, 10_000)
def train_on_simulator(size: int) -> Call:
    def step(memory: Any, action: int, uniforms: Any) -> tuple[int, float, bool]:
        return int(uniforms[0] * _SHAPE[0]), action * 0.5, False

    simulator = dq.Simulator(*_SHAPE, lambda memory, uniforms: 0, step)
    return lambda: _learner().train(simulator, size)


@case("update", 2_000_000, 20_000)
def plan(size: int) -> Call:
    learner = _learner(keep_model=True)
    learner.learn(*_random_log(30_000).values())
    return lambda: learner.plan(size)


@case("step", 1_000_000, 20_000)
def learn(size: int) -> Call:
    log = _random_log(size)
    return lambda: _learner().learn(*log.values())


@case("step", 100_000, 10_000)
def step(size: int) -> Call:
    states = _random_log(size)["state"].tolist()

    def drive() -> None:
        learner = _learner()
        learner.start(0)
        for state in states:
            learner.step(state, 1.0)

    return drive


@case("step", 50_000, 5_000)
def fit_offline(size: int) -> Call:
    log = _random_log(size)
    return lambda: dq.fit_offline(log, *_SHAPE, gamma=0.9)


@case("state", 20_000, 5_000)
def solve(size: int) -> Call:
    mdp = _random_mdp(size)
    return lambda: dq.solve(mdp, 0.99)


@case("bar", 20_000, 20_000)
def read_prices(size: int) -> Call:
    text = dq.simulate.mean_reverting(size)["close"].round(4).to_csv()
    return lambda: dq.read_prices(io.StringIO(text))


@case("bar", 500_000, 20_000)
def backtest(size: int) -> Call:
    closes = dq.simulate.mean_reverting(size)["close"]
    targets = pd.Series(np.arange(size) // 30 % 2, closes.index, dtype=float)
    return lambda: dq.backtest(closes, targets).stats


@case("bar", 5_000, 1_000)
def walk_forward(size: int) -> Call:
    bars = dq.simulate.mean_reverting(size)
    return lambda: dq.walk_forward(dq.Strategy(), bars).verdict


@case("close", 30_000, 8_000)
def walk_forward_panel(size: int) -> Call:
    panel = _panel(size)
    return lambda: dq.walk_forward(dq.Strategy(), panel).verdict


@case("bar", 50_000, 2_000)
def on_bar(size: int) -> Call:
    bars = dq.simulate.mean_reverting(_TRAINING_BARS + size)
    strategy, closes = dq.Strategy().fit(bars[:_TRAINING_BARS]), bars["close"].tolist()
    return lambda: list(map(strategy.trader().on_bar, closes[:size]))


@case("close", 2_000, 1_000)
def on_bar_panel(size: int) -> Call:
    panel = _panel(_TRAINING_BARS * _SYMBOLS)
    closes = pd.DataFrame({symbol: bars["close"] for symbol, bars in panel.items()})
    strategy, rows = dq.Strategy().fit(panel), closes[: size // _SYMBOLS].to_dict("index")

    def serve() -> None:
        trader = strategy.trader()
        for time, row in rows.items():
            trader.on_bar(row, time=time)

    return serve


@case("period", 30, 5)
def execution(size: int) -> Call:
    task = dq.Execution(1_000_000, size, volatility=0.38, temporary_impact=2.5e-6, half_life=5)
    return lambda: task.fit(seed=0)


@case("sample", 100_000, 5_000)
def mean_reversion(size: int) -> Call:
    return lambda: dq.MeanReversion().fit(seed=0, samples=size)


@case("window", 200, 100)
def limit_orders(size: int) -> Call:
    task = dq.LimitOrders(shares=100, seconds=60, periods=12, side="buy")
    quotes, trades = task.simulate(windows=size)
    return lambda: task.fit(quotes, trades)


@case("asset", 50, 50)
def optimize_portfolio(size: int) -> Call:
    panel = dq.simulate.correlated_walks(1_000, size, correlation=0.0, late_listings=0.0)
    closes = pd.DataFrame({symbol: bars["close"] for symbol, bars in panel.items()})
    return lambda: dq.optimize_portfolio(closes)
