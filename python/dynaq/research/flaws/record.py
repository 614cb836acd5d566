"""One symbol's prices beside what was held of it, and what a check may find in them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dynaq._checks import Floats, Ints

_BLOCK = 50  # bars that share one measure of the usual change
_UPPER_QUARTILE = 1.15  # of the size of a standard normal variable
_LARGEST_SCORE = 4.0
DELAY = 3  # bars, in which bounce and light smoothing have died away


@dataclass(frozen=True, eq=False)
class SymbolRecord:
    """Each array has an entry for each bar with a fill. Training bars come first, holding nothing.

    Changes and moves are returns, or money where prices may pass through zero.
    """

    name: str | None
    rows: Ints  # in the panel
    times: pd.DatetimeIndex
    closes: Floats
    fills: Floats
    volumes: "pd.Series[Any] | None"
    held: Floats  # from each fill to the next, beyond what the verdict's rival holds
    features: Mapping[str, Floats]  # the user's own, as they stood when `held` was decided
    first_tested: int
    lag: int
    cost: float  # of changing the position by 1
    fractional: bool

    def between(self, before: Floats, after: Floats) -> Floats:
        return after / before - 1 if self.fractional else after - before

    @cached_property
    def changes(self) -> Floats:
        """From the close before to each close."""
        return np.append(0.0, self.between(self.closes[:-1], self.closes[1:]))

    @cached_property
    def moves(self) -> Floats:
        """From each fill to the next."""
        return np.append(self.between(self.fills[:-1], self.fills[1:]), 0.0)

    @cached_property
    def gains(self) -> Floats:
        """Before costs."""
        return self.held * self.moves

    @cached_property
    def turnover(self) -> Floats:
        return np.abs(np.diff(self.held, prepend=0.0))

    @cached_property
    def fleeting_gains(self) -> Floats:
        """What would have been lost by filling a few bars later."""
        return self.gains - earlier(self.held, DELAY) * self.moves

    @cached_property
    def deviations(self) -> Floats:
        """Of the changes around each bar, measured so that a few jumps hardly count."""
        sizes = np.abs(self.changes)
        padded = np.pad(sizes, (0, -len(sizes) % _BLOCK), "reflect").reshape(-1, _BLOCK)
        quartiles = np.sort(padded)[:, _BLOCK * 3 // 4] / _UPPER_QUARTILE
        usual = np.where(quartiles > 0, quartiles, np.sqrt(np.square(padded).mean(axis=1)))
        return np.where(usual > 0, usual, np.inf).repeat(_BLOCK)[: len(sizes)]

    @cached_property
    def scores(self) -> Floats:
        """The changes, as `scored` gives them."""
        return self.scored(self.changes)

    def scored(self, changes: Floats) -> Floats:
        """In deviations, clipped and centred, so that no crisis outweighs the other years."""
        scores = (changes / self.deviations).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        return np.asarray(scores - scores.mean())

    def size(self, change: float) -> str:
        """A change of price, in words."""
        return f"{change * 1e4:,.0f} bps" if self.fractional else f"{change:.2g}"


class Flaw(NamedTuple):
    record: SymbolRecord
    gains: Floats  # the part of the record's gains that it accounts for
    cause: str
    evidence: str
    cure: str
    is_its_own: bool = True  # False if the evidence is another record's


def earlier(values: Floats, bars: int) -> Floats:
    """What each bar's value was so many bars before; 0 at first."""
    return np.concatenate([np.zeros(bars), values])[: len(values)]


def correlation(first: Floats, second: Floats) -> float:
    """0 where either never varies."""
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second) / (math.sqrt(first @ first) * math.sqrt(second @ second) or 1.0)
