"""A few of the training bars, by which other prices are known to be of the same market or not."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dynaq._checks import Floats

_N_SPREAD, _N_LAST, _N_SYMBOLS = 48, 16, 8
_FEWEST_MOVES = 5
_MISMATCH = 0.3  # of a move; two funds that are 90% correlated differ by about half of one
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Landmarks(NamedTuple):
    symbols: tuple[str, ...]
    stamps: Floats  # ascending
    closes: Floats  # by (landmark, symbol, the bar before or the bar itself)

    @classmethod
    def chosen(cls, symbols: Sequence[str], stamps: Floats, closes: Floats) -> Self:
        """The last bars, and those whose times have the smallest hashes. Two fits on overlapping
        spans then choose many of the same."""
        hashes = stamps.astype(np.int64).view(np.uint64) * _GOLDEN
        spread = np.argpartition(hashes, min(_N_SPREAD, len(stamps) - 1))[:_N_SPREAD]
        rows = np.union1d(spread, np.arange(max(len(stamps) - _N_LAST, 0), len(stamps)))
        fullest = np.argsort(np.isnan(closes[rows]).sum(axis=0), kind="stable")[:_N_SYMBOLS]
        marks = cls(tuple(symbols[j] for j in fullest), stamps[rows], closes)
        return marks.found_in(symbols, stamps, closes)

    def found_in(self, symbols: Sequence[str], stamps: Floats, closes: Floats) -> Self:
        """As many of these landmarks as other bars have, with those bars' own closes."""
        rows = stamps.searchsorted(self.stamps).clip(max=len(stamps) - 1)
        rows = rows[(stamps[rows] == self.stamps) & (rows > 0)]
        shared = tuple(symbol for symbol in self.symbols if symbol in symbols)
        columns = list(map(symbols.index, shared))
        pairs = np.stack([closes[rows - 1][:, columns], closes[rows][:, columns]], axis=-1)
        return type(self)(shared, stamps[rows], pairs)

    def agree_with(self, other: "Landmarks") -> bool | None:
        """Whether most shared symbols moved alike; None if too few moves are shared to tell.

        Prices may have been adjusted since, by a factor or by an amount.
        """
        _, rows, other_rows = np.intersect1d(self.stamps, other.stamps, return_indices=True)
        votes = []
        for j, symbol in enumerate(self.symbols):
            if symbol not in other.symbols:
                continue
            a, b = self.closes[rows, j], other.closes[other_rows, other.symbols.index(symbol)]
            moved = np.isfinite(a + b).all(axis=1) & (a[:, 0] != a[:, 1]) & (b[:, 0] != 0)
            if moved.sum() >= _FEWEST_MOVES:
                a, b = a[moved], b[moved]
                ratios = np.diff(b)[:, 0] / np.diff(a)[:, 0]
                errors = np.minimum(abs(ratios - 1), abs(ratios * a[:, 0] / b[:, 0] - 1))
                votes.append(np.median(errors) < _MISMATCH)
        return bool(np.mean(votes) >= 0.5) if votes else None

    @classmethod
    def checked(cls, symbols: Any, stamps: Any, closes: Any) -> Self:
        """From stored values, in which None is NaN."""
        symbols, stamps = tuple(map(str, symbols)), np.array(stamps, float).reshape(-1)
        return cls(symbols, stamps, np.array(closes, float).reshape(len(stamps), len(symbols), 2))
