"""`dynaq backtest`: the main job."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dynaq as dq
from dynaq.cli import output, prices
from dynaq.cli import strategy as options

if TYPE_CHECKING:
    from dynaq.research.walkforward import WalkForward


def _out(suffix: str, explanation: str) -> Any:
    return typer.Option(metavar=f"OUT.{suffix}", help=explanation, rich_help_panel="Files to write")


@options.with_trading_options
def backtest(
    file: options.PriceFile,
    shared: dict[str, Any],
    report: Annotated[Path | None, _out("html", "A self-contained report.")] = None,
    save: Annotated[Path | None, _out("dynaq", "The policy, learned from all the bars.")] = None,
    trades: Annotated[Path | None, _out("csv", "Every trade.")] = None,
    equity: Annotated[Path | None, _out("csv", "Equity after each bar.")] = None,
    as_json: options.AsJson = False,
    learner: options.LearnerName = "dyna",
    risk_aversion: options.RiskAversion = 0.0,
    seed: options.Seed = 0,
    train: options.Train = None,
    test: options.Test = None,
    rolling: options.Rolling = False,
    symbol: prices.Symbol = None,
    columns: prices.Columns = None,
    dayfirst: prices.DayFirst = None,
) -> None:
    """Learn a policy from a price file, test it walk-forward after costs, and give the verdict."""
    output.check_destinations([report, save, trades, equity], sources=[file])
    strategy = dq.Strategy(learner=learner, risk_aversion=risk_aversion, seed=seed, **shared)
    bars = prices.load_bars(file, symbol, columns, dayfirst)
    result = dq.walk_forward(strategy, bars, train, test, rolling=rolling)
    if report:
        result.report(report, title=file.name if symbol is None else f"{symbol} in {file.name}")
    if save:
        strategy.fit(bars.tail(result.folds["train_bars"].iloc[0]) if rolling else bars).save(save)
    if trades or equity:
        result.to_csv(trades, equity)
    if as_json:
        output.print_json(_as_json(result))
    else:
        print(result)
    for path in filter(None, (report, save, trades, equity)):
        output.note(f"Wrote {path}")


def _as_json(result: "WalkForward") -> dict[str, Any]:
    evidence = result.evidence()
    return {
        "verdict": result.verdict,
        "summary": " ".join([evidence.headline, *evidence.remarks]),
        "p_value": result.p_value,
        "stats": result.stats,
        "buy_and_hold": result.buy_and_hold.stats,
        "one_bar_later": result.one_bar_later.stats,
        "sharpe_interval": result.sharpe_interval,
        "break_even_bps": result.break_even_bps,
        "ruined_at": result.ruined_at,
        "folds": result.folds.to_dict("records"),
    }
