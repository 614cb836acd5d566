"""The mean and variance of the coming move in each market state, with the noise shrunk away.

A state's own average is pulled toward a smooth fit on the screened terms, and that toward the
drift.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints
from dynaq.market.bins import totals
from dynaq.trading.screening import Term, normal_scores

LUCK = 3.0  # the part of a term's squared score put down to its having been picked as the best
_SHORT_DRIFT_SCORE = 2.0
_PRIOR_BARS = 5  # a state's noise is judged as if it also had so many bars of average noise


def estimate_moves(
    states: NDArray[np.int32],
    moves: Floats,
    shape: Sequence[int],
    terms: Sequence[Term],
    learns_drift: bool,
) -> tuple[Floats, Floats]:
    """`shape` holds each feature's number of bins."""
    visits = np.bincount(states, minlength=math.prod(shape))
    pattern = np.zeros(len(visits))
    surprises = moves - moves.mean()
    if terms:
        pattern = _smooth_fit(totals(states, surprises, len(visits)), visits, shape, terms)
        pattern += _credible_means(states, surprises - pattern[states], visits)
        surprises -= pattern[states]
        pattern *= 1 - LUCK * len(terms) / sum(term.score**2 for term in terms)
    noise = float(surprises.var())
    variances = noise + _credible_means(states, surprises**2 - noise, visits)
    return (_drift(moves) if learns_drift else 0.0) + pattern, np.maximum(variances, 0.0)


def _drift(moves: Floats) -> float:
    """Assets tend to pay their holders, so a rise is taken as it is, and a fall must be proved."""
    mean = float(moves.mean())
    if mean >= 0:
        return mean
    return mean * max(0.0, 1 - _SHORT_DRIFT_SCORE**2 * float(moves.var()) / len(moves) / mean**2)


def _smooth_fit(sums: Floats, visits: Ints, shape: Sequence[int], terms: Sequence[Term]) -> Floats:
    scores, stride = [], len(visits)
    for n_bins in shape:
        stride //= n_bins
        bins = np.arange(len(visits)) // stride % n_bins
        scores.append(normal_scores(np.bincount(bins, visits))[bins])
    products = (np.prod([scores[i] for i in t.features], axis=0) for t in terms if t.smooth)
    design = np.column_stack([np.ones(len(visits)), *products])
    weights = np.sqrt(visits)
    scaled_means = sums / np.maximum(weights, 1)
    return np.asarray(design @ np.linalg.lstsq(design * weights[:, None], scaled_means, 1e-9)[0])


def _credible_means(states: NDArray[np.int32], values: Floats, visits: Ints) -> Floats:
    """Each state's mean of `values`, pulled toward 0 as far as noise explains their spread."""
    freedom, pooled = int(np.count_nonzero(visits)) - 1, float(np.square(values).mean())
    if freedom == 0 or pooled == 0:
        return np.zeros(len(visits))
    means = totals(states, values, len(visits)) / np.maximum(visits, 1)
    squares = totals(states, (values - means[states]) ** 2, len(visits))
    noise = (squares + _PRIOR_BARS * pooled) / (np.maximum(visits - 1, 0) + _PRIOR_BARS)
    precision = visits / noise
    excess = (precision * means**2).sum() - freedom - math.sqrt(2 * freedom)
    true_variance = max(excess, 0.0) / precision.sum()
    return np.asarray(means * true_variance * precision / (true_variance * precision + 1))
