"""The way of bars into a policy: past the guards, and into memory that can be kept and resumed."""

import datetime as dt
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq._checks import Bools, Floats
from dynaq.market.feature_kinds import Calendar
from dynaq.market.scores import inputs_of
from dynaq.serving import guards
from dynaq.serving.baseline import Memory, Served
from dynaq.serving.blocks import Block, Symbols, as_time, date_of, seconds_of, shown, wall_clock
from dynaq.serving.goals import Goals
from dynaq.serving.health import FIRST, LAST, N_MISSED, Monitor
from dynaq.serving.hours import Hours
from dynaq.serving.restrictions import Restriction
from dynaq.serving.snapshots import check_shapes


class Feed(ABC):
    """`symbols` is None for one symbol, whose prices and targets are plain numbers."""

    is_pair = False
    _arguments: tuple[Any, ...]  # that it was made with

    def __init__(self, served: Served, symbols: Symbols | None, needs_positive: bool) -> None:
        self.served, self.symbols, self.needs_positive = served, symbols, needs_positive
        self.names = ("",) if symbols is None else tuple(map(str, symbols))
        own = inputs_of(served.features)
        self.calendar = [feature for feature in own if isinstance(feature, Calendar)]
        self.given = [feature.name for feature in own if feature not in self.calendar]
        self.needs_time = bool(self.calendar or served.terms.session)
        self.time: dt.datetime | None = None
        self.clock = np.array([np.nan, 0.0])  # a dynaq_clock
        self.began = np.array(np.nan)  # the stamp of the first bar
        self.monitor = Monitor(served, self.names)
        self.hours = Hours(served.terms.session, served.terms.lag)
        self.goals = Goals(len(self.names), served.terms)
        self.restricted: tuple[int, Restriction] | None = None  # the last bar that was, and how
        self.jumps = served.baseline.jumps_of(self.names)
        self.spacing = np.array(served.baseline.spacing[:3])

    @property
    @abstractmethod
    def n_bars(self) -> int: ...

    @property
    @abstractmethod
    def bars_needed(self) -> float:
        """To be warm, after a start that was later than training's."""

    @abstractmethod
    def on_bar(
        self, close: Any, position: Any, time: Any, features: Any, allowed: Any, confirm: bool
    ) -> Any: ...

    @abstractmethod
    def decide_again(self, position: Any, confirm: bool) -> None: ...

    @abstractmethod
    def read(self, bars: Any) -> Block:
        """From pandas objects, as the backtest reads them."""

    @abstractmethod
    def features(self) -> dict[str, Floats]:
        """Each feature's last value by symbol, in its own units."""

    @abstractmethod
    def explain(self) -> Any: ...

    @abstractmethod
    def layout(self) -> dict[str, Any]:
        """What another fit must share with this one, for its memory to fit."""

    @abstractmethod
    def _run(self, block: Block, in_session: Bools | None) -> None: ...

    @abstractmethod
    def _rescale(self, symbol: int, factor: float) -> None: ...

    @abstractmethod
    def _own_arrays(self) -> dict[str, NDArray[Any]]: ...

    @abstractmethod
    def _resume_own(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Check all that the core would trust, and only then take it."""

    @property
    def is_whole(self) -> bool:
        """Whether it started no later than training did. Without times, first prices tell."""
        if not np.isnan(self.began):
            return bool(self.began <= self.served.baseline.first)
        firsts, trained = self.monitor.prices[:, FIRST], self.monitor.trained[:, FIRST]
        started = ~np.isnan(firsts)
        return bool(started.any() and (firsts == trained)[started].all())

    @property
    def warm(self) -> bool:
        return self.has_history

    @property
    def has_history(self) -> bool:
        return self.n_bars > 0 and (self.n_bars >= self.bars_needed or self.is_whole)

    def absent_symbols(self) -> list[str]:
        """Those that were trading when training ended, and have had no price here at all."""
        absent = np.isnan(self.monitor.prices[:, LAST]) & (self.monitor.trained[:, N_MISSED] < 5)
        return [*np.array(self.names)[absent]] if self.symbols else []

    def why_not_warm(self) -> str:
        if self.has_history:
            return "a feature is not known on its last bar"
        baseline = self.served.baseline
        first, last = date_of(baseline.first), date_of(baseline.last)
        enough = f"{self.bars_needed:,.0f} bars, or " if self.bars_needed < math.inf else ""
        joining = f", or to resume from bars that include {last}" if baseline.memory else ""
        return f"it has had {self.n_bars:,} bars, and needs {enough}all since {first}{joining}"

    @property
    def stamp(self) -> float:
        """Of the last bar; NaN if no bar had a time."""
        return math.nan if self.time is None else self.stamp_of(self.time)

    def stamp_of(self, time: dt.datetime) -> float:
        times = np.array([wall_clock(time)]), np.array([seconds_of(time)])
        return float(self.served.baseline.stamps(*times)[0])

    def stamps(self, block: Block) -> Floats | None:
        if block.clock is None or block.seconds is None:
            return None
        return self.served.baseline.stamps(block.clock, block.seconds)

    def completed(self, block: Block) -> Block:
        """With the values of the calendar features, which follow from the times."""
        if not self.needs_time:
            return block
        if block.clock is None:
            raise ValueError("this policy has a session or a calendar feature, so it needs times")
        wide = np.ones(len(self.names))
        calendar = {f.name: np.outer(f.at(block.clock), wide) for f in self.calendar}
        return replace(block, inputs={**block.inputs, **calendar})

    def take(self, block: Block, confirm: bool) -> None:
        """Take all of these bars, unless one is refused."""
        if not len(block):
            return
        self._check_prices(block, confirm)
        self.clock[:] = self._clock_after(block, confirm)
        if block.clock is not None:
            if not self.n_bars:
                self.began[...] = self.stamps(block[:1])[0]  # type: ignore[index]
            self.time = block.time(-1)
        self._run(block, self.hours.may_hold(block.clock))

    def _check_prices(self, block: Block, confirm: bool) -> None:
        closes = block.closes
        lowest, highest = np.fmin.reduce(closes, None), np.fmax.reduce(closes, None)
        floor = 0.0 if self.needs_positive else -np.inf
        if lowest <= floor or highest == np.inf:
            bar, symbol = np.argwhere((closes <= floor) | (closes == np.inf))[0]
            raise guards.bad_close(closes[bar, symbol], self._whose(block, bar, symbol))
        if any(np.isinf(values).any() for values in block.inputs.values()):
            raise guards.bad_input()
        if not confirm:
            self.check_jumps(block)

    def check_jumps(self, block: Block) -> None:
        lasts = self.monitor.prices[:, LAST].copy()
        if place := core.runtime.first_jump(self.jumps, lasts, block.closes):
            raise guards.jump(lasts[place[1]], block.closes[place], self._whose(block, *place))

    def _clock_after(self, block: Block, confirm: bool) -> Floats:
        clock = self.clock.copy()
        if block.seconds is not None:
            if self.time is not None:
                guards.check_zones(block.zone, self.time)
            status, bar = core.runtime.tick(clock, self.spacing, block.seconds, confirm)
            if status:
                last, gap = block.time(bar - 1) if bar else self.time, block.seconds[bar] - clock[0]
                raise guards.bad_time(status, block.time(bar), last, gap, self.spacing[0])
        return clock

    def _whose(self, block: Block, bar: int, symbol: int) -> str:
        whose = "" if self.symbols is None else f" of {self.names[symbol]!r}"
        return whose + ("" if block.clock is None else f" at {shown(block.time(bar))}")

    def adjust(self, symbol: int, factor: float) -> None:
        self._rescale(symbol, factor)
        self.monitor.adjust(symbol, factor)
        self.goals.forget(symbol)

    def _shared_arrays(self) -> dict[str, Floats]:
        return {
            "clock": self.clock,
            "began": self.began,
            "gains": self.monitor.gains,
            "prices": self.monitor.prices,
            "hours": self.hours.memory,
            "goals": self.goals.memory,
            "ordered": self.goals.bar,
        }

    def fresh(self) -> Self:
        return type(self)(*self._arguments)

    def memory(self) -> Memory:
        arrays = self._own_arrays() | self._shared_arrays()
        time = None if self.time is None else self.time.isoformat()
        return Memory(time, {name: array.copy() for name, array in arrays.items()})

    def resume(self, memory: Memory) -> None:
        check_shapes(memory, self.memory())
        time = None if memory.time is None else as_time(memory.time)
        self._resume_own(memory.arrays)
        for name, array in self._shared_arrays().items():
            array[...] = memory.arrays[name]
        self.set_time(time)
        self.restricted = None

    def set_time(self, time: dt.datetime | None) -> None:
        self.time, self.clock[0] = time, math.nan if time is None else seconds_of(time)

    def labelled(self, values: Sequence[Any]) -> Any:
        return values[0] if self.symbols is None else dict(zip(self.symbols, values, strict=False))

    def by_symbol(self, name: str, given: Any, default: Any) -> list[Any]:
        """A value for each symbol, from a dict of some of them, or from one value for all."""
        if not hasattr(given, "items"):
            return [given] * len(self.names)
        if self.symbols is None:
            raise TypeError(f"this trader serves one symbol, so {name} cannot be a dict")
        values = {str(symbol): value for symbol, value in given.items()}
        if unknown := values.keys() - set(self.names):
            raise guards.unknown_symbols(name, unknown, self.names)
        return [values.get(symbol, default) for symbol in self.names]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments, self.memory()

    def __setstate__(self, memory: Memory) -> None:
        self.resume(memory)
