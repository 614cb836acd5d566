"""The options of every command that learns a trading strategy."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import dynaq as dq
from dynaq.cli.groups import with_group


def _option(name: str, explanation: str, panel: str = "Strategy", **more: Any) -> Any:
    return typer.Option(name, help=explanation, rich_help_panel=panel, **more)


PriceFile = Annotated[Path, typer.Argument(metavar="FILE", help="Prices: CSV, Parquet or Excel.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Cash = Annotated[float, _option("--cash", "Starting cash.")]
LearnerName = Annotated[
    Literal["dyna", "dyna-q", "q"],
    _option("--learner", "Solve a model, or learn by trial."),
]
RiskAversion = Annotated[float, _option("--risk-aversion", "Penalty on a bar's squared gain.")]
Seed = Annotated[int, _option("--seed", "Seed of any random choices.")]
Train = Annotated[int | None, _option("--train", "Bars before the first window.", "Walk-forward")]
Test = Annotated[int | None, _option("--test", "Bars in each window.", "Walk-forward")]
Rolling = Annotated[bool, _option("--rolling", "Learn on the last --train bars.", "Walk-forward")]


def _trading_settings(
    features: Annotated[
        list[str] | None,
        _option("--feature", "A column, or an indicator such as 'rsi(14)'. Repeat it for more."),
    ] = None,
    positions: Annotated[str, _option("--positions", "What can be held; 0,1 is long.")] = "-1,0,1",
    fill: Annotated[Literal["next", "close"], _option("--fill", "When a trade fills.")] = "next",
    sizing: Annotated[
        Literal["fraction", "units"], _option("--sizing", "Shares of equity, or units.")
    ] = "fraction",
    cash: Cash = 100_000,
    cost_bps: Annotated[float, _option("--cost-bps", "Basis points of the value traded.")] = 5.0,
) -> dict[str, Any]:
    """The arguments that every kind of strategy takes."""
    terms = {"costs": dq.Costs(cost_bps), "fill": fill, "sizing": sizing, "cash": cash}
    return {"features": features, "positions": parse_numbers("--positions", positions), **terms}


with_trading_options = with_group("shared", _trading_settings)


def parse_numbers(option: str, text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} takes numbers with commas between, not {text!r}") from None
