"""What a host allows on one bar: no shorts, no longs, no growth, or only some positions."""

from collections.abc import Collection, Sequence
from typing import Literal, TypeAlias

import numpy as np

from dynaq._checks import Floats, one_of

Allowed: TypeAlias = Literal["long", "short", "reduce"] | Collection[float]


class Restriction:
    def __init__(self, by_symbol: Sequence[Allowed | None], levels: Floats) -> None:
        words = [allowed if isinstance(allowed, str) else None for allowed in by_symbol]
        for word in set(words) - {None}:
            one_of("allowed, unless it lists positions,", word, ("long", "short", "reduce"))
        self._words = np.array(words)
        self._choices = {
            symbol: levels[np.isin(levels, list(allowed))]
            for symbol, allowed in enumerate(by_symbol)
            if allowed is not None and not isinstance(allowed, str)
        }
        if not all(map(len, self._choices.values())):
            raise ValueError(f"allowed must hold one of the positions {levels.tolist()}")

    def clipped(self, wanted: Floats, held: Floats) -> Floats:
        """By the words alone, which hold for units as for positions."""
        long, short, reduce = (self._words == word for word in ("long", "short", "reduce"))
        low = np.where(reduce, np.minimum(held, 0.0), np.where(long, 0.0, -np.inf))
        high = np.where(reduce, np.maximum(held, 0.0), np.where(short, 0.0, np.inf))
        return wanted.clip(low, high)

    def nearest(self, wanted: Floats, held: Floats) -> Floats:
        """The allowed positions that are nearest to those wanted."""
        taken = self.clipped(wanted, held)
        for symbol, choices in self._choices.items():
            taken[symbol] = choices[np.abs(choices - wanted[symbol]).argmin()]
        return taken
