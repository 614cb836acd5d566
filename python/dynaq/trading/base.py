"""What all strategies share: their terms, their features, and the way from bars to targets."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from dynaq._checks import Bools, Floats, real_number, whole_number
from dynaq.market import features as indicators
from dynaq.market.bars import as_bars, priced
from dynaq.market.costs import Costs
from dynaq.market.features import Feature, Input, as_features, feature_values
from dynaq.market.panel import Panel
from dynaq.market.stats import periods_per_year
from dynaq.market.terms import Terms

MAX_POSITIONS = 101
MIN_EXAMPLES = 30
DEFAULT_FEATURES = (
    indicators.momentum(1),
    *(indicators.price_over_ema(span) for span in (5, 20, 60, 250, 1000)),
    indicators.bollinger(20),
    indicators.rsi(14),
    indicators.volatility(20),
)

Model = TypeVar("Model")


@dataclass(frozen=True, eq=False)
class History:
    """Bars as a strategy sees them. Features never look ahead, so a slice knows nothing later."""

    times: pd.DatetimeIndex
    closes: Floats
    fills: Floats
    columns: Sequence[Floats]  # one for each feature; NaN where it is unknown
    terms: Terms
    shadowed: tuple[str, ...] = ()  # feature functions that are named like a different column

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, span: slice) -> "History":
        columns = [column[span] for column in self.columns]
        return replace(
            self,
            times=self.times[span],
            closes=self.closes[span],
            fills=self.fills[span],
            columns=columns,
        )

    @property
    def panel(self) -> Panel:
        return Panel(self.times, self.closes[:, None], self.fills[:, None])

    @cached_property
    def moves(self) -> Floats:
        """What a target of 1 on each bar gains before costs, as far as these bars show it."""
        return self.terms.moves(self.fills)

    @cached_property
    def usable(self) -> Bools:
        """For each of `moves`, whether all features were known on the bar that decided it."""
        unknown = np.zeros(len(self.moves), dtype=bool)
        for column in self.columns:
            unknown |= np.isnan(column[: len(unknown)])
        return ~unknown

    @cached_property
    def examples(self) -> tuple[list[Floats], Floats]:
        """The features and the move that followed, on the usable bars."""
        found = np.flatnonzero(self.usable)
        if len(found) < MIN_EXAMPLES:
            raise ValueError(
                f"too few bars to learn from: of {len(self):,} training bars, {len(found)} have "
                f"every feature and a known outcome, and {MIN_EXAMPLES} are needed; "
                "use more bars or shorter features"
            )
        unbroken = found[-1] - found[0] + 1 == len(found)
        rows = slice(found[0], found[-1] + 1) if unbroken else found  # a slice copies nothing
        return [column[rows] for column in self.columns], self.moves[rows]

    def charge(self, held: Floats, wanted: Floats, prices: Floats) -> Floats:
        periods = periods_per_year(self.times) if self.terms.costs.borrow else 1.0
        return self.terms.charge(held, wanted, prices, periods)

    def mean_charges(self, levels: Floats) -> Floats:
        """(held, wanted): the cost of each change of position, at these bars' typical prices."""
        prices = self.fills[:: len(self) // 256 + 1]
        charges = self.charge(levels[:, None, None], levels[:, None], prices)
        return np.asarray(charges.mean(axis=-1))


class BaseStrategy(ABC, Generic[Model]):
    """A subclass learns a model from a History, and decides with it."""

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
        """Learn afresh from `bars`."""
        self._model = self._learn(self.history(bars))
        return self

    def targets(self, bars: "pd.DataFrame | pd.Series[Any]") -> "pd.Series[float]":
        """The position wanted after each bar: 0 until the features are warm."""
        bars = as_bars(bars)
        history = self.history(bars)
        targets = pd.Series(self.decide(history, 0.0), history.times, name="target")
        if len(targets) < len(bars):
            return targets.reindex(bars.index).ffill().fillna(0.0)
        return targets

    def history(self, bars: "pd.DataFrame | pd.Series[Any]") -> History:
        """The bars that have a close, with their features."""
        bars = priced(as_bars(bars))
        panel = Panel.of(bars, self.terms)
        closes, fills = panel.closes[:, 0].copy(), panel.fills[:, 0].copy()
        columns = feature_values(self.features, bars)
        pairs = zip(self.features, columns, strict=True)
        shadowed = tuple(
            f.name for f, values in pairs if isinstance(f, Input) and f.shadows(bars, values)
        )
        return History(panel.times, closes, fills, columns, self.terms, shadowed)

    def fitted_to(self, history: History) -> Self:
        """A copy that has learned from `history`."""
        fitted = copy.copy(self)
        fitted._model = self._learn(history)
        return fitted

    def remarks(self) -> list[str]:
        """What a report should say of what was learned."""
        return []

    @abstractmethod
    def decide(self, history: History, held: float) -> Floats:
        """The target after each bar, for a run that holds `held` before the first."""

    @abstractmethod
    def _learn(self, history: History) -> Model: ...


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
