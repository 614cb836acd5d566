"""Ritter's mean-reverting asset: three learners beside the exact policy."""

from pathlib import Path
from typing import Any

from dynaq.cli.output import print_table, say

_SAMPLES: dict[str, Any] = {
    "Q-learning": ("q", (10_000, 100_000, 1_000_000, 10_000_000)),
    "Dyna-Q": ("dyna-q", (10_000, 100_000, 1_000_000, 3_000_000)),
    "All-action Dyna": ("dyna", (100, 500, 5_000, 50_000)),
}
_TEST_BARS = 200_000


def run(folder: Path, seed: int) -> None:
    import numpy as np

    from dynaq.report.examples import distances_figure, reversion_figure
    from dynaq.report.policy_map import trade_maps
    from dynaq.tasks.mean_reversion import MeanReversion

    task, policies, rows = MeanReversion.ritter(), {}, []
    exact = task.solve()
    best = task.evaluate(exact, _TEST_BARS, seed)
    distances: dict[str, dict[int, float]] = {name: {} for name in _SAMPLES}
    for name, (learner, amounts) in _SAMPLES.items():
        for samples in amounts:
            policies[name] = task.fit(learner, seed, samples)
            stats = task.evaluate(policies[name], _TEST_BARS, seed)
            distance = distances[name][samples] = 1 - stats["reward"] / best["reward"]
            rows.append([name, f"{samples:,}", f"{stats['sharpe']:.2f}", f"{distance:.1%}"])
    rows.append(["Exact", "", f"{best['sharpe']:.2f}", ""])
    say(f"Ritter's mean-reverting asset. Each policy is tested on {_TEST_BARS:,} fresh bars.")
    print_table(["Learner", "Bars used", "Sharpe ratio", "Reward below the optimum"], rows)

    prices = task.quotes(np.linspace(-2.5, 2.5, 120) * task.process.deviation)
    tables = {
        name: policy.levels[policy.actions[policy.grid.states([prices[:-1]])]] - policy.levels
        for name, policy in (policies | {"Exact": exact}).items()
    }
    path = task.simulate(policies["All-action Dyna"], seed=seed)
    price, inventory, wealth = (path[name].to_numpy() for name in ("price", "inventory", "wealth"))
    figures = {
        "policies": trade_maps(tables, "price", prices, exact.levels),
        "path": reversion_figure(price, task.mean, inventory, wealth),
        "learning": distances_figure(distances),
    }
    for name, figure in figures.items():
        picture = folder / f"mean-reversion-{name}.png"
        figure.savefig(picture)
        say(f"Picture: {picture}")
