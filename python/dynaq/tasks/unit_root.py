"""The augmented Dickey-Fuller test: could these prices be a random walk?

Bounce between bid and ask takes back part of each move, which the plain test mistakes for a pull
toward a mean. Earlier moves in the regression account for it.
"""

import math

import numpy as np

from dynaq._checks import Floats

# Dickey and Fuller's 5% critical value, and Engle and Granger's for a fitted hedge ratio.
CRITICAL, CRITICAL_OF_PAIR = -2.86, -3.34
_MOST_LAGS = 40
_ROUNDING = 1e-12


def dickey_fuller(values: Floats) -> float:
    """The t-statistic of the level's pull. Below the critical value, it is no random walk."""
    n = len(values)
    most = min(int(12 * (n / 100) ** 0.25), n // 8, _MOST_LAGS)  # Schwert's rule
    # Cholesky's last row holds what each regressor adds to those before it.
    explained = _factor(values, most)[-1] ** 2
    unexplained = np.cumsum(explained[::-1])[::-1][1:]
    akaike = (n - most) * np.log(unexplained) + 2 * np.arange(most + 1)
    # Bounce fades slowly over the lags, and the best fit stops short of taking all of it out.
    lags = min(2 * int(akaike.argmin()), most)
    factor = _factor(values, lags, level_last=True)
    return float(factor[-1, -2] / factor[-1, -1]) * math.sqrt(n - 2 * lags - 3)


def _factor(values: Floats, lags: int, level_last: bool = False) -> Floats:
    """Of the cross products of the level, the `lags` moves before, and last the coming move."""
    moves = np.diff(values)
    moves -= moves.mean()
    level = values[lags:-1] - values[lags:-1].mean()
    earlier = [moves[lags - lag : -lag] for lag in range(1, lags + 1)]
    columns = [*earlier, level] if level_last else [level, *earlier]
    columns.append(moves[lags:] - moves[lags:].mean())
    products = np.array([[a @ b for a in columns] for b in columns])
    return np.linalg.cholesky(
        products + _ROUNDING * np.diag(products.diagonal() + products[-1, -1])
    )
