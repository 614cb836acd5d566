"""The record of which bars a strategy learned from."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dynaq._checks import positive_number, whole_number
from dynaq.market.bars import stamp
from dynaq.trading.observations import Observations


@dataclass(frozen=True)
class Training:
    """Which bars a policy was learned from.

    Attributes
    ----------
    n_bars : int
    periods_per_year : float
        How many such bars make a year.
    first, last : str
        The times of the first and last bar.
    fingerprint : str
        SHA-256 of their times, closes and fill prices.
    symbols : tuple of str
        Those of a panel, or the legs of a pair.
    """

    n_bars: int
    periods_per_year: float
    first: str
    last: str
    fingerprint: str
    symbols: tuple[str, ...] = ()

    @classmethod
    def of(cls, seen: Observations) -> Self:
        panel, digest = seen.traded[0], hashlib.sha256()
        for array in (panel.times.to_numpy("datetime64[us]"), panel.closes, panel.fills):
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        span = stamp(panel.times[0]), stamp(panel.times[-1])
        symbols = () if panel.symbols is None else tuple(map(str, panel.symbols))
        return cls(len(seen), seen.periods_per_year, *span, digest.hexdigest(), symbols)

    @classmethod
    def from_description(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            whole_number("n_bars", stored["n_bars"]),
            positive_number("periods_per_year", stored["periods_per_year"]),
            str(stored["first"]),
            str(stored["last"]),
            str(stored["fingerprint"]),
            tuple(map(str, stored.get("symbols", ()))),
        )
