"""`dynaq signal`, `orders` and `monitor`: a saved strategy on the latest prices."""

import datetime as dt
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import dynaq as dq
from dynaq._files import replacing
from dynaq.cli import holdings, output, prices
from dynaq.cli.policy import PolicyFile, verdict_line
from dynaq.cli.strategy import AsJson

if TYPE_CHECKING:
    from dynaq.serving.decision import Decision

State = Annotated[
    Path | None,
    typer.Option(metavar="FILE.json", help="Keep the trader's memory here from run to run."),
]
Confirm = Annotated[
    bool, typer.Option("--confirm", help="Pass the guards, once you have checked the refusal.")
]
_UNITS = "A number; SPY=120,QQQ=-40; or a CSV or JSON file of symbols and units."
_UNHEALTHY = 3  # 1 and 2 are for mistakes


class _Run:
    """A trader that has taken the files' bars."""

    def __init__(
        self, policy: Path, files: list[Path], state: Path | None, confirm: bool, reading: Any
    ) -> None:
        output.check_destinations([state], sources=[policy, *files])
        self.strategy, self._state = dq.load(policy, dq.Strategy), state
        market, snapshot = _load_market(self.strategy, files, **reading), None
        if state and state.exists():
            try:
                snapshot = json.loads(state.read_bytes())
            except ValueError as error:
                raise ValueError(f"{state} is not a snapshot ({error})") from None
        self.trader = self.strategy.trader(market, snapshot, resume=True, confirm=confirm)

    @property
    def when(self) -> str:
        return str(self.trader.time and self.trader.time.replace(tzinfo=None)).removesuffix(
            " 00:00:00"
        )

    def finish(self, as_json: bool, **figures: Any) -> None:
        """Keep the state, and print `figures` if JSON is wanted."""
        if self._state:
            with replacing(self._state) as file:
                file.write(json.dumps(self.trader.snapshot()).encode())
        if as_json:
            tested = {"verdict": self.strategy.verdict, "summary": verdict_line(self.strategy)}
            output.print_json({"time": self.trader.time, **tested, **figures})


def _load_market(
    strategy: "dq.Strategy", files: list[Path], symbol: str | None, **reading: Any
) -> Any:
    names = strategy.training.symbols
    if len(names) < 2 and len(files) == 1 and not files[0].is_dir():
        return prices.load_bars(files[0], symbol, **reading)
    panel = prices.load_panel(files, symbol, **reading)
    if strategy.hedge is None:
        return panel
    if panel.keys() >= set(names):
        return {name: panel[name] for name in names}
    # Legs that are named after their files go by their order, which the guards then check.
    unnamed = len(panel) == 2 and panel.keys().isdisjoint(names)
    return dict(zip(names, panel.values(), strict=True)) if unnamed else panel


@prices.with_reading_options
def signal(
    policy: PolicyFile,
    files: prices.Files,
    position: Annotated[
        float | None, typer.Option(help="What is really held, if not the previous target.")
    ] = None,
    state: State = None,
    confirm: Confirm = False,
    as_json: AsJson = False,
    symbol: prices.Symbol = None,
    **reading: Any,
) -> None:
    """Give the position wanted after the last bar, and why."""
    run = _Run(policy, files, state, confirm, {"symbol": symbol, **reading})
    trader = run.trader
    if not confirm:
        trader.require_warm()
    if position is not None:
        trader.reconsider(position, confirm=confirm)
    target, why = trader.target, trader.explain()
    if isinstance(target, dict):
        each = why if isinstance(why, dict) else {"spread": why}
        decisions = {name: _described(decision) for name, decision in each.items()}
        run.finish(as_json, targets=target, warm=trader.warm, decisions=decisions)
    else:
        run.finish(as_json, **_described(why) | {"target": target})
    if as_json:
        return
    if isinstance(target, dict):
        output.say(f"Targets after {run.when}, {_in_what(run.strategy)}.")
    else:
        held = "" if run.strategy.pooled else f", from {why.position:g}"
        output.say(f"Target {target:g} after {run.when}{held}.")
    _print_caveats(run)
    if isinstance(target, dict):
        output.print_table(("Symbol", "Target"), [(str(s), f"{t:.6g}") for s, t in target.items()])
    if not isinstance(why, dict):
        _print_reasons(why)


def _described(decision: "Decision") -> dict[str, Any]:
    return {**asdict(decision), "unseen": decision.unseen}


def _in_what(strategy: "dq.Strategy") -> str:
    return "as shares of equity" if strategy.terms.fractional else "in units"


def _print_caveats(run: _Run) -> None:
    output.say(verdict_line(run.strategy))
    for reason in run.trader.health().reasons:
        output.note(f"Warning: {reason}")


def _print_reasons(decision: "Decision") -> None:
    if not decision.q:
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


@prices.with_reading_options
def orders(
    policy: PolicyFile,
    files: prices.Files,
    equity: Annotated[float, typer.Option(help="Cash plus the value of what is held.")],
    held: Annotated[str, typer.Option("--holdings", metavar="UNITS", help=f"{_UNITS} 0 if flat.")],
    pending: Annotated[str, typer.Option(metavar="UNITS", help="Orders not yet filled.")] = "0",
    lot: Annotated[str, typer.Option(metavar="UNITS", help="0 for no rounding.")] = "1",
    allow: Annotated[
        Literal["long", "short", "reduce"] | None, typer.Option(help="What orders may lead to.")
    ] = None,
    state: State = None,
    confirm: Confirm = False,
    as_json: AsJson = False,
    symbol: prices.Symbol = None,
    **reading: Any,
) -> None:
    """Give the trades, in units, that take what is really held to the targets."""
    given = {"--holdings": held, "--pending": pending, "--lot": lot}
    amounts = [holdings.parse(option, text) for option, text in given.items()]
    run = _Run(policy, files, state, confirm, {"symbol": symbol, **reading})
    trader = run.trader
    if not confirm:
        trader.require_warm()
    if not isinstance(target := trader.target, dict):
        name = symbol or run.strategy.baseline.symbols[0]
        amounts = [holdings.of_one_symbol(name, amount) for amount in amounts]
    elif any(number and not isinstance(number, dict) for number in amounts[:2]):
        raise ValueError("give --holdings and --pending by symbol, as in SPY=120,QQQ=-40")
    else:
        amounts = [
            holdings.of_symbols(option, target, amount) if isinstance(amount, dict) else amount
            for option, amount in zip(given, amounts, strict=True)
        ]
    trades = trader.orders(equity, amounts[0], amounts[1], amounts[2], allowed=allow)
    several = isinstance(target, dict)
    run.finish(as_json, **{"targets" if several else "target": target}, orders=trades)
    if as_json:
        return
    if not trades:
        output.say(f"No orders after {run.when}.")
    elif several:
        output.say(f"Orders in units after {run.when}, with targets {_in_what(run.strategy)}.")
    else:
        side = "Buy" if trades > 0 else "Sell"
        output.say(f"{side} {abs(trades):,} after {run.when}, for a target of {target:g}.")
    _print_caveats(run)
    if trades and several:
        rows = [(str(name), f"{target[name]:.6g}", f"{n:+,}") for name, n in trades.items()]
        output.print_table(("Symbol", "Target", "Order"), rows)


@prices.with_reading_options
def monitor(
    policy: PolicyFile,
    files: prices.Files,
    now: Annotated[
        str | None, typer.Option(metavar="TIME", help="Judge stale prices as of then, not now.")
    ] = None,
    state: State = None,
    confirm: Confirm = False,
    as_json: AsJson = False,
    symbol: prices.Symbol = None,
    **reading: Any,
) -> None:
    """Check for stale prices, a strange market and poor gains. Exit with 3 if there are any."""
    run = _Run(policy, files, state, confirm, {"symbol": symbol, **reading})
    health = run.trader.health(now or dt.datetime.now(dt.UTC))
    run.finish(as_json, ok=health.ok, **asdict(health))
    if not as_json:
        output.say(f"{'Healthy' if health.ok else 'Not healthy'} after {run.when}.")
        for reason in health.reasons:
            output.say(f"- {reason}")
        if health.n_bars:
            output.say(
                f"Sharpe ratio on paper, in {health.n_bars:,} live bars: {health.sharpe:.2f}."
            )
        output.say(verdict_line(run.strategy))
    if not health.ok:
        raise typer.Exit(_UNHEALTHY)
