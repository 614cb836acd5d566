"""`backtest`: what given targets would have earned."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dynaq._checks import Floats
from dynaq.market.bars import as_bars, as_times, listed, private, stamp
from dynaq.market.costs import DEFAULT_COSTS, Costs
from dynaq.market.panel import Panel
from dynaq.market.terms import Terms
from dynaq.research.result import Result


def backtest(
    bars: "pd.DataFrame | pd.Series[Any]",
    targets: "pd.DataFrame | pd.Series[Any] | ArrayLike",
    costs: Costs = DEFAULT_COSTS,
    fill: str = "next",
    sizing: str = "fraction",
    cash: float = 100_000,
) -> Result:
    """Trade toward `targets`, the position wanted after each bar.

    With `fill="next"` a target trades at the next bar's open, or at its close where there is no
    fresh open; with `"close"`, at the close that decided it. With `sizing="fraction"` a target is
    a share of equity; with `"units"`, a number of units. For several symbols, `bars` holds their
    closes and `targets` has the same columns.
    """
    terms = Terms(costs, fill, sizing, cash)
    if isinstance(targets, pd.DataFrame):
        panel = _panel_of_closes(bars, targets.columns, terms)
    else:
        panel = Panel.of(as_bars(bars), terms)
    late = np.flatnonzero(np.isnan(panel.closes[:1]).all(axis=0))
    if len(unpriced := late[np.isnan(panel.closes[:, late]).all(axis=0)]):
        which = "" if panel.symbols is None else f" of {listed(panel.symbols[unpriced])}"
        raise ValueError(f"there is no close{which} to trade at")
    targets = (
        private(targets) if isinstance(targets, pd.Series | pd.DataFrame) else copy.copy(targets)
    )
    panel = replace(panel, viewed=(panel.viewed, targets))
    return Result(panel, _checked_targets(targets, panel), terms)


def _panel_of_closes(closes: Any, symbols: "pd.Index[Any]", terms: Terms) -> Panel:
    if not isinstance(closes, pd.DataFrame):
        raise TypeError("with a DataFrame of targets, bars must be a DataFrame of closes")
    if symbols.has_duplicates or closes.columns.has_duplicates:
        raise ValueError("each symbol must have one column of closes and one of targets")
    if missing := [symbol for symbol in symbols if symbol not in closes.columns]:
        raise ValueError(
            f"there are targets but no closes for {listed(missing)}; bars has "
            f"{listed(closes.columns)}. For one symbol, pass the targets as a Series"
        )
    closes = private(closes[symbols])
    times, prices = as_times(closes.index), _floats(closes, "closes")
    if np.isinf(prices).any():
        raise ValueError("a close is infinite: correct it, or make it NaN")
    terms.check_prices(prices, times)
    return Panel(times, prices, prices, symbols, closes)


def _checked_targets(targets: Any, panel: Panel) -> Floats:
    times = panel.times
    if isinstance(targets, pd.Series | pd.DataFrame) and not as_times(targets.index).equals(times):
        raise ValueError(
            "targets must have the same times as bars; "
            "targets.reindex(bars.index).ffill().fillna(0) fills the gaps"
        )
    wanted = _floats(targets, "targets")
    if wanted.shape != (panel.closes.shape if panel.symbols is not None else (len(times),)):
        raise ValueError(f"{len(times):,} bars need one target each, not the shape {wanted.shape}")
    if not np.isfinite(wanted).all():
        bar = np.argwhere(~np.isfinite(wanted))[0][0]
        raise ValueError(
            f"the target on {stamp(times[bar])} is NaN or infinite; "
            "targets.ffill().fillna(0) keeps the last position through gaps"
        )
    return wanted.reshape(panel.closes.shape)


def _floats(values: Any, name: str) -> Floats:
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.to_numpy(float)
        return np.asarray(values, dtype=float, order="C")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numbers") from None
