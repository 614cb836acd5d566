"""Quantile bins, and the market states that they make."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from dynaq import _core as core
from dynaq._checks import Floats, Indices

_MOST_SAMPLES = 50_000  # an even spread of so many places an edge to a fraction of a percentile


class Grid(NamedTuple):
    """The bins of some features, each combination of which is a market state.

    Attributes
    ----------
    edges : dict of arrays
        Each feature's ascending bin edges, by name. A value on an edge is in the lower bin. A
        feature without edges has one bin, and so no say.
    """

    edges: Mapping[str, Floats]

    @classmethod
    def around(cls, name: str, points: Floats) -> Self:
        """One feature, whose values go to the nearest of ascending `points`."""
        return cls({name: (points[:-1] + points[1:]) / 2})

    @property
    def shape(self) -> tuple[int, ...]:
        """Each feature's number of bins."""
        return tuple(len(edges) + 1 for edges in self.edges.values())

    @property
    def n_states(self) -> int:
        """The number of market states."""
        return math.prod(self.shape)

    @property
    def used(self) -> dict[str, Floats]:
        """The edges of the features that have any."""
        return {name: edges for name, edges in self.edges.items() if len(edges)}

    def states(self, columns: Sequence[Floats]) -> Indices:
        """The market state on each bar of the features' `columns`; -1 where one is unknown."""
        return market_states(columns, list(self.edges.values()))


def quantile_edges(values: Floats, n_bins: int) -> Floats:
    """Ascending edges that share `values` evenly among about `n_bins` bins.

    Edges lie between distinct values. A value common enough to fill a bin has one to itself, so
    a rare flag is never merged with its absence.
    """
    if n_bins == 1:
        return np.empty(0)
    ordered = np.sort(values[:: len(values) // _MOST_SAMPLES + 1])
    n = len(ordered)
    quantiles = ordered[np.arange(1, n_bins) * n // n_bins]
    first = np.searchsorted(ordered, quantiles, side="left")
    after = np.searchsorted(ordered, quantiles, side="right")
    cuts = np.union1d(first, after[after - first > n / n_bins])
    cuts = cuts[(cuts > 0) & (cuts < n)]
    return np.unique(ordered[cuts - 1] / 2 + ordered[cuts] / 2)


def market_states(columns: Sequence[Floats], edges: Sequence[Floats]) -> Indices:
    """Each bar's bins as one number, first feature foremost; -1 where a feature is unknown."""
    states = np.zeros(len(columns[0]), dtype=np.int32)
    for values, feature_edges in zip(columns, edges, strict=True):
        core.runtime.extend(states, feature_edges, np.ascontiguousarray(values, float))
    return states


def totals(states: Indices, values: Floats, n_states: int = 0) -> Floats:
    """The sum of `values` in each state, added in a fixed order so that no thread count matters."""
    return np.asarray(np.bincount(states, values, n_states), dtype=float)
