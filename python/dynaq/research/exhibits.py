"""Accounts as figures and files. Matplotlib loads only when something is drawn."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dynaq._files import FilePath, check_destinations, replacing
from dynaq.market.accounts import Accounts
from dynaq.market.stats import drawdown_of
from dynaq.report.evidence import Evidence
from dynaq.report.spreadsheet import write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def equity(runs: Mapping[str, Accounts]) -> "Figure":
    from dynaq.report.curves import equity_figure

    first = next(iter(runs.values()))
    curves = {name: np.asarray(run.equity) for name, run in runs.items()}
    drawdowns = {name: drawdown_of(curve, first.terms.cash) for name, curve in curves.items()}
    return equity_figure(first.panel.clock, curves, drawdowns)


def positions(run: Accounts) -> "Figure":
    from dynaq.report.curves import positions_figure

    names = ["close"] if run.panel.symbols is None else list(run.panel.symbols)
    return positions_figure(run.panel.clock, names, run.panel.closes, run.orders)


def exposure(run: Accounts) -> "Figure":
    from dynaq.report.book import exposure_figure

    return exposure_figure(run.panel.clock, *run.exposure[["net", "leverage"]].to_numpy().T)


def symbols(run: Accounts) -> "Figure":
    from dynaq.report.book import symbols_figure

    return symbols_figure(run.by_symbol["profit"])


def years(runs: Mapping[str, Accounts]) -> "Figure":
    from dynaq.report.book import years_figure

    return years_figure(pd.DataFrame({name: run.yearly_returns for name, run in runs.items()}))


def write_tables(
    run: Accounts, held: Accounts, trades: FilePath | None, equity: FilePath | None
) -> None:
    if trades is None and equity is None:
        raise ValueError("give to_csv a path for trades, for equity or for both")
    check_destinations([trades, equity])
    if trades is not None:
        write_csv(run.trades, trades)
    if equity is not None:
        curves = pd.DataFrame({"equity": run.equity, "buy_and_hold": held.equity})
        write_csv(curves.rename_axis("time"), equity, index=True)


def write_page(
    path: FilePath, evidence: Evidence, figures: Mapping[str, "Figure"], title: str
) -> None:
    from dynaq.report.page import html

    with replacing(path) as file:
        file.write(html(evidence, figures, title).encode(errors="replace"))
