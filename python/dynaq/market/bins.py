"""Quantile bins, and the market states that they make."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq._checks import Floats

_MOST_SAMPLES = 50_000  # an even spread of so many places an edge to a fraction of a percentile


def quantile_edges(values: Floats, n_bins: int) -> Floats:
    """Ascending edges that share `values` evenly among about `n_bins` bins.

    Edges lie between distinct values. A value common enough to fill a bin has one to itself, so
    a rare flag is never merged with its absence.
    """
    ordered = np.sort(values[:: len(values) // _MOST_SAMPLES + 1])
    n = len(ordered)
    quantiles = ordered[np.arange(1, n_bins) * n // n_bins]
    first = np.searchsorted(ordered, quantiles, side="left")
    after = np.searchsorted(ordered, quantiles, side="right")
    cuts = np.union1d(first, after[after - first > n / n_bins])
    cuts = cuts[(cuts > 0) & (cuts < n)]
    return np.unique(ordered[cuts - 1] / 2 + ordered[cuts] / 2)


def market_states(columns: Sequence[Floats], edges: Sequence[Floats]) -> NDArray[np.int32]:
    """Each bar's bins as one number, first feature foremost; -1 where a feature is unknown."""
    states = np.zeros(len(columns[0]), dtype=np.int32)
    for values, feature_edges in zip(columns, edges, strict=True):
        core.runtime.extend(states, feature_edges, values)
    return states


def totals(states: NDArray[np.int32], values: Floats, n_states: int = 0) -> Floats:
    """The sum of `values` in each state, added in a fixed order so that no thread count matters."""
    return np.asarray(np.bincount(states, values, n_states), dtype=float)
