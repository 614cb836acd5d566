"""What all strategies share: their terms, their features, and the way from bars to targets."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from dynaq._checks import Floats, Integer, MaybeNone, real_number, whole_number
from dynaq._pandas import pd
from dynaq.market import features as indicators
from dynaq.market.bars import as_bars, is_panel
from dynaq.market.costs import Costs
from dynaq.market.feature_kinds import Feature
from dynaq.market.features import as_features
from dynaq.market.sizing import Risk
from dynaq.market.terms import Fill, Sizing, Terms
from dynaq.serving.record import TrackRecord, Verdict
from dynaq.trading.observations import Observations
from dynaq.trading.observing import observe, observe_pair
from dynaq.trading.pair import Hedge, Pair, SpreadObservations
from dynaq.trading.training import Training

MAX_POSITIONS = 101
_AVERAGES = tuple(indicators.price_over_ema(span) for span in (5, 20, 60, 250, 1000))

Model = TypeVar("Model")


class Defaults(NamedTuple):
    features: tuple[Feature, ...]
    positions: tuple[float, ...] = (-1, 0, 1)


ONE_SYMBOL = Defaults(
    (
        indicators.momentum(1),
        *_AVERAGES,
        indicators.bollinger(20),
        indicators.rsi(14),
        indicators.volatility(20),
    )
)
# A pooled forecast is a straight line in each score, and there Bollinger value and RSI only repeat
# the 20-bar average. No score delays the start, so a year's momentum has room. Positions in
# proportion to a forecast have a ninth more Sharpe ratio than three levels can.
POOLED = Defaults(
    (indicators.momentum(1), indicators.momentum(250), *_AVERAGES, indicators.volatility(20)),
    tuple(np.linspace(-1, 1, 9).tolist()),
)


class Decisions(NamedTuple):
    """By (bar, symbol)."""

    positions: Floats
    forecasts: Floats | None = None  # of the coming move, from a strategy that makes any


class Choices(NamedTuple):
    """The arguments whose defaults depend on the market; None where they were left out."""

    features: Any
    extra_features: Any
    positions: Iterable[float] | None
    sizing: Sizing | None


class BaseStrategy(ABC, Generic[Model]):
    """A subclass learns a model from Observations, and decides with it."""

    def __init__(self, choices: Choices, terms: Terms, seed: Integer) -> None:
        self.terms, self.seed = terms, whole_number("seed", seed)
        features, extra, positions, sizing = choices
        self._choices = Choices(
            None if features is None else as_features(features),
            () if extra is None else as_features((), extra=extra, fewest=0),
            None if positions is None else _checked_positions(positions),
            sizing,
        )
        self._settle("fraction" if sizing is None else sizing, pooled=isinstance(sizing, Risk))
        self._model: Model | None = None
        self._training: Training | None = None
        self.hedge: Hedge | None = None
        self.record: TrackRecord | None = None
        """Its walk-forward test, if `WalkForward.refit`, `.strategy` or `.attach` gave it one."""

    def _settle(self, sizing: Sizing, pooled: bool, spread: bool = False) -> None:
        """Fill in what was left out."""
        given, defaults = self._choices, self._defaults(pooled)
        self.terms, self.pooled = replace(self.terms, sizing=sizing), pooled
        relative = self.terms.fractional and not spread
        self.features = as_features(
            given.features or defaults.features, relative, given.extra_features
        )
        self.positions = _checked_positions(given.positions or defaults.positions)

    def _defaults(self, pooled: bool) -> Defaults:
        return POOLED if pooled else ONE_SYMBOL

    @property
    def costs(self) -> Costs:
        """What trading costs."""
        return self.terms.costs

    @property
    def fill(self) -> Fill:
        """When a trade fills: "next" or "close"."""
        return self.terms.fill

    @property
    def sizing(self) -> Sizing:
        """How positions become targets: "fraction", "units" or a `Risk`."""
        return self.terms.sizing

    @property
    def cash(self) -> float:
        """The starting equity."""
        return self.terms.cash

    @property
    def levels(self) -> Floats:
        """All that can be held: `positions`, and the flat position that every run starts from."""
        return np.union1d(self.positions, [0.0])

    @property
    def hedge_ratio(self) -> float | MaybeNone:
        """For a strategy that learned from a `Pair`, the ratio that it trades."""
        return None if self.hedge is None else self.hedge.ratio

    @property
    def model(self) -> Model:
        if self._model is None:
            raise ValueError("this strategy has not learned anything yet: call fit(bars) first")
        return self._model

    @property
    def training(self) -> Training:
        """The symbols, count, spacing, span and fingerprint of the bars that it learned from."""
        if self._training is None:
            raise ValueError("this strategy has not learned anything yet: call fit(bars) first")
        return self._training

    @property
    def verdict(self) -> Verdict | None:
        """That of the walk-forward test in `record`; None if it carries none."""
        return None if self.record is None else self.record.verdict

    def fit(self, bars: Any) -> Self:
        """Learn afresh.

        Parameters
        ----------
        bars : DataFrame, Series, dict or Pair
            One symbol's bars or closes; a panel, which is a dict of those by symbol or a DataFrame
            of closes; or a pair.

        Returns
        -------
        This strategy. If learning fails, it is left as it was.
        """
        strategy = self.suited_to(bars)
        seen = strategy.observe(bars)
        vars(self).update(vars(strategy.fitted_to(seen).signed(seen)))
        return self

    def targets(self, bars: Any) -> Any:
        """What is wanted after each bar, from a flat start.

        Parameters
        ----------
        bars : DataFrame, Series, dict or Pair
            As for `fit`, also of other times and of symbols that it never saw.

        Returns
        -------
        Series or DataFrame
            With a column for each symbol or leg, if there are several. Targets are shares of
            equity, or units, and 0 until the features are warm.
        """
        periods = self.training.periods_per_year
        seen = self.observe(bars)
        positions = self.decide(seen, np.zeros(seen.panel.n_symbols)).positions
        orders = seen.orders(positions, seen.sizer(), periods)
        targets = seen.traded[0].labelled(orders, "target")
        if isinstance(targets, pd.Series) and len(targets) < len(bars):
            return targets.reindex(as_bars(bars).index).ffill().fillna(0.0)
        return targets

    def suited_to(self, bars: Any) -> Self:
        """An unfitted copy, with the defaults that suit these bars."""
        suited, sizing = copy.copy(self), self._choices.sizing
        suited._model = suited._training = suited.hedge = suited.record = None
        if isinstance(bars, Pair):
            suited._settle(sizing or "units", pooled=True, spread=True)
        elif is_panel(bars):
            several = isinstance(sizing, str) and _count_symbols(bars) > 1
            suited._settle(sizing or Risk(), pooled=several or not isinstance(sizing, str))
        else:
            suited._settle(sizing or "fraction", pooled=isinstance(sizing, Risk))
        return suited

    def observe(self, bars: Any) -> Observations:
        """The bars with their features."""
        if self._model is not None and isinstance(bars, Pair) != (self.hedge is not None):
            learned = "a Pair, and can trade only a Pair" if self.hedge else "bars, not from a Pair"
            raise ValueError(f"this strategy learned from {learned}")
        by_default = self._choices.sizing is None
        if isinstance(bars, Pair):
            hedge = self.hedge
            if hedge and bars.hedge_ratio is not None:
                hedge = hedge._replace(ratio=bars.hedge_ratio)
            return observe_pair(bars, self.features, self.terms, self.cash * by_default, hedge)
        terms = replace(self.terms, sizing=Risk()) if by_default and is_panel(bars) else self.terms
        return observe(bars, self.features, terms, self.pooled)

    def fitted_to(self, seen: Observations) -> Self:
        """A copy that has learned from these bars."""
        fitted = copy.copy(self)
        fitted._model = self._learn(seen)
        fitted.hedge = seen.hedge if isinstance(seen, SpreadObservations) else None
        return fitted

    def signed(self, seen: Observations) -> Self:
        """Record the bars that it learned from. That takes time, so inner windows go without."""
        self._training, self.record = Training.of(seen), None
        return self

    def recipe(self) -> dict[str, Any]:
        """All that a test of it would depend on, besides the bars."""
        chosen = "features", "positions", "terms", "seed", "pooled"
        return {"kind": type(self)} | {name: getattr(self, name) for name in chosen}

    def influence(self) -> pd.Series[float]:
        """How much each feature that has a say counts, as shares that add up to 1."""
        return pd.Series(dtype=float, name="influence")

    def remarks(self) -> list[str]:
        """What a report should say of what was learned."""
        return []

    @abstractmethod
    def decide(self, seen: Observations, held: Floats) -> Decisions:
        """The positions after each bar, for a run that holds `held` before the first."""

    @abstractmethod
    def _learn(self, seen: Observations) -> Model: ...


def _count_symbols(panel: Any) -> int:
    return panel.shape[1] if isinstance(panel, pd.DataFrame) else len(panel)


def _checked_positions(positions: Iterable[float]) -> tuple[float, ...]:
    if isinstance(positions, str) or not isinstance(positions, Iterable):
        raise TypeError(f"positions must be numbers, such as (-1, 0, 1), not {positions!r}")
    given = list(islice(positions, MAX_POSITIONS + 1))
    if len(given) > MAX_POSITIONS:
        raise ValueError(f"a strategy can have at most {MAX_POSITIONS} positions")
    levels = sorted({real_number("a position", position, -1e15, 1e15) + 0.0 for position in given})
    if len(levels) < 2:
        raise ValueError(f"positions must offer a choice, such as (0, 1), not {tuple(levels)}")
    return tuple(levels)
