"""Which features say anything about the coming move?

Forward selection on the features' normal scores. Each round tests what is still unexplained
against straight lines, then against products of two features and against free shapes. The bar is
set for the number of tests made, and every test allows for uneven volatility.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats
from dynaq.market.bins import market_states, quantile_edges, totals

# The chances that noise alone passes a round, for each kind of term.
_FALSE_LINES, _FALSE_PRODUCTS, _FALSE_SHAPES = 0.03, 0.01, 0.002
_BINS = 32
_MOST_TERMS = 8
_CACHED_BARS = 2048
_ROUNDING = 1e-9  # variation below this share of a quantity's size is only rounding
_NORMAL = NormalDist()


class Term(NamedTuple):
    features: tuple[int, ...]  # those whose scores multiply to make it
    score: float  # its evidence, in standard errors
    smooth: bool = True  # False for a free shape, which has a mean for each bin


def normal_scores(counts: NDArray[np.number]) -> Floats:
    """A value for each ordered bin, such that the binned feature looks standard normal."""
    shares = counts / counts.sum()
    ranks = np.clip(np.cumsum(shares) - shares / 2, 1e-9, 1 - 1e-9)
    scores: Floats = np.array([_NORMAL.inv_cdf(rank) for rank in ranks])
    scores -= (scores * shares).sum()
    return scores / (math.sqrt((scores**2 * shares).sum()) or 1.0)


def screen(columns: Sequence[Floats], moves: Floats, most_features: int) -> list[Term]:
    """The significant terms, in the order found, on at most `most_features` features."""
    search = _Search(columns, moves)
    terms: list[Term] = []
    rounding = _ROUNDING * np.linalg.norm(moves)
    while len(terms) < _MOST_TERMS and np.linalg.norm(search.rest) > rounding:
        used = {feature for term in terms for feature in term.features}
        fresh = np.array([i not in used for i in range(len(columns))], dtype=int)
        room = most_features - len(used)
        term = (
            search.line(fresh <= room)
            or search.product(fresh, room)
            or search.shape((fresh > 0) & (room > 0))
        )
        if term is None:
            break
        search.explain(term)
        terms.append(term)
    return terms


class _Search:
    def __init__(self, columns: Sequence[Floats], moves: Floats) -> None:
        self.bins = [market_states([c], [quantile_edges(c, _BINS)]) for c in columns]
        self.scores = np.empty((len(columns), len(moves)))
        for row, bins in zip(self.scores, self.bins, strict=True):
            normal_scores(np.bincount(bins)).take(bins, out=row, mode="clip")
        self.rest = moves - moves.mean()  # what the terms so far leave unexplained
        self.basis: list[Floats] = []  # those terms, orthonormal
        self.novelty = np.ones(len(columns))  # the share of each score that they do not hold

    def line(self, open_to: NDArray[np.bool_]) -> Term | None:
        variances = np.einsum("ij,ij,j->i", self.scores, self.scores, self.rest**2) * self.novelty
        scores = self._standardized(self.scores @ self.rest, variances) * open_to
        best = int(scores.argmax())
        return _if_significant(Term((best,), scores[best]), _FALSE_LINES / len(scores))

    def product(self, fresh: NDArray[np.int_], room: int) -> Term | None:
        """Covers a feature's square too. No product is ever built: matrix products sum them."""
        means, sums, crossed, fourths = np.zeros((4, len(fresh), len(fresh)))
        for start in range(0, len(self.rest), _CACHED_BARS):
            block = self.scores[:, start : start + _CACHED_BARS]
            weighted = block * self.rest[start : start + _CACHED_BARS]
            means += block @ block.T / len(self.rest)
            sums += weighted @ block.T
            crossed += weighted @ weighted.T
            fourths += np.square(weighted, out=weighted) @ np.square(block).T
        variances = fourths - 2 * means * crossed + means**2 * (self.rest @ self.rest)
        needed = fresh[:, None] + fresh - np.diag(fresh)
        scores = np.triu(self._standardized(sums, variances) * (needed <= room))
        first, second = divmod(int(scores.argmax()), len(fresh))
        n_tests = len(fresh) * (len(fresh) + 1) / 2
        term = Term((first, second), scores[first, second])
        return _if_significant(term, _FALSE_PRODUCTS / n_tests)

    def shape(self, open_to: NDArray[np.bool_]) -> Term | None:
        """Do a feature's bins differ at all, as the hours of a day might?"""
        scores, squares = np.zeros(len(open_to)), self.rest**2
        for i in np.flatnonzero(open_to):
            sums, variances = (totals(self.bins[i], part) for part in (self.rest, squares))
            freedom = max(len(sums) - 1, 1)
            ratio = (self._standardized(sums, variances) ** 2).sum() / freedom
            # Wilson and Hilferty: the cube root of a chi-square variable is nearly normal.
            scores[i] = (ratio ** (1 / 3) - 1 + 2 / (9 * freedom)) / math.sqrt(2 / (9 * freedom))
        best = int(scores.argmax())
        term = Term((best,), scores[best], smooth=False)
        return _if_significant(term, _FALSE_SHAPES / len(scores))

    def explain(self, term: Term) -> None:
        if term.smooth:
            values = self.scores[list(term.features)].prod(axis=0)
            values -= values.mean()
            for known in self.basis:
                values -= known * (known @ values)
        else:
            bins = self.bins[term.features[0]]
            values = (totals(bins, self.rest) / np.maximum(np.bincount(bins), 1))[bins]
        values /= np.linalg.norm(values)
        self.basis.append(values)
        self.rest -= values * (values @ self.rest)
        self.novelty -= (self.scores @ values) ** 2 / len(values)

    def _standardized(self, sums: Floats, variances: Floats) -> Floats:
        """A term with no variation of its own left scores 0."""
        real = variances > _ROUNDING * (self.rest @ self.rest)
        return np.abs(sums) / np.sqrt(np.where(real, variances, np.inf))


def _if_significant(term: Term, false_rate: float) -> Term | None:
    return term if term.score > _NORMAL.inv_cdf(1 - false_rate / 2) else None
