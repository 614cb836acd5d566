"""Which scores earn a place in a pooled forecast, and with what weight?

Each score is tried as a portfolio, as it is and relative to the other symbols. It is admitted if
its gain over plain holding, less its own trading costs, passes 2.5 standard errors. The admitted
portfolios and plain holding are then mixed for the best Sharpe ratio, by a ridge regression in
which none may turn against the side on which it earned its place.
"""

import math

import numpy as np

from dynaq._checks import Floats
from dynaq.market.scores import Forecast
from dynaq.market.stats import standard_error
from dynaq.trading.pooled import PooledObservations
from dynaq.trading.shrinkage import LUCK

_HURDLE = 2.5
_RIDGE = 0.2  # of each portfolio's variance
_PRIOR_BARS = 1000  # in the mix, a portfolio is judged as if it had also earned nothing so long
# Holding one asset tends to earn this yearly Sharpe ratio, give or take the second figure. So firm
# a prior keeps one crash or one boom from deciding the side.
_USUAL_SHARPE, _SHARPE_DOUBT = 0.3, 0.1
_SAMPLED_CELLS = 50_000
_ROUNDING = 1e-4  # of a portfolio's deviation: scores are single precision


def fit_forecast(seen: PooledObservations, learns_drift: bool) -> Forecast:
    n_scores = len(seen.columns)
    traded = np.flatnonzero(~np.isnan(seen.portfolios.holding))
    seen.require_examples(len(traded))
    holding, gains, means, costs = (array[traded] for array in seen.portfolios)
    drift = _drift(holding, seen.periods_per_year) if learns_drift else 0.0

    gains = np.hstack([gains, gains - means * holding[:, None]])
    centred = holding - holding.mean()
    betas = centred @ gains / (centred @ centred or 1.0)
    alphas = gains - holding[:, None] * betas
    gross, errors = alphas.mean(axis=0), alphas.std(axis=0) / math.sqrt(len(traded))
    net = np.abs(gross) - np.tile(costs.mean(axis=0), 2)
    varies = alphas.std(axis=0) > _ROUNDING * np.tile(gains[:, :n_scores].std(axis=0), 2)
    hopeful = np.flatnonzero(varies & (net > _HURDLE * errors))
    errors[hopeful] = [max(errors[i], standard_error(alphas[:, i])) for i in hopeful]
    admitted = hopeful[net[hopeful] > _HURDLE * errors[hopeful]]
    if len(admitted) == 0:
        return Forecast(drift, np.zeros(n_scores), np.zeros(n_scores))

    sides = np.sign(gross[admitted])
    credible = 1 - LUCK * (errors[admitted] / net[admitted]) ** 2
    expected = net[admitted] * credible * len(traded) / (len(traded) + _PRIOR_BARS)
    weights = np.zeros(2 * n_scores)
    weights[admitted] = sides * _best_mix(alphas[:, admitted] * sides, expected)
    held = drift / (float(holding.var()) or 1.0)  # the others are uncorrelated with holding
    mix = Forecast(held - float(weights @ betas), *weights.reshape(2, -1))

    # The mix says how much of each symbol to hold. Its slope on the moves makes it a forecast.
    gain = held * drift + weights[admitted] @ (gross[admitted] * credible)
    rows = traded[:: len(traded) * seen.panel.n_symbols // _SAMPLED_CELLS + 1]
    shares = seen.risk.shares[rows]
    sizes = mix.of([column[rows] for column in seen.columns], shares)
    slope = float(gain / ((shares * sizes**2).sum() / len(rows)))
    return Forecast(slope * mix.intercept, slope * mix.own, slope * mix.relative)


def _drift(holding: Floats, periods_per_year: float) -> float:
    """The mean move of a held symbol, between the prior and what these bars show."""
    prior, doubt = (ratio / math.sqrt(periods_per_year) for ratio in (_USUAL_SHARPE, _SHARPE_DOUBT))
    trust = doubt**2 / (doubt**2 + float(holding.var()) / len(holding))
    return prior + trust * (float(holding.mean()) - prior)


def _best_mix(gains: Floats, expected: Floats) -> Floats:
    """Markowitz's weights with a ridge, dropping the worst until none is below zero."""
    covariances = np.atleast_2d(np.cov(gains.T))
    covariances += _RIDGE * np.diag(np.diag(covariances))
    kept, weights = np.arange(len(expected)), np.zeros(len(expected))
    while (found := np.linalg.solve(covariances[np.ix_(kept, kept)], expected[kept])).min() < 0:
        kept = np.delete(kept, (found * np.sqrt(np.diag(covariances)[kept])).argmin())
    weights[kept] = found
    return weights
