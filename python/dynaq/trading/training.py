"""The record of which bars a strategy learned from."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from dynaq._checks import Floats, positive_number, whole_number
from dynaq.market.bars import stamp
from dynaq.market.panel import Panel
from dynaq.market.terms import Terms
from dynaq.serving.baseline import Baseline
from dynaq.serving.blocks import Block
from dynaq.trading.observations import Observations

_RECENT_BARS = 250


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


class TrainingBars(NamedTuple):
    """What a strategy keeps of its bars until it is first served or saved. Measuring its baseline
    takes another pass over them, which a fit that is only looked at can do without."""

    block: Block
    times: Any
    baseline: Baseline  # only what is known without that pass

    @classmethod
    def of(cls, seen: Observations, inputs: Mapping[str, Floats], training: Training) -> Self:
        panel, terms = seen.traded
        block, recent = block_of(panel, inputs, terms), panel[-_RECENT_BARS:]
        known = ~np.isnan(recent.closes)
        costs = (recent.turnover_costs(terms) * known).sum(axis=0) / known.sum(axis=0).clip(1)
        # A fill at the next open earns nearly all of the next close's change.
        at_closes = np.array_equal(recent.fills, recent.closes, equal_nan=True)
        baseline = replace(
            Baseline.assumed(training, terms),
            symbols=training.symbols or (block.name,),
            costs=costs,
            lagged=bool(terms.lag) and at_closes,
        )
        return cls(block, panel.times, baseline)


def block_of(panel: Panel, inputs: Mapping[str, Floats], terms: Terms) -> Block:
    """Without its times. A pair's features are those of its spread, and stand for both legs."""
    wide = {name: np.array(np.broadcast_to(v, panel.closes.shape)) for name, v in inputs.items()}
    if column := terms.costs.spread_column:
        wide.setdefault(column, np.asarray(panel.spreads))
    return Block(np.ascontiguousarray(panel.closes), wide, name=panel.name)
