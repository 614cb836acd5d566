"""From a user's bars, panel or pair to what a strategy sees of it."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dynaq._checks import Floats
from dynaq._pandas import pd
from dynaq.market.bars import is_panel, listed, priced
from dynaq.market.feature_kinds import Across, Feature, Indicator, Input
from dynaq.market.features import feature_values
from dynaq.market.gauges import WARMUP
from dynaq.market.joining import Joiner
from dynaq.market.panel import Panel, bars_by_symbol
from dynaq.market.scores import Scorer, inputs_of, score_names
from dynaq.market.terms import Terms
from dynaq.trading.observations import Observations
from dynaq.trading.pair import Hedge, Pair, SpreadObservations
from dynaq.trading.pooled import PooledObservations

_SYMBOLS_CHECKED = 3  # a function that looks ahead does so on any symbol, and the check is slow


def observe(data: Any, features: Sequence[Feature], terms: Terms, pooled: bool) -> Observations:
    """With `pooled`, features become scores. One asset's bars that have no close are left out."""
    if not (pooled and is_panel(data)):
        _refuse_across(features)
    panel, values, shadowed = aligned(data, inputs_of(features) if pooled else features, terms)
    if panel.n_symbols > 1:
        _check_symbols(panel)
    in_session = terms.session.may_hold(panel.clock, terms.lag) if terms.session else None
    if pooled:
        _check_ratios(panel, features)
        symbols = [None] if panel.symbols is None else list(panel.symbols)
        scorer = Scorer(features, symbols, terms.fractional)
        gauges, scores = scorer.run(panel.days, panel.closes, panel.turnover_costs(terms), values)
        names = score_names(features)
        return PooledObservations(
            panel, terms, names, scores, gauges, in_session, shadowed, inputs=values
        )
    is_plain = panel.n_symbols == 1 and isinstance(terms.sizing, str)
    risk = None if is_plain else panel.gauges(terms)
    return Observations(
        panel, terms, list(values), list(values.values()), risk, in_session, shadowed
    )


def aligned(
    data: Any, needed: Sequence[Any], terms: Terms
) -> tuple[Panel, dict[str, Floats], tuple[str, ...]]:
    """The prices on one clock, and what `_values` gives for the `needed` features."""
    if is_panel(data) and not needed:
        by_symbol, panel = {}, Panel.of(data, terms)
    else:
        by_symbol = {symbol: priced(bars) for symbol, bars in bars_by_symbol(data).items()}
        panel = Panel.of_bars(by_symbol, terms)
    return panel, *_values(needed, by_symbol, panel.times)


def spread_values(
    first: pd.DataFrame, spread: Panel, features: Sequence[Feature]
) -> tuple[dict[str, Floats], tuple[str, ...]]:
    """A feature function sees the first leg's other columns, with the spread as its close."""
    first = first.drop(columns=["open", "high", "low"], errors="ignore")
    bars: dict[Hashable, pd.DataFrame] = {None: first.assign(close=spread.closes[:, 0])}
    return _values(inputs_of(features), bars, spread.times)


def observe_pair(
    pair: Pair,
    features: Sequence[Feature],
    terms: Terms,
    worth: float | None,
    hedge: Hedge | None,
    train: slice = slice(None),
) -> SpreadObservations:
    """Without a `hedge`, one is fitted to the bars in `train`."""
    legs = Panel.of_bars(pair.legs, terms)
    hedge = hedge or Hedge.fitted(legs.closes[train], pair.hedge_ratio, worth)
    spread = hedge.spread(legs)
    _refuse_across(features)
    _check_ratios(spread, features)
    values, shadowed = spread_values(next(iter(pair.legs.values())), spread, features)
    costs = hedge.charge(legs, terms, 0.0, 1.0, np.inf, slice(None))
    gauges, scores = Scorer(features, [None], False).run(spread.days, spread.closes, costs, values)
    return SpreadObservations(
        spread,
        replace(terms, sizing="units"),
        score_names(features),
        scores,
        gauges,
        terms.session.may_hold(legs.clock, terms.lag) if terms.session else None,
        shadowed,
        inputs=values,
        legs=legs,
        hedge=hedge,
        ledger_terms=terms,
        observe=partial(observe_pair, pair, features, terms, worth, None),
    )


def _values(
    features: Sequence[Any], by_symbol: Mapping[Hashable, pd.DataFrame], times: pd.DatetimeIndex
) -> tuple[dict[str, Floats], tuple[str, ...]]:
    """Each feature by (bar, symbol), and the names of those that a column would stand in for."""
    if not features:
        return {}, ()
    longest = sorted(by_symbol, key=lambda symbol: -len(by_symbol[symbol]))[:_SYMBOLS_CHECKED]
    rows, shadowed = [], set()
    for symbol, bars in by_symbol.items():
        try:
            if symbol not in longest:
                rows.append([feature.values(bars) for feature in features])
                continue
            rows.append(feature_values(features, bars))
        except ValueError as error:
            raise error if symbol is None else ValueError(f"{symbol}: {error}") from error.__cause__
        pairs = zip(features, rows[-1], strict=True)
        shadowed |= {
            f.name for f, values in pairs if isinstance(f, Input) and f.shadows(bars, values)
        }
    join, joined = Joiner(by_symbol, times), {}
    for feature, columns in zip(features, zip(*rows, strict=True), strict=True):
        lacking = [
            s for s, c in zip(by_symbol, columns, strict=True) if len(c) and np.isnan(c).all()
        ]
        if lacking and len(by_symbol) > 1:
            warnings.warn(
                f"{listed(lacking)} had no value of {feature.name!r}, and so are never held",
                stacklevel=2,
            )
        joined[feature.name] = join(list(columns), copy=isinstance(feature, Input))
    return joined, tuple(sorted(shadowed))


def _refuse_across(features: Sequence[Feature]) -> None:
    if across := [feature.name for feature in features if isinstance(feature, Across)]:
        raise ValueError(f"{listed(across)} compares symbols, so it needs a panel of several")


def _check_symbols(panel: Panel) -> None:
    panel.check_overlap()
    closes = panel.closes
    few = np.count_nonzero(~np.isnan(closes), axis=0) <= WARMUP
    frozen = np.fmin.reduce(closes, initial=np.inf) == np.fmax.reduce(closes, initial=-np.inf)
    reasons = {f"are too few to measure their risk, which takes {WARMUP + 1}": few}
    for reason, left_out in (reasons | {"never move": frozen & ~few}).items():
        if left_out.any():
            problem = f"the bars{panel.whose(left_out)} {reason}"
            warnings.warn(f"{problem}; they are left out, with targets of 0", stacklevel=2)


def _check_ratios(panel: Panel, features: Sequence[Feature]) -> None:
    inner = (f.feature if isinstance(f, Across) else f for f in features)
    ratios = [f.name for f in inner if isinstance(f, Indicator) and f.relative]
    if ratios and np.fmin.reduce(panel.closes, axis=None, initial=np.inf) <= 0:
        raise ValueError(
            f"{ratios[0]} is a ratio, which needs prices above zero; use relative=False"
        )
