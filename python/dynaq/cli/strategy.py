"""The options of every command that learns a trading strategy."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Fill(StrEnum):
    next = "next"
    close = "close"


class Sizing(StrEnum):
    fraction = "fraction"
    units = "units"


class Learner(StrEnum):
    dyna = "dyna"
    dyna_q = "dyna-q"
    q = "q"


def _option(name: str, explanation: str, panel: str = "Strategy", **more: Any) -> Any:
    return typer.Option(name, help=explanation, rich_help_panel=panel, **more)


PriceFile = Annotated[Path, typer.Argument(metavar="FILE", help="Prices: CSV, Parquet or Excel.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
CostBps = Annotated[float, _option("--cost-bps", "Basis points paid on the value traded.")]
FillAt = Annotated[Fill, _option("--fill", "Trade on the next bar, or at the deciding close.")]
SizedIn = Annotated[Sizing, _option("--sizing", "Positions are shares of equity, or units.")]
Cash = Annotated[float, _option("--cash", "Starting cash.")]
Positions = Annotated[str, _option("--positions", "What can be held; 0,1 is long only.")]
Features = Annotated[
    list[str] | None,
    _option("--feature", "A column, or an indicator such as 'rsi(14)'. Repeat it for more."),
]
LearnerName = Annotated[Learner, _option("--learner", "Solve a model, or learn by trial.")]
RiskAversion = Annotated[float, _option("--risk-aversion", "Penalty on a bar's squared gain.")]
Seed = Annotated[int, _option("--seed", "Seed of any random choices.")]
Train = Annotated[int | None, _option("--train", "Bars before the first window.", "Walk-forward")]
Test = Annotated[int | None, _option("--test", "Bars in each window.", "Walk-forward")]
Rolling = Annotated[bool, _option("--rolling", "Learn on the last --train bars.", "Walk-forward")]


def parse_numbers(option: str, text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} takes numbers with commas between, not {text!r}") from None
