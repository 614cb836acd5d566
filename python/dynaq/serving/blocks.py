"""Bars as a trader takes them: arrays by (bar, symbol), with their times if they have any."""

import datetime as dt
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np

from dynaq._checks import Floats
from dynaq._pandas import pd
from dynaq.market.bars import listed
from dynaq.market.session import Clock

Time: TypeAlias = dt.date | np.datetime64 | str
Symbols: TypeAlias = tuple[Hashable, ...]

DAY = 86_400.0
_EPOCH = dt.datetime(1970, 1, 1)


@dataclass(frozen=True, eq=False)
class Block:
    """NaN stands where a symbol has no bar."""

    closes: Floats
    inputs: Mapping[str, Floats] = field(default_factory=dict)  # by name, shaped like the closes
    clock: Clock | None = None  # as the bars' own wall clock shows their times
    seconds: Floats | None = None  # since 1970, taking a time without a zone as UTC
    zone: dt.tzinfo | None = None
    name: str = ""  # of one symbol's bars, if their file gave it

    def __len__(self) -> int:
        return len(self.closes)

    def __getitem__(self, rows: Any) -> Self:
        inputs = {name: values[rows] for name, values in self.inputs.items()}
        part = replace(self, closes=self.closes[rows], inputs=inputs)
        if self.clock is None or self.seconds is None:
            return part
        return replace(part, clock=self.clock[rows], seconds=self.seconds[rows])

    def at(self, times: Any) -> Self:
        """These bars at `times`: a DatetimeIndex, an array of datetime64, or any other times."""
        if len(times) != len(self):
            raise ValueError(f"there are {len(times):,} times for {len(self):,} bars")
        if hasattr(times, "tz"):
            clock, zone = times.tz_localize(None).to_numpy("M8[us]"), times.tz
            seconds = times.to_numpy("M8[us]").view(np.int64) / 1e6
            if times.is_monotonic_increasing and times.is_unique:
                seconds = _kept_apart(seconds)
        elif isinstance(times, np.ndarray) and times.dtype.kind == "M":
            clock, zone = times.astype("M8[us]"), None
            seconds = np.where(np.isnat(clock), np.nan, clock.view(np.int64) / 1e6)
        else:
            times = list(map(as_time, times))
            clock, zone = np.array(list(map(wall_clock, times))), times[0].tzinfo if times else None
            seconds = np.array(list(map(seconds_of, times)))
        return replace(self, clock=clock, seconds=seconds, zone=zone)

    @property
    def seconds_or_nan(self) -> Floats:
        return np.full(len(self), np.nan) if self.seconds is None else self.seconds

    def time(self, bar: int) -> dt.datetime | None:
        if self.clock is None or self.seconds is None:
            return None
        if self.zone is None:
            return as_time(self.clock[bar])
        return dt.datetime.fromtimestamp(self.seconds[bar], self.zone)


def _kept_apart(seconds: Floats) -> Floats:
    """Ticks within one microsecond get neighbouring floats, so that none seems repeated."""
    if (seconds[1:] > seconds[:-1]).all():
        return seconds
    steps = np.arange(len(seconds))
    return np.asarray(np.maximum.accumulate(seconds.view(np.int64) - steps) + steps).view(float)


def as_time(given: Any) -> dt.datetime:
    if isinstance(given, np.datetime64):
        given = given.astype("M8[us]").item()
    elif isinstance(given, Real):
        raise TypeError(
            f"time is a bare number; give its unit, as in np.datetime64({given:.0f}, 's')"
        )
    elif isinstance(given, str):
        try:
            given = dt.datetime.fromisoformat(given)
        except ValueError:
            given = pd.Timestamp(given)
    if not isinstance(given, dt.date) or given != given:  # NaT differs from itself
        raise ValueError(f"time must be a time, not {given!r}")
    return given if isinstance(given, dt.datetime) else dt.datetime.combine(given, dt.time())


def seconds_of(time: Any) -> float:
    """Since 1970. A time without a zone counts as UTC, as it does in pandas."""
    if type(time) is dt.datetime or not hasattr(time, "nanosecond"):
        return float(time.timestamp() if time.tzinfo else (time - _EPOCH).total_seconds())
    # A Timestamp's nanoseconds are far quicker to get, in the years that they can count.
    return time.value // 1000 / 1e6 if 1700 < time.year < 2262 else time.timestamp()  # type: ignore[no-any-return]


def wall_clock(time: dt.datetime) -> np.datetime64:
    return np.datetime64(dt.datetime.combine(time.date(), time.time()), "us")


def shown(time: dt.datetime | None) -> str:
    return "an unknown time" if time is None else str(time).removesuffix(" 00:00:00")


def date_of(stamp: float) -> str:
    """In words, from seconds since 1970."""
    return str(np.datetime64(int(stamp), "s")).replace("T", " ").removesuffix(" 00:00:00")


def is_arrays(history: Any) -> bool:
    """Whether `history` is plain numbers, with no times of its own."""
    parts = history.values() if isinstance(history, Mapping) else [history]
    return all(isinstance(part, np.ndarray | list | tuple) for part in parts)


def as_table(name: str, given: Any, symbols: Symbols | None, n_bars: int | None = None) -> Floats:
    """By (bar, symbol), from such an array or a dict of arrays by symbol. With `n_bars`, one value
    a bar serves for all the symbols."""
    names = [str(symbol) for symbol in symbols or [""]]
    try:
        if isinstance(given, Mapping):
            columns = {str(symbol): np.asarray(part, float) for symbol, part in given.items()}
            if unknown := columns.keys() - set(names):
                raise ValueError(f"{listed(sorted(unknown))} is not among the trader's symbols")
            missing = np.full(len(next(iter(columns.values()), ())), np.nan)
            table = np.column_stack([columns.get(symbol, missing) for symbol in names])
        else:
            table = np.asarray(given, float)
            table = table[:, None] if table.ndim == 1 else table
        shape = len(table) if n_bars is None else n_bars, len(names)
        if table.shape not in (shape, (n_bars, 1)):
            raise ValueError(f"their shape is {table.shape}, not {shape}")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers by bar and symbol: {error}") from None
    return np.array(np.broadcast_to(table, shape), order="C")


def block_of_arrays(
    closes: Any, times: Any, features: Any, inputs: Sequence[str], symbols: Symbols | None
) -> Block:
    table = as_table("the closes", closes, symbols)
    if lacking := [name for name in inputs if features is None or name not in features]:
        raise ValueError(f"history in arrays needs features= with an array for {listed(lacking)}")
    values = {name: as_table(repr(name), features[name], symbols, len(table)) for name in inputs}
    block = Block(table, values)
    return block if times is None else block.at(times)
