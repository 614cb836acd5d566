"""What all strategies share: their terms, their features, and the way from bars to targets."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import islice
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from dynaq._checks import Floats, real_number, whole_number
from dynaq.market import features as indicators
from dynaq.market.bars import as_bars, priced
from dynaq.market.costs import Costs
from dynaq.market.features import Feature, Input, as_features, feature_values
from dynaq.market.panel import Panel
from dynaq.market.terms import Terms
from dynaq.trading.observations import Observations

MAX_POSITIONS = 101
DEFAULT_FEATURES = (
    indicators.momentum(1),
    *(indicators.price_over_ema(span) for span in (5, 20, 60, 250, 1000)),
    indicators.bollinger(20),
    indicators.rsi(14),
    indicators.volatility(20),
)

Model = TypeVar("Model")


class Decisions(NamedTuple):
    """By (bar, symbol)."""

    positions: Floats
    forecasts: Floats | None = None  # of the coming move, from a strategy that makes any


class BaseStrategy(ABC, Generic[Model]):
    """A subclass learns a model from Observations, and decides with it."""

    def __init__(self, features: Any, positions: Iterable[float], terms: Terms, seed: int) -> None:
        self.terms = terms
        self.features: tuple[Feature, ...] = as_features(features, relative=terms.fractional)
        self.positions = _checked_positions(positions)
        self.seed = whole_number("seed", seed)
        self._model: Model | None = None

    @property
    def costs(self) -> Costs:
        return self.terms.costs

    @property
    def fill(self) -> str:
        return self.terms.fill

    @property
    def sizing(self) -> str:
        return self.terms.sizing

    @property
    def cash(self) -> float:
        return self.terms.cash

    @property
    def levels(self) -> Floats:
        """All that can be held: `positions`, and the flat position that every run starts from."""
        return np.union1d(self.positions, [0.0])

    @property
    def model(self) -> Model:
        if self._model is None:
            raise ValueError("this strategy has not learned anything yet: call fit(bars) first")
        return self._model

    def fit(self, bars: "pd.DataFrame | pd.Series[Any]") -> Self:
        """Learn afresh.

        Parameters
        ----------
        bars : DataFrame or Series
            Bars with a close, or the closes alone.

        Returns
        -------
        This strategy. If learning fails, it is left as it was.
        """
        self._model = self._learn(self.observe(bars))
        return self

    def targets(self, bars: "pd.DataFrame | pd.Series[Any]") -> "pd.Series[float]":
        """The position wanted after each bar, from a flat start.

        Parameters
        ----------
        bars : DataFrame or Series
            Any bars with the strategy's features, also ones that it did not learn from.

        Returns
        -------
        A Series on the same times: 0 until the features are warm.
        """
        seen = self.observe(bars)
        positions = self.decide(seen, np.zeros(1)).positions
        targets = pd.Series(positions[:, 0], seen.panel.times, name="target")
        return targets.reindex(as_bars(bars).index).ffill().fillna(0.0)

    def observe(self, bars: "pd.DataFrame | pd.Series[Any]") -> Observations:
        """The bars that have a close, with their features."""
        bars = priced(as_bars(bars))
        panel, columns = Panel.of(bars, self.terms), feature_values(self.features, bars)
        pairs = zip(self.features, columns, strict=True)
        shadowed = tuple(
            f.name for f, values in pairs if isinstance(f, Input) and f.shadows(bars, values)
        )
        return Observations(panel, [column[:, None] for column in columns], self.terms, shadowed)

    def fitted_to(self, seen: Observations) -> Self:
        """A copy that has learned from these bars."""
        fitted = copy.copy(self)
        fitted._model = self._learn(seen)
        return fitted

    def remarks(self) -> list[str]:
        """What a report should say of what was learned."""
        return []

    @abstractmethod
    def decide(self, seen: Observations, held: Floats) -> Decisions:
        """The positions after each bar, for a run that holds `held` before the first."""

    @abstractmethod
    def _learn(self, seen: Observations) -> Model: ...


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
