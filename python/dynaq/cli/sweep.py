"""`dynaq sweep`: symbols, settings and seeds, on all cores or on Dask."""

import ast
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dynaq as dq
from dynaq.cli import output, prices
from dynaq.cli import strategy as options
from dynaq.report.evidence import percent

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 20


@options.with_trading_options
@prices.with_reading_options
def sweep(
    files: prices.Files,
    shared: dict[str, Any],
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=A,B", help="Values to try, as in bins=4,8. Repeat it for more."
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds to try, from 0.")] = 1,
    out: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write every row.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the rows that a stopped --out has kept.")
    ] = False,
    panel: Annotated[
        bool, typer.Option("--panel", help="Pool all the symbols into one market.")
    ] = False,
    as_json: options.AsJson = False,
    workers: Annotated[int | None, typer.Option(help="Cores to use; all by default.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
    ] = None,
    train: options.Train = None,
    test: options.Test = None,
    rolling: options.Rolling = False,
    **reading: Any,
) -> None:
    """Test every symbol with every setting and seed. Verdicts allow for the number of trials."""
    from dynaq.research.sweep import read_markets

    output.check_destinations([out], sources=files)
    grid = parse_settings(settings or [])
    markets = read_markets(files, prices.read_options(**reading), panel)
    try:
        table = dq.sweep(
            markets,
            grid,
            seeds,
            strategy=dq.ForecastStrategy if "regressor" in grid else dq.Strategy,
            out=out,
            resume=resume,
            workers=workers,
            executor=scheduler,
            train=train,
            test=test,
            rolling=rolling,
            **shared,
        )
    except OSError as error:
        if hasattr(error, "table"):
            _print_rows(error.table, list(grid), as_json)
        raise
    if out and len(table):
        output.note(f"Wrote {out}")
    _print_rows(table, list(grid), as_json)
    failures = table[table["verdict"] == "error"].drop_duplicates(["symbol", "error"])
    messages = [f"{row.symbol}: {row.error}" for row in failures.itertuples()]
    if table.attrs["interrupted"]:
        raise KeyboardInterrupt
    if (table["verdict"] == "error").all():
        raise ValueError(f"every trial failed. {messages[0]}")
    for message in messages:
        output.note(f"Failed: {message}")


def _print_rows(table: "pd.DataFrame", varied: list[str], as_json: bool) -> None:
    ranked = table[table["verdict"] != "error"].sort_values(
        "sharpe", ascending=False, kind="stable"
    )
    if as_json:
        best = ranked.iloc[0] if len(ranked) else None
        output.print_json({**table.attrs, "best": best, "rows": table.to_dict("records")})  # type: ignore[dict-item]
    elif len(ranked):
        _print_best(ranked, varied, table.attrs["n_trials"])


def parse_settings(texts: list[str]) -> dict[str, list[Any]]:
    """`bins=4,8` or `positions=(0,1),(-1,0,1)`. Values are read as Python's, and never run."""
    grid: dict[str, list[Any]] = {}
    for text in texts:
        name, _, values = text.partition("=")
        try:
            choices = _value(ast.parse(f"[{values}]", mode="eval").body)
        except (SyntaxError, ValueError, TypeError, RecursionError):
            choices = None
        if not isinstance(choices, list) or not choices:
            raise ValueError(f"--set takes a name and its values, as in bins=4,8, not {text!r}")
        grid.setdefault(name.strip().replace("-", "_"), []).extend(choices)
    return grid


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return [_value(item) for item in node.elts]
    if isinstance(node, ast.Name | ast.Call):
        text = ast.unparse(node)
        return {"true": True, "false": False, "none": None}.get(text, text)
    return ast.literal_eval(node)


def _print_best(ranked: "pd.DataFrame", varied: list[str], n_trials: int) -> None:
    n_edges = (ranked["verdict"] == "edge").sum()
    output.say(f"Rows with an edge, allowing for {n_trials:,} trials: {n_edges:,}.")
    if len(ranked) > _ROWS_SHOWN:
        output.say(f"These {_ROWS_SHOWN} have the best Sharpe ratios; --out writes every row.")
    output.say()
    header = ["Sharpe", "Return", "Buy-and-hold", "Trades", "Adjusted p", "Verdict"]
    rows = [
        [
            *(str(row[name]) for name in ("symbol", *varied, "seed")),
            f"{row['sharpe']:.2f}",
            percent(row["total_return"]),
            percent(row["buy_and_hold"]),
            f"{row['n_trades']:,.0f}",
            f"{row['adjusted_p_value']:.3f}",
            row["verdict"],
        ]
        for row in ranked.head(_ROWS_SHOWN).to_dict("records")
    ]
    output.print_table(["Symbol", *varied, "Seed", *header], rows)
    doubted = ranked.head(_ROWS_SHOWN).dropna(subset="doubts").drop_duplicates("symbol")
    for symbol, doubts in zip(doubted["symbol"], doubted["doubts"], strict=True):
        output.say()
        output.say(f"{symbol}: {doubts}")
