"""`dynaq execute`: learn how to work an order, and compare that with TWAP and Almgren-Chriss."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dynaq.cli import output
from dynaq.cli.prices import Symbol, load_bars, with_reading_options
from dynaq.cli.strategy import AsJson, LearnerName

if TYPE_CHECKING:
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
_VERDICTS = {
    "noise": "the difference is noise or rounding",
    "cheaper": "it is cheaper",
    "dearer": "it is dearer",
    "trade-off": "the cheaper of the two bears more risk",
}
_MARKET = "Market (left out: Almgren and Chriss's example, scaled to the order and volatility)"
_FILE = "Price file"
_TRADES_SHOWN = 12


def _option(text: str, panel: str | None = None) -> Any:
    return typer.Option(help=text, rich_help_panel=panel)


@with_reading_options
def execute(
    shares: Annotated[int, _option("The size of the order.")] = 1_000_000,
    periods: Annotated[int, _option("Periods, or bars, in which to finish.")] = 60,
    side: Annotated[str, _option("buy or sell.")] = "sell",
    lot: Annotated[int, _option("Trade multiples of so many shares.")] = 1,
    max_trade: Annotated[int | None, _option("The most shares to trade in a period.")] = None,
    volatility: Annotated[float | None, _option("The price's deviation a period.", _MARKET)] = None,
    temporary_impact: Annotated[
        float | None, _option("Trading n shares costs n times this a share.", _MARKET)
    ] = None,
    permanent_impact: Annotated[
        float | None, _option("Each share traded moves the price this far.", _MARKET)
    ] = None,
    half_spread: Annotated[float | None, _option("Paid on each share.", _MARKET)] = None,
    risk_aversion: Annotated[float | None, _option("The weight on variance.", _MARKET)] = None,
    half_life: Annotated[
        float | None, _option("Simulate a price that reverts with this half-life, in periods.")
    ] = None,
    prices: Annotated[
        Path | None, _option("Learn on this file's earlier bars and test on its later.", _FILE)
    ] = None,
    signal: Annotated[
        str | None, _option("A column to use in place of the close less its average.", _FILE)
    ] = None,
    train: Annotated[float, _option("The share of windows to learn from.", _FILE)] = 0.7,
    symbol: Symbol = None,
    learner: LearnerName = "dyna",
    seed: Annotated[int, _option("The same seed gives the same policy.")] = 0,
    save: Annotated[Path | None, _option("Write the policy to this file.")] = None,
    as_json: AsJson = False,
    **reading: Any,
) -> None:
    """Learn an execution policy; compare with TWAP and Almgren-Chriss."""
    from dynaq.tasks.execution import Execution

    task = Execution(shares, periods, lot, side=side, max_trade=max_trade)
    if prices is None and signal is not None:
        raise ValueError("--signal names a column of a price file; give --prices too")
    if prices is not None and half_life is not None:
        raise ValueError("--half-life simulates prices and --prices replays them; give only one")
    output.check_destinations([save], sources=[prices] if prices else [])
    bars = None if prices is None else load_bars(prices, symbol, **reading)
    if volatility is None and bars is not None:
        from dynaq.tasks.windows import Windows

        volatility = Windows.cut(bars, periods, signal).split(train)[0].volatility
        if not volatility:
            raise ValueError("the price never moves within these periods; give --volatility")
    rates = volatility, temporary_impact, permanent_impact, half_spread, risk_aversion
    given = {name: rate for name, rate in zip(EXAMPLE, rates, strict=True) if rate is not None}
    assumed = {
        name: rate for name, rate in _scaled(shares, volatility).items() if name not in given
    }
    task = replace(task, half_life=half_life, **given, **assumed)  # type: ignore[arg-type]

    replay = None if bars is None else task.replay(bars, signal, train, seed, learner)
    policy = task.fit(seed, learner=learner) if replay is None else replay.policy
    if save is not None:
        policy.save(save)
        output.note(f"Wrote {save}")
    costs = simulated_costs(task, policy, seed) if replay is None else {}
    if as_json:
        results = _replay_json(replay) if replay else {n: c._asdict() for n, c in costs.items()}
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


def _replay_json(replay: "Replay") -> dict[str, Any]:
    windows = {"train": replay.n_train, "test": len(replay.shortfalls)}
    return {
        "windows": windows | {"first_test": replay.shortfalls.index[0]},
        "notional": replay.notional,
        "risk_charges": replay.risk_charges,
        **replay.stats.to_dict("index"),  # type: ignore[dict-item]
        "savings": replay.savings.to_dict("index"),
    }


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
    from dynaq.market.bars import stamp

    windows = replay.shortfalls.index
    output.say(
        f"Learned on {replay.n_train:,} windows; tested on the {len(windows):,} that follow, "
        f"from {stamp(windows[0])}."
    )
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
    for name, row in replay.savings.iterrows():
        verb, sign = ("saves", 1) if row["mean"] >= 0 else ("loses", -1)
        low, high = sorted(sign * row[end] for end in ("low", "high"))
        output.say(
            f"Against {_NAMES[str(name)]} the policy {verb} {_money(abs(row['mean']))} an order "
            f"({_money(low)} to {_money(high)}): {_VERDICTS[row['verdict']]}."
        )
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
