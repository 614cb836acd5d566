"""Selling a million shares: first as Almgren and Chriss would, then into a price that reverts."""

from dataclasses import replace
from pathlib import Path

from dynaq.cli.execute_schedule import EXAMPLE, print_costs, simulated_costs
from dynaq.cli.output import say


def run(folder: Path, seed: int) -> None:
    import numpy as np

    from dynaq.report.examples import execution_figure
    from dynaq.tasks.execution import Execution

    wandering = Execution(1_000_000, periods=60, lot=10_000, **EXAMPLE)  # type: ignore[arg-type]
    say("Selling 1,000,000 shares in 60 periods, while the price is a random walk:")
    print_costs(simulated_costs(wandering, wandering.fit(seed), seed))

    task = replace(wandering, half_life=5, risk_aversion=2e-8)
    policy = task.fit(seed)
    say()
    say("The same, with less risk aversion and a price that reverts with a half-life of 5:")
    print_costs(simulated_costs(task, policy, seed))

    prices = task.simulate(4, seed)
    remaining = np.array([policy.schedule(path[:-1]).remaining for path in prices])
    fixed = {"TWAP": task.twap().remaining, "Almgren-Chriss": task.almgren_chriss().remaining}
    figures = {"policy": policy.plot(), "paths": execution_figure(prices, remaining, fixed)}
    for name, figure in figures.items():
        picture = folder / f"execution-{name}.png"
        figure.savefig(picture)
        say(f"Picture: {picture}")
