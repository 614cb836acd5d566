"""ForecastStrategy: predict the coming move, and trade when the forecast pays for its costs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dynaq import _core as core
from dynaq._checks import Floats, one_of, positive_number, require_extra, whole_number
from dynaq._threads import one_thread
from dynaq.control.policy import best_levels
from dynaq.market.bars import as_bars
from dynaq.market.costs import DEFAULT_COSTS, Costs
from dynaq.market.terms import BAND, Fill, Sizing, Terms
from dynaq.trading.base import BaseStrategy, Choices, Decisions, Defaults
from dynaq.trading.observations import Observations
from dynaq.trading.pooled import PooledObservations

_CELLS_AT_ONCE = 1 << 18
_ROWS_AT_ONCE = 1 << 14


class Forecaster(NamedTuple):
    regressor: Any
    periods: float  # the training bars a year, which price the borrowing of one bar


class ForecastStrategy(BaseStrategy[Forecaster]):
    """Holds the position whose forecast gain over the next bar, less its costs, is highest.

    Parameters
    ----------
    regressor : str or a scikit-learn regressor
        A preset is "linear", "polynomial", "knn", "kernel", "tree", "forest", "bagging",
        "boosting" or "ensemble". A regressor of your own is cloned for each fit.
    features, positions, costs, fill, sizing, cash, extra_features, band, session
        As for `Strategy`.
    seed : int
        Fixes each random state of the regressor that is not set.
    k : int, optional
        The neighbours of "knn".
    degree : int, optional
        The degree of "polynomial".
    leaf_size : int, optional
        The fewest bars in a leaf of "tree", "forest", "bagging" or "boosting".
    bandwidth : float, optional
        The width of "kernel", in deviations of the features.

    Examples
    --------
    >>> bars = dq.simulate.useful_feature(strength=0.004)
    >>> dq.walk_forward(dq.ForecastStrategy("linear", ["x1"]), bars).verdict
    'edge'
    """

    def __init__(
        self,
        regressor: Any = "linear",
        features: Any = None,
        positions: Iterable[float] | None = None,
        costs: Costs = DEFAULT_COSTS,
        fill: Fill = "next",
        sizing: Sizing | None = None,
        cash: float = 100_000,
        seed: int = 0,
        *,
        k: int | None = None,
        degree: int | None = None,
        leaf_size: int | None = None,
        bandwidth: float | None = None,
        extra_features: Any = None,
        band: float = BAND,
        session: tuple[str, str] | None = None,
    ) -> None:
        require_extra("sklearn", "ml")
        terms = Terms(costs, fill, "fraction", cash, band, session)  # type: ignore[arg-type]
        super().__init__(Choices(features, extra_features, positions, sizing), terms, seed)
        self.regressor = regressor
        self.knobs = _checked_knobs(
            regressor, k=k, degree=degree, leaf_size=leaf_size, bandwidth=bandwidth
        )

    def _defaults(self, pooled: bool) -> Defaults:
        """The best gain over one bar is always at an extreme, so finer positions are of no use."""
        return Defaults(super()._defaults(pooled).features)

    def forecasts(self, bars: Any) -> Any:
        """The move that is expected from each bar's fill to the next.

        Parameters
        ----------
        bars : DataFrame, Series, dict or Pair
            Any bars with the strategy's features.

        Returns
        -------
        Series or DataFrame
            Returns, or under unit sizing changes of price; NaN until the features are warm.
        """
        seen = self.observe(bars)
        forecasts = self._predict(seen)
        if isinstance(seen, PooledObservations):
            forecasts *= seen.risk.deviations
        known = seen.panel.labelled(forecasts, "forecast")
        return (
            known.reindex(as_bars(bars).index)
            if isinstance(bars, pd.Series | pd.DataFrame) and known.ndim == 1
            else known
        )

    def _predict(self, seen: Observations) -> Floats:
        columns = [column.ravel() for column in seen.columns]
        unknown = np.isnan(seen.panel.closes) | seen.closed
        known = np.flatnonzero(~(unknown.ravel() | np.isnan(columns).any(axis=0)))
        forecasts = np.full(unknown.size, np.nan)
        for start in range(0, len(known), _ROWS_AT_ONCE):
            rows = known[start : start + _ROWS_AT_ONCE]
            inputs = np.column_stack([column[rows] for column in columns]).astype(float)
            with one_thread():
                forecasts[rows] = np.ravel(self.model.regressor.predict(inputs))
        return forecasts.reshape(unknown.shape)

    def decide(self, seen: Observations, held: Floats) -> Decisions:
        """A tie or a missing forecast keeps the position."""
        levels, forecasts = self.levels, self._predict(seen)
        taken = np.empty(forecasts.shape, dtype=np.int32)
        places = np.abs(levels - held[:, None]).argmin(axis=1).astype(np.int32)
        size = _CELLS_AT_ONCE // (len(levels) ** 2 * len(held)) + 1
        for start in range(0, len(taken), size):
            part = slice(start, start + size)
            actions = self._best_actions(seen[part], forecasts[part])
            cases = np.arange(len(actions), dtype=np.int32).reshape(-1, len(held))
            taken[part] = core.control.follow(actions[None], cases, places, len(cases))
            places = taken[part][-1]
        return Decisions(levels[taken], forecasts)

    def _best_actions(self, seen: Observations, forecasts: Floats) -> Any:
        """By (case, position held): the position to take. Each symbol on each bar is a case."""
        levels, expected = self.levels, forecasts.reshape(-1, 1, 1)
        charges = seen.charges(levels, slice(None), self.model.periods)
        gains = expected * levels - charges.reshape(len(levels), len(levels), -1).transpose(2, 0, 1)
        gains[:, :, ~np.isin(levels, self.positions)] = -np.inf
        actions = best_levels(gains, np.isfinite(forecasts).ravel())
        actions[seen.closed.ravel()] = levels.searchsorted(0.0)
        return actions

    def _learn(self, seen: Observations) -> Forecaster:
        from sklearn.base import clone

        from dynaq.finance.regressors import PRESETS

        usable = seen.usable  # bar by bar, so that the latest examples come last
        columns, moves = [c[: len(usable)][usable] for c in seen.columns], seen.moves[usable]
        if isinstance(self.regressor, str):
            make, _, most_bars = PRESETS[self.regressor]
            latest = slice(-(most_bars or len(moves)), None)
            columns, moves = [column[latest] for column in columns], moves[latest]
            regressor = make(len(moves), len(columns), **self.knobs)
        else:
            regressor = clone(self.regressor, safe=False)
        _seed(regressor, self.seed)
        with one_thread():
            regressor.fit(np.column_stack(columns).astype(float), moves)
        return Forecaster(regressor, seen.periods_per_year)

    def __repr__(self) -> str:
        fitted = "not fitted" if self._model is None else "fitted"
        return f"<ForecastStrategy: {self.regressor!r}, {len(self.features)} features, {fitted}>"


def _checked_knobs(regressor: Any, **knobs: Any) -> dict[str, float]:
    from dynaq.finance.regressors import PRESETS

    if isinstance(regressor, str):
        allowed = PRESETS[one_of("regressor", regressor, PRESETS)].knob
    elif hasattr(regressor, "predict") and not isinstance(regressor, type):
        allowed = None
    else:
        raise TypeError(
            f"regressor must be a preset's name or a regressor such as Ridge(), not {regressor!r}"
        )
    given = {name: value for name, value in knobs.items() if value is not None}
    for name, value in given.items():
        if name != allowed:
            takers = [preset for preset in PRESETS if PRESETS[preset].knob == name]
            raise ValueError(f"{name} is for {', '.join(takers)}, not for {regressor!r}")
        whole = name != "bandwidth"
        given[name] = whole_number(name, value, 1, 10**9) if whole else positive_number(name, value)
    return given


def _seed(part: Any, seed: int) -> None:
    """Fix each random state that is not set, however deep: also in splitters and in grids."""
    if isinstance(part, type):
        return
    if hasattr(part, "get_params"):
        settings = part.get_params(deep=False)
        if settings.get("random_state", 0) is None:
            part.set_params(random_state=seed % 2**32)
        part = settings
    elif getattr(part, "random_state", 0) is None:
        part.random_state = seed % 2**32
    if isinstance(part, dict | list | tuple):
        for inner in part.values() if isinstance(part, dict) else part:
            _seed(inner, seed)
