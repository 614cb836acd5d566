import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynaq as dq
from dynaq.market.stats import periods_per_year, sharpe_interval, standard_error
from support import daily

SESSION = pd.timedelta_range("09:30:00", periods=26, freq="15min")


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pd.bdate_range("2020-01-01", periods=30), 252),
        (pd.bdate_range("2020-01-01", periods=900, tz="Asia/Tokyo"), 252),
        (pd.date_range("2020-01-01", periods=400), 365),
        (pd.date_range("2020-01-01 17:00", periods=2000, freq="h"), 365 * 24),
        (pd.date_range("2020-01-01", periods=200, freq="W"), 52.18),
        (pd.date_range("2020-01-01", periods=120, freq="MS"), 12),
        (
            pd.DatetimeIndex([d + t for d in pd.bdate_range("2020", periods=9) for t in SESSION]),
            6552,
        ),
    ],
)
def test_periods_per_year_follow_the_data(times, expected):
    assert periods_per_year(times) == pytest.approx(expected, rel=1e-3)


def exchange_days(n_a_year, years=10):
    weekdays = pd.bdate_range("2010-01-06", f"{2010 + years}-01-06")
    return weekdays[np.linspace(0, len(weekdays) - 1, n_a_year * years + 1).round().astype(int)]


@pytest.mark.parametrize("times", [*map(exchange_days, (243, 248, 252, 259, 260))])
def test_annual_return_follows_the_calendar(times):
    closes = pd.Series(np.geomspace(100, 100 * 1.2**10, len(times)), times)
    stats = dq.backtest(closes, np.ones(len(times)), dq.Costs(0), "close").stats
    assert stats["annual_return"] == pytest.approx(0.2, abs=1e-4)
    assert stats["periods_per_year"] == pytest.approx((len(times) - 1) / 10, abs=0.1)


@pytest.mark.parametrize(("n_bars", "expected"), [(390, 390 * 252), (1000, 525_600)])
@pytest.mark.parametrize("start", ["2024-01-02 09:00", "2024-01-02 16:00", "2024-01-05 22:00"])
def test_unbroken_minutes_count_alike_wherever_they_start(start, n_bars, expected):
    times = pd.date_range(start, periods=n_bars, freq="min")
    assert periods_per_year(times) == pytest.approx(expected)


def test_the_night_between_two_partial_days_shows_the_session():
    times = pd.DatetimeIndex(
        [d + t for d in pd.bdate_range("2021-01-08", periods=2) for t in SESSION]
    )
    assert periods_per_year(times[20:33]) == pytest.approx(26 * 252)


@pytest.mark.parametrize("freq", ["B", "D", "W", "6h"])
def test_a_long_gap_changes_no_yearly_figure(freq):
    times = pd.date_range("1990-01-01", periods=1000, freq=freq)
    apart = times[:500].append(times[500:] + pd.Timedelta(weeks=520))
    closes = dq.simulate.random_walk(1000)["close"]
    whole, broken = (dq.backtest(closes.set_axis(t), np.ones(1000)).stats for t in (times, apart))
    pd.testing.assert_series_equal(whole, broken, rtol=2e-3)


@pytest.mark.parametrize("terms", [{}, {"costs": dq.Costs(0), "fill": "close"}])
def test_a_steady_return_has_no_sharpe_ratio(terms):
    result = dq.backtest(daily(100 * 1.0004 ** np.arange(600)), np.ones(600), **terms)
    assert np.isnan([result.stats["sharpe"], *result.sharpe_interval]).all()
    assert "nan" not in str(result)


def test_statistics_by_hand():
    result = dq.backtest(daily([100, 90, 99, 108.9]), [1] * 4, dq.Costs(0), "close")
    assert result.stats["sharpe"] == pytest.approx((0.1 / 3) / (0.2 / 3**0.5) * 252**0.5)
    assert result.stats["max_drawdown"] == pytest.approx(-0.1)
    assert result.stats["total_return"] == pytest.approx(0.089)


def test_the_first_bars_costs_count_from_the_starting_cash():
    result = dq.backtest(daily([100, 100, 100]), [1] * 3, dq.Costs(100), "close")
    assert result.stats["max_drawdown"] == pytest.approx(-0.01)
    assert (1 + result.returns).prod() == pytest.approx(0.99)


def test_standard_error_is_the_bartlett_weighted_sum():
    x = np.random.default_rng(0).normal(size=200)
    width, d = 8, x - x.mean()
    total = d @ d + 2 * sum((1 - k / width) * (d[k:] @ d[:-k]) for k in range(1, width))
    assert standard_error(x) == pytest.approx(total**0.5 / 200)


def test_the_sharpe_interval_covers_the_truth_despite_autocorrelation():
    returns = 0.1 + lfilter(
        [(1 - 0.4**2) ** 0.5], [1, -0.4], np.random.default_rng(1).normal(size=(400, 1500))
    )
    intervals = np.array([sharpe_interval(row, 1) for row in returns])
    assert 0.91 < ((intervals[:, 0] < 0.1) & (intervals[:, 1] > 0.1)).mean() < 0.98


def test_simulated_markets_do_what_they_say():
    distance = np.log(dq.simulate.mean_reverting(40_000, half_life=5)["close"] / 100)
    assert distance.autocorr(5) == pytest.approx(0.5, abs=0.03)
    for market in (dq.simulate.trending, dq.simulate.useful_feature, dq.simulate.agreeing_features):
        bars = market(40_000)
        slope = np.polyfit(bars["expected"][:-1], np.diff(np.log(bars["close"])), 1)[0]
        assert slope == pytest.approx(1, abs=0.1)
    sizes = np.log(dq.simulate.random_walk(40_000, clustered=True)["close"]).diff().abs()
    assert sizes.autocorr() > 0.1
    assert np.log(dq.simulate.random_walk(40_000, fat_tails=True)["close"]).diff().kurt() > 5
