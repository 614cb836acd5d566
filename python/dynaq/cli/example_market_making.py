"""Avellaneda and Stoikov's market maker: learned from a simulator, planned, and solved exactly."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from dynaq.cli.output import note, print_table, say

_STEPS = (10_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000)
_STEPS_IN_PYTHON = _STEPS[:4]
_WATCHED = (100, 300, 1_000, 10_000)


def run(folder: Path, seed: int) -> None:
    import numpy as np

    from dynaq import backend
    from dynaq.report.market_making import market_making_figure
    from dynaq.rl.learner import QLearner
    from dynaq.rl.schedules import Harmonic
    from dynaq.tasks.market_making import SELLER, MarketMaking

    task = MarketMaking()
    stops: tuple[int, ...]
    if find_spec("numba") and backend() == "compiled":
        simulator, stops = task.simulator(import_module("numba").njit), _STEPS
    else:
        simulator, stops = task.simulator(), _STEPS_IN_PYTHON
        note("With Numba and the compiled core, this trains ten times as long, in less time.")
    shape = simulator.n_states, simulator.n_actions
    learners = {
        "Q-learning": QLearner(*shape, 1, Harmonic(5, 5), seed=seed),
        "Double Q-learning": QLearner(*shape, 1, Harmonic(5, 5), rule="double", seed=seed),
        "Q-learning, alpha and epsilon 0.1": QLearner(*shape, 1, 0.1, 0.1, seed=seed),
    }

    exact = task.exact()
    best, policies = task.worth(exact), {}
    curves: dict[str, dict[int, float]] = {name: {} for name in (*learners, "Planner")}
    for name, learner in learners.items():
        for steps in stops:
            learner.train(simulator, steps - learner.steps)
            policies[name] = learner.policy().astype(np.int32).reshape(task.shape)
            curves[name][steps] = task.worth(policies[name]) / best
    for watched in _WATCHED:
        policies["Planner"] = task.planned(watched, seed)
        curves["Planner"][watched] = task.worth(policies["Planner"]) / best
    fixed = (np.full(task.shape, depth, np.int32) for depth in range(len(task.depths)))
    marks = {
        "Random quotes": task.worth(None) / best,
        "Best fixed quote": max(map(task.worth, fixed)) / best,
    }

    rows = [[name, f"{max(curve):,}", f"{curve[max(curve)]:.1%}"] for name, curve in curves.items()]
    say(f"Avellaneda and Stoikov's market maker. The optimal policy earns {best:.2f} a day.")
    print_table(
        ["Policy", "Periods used", "Share of the optimum"],
        rows + [[name, "", f"{share:.1%}"] for name, share in marks.items()],
    )

    morning = slice(task.periods // 4, task.periods // 2)
    bids = {
        name: np.array(task.depths)[policy[morning, SELLER, :-1]].mean(axis=0)
        for name, policy in (policies | {"Exact": exact}).items()
    }
    picture = folder / "market-making.png"
    market_making_figure(curves, marks, task.inventories[:-1], bids).savefig(picture)
    say(f"Picture: {picture}")
