"""The fold loop: learn on the past, trade the next window, and repeat."""

import math
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from dynaq._checks import whole_number
from dynaq.report.progress import progress_bar
from dynaq.trading.base import BaseStrategy, Decisions
from dynaq.trading.observations import Observations

MAX_FOLDS = 10_000
_FOLDS, _FEWEST_IN_WINDOW, _YEAR = 8, 20, 250


class Window(NamedTuple):
    train: slice
    test: slice


class Fold(NamedTuple):
    window: Window
    fitted: BaseStrategy[Any]
    decisions: Decisions  # on the test bars
    train_seconds: float
    query_seconds: float


def windows(
    n_bars: int, train: int | None = None, test: int | None = None, rolling: bool = False
) -> list[Window]:
    """By default a third of the bars come first (of a short series, up to half), then 8 windows."""
    if train is None:
        train = max(n_bars // 3, min(_YEAR, n_bars // 2), 1)
    train = whole_number("train", train, 1)
    if n_bars - train < 2:
        raise ValueError(
            f"too few bars: of {n_bars:,}, training takes {train:,} and leaves too few to test on; "
            "use more bars or a smaller train"
        )
    if test is None:
        test = max(-(-(n_bars - train) // _FOLDS), _FEWEST_IN_WINDOW)
    starts = range(train, n_bars, whole_number("test", test, 1))
    if len(starts) > MAX_FOLDS:
        raise ValueError(f"test={test} makes {len(starts):,} windows; the limit is {MAX_FOLDS:,}")
    return [
        Window(
            slice(start - train if rolling else 0, start),
            slice(start, min(start + starts.step, n_bars)),
        )
        for start in starts
    ]


def run_folds(
    strategy: BaseStrategy[Any], seen: Observations, plan: Sequence[Window], progress: bool | None
) -> list[Fold]:
    """Positions carry over from each window to the next."""
    folds: list[Fold] = []
    held = np.zeros(seen.panel.closes.shape[1])
    with progress_bar("Walking forward", len(plan), progress) as report:
        for window in plan:
            start = perf_counter()
            fitted = strategy.fitted_to(seen[window.train])
            trained = perf_counter()
            decisions = fitted.decide(seen[window.test], held)
            folds.append(Fold(window, fitted, decisions, trained - start, perf_counter() - trained))
            held = decisions.positions[-1]
            report(len(folds))
    return folds


def accuracy(decisions: Sequence[Decisions], seen: Observations) -> dict[str, float]:
    """Of forecasts, if any were made. The correlation is 0 where either side never varies."""
    made = [each.forecasts for each in decisions if each.forecasts is not None]
    forecasts = np.concatenate(made)[: len(seen.moves)] if made else np.nan
    known = np.isfinite(forecasts + seen.moves)
    if not known.any():
        return {"rmse": math.nan, "correlation": math.nan}
    expected, moves = np.asarray(forecasts)[known], seen.moves[known]
    varies = np.ptp(expected) > 0 and np.ptp(moves) > 0
    correlation = float(np.corrcoef(expected, moves)[0, 1]) if varies else 0.0
    return {"rmse": math.sqrt(np.square(expected - moves).mean()), "correlation": correlation}
