"""`backtest`: what given targets would have earned."""

from typing import Any

import numpy as np
import pandas as pd

from dynaq._checks import Floats
from dynaq.market.bars import as_bars, as_times, listed, stamp
from dynaq.market.costs import DEFAULT_COSTS, Costs
from dynaq.market.panel import Panel, bars_by_symbol
from dynaq.market.sizing import Risk
from dynaq.market.terms import BAND, Fill, Sizing, Terms
from dynaq.research.result import Result, sized_by_risk
from dynaq.trading.pair import Pair


def backtest(
    bars: Any,
    targets: Any,
    costs: Costs = DEFAULT_COSTS,
    fill: Fill = "next",
    sizing: Sizing = "fraction",
    cash: float = 100_000,
    *,
    band: float = BAND,
    session: tuple[str, str] | None = None,
) -> Result:
    """Trade toward `targets`, and keep the books.

    Parameters
    ----------
    bars : DataFrame, Series, dict or Pair
        One symbol's bars or closes. For several, a dict of those, or a DataFrame of closes.
    targets : Series, array or DataFrame
        The position wanted after each bar. For several symbols, a column for each.
    costs : Costs
        What trading costs.
    fill : {"next", "close"}
        "next" trades at the next bar's open, or at its close where there is no fresh open.
        "close" trades at the close that decided it.
    sizing : {"fraction", "units"} or Risk
        A target is a share of equity, or a number of units. A `Risk` scales it into a share.
    cash : float
        The starting equity.
    band : float
        A share of equity is reset once it strays so far: with 0.25, a 4% target at 3% or 5%.
    session : pair of str, optional
        Nothing is held outside these hours, such as ("09:30", "15:55").

    Returns
    -------
    Result
        Its verdict cannot know how the targets were chosen, and takes them for a first try.

    Examples
    --------
    >>> closes = pd.Series([100.0, 110, 99], pd.bdate_range("2024", periods=3))
    >>> result = dq.backtest(closes, [1, -1, -1], dq.Costs(bps=0), fill="close", cash=100)
    >>> result.equity.round(2).tolist()
    [100.0, 110.0, 121.0]
    """
    terms = Terms(costs, fill, sizing, cash, band, session)  # type: ignore[arg-type]
    if isinstance(targets, pd.DataFrame):
        panel = _panel_of(bars, targets.columns, terms)
    else:
        panel = Panel.of_bars({None: as_bars(bars)}, terms)
    if len(panel.times) and (unpriced := panel.spans[1] == 0).any():
        raise ValueError(f"there is no close{panel.whose(unpriced)} to trade at")
    orders = _checked_targets(targets, panel)
    if isinstance(sizing, Risk):
        orders = sized_by_risk(orders, panel, terms)
    result = Result(panel, orders, terms)
    result.detach_orders()
    return result


def _panel_of(data: Any, symbols: "pd.Index[Any]", terms: Terms) -> Panel:
    """The symbols that have targets, in their order."""
    if symbols.has_duplicates:
        raise ValueError("each symbol must have one column of closes and one of targets")
    is_table = isinstance(data, pd.DataFrame) and data.columns.nlevels == 1
    given = data if is_table else data.legs if isinstance(data, Pair) else bars_by_symbol(data)
    if not is_table and None in given:
        raise TypeError("with a DataFrame of targets, bars must be a panel, with bars by symbol")
    if missing := [symbol for symbol in symbols if symbol not in given]:
        raise ValueError(
            f"there are targets but no closes for {listed(missing)}; bars has "
            f"{listed(given)}. For one symbol, pass the targets as a Series"
        )
    if is_table:
        return Panel.of_closes(data[symbols], terms)
    return Panel.of_bars({symbol: given[symbol] for symbol in symbols}, terms)


def _checked_targets(targets: Any, panel: Panel) -> Floats:
    times, is_pandas = panel.times, isinstance(targets, pd.Series | pd.DataFrame)
    if is_pandas and not as_times(targets.index).equals(times):
        raise ValueError(
            "targets must have the same times as bars; "
            "targets.reindex(bars.index).ffill().fillna(0) fills the gaps"
        )
    try:
        wanted = np.asarray(targets.to_numpy(float) if is_pandas else targets, float, order="C")
    except (TypeError, ValueError):
        raise ValueError("targets must be numbers") from None
    if wanted.shape != (panel.closes.shape if panel.symbols is not None else (len(times),)):
        raise ValueError(f"{len(times):,} bars need one target each, not the shape {wanted.shape}")
    if not np.isfinite(wanted).all():
        bar = np.argwhere(~np.isfinite(wanted))[0][0]
        raise ValueError(
            f"the target on {stamp(times[bar])} is NaN or infinite; "
            "targets.ffill().fillna(0) keeps the last position through gaps"
        )
    return wanted.reshape(panel.closes.shape)
