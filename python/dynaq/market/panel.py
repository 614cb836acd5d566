"""Prices as bars x symbols. One symbol is a panel of one."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dynaq._checks import Floats
from dynaq._pandas import pd
from dynaq.market.bars import (
    as_bars,
    as_times,
    column_named,
    is_panel,
    listed,
    split_symbols,
    stamp,
)
from dynaq.market.fills import closing_fills, fill_prices
from dynaq.market.gauges import Gauger, Gauges
from dynaq.market.joining import Joiner, all_times, check_overlap, on_one_clock
from dynaq.market.session import Clock
from dynaq.market.terms import Terms


@dataclass(frozen=True, eq=False)
class Panel:
    """Prices as the ledger takes them, with NaN where a symbol has none. They are copies, which
    no later write to the user's own frames or arrays can reach."""

    times: pd.DatetimeIndex
    closes: Floats
    fills: Floats
    symbols: pd.Index[Any] | None = None  # None for the bars of one asset
    spreads: Floats | None = None  # from the column that the costs name
    name: str = ""  # the symbol of one asset's bars, if the file that they came from gave it
    volumes: Sequence[pd.Series[Any] | None] = ()  # by symbol, on each one's own times

    @classmethod
    def of(cls, data: Any, terms: Terms) -> Self:
        """From one symbol's bars, a dict of bars by symbol, or a DataFrame of closes."""
        if not is_panel(data):
            return cls.of_bars({None: as_bars(data)}, terms)
        if isinstance(data, pd.DataFrame) and data.columns.nlevels == 1:
            return cls.of_closes(data, terms)
        return cls.of_bars(bars_by_symbol(data), terms)

    @classmethod
    def of_bars(cls, by_symbol: Mapping[Hashable, pd.DataFrame], terms: Terms) -> Self:
        """From checked bars on one clock. The key None stands for the bars of one asset."""
        symbols = None if None in by_symbol else pd.Index(list(by_symbol), tupleize_cols=False)
        frames = by_symbol.values()
        times = all_times(by_symbol)
        join = Joiner(by_symbol, times)
        closes = [bars["close"].to_numpy() for bars in frames]
        fills = [fill_prices(bars, terms.fill) for bars in frames]
        joined = join(closes, copy=True)
        at_closes = all(map(np.may_share_memory, fills, closes))
        spreads = None
        if terms.costs.spread_column:
            spreads = join([_spreads(*item, terms) for item in by_symbol.items()], copy=True)
        name = by_symbol[None].attrs.get("symbol", "") if symbols is None else ""
        tradable = joined if at_closes else join(fills, copy=False)
        volumes = [
            bars["volume"].astype(np.float32) if "volume" in bars else None for bars in frames
        ]
        panel = cls(times, joined, tradable, symbols, spreads, name, volumes)
        return panel._checked(terms)

    @classmethod
    def of_closes(cls, closes: pd.DataFrame, terms: Terms) -> Self:
        """From a column for each symbol, whatever its name."""
        if closes.columns.has_duplicates:
            twice = listed(closes.columns[closes.columns.duplicated()])
            raise ValueError(f"each symbol must have one column of closes, but {twice} has two")
        if name := terms.costs.spread_column:
            raise ValueError(f"a table of closes has no column {name!r}; pass a dict of bars")
        times = as_times(closes.index)
        try:
            prices = np.array(closes.to_numpy(float), order="C")
        except (TypeError, ValueError):
            words = listed(closes.select_dtypes(exclude="number").columns)
            raise ValueError(
                f"the closes of {words} are not numbers; pass a long table through read_panel"
            ) from None
        if np.isinf(prices).any():
            infinite = listed(closes.columns[np.isinf(prices).any(axis=0)])
            raise ValueError(f"a close of {infinite} is infinite: correct it, or make it NaN")
        fills = closing_fills(prices, terms.fill)
        return cls(times, prices, fills, closes.columns)._checked(terms)

    def _checked(self, terms: Terms) -> Self:
        for prices in [self.closes] if self.fills is self.closes else [self.closes, self.fills]:
            if terms.fractional and np.fmin.reduce(prices, axis=None, initial=np.inf) <= 0:
                bar, symbol = np.argwhere(prices <= 0)[0]
                raise ValueError(
                    f"the price{self.whose([symbol])} is {prices[bar, symbol]:g} on "
                    f"{stamp(self.times[bar])}, and a share of equity needs prices above zero; "
                    'use sizing="units" (--sizing units)'
                )
        terms.costs.for_symbols(self.symbols)
        return self

    def __getitem__(self, span: slice) -> Self:
        closes = self.closes[span]
        fills = closes if self.fills is self.closes else self.fills[span]
        spreads = None if self.spreads is None else self.spreads[span]
        return replace(self, times=self.times[span], closes=closes, fills=fills, spreads=spreads)

    @property
    def n_symbols(self) -> int:
        return int(self.closes.shape[1])

    @cached_property
    def clock(self) -> Clock:
        """The times as a local wall clock shows them."""
        return self.times.tz_localize(None).to_numpy()

    @property
    def days(self) -> Floats:
        """The times in days since 1970."""
        return np.asarray((self.clock - np.datetime64("1970")) / np.timedelta64(1, "D"))

    @cached_property
    def spans(self) -> tuple[Any, Any]:
        """Each symbol's first bar with a close, and the bar after its last; 0 and 0 if none."""
        if not np.isnan(self.closes[[0, -1]]).any():
            return np.zeros(self.n_symbols, int), np.full(self.n_symbols, len(self.times))
        priced = ~np.isnan(self.closes)
        return priced.argmax(axis=0), (len(priced) - priced[::-1].argmax(axis=0)) * priced.any(
            axis=0
        )

    def whose(self, places: Any) -> str:
        """Words for a message that names these symbols, if there are symbols."""
        return "" if self.symbols is None else f" of {listed(self.symbols[places])}"

    def labelled(self, values: Floats, name: str) -> Any:
        """Values by (bar, symbol) as a DataFrame, or for one asset's bars as a Series."""
        if self.symbols is None:
            return pd.Series(values[:, 0], self.times, name=name, copy=True)
        return pd.DataFrame(values, self.times, self.symbols, copy=True)

    def check_overlap(self) -> None:
        if self.symbols is not None:
            check_overlap(self.times, self.closes, self.symbols)

    def charge(self, terms: Terms, held: Any, wanted: Any, periods: float, bars: Any) -> Floats:
        """`terms.charge` at the closes of these `bars`, with equity shared among the symbols."""
        each = copy.copy(terms)
        vars(each).update(
            costs=terms.costs.for_symbols(self.symbols), cash=terms.cash / self.n_symbols
        )
        spreads = 0.0 if self.spreads is None else self.spreads[bars]
        return each.charge(held, wanted, self.closes[bars], periods, spreads)

    def turnover_costs(self, terms: Terms) -> Floats:
        """By (bar, symbol): what buying a position of 1 costs, in the units of `terms.moves`."""
        costs = terms.costs.for_symbols(self.symbols)
        in_money = costs.per_order, costs.impact, costs.a_unit(1.0)
        if terms.fractional and not any(map(np.any, in_money)):
            return np.broadcast_to(costs.bps / 1e4, self.closes.shape)
        return np.nan_to_num(self.charge(terms, 0.0, 1.0, np.inf, slice(None)))

    def gauges(self, terms: Terms) -> Gauges:
        gauger = Gauger(self.n_symbols, terms.fractional)
        return gauger.run(self.days, self.closes, self.turnover_costs(terms), None)


def bars_by_symbol(data: Any) -> dict[Hashable, pd.DataFrame]:
    """Checked bars on one clock. One asset's bars come under the key None."""
    symbols = split_symbols(data)
    return {None: as_bars(data)} if symbols is None else on_one_clock(symbols)


def _spreads(symbol: Hashable, bars: pd.DataFrame, terms: Terms) -> Floats:
    """A bar with no spread of its own has the last one."""
    name, whose = terms.costs.spread, "" if symbol is None else f" of {symbol!r}"
    column = column_named(bars, name)
    if column is None or not pd.api.types.is_numeric_dtype(column):
        raise ValueError(f"the bars{whose} have no spreads in {name!r}; they have {listed(bars)}")
    spreads, closes = column.ffill().to_numpy(float), bars["close"].to_numpy()
    if (unsound := ~(np.isfinite(spreads) & (spreads >= 0)) & ~np.isnan(closes)).any():
        time = stamp(bars.index[int(unsound.argmax())])
        raise ValueError(f"the spread{whose} on {time} is missing or negative; correct it")
    if not len(bars):
        return spreads
    usual, price = np.nanmean(spreads) * terms.costs.spread_unit, np.nanmean(np.abs(closes))
    if closes.min(initial=np.inf) > 0 and usual > price / 4:
        raise ValueError(
            f"the spread{whose} averages {usual:.3g} beside a price of {price:.3g}, so it is not "
            "in units of price; give the size of its points, as in Costs(spread_unit=0.00001) "
            "(--spread-unit 0.00001)"
        )
    return spreads
