"""A backtest's figures, put into sentences and tables."""

import math

import numpy as np

from dynaq.market.accounts import Accounts
from dynaq.market.bars import stamp
from dynaq.market.terms import Terms
from dynaq.report.evidence import Evidence, Table, figures_table, money, percent

_CHARGES = {
    "bps": "{:g} bps",
    "per_order": "{:g} an order",
    "per_unit": "{:g} a unit",
    "impact": "{:g} per unit squared",
    "borrow": "{:.2%} a year to borrow",
}


def evidence(result: Accounts, held: Accounts, later: Accounts, break_even: float) -> Evidence:
    times = result.equity.index
    headline = (
        f"After costs, these targets returned {percent(result.stats['total_return'])}, and "
        f"buy-and-hold {percent(held.stats['total_return'])}."
    )
    span = f"Tested on {len(times):,} bars from {stamp(times[0])} to {stamp(times[-1])}"
    remarks = [*_plain_facts(result), f"{span}, {describe_terms(result.terms)}."]
    return Evidence(
        headline, remarks, [_performance(result, held), _checks(result, later, break_even)]
    )


def describe_terms(terms: Terms) -> str:
    amounts = {name: getattr(terms.costs, name) for name in _CHARGES}
    charges = [_CHARGES[name].format(amount) for name, amount in amounts.items() if amount]
    return (
        f"filling {'on the next bar' if terms.lag else 'at the deciding close'}, "
        f"sized in {'shares of equity' if terms.fractional else 'units'} "
        f"from {terms.cash:,.10g}, paying {' and '.join(charges) or 'no costs'}"
    )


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


def _performance(result: Accounts, held: Accounts) -> Table:
    columns = {"Strategy": result.stats, "Buy-and-hold": held.stats}
    table = figures_table("After costs", columns)
    total, *rest = table.rows
    profits = (money(stats["final_equity"] - result.terms.cash) for stats in columns.values())
    trades = (f"{stats['n_trades']:,.0f}" for stats in columns.values())
    return table._replace(rows=[total, ("Profit", *profits), *rest, ("Trades", *trades)])


def _checks(result: Accounts, later: Accounts, bps: float) -> Table:
    low, high = result.sharpe_interval
    unusual = "no trades" if math.isnan(bps) else {0: "loses at 0 bps", math.inf: "none"}.get(bps)
    rows = [
        ("Sharpe ratio, 95% interval", f"{low:.2f} to {high:.2f}"),
        ("Break-even cost", unusual or f"{bps:,.{1 if bps > 1 else 3}f} bps"),
        ("Sharpe ratio, filled one bar later", f"{later.stats['sharpe']:.2f}"),
        ("Total return, filled one bar later", percent(later.stats["total_return"])),
    ]
    return Table("Checks", ("", ""), rows)
