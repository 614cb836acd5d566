"""What a strategy sees: prices and features, as bars x symbols."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Bools, Floats
from dynaq.market.gauges import Gauges
from dynaq.market.panel import Panel
from dynaq.market.sizing import Sizer
from dynaq.market.stats import periods_per_year
from dynaq.market.terms import Terms

MIN_EXAMPLES = 30
_TYPICAL_BARS = 256


@dataclass(frozen=True, eq=False)
class Observations:
    """Features never look ahead, so a slice of the bars knows nothing later."""

    panel: Panel
    terms: Terms
    names: Sequence[str]
    columns: Sequence[NDArray[Any]]  # (bars, symbols) for each name; NaN where it is unknown
    gauges: Gauges | None = None  # for sizing; one symbol in shares of equity or units has none
    in_session: Bools | None = None  # by bar: whether a position may be wanted after it
    shadowed: tuple[str, ...] = ()  # feature functions that are named like a different column
    offset: int = 0  # where a slice starts in the whole
    memo: dict[Any, Any] = field(default_factory=dict)  # shared by all slices of the whole
    inputs: Mapping[str, Floats] = field(default_factory=dict, kw_only=True)  # before scoring

    def __len__(self) -> int:
        return len(self.panel.times)

    def __getitem__(self, span: slice) -> Self:
        return replace(
            self,
            offset=self.offset + span.indices(len(self))[0],
            panel=self.panel[span],
            columns=[column[span] for column in self.columns],
            inputs={name: values[span] for name, values in self.inputs.items()},
            gauges=None if self.gauges is None else self.gauges[span],
            in_session=None if self.in_session is None else self.in_session[span],
        )

    @cached_property
    def periods_per_year(self) -> float:
        return periods_per_year(self.panel.times)

    @cached_property
    def moves(self) -> Floats:
        """What a position of 1 on each bar gains before costs, as far as these bars show it."""
        return self.terms.moves(self.panel.fills)

    @cached_property
    def closed(self) -> Bools:
        """By (bar, symbol): where nothing may be held, being out of session or not listed."""
        closed = np.False_ if self.gauges is None else self.gauges.shares == 0
        if self.in_session is not None:
            closed = closed | ~self.in_session[:, None]
        return np.broadcast_to(closed, self.panel.closes.shape)

    @property
    def closing_rate(self) -> float:
        """The share of the bars in session after which it closes."""
        if self.in_session is None or not self.in_session.any():
            return 0.0
        return float(np.sum(self.in_session[:-1] & ~self.in_session[1:]) / self.in_session.sum())

    @cached_property
    def usable(self) -> Bools:
        """For each of `moves`, whether it could be traded, with every feature known."""
        unknown = np.isnan(self.moves) | self.closed[: len(self.moves)]
        for column in self.columns:
            unknown |= np.isnan(column[: len(unknown)])
        self.require_examples(unknown.size - int(np.count_nonzero(unknown)))
        return np.asarray(~unknown)

    @cached_property
    def examples(self) -> tuple[list[Floats], Floats]:
        """The features and the move that followed, where usable: one symbol after another."""
        found = np.flatnonzero(self.usable.T)
        unbroken = found[-1] - found[0] + 1 == len(found)
        rows = slice(found[0], found[-1] + 1) if unbroken else found  # a slice copies nothing
        arrays = (
            array[: len(self.moves)].ravel("F")[rows] for array in (self.moves, *self.columns)
        )
        moves, *columns = (np.asarray(array, float) for array in arrays)
        return columns, moves

    def require_examples(self, count: int) -> None:
        if count < MIN_EXAMPLES:
            in_session = "" if self.in_session is None else " are in the session and"
            raise ValueError(
                f"too few bars to learn from: of {len(self):,} training bars, {count}{in_session} "
                f"have every feature and a known outcome, and {MIN_EXAMPLES} are needed; "
                "use more bars or shorter features"
            )

    def charges(self, levels: Floats, bars: Any, periods: float) -> Floats:
        """By (held, wanted, bar, symbol): the cost of each change, in the units of `moves`."""
        held, wanted = levels[:, None, None, None], levels[:, None, None]
        return self.panel.charge(self.terms, held, wanted, periods, bars)

    def mean_charges(self, levels: Floats) -> Floats:
        """By (held, wanted): the cost of each change of position on a typical bar."""
        bars = slice(None, None, (self.panel.closes.size // _TYPICAL_BARS + 1) | 1)
        periods = self.periods_per_year if self.terms.costs.lends else 1.0
        charges = self.charges(levels, bars, periods)
        if not (known := ~np.isnan(charges[0, 0])).any():
            return np.asarray(np.nanmean(self.charges(levels, slice(None), periods), axis=(2, 3)))
        open_to_trade = known & ~self.closed[bars]
        return np.asarray(charges[:, :, open_to_trade if open_to_trade.any() else known].mean(-1))

    # A pair is seen as one spread, and traded as two legs. For all else these change nothing.

    def hedged_on(self, train: slice) -> Self:
        """These bars as they look to one who has studied only those in `train`."""
        return self

    @property
    def traded(self) -> tuple[Panel, Terms]:
        """The prices that the ledger trades at, and on what terms."""
        return self.panel, self.terms

    def orders(self, positions: Floats, sizer: Sizer, periods_per_year: float) -> Floats:
        """Positions as the targets that the ledger takes."""
        return sizer.run(positions, self.gauges, periods_per_year)

    def sizer(self) -> Sizer:
        return Sizer(self.traded[1].sizing, self.terms.lag, self.panel.n_symbols)
