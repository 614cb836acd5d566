"""The fold loop: learn on the past, trade the next window, and repeat."""

import math
from collections.abc import Iterable, Iterator, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from dynaq._checks import Floats, Integer, whole_number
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
    orders: Floats  # those positions, sized
    train_seconds: float
    query_seconds: float


def windows(
    n_bars: int, train: Integer | None = None, test: Integer | None = None, rolling: bool = False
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
    """Positions, and what sizing has measured, carry over from each window to the next."""
    folds: list[Fold] = []
    held, sizer = np.zeros(seen.panel.n_symbols), seen.sizer()
    with progress_bar("Walking forward", len(plan), progress) as report:
        for window, past, coming in split(seen, plan):
            start = perf_counter()
            fitted = strategy.fitted_to(past)
            trained = perf_counter()
            decisions = fitted.decide(coming, held)
            seconds = trained - start, perf_counter() - trained
            periods = past.periods_per_year if past.gauges else math.nan  # only risk needs them
            orders = coming.orders(decisions.positions, sizer, periods)
            folds.append(Fold(window, fitted, decisions, orders, *seconds))
            held = decisions.positions[-1]
            report(len(folds))
    return folds


def split(
    seen: Observations, plan: Iterable[Window]
) -> Iterator[tuple[Window, Observations, Observations]]:
    """Each window, with its training bars and its test bars."""
    for window in plan:
        hedged = seen.hedged_on(window.train)
        yield window, hedged[window.train], hedged[window.test]


def accuracy(decisions: Sequence[Decisions], moves: Floats) -> dict[str, float]:
    """Of forecasts, if any were made. The correlation is 0 where either side never varies."""
    made = [each.forecasts for each in decisions if each.forecasts is not None]
    forecasts = np.concatenate(made)[: len(moves)] if made else np.nan
    if not made or not (known := np.isfinite(forecasts + moves)).any():
        return {"rmse": math.nan, "correlation": math.nan}
    expected, moves = np.asarray(forecasts)[known], moves[known]
    varies = np.ptp(expected) > 0 and np.ptp(moves) > 0
    correlation = float(np.corrcoef(expected, moves)[0, 1]) if varies else 0.0
    return {"rmse": math.sqrt(np.square(expected - moves).mean()), "correlation": correlation}
