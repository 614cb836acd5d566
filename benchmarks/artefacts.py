"""Records of prices that hold no edge, though their flaws look like one. Part of `make edges`.

Beneath each lies a martingale. Each takes a NumPy Generator, and gives a `Case`.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import dynaq as dq

N_BARS = 3000
AT_CLOSE = {"fill": "close"}


class Case(NamedTuple):
    bars: Any
    settings: Any = None  # of the strategy
    targets: Any = None  # a user's own, in place of a strategy

    def result(self):
        settings = self.settings or {}
        if self.targets is None:
            return dq.walk_forward(dq.Strategy(**settings), self.bars)
        return dq.backtest(self.bars, self.targets, **settings)


def timed(values, freq="B"):
    return pd.Series(values, pd.date_range("2008-01-01", periods=len(values), freq=freq))


def walk(random, deviation=0.01, start=100.0, n_bars=N_BARS, freq="B"):
    steps = deviation * random.standard_normal(n_bars) - deviation**2 / 2
    return timed(start * np.exp(steps.cumsum()), freq)


def days(random, steps=12):
    """True bars, and each one's mean price."""
    paths = walk(random, 0.01 / steps**0.5, n_bars=N_BARS * steps, freq="h").to_numpy()
    paths = paths.reshape(N_BARS, steps)
    columns = paths[:, 0], paths.max(axis=1), paths.min(axis=1), paths[:, -1], paths.mean(axis=1)
    names = "open", "high", "low", "close", "mean"
    return pd.DataFrame(dict(zip(names, map(timed, columns), strict=True)))


def sides(random, switch=0.5, n_bars=N_BARS):
    """1 at the ask and -1 at the bid."""
    return 1 - 2 * ((random.random(n_bars) < switch).cumsum() % 2)


def idle_minutes(random):
    prices = walk(random, 0.0015, n_bars=20_000, freq="min")
    opens, closes = (prices * (1 + 0.003 * sides(random, n_bars=20_000)) for _ in range(2))
    traded = random.random(20_000) < 0.5
    closes = closes.where(traded).ffill()
    bars = {"open": opens.where(traded, closes), "close": closes, "volume": 10 * traded}
    return Case(pd.DataFrame(bars).dropna())


def carried_closes(random):
    prints = walk(random) * (1 + 0.01 * sides(random))
    return Case(prints.where(random.random(N_BARS) < 0.6).ffill().dropna())


def rows_copied_over_weekends(random):
    return Case(days(random).drop(columns="mean").resample("D").ffill())


def weekly_marks_beside_an_index(random, settings=None):
    true = walk(random)
    marks = true.where(true.index.day_of_week == 4).ffill()
    bars = pd.DataFrame({"close": marks, "lead": true / marks}).dropna()
    return Case(bars, {"features": ["lead"], **(settings or {})})


def the_same_filled_at_the_close(random):
    return weekly_marks_beside_an_index(random, AT_CLOSE)


def opens_a_tick_from_the_close(random):
    closes = (walk(random, start=40) * (1 + 0.006 * sides(random))).round(2)
    return Case(pd.DataFrame({"open": closes.shift() + 0.01 * sides(random), "close": closes}))


def opens_from_the_row_before(random):
    bars = days(random)
    return Case(bars[["close"]].assign(open=bars["open"].shift()))


def heikin_ashi_bars(random):
    closes = days(random).drop(columns="mean").mean(axis=1)
    return Case(pd.DataFrame({"open": closes.ewm(alpha=0.5).mean().shift(), "close": closes}))


def moving_average(random):
    return Case(walk(random).rolling(4).mean().dropna())


def appraisals(random):
    return Case(walk(random).ewm(alpha=0.65).mean())


def interpolated_months(random):
    prices = walk(random)
    return Case(prices.where(np.arange(N_BARS) % 21 == 0).interpolate())


def mean_prices_filled_at_the_close(random):
    return Case(days(random)["mean"], AT_CLOSE)


def highs_filled_at_the_close(random):
    return Case(days(random)["high"], AT_CLOSE)


def renko_bricks(random):
    levels = np.rint(np.log(walk(random, 0.02)).to_numpy() / 0.01)
    steps = np.diff(levels).astype(int)
    return Case(timed(500 + np.sign(steps).repeat(np.abs(steps)).cumsum()[:N_BARS]))


def bounce_filled_at_the_close(random):
    return Case(walk(random) * (1 + 0.004 * sides(random)), AT_CLOSE)


def closes_that_stay_on_one_side(random):
    return Case(walk(random) * (1 + 0.012 * sides(random, 0.25)))


def closes_from_two_sources(random):
    return Case(walk(random) * (1 + 0.03 * (np.arange(N_BARS) % 5 < 2)))


def closes_that_switch_sources_slowly(random):
    return Case(walk(random) * (1 + 0.02 * sides(random, 0.15)))


def coarse_tick(random):
    return Case(walk(random, 0.005, start=0.6).round(2))


def bad_ticks(random):
    wrong = pd.Series(random.choice([0.85, 1.2, np.nan], N_BARS, p=[0.004, 0.004, 0.992]))
    return Case(walk(random) * wrong.ffill(limit=2).fillna(1.0).to_numpy())


def spells_in_other_units(random):
    return Case(walk(random) * np.where(np.arange(N_BARS) % 290 > 285, 0.01, 1.0))


def fund_that_pays_out_monthly(random):
    accrued = timed(np.full(N_BARS, 0.01))
    accrued = accrued.groupby(accrued.index.to_period("M")).cumsum()
    return Case((50 + accrued + random.normal(0, 0.003, N_BARS)).round(2))


def unadjusted_dividends(random):
    until = -np.arange(N_BARS) % 63
    closes = walk(random, 0.007) * np.cumprod(np.where(until == 0, 0.98, 1.0003))
    return Case(closes, targets=np.where(until == 2, -1.0, 1.0))


def short_across_splits(random):
    until = -np.arange(1, N_BARS + 1) % 400
    closes = walk(random) * np.cumprod(np.where(until == 0, 0.5, 1.0))
    return Case(closes, targets=np.where((until > 0) & (until < 9), -1.0, 0.0))


def spread_in_one_file(random):
    spread = dq.simulate.mean_reverting(N_BARS, 10, seed=random.integers(2**31))["close"] - 99
    return Case(spread, {"sizing": "units"})


def a_column_of_tomorrows_news(random):
    bars = days(random).drop(columns="mean")
    news = bars["close"].pct_change().shift(-1) + random.normal(0, 0.015, N_BARS)
    return Case(bars.assign(news=news), {"extra_features": ["news"]})


def a_column_of_next_months_return(random):
    closes = walk(random)
    bars = pd.DataFrame({"close": closes, "label": closes.shift(-20) / closes})
    return Case(bars, {"features": ["label"]})


def a_centred_average_in_a_column(random):
    closes = walk(random)
    bars = pd.DataFrame({"close": closes, "gap": closes / closes.rolling(21, center=True).mean()})
    return Case(bars, {"features": ["gap"]})


def a_months_return_on_each_of_its_days(random):
    closes = walk(random)
    monthly = closes.pct_change().groupby(closes.index.to_period("M")).transform("sum")
    return Case(pd.DataFrame({"close": closes, "monthly": monthly}), {"features": ["monthly"]})


def targets_of_tomorrows_sign(random):
    bars = days(random)
    return Case(bars, targets=np.sign(bars["close"].diff().shift(-1)).fillna(0))


def targets_of_next_months_sign(random):
    closes = walk(random)
    return Case(closes, targets=np.sign(-closes.diff(-20)).fillna(0))


def panel_of(random, n_symbols=20):
    market = walk(random, 0.007)
    return pd.DataFrame({f"S{i}": market * walk(random, start=1.0) for i in range(n_symbols)})


def panel_with_three_smoothed_symbols(random):
    closes = panel_of(random)
    return Case(closes.assign(**closes.iloc[:, :3].rolling(5, min_periods=1).mean()))


def panel_with_slight_bounce_in_all(random):
    closes = panel_of(random)
    bounces = np.column_stack([sides(random, 0.25) for _ in closes])
    return Case(closes * (1 + 0.008 * bounces), {"costs": dq.Costs(1)})


def panel_with_bad_ticks(random):
    closes = panel_of(random)
    wrong = pd.DataFrame(np.where(random.random(closes.shape) < 0.005, 0.8, np.nan))
    return Case(closes * wrong.ffill(limit=2).fillna(1.0).to_numpy())


def panel_that_closes_at_different_hours(random):
    market = walk(random, 0.007, n_bars=2 * N_BARS).to_numpy()
    closes = {f"S{i}": market[i % 2 :: 2] * walk(random, 0.005, 1.0) for i in range(10)}
    features = [dq.features.difference("momentum(1)")]
    return Case(pd.DataFrame(closes), {"features": features, **AT_CLOSE})


def pair_with_a_smoothed_leg(random):
    first, second = (leg for _, leg in panel_of(random, 2).items())
    return Case(dq.Pair(first.rolling(5, min_periods=1).mean(), second))


def pair_with_a_bouncing_leg(random):
    market = walk(random)
    first = market * walk(random, 0.002, 1.0) * (1 + 0.004 * sides(random, 0.25))
    return Case(dq.Pair(first, market), {"costs": dq.Costs(1)})


RECORDS = (
    idle_minutes, carried_closes, rows_copied_over_weekends, weekly_marks_beside_an_index,
    the_same_filled_at_the_close, opens_a_tick_from_the_close, opens_from_the_row_before,
    heikin_ashi_bars, moving_average, appraisals, interpolated_months,
    mean_prices_filled_at_the_close, highs_filled_at_the_close, renko_bricks,
    bounce_filled_at_the_close, closes_that_stay_on_one_side, closes_from_two_sources,
    closes_that_switch_sources_slowly, coarse_tick,
    bad_ticks, spells_in_other_units, fund_that_pays_out_monthly, unadjusted_dividends,
    short_across_splits, spread_in_one_file, a_column_of_tomorrows_news,
    a_column_of_next_months_return, a_centred_average_in_a_column,
    a_months_return_on_each_of_its_days, targets_of_tomorrows_sign,
    targets_of_next_months_sign, panel_with_three_smoothed_symbols, panel_with_slight_bounce_in_all,
    panel_with_bad_ticks, panel_that_closes_at_different_hours, pair_with_a_smoothed_leg,
    pair_with_a_bouncing_leg,
)  # fmt: skip


def table(n_seeds):
    """The header, and a row for each record: the share of seeds with each verdict."""
    verdicts, rows = ("edge", "suspect", "no edge"), []
    for record in RECORDS:
        cases = map(record, map(np.random.default_rng, range(n_seeds)))
        counts = Counter(case.result().verdict for case in cases)
        shares = (f"{counts[verdict] / n_seeds:.0%}" for verdict in verdicts)
        rows.append((record.__name__.replace("_", " ").capitalize(), *shares))
    return ("Flawed record", *verdicts), rows
