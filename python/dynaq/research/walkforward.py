"""`walk_forward`, the out-of-sample test, and its result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from dynaq._checks import Floats, Integer
from dynaq.market.accounts import Accounts
from dynaq.market.bars import stamp
from dynaq.market.feature_kinds import Across, Calendar
from dynaq.market.scores import inputs_of
from dynaq.market.stats import returns_of, sharpe_ratio
from dynaq.report.evidence import Table, percent, ratio
from dynaq.research.flaws.inquiry import Inquiry
from dynaq.research.folds import Fold, accuracy, run_folds, split, windows
from dynaq.research.result import Result
from dynaq.serving.record import TrackRecord
from dynaq.trading.base import BaseStrategy
from dynaq.trading.observations import Observations
from dynaq.trading.strategy import Strategy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FOLDS_SHOWN = 24

Fitted = TypeVar("Fitted", bound=BaseStrategy[Any])


def walk_forward(
    strategy: BaseStrategy[Any],
    bars: Any,
    train: Integer | None = None,
    test: Integer | None = None,
    *,
    rolling: bool = False,
    progress: bool | None = None,
) -> "WalkForward":
    """Refit a copy of `strategy` before each window of `test` bars, and trade that window.

    Parameters
    ----------
    strategy : Strategy or ForecastStrategy
        It is left as it was.
    bars : DataFrame, Series, dict or Pair
        One symbol's bars or closes; a panel, which is a dict of those by symbol or a DataFrame of
        closes; or a pair.
    train : int, optional
        The bars before the first window; by default a third of them.
    test : int, optional
        The bars in each window; by default, as many as make eight windows.
    rolling : bool
        Learn on the last `train` bars alone, in place of all earlier ones.
    progress : bool, optional
        Show a bar on stderr. By default it shows on a terminal, once the run proves long.

    Returns
    -------
    WalkForward
        The result on the test bars, with its verdict.

    Examples
    --------
    >>> dq.walk_forward(dq.Strategy(), dq.simulate.mean_reverting()).verdict
    'edge'
    """
    if not isinstance(strategy, BaseStrategy):
        raise TypeError(f"walk_forward takes a strategy first, not {type(strategy).__name__}")
    strategy = strategy.suited_to(bars)
    seen = strategy.observe(bars)
    plan = windows(len(seen), train, test, rolling)
    return WalkForward(seen, run_folds(strategy, seen, plan, progress))


class WalkForward(Result):
    """A `Result` over the test bars alone, which also has its `folds` and its `strategy`."""

    _SUBJECT = "out of sample and after costs, the strategy"

    def __init__(self, seen: Observations, folds: Sequence[Fold]) -> None:
        self._seen, self._folds, self._plan = seen, folds, [fold.window for fold in folds]
        panel, terms = seen[self._plan[0].test.start :].traded
        super().__init__(panel, np.concatenate([fold.orders for fold in folds]), terms)

    @cached_property
    def strategy(self) -> Any:
        """The strategy as it was fitted for the last window. It carries this verdict."""
        _, past, _ = next(split(self._seen, self._plan[-1:]))
        return self.attach(self._folds[-1].fitted.signed(past))

    def refit(self, rolling: bool = False) -> Any:
        """Learn once more, from the test bars too, for trading from here on.

        Parameters
        ----------
        rolling : bool
            Learn from only as many of the last bars as the last window did.

        Returns
        -------
        Strategy or ForecastStrategy
            A new one, which carries this verdict. This result is left as it was.
        """
        last = self._plan[-1].train
        span = slice(len(self._seen) - (last.stop - last.start) if rolling else 0, None)
        seen = self._seen.hedged_on(span)[span]
        return self.attach(self._folds[-1].fitted.fitted_to(seen).signed(seen))

    def attach(self, strategy: Fitted) -> Fitted:
        """Give a fitted strategy this verdict and these gains, which are saved with it.

        Parameters
        ----------
        strategy : Strategy
            With the settings that were tested. Fitting it again takes the verdict away.

        Returns
        -------
        The same strategy.
        """
        tested, recipe = self._folds[-1].fitted.recipe(), strategy.recipe()
        if differing := [name for name in tested if tested[name] != recipe.get(name)]:
            raise ValueError(f"this test is of a strategy with other {' and '.join(differing)}")
        symbols = () if self.panel.symbols is None else tuple(map(str, self.panel.symbols))
        if set(symbols) != set(strategy.training.symbols):
            raise ValueError("this test is of other symbols than the strategy learned from")
        gains = np.asarray(self.returns if self.terms.fractional else np.diff(self.equity))
        strategy.record = TrackRecord(
            self.verdict,
            self._finding.sentence,
            stamp(self.panel.times[0]),
            stamp(self.panel.times[-1]),
            len(self.equity),
            self.stats["total_return"],
            self.stats["sharpe"],
            gains.mean(),
            gains.std(),
        )
        return strategy

    @cached_property
    def benchmark(self) -> Result:
        """The result of being long throughout, under the strategy's own sizing and session."""
        sizer, orders = self._seen.sizer(), []
        largest = max(map(abs, self._folds[-1].fitted.positions))
        for _, past, coming in split(self._seen, self._plan):
            orders.append(
                coming.orders(np.where(coming.closed, 0.0, largest), sizer, past.periods_per_year)
            )
        return Result(self.panel, np.concatenate(orders), self.terms)

    @cached_property
    def in_sample(self) -> pd.DataFrame:
        """A row for each window: the `stats` of its fit on the bars that it learned from."""
        rows = []
        for fold, (_, past, _) in zip(self._folds, split(self._seen, self._plan), strict=True):
            decisions = fold.fitted.decide(past, np.zeros(past.panel.n_symbols))
            orders = past.orders(decisions.positions, past.sizer(), past.periods_per_year)
            stats = Accounts(past.traded[0], orders, self.terms).stats.to_dict()
            moves = past.moves if decisions.forecasts is not None else np.empty(0)
            rows.append(stats | accuracy([decisions], moves))
        return pd.DataFrame(rows).rename_axis("fold")

    @cached_property
    def folds(self) -> pd.DataFrame:
        """A row for each window: its dates, and its result in sample and out."""
        first, periods = self._folds[0].window.test.start, self.stats["periods_per_year"]
        times, opening = (
            self._seen.panel.times,
            np.insert(np.asarray(self.equity), 0, self.terms.cash),
        )
        returns = returns_of(opening, self.terms.cash)
        rows = []
        for fold, (_, fit) in zip(self._folds, self.in_sample.iterrows(), strict=True):
            train, test = fold.window
            start, stop = test.start - first, test.stop - first
            base = opening[start] if opening[start] > 0 else self.terms.cash
            rows.append(
                {
                    "train_start": times[train.start],
                    "train_end": times[train.stop - 1],
                    "test_start": times[test.start],
                    "test_end": times[test.stop - 1],
                    "train_bars": train.stop - train.start,
                    "test_bars": stop - start,
                    "train_sharpe": fit["sharpe"],
                    "test_sharpe": sharpe_ratio(returns[start:stop], periods),
                    "train_return": fit["total_return"],
                    "test_return": (opening[stop] - opening[start]) / base,
                }
                | ({"hedge_ratio": fold.fitted.hedge_ratio} if fold.fitted.hedge else {})
            )
        return pd.DataFrame(rows).rename_axis("fold")

    def plot_folds(self) -> "Figure":
        """A figure of each window's Sharpe ratio, in sample beside out of sample."""
        from dynaq.report.curves import folds_figure

        ratios = (self.folds[name].to_numpy() for name in ("train_sharpe", "test_sharpe"))
        return folds_figure([stamp(time) for time in self.folds["test_start"]], *ratios)

    def plot_policy(self) -> "Figure":
        """A figure of the last window's Q table as heat maps, with visit counts."""
        if not isinstance(self.strategy, Strategy):
            raise TypeError(f"a {type(self.strategy).__name__} has no Q table to draw")
        return self.strategy.policy.plot()

    def _inquiry(self) -> Inquiry:
        """Built-in features see only past prices, so only the user's own can know too much."""
        seen, features = self._seen, self._folds[-1].fitted.features
        own = {f.name for f in inputs_of(features) if not isinstance(f, Calendar)}
        names = {
            f.name for f in features if (f.feature if isinstance(f, Across) else f).name in own
        }
        columns = {n: c for n, c in zip(seen.names, seen.columns, strict=True) if n in names}
        return replace(
            super()._inquiry(), history=seen.traded[0], features=columns, judges_targets=bool(own)
        )

    def _remarks(self) -> list[str]:
        return list(self._folds[-1].fitted.remarks())

    def _more_tables(self) -> list[Table]:
        shares = self._folds[-1].fitted.influence()
        rows = [(str(name), percent(share, sign="")) for name, share in shares.items()]
        looks = [Table("The latest policy looks at", ("", "Influence"), rows)] if rows else []
        return [*looks, *super()._more_tables(), self._fold_table()]

    def _fold_table(self) -> Table:
        shown = self.folds.tail(_FOLDS_SHOWN)
        rows = [
            (
                stamp(fold["test_start"]),
                f"{fold['train_bars']:,}",
                ratio(fold["train_sharpe"]),
                ratio(fold["test_sharpe"]),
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
        if self._folds[-1].fitted.hedge:  # half of the cash in each leg
            return np.asarray(self.terms.cash / 2 / np.maximum(np.abs(self.panel.closes[0]), 1e-9))
        return np.full(self.panel.n_symbols, max(map(abs, self._folds[-1].fitted.positions)))
