"""Features: built-in indicators, the clock, comparisons across symbols, and outside series.

An indicator compares prices by ratio or by difference. With `relative=None` a strategy picks:
ratios under fraction sizing, and differences, which work through zero, under unit sizing.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

from dynaq._checks import Floats, Integer, whole_number
from dynaq._pandas import pd
from dynaq.market.feature_kinds import KINDS, Across, Calendar, Feature, Indicator, Input, Outside
from dynaq.market.lookahead import refuse_lookahead

__all__ = [
    "bollinger",
    "day_of_week",
    "difference",
    "macd",
    "momentum",
    "outside",
    "price_over_ema",
    "price_over_sma",
    "rank",
    "rsi",
    "time_of_day",
    "volatility",
]

MAX_FEATURES = 64
MAX_PERIOD = 1_000_000
EMA_WARMUP = 20  # its weights are scaled to sum to 1, so a long span need not wait for a span


def momentum(period: Integer = 10, relative: bool | None = None) -> Indicator:
    """The close against the close `period` bars earlier. One bar gives the daily return.

    Parameters
    ----------
    period : int
        In bars.
    relative : bool, optional
        Compare by ratio, or by difference. By default the strategy's sizing decides.

    Returns
    -------
    Indicator
        Give it to a strategy, or call it on bars for its values.
    """
    n = _period(period, 1)
    return Indicator("momentum", (n,), relative, warmup=n, n_memory=n)


def price_over_sma(period: Integer = 20, relative: bool | None = None) -> Indicator:
    """The close against the mean of the last `period` closes.

    Parameters
    ----------
    period : int
        In bars.
    relative : bool, optional
        Compare by ratio, or by difference. By default the strategy's sizing decides.

    Returns
    -------
    Indicator
        Give it to a strategy, or call it on bars for its values.
    """
    n = _period(period)
    return Indicator("price_over_sma", (n,), relative, warmup=n - 1, n_memory=n + 3)


def price_over_ema(span: Integer = 20, relative: bool | None = None) -> Indicator:
    """The close against its exponential mean, which pandas writes as `ewm(span).mean()`.

    Parameters
    ----------
    span : int
        In bars.
    relative : bool, optional
        Compare by ratio, or by difference. By default the strategy's sizing decides.

    Returns
    -------
    Indicator
        Give it to a strategy, or call it on bars for its values.
    """
    n = _period(span)
    return Indicator("price_over_ema", (n,), relative, warmup=min(n, EMA_WARMUP) - 1, n_memory=2)


def bollinger(period: Integer = 20) -> Indicator:
    """The close less its moving average, over two sample deviations: 1 on the upper band.

    Parameters
    ----------
    period : int
        In bars.

    Returns
    -------
    Indicator
        Give it to a strategy, or call it on bars for its values.
    """
    n = _period(period)
    return Indicator("bollinger", (n,), False, warmup=n - 1, n_memory=n + 3)


def rsi(period: Integer = 14) -> Indicator:
    """The relative strength index, from 0 to 100, smoothed by `ewm(alpha=1 / period)`.

    Parameters
    ----------
    period : int
        In bars.

    Returns
    -------
    Indicator
        Give it to a strategy, or call it on bars for its values.
    """
    n = _period(period)
    return Indicator("rsi", (n,), False, warmup=n, n_memory=4)


def volatility(period: Integer = 20, relative: bool | None = None) -> Indicator:
    """The sample deviation of the last `period` one-bar changes.

    Parameters
    ----------
    period : int
        In bars.
    relative : bool, optional
        Compare by ratio, or by difference. By default the strategy's sizing decides.

    Returns
    -------
    Indicator
        Give it to a strategy, or call it on bars for its values.
    """
    n = _period(period)
    return Indicator("volatility", (n,), relative, warmup=n, n_memory=n + 3)


def macd(
    fast: Integer = 12,
    slow: Integer = 26,
    signal: Integer | None = None,
    relative: bool | None = None,
) -> Indicator:
    """The fast exponential mean against the slow one; with `signal`, less its own such mean.

    Parameters
    ----------
    fast, slow, signal : int
        The spans of the means, in bars.
    relative : bool, optional
        Compare by ratio, or by difference. By default the strategy's sizing decides.

    Returns
    -------
    Indicator
        Give it to a strategy, or call it on bars for its values.
    """
    periods = tuple(_period(span) for span in (fast, slow, signal) if span is not None)
    if fast >= slow:
        raise ValueError(f"macd's fast span ({fast}) must be shorter than its slow span ({slow})")
    return Indicator("macd", periods, relative, warmup=periods[1] - 1, n_memory=6)


def time_of_day() -> Calendar:
    """The hours since midnight on the bars' own clock: 9.5 at half past nine."""
    return Calendar("time_of_day()")


def day_of_week() -> Calendar:
    """The days since Monday began, on the bars' own clock: 4 all through Friday."""
    return Calendar("day_of_week()")


def rank(feature: Any) -> Across:
    """Where a symbol stands among the listed ones, from -1 for the lowest to 1 for the highest.

    Parameters
    ----------
    feature : indicator, str or function
        What is ranked. An indicator is first scaled by each symbol's volatility.

    Returns
    -------
    Across
        A feature for a strategy on a panel.

    Examples
    --------
    >>> dq.features.rank("momentum(60)").name
    'rank(momentum(60))'
    """
    return Across("rank", _of_one_symbol(feature))


def difference(feature: Any, symbol: Any = None) -> Across:
    """A symbol's feature less that of the others.

    Parameters
    ----------
    feature : indicator, str or function
        What is compared. An indicator is first scaled by each symbol's volatility.
    symbol : str, optional
        Take off this symbol's value, such as an index fund's. By default, the mean of all.

    Returns
    -------
    Across
        A feature for a strategy on a panel.
    """
    return Across("difference", _of_one_symbol(feature), None if symbol is None else str(symbol))


def outside(series: pd.Series[Any], lag: int | str | dt.timedelta = 1) -> Outside:
    """Another series, such as the VIX, as it was known at each bar.

    Parameters
    ----------
    series : Series
        Numbers on ascending times. Its name is the feature's.
    lag : int, str or timedelta
        How late each value is published: so many of the series' own rows, or a time such as "45D".
        Beside intraday bars, a value stamped with a date alone counts from the end of that day.

    Returns
    -------
    Outside
        A feature that is the same for every symbol. Once saved, it is a column of its name.

    Examples
    --------
    >>> bars = dq.simulate.random_walk(3)
    >>> dq.features.outside(pd.Series([10, 20, 30], bars.index), lag=1)(bars).tolist()
    [nan, 10.0, 20.0]
    """
    return Outside.of(series, lag)


BUILT_IN: dict[str, Callable[..., Any]] = {
    name: globals()[name] for name in (*KINDS[1:], "time_of_day", "day_of_week")
}
_ACROSS: dict[str, Callable[[Any], Across]] = {"rank": rank, "difference": difference}


def _of_one_symbol(given: Any) -> Indicator | Input:
    feature = _as_feature(given, "feature", {})
    if isinstance(feature, Across):
        raise ValueError(f"{feature.name} compares symbols already")
    return feature


def _period(period: Integer, shortest: int = 2) -> int:
    return whole_number("a feature's period", period, shortest, MAX_PERIOD)


def as_features(
    given: Any, relative: bool | None = None, extra: Any = (), fewest: int = 1
) -> tuple[Feature, ...]:
    """Features from indicators, names and functions, or from a dict that names the functions.

    One of the `extra` features that is among the `given` is taken once.
    """
    first = _items(given)
    items = [*first, *_items(extra)]
    whole_number("the number of features", len(items), fewest, MAX_FEATURES)
    features: dict[str, Feature] = {}
    for number, item in enumerate(items, 1):
        feature = _comparing(_as_feature(item, f"feature_{number}", features), relative)
        known = features.setdefault(feature.name, feature)
        if known is not feature and (number <= len(first) or known != feature):
            raise ValueError(f"the feature {feature.name!r} is given twice")
    return tuple(features.values())


def _items(given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        return [_named(str(name), item) for name, item in given.items()]
    # A Series is known by its attribute, since loading a policy must not import pandas.
    several = isinstance(given, Iterable) and not (isinstance(given, str) or hasattr(given, "iloc"))
    return list(given) if several else [given]


def _named(name: str, item: Any) -> Any:
    if isinstance(item, Outside):
        return replace(item, name=name)
    return Input(name, item) if _is_own(item) else item


def _comparing(feature: Any, relative: bool | None) -> Feature:
    if isinstance(feature, Across):
        return replace(feature, feature=_comparing(feature.feature, relative))  # type: ignore[arg-type]
    undecided = isinstance(feature, Indicator) and feature.relative is None
    return replace(feature, relative=relative) if undecided else feature  # type: ignore[no-any-return]


def _is_own(item: Any) -> bool:
    return callable(item) and not isinstance(item, Feature) and item not in BUILT_IN.values()


def _as_feature(item: Any, spare_name: str, taken: Mapping[str, Feature]) -> Feature:
    if isinstance(item, Feature):
        return item
    if isinstance(item, str):
        across = re.fullmatch(r"(rank|difference)\((.+)\)", item.strip(), re.IGNORECASE)
        if across:
            return _ACROSS[across[1].lower()](across[2])
        call = re.fullmatch(r"(\w+)\(([\d, ]*)\)", item.strip().lower())
        if call and call[1] in BUILT_IN:
            periods = [int(period) for period in re.findall(r"\d+", call[2])]
            most = {"macd": 3, "time_of_day": 0, "day_of_week": 0}.get(call[1], 1)
            whole_number(f"the number of periods in {item!r}", len(periods), 0, most)
            return cast(Feature, BUILT_IN[call[1]](*periods))
        return Input(item)
    if _is_own(item):
        name = getattr(item, "__name__", "")
        return Input(name if name.isidentifier() and name not in taken else spare_name, item)
    if callable(item):
        return cast(Feature, BUILT_IN[item.__name__]())
    raise TypeError(
        "a feature is a built-in indicator, a column's name or a function of bars, "
        f"not {type(item).__name__}; features.outside takes a Series"
    )


def feature_values(features: Iterable[Indicator | Input], bars: pd.DataFrame) -> list[Floats]:
    """Each feature on `bars`, with NaN where it is unknown. Look-ahead is refused."""
    columns = []
    for feature in features:
        columns.append(feature.values(bars))
        if isinstance(feature, Input) and feature.function is not None:
            refuse_lookahead(feature.name, feature.values, bars, columns[-1])
    return columns


def describe(feature: Feature) -> dict[str, Any]:
    """As JSON, which `from_description` reads. A function is kept as a column of its name."""
    if isinstance(feature, Across):
        return {"kind": feature.kind, "of": describe(feature.feature), "symbol": feature.symbol}
    if isinstance(feature, Input):
        return {
            "kind": "calendar" if isinstance(feature, Calendar) else "input",
            "name": feature.name,
        }
    return {"kind": feature.kind, "periods": list(feature.periods), "relative": feature.relative}


def from_description(description: Mapping[str, Any]) -> Any:
    kind = description["kind"]
    if kind in _ACROSS:
        across, symbol = _ACROSS[kind](from_description(description["of"])), description["symbol"]
        return replace(across, symbol=None if symbol is None else str(symbol))
    if kind == "input":
        return Input(str(description["name"]))
    if kind == "calendar":
        return BUILT_IN[description["name"].removesuffix("()")]()
    indicator = BUILT_IN[kind](*description["periods"])
    return replace(indicator, relative=bool(description["relative"]))
