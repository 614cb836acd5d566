"""Long-only portfolios that are bought once and held, and the one with the best Sharpe ratio."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, minimize

from dynaq._checks import Floats
from dynaq._threads import one_thread
from dynaq.market import stats
from dynaq.market.accounts import Accounts
from dynaq.market.bars import as_times, is_panel, listed, split_symbols, stamp
from dynaq.market.costs import Costs
from dynaq.market.joining import on_one_clock
from dynaq.market.panel import Panel
from dynaq.market.terms import Terms
from dynaq.report.evidence import Evidence, Table, figures_table, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ASSETS = 2_000
FEWEST_BARS = 3
_MOST_ITERATIONS, _TOLERANCE = 5_000, 1e-14
_STARTS, _JOINING_AT_ONCE = 8, 20
_BROAD = 100  # assets held
_DUST = 1e-7  # a smaller weight is the optimiser's rounding


class Portfolio:
    """Assets that are bought at the first close, without costs, and then held.

    Parameters
    ----------
    closes : DataFrame or dict
        A column of closes for each asset, or a dict of closes, bars or backtest results. A gap is
        filled with the last close.
    weights : list, dict or Series
        The share of `cash` spent on each asset. They sum to 1.
    cash : float
        The money at the start.

    Attributes
    ----------
    weights, equity, stats : Series
        The shares spent, the value after each bar, and its main figures.
    """

    def __init__(self, closes: Any, weights: Any, cash: float = 100_000) -> None:
        terms = Terms(Costs(bps=0), "close", "units", cash)
        self.cash, self._closes = terms.cash, aligned_closes(closes)
        self.weights = _checked_weights(weights, self._closes.columns)
        prices = self._closes.to_numpy()
        units = np.broadcast_to(self.cash * self.weights.to_numpy() / prices[0], prices.shape)
        held = Accounts(Panel(as_times(self._closes.index), prices, prices), units, terms)
        self.equity, self.stats = held.equity, held.stats.drop(["n_trades", "costs_paid"])
        self.stats["mean_return"] = held.returns.mean()

    def on(self, closes: Any) -> "Portfolio":
        """The portfolio that buys the same weights at the first of other `closes`."""
        return Portfolio(closes, self.weights, self.cash)

    @property
    def equal_weights(self) -> "Portfolio":
        """The benchmark: equal parts of the same assets, on the same bars."""
        n_assets = len(self.weights)
        return Portfolio(self._closes, np.full(n_assets, 1 / n_assets), self.cash)

    def plot(self, later: "Portfolio | None" = None) -> "Figure":
        """The weights, and the equity beside equal weights'; also on `later` bars if given."""
        from dynaq.report.weights import portfolio_figure

        periods = {
            title: pd.DataFrame({"Portfolio": p.equity, "Equal weights": p.equal_weights.equity})
            for title, p in self._periods(later).items()
        }
        return portfolio_figure(self.weights, periods)

    def evidence(self, later: "Portfolio | None" = None) -> Evidence:
        held = self.weights[self.weights > 0].sort_values(ascending=False)
        shares = [(str(name), percent(share, sign="")) for name, share in held.items()]
        tables = [p._table(title) for title, p in self._periods(later).items()]
        headline = f"{len(held)} of {len(self.weights)} assets, bought once and held, before costs."
        return Evidence(headline, [], [Table("Asset", ("", "Weight"), shares), *tables])

    def _periods(self, later: "Portfolio | None") -> dict[str, "Portfolio"]:
        parts = {"": self} if later is None else {"In sample, ": self, "Out of sample, ": later}
        return {
            f"{kind}{stamp(part.equity.index[0])} to {stamp(part.equity.index[-1])}": part
            for kind, part in parts.items()
        }

    def _table(self, title: str) -> Table:
        return figures_table(
            title, {"Portfolio": self.stats, "Equal weights": self.equal_weights.stats}
        )

    def __repr__(self) -> str:
        return str(self.evidence())


def optimize_portfolio(closes: Any, cash: float = 100_000) -> Portfolio:
    """Find the long-only weights with the highest Sharpe ratio, bought once and held.

    Parameters
    ----------
    closes : DataFrame or dict
        A column of closes for each asset, or a dict of closes, bars or backtest results.
    cash : float
        The money at the start.

    Returns
    -------
    Portfolio
        Its figures flatter it, since it was fitted to them: judge it by `on(later_closes)`.
    """
    closes = aligned_closes(closes)
    growth = np.asarray(closes / closes.iloc[0])
    # What never moves only dilutes the rest, which leaves a Sharpe ratio all but unchanged.
    moving = np.ptp(growth, axis=0) > 0
    if not moving.any():
        raise ValueError("none of these closes ever changes, so no weights are better than others")
    returns = np.diff(growth, axis=0) / growth[:-1]
    if (steady := moving & (np.ptp(returns, axis=0) < _DUST * np.abs(returns).max(axis=0))).any():
        raise ValueError(
            f"the return of {listed(closes.columns[steady])} never varies, so it has no Sharpe "
            "ratio; leave it out"
        )
    weights = np.zeros(len(moving))
    with one_thread():
        weights[moving] = _best_weights(np.ascontiguousarray(growth.T[moving]))
    best = Portfolio(closes, weights, cash)
    if best.stats["sharpe"] < 0 and not moving.all():  # standing still beats losing
        return Portfolio(closes, ~moving / np.count_nonzero(~moving), cash)
    return best


class _Peak(NamedTuple):
    weights: Floats
    sharpe: float
    converged: bool


def _best_weights(growth: Floats) -> Floats:
    """Weights drift once bought, so there can be several peaks: climb from several starts.

    `growth` has a row for each asset: what one unit of money has become after each bar.
    """
    alone = [stats.sharpe_ratio(np.diff(row) / row[:-1], 1.0) for row in growth]
    leaders = np.argsort(alone)[::-1][:_STARTS]
    starts = (np.arange(len(alone)) == leaders[:, None]).astype(float)
    # In lots of equal risk, the ratio curves about as much along one asset as along another.
    risks = np.linalg.norm(np.diff(growth), axis=1)
    lots = growth / risks[:, None]
    peaks = []
    for start in (starts.mean(axis=0), *starts):
        peaks.append(_climb(start * risks, lots))
        if _agree_on_a_broad_portfolio(peaks):
            break
    best = max(peaks, key=lambda peak: peak.sharpe + _DUST * peak.converged)
    if not best.converged or not np.isfinite(best.sharpe):
        raise ValueError("the optimisation did not converge; use more bars or fewer assets")
    weights: Floats = best.weights / risks
    return weights / float(weights.sum())


def _agree_on_a_broad_portfolio(peaks: list[_Peak]) -> bool:
    """One more start would then be slow, and be lost among the assets that join it."""
    is_broad = np.count_nonzero(peaks[0].weights) > _BROAD
    heights = [peak.sharpe for peak in peaks]
    return bool(len(peaks) > 1 and is_broad and np.ptp(heights) < _DUST * abs(heights[0]))


def _climb(weights: Floats, growth: Floats) -> _Peak:
    """Often few assets are held, so one joins the search only if it would help.

    Scaling all weights leaves the ratio as it is, so their only constraint is to be 0 or more.
    """
    chosen, weights = weights > 0, weights / np.linalg.norm(weights)
    while True:
        found = minimize(
            _negative_sharpe,
            weights[chosen],
            args=(growth[chosen],),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(_DUST**2, np.inf),  # a step to no weights at all would have no ratio
            options={"maxiter": _MOST_ITERATIONS, "ftol": _TOLERANCE, "gtol": _DUST},
        )
        weights[chosen] = np.where(found.x > _DUST * found.x.max(), found.x, 0.0)
        weights /= np.linalg.norm(weights)
        loss, slopes = _negative_sharpe(weights, growth)
        helpful = np.flatnonzero((slopes < 0) & ~chosen)
        if found.status == 1 or not len(helpful):
            return _Peak(weights, -loss, found.status != 1)
        steepest = helpful[np.argsort(slopes[helpful])]
        chosen[steepest[: max(_JOINING_AT_ONCE, 2 * np.count_nonzero(weights))]] = True


def _negative_sharpe(weights: Floats, growth: Floats) -> tuple[float, Floats]:
    """Over the whole span, which keeps it near 1 for any size of bar; and its gradient."""
    value = weights @ growth
    ratios = value[1:] / value[:-1]
    n, mean = len(ratios), ratios.mean()
    surprises, gain = ratios - mean, mean - 1
    deviation = (surprises @ surprises / n) ** 0.5
    if deviation <= _DUST * abs(gain):
        raise ValueError(
            "some weights have a return that never varies, so no ratio is the highest; "
            "use more bars or fewer assets"
        )
    by_ratio = (1 - gain / deviation**2 * surprises) / (deviation * n**0.5 * value[:-1])
    by_value = np.zeros(n + 1)
    by_value[1:] = -by_ratio
    by_value[:-1] += by_ratio * ratios
    return -gain / deviation * n**0.5, growth @ by_value


def aligned_closes(closes: Any) -> pd.DataFrame:
    """Positive closes without gaps, over the span that all the assets share."""
    frame = _side_by_side(closes)
    if not 1 <= frame.shape[1] <= MAX_ASSETS:
        raise ValueError(f"a portfolio takes 1 to {MAX_ASSETS:,} assets, not {frame.shape[1]:,}")
    if frame.columns.has_duplicates:
        raise ValueError(f"{listed(frame.columns[frame.columns.duplicated()])} is given twice")
    try:
        frame = frame.astype(float).set_axis(as_times(frame.index)).dropna(how="all")
    except (TypeError, ValueError) as error:
        raise ValueError(f"closes must be numbers on ascending times: {error}") from None
    if (unsound := ((frame <= 0) | np.isinf(frame)).any()).any():
        raise ValueError(
            f"closes must be finite and above zero; leave out {listed(frame.columns[unsound])}"
        )
    filled = frame.ffill()
    listed_then = filled.notna() & frame.bfill().notna()
    shared = filled[listed_then.all(axis=1)]
    short = listed(listed_then.sum().loc[lambda bars: bars < len(frame)].sort_values().index, 5)
    if len(shared) < FEWEST_BARS:
        cure = f"leave out {short}" if len(shared) < len(frame) else "use a longer span"
        raise ValueError(f"the assets share {len(shared)} bars, which is too few; {cure}")
    if len(shared) < len(frame):
        span = f"{stamp(shared.index[0])} to {stamp(shared.index[-1])}"
        warnings.warn(f"only {span} is used, for lack of closes of {short}", stacklevel=3)
    return shared


def _side_by_side(closes: Any) -> pd.DataFrame:
    if not isinstance(closes, Mapping | pd.DataFrame):
        raise TypeError(
            "closes must be a DataFrame with a column for each asset, or a dict of closes or "
            f"backtest results, not {type(closes).__name__}"
        )
    if len(closes.keys()) and not is_panel(closes):
        raise ValueError(
            f"{listed(closes)} are the fields of one symbol's bars, and a portfolio needs closes "
            "by symbol; read_closes and read_panel give those"
        )
    if isinstance(closes, pd.DataFrame) and closes.columns.nlevels == 1:
        return closes
    curves = {
        name: item.equity if isinstance(item, Accounts) else item
        for name, item in (split_symbols(closes) or {}).items()
    }
    joined = {name: bars["close"] for name, bars in on_one_clock(curves).items()} if curves else {}
    return pd.DataFrame(joined).sort_index()


def _checked_weights(weights: Any, assets: "pd.Index[Any]") -> "pd.Series[float]":
    named = isinstance(weights, Mapping | pd.Series)
    if len(weights) != len(assets) or (named and set(weights.keys()) != set(assets)):
        raise ValueError(f"give one weight for each of {listed(assets)}")
    shares = pd.Series(weights, assets, dtype=float, name="weight", copy=True)
    if not ((shares >= 0).all() and abs(shares.sum() - 1) < 1e-6):
        raise ValueError(f"weights must be 0 or more and sum to 1, not {shares.tolist()[:12]}")
    return shares / float(shares.sum())
