"""Simulated markets whose edge, or lack of one, is known.

Each returns bars with `close` and `expected`: the true expected log return of the next bar, which
no real trader knows. Volatility and drift are per bar, in log terms.
"""

import math
from itertools import accumulate

import numpy as np
import pandas as pd

from dynaq._checks import Floats, positive_number, real_number, whole_number

__all__ = ["agreeing_features", "mean_reverting", "random_walk", "trending", "useful_feature"]

MAX_BARS = 50_000_000
_MOST_DAILY_BARS = 50_000  # beyond these, bars are minutes, so that the dates fit in pandas
_START = np.datetime64("2000-01-03")
_FEATURE_HALF_LIFE = 10.0


def random_walk(
    n_bars: int = 3000,
    volatility: float = 0.01,
    drift: float = 0.0,
    fat_tails: bool = False,
    clustered: bool = False,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Nothing to find. Shocks may be Student's t(3), and their size may cluster as in GARCH."""
    random, shocks = _start(n_bars, volatility, seed)
    if fat_tails:
        shocks = volatility * random.standard_t(3, len(shocks)) / math.sqrt(3)
    if clustered:
        squares = (shocks[:-1] / volatility) ** 2
        variances = accumulate(squares, lambda v, z2: 0.02 + (0.9 + 0.08 * z2) * v, initial=1.0)
        shocks = shocks * np.sqrt(list(variances))
    return _bars(np.full(len(shocks), real_number("drift", drift)), shocks)


def mean_reverting(
    n_bars: int = 3000, half_life: float = 5.0, volatility: float = 0.01, seed: int | None = 0
) -> pd.DataFrame:
    """The log price is pulled back toward log(100), halving its distance in `half_life` bars."""
    _, shocks = _start(n_bars, volatility, seed)
    kept = _persistence(half_life)
    distance = _autoregression(np.concatenate([[0.0], shocks[1:]]), kept)
    return _bars((kept - 1) * distance, shocks)


def trending(
    n_bars: int = 3000,
    drift: float = 0.003,
    duration: float = 60.0,
    volatility: float = 0.01,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Trends come and go: about every `duration` bars the drift is drawn anew, as up, down or 0."""
    random, shocks = _start(n_bars, volatility, seed)
    spells = np.cumsum(random.random(len(shocks)) < 1 / real_number("duration", duration, low=1))
    directions = random.integers(-1, 2, spells[-1] + 1)
    return _bars(real_number("drift", drift) * directions[spells], shocks)


def useful_feature(
    n_bars: int = 3000, strength: float = 0.0015, volatility: float = 0.01, seed: int | None = 0
) -> pd.DataFrame:
    """Columns `x1` to `x6` wander slowly. The next return is `strength * x1`, plus noise."""
    random, shocks = _start(n_bars, volatility, seed)
    columns = _wandering_columns(random, len(shocks))
    return _bars(real_number("strength", strength) * columns["x1"], shocks).assign(**columns)


def agreeing_features(
    n_bars: int = 3000, strength: float = 0.002, volatility: float = 0.01, seed: int | None = 0
) -> pd.DataFrame:
    """Prices rise while `x1` and `x2` have the same sign, and fall otherwise.

    Neither says anything alone, and `x3` to `x6` say nothing at all.
    """
    random, shocks = _start(n_bars, volatility, seed)
    columns = _wandering_columns(random, len(shocks))
    agreement = np.sign(columns["x1"] * columns["x2"])
    return _bars(real_number("strength", strength) * agreement, shocks).assign(**columns)


def _start(n_bars: int, volatility: float, seed: int | None) -> tuple[np.random.Generator, Floats]:
    n_bars = whole_number("n_bars", n_bars, 2, MAX_BARS)
    random = np.random.default_rng(seed)
    return random, positive_number("volatility", volatility) * random.standard_normal(n_bars)


def _persistence(half_life: float) -> float:
    return math.pow(0.5, 1 / positive_number("half_life", half_life))


def _autoregression(shocks: Floats, kept: float) -> Floats:
    return np.fromiter(accumulate(shocks.tolist(), lambda x, shock: kept * x + shock), float)


def _wandering_columns(random: np.random.Generator, n_bars: int) -> dict[str, Floats]:
    kept = _persistence(_FEATURE_HALF_LIFE)
    shocks = math.sqrt(1 - kept**2) * random.standard_normal((6, n_bars))
    return {f"x{i}": _autoregression(row, kept) for i, row in enumerate(shocks, 1)}


def _bars(expected: Floats, shocks: Floats) -> pd.DataFrame:
    n_bars = len(shocks)
    if n_bars <= _MOST_DAILY_BARS:
        times = np.busday_offset(_START, np.arange(n_bars))
    else:
        times = _START + np.arange(n_bars) * np.timedelta64(1, "m")
    log_prices = np.concatenate([[0.0], np.cumsum(expected[:-1] + shocks[1:])])
    return pd.DataFrame(
        {"close": 100 * np.exp(log_prices), "expected": expected},
        index=pd.DatetimeIndex(times.astype("datetime64[us]"), name="time"),
    )
