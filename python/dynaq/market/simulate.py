"""Simulated markets whose edge, or lack of one, is known.

Each returns bars, or a dict of them by symbol, with `close` and `expected`: the true expected log
return of the next bar, which no real trader knows. Volatility and drift are per bar, in log terms.
"""

import math
from itertools import accumulate
from typing import Literal

import numpy as np
import pandas as pd

from dynaq._checks import Floats, one_of, positive_number, real_number, whole_number

__all__ = [
    "agreeing_features",
    "cointegrated_pair",
    "correlated_walks",
    "mean_reverting",
    "random_walk",
    "shared_effect",
    "trending",
    "useful_feature",
]

MAX_BARS = 50_000_000
_MOST_DAILY_BARS = 50_000  # beyond these, bars are minutes, so that the dates fit in pandas
_START = np.datetime64("2000-01-03")
_FEATURE_HALF_LIFE = 10.0
# The half-life of the past moves that count, and a strength too faint to prove on one symbol.
_EFFECTS = {"trend": (60.0, 0.019), "reversal": (5.0, -0.038), "cross-section": (60.0, 0.019)}


def random_walk(
    n_bars: int = 3000,
    volatility: float = 0.01,
    drift: float = 0.0,
    fat_tails: bool = False,
    clustered: bool = False,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Nothing to find. Shocks may be Student's t(3), and their size may cluster as in GARCH.

    Parameters
    ----------
    n_bars : int
        How many bars.
    volatility : float
        The deviation of a bar's shock: 0.01 for 1%.
    drift : float
        The mean log return of a bar.
    fat_tails : bool
        Draw shocks from Student's t with 3 degrees of freedom.
    clustered : bool
        Let large shocks follow each other, as in GARCH.
    seed : int or None
        The same seed gives the same bars.

    Returns
    -------
    DataFrame
        Bars with `close` and `expected`.
    """
    random, shocks = _start(n_bars, volatility, seed)
    if fat_tails or clustered:
        shocks = volatility * _roughened(random, shocks / volatility, fat_tails, clustered)
    return _bars(np.full(len(shocks), real_number("drift", drift)), shocks)


def mean_reverting(
    n_bars: int = 3000, half_life: float = 5.0, volatility: float = 0.01, seed: int | None = 0
) -> pd.DataFrame:
    """The log price is pulled back toward log(100), halving its distance in `half_life` bars.

    Parameters
    ----------
    n_bars : int
        How many bars.
    half_life : float
        The bars in which half of a gap closes.
    volatility : float
        The deviation of a bar's shock: 0.01 for 1%.
    seed : int or None
        The same seed gives the same bars.

    Returns
    -------
    DataFrame
        Bars with `close` and `expected`.
    """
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
    """Trends come and go: about every `duration` bars the drift is drawn anew, as up, down or 0.

    Parameters
    ----------
    n_bars : int
        How many bars.
    drift : float
        The mean log return of a bar in an upward trend.
    duration : float
        The mean length of a trend, in bars.
    volatility : float
        The deviation of a bar's shock: 0.01 for 1%.
    seed : int or None
        The same seed gives the same bars.

    Returns
    -------
    DataFrame
        Bars with `close` and `expected`.
    """
    random, shocks = _start(n_bars, volatility, seed)
    spells = np.cumsum(random.random(len(shocks)) < 1 / real_number("duration", duration, low=1))
    directions = random.integers(-1, 2, spells[-1] + 1)
    return _bars(real_number("drift", drift) * directions[spells], shocks)


def useful_feature(
    n_bars: int = 3000, strength: float = 0.0015, volatility: float = 0.01, seed: int | None = 0
) -> pd.DataFrame:
    """Columns `x1` to `x6` wander slowly. The next return is `strength * x1`, plus noise.

    Parameters
    ----------
    n_bars : int
        How many bars.
    strength : float
        The size of the effect on the next log return.
    volatility : float
        The deviation of a bar's shock: 0.01 for 1%.
    seed : int or None
        The same seed gives the same bars.

    Returns
    -------
    DataFrame
        Bars with `close` and `expected`.
    """
    random, shocks = _start(n_bars, volatility, seed)
    columns = _wandering_columns(random, len(shocks))
    return _bars(real_number("strength", strength) * columns["x1"], shocks).assign(**columns)


def agreeing_features(
    n_bars: int = 3000, strength: float = 0.002, volatility: float = 0.01, seed: int | None = 0
) -> pd.DataFrame:
    """Prices rise while `x1` and `x2` have the same sign, and fall otherwise.

    Neither says anything alone, and `x3` to `x6` say nothing at all.

    Parameters
    ----------
    n_bars : int
        How many bars.
    strength : float
        The size of the effect on the next log return.
    volatility : float
        The deviation of a bar's shock: 0.01 for 1%.
    seed : int or None
        The same seed gives the same bars.

    Returns
    -------
    DataFrame
        Bars with `close` and `expected`.
    """
    random, shocks = _start(n_bars, volatility, seed)
    columns = _wandering_columns(random, len(shocks))
    agreement = np.sign(columns["x1"] * columns["x2"])
    return _bars(real_number("strength", strength) * agreement, shocks).assign(**columns)


def correlated_walks(
    n_bars: int = 3000,
    n_symbols: int = 40,
    correlation: float = 0.3,
    drift: float = 0.0002,
    fat_tails: bool = True,
    clustered: bool = True,
    late_listings: float = 0.3,
    seed: int | None = 0,
) -> dict[str, pd.DataFrame]:
    """A panel with nothing to find. Its symbols move from 0.5% to 2% a bar.

    Parameters
    ----------
    n_bars : int
        How many bars.
    n_symbols : int
        How many symbols.
    correlation : float
        Between the shocks of any two symbols.
    drift : float
        The mean log return of a bar.
    fat_tails : bool
        Draw shocks from Student's t with 3 degrees of freedom.
    clustered : bool
        Let large shocks follow each other, as in GARCH.
    late_listings : float
        The share of symbols that start late.
    seed : int or None
        The same seed gives the same bars.

    Returns
    -------
    dict
        Bars by symbol.
    """
    random, volatilities, shocks = _start_panel(
        n_bars, n_symbols, correlation, fat_tails, clustered, seed
    )
    expected = np.full(shocks.shape, real_number("drift", drift))
    late = random.random(n_symbols) < real_number("late_listings", late_listings, 0, 1)
    late[0] = False
    firsts = late * random.integers(n_bars * 2 // 3 + 1, size=n_symbols)
    panel = _panel(expected, volatilities * shocks)
    return {symbol: panel[symbol][first:] for symbol, first in zip(panel, firsts, strict=True)}


def shared_effect(
    effect: Literal["trend", "reversal", "cross-section"] = "trend",
    n_bars: int = 5000,
    n_symbols: int = 40,
    strength: float | None = None,
    correlation: float = 0.3,
    seed: int | None = 0,
) -> dict[str, pd.DataFrame]:
    """A panel whose symbols all have one faint effect.

    A "trend" carries on the moves of the last few months, and a "reversal" takes back those of the
    last few days. In the "cross-section", only a symbol's lead over the others carries on.

    Parameters
    ----------
    effect : {"trend", "reversal", "cross-section"}
        Which effect.
    n_bars : int
        How many bars.
    n_symbols : int
        How many symbols.
    strength : float, optional
        The deviation of the expected move, as a share of the symbol's volatility.
    correlation : float
        Between the shocks of any two symbols.
    seed : int or None
        The same seed gives the same bars.

    Returns
    -------
    dict
        Bars by symbol.
    """
    half_life, usual = _EFFECTS[one_of("effect", effect, _EFFECTS)]
    size = usual if strength is None else math.copysign(real_number("strength", strength, 0), usual)
    _, volatilities, shocks = _start_panel(n_bars, n_symbols, correlation, False, True, seed)
    kept, past, expected = _persistence(half_life), np.zeros(n_symbols), np.zeros(shocks.shape)
    weight = size * math.sqrt(1 - kept**2)
    if not -1 < kept + weight < 1:
        raise ValueError(f"a strength of {strength} would feed on itself without limit; lower it")
    for bar in range(1, len(shocks)):
        past = kept * past + expected[bar - 1] + shocks[bar]
        expected[bar] = weight * (past - past.mean() if effect == "cross-section" else past)
    return _panel(volatilities * expected, volatilities * shocks)


def cointegrated_pair(
    n_bars: int = 3000,
    half_life: float = 10.0,
    hedge_ratio: float = 1.5,
    volatility: float = 0.01,
    seed: int | None = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two legs for `Pair`. The second wanders, and the first keeps coming back to `hedge_ratio`
    times the second.

    Parameters
    ----------
    n_bars : int
        How many bars.
    half_life : float
        The bars in which half of a gap closes.
    hedge_ratio : float
        The first price over the second, in the long run.
    volatility : float
        The deviation of a bar's shock: 0.01 for 1%.
    seed : int or None
        The same seed gives the same bars.

    Returns
    -------
    tuple of DataFrame
        The bars of each leg.
    """
    random, shocks = _start(n_bars, volatility, seed)
    kept, wander = _persistence(half_life), volatility * random.standard_normal(len(shocks))
    gaps, second = _autoregression(shocks / 2, kept), _bars(np.zeros(len(shocks)), wander)
    first = positive_number("hedge_ratio", hedge_ratio) * second["close"] * np.exp(gaps)
    return pd.DataFrame({"close": first, "expected": (kept - 1) * gaps}), second


def _start_panel(
    n_bars: int, n_symbols: int, correlation: float, fat: bool, clustered: bool, seed: int | None
) -> tuple[np.random.Generator, Floats, Floats]:
    """The generator, each symbol's volatility, and shocks of deviation 1 by (bar, symbol)."""
    n_bars = whole_number("n_bars", n_bars, 2, MAX_BARS)
    n_symbols = whole_number("n_symbols", n_symbols, 1, MAX_BARS // n_bars)
    random, shared = np.random.default_rng(seed), real_number("correlation", correlation, 0, 1)
    shocks = _roughened(random, random.standard_normal((n_bars, n_symbols + 1)), fat, clustered)
    mixed = math.sqrt(shared) * shocks[:, :1] + math.sqrt(1 - shared) * shocks[:, 1:]
    return random, random.uniform(0.005, 0.02, n_symbols), mixed


def _roughened(random: np.random.Generator, shocks: Floats, fat: bool, clustered: bool) -> Floats:
    """Standard shocks, drawn again from Student's t(3), and scaled to cluster as in GARCH."""
    if fat:
        shocks = random.standard_t(3, shocks.shape) / math.sqrt(3)
    if clustered:
        growths, first = 0.9 + 0.08 * shocks[:-1] ** 2, np.ones(shocks.shape[1:])[()]
        variances = accumulate(growths, lambda last, growth: 0.02 + growth * last, initial=first)
        shocks = shocks * np.sqrt(list(variances))
    return shocks


def _panel(expected: Floats, shocks: Floats) -> dict[str, pd.DataFrame]:
    columns = enumerate(zip(expected.T, shocks.T, strict=True), 1)
    return {f"S{number:02}": _bars(*parts) for number, parts in columns}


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
