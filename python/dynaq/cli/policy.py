"""`dynaq signal`, `inspect` and `export`: commands on a saved policy."""

import json
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dynaq as dq
from dynaq.cli import output, pictures, prices
from dynaq.cli.strategy import AsJson, PriceFile

if TYPE_CHECKING:
    from dynaq.serving.trader import Decision
    from dynaq.trading.strategy import Strategy

PolicyFile = Annotated[Path, typer.Argument(metavar="POLICY", help="A saved .dynaq file.")]
_STATES_SHOWN = 64


class Format(StrEnum):
    c = "c"
    json = "json"


def signal(
    policy: PolicyFile,
    file: PriceFile,
    position: Annotated[
        float | None, typer.Option(help="What is really held, if not the previous target.")
    ] = None,
    as_json: AsJson = False,
    symbol: prices.Symbol = None,
    columns: prices.Columns = None,
    dayfirst: prices.DayFirst = None,
) -> None:
    """Give the position wanted after the file's last bar, and why."""
    from dynaq.market.bars import stamp
    from dynaq.market.stats import periods_per_year

    strategy = _load_strategy(policy)
    bars = prices.load_bars(file, symbol, columns, dayfirst)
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
    output.check_destinations([plot], sources=[policy])
    loaded = _load_strategy(policy) if plot else dq.load(policy)
    settings, arrays = loaded._state()
    if plot:
        pictures.save(loaded.policy.plot(), plot)
    if as_json:
        shapes = {name: array.shape for name, array in arrays.items()}
        output.print_json({"kind": loaded.kind, **settings, "arrays": shapes})
    elif isinstance(loaded, dq.Strategy):
        _print_strategy(loaded)
    else:
        rows = [(name, str(value)) for name, value in settings.items()]
        rows += [(name, f"array {array.shape}") for name, array in arrays.items()]
        output.print_table(("kind", loaded.kind), rows)


def _print_strategy(strategy: "Strategy") -> None:
    from dynaq.research.summary import describe_terms

    training, grid, table = strategy.training, strategy.policy.grid, strategy.policy.table()
    output.say(f"A strategy by the {strategy.learner!r} learner, with seed {strategy.seed}.")
    output.say(f"Learned from {training.n_bars:,} bars, {training.first} to {training.last}.")
    output.say(f"Their fingerprint: {training.fingerprint}")
    output.say(f"Terms: {describe_terms(strategy.terms)}.")
    output.say()
    bins = zip(strategy.features, grid.shape, strict=True)
    output.print_table(("Feature", "Bins"), [(feature.name, str(n)) for feature, n in bins])
    output.say()
    shown = table.loc[table.index.isin(table["visits"].nlargest(_STATES_SHOWN).index)]
    rows = [(_state_label(state), *(f"{x:.10g}" for x in row)) for state, row in shown.iterrows()]
    output.print_table((", ".join(grid.used) or "Market state", *table.columns), rows)
    if len(shown) < len(table):
        output.say(f"These are the most visited of {len(table):,} states; `dynaq export` has all.")


def _state_label(state: Any) -> str:
    if isinstance(state, str):
        return state
    return ", ".join(f"{span.left:.3g} to {span.right:.3g}" for span in state)


def export(
    policy: PolicyFile,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Else standard output.")] = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="C, unless --out ends in .json.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
    name: Annotated[str, typer.Option(help="The policy's name in C.")] = "policy",
) -> None:
    """Write a saved strategy as a C header for dynaq.h, or as JSON."""
    from dynaq._files import replacing
    from dynaq.serving import export as forms

    output.check_destinations([out], sources=[policy])
    strategy = _load_strategy(policy)
    if as_json or form is Format.json or (form is None and out and out.suffix.lower() == ".json"):
        text = json.dumps(forms.as_json(strategy), allow_nan=False) + "\n"
    else:
        text = forms.as_c_header(strategy, name)
    if out is None:
        print(text, end="")
        return
    with replacing(out) as file:
        file.write(text.encode())
    output.note(f"Wrote {out}")


def _load_strategy(path: Path) -> "Strategy":
    loaded = dq.load(path)
    if not isinstance(loaded, dq.Strategy):
        raise ValueError(
            f"{path} holds a saved {loaded.kind}, and this needs a strategy; "
            "`dynaq backtest FILE --save OUT.dynaq` makes one"
        )
    return loaded
