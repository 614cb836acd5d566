"""`dynaq execute` on simulated prices or on bars: beside TWAP and Almgren-Chriss."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from dynaq.cli import output
from dynaq.cli.execute_savings import print_savings, print_windows, replay_json

if TYPE_CHECKING:
    import pandas as pd

    from dynaq.tasks.execution import Execution, Expectation
    from dynaq.tasks.execution_policy import ExecutionPolicy
    from dynaq.tasks.replay import Replay

# Almgren and Chriss's example: a million shares at 50.
EXAMPLE = {
    "volatility": 0.38,
    "temporary_impact": 2.5e-6,
    "permanent_impact": 2.5e-7,
    "half_spread": 0.0625,
    "risk_aversion": 1e-6,
}
_NAMES = {
    "learned": "Learned",
    "twap": "TWAP",
    "almgren_chriss": "Almgren-Chriss",
    "exact": "Exact optimum",
}
_TRADES_SHOWN = 12


def completed(
    terms: Mapping[str, Any], bars: "pd.DataFrame | None", signal: str | None, train: float
) -> tuple["Execution", dict[str, float]]:
    """The task with these `terms`, and the rates that had to be assumed."""
    from dynaq.tasks.execution import Execution

    task = Execution(**{name: value for name, value in terms.items() if name != "half_life"})
    if "volatility" not in terms and bars is not None:
        from dynaq.tasks.windows import Windows

        volatility = Windows.cut(bars, task.periods, signal).split(train)[0].volatility
        if not volatility:
            raise ValueError("the price never moves within these periods; give --volatility")
        terms = {**terms, "volatility": volatility}
    rates = _scaled(task.shares, terms.get("volatility"))
    assumed = {name: rate for name, rate in rates.items() if name not in terms}
    return replace(task, **{**terms, **assumed}), assumed


def show(
    task: "Execution",
    assumed: Mapping[str, float],
    policy: "ExecutionPolicy",
    replay: "Replay | None",
    seed: int,
    as_json: bool,
) -> None:
    costs = simulated_costs(task, policy, seed) if replay is None else {}
    if as_json:
        results = replay_json(replay) if replay else {n: c._asdict() for n, c in costs.items()}
        terms = {"order": asdict(task), "assumed": list(assumed), "adapts": policy.adapts}
        output.print_json(terms | {"trades": policy.schedule().trades} | results)
        return
    _print_order(task, assumed)
    if replay is None:
        print_costs(costs)
    else:
        _print_replay(replay)
    _print_remarks(task, policy)


def _scaled(shares: int, volatility: float | None) -> dict[str, float]:
    """The example in other units of price and size, in which its schedule keeps its shape."""
    price = volatility / EXAMPLE["volatility"] if volatility else 1.0
    size = shares / 1_000_000
    factors = price, price / size, price / size, price, 1 / (price * size)
    return {name: EXAMPLE[name] * factor for name, factor in zip(EXAMPLE, factors, strict=True)}


def simulated_costs(
    task: "Execution", policy: "ExecutionPolicy", seed: int
) -> dict[str, "Expectation"]:
    rivals: dict[str, Any] = {"twap": task.twap(), "almgren_chriss": task.almgren_chriss()}
    if task.is_solvable:
        rivals["exact"] = task.solve()
    methods = {"learned": policy} | rivals
    return {name: task.evaluate(method, seed=seed) for name, method in methods.items()}


def _print_order(task: "Execution", assumed: Mapping[str, float]) -> None:
    output.say(f"{task.side.title()} {task.shares:,} shares in {task.periods:,} periods.")
    rates = {f"--{name.replace('_', '-')} {getattr(task, name):.3g}": name for name in EXAMPLE}
    for label, wanted in (("Market", False), ("Assumed, from Almgren and Chriss's example", True)):
        if flags := [flag for flag, name in rates.items() if (name in assumed) == wanted]:
            output.say(f"{label}: {' '.join(flags)}")
    output.say()


def print_costs(costs: Mapping[str, "Expectation"]) -> None:
    rows = [
        [_NAMES[name], *map(_money, (each.expected_cost, math.sqrt(each.variance), each.objective))]
        for name, each in costs.items()
    ]
    output.print_table(["", "Expected cost", "Risk (deviation)", "Objective"], rows)
    if error := costs["learned"].standard_error:
        output.say(
            f"The learned objective is a mean over fresh paths, give or take {_money(error)}."
        )


def _print_replay(replay: "Replay") -> None:
    print_windows(replay)
    rows = [
        [
            _NAMES[str(name)],
            _money(row["mean"]),
            f"{_money(row['low'])} to {_money(row['high'])}",
            f"{1e4 * row['mean'] / replay.notional:.2f}" if replay.notional else "n/a",
            _money(row["deviation"]),
        ]
        for name, row in replay.stats.iterrows()
    ]
    output.print_table(["", "Mean shortfall", "95% interval", "Basis points", "Deviation"], rows)
    output.say()
    print_savings(replay, _NAMES, _money, "an order")
    if not replay.policy.adapts:
        output.say("The signal foretold nothing in the earlier windows, so the policy ignores it.")


def _print_remarks(task: "Execution", policy: "ExecutionPolicy") -> None:
    if task.almgren_chriss().trades.max() > task.cap * (1 + 1e-9):
        output.say("Almgren and Chriss's closed form breaks --max-trade; the others keep to it.")
    trades = policy.schedule().trades
    last = int(trades.nonzero()[0][-1])
    shown = " ".join(f"{trade:,}" for trade in trades[: min(last + 1, _TRADES_SHOWN)])
    output.say()
    output.say(
        f"Learned trades{' at an average signal' if policy.adapts else ''}: {shown}"
        f"{' ...' if last >= _TRADES_SHOWN else ''} (done after {last + 1:,} periods)"
    )


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if abs(amount) >= 1 or amount == 0 else f"{amount:.3g}"
