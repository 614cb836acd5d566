"""Statistics of an equity curve, and errors that allow for autocorrelation."""

import math

import numpy as np
import pandas as pd

from dynaq._checks import Floats

_DAY = np.timedelta64(1, "D")
_DAYS_A_YEAR = 365.25
_Z_95 = 1.959964


def periods_per_year(times: pd.DatetimeIndex) -> float:
    """Bars on a trading day times trading days a year, both as the data shows them."""
    if len(times) < 2:
        return 252.0
    clock = times.tz_localize(None).to_numpy()
    first, last = clock[[0, -1]].astype("datetime64[D]")
    calendar = np.arange(first, last + 2 * _DAY, _DAY)
    counts = np.diff(np.searchsorted(clock, calendar.astype(clock.dtype)))
    days, counts = calendar[:-1][counts > 0], counts[counts > 0]
    # The first and last day may be cut short.
    bars_a_day = float(counts[1:-1].mean() if len(counts) > 2 else counts.max())
    on_weekdays = int(np.is_busday(days).sum())
    if on_weekdays >= 0.99 * len(days) and on_weekdays >= 0.85 * np.busday_count(
        first, last + _DAY
    ):
        return 252.0 * bars_a_day
    span = len(calendar) - 2
    if len(days) >= 0.97 * (span + 1):
        return 365.0 * bars_a_day
    return (len(days) - 1) / span * _DAYS_A_YEAR * bars_a_day


def returns_of(equity: Floats, cash: float) -> Floats:
    """One return for each bar after the first; the first return bears the opening bar's costs.

    Nothing compounds from an equity at or below zero, so a curve that goes on from there is
    measured against the starting cash throughout.
    """
    before = np.concatenate([[cash], equity[1:-1]])[: len(equity) - 1]
    gains: Floats = equity[1:] - before
    if (gains[before <= 0] != 0).any():
        return gains / cash
    return gains / np.where(before > 0, before, cash)


def sharpe_ratio(returns: Floats, periods: float) -> float:
    """Yearly, with the sample deviation and no risk-free rate; 0 where returns never vary."""
    deviation = float(returns.std(ddof=1)) if len(returns) > 1 else 0.0
    return float(returns.mean()) / deviation * math.sqrt(periods) if deviation > 0 else 0.0


def drawdown_of(equity: Floats, cash: float) -> Floats:
    return equity / np.maximum(np.maximum.accumulate(equity), cash) - 1.0


def summarize(equity: Floats, cash: float, periods: float) -> dict[str, float]:
    returns = returns_of(equity, cash)
    growth = float(equity[-1]) / cash
    with np.errstate(over="ignore"):  # a good hour, compounded for a year
        yearly_growth = np.float64(max(growth, 0.0)) ** (periods / max(len(returns), 1))
    return {
        "total_return": growth - 1.0,
        "annual_return": float(yearly_growth) - 1.0,
        "volatility": float(returns.std(ddof=1)) * math.sqrt(periods) if len(returns) > 1 else 0.0,
        "sharpe": sharpe_ratio(returns, periods),
        "max_drawdown": float(drawdown_of(equity, cash).min()),
        "final_equity": float(equity[-1]),
        "periods_per_year": periods,
    }


def regress(x: Floats, y: Floats) -> tuple[float, Floats]:
    """The least-squares slope of `y` on `x`, beside a constant, and the residuals."""
    x, y = x - x.mean(), y - y.mean()
    spread = float((x * x).sum())
    slope = float((x * y).sum()) / spread if spread else 0.0
    return slope, y - slope * x


def standard_error(samples: Floats) -> float:
    """Newey and West's standard error of a mean, over about 1.3 n^(1/3) lags.

    Their Bartlett-weighted sum of autocovariances equals the mean square of moving sums, which
    takes one pass whatever the number of lags.
    """
    n = len(samples)
    width = math.ceil(1.3 * n ** (1 / 3))
    totals = np.cumsum(np.pad(samples - samples.mean(), (width, width - 1)))
    return math.sqrt(float(np.square(totals[width:] - totals[:-width]).sum()) / width) / n


def sharpe_interval(returns: Floats, periods: float) -> tuple[float, float]:
    """A 95% interval by the delta method, which allows for fat tails and autocorrelation."""
    per_bar = sharpe_ratio(returns, 1.0)
    if len(returns) < 2 or returns.std() == 0:
        return 0.0, 0.0
    scores = (returns - returns.mean()) / returns.std(ddof=1)
    margin = _Z_95 * standard_error(scores - per_bar / 2 * scores**2)
    return (per_bar - margin) * math.sqrt(periods), (per_bar + margin) * math.sqrt(periods)
