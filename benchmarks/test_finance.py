"""Portfolios, option payoffs and the nearest-bars forecaster, beside the usual ways."""

from fractions import Fraction

import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint, minimize
from sklearn.neighbors import KNeighborsRegressor

import dynaq as dq
from dynaq.finance.options import Position, call
from dynaq.finance.portfolio import _negative_sharpe
from dynaq.finance.regressors import NearestMean


def test_optimize_portfolio(race):
    """The peer climbs once, with our gradient; we climb from several starts."""
    n_assets, n_bars = 500, 2_500
    moves = np.random.default_rng(0).normal(5e-4, 0.01, (n_bars, n_assets))
    closes = pd.DataFrame(np.exp(moves.cumsum(axis=0)), pd.bdate_range("2000", periods=n_bars))
    growth = np.ascontiguousarray((closes / closes.iloc[0]).T)

    def slsqp():
        start, whole = np.full(n_assets, 1 / n_assets), LinearConstraint(np.ones(n_assets), 1, 1)
        rules = {"bounds": [(0, 1)] * n_assets, "constraints": whole}
        return minimize(_negative_sharpe, start, (growth,), "SLSQP", jac=True, **rules).fun

    ours = dq.optimize_portfolio(closes).weights.to_numpy()
    assert _negative_sharpe(ours, growth)[0] <= slsqp() * (1 - 1e-5)
    race(lambda: dq.optimize_portfolio(closes), slsqp, beside="SciPy's SLSQP", target=2, rounds=2)


def test_break_evens(race):
    strikes = range(100, 500)
    ladder = sum(call(strike, 1.25, (-1) ** strike) for strike in strikes)

    def leg_by_leg():
        legs = [(leg.shares, Fraction(leg.strike), Fraction(leg.premium)) for leg in ladder.legs]
        return [sum(n * (max(x - strike, 0) - paid) for n, strike, paid in legs) for x in strikes]

    assert ladder.profit(strikes).tolist() == leg_by_leg()
    race(
        lambda: Position(ladder.legs).break_evens,
        leg_by_leg,
        beside="each leg at each strike",
        target=20,
        rounds=3,
    )


def test_nearest_bars(race):
    random = np.random.default_rng(0)
    inputs, outcomes = random.normal(size=(5_000, 9)), random.normal(size=5_000)
    ours, theirs = (
        kind(210, algorithm="brute").fit(inputs, outcomes)
        for kind in (NearestMean, KNeighborsRegressor)
    )
    np.testing.assert_allclose(ours.predict(inputs), theirs.predict(inputs), atol=1e-12)
    race(lambda: ours.predict(inputs), lambda: theirs.predict(inputs), beside="scikit-learn")
