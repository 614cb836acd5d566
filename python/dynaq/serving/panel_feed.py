"""The bars of a panel or a pair, taken by the code that the backtest runs."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Bools, Floats
from dynaq.market.bars import listed
from dynaq.market.feature_kinds import Across, Indicator
from dynaq.market.features import describe
from dynaq.market.sizing import Risk
from dynaq.serving import guards
from dynaq.serving.baseline import Served
from dynaq.serving.blocks import Block, Symbols, as_time, seconds_of, wall_clock
from dynaq.serving.decision import Decision
from dynaq.serving.feed import Feed
from dynaq.serving.health import TARGET
from dynaq.serving.restrictions import Restriction

_CELLS_AT_ONCE = 1 << 18


class Pipeline(Protocol):
    """From bars to targets: `dynaq.trading.stream.Stream`, which lies in a layer above this."""

    hedge_ratio: float | None  # of a pair, whose one decision serves both legs
    levels: Floats  # the positions taken on the last bar, then those held before it

    @property
    def n_bars(self) -> int: ...
    def read(self, bars: Any) -> tuple[Block, Symbols | None]: ...
    def run(self, block: Block, in_session: Bools | None, restriction: Any) -> Floats: ...
    def last_seen(self) -> dict[str, Floats]: ...
    def last_inputs(self) -> dict[str, Floats]: ...
    def rescale(self, symbol: int, factor: float) -> None: ...
    def arrays(self) -> dict[str, NDArray[Any]]: ...
    def resume(self, arrays: Mapping[str, NDArray[Any]]) -> None: ...


class PanelFeed(Feed):
    def __init__(
        self, served: Served, symbols: Symbols | None, start: Callable[[Sequence[str]], Pipeline]
    ) -> None:
        inner = (f.feature if isinstance(f, Across) else f for f in served.features)
        ratios = any(isinstance(f, Indicator) and f.relative for f in inner)
        super().__init__(served, symbols, served.terms.fractional or ratios)
        if len(set(self.names)) < len(self.names) or not self.names:
            raise ValueError(f"symbols must be one or more different names, not {symbols!r}")
        self._arguments, self._pipeline = (served, symbols, start), start(self.names)
        self.is_pair = self._pipeline.hedge_ratio is not None
        if column := served.terms.costs.spread_column:
            self.given = list(dict.fromkeys([*self.given, column]))
        self._order = list(symbols or ())
        self._restriction: Restriction | None = None
        self._answer: Any = None  # what `on_bar` last returned, and the same as an array
        self._answered = np.empty(0)

    @property
    def n_bars(self) -> int:
        return self._pipeline.n_bars

    @property
    def bars_needed(self) -> float:
        """Sizing remembers its bands and its drawdown for ever, so no later start is enough."""
        return math.inf

    def on_bar(
        self, close: Any, position: Any, time: Any, features: Any, allowed: Any, confirm: bool
    ) -> Any:
        if position is not None:
            self.decide_again(position, confirm)
        closes = self._closes(close)
        block = Block(closes, self._inputs(features, closes) if self.given else {})
        if time is not None:
            time = as_time(time)
            clock, seconds = np.array([wall_clock(time)]), np.array([seconds_of(time)])
            block = Block(closes, block.inputs, clock, seconds, time.tzinfo)
        restriction = self._restriction = None if allowed is None else self._restricting(allowed)
        try:
            self.take(self.completed(block), confirm)
        finally:
            self._restriction = None
        # A long spread is short in one leg, so only "reduce" says anything of a pair's orders.
        if restriction is not None and (not self.is_pair or str(allowed) == "reduce"):
            self.restricted = self.n_bars, restriction
        return self._targets()

    def _targets(self) -> Any:
        """Few targets move on a bar, and copying a dict is far quicker than building one."""
        targets = self.monitor.prices[:, TARGET]
        if self._answer is None or self.symbols is None:
            self._answer = self.labelled(targets.tolist())
        else:
            moved = (targets != self._answered).nonzero()[0]
            symbols = map(self.symbols.__getitem__, moved.tolist())
            self._answer.update(zip(symbols, targets[moved].tolist(), strict=True))
        self._answered = targets.copy()
        return copy.copy(self._answer)

    def decide_again(self, position: Any, confirm: bool) -> None:
        raise ValueError(
            "this policy sizes its own positions, so it takes no position; "
            "give what is really held to orders"
        )

    def _closes(self, close: Any) -> Floats:
        if self.symbols is None:
            if not math.isfinite(close):
                raise guards.bad_close(close)
            return np.array([[close]], float)
        if not hasattr(close, "items"):
            raise TypeError(
                f"this trader takes a dict of closes by symbol: {listed(self.names, 5)}"
            )
        if type(close) is dict and list(close) == self._order:  # the usual case needs no look-ups
            return _numbers("the closes", close.values(), len(close))
        closes = _numbers("the closes", self.by_symbol("the bar", close, np.nan), len(self.names))
        # A file keeps symbols as text. Answer in the caller's own keys, such as numbers.
        own = {str(symbol): symbol for symbol, _ in close.items()}
        self._order = [own.get(name, s) for name, s in zip(self.names, self._order, strict=True)]
        self.symbols, self._answer = tuple(self._order), None
        return closes

    def _inputs(self, features: Any, closes: Floats) -> dict[str, Floats]:
        """`features` is by name and then symbol, or by symbol and then name."""
        inputs = {}
        for name in self.given:
            try:
                by_name = name in features
                given = features[name] if by_name else {s: f[name] for s, f in features.items()}
            except (LookupError, TypeError, AttributeError):
                needed = listed(self.given)
                raise ValueError(f"on_bar needs features= with values for {needed}") from None
            values = self.by_symbol(repr(name), given, np.nan)
            inputs[name] = _numbers(f"the values of {name!r}", values, len(values))
        return inputs

    def completed(self, block: Block) -> Block:
        """As in the backtest: a symbol has features only on its own bars, and a pair has a bar
        only when both legs do."""
        block = super().completed(block)
        if self.is_pair and (lacking := np.isnan(block.closes).any(axis=1)).any():
            block = block[~lacking]
        if not block.inputs:
            return block
        absent = np.isnan(block.closes)
        return replace(
            block, inputs={n: np.where(absent, np.nan, v) for n, v in block.inputs.items()}
        )

    def _restricting(self, allowed: Any) -> Restriction:
        if self.is_pair and hasattr(allowed, "items"):
            raise ValueError("a pair has one position, that of its spread, so allowed is no dict")
        by_symbol = [allowed] if self.is_pair else self.by_symbol("allowed", allowed, None)
        return Restriction(by_symbol, self.served.policy.levels)

    def read(self, bars: Any) -> Block:
        block, symbols = self._pipeline.read(bars)
        if symbols is None and len(self.names) > 1:
            raise ValueError(f"this trader needs the bars of its symbols: {listed(self.names, 5)}")
        if symbols is None or self.symbols is None or tuple(map(str, symbols)) == self.names:
            if block.closes.shape[1] != len(self.names):
                raise ValueError("this trader serves one symbol, and these bars are of several")
            return block
        columns = self.by_symbol("the history", {s: j for j, s in enumerate(symbols)}, -1)

        def arranged(values: Floats) -> Floats:
            return np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan).take(columns, axis=1)

        inputs = {name: arranged(values) for name, values in block.inputs.items()}
        return replace(block, closes=arranged(block.closes), inputs=inputs)

    def _run(self, block: Block, in_session: Bools | None) -> None:
        step = _CELLS_AT_ONCE // len(self.names) + 1
        for start in range(0, len(block), step):
            span = slice(start, start + step)
            part = block if len(block) <= step else block[span]
            hours = None if in_session is None else in_session[span]
            targets = self._pipeline.run(part, hours, self._restriction)
            self.monitor.watch.run(part.closes, targets, part.seconds_or_nan)

    def features(self) -> dict[str, Floats]:
        return self._pipeline.last_inputs()

    def explain(self) -> Any:
        seen, warm = self._pipeline.last_seen(), self.warm
        decisions = []
        for j, (taken, held) in enumerate(self._pipeline.levels.T.tolist()):
            features = {name: float(values[j]) for name, values in seen.items()}
            decisions.append(Decision.of(self.served.policy, features, taken, held, warm))
        return decisions[0] if self.is_pair else self.labelled(decisions)

    def layout(self) -> dict[str, Any]:
        sizing = self.served.terms.sizing
        return {
            "features": [describe(feature) for feature in self.served.features],
            "levels": self.served.policy.levels.tolist(),
            "sizing": "risk" if isinstance(sizing, Risk) else sizing,
            "symbols": None if self.symbols is None else list(self.names),
            "hedge ratio": self._pipeline.hedge_ratio,
        }

    def _rescale(self, symbol: int, factor: float) -> None:
        self._pipeline.rescale(symbol, factor)

    def _own_arrays(self) -> dict[str, NDArray[Any]]:
        return self._pipeline.arrays()

    def _resume_own(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._pipeline.resume(arrays)


def _numbers(name: str, values: Any, count: int) -> Floats:
    try:
        return np.fromiter(values, float, count)[None]
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers: {error}") from None
