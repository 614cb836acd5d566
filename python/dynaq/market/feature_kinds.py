"""The kinds of feature, and how each gets its values. `dynaq.market.features` makes them."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq._checks import Floats, attempt, whole_number
from dynaq._pandas import pd
from dynaq.market.bars import as_bars, column_named, listed, priced, stamp

# In the order of dynaq_kind, in dynaq.h.
KINDS = (
    "input", "momentum", "price_over_sma", "price_over_ema", "bollinger", "rsi", "volatility",
    "macd",
)  # fmt: skip


class Noise(NamedTuple):
    """What an indicator is like on a long random walk."""

    deviation: float
    centre: float = 0.0
    in_prices: bool = True  # whether both are multiples of the deviation of one bar's change


@dataclass(frozen=True)
class Indicator:
    """A built-in feature. Call it on bars to see its values."""

    kind: str
    periods: tuple[int, ...]
    relative: bool | None
    warmup: int = field(repr=False)
    n_memory: int = field(repr=False)

    @cached_property
    def name(self) -> str:
        return f"{self.kind}({', '.join(map(str, self.periods))})"

    def __call__(self, bars: pd.DataFrame | pd.Series[Any]) -> pd.Series[float]:
        bars = as_bars(bars)
        known = priced(bars)
        values = pd.Series(self.values(known), known.index, name=self.name, copy=False)
        return values if known is bars else values.reindex(bars.index)

    def values(self, bars: pd.DataFrame) -> Floats:
        closes = np.ascontiguousarray(bars["close"].to_numpy())
        if self.relative is not False and closes.min(initial=np.inf) <= 0:
            raise ValueError(
                f"{self.name} is a ratio, which needs prices above zero, but the price on "
                f"{stamp(bars.index[int(closes.argmin())])} is {closes.min():g}; "
                'use sizing="units" (--sizing units), or relative=False'
            )
        values = np.empty(len(closes))
        core.runtime.indicate(self.row(), np.zeros(self.n_memory), closes, values)
        return values

    @cached_property
    def noise(self) -> Noise:
        n = self.periods[0]
        if self.kind == "macd":
            fast, slow = self.periods[:2]
            line = (slow - fast) / 2 / math.sqrt(fast + slow)
            return Noise(line if len(self.periods) == 2 else line / 3)
        return {
            "momentum": Noise(math.sqrt(n)),
            "price_over_sma": Noise(math.sqrt(n / 3)),
            "price_over_ema": Noise(math.sqrt(n) / 2),
            "bollinger": Noise(0.65, in_prices=False),
            "rsi": Noise(45 / math.sqrt(n), 50.0, in_prices=False),
            "volatility": Noise(1 / math.sqrt(2 * n), 1.0),
        }[self.kind]

    def row(self, n_edges: int = 0) -> NDArray[np.int32]:
        """As dynaq_feature, in dynaq.h."""
        periods = (*self.periods, 0, 0)[:3]
        rest = (self.relative is not False, self.warmup, self.n_memory, n_edges)
        return np.array([KINDS.index(self.kind), *periods, *rest], dtype=np.int32)


@dataclass(frozen=True)
class Input:
    """A feature of the user's own: `function` of the bars, or else their column `name`."""

    name: str
    function: Callable[[pd.DataFrame], Any] | None = None
    warmup = 0
    n_memory = 0

    def __call__(self, bars: pd.DataFrame | pd.Series[Any]) -> pd.Series[float]:
        bars = as_bars(bars)
        return pd.Series(self.values(bars), bars.index, name=self.name)

    def values(self, bars: pd.DataFrame) -> Floats:
        given = self._given(bars)
        if isinstance(given, pd.Series) and isinstance(given.index, pd.DatetimeIndex):
            given = given.reindex(bars.index)
        try:
            values = pd.Series(given).to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError):
            raise ValueError(f"the feature {self.name!r} must be one column of numbers") from None
        if len(values) != len(bars):
            raise ValueError(
                f"the feature {self.name!r} gave {len(values):,} values for {len(bars):,} bars"
            )
        if np.isinf(values).any():
            time = stamp(bars.index[int(np.isinf(values).argmax())])
            raise ValueError(f"the feature {self.name!r} is infinite on {time}; make it NaN there")
        return np.ascontiguousarray(values)

    def row(self, n_edges: int = 0) -> NDArray[np.int32]:
        return np.array([0, 0, 0, 0, 0, 0, 0, n_edges], dtype=np.int32)

    def shadows(self, bars: pd.DataFrame, values: Floats) -> bool:
        """Whether a different column of this name would stand in for the function, once saved."""
        column = values if self == Input(self.name) else attempt(Input(self.name).values, bars)
        return not isinstance(column, Exception) and not np.array_equal(
            column, values, equal_nan=True
        )

    def _given(self, bars: pd.DataFrame) -> Any:
        if self.function is None:
            if (column := column_named(bars, self.name)) is None:
                raise ValueError(
                    f"the feature {self.name!r} is not among the columns ({listed(bars.columns)}); "
                    "add it, or name a built-in feature with its period, such as 'rsi(14)'"
                )
            return column
        try:
            return self.function(bars.copy())
        except KeyError as error:
            raise ValueError(
                f"the feature {self.name!r} asked for {error}, but the bars that it is given have "
                f"{listed(bars.columns)}"
            ) from error


@dataclass(frozen=True)
class Calendar(Input):
    """The time of day or the day of the week, as `name` says."""

    def at(self, clock: NDArray[np.datetime64]) -> Floats:
        days, time = np.divmod(clock - np.datetime64("1970-01-05"), np.timedelta64(1, "D"))
        hours = time / np.timedelta64(1, "h")
        return np.asarray(hours if self.name == "time_of_day()" else days % 7, float)

    def _given(self, bars: pd.DataFrame) -> Any:
        return self.at(pd.DatetimeIndex(bars.index).tz_localize(None).to_numpy())


@dataclass(frozen=True, eq=False)
class Outside(Input):
    """A series that is not in the bars. `known` holds each value at the time that it came out."""

    known: Any = field(default=None, repr=False)
    dated: bool = False  # whether its own times were dates alone

    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def of(cls, series: pd.Series[Any], lag: int | str | dt.timedelta) -> Self:
        if not isinstance(series, pd.Series):
            raise TypeError(f"outside takes a Series on times, not {type(series).__name__}")
        values = priced(as_bars(series))["close"].copy()
        times = pd.DatetimeIndex(values.index)
        if not isinstance(lag, str | dt.timedelta | np.timedelta64):
            known = values.shift(whole_number("lag", lag))
        elif pd.Timedelta(lag) >= pd.Timedelta(0):
            known = values.set_axis(times + pd.Timedelta(lag))
        else:
            raise ValueError(f"a lag of {lag} would look ahead")
        name = "outside" if series.name in (None, "close") else str(series.name)
        return cls(name, known=known, dated=bool((times == times.normalize()).all()))

    def _given(self, bars: pd.DataFrame) -> Any:
        times, stamps = pd.DatetimeIndex(bars.index), self.known.index
        if self.dated:
            times, stamps = times.tz_localize(None), stamps.tz_localize(None)
            intraday = np.maximum.accumulate(times != times.normalize())
            times = times - pd.to_timedelta(intraday.astype(int), unit="D")
        elif (times.tz is None) != (stamps.tz is None):
            raise ValueError(f"of the bars and the series {self.name!r}, only one has a time zone")
        rows = stamps.as_unit("us").searchsorted(times.as_unit("us"), side="right")
        return np.append(np.nan, self.known.to_numpy())[rows]


@dataclass(frozen=True)
class Across:
    """A feature of each symbol beside that of the others: its "rank", or its "difference"."""

    kind: str
    feature: Indicator | Input
    symbol: str | None = None

    @property
    def name(self) -> str:
        return f"{self.kind}({self.feature.name}{f', {self.symbol}' if self.symbol else ''})"

    def of(self, values: Floats, symbols: Sequence[Hashable]) -> Floats:
        """From values by (bar, symbol), among which NaN takes no part."""
        n_known = np.count_nonzero(~np.isnan(values), axis=1)[:, None]
        if self.kind == "rank":
            places = [
                ordered.searchsorted(row) + ordered.searchsorted(row, "right")
                for row, ordered in zip(values, np.sort(values), strict=True)
            ]
            ranks = (np.reshape(places, values.shape) - n_known) / np.maximum(n_known - 1, 1)
            return np.where(np.isnan(values), np.nan, ranks)
        if self.symbol is None:
            return np.asarray(values - np.nansum(values, axis=1)[:, None] / np.maximum(n_known, 1))
        if self.symbol not in (names := list(map(str, symbols))):
            raise ValueError(f"{self.name} needs that symbol, and the panel has {listed(names)}")
        return values - values[:, [names.index(self.symbol)]]


Feature: TypeAlias = Indicator | Input | Across
