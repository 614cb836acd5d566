"""Statistics of an equity curve, and errors that allow for autocorrelation."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats
from dynaq._pandas import pd

_DAY, _HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "h")
_DAYS_A_YEAR, _TRADING_DAYS = 365.25, 252.0
_SHORTEST_SESSION, _LONGEST_SESSION = np.timedelta64(390, "m"), np.timedelta64(12, "h")
_LONGEST_HOLIDAY = 15  # days; a longer gap, if it is also 5 usual ones, is a hole in the record
_Z_95 = 1.959964
_STEADY = 1e-3  # of their mean: returns that vary less than this do so only by rounding and costs
_ENTRY_BARS = 2  # the returns that bear the first fill


class Year(NamedTuple):
    """How many bars make a year."""

    bars: float  # as counted, so that growth is by the calendar
    periods: float  # the same, or the customary figure where the calendar is the customary one


def periods_per_year(times: pd.DatetimeIndex) -> float:
    return year_of(times).periods


def year_of(times: pd.DatetimeIndex) -> Year:
    """Bars on a trading day times trading days a year, both as the data shows them."""
    if len(times) < 2:
        return Year(_TRADING_DAYS, _TRADING_DAYS)
    clock = times.tz_localize(None).to_numpy()
    if bars := _bars_in_a_year_of_one_stretch(clock):
        return Year(bars, bars)
    first, last = clock[[0, -1]].astype("datetime64[D]")
    calendar = np.arange(first, last + 2 * _DAY, _DAY)
    counts = np.diff(np.searchsorted(clock, calendar.astype(clock.dtype)))
    days, counts = calendar[:-1][counts > 0], counts[counts > 0]
    # The first and last day may be cut short.
    bars_a_day = float(counts[1:-1].mean()) if len(counts) > 2 else _bars_a_session(clock)
    counted, customary = _days_a_year(days)
    return Year(counted * bars_a_day, customary * bars_a_day)


def _bars_in_a_year_of_one_stretch(clock: NDArray[np.datetime64]) -> float:
    """For a few hours or days without a break, wherever midnight falls; otherwise 0."""
    span = clock[-1] - clock[0]
    spacing = span / _HOUR / (len(clock) - 1)
    if span <= _LONGEST_SESSION:
        return float(_TRADING_DAYS * max(len(clock), _SHORTEST_SESSION / _HOUR / spacing))
    if span < 7 * _DAY and spacing < 12 and np.diff(clock).max() / _HOUR < spacing + 0.9:
        return float(365 * 24 / spacing)
    return 0.0


def _bars_a_session(clock: NDArray[np.datetime64]) -> float:
    """From at most two days, either of which may be partial: the night shows the session."""
    night = np.diff(clock).max()
    open_for = clock[-1] - clock[0] - night
    if len(clock) == 2 or night < open_for / (len(clock) - 2) * 2:
        return float(max(np.unique(clock.astype("datetime64[D]"), return_counts=True)[1]))
    return float((len(clock) - 2) * ((-night % _DAY) / open_for) + 1)


def _days_a_year(days: NDArray[np.datetime64]) -> tuple[float, float]:
    """As counted, and by custom. A span of less than a year cannot show its holidays."""
    steps = np.diff(days) / _DAY
    if len(steps) and steps.max() > _LONGEST_HOLIDAY:
        steps = steps[steps <= max(_LONGEST_HOLIDAY, 5 * np.median(steps))]
    years = float(steps.sum()) / _DAYS_A_YEAR
    counted = len(steps) / years if years else _TRADING_DAYS
    on_weekdays = np.is_busday(days).mean() >= 0.99
    if on_weekdays and years < 0.95:
        is_daily = counted > 0.85 * _TRADING_DAYS or (len(days) < 20 and steps.max(initial=0) < 5)
        return (_TRADING_DAYS, _TRADING_DAYS) if is_daily else (counted, counted)
    if on_weekdays:
        no_holidays = steps.max() == 3 and np.count_nonzero(steps == 2) == 0
        is_customary = no_holidays or abs(counted - _TRADING_DAYS) < 1 + 3 / years
        return counted, _TRADING_DAYS if is_customary else counted
    return counted, 365.0 if counted > 364 else counted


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
    """Yearly, with the sample deviation and no risk-free rate.

    It is 0 without any return, and NaN for a steady one, which has no risk to be measured by.
    """
    if len(returns) < 2 or not returns.any():
        return 0.0
    held = returns[_ENTRY_BARS:] if len(returns) > 10 else returns
    if np.ptp(held) < _STEADY * abs(held[-1]):
        return math.nan
    return float(returns.mean() / returns.std(ddof=1)) * math.sqrt(periods)


def drawdown_of(equity: Floats, cash: float) -> Floats:
    return equity / np.maximum(np.maximum.accumulate(equity), cash) - 1.0


def summarize(equity: Floats, cash: float, year: Year) -> dict[str, float]:
    returns, periods = returns_of(equity, cash), year.periods
    growth = float(equity[-1]) / cash
    with np.errstate(over="ignore"):  # a good hour, compounded for a year
        yearly_growth = np.float64(max(growth, 0.0)) ** (year.bars / max(len(returns), 1))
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
    if len(returns) < 2 or returns.std() == 0 or math.isnan(per_bar):
        return per_bar, per_bar
    scores = (returns - returns.mean()) / returns.std(ddof=1)
    margin = _Z_95 * standard_error(scores - per_bar / 2 * scores**2)
    return (per_bar - margin) * math.sqrt(periods), (per_bar + margin) * math.sqrt(periods)
