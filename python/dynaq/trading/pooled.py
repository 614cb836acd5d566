"""Many symbols as one body of evidence, with every move measured in its symbol's deviations."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np

from dynaq._checks import Bools, Floats
from dynaq.market.gauges import Gauges
from dynaq.market.scores import Forecast
from dynaq.trading.observations import Observations

_LARGEST_MOVE = 6.0  # deviations; one bad tick must not outweigh years of bars
_DEAR = 0.25  # deviations a trade: several times what any lasting effect earns in a bar
_CELLS_AT_ONCE = 1 << 16


class Portfolios(NamedTuple):
    """Each score as a portfolio that holds every symbol at its score times its share of risk.

    Symbols move together, so their bars are not independent. A portfolio has one gain a bar, and
    so counts evidence by bar. Each array has a row for each bar that decides.
    """

    holding: Floats  # the gain of a score of 1 throughout; NaN on a bar with nothing to trade
    gains: Floats  # by (bar, score)
    means: Floats  # each score's mean over the symbols
    costs: Floats  # of following each score

    def rows(self, span: slice) -> "Portfolios":
        return Portfolios(*(array[span] for array in self))


@dataclass(frozen=True, eq=False)
class PooledObservations(Observations):
    """The columns are scores. Moves and costs are in deviations."""

    whole: "PooledObservations | None" = None  # what these bars are a slice of

    def __getitem__(self, span: slice) -> Self:
        return replace(super().__getitem__(span), whole=self if self.whole is None else self.whole)

    @property
    def risk(self) -> Gauges:
        return cast(Gauges, self.gauges)

    @cached_property
    def moves(self) -> Floats:
        moves = self.terms.moves(self.panel.fills)
        moves /= self.risk.deviations[: len(moves)]
        return np.asarray(moves.clip(-_LARGEST_MOVE, _LARGEST_MOVE, out=moves))

    def charges(self, levels: Floats, bars: Any, periods: float) -> Floats:
        return np.asarray(super().charges(levels, bars, periods) / self.risk.deviations[bars])

    def axes(self, forecast: Forecast) -> list[Floats]:
        """What a pooled table is indexed by: the forecast, and the cost of trading."""
        return [forecast.of(self.columns, self.risk.shares), self.risk.costs / self.risk.deviations]

    @cached_property
    def portfolios(self) -> Portfolios:
        """For each of `moves`. They are found once for the whole, however many windows ask."""
        n_moves = max(len(self) - self.terms.lag - 1, 0)
        if self.whole is not None:
            found = self.whole.portfolios.rows(slice(self.offset, self.offset + n_moves))
            return found._replace(holding=np.where(self._unfinished(), np.nan, found.holding))
        by_score = np.zeros((3, n_moves, len(self.columns)))
        found = Portfolios(np.empty(n_moves), *by_score)
        step = _CELLS_AT_ONCE // self.panel.n_symbols + 1
        for start in range(0, n_moves, step):
            self._fill(found, start, min(start + step, n_moves))
        return found

    def _unfinished(self) -> Bools:
        """For each of `moves`: whether a symbol's ends in a fill that these bars do not show."""
        fills = self.panel.fills[self.terms.lag :]
        filled = ~np.isnan(fills[::-1, np.isnan(fills[-1:]).any(axis=0)])
        last_fills = len(fills) - 1 - filled.argmax(axis=0) if filled.size else []
        return np.isin(np.arange(len(fills) - 1), last_fills)

    def _moves_from(self, start: int, stop: int) -> Floats:
        """Some of `moves`, found from as few bars as it takes."""
        end, fills = stop + self.terms.lag + 1, self.panel.fills
        waiting = np.isnan(fills[end - 1]) & ~np.isnan(fills[start:end]).all(axis=0)
        if waiting.any():
            end += 1 + int(np.isnan(fills[end - 1 :, waiting]).argmin(axis=0).max())
        return self[start:end].moves[: stop - start]

    def _fill(self, found: Portfolios, start: int, stop: int) -> None:
        bars, moves = slice(start, stop), self._moves_from(start, stop)
        risk, tradable = self.risk[bars], ~(np.isnan(moves) | self[bars].closed)
        unit_costs = risk.costs / risk.deviations
        weights = _less_for_the_dear(risk.shares, unit_costs)
        shares, gains, costs = (
            np.where(tradable, weights * factor, 0.0).astype(np.float32)
            for factor in (1.0, moves, unit_costs)
        )
        found.holding[bars] = np.where(tradable.any(axis=1), gains.sum(axis=1), np.nan)
        later = slice(max(start, 1), stop)  # nothing comes before the very first bar
        for i, scores in enumerate(self.columns):
            found.gains[bars, i] = np.einsum("ij,ij->i", scores[bars], gains)
            found.means[bars, i] = np.einsum("ij,ij->i", scores[bars], shares)
            turnover = np.abs(scores[later] - scores[later.start - 1 : stop - 1])
            found.costs[later, i] = np.einsum("ij,ij->i", turnover, costs[later.start - start :])


def _less_for_the_dear(shares: Floats, costs: Floats) -> Floats:
    """The planner will hardly trade a dear symbol, so its costs must not hide the others' edge."""
    if not (costs > _DEAR).any():
        return shares
    kept = shares * (_DEAR / np.fmax(costs, _DEAR)) ** 2
    totals = kept.sum(axis=1, keepdims=True)
    return np.asarray(kept / np.where(totals > 0, totals, 1.0))
