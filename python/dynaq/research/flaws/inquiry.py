"""Runs the checks on a result that would be an edge, and weighs what they find."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dynaq._checks import Floats
from dynaq.market.accounts import Accounts
from dynaq.market.bars import listed
from dynaq.market.panel import Panel
from dynaq.market.stats import regress
from dynaq.research.flaws import foresight, jumps, patterns
from dynaq.research.flaws.record import Flaw, SymbolRecord, correlation
from dynaq.research.verdict import SIGNIFICANCE, p_value_of

# Flaws make a result suspect if they account for the first share of its gain, or for the second
# where what is left could be luck.
_MOST, _MUCH = 0.5, 0.2
_AS_GOOD = 0.7  # of the gain that the best explanation accounts for
_SCREENED_CELLS, _FEWEST_SCREENED = 60_000, 4
_OTHERS = 16
_FEWEST_BARS = 30
_HEDGED = -0.8  # the correlation of two symbols' targets
_SPREAD_MOVE, _SPREAD_CROSSINGS = 0.1, 6


@dataclass(frozen=True, eq=False)
class Inquiry:
    """Into the gain of `run` over `rival`, the targets that its verdict holds it against."""

    run: Accounts
    rival: Floats  # broadcasts against the run's orders
    beta: float  # how much of the rival counts
    history: Panel  # the run's bars, after any that it trained on
    features: Mapping[str, Any]  # the user's own, by the history's (bar, symbol)
    judges_targets: bool  # whether they may rest on more than each symbol's past prices

    def suspicion(self) -> str:
        """The cause, the evidence and the cure; nothing, if the gain stands."""
        if words := self._uncharged_legs():
            return words
        n_symbols = self.history.n_symbols
        most = max(_SCREENED_CELLS // len(self.history.times), _FEWEST_SCREENED)
        # Flaws that supply a panel's gain show among the symbols that gained most.
        if n_symbols > most:
            leaders = self._records(np.argsort(-self._gains_by_symbol())[:most])
            if _share(self._flaws(leaders), leaders) < _MUCH:
                return ""
        records = self._records(range(n_symbols))
        return self._weighed(records) or self._weighed(_as_one_spread(records))

    def _weighed(self, records: Sequence[SymbolRecord]) -> str:
        flaws = self._flaws(records)
        share = _share(flaws, records)
        if share < _MUCH or (share < _MOST and self._rest_stands(flaws, records)):
            return ""
        by_cause = pd.Series([flaw.gains.sum() for flaw in flaws], [flaw.cause for flaw in flaws])
        cause = by_cause.groupby(level=0).sum().idxmax()
        alike = [flaw for flaw in flaws if flaw.cause == cause]
        alike.sort(key=lambda flaw: (not flaw.is_its_own, -flaw.gains.sum()))
        names = [flaw.record.name for flaw in alike if flaw.record.name is not None]
        where = f" in {listed(names, 3)}" if names else ""
        whose = f"in {listed(names[:1])}, " if len(names) > 1 else ""
        part = "the gain" if share > 0.9 else f"{share:.0%} of the gain"
        return f"{part} looks like {cause}{where}: {whose}{alike[0].evidence}. {alike[0].cure}."

    def _flaws(self, records: Sequence[SymbolRecord]) -> list[Flaw]:
        """For each record, the first flaw that accounts for about as much as any does."""
        found: dict[SymbolRecord, list[Flaw]] = {}
        for flaw in self._signatures(records):
            found.setdefault(flaw.record, []).append(flaw)
        chosen = []
        for flaws in found.values():
            amounts = np.array([flaw.gains.sum() for flaw in flaws])
            enough = min(amounts.max(), _AS_GOOD * min(amounts.max(), flaws[0].record.gains.sum()))
            chosen.append(flaws[int(np.argmax(amounts >= enough))])
        return chosen

    def _signatures(self, records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
        """The most specific come first."""
        yield from jumps.bad_ticks(records)
        yield from jumps.splits(records)
        yield from jumps.payouts(records)
        yield from patterns.stale_opens(records)
        yield from patterns.smoothing(records)
        yield from patterns.carried_prices(records)
        yield from patterns.coarse_tick(records)
        yield from patterns.bounce(records)
        yield from patterns.two_levels(records)
        if len(records) > 1:
            yield from patterns.late_prices(records, self._others)
        yield from foresight.foresight(records, self.judges_targets)
        yield from jumps.foreseen_jumps(records)
        yield from foresight.predictable_prices(records)

    def _rest_stands(self, flaws: Sequence[Flaw], records: Sequence[SymbolRecord]) -> bool:
        rest = np.zeros(len(self.history.times))
        for record in records:
            rest[record.rows] += record.gains - record.cost * record.turnover
        for flaw in flaws:
            rest[flaw.record.rows] -= flaw.gains
        return p_value_of(rest[self._start :]) < SIGNIFICANCE

    def _uncharged_legs(self) -> str:
        """Basis points of a spread's own value are far less than those of its two legs."""
        terms, costs = self.run.terms, self.run.terms.costs
        in_money = costs.per_unit or costs.spread or costs.per_order or costs.impact
        if terms.fractional or in_money or not costs.bps or self.history.n_symbols > 1:
            return ""
        prices = self.history.closes[~np.isnan(self.history.closes)]
        move, value = np.abs(np.diff(prices)).mean(), np.abs(prices).mean()
        crossings = np.count_nonzero(np.diff(prices > 0))
        if move < _SPREAD_MOVE * value and crossings < _SPREAD_CROSSINGS:
            return ""
        return (
            f"these prices look like a spread: they move by {move:.2g} a bar beside a value of "
            f"{value:.2g}{', and pass through zero' * bool(crossings)}, so basis points of that "
            "value leave its legs' costs unpaid. Trade the legs with dq.Pair (--pair), or charge "
            "Costs(per_unit=...)."
        )

    @property
    def _start(self) -> int:
        return len(self.history.times) - len(self.run.orders)

    def _gains_by_symbol(self) -> Floats:
        moves = self.run.terms.moves(self.run.panel.fills)
        moves[np.isnan(moves)] = 0.0
        ours, theirs = self.run.orders, np.broadcast_to(self.rival, self.run.orders.shape)
        ours, theirs = (np.einsum("ij,ij->j", a[: len(moves)], moves) for a in (ours, theirs))
        return np.asarray(ours - self.beta * theirs)

    @cached_property
    def _others(self) -> Floats:
        """By bar, the joint direction of an even spread of the symbols."""
        closes = self.history.closes[:, :: self.history.n_symbols // _OTHERS + 1]
        return np.append(0.0, np.nansum(np.sign(np.diff(closes, axis=0)), axis=1))

    def _records(self, symbols: Any) -> list[SymbolRecord]:
        history, terms, orders = self.history, self.run.terms, self.run.orders
        rival, start = np.broadcast_to(self.rival, orders.shape), self._start + terms.lag
        sizes = np.ones(history.n_symbols)
        sizes[symbols] = [np.abs(orders[:, symbol]).max() or 1.0 for symbol in symbols]
        sampled = slice(None, None, len(orders) // 100 + 1)
        charges = pd.DataFrame(self.run.panel.charge(terms, 0.0, sizes, np.inf, sampled) / sizes)
        costs = charges.mean().fillna(0.0).to_numpy()
        records = []
        for symbol in symbols:
            closes, fills = history.closes[:, symbol].copy(), history.fills[:, symbol].copy()
            rows = np.flatnonzero(~np.isnan(closes + fills))
            if np.count_nonzero(rows >= start) < _FEWEST_BARS:
                continue
            held = np.pad(orders[:, symbol] - self.beta * rival[:, symbol], (start, 0))[rows]
            decided, times = np.maximum(rows - terms.lag, 0), history.times[rows]
            record = SymbolRecord(
                name=None if history.symbols is None else str(history.symbols[symbol]),
                rows=rows,
                times=times,
                closes=closes[rows],
                fills=fills[rows],
                volumes=history.volumes[symbol] if history.volumes else None,
                held=held,
                features={
                    name: values[decided, min(symbol, values.shape[1] - 1)].astype(float)
                    for name, values in self.features.items()
                },
                first_tested=int(rows.searchsorted(start)),
                lag=terms.lag,
                cost=float(costs[symbol]),
                fractional=terms.fractional,
            )
            records.append(record)
        return records


def _share(flaws: Sequence[Flaw], records: Sequence[SymbolRecord]) -> float:
    total = sum(record.gains.sum() for record in records)
    return float(sum(flaw.gains.sum() for flaw in flaws) / total) if total > 0 else 0.0


def _as_one_spread(records: Sequence[SymbolRecord]) -> list[SymbolRecord]:
    """Two symbols that hedge each other. A leg's flaw is plainer without the moves they share."""
    if len(records) != 2:
        return []
    first, second = records
    rows, ours, theirs = np.intersect1d(first.rows, second.rows, True, return_indices=True)
    tested = int(ours.searchsorted(first.first_tested))
    held, hedge = first.held[ours], second.held[theirs]
    if len(rows) - tested < _FEWEST_BARS or correlation(held, hedge) > _HEDGED:
        return []
    ratio = regress(held[tested:], hedge[tested:])[0]

    def hedged(one: Floats, other: Floats) -> Floats:
        one, other = one[ours], other[theirs]
        return one * other**ratio if first.fractional else one + ratio * other

    spread = replace(
        first,
        name=f"{first.name} less {second.name}",
        rows=rows,
        times=first.times[ours],
        closes=hedged(first.closes, second.closes),
        fills=hedged(first.fills, second.fills),
        volumes=None,
        held=held,
        features={name: values[ours] for name, values in first.features.items()},
        first_tested=tested,
        cost=first.cost - ratio * second.cost,
    )
    return [spread]
