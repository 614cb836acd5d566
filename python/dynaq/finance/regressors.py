"""The preset regressors. Returns are mostly noise, so each averages over many bars by default."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.ensemble import (
    BaggingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from dynaq._checks import Floats

MAX_TERMS = 2_500
_MOST_NEIGHBOURS = 5_000  # each query visits every bar that is remembered
_MOST_SAMPLED = 10_000  # bars drawn for each tree of a forest
_N_QUANTILES = 64  # each is then about as wide as a leaf
_RIDGE = 100.0  # as if so many more bars had shown that each term says nothing
_TIE = 1e-9  # distances between scaled inputs that are closer than this may differ by rounding
_CELLS_AT_ONCE = 1 << 18


class KernelRegression(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Nadaraya and Watson's: the mean outcome, weighted by a Gaussian of the distance."""

    def __init__(self, bandwidth: float = 1.0) -> None:
        self.bandwidth = bandwidth

    def fit(self, inputs: Floats, outcomes: Floats) -> Self:
        self.inputs_, self.outcomes_ = inputs / self.bandwidth, outcomes
        return self

    def predict(self, inputs: Floats) -> Floats:
        known, means = self.inputs_, []
        halves = np.square(known).sum(axis=1) / 2
        for part in _in_parts(inputs, len(known)):
            weights = part / self.bandwidth @ known.T - halves
            weights -= weights.max(axis=1, keepdims=True)  # far from all bars, the nearest wins
            np.exp(weights, out=weights)
            means.append(weights @ self.outcomes_ / weights.sum(axis=1))
        return np.concatenate(means)


class NearestMean(KNeighborsRegressor):  # type: ignore[misc]
    """scikit-learn's answers, but found by selection, which beats its heap for many neighbours."""

    def fit(self, inputs: Floats, outcomes: Floats) -> Self:
        self.inputs_, self.outcomes_ = inputs, outcomes
        super().fit(inputs, outcomes)
        return self

    def predict(self, inputs: Floats) -> Floats:
        known, k, totals = self.inputs_, self.n_neighbors, []
        halves = np.square(known).sum(axis=1) / 2
        outcomes_and_ones = np.column_stack([self.outcomes_, np.ones(len(known))])
        for part in _in_parts(inputs, len(known)):
            remoteness = part @ known.T
            np.subtract(halves, remoteness, out=remoteness)  # ranks bars as their distance does
            limit = np.partition(remoteness, k - 1, axis=1)[:, [k - 1]] + _TIE
            totals.append(np.less_equal(remoteness, limit, out=remoteness) @ outcomes_and_ones)
        sums, counts = np.concatenate(totals).T
        means: Floats = sums / k
        if (tied := counts != k).any():
            means[tied] = super().predict(inputs[tied])
        return means


class QuantileRanks(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replaces each input by the number of its quantile among the training bars."""

    def fit(self, inputs: Floats, outcomes: Floats) -> Self:
        self.edges_ = [self._edges(np.sort(column)) for column in inputs.T]
        return self

    def transform(self, inputs: Floats) -> Floats:
        return np.column_stack(list(map(np.searchsorted, self.edges_, inputs.T))).astype(float)

    @staticmethod
    def _edges(ascending: Floats) -> Floats:
        """An input with few values keeps them all apart, so that a rare flag is not lost."""
        if len(values := np.unique(ascending)) <= _N_QUANTILES:
            return values
        return ascending[np.arange(1, _N_QUANTILES) * len(ascending) // _N_QUANTILES]


def _in_parts(inputs: Floats, n_known: int) -> list[Floats]:
    return np.array_split(inputs, len(inputs) * n_known // _CELLS_AT_ONCE + 1)


def _linear(n_bars: int, n_features: int) -> Any:
    return make_pipeline(StandardScaler(), LinearRegression())


def _polynomial(n_bars: int, n_features: int, degree: int = 2) -> Any:
    if (n_terms := math.comb(n_features + degree, degree)) > MAX_TERMS:
        raise ValueError(
            f"degree {degree} on {n_features} features makes {n_terms:,} terms, and the limit is "
            f"{MAX_TERMS:,}; use a lower degree or fewer features"
        )
    within_training_range = MinMaxScaler(clip=True)  # beyond it, a polynomial runs wild
    terms = PolynomialFeatures(degree, include_bias=False)
    return make_pipeline(within_training_range, StandardScaler(), terms, Ridge(_RIDGE))


def _knn(n_bars: int, n_features: int, k: int | None = None) -> Any:
    k = k or min(3 * math.isqrt(n_bars), n_bars // 4)
    return make_pipeline(StandardScaler(), NearestMean(min(k, n_bars), algorithm="brute"))


def _kernel(n_bars: int, n_features: int, bandwidth: float | None = None) -> Any:
    bandwidth = bandwidth or 1.5 * n_bars ** (-1 / (n_features + 4))  # Scott's rule, widened
    return make_pipeline(StandardScaler(), KernelRegression(bandwidth))


def _leaf_size(n_bars: int) -> int:
    return min(2 * math.isqrt(n_bars), n_bars // 5)


def _tree(n_bars: int, n_features: int, leaf_size: int | None = None) -> Any:
    return DecisionTreeRegressor(min_samples_leaf=leaf_size or 2 * _leaf_size(n_bars))


def _forest(n_bars: int, n_features: int, leaf_size: int | None = None) -> Any:
    forest = RandomForestRegressor(
        30,
        min_samples_leaf=leaf_size or _leaf_size(min(n_bars, _MOST_SAMPLED)) // 2,
        max_features=0.5,
        max_samples=min(n_bars, _MOST_SAMPLED),
    )
    return _coarser_if_long(n_bars, forest)


def _bagging(n_bars: int, n_features: int, leaf_size: int | None = None) -> Any:
    n_drawn = min(n_bars, _MOST_SAMPLED)
    tree = DecisionTreeRegressor(min_samples_leaf=leaf_size or _leaf_size(n_drawn) // 2)
    return _coarser_if_long(n_bars, BaggingRegressor(tree, 20, max_samples=n_drawn))


def _coarser_if_long(n_bars: int, trees: Any) -> Any:
    """Trees spend their time sorting, and inputs with few distinct values sort twice as fast."""
    return make_pipeline(QuantileRanks(), trees) if n_bars > _MOST_SAMPLED else trees


def _boosting(n_bars: int, n_features: int, leaf_size: int | None = None) -> Any:
    return HistGradientBoostingRegressor(
        max_iter=30,
        max_depth=3,
        min_samples_leaf=leaf_size or _leaf_size(n_bars),
        max_bins=32,
        early_stopping=False,
    )


def _ensemble(n_bars: int, n_features: int) -> Any:
    members = {"linear": _linear, "forest": _forest, "boosting": _boosting}
    return VotingRegressor([(name, make(n_bars, n_features)) for name, make in members.items()])


class Preset(NamedTuple):
    make: Callable[..., Any]  # from the numbers of training bars and of features
    knob: str | None = None  # the argument that sets how closely it fits
    most_bars: int | None = None  # it learns from the latest so many


PRESETS = {
    "linear": Preset(_linear),
    "polynomial": Preset(_polynomial, "degree"),
    "knn": Preset(_knn, "k", _MOST_NEIGHBOURS),
    "kernel": Preset(_kernel, "bandwidth", _MOST_NEIGHBOURS),
    "tree": Preset(_tree, "leaf_size"),
    "forest": Preset(_forest, "leaf_size"),
    "bagging": Preset(_bagging, "leaf_size"),
    "boosting": Preset(_boosting, "leaf_size"),
    "ensemble": Preset(_ensemble),
}
