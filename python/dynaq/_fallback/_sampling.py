"""Random words (SplitMix64) and alias tables. Twin of qcore/sampling.pxi."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints

WORD = 2**64 - 1
_STRIDE = 0x9E3779B97F4A7C15
_STOCK_SIZE = 500  # NumPy would drop and retake the GIL for more, which starves other threads
_OFFSETS = np.arange(_STOCK_SIZE, 0, -1, dtype=np.uint64) * np.uint64(_STRIDE)


class Words:
    """The generator. NumPy mixes many counters at once, and `stock` holds them, last first."""

    def __init__(self) -> None:
        self.stock: list[int] = []
        self._end = 0

    def tell(self) -> int:
        return (self._end - len(self.stock) * _STRIDE) & WORD

    def seek(self, counter: int) -> None:
        self.stock.clear()
        self._end = counter

    def draw(self) -> int:
        return (self.stock or self.restock()).pop()

    def restock(self) -> list[int]:
        words = np.uint64(self._end) + _OFFSETS
        words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        self.stock += (words ^ (words >> np.uint64(31))).tolist()
        self._end = (self._end + _STOCK_SIZE * _STRIDE) & WORD
        return self.stock


def take(word: int, n: int) -> tuple[int, int]:
    """Read the word as a fraction. Return its first digit in base `n`, and the rest."""
    product = word * n
    return product >> 64, product & WORD


def alias_table(weights: Sequence[float]) -> tuple[list[int], list[int]]:
    """Vose's method. A 32-bit coin below a column's threshold keeps it; others take its alias."""
    n, total = len(weights), 0.0
    for weight in weights:  # sum() rounds differently from one Python to the next
        total += weight
    scaled = [weight * n for weight in weights]
    thresholds, aliases = [0] * n, list(range(n))
    lights = [column for column in range(n) if scaled[column] < total]
    heavies = [column for column in range(n) if scaled[column] >= total]
    while lights and heavies:
        light, heavy = lights.pop(), heavies[-1]
        thresholds[light], aliases[light] = int(scaled[light] / total * 2**32), heavy
        scaled[heavy] = (scaled[heavy] + scaled[light]) - total
        if scaled[heavy] < total:
            lights.append(heavies.pop())
    return thresholds, aliases


def build_aliases(offsets: Ints, weights: Floats, slots: NDArray[np.int32]) -> None:
    """Fill the alias table of each row `offsets[i]:offsets[i + 1]`."""
    span = slice(offsets[0], offsets[-1])
    listed = weights[span].tolist()
    thresholds: list[int] = []
    aliases: list[int] = []
    for first, end in pairwise((offsets - offsets[0]).tolist()):
        row_thresholds, row_aliases = alias_table(listed[first:end])
        thresholds += row_thresholds
        aliases += row_aliases
    slots[span, 0] = np.array(thresholds, np.uint32).view(np.int32)
    slots[span, 3] = aliases
    slots[span, 2] = slots[np.repeat(offsets[:-1], np.diff(offsets)) + slots[span, 3], 1]
