"""Walk-forward tests: learn on the past, trade the next window, and repeat."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from dynaq._checks import Floats, whole_number
from dynaq.market.bars import stamp
from dynaq.market.stats import returns_of, sharpe_ratio
from dynaq.report.evidence import Evidence, Table, percent
from dynaq.report.progress import progress_bar
from dynaq.research.result import Result
from dynaq.research.verdict import judge, timing_p_value
from dynaq.trading.base import BaseStrategy, History
from dynaq.trading.strategy import Strategy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FOLDS = 10_000
_FOLDS, _FEWEST_IN_WINDOW, _YEAR = 8, 20, 250
_FOLDS_SHOWN = 24


class Window(NamedTuple):
    train: slice
    test: slice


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


def walk_forward(
    strategy: BaseStrategy[Any],
    bars: "pd.DataFrame | pd.Series[Any]",
    train: int | None = None,
    test: int | None = None,
    *,
    rolling: bool = False,
    progress: bool | None = None,
) -> "WalkForward":
    """Refit a copy of `strategy` before each window of `test` bars, and trade that window.

    `train` bars come before the first window. Each fit sees all earlier bars, or with `rolling`
    the last `train` of them. `progress=None` shows a bar on a terminal once the run proves long.
    """
    if not isinstance(strategy, BaseStrategy):
        raise TypeError(f"walk_forward takes a strategy first, not {type(strategy).__name__}")
    history = strategy.history(bars)
    plan = windows(len(history), train, test, rolling)
    targets, in_sample, held = [], [], 0.0
    with progress_bar("Walking forward", len(plan), progress) as report:
        for done, window in enumerate(plan, 1):
            past = history[window.train]
            fitted = strategy.fitted_to(past)
            in_sample.append(
                Result(past.panel, fitted.decide(past, 0.0)[:, None], past.terms).stats
            )
            targets.append(fitted.decide(history[window.test], held))
            held = targets[-1][-1]
            report(done)
    return WalkForward(fitted, history, plan, np.concatenate(targets), in_sample)


class WalkForward(Result):
    """A Result over the test bars alone, with its `targets`, `folds` and `verdict`."""

    def __init__(
        self,
        strategy: BaseStrategy[Any],
        history: History,
        plan: Sequence[Window],
        targets: Floats,
        in_sample: Sequence["pd.Series[float]"],
    ) -> None:
        tested = history[plan[0].test.start :]
        super().__init__(tested.panel, targets[:, None], strategy.terms)
        self._times, self._plan, self._in_sample = history.times, plan, in_sample
        self.strategy = strategy
        """As fitted for the last window."""
        self.targets = pd.Series(targets, tested.times, name="target", copy=True)
        self.p_value = timing_p_value(tested, targets)
        """The chance of timing this good by luck alone."""
        self.verdict, self._headline = judge(
            len(tested), self.stats["n_trades"], self.stats["total_return"], self.p_value
        )

    @cached_property
    def folds(self) -> pd.DataFrame:
        """A row for each window: its dates, and its result in sample and out."""
        first, periods = self._plan[0].test.start, self.stats["periods_per_year"]

        opening = np.insert(self._equity, 0, self.terms.cash)
        returns = returns_of(opening, self.terms.cash)
        rows = []
        for (train, test), fit in zip(self._plan, self._in_sample, strict=True):
            start, stop = test.start - first, test.stop - first
            base = opening[start] if opening[start] > 0 else self.terms.cash
            rows.append(
                {
                    "train_start": self._times[train.start],
                    "train_end": self._times[train.stop - 1],
                    "test_start": self._times[test.start],
                    "test_end": self._times[test.stop - 1],
                    "train_bars": train.stop - train.start,
                    "test_bars": stop - start,
                    "train_sharpe": fit["sharpe"],
                    "test_sharpe": sharpe_ratio(returns[start:stop], periods),
                    "train_return": fit["total_return"],
                    "test_return": (opening[stop] - opening[start]) / base,
                }
            )
        return pd.DataFrame(rows).rename_axis("fold")

    def plot_folds(self) -> "Figure":
        """Each window's Sharpe ratio, in sample beside out of sample."""
        from dynaq.report.curves import folds_figure

        ratios = (self.folds[name].to_numpy() for name in ("train_sharpe", "test_sharpe"))
        return folds_figure([stamp(time) for time in self.folds["test_start"]], *ratios)

    def plot_policy(self) -> "Figure":
        """The last window's Q table as heat maps, with visit counts."""
        if not isinstance(self.strategy, Strategy):
            raise TypeError(f"a {type(self.strategy).__name__} has no Q table to draw")
        return self.strategy.policy.plot()

    def evidence(self) -> Evidence:
        plain = super().evidence()
        remarks = [*plain.remarks, *self.strategy.remarks()]
        return Evidence(self._headline, remarks, [*plain.tables, self._fold_table()], self.verdict)

    def _fold_table(self) -> Table:
        shown = self.folds.tail(_FOLDS_SHOWN)
        rows = [
            (
                stamp(fold["test_start"]),
                f"{fold['train_bars']:,}",
                f"{fold['train_sharpe']:.2f}",
                f"{fold['test_sharpe']:.2f}",
                percent(fold["test_return"]),
            )
            for fold in shown.to_dict("records")
        ]
        title = "Window" if len(shown) == len(self.folds) else f"Last {len(shown)} windows"
        return Table(title, ("", "Trained on", "Sharpe in sample", "Out of sample", "Return"), rows)

    def _figures(self) -> dict[str, "Figure"]:
        figures = super()._figures()
        if isinstance(self.strategy, Strategy):
            figures["The latest policy"] = self.plot_policy()
        return figures | {"In sample and out of sample": self.plot_folds()}

    def _full_size(self) -> Floats:
        if self.terms.fractional:
            return super()._full_size()
        return np.array([max(map(abs, self.strategy.positions))])
