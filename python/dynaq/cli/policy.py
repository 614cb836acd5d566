"""`dynaq signal`, `inspect` and `export`: commands on a saved policy."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import dynaq as dq
from dynaq.cli import output, pictures, prices
from dynaq.cli.strategy import AsJson, PriceFile

if TYPE_CHECKING:
    from dynaq.control.policy import Policy
    from dynaq.serving.trader import Decision
    from dynaq.trading.strategy import Strategy

PolicyFile = Annotated[Path, typer.Argument(metavar="POLICY", help="A saved .dynaq file.")]
_STATES_SHOWN, _LEVELS_SHOWN = 64, 7


@prices.with_reading_options
def signal(
    policy: PolicyFile,
    file: PriceFile,
    position: Annotated[
        float | None, typer.Option(help="What is really held, if not the previous target.")
    ] = None,
    as_json: AsJson = False,
    symbol: prices.Symbol = None,
    **reading: Any,
) -> None:
    """Give the position wanted after the file's last bar, and why."""
    from dynaq.market.bars import stamp
    from dynaq.market.stats import periods_per_year

    strategy = dq.load(policy)
    if not isinstance(strategy, dq.Strategy):
        raise ValueError(
            f"{policy} holds a saved {strategy.kind}, and this needs a strategy; "
            "`dynaq backtest FILE --save OUT.dynaq` makes one"
        )
    bars = prices.load_bars(file, symbol, **reading)
    seen = strategy.observe(bars)
    learned, found = strategy.training.periods_per_year, periods_per_year(seen.panel.times)
    if len(seen) > 1 and not learned / 2.5 < found < learned * 2.5:
        output.note(
            f"Warning: the policy was learned on {learned:,.0f} bars a year, and this file has "
            f"{found:,.0f}; check that its bars have the same spacing"
        )
    values = {
        f.name: column[-1, 0] for f, column in zip(strategy.features, seen.columns, strict=True)
    }
    trader = strategy.trader(bars.iloc[:-1])
    trader.on_bar(seen.panel.closes[-1, 0], position, features=values)
    decision, time = trader.explain(), seen.panel.times[-1]
    if as_json:
        output.print_json({"time": time, **asdict(decision), "unseen": decision.unseen})
        return
    output.say(f"Target {decision.target:g} after {stamp(time)}, from {decision.position:g}.")
    _print_reasons(decision)


def _print_reasons(decision: "Decision") -> None:
    if not decision.warm:
        output.say("Some features are not known yet, so the position is kept.")
    elif decision.unseen:
        output.say("Training never met this market state, so the position is kept.")
    else:
        output.say(f"Training met this market state on {decision.visits:,} bars.")
    output.say()
    bins = {name: "{} of {}".format(*place) for name, place in decision.bins.items()}
    rows = [
        (name, f"{value:.4g}", bins.get(name, "-")) for name, value in decision.features.items()
    ]
    output.print_table(("Feature", "Value", "Bin"), rows)
    if decision.q:
        output.say()
        output.print_table(
            ("Position", "Q"), [(f"{p:g}", f"{q:.6g}") for p, q in decision.q.items()]
        )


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
    from dynaq.research.summary import describe_terms

    training, grid = strategy.training, strategy.policy.grid
    output.say(f"A strategy by the {strategy.learner!r} learner, with seed {strategy.seed}.")
    output.say(f"Learned from {training.n_bars:,} bars, {training.first} to {training.last}.")
    output.say(f"Their fingerprint: {training.fingerprint}")
    output.say(f"Terms: {describe_terms(strategy.terms)}.")
    output.say()
    output.print_table(("Feature", "Bins"), zip(grid.edges, map(str, grid.shape), strict=True))


def _print_policy(policy: "Policy") -> None:
    """The most visited states, or else an even spread of them, from a few of the levels."""
    table = policy.table(_LEVELS_SHOWN)
    if "visits" in table:
        shown = table.loc[table.index.isin(table["visits"].nlargest(_STATES_SHOWN).index)]
    else:
        shown = table.iloc[:: -(-len(table) // _STATES_SHOWN)]
    rows = [(_state_label(state), *(f"{x:.15g}" for x in row)) for state, row in shown.iterrows()]
    output.say()
    output.print_table((", ".join(map(str, table.index.names)), *table.columns), rows)
    if len(shown) < len(table) or len(policy.levels) > _LEVELS_SHOWN:
        size = f"{len(table):,} states and {len(policy.levels):,} levels"
        output.say(f"This is part of a table of {size}; `dynaq export` has all.")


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
