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
from dynaq.market.stats import periods_per_year
from dynaq.market.terms import Terms
from dynaq.trading.base import DEFAULT_FEATURES, BaseStrategy, Decisions
from dynaq.trading.observations import Observations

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
    features, positions, costs, fill, sizing, cash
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
        positions: Iterable[float] = (-1, 0, 1),
        costs: Costs = DEFAULT_COSTS,
        fill: str = "next",
        sizing: str = "fraction",
        cash: float = 100_000,
        seed: int = 0,
        *,
        k: int | None = None,
        degree: int | None = None,
        leaf_size: int | None = None,
        bandwidth: float | None = None,
    ) -> None:
        require_extra("sklearn", "ml")
        features = DEFAULT_FEATURES if features is None else features
        super().__init__(features, positions, Terms(costs, fill, sizing, cash), seed)
        self.regressor = regressor
        self.knobs = _checked_knobs(
            regressor, k=k, degree=degree, leaf_size=leaf_size, bandwidth=bandwidth
        )

    def forecasts(self, bars: "pd.DataFrame | pd.Series[Any]") -> "pd.Series[float]":
        """The move that is expected from each bar's fill to the next.

        Parameters
        ----------
        bars : DataFrame or Series
            Any bars with the strategy's features.

        Returns
        -------
        A Series on the same times: NaN until the features are warm.
        """
        seen = self.observe(bars)
        known = pd.Series(self._predict(seen), seen.panel.times, name="forecast")
        return known.reindex(as_bars(bars).index)

    def _predict(self, seen: Observations) -> Floats:
        regressor, inputs = self.model.regressor, np.hstack(seen.columns)
        known = np.flatnonzero(~np.isnan(inputs).any(axis=1))
        forecasts = np.full(len(seen), np.nan)
        for start in range(0, len(known), _ROWS_AT_ONCE):
            rows = known[start : start + _ROWS_AT_ONCE]
            with one_thread():
                forecasts[rows] = np.ravel(regressor.predict(inputs[rows]))
        return forecasts

    def decide(self, seen: Observations, held: Floats) -> Decisions:
        """A tie or a missing forecast keeps the position."""
        levels, forecasts, closes = self.levels, self._predict(seen), seen.panel.closes[:, 0]
        taken = np.empty(len(forecasts), dtype=np.int32)
        place, size = int(np.abs(levels - held).argmin()), _CELLS_AT_ONCE // len(levels) ** 2
        for start in range(0, len(taken), size):
            part = slice(start, start + size)
            actions = self._best_actions(forecasts[part], closes[part])
            bars = np.arange(len(actions), dtype=np.int32)
            taken[part] = core.control.follow(actions[None], bars, place, len(bars))
            place = int(taken[part][-1])
        return Decisions(levels[taken, None], forecasts[:, None])

    def _best_actions(self, forecasts: Floats, closes: Floats) -> Any:
        """(bar, position held): the position to take."""
        levels, periods = self.levels, self.model.periods
        charges = self.terms.charge(levels[:, None], levels, closes[:, None, None], periods)
        known = np.isfinite(forecasts)
        gains = np.where(known, forecasts, 0.0)[:, None, None] * levels - charges
        gains[:, :, ~np.isin(levels, self.positions)] = -np.inf
        return best_levels(gains, known)

    def _learn(self, seen: Observations) -> Forecaster:
        from sklearn.base import clone

        from dynaq.finance.regressors import PRESETS

        columns, moves = seen.examples
        if isinstance(self.regressor, str):
            make, _, most_bars = PRESETS[self.regressor]
            latest = slice(-(most_bars or len(moves)), None)
            columns, moves = [column[latest] for column in columns], moves[latest]
            regressor = make(len(moves), len(columns), **self.knobs)
        else:
            regressor = clone(self.regressor, safe=False)
        _seed(regressor, self.seed)
        with one_thread():
            regressor.fit(np.column_stack(columns), moves.copy())
        return Forecaster(regressor, periods_per_year(seen.panel.times))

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


def _seed(regressor: Any, seed: int) -> None:
    """Fix each random state that is not set, however deep in a pipeline."""
    settings = regressor.get_params() if hasattr(regressor, "get_params") else {}
    for name, value in settings.items():
        if name.endswith("random_state") and value is None:
            regressor.set_params(**{name: seed % 2**32})
