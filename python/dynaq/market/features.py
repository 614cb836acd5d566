"""Features: the built-in indicators, and columns or functions of the user's own.

An indicator compares prices by ratio or by difference. With `relative=None` a strategy picks:
ratios under fraction sizing, and differences, which work through zero, under unit sizing.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq._checks import Floats, attempt, whole_number
from dynaq.market.bars import as_bars, listed, name_key, priced, stamp
from dynaq.market.lookahead import refuse_lookahead

__all__ = [
    "bollinger",
    "macd",
    "momentum",
    "price_over_ema",
    "price_over_sma",
    "rsi",
    "volatility",
]

MAX_FEATURES = 64
MAX_PERIOD = 1_000_000
EMA_WARMUP = 20  # its weights are scaled to sum to 1, so a long span need not wait for a span
# In the order of dynaq_kind, in dynaq.h.
KINDS = (
    "input", "momentum", "price_over_sma", "price_over_ema", "bollinger", "rsi", "volatility",
    "macd",
)  # fmt: skip


@dataclass(frozen=True)
class Indicator:
    """A built-in feature. Call it on bars to see its values."""

    kind: str
    periods: tuple[int, ...]
    relative: bool | None
    warmup: int = field(repr=False)
    n_memory: int = field(repr=False)

    @property
    def name(self) -> str:
        return f"{self.kind}({', '.join(map(str, self.periods))})"

    def __call__(self, bars: "pd.DataFrame | pd.Series[Any]") -> "pd.Series[float]":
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

    def values(self, bars: pd.DataFrame) -> Floats:
        given = self._column(bars) if self.function is None else self._computed(bars, self.function)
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
        column = attempt(Input(self.name).values, bars) if self.function else values
        return not isinstance(column, Exception) and not np.array_equal(
            column, values, equal_nan=True
        )

    def _computed(self, bars: pd.DataFrame, function: Callable[[pd.DataFrame], Any]) -> Any:
        try:
            return function(bars.copy())
        except KeyError as error:
            raise ValueError(
                f"the feature {self.name!r} asked for {error}, but the bars that it is given have "
                f"{listed(bars.columns)}"
            ) from error

    def _column(self, bars: pd.DataFrame) -> Any:
        if self.name in bars:
            return bars[self.name]
        alike = [column for column in bars if name_key(column) == name_key(self.name)]
        if len(alike) != 1:
            raise ValueError(
                f"the feature {self.name!r} is not among the columns ({listed(bars.columns)}); "
                "add it, or name a built-in feature with its period, such as 'rsi(14)'"
            )
        return bars[alike[0]]


Feature: TypeAlias = Indicator | Input


def momentum(period: int = 10, relative: bool | None = None) -> Indicator:
    """The close against the close `period` bars earlier. One bar gives the daily return."""
    n = _period(period, 1)
    return Indicator("momentum", (n,), relative, warmup=n, n_memory=n)


def price_over_sma(period: int = 20, relative: bool | None = None) -> Indicator:
    """The close against the mean of the last `period` closes."""
    n = _period(period)
    return Indicator("price_over_sma", (n,), relative, warmup=n - 1, n_memory=n + 3)


def price_over_ema(span: int = 20, relative: bool | None = None) -> Indicator:
    """The close against its exponential mean, which pandas writes as `ewm(span).mean()`."""
    n = _period(span)
    return Indicator("price_over_ema", (n,), relative, warmup=min(n, EMA_WARMUP) - 1, n_memory=2)


def bollinger(period: int = 20) -> Indicator:
    """The close less its moving average, over two sample deviations: 1 on the upper band."""
    n = _period(period)
    return Indicator("bollinger", (n,), False, warmup=n - 1, n_memory=n + 3)


def rsi(period: int = 14) -> Indicator:
    """The relative strength index, from 0 to 100, smoothed by `ewm(alpha=1 / period)`."""
    n = _period(period)
    return Indicator("rsi", (n,), False, warmup=n, n_memory=4)


def volatility(period: int = 20, relative: bool | None = None) -> Indicator:
    """The sample deviation of the last `period` one-bar changes."""
    n = _period(period)
    return Indicator("volatility", (n,), relative, warmup=n, n_memory=n + 3)


def macd(
    fast: int = 12, slow: int = 26, signal: int | None = None, relative: bool | None = None
) -> Indicator:
    """The fast exponential mean against the slow one; with `signal`, less its own such mean."""
    periods = tuple(_period(span) for span in (fast, slow, signal) if span is not None)
    if fast >= slow:
        raise ValueError(f"macd's fast span ({fast}) must be shorter than its slow span ({slow})")
    return Indicator("macd", periods, relative, warmup=periods[1] - 1, n_memory=6)


BUILT_IN: dict[str, Callable[..., Indicator]] = {name: globals()[name] for name in __all__}


def _period(period: int, shortest: int = 2) -> int:
    return whole_number("a feature's period", period, shortest, MAX_PERIOD)


def as_features(given: Any, relative: bool) -> tuple[Feature, ...]:
    """Features from indicators, names and functions, or from a dict that names the functions."""
    if isinstance(given, Mapping):
        items = [Input(str(name), item) if _is_own(item) else item for name, item in given.items()]
    else:
        items = (
            list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        )
    whole_number("the number of features", len(items), 1, MAX_FEATURES)
    features: dict[str, Feature] = {}
    for number, item in enumerate(items, 1):
        feature = _as_feature(item, f"feature_{number}", features)
        if isinstance(feature, Indicator) and feature.relative is None:
            feature = replace(feature, relative=relative)
        if features.setdefault(feature.name, feature) is not feature:
            raise ValueError(f"the feature {feature.name!r} is given twice")
    return tuple(features.values())


def _is_own(item: Any) -> bool:
    return callable(item) and not isinstance(item, Indicator) and item not in BUILT_IN.values()


def _as_feature(item: Any, spare_name: str, taken: Mapping[str, Feature]) -> Feature:
    if isinstance(item, Indicator | Input):
        return item
    if isinstance(item, str):
        call = re.fullmatch(r"(\w+)\(([\d, ]*)\)", item.strip().lower())
        if call and call[1] in BUILT_IN:
            periods = [int(period) for period in re.findall(r"\d+", call[2])]
            whole_number(
                f"the number of periods in {item!r}", len(periods), 0, 3 if call[1] == "macd" else 1
            )
            return BUILT_IN[call[1]](*periods)
        return Input(item)
    if _is_own(item):
        name = getattr(item, "__name__", "")
        return Input(name if name.isidentifier() and name not in taken else spare_name, item)
    if callable(item):
        return BUILT_IN[item.__name__]()
    raise TypeError(
        "a feature is a built-in indicator, a column's name or a function of bars, "
        f"not {type(item).__name__}"
    )


def feature_values(features: Iterable[Feature], bars: pd.DataFrame) -> list[Floats]:
    """Each feature on `bars`, with NaN where it is unknown. Look-ahead is refused."""
    columns = []
    for feature in features:
        columns.append(feature.values(bars))
        if isinstance(feature, Input) and feature.function is not None:
            refuse_lookahead(feature.name, feature.values, bars, columns[-1])
    return columns


def describe(feature: Feature) -> dict[str, Any]:
    """As JSON, which `from_description` reads. A function is kept as a column of its name."""
    if isinstance(feature, Input):
        return {"kind": "input", "name": feature.name}
    return {"kind": feature.kind, "periods": list(feature.periods), "relative": feature.relative}


def from_description(description: Mapping[str, Any]) -> Feature:
    if description["kind"] == "input":
        return Input(str(description["name"]))
    indicator = BUILT_IN[description["kind"]](*description["periods"])
    return replace(indicator, relative=bool(description["relative"]))
