"""`dynaq inspect` and `export`: what a saved file holds."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import dynaq as dq
from dynaq.cli import output, pictures
from dynaq.cli.strategy import AsJson

if TYPE_CHECKING:
    from dynaq.control.policy import Policy
    from dynaq.trading.strategy import Strategy

PolicyFile = Annotated[Path, typer.Argument(metavar="POLICY", help="A saved .dynaq file.")]
_STATES_SHOWN, _LEVELS_SHOWN = 64, 7


def inspect(
    policy: PolicyFile,
    as_json: AsJson = False,
    plot: pictures.Plot = None,
) -> None:
    """Show what a saved file holds, and what its policy does."""
    from pandas import json_normalize

    from dynaq.serving.export import table_of

    output.check_destinations([plot], sources=[policy])
    loaded = dq.load(policy)
    settings, arrays = loaded._state()
    shapes = {name: array.shape for name, array in arrays.items()}
    if plot:
        pictures.save(table_of(loaded).plot(), plot)
    if as_json:
        if loaded.kind == "strategy":
            settings |= {"verdict": loaded.verdict, "bars_needed": loaded.trader().bars_needed}
        output.print_json({"kind": loaded.kind, **settings, "arrays": shapes})
        return
    if loaded.kind == "strategy":
        _print_strategy(loaded)
    else:
        (flat,) = json_normalize(settings | shapes).to_dict("records")
        output.print_table(("kind", loaded.kind), [(str(k), str(v)) for k, v in flat.items()])
    if loaded.kind != "learner":
        _print_policy(table_of(loaded))


def _print_strategy(strategy: "Strategy") -> None:
    from dynaq.market.bars import listed
    from dynaq.research.summary import describe_terms

    training, grid = strategy.training, strategy.policy.grid
    output.say(f"A strategy by the {strategy.learner!r} learner, with seed {strategy.seed}.")
    output.say(f"Learned from {training.n_bars:,} bars, {training.first} to {training.last}.")
    if training.symbols:
        output.say(f"Symbols: {listed(training.symbols)}.")
    output.say(f"Their fingerprint: {training.fingerprint}")
    output.say(f"Terms: {describe_terms(strategy.terms)}.")
    needed = strategy.trader().bars_needed
    enough = "" if needed is None else f"the last {needed:,} bars, "
    joining = ", or a file that joins on to training" if strategy.baseline.memory else ""
    output.say(f"A signal needs {enough}all bars since {training.first}{joining}.")
    output.say(verdict_line(strategy))
    output.say()
    output.print_table(("Feature", "Bins"), zip(grid.edges, map(str, grid.shape), strict=True))


def verdict_line(strategy: "Strategy") -> str:
    if (record := strategy.record) is None:
        return "Not tested: no walk-forward verdict was saved with this policy."
    return f"{record.headline} Tested from {record.first} to {record.last}."


def _print_policy(policy: "Policy") -> None:
    """The most visited states, or else an even spread of them, from a few of the levels."""
    table = policy.table(_LEVELS_SHOWN)
    if "visits" in table:
        shown = table.loc[table.index.isin(table["visits"].nlargest(_STATES_SHOWN).index)]
    else:
        shown = table.iloc[:: -(-len(table) // _STATES_SHOWN)]
    rows = [(_state_label(state), *map(_cell, row)) for state, row in shown.iterrows()]
    output.say()
    output.print_table((", ".join(map(str, table.index.names)), *table.columns), rows)
    if len(shown) < len(table) or len(policy.levels) > _LEVELS_SHOWN:
        size = f"{len(table):,} states and {len(policy.levels):,} levels"
        output.say(f"This is part of a table of {size}; `dynaq export` has all.")


def _cell(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def _state_label(part: Any) -> str:
    if isinstance(part, tuple):
        return ", ".join(map(_state_label, part))
    return f"{part.left:.4g} to {part.right:.4g}" if hasattr(part, "left") else str(part)


def export(
    policy: PolicyFile,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Else standard output.")] = None,
    form: Annotated[
        Literal["c", "json"] | None, typer.Option("--format", help="C, unless --out ends in .json.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
    name: Annotated[str, typer.Option(help="The policy's name in C.")] = "policy",
) -> None:
    """Write a saved policy as a C header for dynaq.h, or as JSON."""
    from dynaq._files import replacing
    from dynaq.serving import export as forms

    output.check_destinations([out], sources=[policy])
    loaded = dq.load(policy)
    if as_json or form == "json" or (form is None and out and out.suffix.lower() == ".json"):
        text = json.dumps(forms.as_json(loaded), allow_nan=False) + "\n"
    else:
        text = forms.as_c_header(loaded, name)
    if out is None:
        print(text, end="")
        return
    with replacing(out) as file:
        file.write(text.encode())
    output.note(f"Wrote {out}")
