"""Random words (SplitMix64) and alias tables. Twin of qcore/sampling.pxi."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints

WORD = 2**64 - 1
_STRIDE = 0x9E3779B97F4A7C15
_BATCH = 500  # NumPy would drop and retake the GIL for more, which starves other threads


class SplitMix64:
    """Each word is a scrambled counter, so NumPy can make a batch of them ahead."""

    def __init__(self, counter: int) -> None:
        self._last = counter  # of the batch
        self._ahead: list[int] = []  # the next word last

    @property
    def counter(self) -> int:
        return (self._last - len(self._ahead) * _STRIDE) & WORD

    def draw(self) -> int:
        if not self._ahead:
            words = np.arange(_BATCH, 0, -1, dtype=np.uint64) * _STRIDE + self.counter
            words = (words ^ words >> 30) * 0xBF58476D1CE4E5B9
            words = (words ^ words >> 27) * 0x94D049BB133111EB
            last = self._last + _BATCH * _STRIDE
            self._ahead, self._last = (words ^ words >> 31).tolist(), last
        return self._ahead.pop()


def take(word: int, n: int) -> tuple[int, int]:
    """Read the word as a fraction. Return its first digit in base `n`, and the rest."""
    product = word * n
    return product >> 64, product & WORD


def slot_fields(slots: NDArray[np.int32]) -> tuple[Any, ...]:
    """Each slot's threshold, own outcome, alias outcome and alias column."""
    return slots.view(np.uint32)[:, 0].data, *(slots[:, field].data for field in (1, 2, 3))


def sample_slots(fields: tuple[Any, ...], first: int, end: int, word: int) -> tuple[int, int]:
    """An outcome of the alias table in slots `first` to `end`, and the slot that owns it."""
    thresholds, owns, aliases, alias_columns = fields
    digits = word * (end - first) >> 32  # a column, and then a 32-bit coin
    slot = first + (digits >> 32)
    if digits & 0xFFFFFFFF < thresholds[slot]:
        return owns[slot], slot
    return aliases[slot], first + alias_columns[slot]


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
    for first, end in pairwise(offsets.tolist()):
        thresholds, aliases = alias_table(weights[first:end].tolist())
        row = slots[first:end]
        row[:, 0].view(np.uint32)[:], row[:, 2], row[:, 3] = thresholds, row[aliases, 1], aliases
