"""One symbol's bars, taken by the code in dynaq.h that C hosts run too."""

import datetime as dt
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq._checks import Bools, Floats, whole_number
from dynaq.market.bars import as_bars, listed, priced, split_symbols
from dynaq.market.feature_kinds import Indicator, Input
from dynaq.market.features import describe, feature_values
from dynaq.market.scores import inputs_of
from dynaq.serving import guards
from dynaq.serving.baseline import Memory, Served
from dynaq.serving.blocks import Block, as_time, seconds_of, wall_clock
from dynaq.serving.decision import Decision
from dynaq.serving.feed import Feed
from dynaq.serving.guards import Status
from dynaq.serving.health import FIRST, LAST, TARGET
from dynaq.serving.restrictions import Restriction

_SPANS_REMEMBERED = 7  # what an exponential mean keeps of older bars is under a millionth


class RuntimeTable(NamedTuple):
    """A dynaq_policy."""

    features: NDArray[np.int32]
    edges: Floats
    positions: Floats
    actions: NDArray[np.uint8]
    needs_positive: bool
    baseline: Floats


class SymbolFeed(Feed):
    def __init__(self, served: Served) -> None:
        features = self._features = cast(list[Indicator | Input], served.features)
        ratios = any(isinstance(f, Indicator) and f.relative for f in features)
        super().__init__(served, None, served.terms.fractional or ratios)
        self._arguments = (served,)
        policy, edges = served.policy, list(served.policy.grid.edges.values())
        rows = [feature.row(len(cuts)) for feature, cuts in zip(features, edges, strict=True)]
        ends = np.nan_to_num(self.monitor.trained[0, [FIRST, LAST]])
        self.table = RuntimeTable(
            np.array(rows),
            np.concatenate(edges),
            policy.levels,
            policy.actions.astype(np.uint8),
            self.needs_positive,
            np.hstack([self.jumps[0], self.spacing, self.bars_needed, ends]),
        )
        self._own = inputs_of(features)
        # The last close, each feature's last value, then each feature's own memory.
        self.indicators = np.zeros(1 + sum(1 + feature.n_memory for feature in features))
        self.inputs = np.zeros(len(self._own))
        self._offered: dt.datetime | None = None
        self.runtime = core.runtime.SymbolTrader(
            self.table, self.indicators, self.inputs, self.clock, self.monitor.watch, self._refuse
        )

    @property
    def n_bars(self) -> int:
        return self.runtime.counters()[0]

    @cached_property
    def bars_needed(self) -> float:
        used = self.served.policy.grid.used
        longest = max(_bars_remembered(f) if f.name in used else f.warmup for f in self._features)
        return longest + 1 + self.served.baseline.settling

    @property
    def warm(self) -> bool:
        return super().warm and not np.isnan(self.indicators[1 : 1 + len(self._features)]).any()

    def on_bar(
        self, close: Any, position: Any, time: Any, features: Any, allowed: Any, confirm: bool
    ) -> float:
        seconds = restriction = None
        if time is not None:
            if not (isinstance(time, dt.datetime) and time.year > 0):  # NaT has no year
                time = as_time(time)
            if self.time is not None and time.tzinfo is not self.time.tzinfo:
                guards.check_zones(time.tzinfo, self.time)
            seconds, self._offered = seconds_of(time), time
        elif self.needs_time:
            raise ValueError("this policy has a session or a calendar feature, so it needs time=")
        if self._own:
            self._take_inputs(features, time)
        if allowed is not None:
            restriction = Restriction([allowed], self.table.positions)
        target = self.runtime.on_bar(close, position, seconds, confirm)
        if time is not None:
            if self.time is None and self.n_bars == 1:
                self.began[...] = self.stamp_of(time)
            self.time = time
        if restriction is not None:
            target = self._restrict(restriction)
        if self.needs_time:
            self.hours.may_hold(np.array([wall_clock(time)]))
            target = target if self.hours.was_open else self._hold(0.0)
        return target

    def decide_again(self, position: Any, confirm: bool) -> None:
        """Make the last decision again, from the position that is really held."""
        probe = self.fresh()
        probe.runtime.on_bar(1.0, position, None, confirm)  # which checks it, and snaps it
        before, policy = probe.runtime.counters()[2], self.served.policy
        state = policy.grid.states(list(self.features().values()))[0]
        held = before if state < 0 else int(policy.actions[state, before])
        self.runtime.resume(self.n_bars, held, before)
        self._hold(float(policy.levels[held]) if self.hours.was_open else 0.0)

    def _restrict(self, restriction: Restriction) -> float:
        n_bars, *places = self.runtime.counters()
        self.restricted = n_bars, restriction
        return self._hold(float(restriction.nearest(*self.table.positions[places, None])[0]))

    def _hold(self, level: float) -> float:
        n_bars, _, before = self.runtime.counters()
        self.runtime.resume(n_bars, self.served.policy.index(level), before)
        self.monitor.prices[0, TARGET] = level
        return level

    def _take_inputs(self, features: Any, time: Any) -> None:
        try:
            for i, feature in enumerate(self._own):
                is_given = feature.name in self.given
                value = features[feature.name] if is_given else feature.at(wall_clock(time))  # type: ignore[attr-defined]
                self.inputs[i] = value
        except (LookupError, TypeError, ValueError):
            names = listed(self.given)
            raise ValueError(f"on_bar needs features= with a number for each of {names}") from None

    def _refuse(self, status: int, close: float, position: Any, seconds: Any) -> NoReturn:
        if status in (Status.BAD_TIME, Status.OTHER_SPACING):
            gap = seconds - self.clock[0]
            raise guards.bad_time(status, self._offered, self.time, gap, self.spacing[0])
        if status == Status.BAD_POSITION:
            raise ValueError("position must be finite, or None for the last target")
        if status == Status.FAR_POSITION:
            unit = "a share of equity" if self.served.terms.fractional else "in units"
            raise guards.GuardError(
                f"position={position:g} is far outside this policy's positions, "
                f"{self.table.positions[0]:g} to {self.table.positions[-1]:g}; it is {unit}"
            )
        if status == Status.JUMP:
            raise guards.jump(self.indicators[0], close)
        raise guards.bad_close(close) if status == Status.BAD_CLOSE else guards.bad_input()

    def read(self, bars: Any) -> Block:
        name = None
        if (by_symbol := split_symbols(bars)) is not None:
            if len(by_symbol) > 1:
                raise ValueError(
                    "this policy learned from one symbol, and its trader serves one: make a trader "
                    "for each, or fit a strategy to the panel"
                )
            ((name, bars),) = by_symbol.items()
        bars = priced(as_bars(bars))
        columns = feature_values(self._own, bars) if len(bars) else []
        inputs = {f.name: values[:, None] for f, values in zip(self._own, columns, strict=False)}
        closes = np.ascontiguousarray(bars["close"].to_numpy()[:, None])
        name = str(bars.attrs.get("symbol", "") if name is None else name)
        return Block(closes, inputs, name=name).at(bars.index)

    def completed(self, block: Block) -> Block:
        """As in the backtest, a bar without a close is left out."""
        block, known = super().completed(block), ~np.isnan(block.closes[:, 0])
        return block if known.all() else block[known]

    def columns(self, block: Block) -> dict[str, Floats]:
        """Each feature on these bars, from a fresh start."""
        columns = {name: values[:, 0] for name, values in block.inputs.items()}
        for feature in self._features:
            if isinstance(feature, Indicator):
                values = columns[feature.name] = np.empty(len(block))
                memory = np.zeros(feature.n_memory)
                core.runtime.indicate(feature.row(), memory, block.closes[:, 0], values)
        return {feature.name: columns[feature.name] for feature in self._features}

    def _run(self, block: Block, in_session: Bools | None) -> None:
        inputs = np.hstack([np.empty((len(block), 0)), *(block.inputs[f.name] for f in self._own)])
        closed = np.zeros(len(block), bool) if in_session is None else ~in_session
        self.runtime.run(block.closes[:, 0], inputs, closed.view(np.uint8), block.seconds_or_nan)

    def features(self) -> dict[str, Floats]:
        values = self.indicators[1:, None] + (0.0 if self.n_bars else math.nan)
        return {feature.name: values[i] for i, feature in enumerate(self._features)}

    def explain(self) -> Decision:
        target, position = self.table.positions[list(self.runtime.counters()[1:])].tolist()
        features = {name: float(values[0]) for name, values in self.features().items()}
        return Decision.of(self.served.policy, features, target, position, self.warm)

    def layout(self) -> dict[str, Any]:
        features = [describe(feature) for feature in self._features]
        return {"features": features, "levels": self.table.positions.tolist()}

    def _rescale(self, symbol: int, factor: float) -> None:
        self.runtime.adjust(factor)

    def _own_arrays(self) -> dict[str, NDArray[Any]]:
        counters = zip(("bars", "held", "before"), self.runtime.counters(), strict=True)
        return {name: np.array(n, np.int64) for name, n in counters} | {"memory": self.indicators}

    def _resume_own(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        last = len(self.table.positions) - 1
        held, before = (
            whole_number(key, arrays[key].item(), 0, last) for key in ("held", "before")
        )
        self.runtime.resume(whole_number("bars", arrays["bars"].item(), 0, 2**62), held, before)
        self.indicators[:] = arrays["memory"]

    def resume(self, memory: Memory) -> None:
        super().resume(memory)
        if self.n_bars and np.isnan(self.monitor.prices[0, LAST]):  # a snapshot of release 0.1.0
            level = self.table.positions[self.runtime.counters()[1]]
            self.monitor.prices[0, LAST : LAST + 3] = self.indicators[0], level, level


def _bars_remembered(feature: Indicator | Input) -> int:
    """How many earlier bars have a part in a feature's value."""
    if isinstance(feature, Input) or feature.kind not in ("price_over_ema", "rsi", "macd"):
        return feature.warmup
    n = feature.periods[0]
    span = {"price_over_ema": n, "rsi": 2 * n, "macd": sum(feature.periods[1:])}[feature.kind]
    return _SPANS_REMEMBERED * span
