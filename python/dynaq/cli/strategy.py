"""The options of every command that learns a trading strategy."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import dynaq as dq
from dynaq._checks import attempt
from dynaq.cli.groups import with_group


def _option(name: str, explanation: str, panel: str = "Strategy", **more: Any) -> Any:
    return typer.Option(name, help=explanation, rich_help_panel=panel, **more)


PriceFile = Annotated[Path, typer.Argument(metavar="FILE", help="Prices: CSV, Parquet or Excel.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Cash = Annotated[float, _option("--cash", "Starting cash.")]
LearnerName = Annotated[
    Literal["dyna", "dyna-q", "q"], _option("--learner", "Solve a model, or learn by trial.")
]
RiskAversion = Annotated[float, _option("--risk-aversion", "Penalty on a bar's squared gain.")]
DriftRule = Annotated[
    Literal["learn", "none"], _option("--drift", "With none, merely holding earns nothing.")
]
Seed = Annotated[int, _option("--seed", "Seed of any random choices.")]
Train = Annotated[int | None, _option("--train", "Bars before the first window.", "Walk-forward")]
Test = Annotated[int | None, _option("--test", "Bars in each window.", "Walk-forward")]
Rolling = Annotated[bool, _option("--rolling", "Learn on the last --train bars.", "Walk-forward")]


def _cost(name: str, explanation: str) -> Any:
    return _option(name, explanation, "Costs")


def _risk(name: str, explanation: str) -> Any:
    return _option(name, explanation, "Sizing")


def _trading_settings(
    features: Annotated[
        list[str] | None,
        _option("--feature", "A column, or an indicator such as 'rsi(14)'. Repeat it for more."),
    ] = None,
    extra_features: Annotated[
        list[str] | None, _option("--extra-feature", "The same, added to the default features.")
    ] = None,
    positions: Annotated[
        str | None, _option("--positions", "What can be held: 0,1 is long only.")
    ] = None,
    fill: Annotated[
        Literal["next", "close"],
        _option("--fill", "Trade on the next bar, or at the deciding close."),
    ] = "next",
    session: Annotated[
        str | None, _option("--session", "Hold nothing outside these hours.", metavar="09:30-15:55")
    ] = None,
    cash: Cash = 100_000,
    sizing: Annotated[
        Literal["fraction", "units", "risk"] | None,
        _risk("--sizing", "By default, shares of equity for one symbol and risk for several."),
    ] = None,
    volatility: Annotated[
        float | None, _risk("--volatility", "The yearly aim; 0.1 if left out.")
    ] = None,
    max_leverage: Annotated[
        float | None, _risk("--max-leverage", "Long plus short, over equity; 1 if left out.")
    ] = None,
    max_weight: Annotated[float | None, _risk("--max-weight", "The most in one symbol.")] = None,
    max_drawdown: Annotated[
        float | None, _risk("--max-drawdown", "Cut exposure as losses near this share.")
    ] = None,
    band: Annotated[float, _risk("--band", "Reset a share of equity that strays so far.")] = 0.25,
    cost_bps: Annotated[float, _cost("--cost-bps", "Basis points paid on the value traded.")] = 5.0,
    per_order: Annotated[float, _cost("--per-order", "Money for each trade.")] = 0.0,
    per_unit: Annotated[float, _cost("--per-unit", "Money for each unit traded.")] = 0.0,
    spread: Annotated[str, _cost("--spread", "Ask less bid, or its column. Half is paid.")] = "0",
    spread_unit: Annotated[float, _cost("--spread-unit", "The price of a spread of 1.")] = 1.0,
    borrow: Annotated[float, _cost("--borrow", "A yearly rate on shorts: 0.02 for 2%.")] = 0.0,
    financing: Annotated[float, _cost("--financing", "A yearly rate on borrowed cash.")] = 0.0,
) -> dict[str, Any]:
    """The arguments that every kind of strategy takes."""
    limits = {
        "volatility": volatility,
        "max_leverage": max_leverage,
        "max_weight": max_weight,
        "max_drawdown": max_drawdown,
    }
    given = {name: limit for name, limit in limits.items() if limit is not None}
    if given and sizing not in (None, "risk"):
        option = next(iter(given)).replace("_", "-")
        raise ValueError(f"--{option} sizes by risk, so leave out --sizing {sizing}")
    number = attempt(float, spread)
    spreads = spread if isinstance(number, Exception) else number
    return {
        "features": features or None,
        "extra_features": extra_features or None,
        "positions": None if positions is None else parse_numbers("--positions", positions),
        "costs": dq.Costs(
            cost_bps, per_order, 0.0, borrow, per_unit, spreads, financing, spread_unit
        ),
        "fill": fill,
        "sizing": dq.Risk(**given) if given or sizing == "risk" else sizing,
        "cash": cash,
        "band": band,
        "session": None if session is None else tuple(re.split(r"\s*[-,]\s*", session.strip())),
    }


with_trading_options = with_group("shared", _trading_settings)


def parse_numbers(option: str, text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} takes numbers with commas between, not {text!r}") from None
