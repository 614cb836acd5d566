"""Which variables make the market states, and averages by state that chase no noise."""

from typing import Any

import numpy as np
from scipy.special import chdtri

from dynaq._checks import Floats, Indices
from dynaq.market.bins import Grid, quantile_edges, totals
from dynaq.tasks.limit_orders.placements import VARIABLES, Snapshot

_BINS = {"spread": 4, "imbalance": 7, "signed_volume": 3}
_FEWEST_IN_A_BIN = 30
_FALSE_ALARMS = 0.001  # how often a variable that foretells nothing passes a test


def admitted(seen: Snapshot, moves: Floats, joined: Floats) -> Grid:
    """The bins of the variables that earn a place, each judged on what the earlier ones leave.

    The spread is what crossing costs, so it counts wherever it varies. Imbalance must foretell the
    `moves` of the mid price, or the share of an order that fills once it has `joined` the bid.
    Signed volume, which a host must work out, must foretell the moves.
    """
    outcomes = {"spread": [], "imbalance": [moves, joined], "signed_volume": [moves]}
    edges, states = {}, np.zeros(len(moves), np.int32)
    for name, values in zip(VARIABLES, seen.variables(), strict=True):
        cuts = _well_filled(quantile_edges(values, _BINS[name]), values)
        bins = Grid({name: cuts}).states([values])
        surprises = (each - means(states, each)[states] for each in outcomes[name])
        if name == "spread" or (len(cuts) and any(_differs(bins, each) for each in surprises)):
            edges[name], states = cuts, states * (len(cuts) + 1) + bins
        else:
            edges[name] = np.empty(0)
    return Grid(edges)


def means(states: Indices, values: Floats) -> Floats:
    """The plain mean in each state, or 0 where there is none."""
    return totals(states, values) / np.maximum(np.bincount(states), 1)


def ratios(sums: Floats, weights: Any) -> Floats:
    """Each state's mean from its `sums` and `weights`. One that is hardly seen is like the rest."""
    overall = sums.sum() / weights.sum() if weights.any() else 0.0
    prior = np.maximum(1 - weights, 0)
    return np.asarray((sums + prior * overall) / (weights + prior))


def smoothed(grid: Grid, sums: Floats, weights: Any, variance: float) -> Floats:
    """Each state's mean, as the overall mean, each variable's effect and what is left over.

    Each of those parts is shrunk by the share of it that noise of this `variance` would explain
    (James and Stein), so the estimate is simple on little data and exact on much.
    """
    if not weights.any():
        return np.zeros(grid.n_states)
    estimate = np.full(grid.n_states, sums.sum() / weights.sum())
    bins = np.indices(grid.shape, np.int32).reshape(-1, grid.n_states)
    for groups in (*bins, np.arange(grid.n_states, dtype=np.int32)):
        mass = totals(groups, weights)
        effects = totals(groups, sums - weights * estimate) / np.where(mass > 0, mass, 1)
        explained, noise = (mass * effects**2).sum(), (np.count_nonzero(mass) - 1) * variance
        if explained > noise:
            between = (explained - noise) / mass.sum()
            trust = between * mass / np.maximum(between * mass + variance, np.finfo(float).tiny)
            estimate += (trust * effects)[groups]
    return estimate


def smoothed_means(grid: Grid, states: Indices, values: Floats) -> Floats:
    """The `smoothed` mean of `values` in each state."""
    sums, visits = totals(states, values, grid.n_states), np.bincount(states, None, grid.n_states)
    return smoothed(grid, sums, visits, float(np.var(values - ratios(sums, visits)[states])))


def _well_filled(edges: Floats, values: Floats) -> Floats:
    """`edges`, less those that would leave a bin nearly empty."""
    kept, below = [], 0
    for edge in edges:
        count = int(np.count_nonzero(values <= edge))
        if min(count - below, len(values) - count) >= _FEWEST_IN_A_BIN:
            kept.append(edge)
            below = count
    return np.array(kept, float)


def _differs(bins: Indices, surprises: Floats) -> bool:
    """Whether the mean surprise differs between bins, by a test that allows unequal variances."""
    sums, squares = totals(bins, surprises), totals(bins, surprises**2)
    statistic = (sums**2 / np.maximum(squares, 1e-12)).sum()
    return bool(statistic > chdtri(len(sums) - 1, _FALSE_ALARMS))
