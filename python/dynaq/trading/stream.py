"""A pooled strategy on bars that come a few at a time, by the same steps as its backtest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq._checks import Bools, Floats, whole_number
from dynaq.market.bars import priced, split_symbols
from dynaq.market.feature_kinds import Across, Indicator
from dynaq.market.gauges import Gauges
from dynaq.market.panel import Panel, bars_by_symbol
from dynaq.market.scores import Forecast, Scorer, inputs_of, score_names
from dynaq.market.sizing import Sizer
from dynaq.serving.blocks import Block, Symbols, is_arrays
from dynaq.serving.restrictions import Restriction
from dynaq.trading.base import BaseStrategy
from dynaq.trading.dyna import POOLED_AXES
from dynaq.trading.observing import aligned, spread_values
from dynaq.trading.pair import Pair, SpreadObservations, struck
from dynaq.trading.pooled import PooledObservations
from dynaq.trading.training import block_of

_GAUGER_ARRAYS = ("listings", "weights", "moves", "last_deviations", "last_shares", "common")
_DAY = np.timedelta64(1, "D")


class Stream:
    """`strategy` must not be fitted again while this runs."""

    def __init__(
        self, strategy: BaseStrategy[Any], forecast: Forecast | None, symbols: Sequence[str]
    ) -> None:
        self._strategy, self._forecast, self._hedge = strategy, forecast, strategy.hedge
        self.hedge_ratio, terms = strategy.hedge_ratio, strategy.terms
        # Costs that differ by symbol are laid out once, so that no bar needs the symbols' names.
        self._terms = replace(
            terms, costs=terms.costs.for_symbols(None if symbols == ("",) else symbols)
        )
        self._seen_terms = replace(self._terms, sizing="units") if self._hedge else self._terms
        deciders = [None] if self._hedge else symbols
        self._names, self._inputs = score_names(strategy.features), inputs_of(strategy.features)
        self._scorer = Scorer(strategy.features, deciders, self._seen_terms.fractional)
        self._sizer = Sizer(terms.sizing, terms.lag, len(deciders))
        self._days_a_bar = 365.25 / strategy.training.periods_per_year
        self._day = np.zeros(())  # of the last bar
        self._spreads = np.zeros(len(symbols))  # the last that each symbol had
        self._struck = np.full(1 + len(symbols), np.nan)  # see `struck`; for a pair alone
        self.levels = np.zeros((2, len(deciders)))
        self._fixed_costs = None
        cheap, dear = (self._costs(self._prices(np.full((1, len(symbols)), p))) for p in (1.0, 9.0))
        if np.array_equal(cheap, dear) and not terms.costs.spread_column:
            self._fixed_costs = np.array(cheap)
        # A run over no bars lays out the scorer's memory.
        none = np.empty((0, len(deciders)))
        self._scorer.run(np.empty(0), none, none, {f.name: none for f in self._inputs})
        self._last: Any = np.full((len(self._names) + 3, len(deciders)), np.nan)

    @property
    def n_bars(self) -> int:
        return self._scorer.gauger.n_bars

    def read(self, bars: Any) -> tuple[Block, Symbols | None]:
        terms, hedge = self._strategy.terms, self._hedge
        if hedge is None:
            if isinstance(bars, Pair):
                raise ValueError("this strategy learned from bars, not from a Pair")
            panel, inputs, _ = aligned(bars, self._inputs, terms)
        else:
            legs = self._legs(bars)
            panel = Panel.of_bars(legs, terms)
            first = next(iter(legs.values()))
            inputs, _ = spread_values(first, hedge.spread(panel), self._strategy.features)
        symbols = None if panel.symbols is None else tuple(panel.symbols)
        return block_of(panel, inputs, terms).at(panel.times), symbols

    def _legs(self, bars: Any) -> dict[Any, Any]:
        if isinstance(bars, Pair):
            if bars.hedge_ratio not in (None, self.hedge_ratio):
                raise ValueError(f"a trader keeps the hedge ratio of its fit, {self.hedge_ratio:g}")
            return dict(bars.legs)
        legs = {name: priced(leg) for name, leg in bars_by_symbol(bars).items()}
        names = self._strategy.training.symbols
        if sorted(map(str, legs)) != sorted(names):
            raise ValueError(f"this strategy learned from a Pair, and needs both its legs: {names}")
        ordered = sorted(legs, key=lambda name: names.index(str(name)))
        times = legs[ordered[0]].index.intersection(legs[ordered[1]].index)
        return {name: legs[name].loc[times] for name in ordered}

    def run(
        self, block: Block, in_session: Bools | None, restriction: Restriction | None
    ) -> Floats:
        """The targets after each of these bars. A restriction is for a single bar."""
        seen, held = self._observe(block, in_session), self.levels[0]
        positions = self._strategy.decide(seen, held).positions
        if restriction is not None:
            positions = np.where(seen.closed, 0.0, restriction.nearest(positions[0], held))
        self.levels = np.array([positions[-1], positions[-2] if len(block) > 1 else held])
        self._last = seen if len(block) == 1 else _last_row(seen)
        periods = self._strategy.training.periods_per_year
        if not (isinstance(seen, SpreadObservations) and self._terms.fractional):
            return np.ascontiguousarray(seen.orders(positions, self._sizer, periods))
        shares = seen.shares_and_splits(positions, self._sizer, periods)
        rows, targets = struck(np.vstack([self._struck, shares]))
        self._struck[:] = rows[-1]
        return targets[1:]

    def _observe(self, block: Block, in_session: Bools | None) -> PooledObservations:
        if block.clock is None:
            days = self._day + self._days_a_bar * np.arange(1, len(block) + 1)
        else:
            days = (block.clock - np.datetime64("1970")) / _DAY
        self._day[...] = days[-1]
        prices = self._prices(block.closes, self._known_spreads(block))
        panel = prices if self._hedge is None else self._hedge.spread(prices)
        inputs = {f.name: block.inputs[f.name][:, : panel.n_symbols] for f in self._inputs}
        gauges, scores = self._scorer.run(days, panel.closes, self._costs(prices), inputs)
        seen = panel, self._seen_terms, self._names, scores, gauges, in_session
        if self._hedge is None:
            return PooledObservations(*seen)
        return SpreadObservations(
            *seen, legs=prices, hedge=self._hedge, ledger_terms=self._terms, observe=cast(Any, None)
        )

    def _prices(self, closes: Floats, spreads: Floats | None = None) -> Panel:
        """Only the length of a panel's times is asked for here, so the closes stand in for them."""
        return Panel(cast(Any, closes), closes, closes, None, spreads)

    def _known_spreads(self, block: Block) -> Floats | None:
        """A bar with no spread of its own has the last one."""
        if not (column := self._terms.costs.spread_column):
            return None
        spreads = np.vstack([self._spreads, block.inputs[column]])
        rows = np.maximum.accumulate(np.arange(len(spreads))[:, None] * (spreads >= 0))
        spreads = np.take_along_axis(spreads, rows, axis=0)
        self._spreads[:] = spreads[-1]
        return spreads[1:]

    def _costs(self, prices: Panel) -> Floats:
        if (fixed := self._fixed_costs) is not None:
            return fixed if len(prices.closes) == 1 else np.tile(fixed, (len(prices.closes), 1))
        if self._hedge is None:
            return prices.turnover_costs(self._terms)
        return self._hedge.charge(prices, self._terms, 0.0, 1.0, np.inf, slice(None))

    def _last_row(self) -> Floats:
        return self._last if isinstance(self._last, np.ndarray) else _last_row(self._last)

    def last_seen(self) -> dict[str, Floats]:
        """The last bar's scores, after the table's axes if it has its own."""
        *scores, deviations, shares, costs = self._last_row()[:, None]
        values = dict(zip(self._names, scores, strict=True))
        if self._forecast is not None:
            columns = [column.astype(np.float32) for column in scores]
            gauges = Gauges(costs, deviations, shares, costs, costs[:, 0])
            seen = PooledObservations(
                self._prices(costs), self._terms, self._names, columns, gauges
            )
            values = dict(zip(POOLED_AXES, seen.axes(self._forecast), strict=True)) | values
        return {name: column[0] for name, column in values.items()}

    def last_inputs(self) -> dict[str, Floats]:
        means = {f.name: self._scorer.memory[f"last {f.name}"] for f in self._inputs}
        return {name: np.where(m[:, 1] > 0, m[:, 0], np.nan) for name, m in means.items()}

    def _indicators(self) -> dict[str, Indicator]:
        """By their keys in the scorer's memory."""
        inner = {f.name: f.feature if isinstance(f, Across) else f for f in self._strategy.features}
        return {name: f for name, f in inner.items() if isinstance(f, Indicator)}

    def rescale(self, symbol: int, factor: float) -> None:
        """qcore/_panel.pyx has the layout of these rows."""
        gauger = self._scorer.gauger
        gauger.listings[symbol, 1] *= factor
        if not gauger.relative:
            gauger.listings[symbol, [4, 6]] *= factor * factor
            gauger.last_deviations[symbol] *= factor
        for name, indicator in self._indicators().items():
            own = self._scorer.memory[name][symbol]
            own[1] *= factor
            core.runtime.rescale(indicator.row(), own[3:], factor)

    def arrays(self) -> dict[str, NDArray[Any]]:
        gauger, sizer = self._scorer.gauger, self._sizer
        arrays: dict[str, NDArray[Any]] = {name: getattr(gauger, name) for name in _GAUGER_ARRAYS}
        arrays["moves"] = arrays["moves"].astype(float)  # a file holds no narrower floats
        arrays |= {f"scores of {name}": array for name, array in self._scorer.memory.items()}
        arrays |= {"book": sizer.book, "holdings": sizer.holdings, "positions": self.levels}
        arrays |= {"day": self._day, "spreads": self._spreads, "struck": self._struck}
        return arrays | {"seen": self._last_row(), "bars": np.array(self.n_bars, np.int64)}

    def resume(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        n_bars = whole_number("bars", arrays["bars"].item(), 0, 2**53)
        for name in self._indicators():
            counts = arrays[f"scores of {name}"][:, 0]
            if not ((counts >= 0) & (counts <= n_bars)).all():
                raise ValueError(f"its counts of bars for {name} are impossible")
        if not np.isin(arrays["positions"], self._strategy.levels).all():
            raise ValueError("its positions are not among the policy's")
        self._last, self._scorer.gauger.n_bars = np.array(arrays["seen"], float), n_bars
        for name, array in self.arrays().items():
            array[...] = arrays[name]
        self._scorer.gauger.moves[...] = arrays["moves"]


def symbols_to_serve(
    strategy: BaseStrategy[Any], given: Any, snapshot: Any, history: Any, resume: bool
) -> Symbols | None:
    """None for one symbol's bars. The order is the history's, since sums over symbols follow it."""
    trained = strategy.training.symbols
    if given is not None:
        return (given,) if isinstance(given, str) else tuple(given)
    if isinstance(snapshot, Mapping) and isinstance(snapshot.get("symbols"), list):
        return tuple(map(str, snapshot["symbols"]))
    if isinstance(history, Pair):
        return _in_pairs_order(history, trained)
    if history is None or strategy.hedge or isinstance(history, np.ndarray | list | tuple):
        return trained or None
    if (by_symbol := history if is_arrays(history) else split_symbols(history)) is None:
        return None
    own = {str(symbol): symbol for symbol in by_symbol}
    if own.keys() < set(trained) or (resume and own.keys() == set(trained)):
        return tuple(own.get(name, name) for name in trained)  # the others may list later
    return tuple(by_symbol)


def _in_pairs_order(pair: Pair, trained: Sequence[str]) -> Symbols:
    if tuple(map(str, pair.legs)) == tuple(trained[::-1]):
        raise ValueError(f"the legs of this pair are swapped: the policy learned from {trained}")
    return tuple(pair.legs)


def _last_row(seen: PooledObservations) -> Floats:
    risk = seen.risk
    return np.array([a[-1] for a in (*seen.columns, risk.deviations, risk.shares, risk.costs)])
