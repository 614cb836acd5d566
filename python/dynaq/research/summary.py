"""A backtest's figures, put into sentences and tables."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dynaq.market.accounts import Accounts
from dynaq.market.bars import stamp
from dynaq.market.sizing import Risk
from dynaq.market.terms import Terms
from dynaq.report.evidence import Table, figures_table, money, percent, ratio

_CHARGES = {
    "bps": "{:g} bps",
    "per_order": "{:g} an order",
    "per_unit": "{:g} a unit",
    "impact": "{:g} per unit squared",
    "spread": "half a spread of {:g}",
    "borrow": "{:.2%} a year to borrow",
    "financing": "{:.2%} a year on borrowed cash",
}
_SYMBOLS_SHOWN = 10
_CASH_ROUNDING = 1.05  # costs and drift alone can take a full position a little past equity


def remarks(result: Accounts) -> list[str]:
    times, n_symbols = result.equity.index, result.panel.n_symbols
    size = f"{n_symbols:,} symbols and " * (n_symbols > 1) + f"{len(times):,} bars"
    span = f"Tested on {size} from {stamp(times[0])} to {stamp(times[-1])}"
    return [*_plain_facts(result), f"{span}, {describe_terms(result.terms)}.", *_unpaid(result)]


def describe_terms(terms: Terms) -> str:
    charges = [_charge(name, rate) for name in _CHARGES if (rate := getattr(terms.costs, name))]
    if isinstance(risk := terms.sizing, Risk):
        size = f"for {risk.volatility:.1%} volatility within {risk.max_leverage:g}x leverage"
    else:
        size = "in shares of equity" if terms.fractional else "in units"
    return (
        f"filling {'on the next bar' if terms.lag else 'at the deciding close'}, "
        f"{f'holding only from {terms.session}, ' if terms.session else ''}"
        f"sized {size} from {terms.cash:,.10g}, paying {' and '.join(charges) or 'no costs'}"
    )


def _charge(name: str, rate: Any) -> str:
    if isinstance(rate, str):
        return f"half of each bar's {rate!r}"
    if isinstance(rate, dict):
        return f"up to {_CHARGES[name].format(max(rate.values()))}, by symbol"
    return _CHARGES[name].format(rate)


def _unpaid(result: Accounts) -> list[str]:
    """The costs that these positions would have run up, but that were left at zero."""
    costs, net = result.terms.costs, result.exposure["net"]
    unpaid = []
    if not costs.borrow and (result.orders < 0).any():
        unpaid.append("borrow, the fee for selling short")
    if not costs.financing and net.max() > _CASH_ROUNDING:
        unpaid.append(f"financing, though net exposure reached {net.max():.1f}x equity")
    return [f"Not charged: {'; '.join(unpaid)}."] if unpaid else []


def _plain_facts(result: Accounts) -> list[str]:
    facts, targets = [], result.orders
    if result.ruined_at is not None:
        facts.append(f"Ruined: equity fell to zero on {stamp(result.ruined_at)}, ending the run.")
    if result.outgrown_at is not None:
        facts.append(
            f"Equity outgrew floating point on {stamp(result.outgrown_at)}, ending the run; "
            "unit sizing does not compound."
        )
    if result.stats["n_trades"] == 0:
        return ["The policy never trades."]
    held = targets[int(targets.any(axis=1).argmax()) : len(targets) - result.terms.lag]
    if (held == held[0]).all() and np.all(held[0] >= 0):
        facts.append("The policy is just buy-and-hold: it buys once and never changes its mind.")
    elif (held == held[0]).all() and np.all(held[0] <= 0):
        facts.append("The policy only sells short once, and never changes its mind.")
    return facts


def performance(runs: Mapping[str, Accounts]) -> Table:
    columns = {name: run.stats for name, run in runs.items()}
    table = figures_table("After costs", columns)
    total, *rest = table.rows
    profits = (money(run.stats["final_equity"] - run.terms.cash) for run in runs.values())
    trades = (f"{stats['n_trades']:,.0f}" for stats in columns.values())
    return table._replace(rows=[total, ("Profit", *profits), *rest, ("Trades", *trades)])


def checks(result: Accounts, later: Accounts, bps: float) -> Table:
    low, high = result.sharpe_interval
    unusual = "no trades" if math.isnan(bps) else {0: "loses at 0 bps", math.inf: "none"}.get(bps)
    rows = [
        ("Sharpe ratio, 95% interval", f"{ratio(low)} to {ratio(high)}"),
        ("Break-even cost", unusual or f"{bps:,.{1 if bps > 1 else 3}f} bps"),
        ("Sharpe ratio, filled one bar later", ratio(later.stats["sharpe"])),
        ("Total return, filled one bar later", percent(later.stats["total_return"])),
    ]
    return Table("Checks", ("", ""), rows)


def symbols(result: Accounts) -> Table:
    """Those that made or lost the most, and the rest together."""
    table = result.by_symbol.sort_values("profit", key=abs, ascending=False)
    shown, rest = (
        table.head(_SYMBOLS_SHOWN).sort_values("profit", ascending=False),
        table[_SYMBOLS_SHOWN:],
    )
    lines = [*shown.iterrows(), *([(f"{len(rest):,} more", rest.sum())] if len(rest) else [])]
    rows = [
        (
            str(name),
            money(row["profit"]),
            percent(row["share_of_gain"], ""),
            f"{row['n_trades']:,.0f}",
        )
        for name, row in lines
    ]
    return Table("Symbol", ("", "Profit", "Share of the total", "Trades"), rows)
