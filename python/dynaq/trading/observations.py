"""What a strategy sees: prices and features, as bars x symbols."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dynaq._checks import Floats
from dynaq.market.panel import Panel
from dynaq.market.stats import periods_per_year
from dynaq.market.terms import Terms

MIN_EXAMPLES = 30


@dataclass(frozen=True, eq=False)
class Observations:
    """Features never look ahead, so a slice of the bars knows nothing later."""

    panel: Panel
    columns: Sequence[Floats]  # (bars, symbols) for each feature; NaN where it is unknown
    terms: Terms
    shadowed: tuple[str, ...] = ()  # feature functions that are named like a different column

    def __len__(self) -> int:
        return len(self.panel.times)

    def __getitem__(self, span: slice) -> "Observations":
        return replace(self, panel=self.panel[span], columns=[c[span] for c in self.columns])

    @cached_property
    def moves(self) -> Floats:
        """What a target of 1 on each bar gains before costs, as far as these bars show it."""
        return self.terms.moves(self.panel.fills)

    @cached_property
    def examples(self) -> tuple[list[Floats], Floats]:
        """The features and the move that followed, wherever all are known: symbol by symbol."""
        moves = self.moves.ravel("F")
        columns = [column[: len(self.moves)].ravel("F") for column in self.columns]
        found = np.flatnonzero(~np.any([np.isnan(values) for values in (moves, *columns)], axis=0))
        if len(found) < MIN_EXAMPLES:
            raise ValueError(
                f"too few bars to learn from: of {len(self):,} training bars, {len(found)} have "
                f"every feature and a known outcome, and {MIN_EXAMPLES} are needed; "
                "use more bars or shorter features"
            )
        unbroken = found[-1] - found[0] + 1 == len(found)
        rows = slice(found[0], found[-1] + 1) if unbroken else found  # a slice copies nothing
        return [column[rows] for column in columns], moves[rows]

    def charge(self, held: Floats, wanted: Floats, prices: Floats) -> Floats:
        periods = periods_per_year(self.panel.times) if self.terms.costs.borrow else 1.0
        return self.terms.charge(held, wanted, prices, periods)

    def mean_charges(self, levels: Floats) -> Floats:
        """(held, wanted): the cost of each change of position, at these bars' typical prices."""
        prices = self.panel.fills[:: len(self) // 256 + 1].ravel()
        charges = self.charge(levels[:, None, None], levels[:, None], prices)
        return np.asarray(charges.mean(axis=-1))
