"""`dynaq execute --quotes`: limit orders, beside a market order and two fixed rules."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynaq.cli import output
from dynaq.cli.execute_savings import print_savings, print_windows, replay_json
from dynaq.cli.prices import parse_columns

if TYPE_CHECKING:
    import pandas as pd

    from dynaq.tasks.limit_orders.replay import LimitReplay
    from dynaq.tasks.limit_orders.rules import FixedRule
    from dynaq.tasks.limit_orders.terms import LimitTerms

_NAMES = {
    "learned": "learned",
    "market": "a market order",
    "submit_and_leave": "submit-and-leave",
    "pegged": "a pegged order",
}


def load(
    quotes: Path,
    trades: Path | None,
    trade_columns: str | None,
    columns: str | None,
    **reading: Any,
) -> tuple["pd.DataFrame", "pd.DataFrame | None"]:
    """Read the quotes and any trades, and say on stderr what was read."""
    from dynaq.market.prices.lobster import lobster_files
    from dynaq.market.prices.quotes import read_quotes, read_trades

    quoted = read_quotes(quotes, columns=parse_columns(columns), **reading)
    output.note(quoted.attrs["summary"])
    if trades is None and not lobster_files(quotes):
        output.note("Without --trades, an order fills only when the other side's quote reaches it.")
        return quoted, None
    traded = read_trades(trades or quotes, columns=parse_columns(trade_columns), **reading)
    output.note(traded.attrs["summary"])
    return quoted, traded


def show(replay: "LimitReplay", as_json: bool = False) -> None:
    terms, variables = replay.policy.terms, replay.policy.variables
    if as_json:
        rules = {name: rule._asdict() for name, rule in replay.rules.items()}
        tuning = {"variables": variables, "rules": rules, "best_rule": replay.best_rule}
        output.print_json({"order": asdict(terms)} | tuning | replay_json(replay))
        return
    output.say(
        f"{terms.side.title()} {terms.shares:,} shares in {terms.seconds:g} seconds, "
        f"deciding {terms.periods:,} times."
    )
    flags = ("tick", "latency", "maker_fee", "taker_fee", "depth")
    output.say(
        "Market: " + " ".join(f"--{n.replace('_', '-')} {getattr(terms, n):g}" for n in flags)
    )
    print_windows(replay)
    output.say()
    rows = [
        [
            _NAMES[str(name)].removeprefix("a ").capitalize(),
            _bps(row["mean"]),
            f"{_bps(row['low'])} to {_bps(row['high'])}",
            _bps(row["deviation"]),
        ]
        for name, row in replay.stats.iterrows()
    ]
    output.print_table(["Basis points", "Mean shortfall", "95% interval", "Deviation"], rows)
    output.say()
    print_savings(replay, _NAMES, _bps, "bps")
    output.say()
    output.say(f"The best fixed rule on the earlier windows was {_NAMES[replay.best_rule]}.")
    for name, rule in replay.rules.items():
        if rule.stop:
            output.say(f"As tuned, {_NAMES[name]} {_manner(rule, terms)}.")
    seen = ["the time", "the shares left", *(f"the {name.replace('_', ' ')}" for name in variables)]
    output.say(f"The policy looks at {', '.join(seen[:-1])} and {seen[-1]}.")
    output.say("A replay cannot know how other traders would have reacted to these orders.")


def _manner(rule: "FixedRule", terms: "LimitTerms") -> str:
    own, ticks = "the bid" if terms.side == "buy" else "the ask", abs(rule.ticks)
    way = "above" if rule.ticks * terms.sign > 0 else "below"
    place = f"{ticks} tick{'s' * (ticks > 1)} {way} {own}" if ticks else f"at {own}"
    seconds = terms.seconds * rule.stop / terms.periods
    return f"rests {place}{' in slices' * rule.sliced}, and crosses after {seconds:g} seconds"


def _bps(amount: float) -> str:
    return f"{amount:.2f}" if abs(amount) >= 0.1 or amount == 0 else f"{amount:.2g}"
