"""`compare`: Dyna, textbook Q-learning and the forecasters, on the same folds."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from dynaq._checks import one_of, require_extra
from dynaq.control.trainer import LEARNERS
from dynaq.finance.forecast import ForecastStrategy
from dynaq.report.evidence import Evidence, Table, percent
from dynaq.report.progress import progress_bar
from dynaq.research.folds import Window, accuracy, run_folds, windows
from dynaq.research.result import Result
from dynaq.research.sweep import judge_among
from dynaq.research.walkforward import WalkForward
from dynaq.trading.base import BaseStrategy
from dynaq.trading.observations import Observations
from dynaq.trading.strategy import Strategy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# For each knob: the preset that shows it, and its values from the loosest fit to the closest.
KNOBS = {
    "k": ("knn", (300, 100, 30, 10, 3, 1)),
    "degree": ("polynomial", (1, 2, 3, 4)),
    "leaf_size": ("tree", (300, 100, 30, 10, 3, 1)),
}
_ACCURACY = ("rmse_in", "rmse_out", "correlation_in", "correlation_out")
_COLUMNS = (
    "verdict", "p_value", "adjusted_p_value", *_ACCURACY, "sharpe_in", "sharpe", "total_return",
    "n_trades", "train_seconds", "query_seconds",
)  # fmt: skip


def compare(
    bars: Any,
    models: Iterable[str] | Mapping[str, Any] | None = None,
    train: int | None = None,
    test: int | None = None,
    *,
    rolling: bool = False,
    progress: bool | None = None,
    **shared: Any,
) -> "Comparison":
    """Walk each model forward over the same windows: by default "dyna", "q" and every preset.

    Parameters
    ----------
    bars : DataFrame, Series, dict or Pair
        One symbol's bars, a panel or a pair.
    models : list or dict, optional
        Names of learners and presets. A dict gives names to those and to regressors of your own.
    train, test, rolling, progress
        As for `walk_forward`.
    **shared
        Settings for all models, such as `features`, `costs` and `sizing`.

    Returns
    -------
    Comparison
        Its `table` has a row for each model, whose verdict allows for their number.

    Examples
    --------
    >>> dq.compare(dq.simulate.mean_reverting(), ["dyna", "linear"]).table["verdict"].tolist()
    ['edge', 'edge']
    """
    strategies = {
        name: _strategy(model, shared).suited_to(bars) for name, model in _named(models).items()
    }
    seen = {name: strategy.observe(bars) for name, strategy in strategies.items()}
    plan = windows(len(next(iter(seen.values()))), train, test, rolling)
    rows, failures = {}, {}
    with progress_bar("Comparing", len(strategies), progress) as report:
        for done, (name, strategy) in enumerate(strategies.items(), 1):
            try:
                rows[name] = _measure(strategy, seen[name], plan)
            except ValueError as error:
                failures[name] = error
            report(done)
    if not rows:
        raise next(iter(failures.values()))
    for name, failure in failures.items():
        warnings.warn(f"{name} is left out: {failure}", stacklevel=2)
    judged = [row | judge_among(len(rows), row) for row in rows.values()]
    table = pd.DataFrame(judged, pd.Index(list(rows), name="model"), _COLUMNS)
    return Comparison(table, next(iter(rows.values()))["buy_and_hold"], bars, plan, shared)


class Comparison:
    """`table` has a row for each model, and `buy_and_hold` is the Result of the same test bars."""

    def __init__(
        self,
        table: pd.DataFrame,
        buy_and_hold: Result,
        bars: Any,
        plan: Sequence[Window],
        shared: Mapping[str, Any],
    ) -> None:
        self.table, self.buy_and_hold = table, buy_and_hold
        self._bars, self._plan, self._shared = bars, plan, shared

    def overfitting(self, knob: str, values: Iterable[int] | None = None) -> pd.DataFrame:
        """Show how a closer fit helps in sample and hurts out of sample.

        Parameters
        ----------
        knob : {"k", "degree", "leaf_size"}
            The setting to vary, of the "knn", "polynomial" or "tree" preset.
        values : list of int, optional
            By default, a range from a loose fit to a close one.

        Returns
        -------
        A DataFrame of errors, correlations and Sharpe ratios, with a row for each value.
        """
        preset, usual = KNOBS[one_of("knob", knob, KNOBS)]
        seen = ForecastStrategy(**self._shared).suited_to(self._bars).observe(self._bars)
        if values is None:
            values = [value for value in usual if knob != "degree" or _is_quick(value, seen)]
        rows = {}
        for value in values:
            settings = {**self._shared, knob: value}
            strategy = ForecastStrategy(preset, **settings).suited_to(self._bars)
            rows[value] = _measure(strategy, seen, self._plan)
        index = pd.Index(list(rows), name=knob)
        return pd.DataFrame(list(rows.values()), index, [*_ACCURACY, "sharpe_in", "sharpe"])

    def plot_overfitting(self, *knobs: str) -> "Figure":
        """The error in and out of sample as each of `knobs` varies; by default, all three."""
        from dynaq.report.overfitting import overfitting_figure

        return overfitting_figure([self.overfitting(knob) for knob in knobs or KNOBS])

    def evidence(self) -> Evidence:
        edges = self.table.index[self.table["verdict"] == "edge"]
        outcome = f"Edge: {', '.join(map(str, edges))}" if len(edges) else "No model shows an edge"
        headline = f"{outcome}, allowing for the {len(self.table)} that were tried."
        if len(suspects := self.table.index[self.table["verdict"] == "suspect"]):
            headline += f" Suspect: {', '.join(map(str, suspects))}; backtest one for the reason."
        stats = self.buy_and_hold.stats
        remark = (
            f"On the same {len(self.buy_and_hold.equity):,} test bars, buy-and-hold returned "
            f"{percent(stats['total_return'])} with a Sharpe ratio of {stats['sharpe']:.2f}."
        )
        accuracy = self._shown(
            "Forecasts",
            rmse_in=("RMSE in sample", "#.4g"),
            rmse_out=("Out of sample", "#.4g"),
            correlation_in=("Correlation in sample", ".3f"),
            correlation_out=("Out of sample", ".3f"),
        )
        trading = self._shown(
            "After costs",
            sharpe_in=("Sharpe in sample", ".2f"),
            sharpe=("Out of sample", ".2f"),
            n_trades=("Trades", ",.0f"),
            train_seconds=("Train s", ".3f"),
            query_seconds=("Query s", ".3f"),
            verdict=("Verdict", ""),
        )
        remarks = [*self.buy_and_hold.doubts, remark]
        return Evidence(headline, remarks, [table for table in (trading, accuracy) if table.rows])

    def _shown(self, title: str, **columns: tuple[str, str]) -> Table:
        labels, formats = zip(*columns.values(), strict=True)
        rows = [
            (str(name), *map(format, values, formats))
            for name, *values in self.table[list(columns)].dropna().itertuples()
        ]
        return Table(title, ("", *labels), rows)

    def __repr__(self) -> str:
        return str(self.evidence())


def _named(models: Any) -> dict[str, Any]:
    if models is None:
        require_extra("sklearn", "ml")
        from dynaq.finance.regressors import PRESETS

        models = ["dyna", "q", *PRESETS]
    if not isinstance(models, Mapping):
        models = {str(model): model for model in ([models] if isinstance(models, str) else models)}
    if not models:
        raise ValueError("there are no models to compare: name some, such as ['dyna', 'knn']")
    return dict(models)


def _strategy(model: Any, shared: Mapping[str, Any]) -> BaseStrategy[Any]:
    if isinstance(model, str) and model in LEARNERS:
        return Strategy(learner=model, **shared)
    if isinstance(model, str):
        from dynaq.finance.regressors import PRESETS

        one_of("a model", model, [*LEARNERS, *PRESETS])
    return ForecastStrategy(model, **shared)


def _is_quick(degree: int, seen: Observations) -> bool:
    return degree == 1 or math.comb(len(seen.columns) + degree, degree) <= 1_000


def _measure(
    strategy: BaseStrategy[Any], seen: Observations, plan: Sequence[Window]
) -> dict[str, Any]:
    """What `walk_forward` finds, with the accuracy of the forecasts and the time taken."""
    folds = run_folds(strategy, seen, plan, progress=False)
    result = WalkForward(seen, folds)
    outside = accuracy([fold.decisions for fold in folds], seen[plan[0].test.start :].moves)
    return {
        **{str(name): figure for name, figure in result.stats.items()},
        **{f"{name}_in": mean for name, mean in result.in_sample.mean().items()},
        **{f"{name}_out": figure for name, figure in outside.items()},
        "verdict": result.verdict,
        "p_value": result.p_value,
        "test_bars": len(result.equity),
        "buy_and_hold": result.buy_and_hold,
        "train_seconds": sum(fold.train_seconds for fold in folds),
        "query_seconds": sum(fold.query_seconds for fold in folds),
    }
