"""`dynaq bench`: the speed of this install, and a gate for CI."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import dynaq as dq
from dynaq._checks import one_of, positive_number, real_number
from dynaq.cli import output
from dynaq.cli.strategy import AsJson

if TYPE_CHECKING:
    from dynaq.bench.timing import Timing

_SLOWER = 3  # the exit status
_MOST_SECONDS = 3_600


def bench(
    baseline: Annotated[
        Path | None, typer.Option(help="An earlier run's JSON. Exit with 3 if a case is slower.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(help="How much longer a case may take: 0.3 is 30%.")
    ] = 0.3,
    cases: Annotated[
        list[str] | None, typer.Option("--case", help="Such as train; all by default. Repeat it.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to go on timing.")] = 15,
    as_json: AsJson = False,
) -> None:
    """Time the main calls beside a fixed reference loop."""
    from dynaq.bench.baseline import EarlierRun, environment
    from dynaq.bench.cases import CASES
    from dynaq.bench.timing import time_cases

    names = [one_of("--case", name, CASES) for name in cases or CASES]
    positive_number("--tolerance", tolerance)
    real_number("--seconds", seconds, 0, _MOST_SECONDS)
    earlier = EarlierRun.read(baseline) if baseline else EarlierRun({}, environment())
    if baseline and earlier.costs.keys().isdisjoint(names):
        raise ValueError(f"{baseline} has none of these cases; make a new baseline")
    for difference in earlier.differences():
        warnings.warn(f"{difference}, which can change the costs too", stacklevel=1)

    timings = time_cases(names, seconds)
    if max(earlier.changes(timings).values(), default=0) > tolerance:
        output.note("Something looks slower; timing again to rule out noise.")
        again = time_cases(names, seconds)
        timings = {name: min(timings[name], again[name], key=lambda t: t.cost) for name in names}
    changes = earlier.changes(timings)
    slower = [name for name, change in changes.items() if change > tolerance]

    if as_json:
        rows = {name: t._asdict() | {"change": changes.get(name)} for name, t in timings.items()}
        about = {"version": dq.__version__, "environment": environment()}
        output.print_json({**about, "cases": rows, "slower": slower})
    else:
        output.say(f"dynaq {dq.__version__} ({dq.backend()}). A cost of 1 is one reference step.")
        _print_table(timings, changes)
    if slower:
        by_how_much = ", ".join(f"{name} ({changes[name]:+.0%})" for name in slower)
        output.note(f"Slower than {baseline}: {by_how_much}")
        raise typer.Exit(_SLOWER)


def _print_table(timings: dict[str, "Timing"], changes: dict[str, float]) -> None:
    header = ["Case", "Time", "For each", "Cost"]
    rows = [[name, _duration(t.seconds), t.unit, _digits(t.cost)] for name, t in timings.items()]
    if changes:
        header.append("Change")
        for row, name in zip(rows, timings, strict=True):
            row.append(f"{changes[name]:+.0%}" if name in changes else "new")
    output.print_table(header, rows)


def _duration(seconds: float) -> str:
    return f"{_digits(seconds * 1e9)} ns" if seconds < 1e-6 else f"{_digits(seconds * 1e6)} us"


def _digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"
