"""`dynaq backtest`: the main job."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import dynaq as dq
from dynaq.cli import output, prices
from dynaq.cli import strategy as options

if TYPE_CHECKING:
    from dynaq.research.walkforward import WalkForward


_UNMET = 3  # 1 and 2 are for mistakes


def _out(suffix: str, explanation: str) -> Any:
    return typer.Option(metavar=f"OUT.{suffix}", help=explanation, rich_help_panel="Files to write")


@options.with_trading_options
@prices.with_reading_options
def backtest(
    files: prices.Files,
    shared: dict[str, Any],
    report: Annotated[Path | None, _out("html", "A self-contained report.")] = None,
    save: Annotated[Path | None, _out("dynaq", "The policy, learned from all the bars.")] = None,
    trades: Annotated[Path | None, _out("csv", "Every trade.")] = None,
    equity: Annotated[Path | None, _out("csv", "Equity after each bar.")] = None,
    as_json: options.AsJson = False,
    require: Annotated[
        Literal["edge"] | None, typer.Option(help="Exit with 3 unless this is the verdict.")
    ] = None,
    pair: Annotated[bool, typer.Option("--pair", help="Trade two symbols as a spread.")] = False,
    hedge_ratio: Annotated[
        float | None, typer.Option(help="A pair's units of the second leg; fitted by default.")
    ] = None,
    learner: options.LearnerName = "dyna",
    risk_aversion: options.RiskAversion = 0.0,
    drift: options.DriftRule = "learn",
    seed: options.Seed = 0,
    train: options.Train = None,
    test: options.Test = None,
    rolling: options.Rolling = False,
    symbol: prices.Symbol = None,
    **reading: Any,
) -> None:
    """Learn a policy from one symbol or many, test it walk-forward, and give the verdict."""
    output.check_destinations([report, save, trades, equity], sources=files)
    if hedge_ratio is not None and not pair:
        raise ValueError("--hedge-ratio is for a pair; add --pair")
    strategy = dq.Strategy(
        learner=learner, risk_aversion=risk_aversion, drift=drift, seed=seed, **shared
    )
    market: Any
    if pair:
        market = _load_pair(files, symbol, hedge_ratio, reading)
    else:
        market = prices.load_market(files, symbol, **reading)
    result = dq.walk_forward(strategy, market, train, test, rolling=rolling)
    if report:
        names = ", ".join(file.resolve().name for file in files[:3]) + " and more" * (
            len(files) > 3
        )
        result.report(report, title=names if symbol is None else f"{symbol} in {names}")
    if save:
        result.refit(rolling).save(save)
    if trades or equity:
        result.to_csv(trades, equity)
    if as_json:
        output.print_json(_as_json(result))
    else:
        print(result)
    for path in filter(None, (report, save, trades, equity)):
        output.note(f"Wrote {path}")
    if require and result.verdict != require:
        raise typer.Exit(_UNMET)


def _load_pair(files: list[Path], symbols: str | None, ratio: float | None, reading: Any) -> Any:
    """`symbols` picks the two legs, as in "EWA,EWC", from files that hold more."""
    panel = prices.load_panel(files, **reading)
    names = {str(name).casefold(): name for name in panel}
    wanted = list(names) if symbols is None else symbols.casefold().replace(" ", "").split(",")
    if len(wanted) != 2 or not names.keys() >= set(wanted):
        from dynaq.market.bars import listed

        raise ValueError(f"a pair is two of {listed(panel)}; name them as in --symbol A,B")
    first, second = (names[name] for name in wanted)
    return dq.Pair(panel[first], panel[second], ratio, names=(first, second))


def _as_json(result: "WalkForward") -> dict[str, Any]:
    evidence = result.evidence()
    return {
        "verdict": result.verdict,
        "summary": " ".join([evidence.headline, *evidence.remarks]),
        "p_value": result.p_value,
        "stats": result.stats,
        "buy_and_hold": result.buy_and_hold.stats,
        "benchmark": result.benchmark.stats,
        "one_bar_later": result.one_bar_later.stats,
        "sharpe_interval": result.sharpe_interval,
        "break_even_bps": result.break_even_bps,
        "ruined_at": result.ruined_at,
        "folds": result.folds.to_dict("records"),
        "influence": result.strategy.influence(),
        "yearly_returns": result.yearly_returns,
        "by_symbol": None if result.panel.symbols is None else result.by_symbol.to_dict("index"),
    }
