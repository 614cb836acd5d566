"""Patterns that the way of recording leaves in prices, though no trade could have had them."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd

from dynaq._checks import Floats
from dynaq.research.flaws.record import Flaw, SymbolRecord, correlation, earlier

_ERRORS = 3.0  # standard errors by which a signature must pass its limit

_SMOOTH, _VERY_SMOOTH = 0.08, 0.5  # the correlation of one change with the next
_LASTING = 0.02  # the same with each of the next five, beyond twice that of ten bars later
_TREND_LAG = 6  # a real trend is about as strong here as after one bar
_STALE_OPEN = 0.15
_FOLLOWING = 0.1
_ONE_TICK_SHARE = 0.25
_SWITCH_QUANTILES = (0.75, 0.9, 0.96)
_IN_TURN = 0.62  # large changes of a price with a half-life of 2 bars alternate about so often

_SLIGHT_REVERSAL = 0.035  # liquid markets take back about this much of a day's change
_SEGMENT, _ENOUGH_BARS = 128, 3000
_LOG_ODDS = 1.0  # by which bounce must fit better than any slower reversion
_PERSISTENCES = np.array([0.0, 0.15, 0.3, 0.4, 0.5, 0.58, 0.65, 0.72, 0.79, 0.87, 0.93, 0.97])
_WALK_SHARES = np.linspace(0, 1, 21)
# Whatever fades faster than the first figure is bounce. So is what fades faster than the second,
# if a random walk is left beneath it: a price that truly reverts has none.
_QUICK, _FAIRLY_QUICK, _SOME_WALK = 0.55, 0.7, 0.15


def carried_prices(records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
    """The rule for fills lets a repeated close pass while repeats are rare, or on request."""
    for record in records:
        repeated = (record.changes == 0) & (record.fills == record.closes)
        if count := np.count_nonzero(repeated & (record.turnover > 0)):
            waiting = pd.Series(record.held).mask(repeated).ffill().fillna(0.0).to_numpy()
            yield Flaw(
                record,
                record.gains - waiting * record.moves,
                "prices that were carried forward",
                f"{count:,} trades filled at a close that only repeats the one before",
                "Drop the bars on which nothing traded",
            )


def stale_opens(records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
    """A true open holds all that the last close knew. A stale one leaves that to the close."""
    for record in records:
        if (record.fills == record.closes).all():
            continue
        last = earlier(record.scores, 1)
        gaps = np.append(0.0, record.between(record.closes[:-1], record.fills[1:]))
        lagging = -correlation(last, record.scored(gaps))
        catching_up = correlation(last, record.scored(record.between(record.fills, record.closes)))
        if min(lagging, catching_up) > _STALE_OPEN + _margin(record):
            yield Flaw(
                record,
                record.gains,
                "opens that are older than the close before them",
                "the change from open to close repeats that of the bar before "
                f"(correlation {catching_up:.2f})",
                "Use traded prices, not Heikin-Ashi bars, and check that the opens are in their "
                "own rows",
            )


def smoothing(records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
    """An average spreads each change over the next few bars. A trend lasts much longer."""
    for record in records:
        by_lag = np.array([_autocorrelation(record.scores, lag) for lag in range(1, 16)])
        first, (early, middle, late) = by_lag[0], by_lag.reshape(3, 5).mean(axis=1)
        light = first - max(middle, 0) > _SMOOTH + _margin(record)
        lasting = early - 2 * max(late, 0) > _LASTING + _margin(record) / math.sqrt(5)
        if light or lasting or first > _VERY_SMOOTH:
            yield Flaw(
                record,
                record.gains if lasting or first > _VERY_SMOOTH / 2 else record.fleeting_gains,
                "smoothed or interpolated prices",
                f"each change carries on into the next (correlation {first:.2f}, where traded "
                "prices have about 0)",
                "Use prices that were traded, not averages, appraisals or filled-in values",
            )


def coarse_tick(records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
    """A price that has just crossed to the next tick is still half a tick short of it."""
    for record in records:
        steps = np.abs(np.diff(record.closes[record.first_tested :]))
        if not len(steps := steps[steps > 0]):
            continue
        tick = float(np.partition(steps, len(steps) // 10)[len(steps) // 10])
        if (share := float(np.mean(np.abs(steps / tick - 1) < 0.01))) < _ONE_TICK_SHARE:
            continue
        half = record.between(record.closes, record.closes + tick / 2)
        yield Flaw(
            record,
            record.turnover * np.maximum(half - record.cost, 0.0),
            "a coarse tick",
            f"{share:.0%} of the changes are one tick of {tick:.3g}, and the costs do not cover "
            "half of that",
            f"Charge Costs(spread={tick:.3g}), or use finer prices",
        )


def bounce(records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
    """Prints stray from the true price, and are back within a bar or two.

    What is too faint to see in one symbol may be plain in all of them together.
    """
    recent = {r: _recent_scores(r) for r in records if len(r.scores) > _SEGMENT}
    shared = _bounce_size(list(recent.values())) if len(recent) > 1 else 0.0
    for record, scores in recent.items():
        if not (size := _bounce_size([scores]) or shared):
            continue
        half_spreads = size * np.nan_to_num(record.deviations, posinf=0.0)
        unpaid = record.turnover * np.maximum(half_spreads - record.cost, 0.0)
        half = float(np.median(half_spreads[record.first_tested :]))
        yield Flaw(
            record,
            min(unpaid, record.fleeting_gains, key=np.sum),
            "bounce, as between bid and ask",
            f"closes stray by about {record.size(half)} and are back within a few bars "
            f"(correlation of one change with the next: {_autocorrelation(scores, 1):.2f})",
            _cure_for_straying(record, half),
        )


def two_levels(records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
    """Prints that come from two sides or sources switch up and down in turn, however slowly."""
    for record in records:
        sizes = np.abs(record.changes) / record.deviations
        for least in np.quantile(sizes, _SWITCH_QUANTILES):
            rows = np.flatnonzero(sizes > least)
            turns = np.diff(record.changes[rows] > 0)
            if not len(turns) or turns.mean() < _IN_TURN + _ERRORS / 2 / math.sqrt(len(turns)):
                continue
            switching = np.abs(record.moves) / record.deviations > least
            half = float(np.median(np.abs(record.changes[rows]))) / 2
            unpaid = record.turnover * max(half - record.cost, 0.0)
            yield Flaw(
                record,
                min(unpaid, record.gains * switching, key=np.sum),
                "prices that switch between two levels",
                f"{turns.mean():.0%} of the large changes, of about {record.size(2 * half)}, go "
                "against the large one before",
                _cure_for_straying(record, half),
            )


def late_prices(records: Sequence[SymbolRecord], others: Floats) -> Iterator[Flaw]:
    """`others` holds, by the panel's bars, the scores of some symbols that stand for the rest."""
    for record in records:
        moves = record.scored(record.moves)
        seen = others[np.maximum(record.rows - record.lag, 0)]
        own = earlier(record.scores, record.lag)
        seen = seen - own * (seen @ own) / (own @ own or 1.0)
        following = correlation(seen, moves)
        trend = correlation(earlier(seen, _TREND_LAG), moves)
        if following - max(trend, 0) > _FOLLOWING + _margin(record):
            yield Flaw(
                record,
                record.fleeting_gains,
                "prices that are older than the other symbols'",
                f"each move repeats the others' last one (correlation {following:.2f})",
                "Check the dates and the hours of closing, and fill on the next bar",
            )


def _cure_for_straying(record: SymbolRecord, half_spread: float) -> str:
    charge = f"bps={half_spread * 1e4:.3g}" if record.fractional else f"per_unit={half_spread:.2g}"
    return f"Use mid prices from one source and one time of day, or charge Costs({charge})"


def _margin(record: SymbolRecord) -> float:
    return _ERRORS / math.sqrt(len(record.scores))


def _autocorrelation(scores: Floats, lag: int) -> float:
    return float(scores[lag:] @ scores[:-lag] / (scores @ scores or 1.0))


def _recent_scores(record: SymbolRecord) -> Floats:
    """The test bars, with no more training bars than are needed: spreads were once far wider."""
    return record.scores[max(min(record.first_tested, len(record.scores) - _ENOUGH_BARS), 0) :]


def _bounce_size(series: Sequence[Floats]) -> float:
    """The deviation of the straying, in deviations of a change; 0 if it is no bounce.

    A price is modelled as a random walk plus an autoregression, by Whittle's likelihood.
    """
    counts = [len(scores) for scores in series]
    reversal = -np.average([_autocorrelation(scores, 1) for scores in series], weights=counts)
    if reversal < _SLIGHT_REVERSAL + _ERRORS / math.sqrt(sum(counts)):
        return 0.0
    segments = np.vstack([s[len(s) % _SEGMENT :].reshape(-1, _SEGMENT) for s in series])
    power = np.square(np.abs(np.fft.rfft(segments)[:, 1:])).mean(axis=0) / _SEGMENT
    spectra = _spectra()
    variances = (power / spectra).mean(axis=-1) + np.finfo(float).tiny
    likelihoods = -segments.size / 2 * (np.log(variances) + np.log(spectra).mean(axis=-1))
    is_bounce = _PERSISTENCES[:, None] < np.where(_WALK_SHARES > _SOME_WALK, _FAIRLY_QUICK, _QUICK)
    if likelihoods[is_bounce].max() < likelihoods[~is_bounce].max() + _LOG_ODDS:
        return 0.0
    best = np.unravel_index(likelihoods.argmax(), likelihoods.shape)
    kept, walk = _PERSISTENCES[best[0]], _WALK_SHARES[best[1]]
    return math.sqrt(variances[best] * (1 - walk) / (2 * (1 - kept)))


@cache
def _spectra() -> Floats:
    """By (persistence, the walk's share, frequency): a segment's expected power, at variance 1."""
    kept, lags = _PERSISTENCES[:, None], np.arange(1, _SEGMENT)
    correlations = -(1 - kept) / 2 * kept ** (lags - 1) * (1 - lags / _SEGMENT)
    waves = np.cos(np.outer(lags, np.arange(1, _SEGMENT // 2 + 1)) * math.tau / _SEGMENT)
    return np.asarray(1 + 2 * (1 - _WALK_SHARES[:, None]) * (correlations @ waves)[:, None])
