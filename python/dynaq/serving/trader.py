"""The live trader: a fitted policy, served a bar at a time by the code in dynaq.h."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from dynaq import _core as core
from dynaq._checks import positive_number, real_number, whole_number
from dynaq.control.policy import Policy
from dynaq.market.bars import as_bars, listed, priced
from dynaq.market.feature_kinds import Indicator, Input
from dynaq.market.features import describe, feature_values

_SNAPSHOT_VERSION = 1
_BAD_CLOSE, _BAD_POSITION = 1, 2  # dynaq_status


@dataclass(frozen=True)
class Decision:
    """Why a trader wants what it wants.

    Attributes
    ----------
    target, position : float
        The position wanted, and the one that was taken to be held.
    features : dict
        Each feature's value; NaN where it is not known yet.
    bins : dict
        For the features with a say: which bin, from 1, of how many.
    q : dict
        The value of taking each position; empty until warm.
    visits : int
        The training bars in this market state.
    warm : bool
        Whether every feature was known.
    """

    target: float
    position: float
    features: dict[str, float]
    bins: dict[str, tuple[int, int]]
    q: dict[float, float]
    visits: int
    warm: bool

    @property
    def unseen(self) -> bool:
        """Whether training never met this market state, so that the position is kept."""
        return self.warm and self.visits == 0


class Trader:
    """Gives `strategy.targets(bars)`, bar for bar, in constant memory.

    Get one from `strategy.trader()`, and use it from one thread at a time.

    Examples
    --------
    >>> bars = dq.simulate.mean_reverting(1000)
    >>> strategy = dq.Strategy().fit(bars)
    >>> trader = strategy.trader()
    >>> [trader.on_bar(close) for close in bars["close"]] == strategy.targets(bars).tolist()
    True
    """

    def __init__(
        self, policy: Policy, features: Sequence[Indicator | Input], fractional: bool
    ) -> None:
        self._policy, self._features, self._fractional = policy, features, fractional
        self._own = [feature for feature in features if isinstance(feature, Input)]
        # The last close, each feature's last value, then each feature's own memory.
        self._memory = np.zeros(1 + sum(1 + feature.n_memory for feature in features))
        self._inputs = np.zeros(len(self._own))
        self._time: pd.Timestamp | None = None
        edges = list(policy.grid.edges.values())
        self._rows = np.array([f.row(len(cuts)) for f, cuts in zip(features, edges, strict=True)])
        self._needs_positive = fractional or any(getattr(f, "relative", False) for f in features)
        self._runtime = core.runtime.Trader(
            self._rows,
            np.concatenate(edges),
            policy.levels,
            policy.actions.astype(np.uint8),
            self._needs_positive,
            self._memory,
            self._inputs,
            _refuse,
        )

    @property
    def n_bars(self) -> int:
        """The bars taken so far."""
        return self._runtime.counters()[0]

    @property
    def target(self) -> float:
        """The last target; 0 before any bar."""
        return float(self._policy.levels[self._runtime.counters()[1]])

    def on_bar(
        self,
        close: float,
        position: float | None = None,
        time: Any = None,
        features: Mapping[str, float] | None = None,
    ) -> float:
        """Take one bar. A refused bar raises ValueError, and changes nothing.

        Parameters
        ----------
        close : float
            The bar's close.
        position : float, optional
            What is really held, pending orders included. By default, the last target.
        time : timestamp, optional
            If given, a repeated or late bar is refused.
        features : dict, optional
            This bar's value of each of your own features, by name.

        Returns
        -------
        float
            The position wanted.
        """
        if self._own:
            self._take_inputs(features)
        if time is None:
            return self._runtime.on_bar(close, position)
        time = self._later_time(time)
        target = self._runtime.on_bar(close, position)
        self._time = time
        return target

    def warm_up(self, bars: "pd.DataFrame | pd.Series[Any]") -> float:
        """Take history: all of it, or none if a bar is refused.

        Parameters
        ----------
        bars : DataFrame or Series
            Bars that come after any taken so far.

        Returns
        -------
        float
            The last target.
        """
        bars = priced(as_bars(bars))
        if bars.empty:
            return self.target
        self._later_time(bars.index[0])
        inputs = feature_values(self._own, bars)
        before = self.snapshot()
        try:
            for bar, close in enumerate(bars["close"].to_numpy().data):
                if inputs:
                    self._inputs[:] = [column[bar] for column in inputs]
                self._runtime.on_bar(close, None)
        except BaseException:
            self.restore(before)
            raise
        self._time = bars.index[-1]
        return self.target

    def c_layout(self) -> dict[str, Any]:
        """What a C host needs besides the table: `dynaq_feature` rows, and sizes in doubles."""
        sizes = {"n_memory": len(self._memory), "n_inputs": len(self._inputs)}
        return {"rows": self._rows.tolist(), "needs_positive": int(self._needs_positive), **sizes}

    def adjust(self, factor: float) -> None:
        """Rescale the prices that the trader remembers.

        Parameters
        ----------
        factor : float
            What to multiply them by: 0.5 before the first bar after a two-for-one split.
        """
        self._runtime.adjust(positive_number("factor", factor))

    def explain(self) -> Decision:
        """Give the last decision, with its features, bins and Q values, as a `Decision`."""
        n_bars, held, before = self._runtime.counters()
        grid, levels = self._policy.grid, self._policy.levels
        values = self._memory[1 : 1 + len(self._features)] + (0.0 if n_bars else math.nan)
        features = dict(zip(grid.edges, values.tolist(), strict=True))
        target, position = levels[[held, before]].tolist()
        state = int(grid.states(list(values[:, None]))[0])
        if state < 0 or self._policy.q is None or self._policy.visits is None:
            return Decision(target, position, features, {}, {}, 0, warm=state >= 0)
        bins = {
            name: (int(np.searchsorted(edges, features[name])) + 1, len(edges) + 1)
            for name, edges in grid.used.items()
        }
        worths = zip(levels.tolist(), self._policy.q[state, before].tolist(), strict=True)
        q = {level: worth for level, worth in worths if worth > -math.inf}
        return Decision(target, position, features, bins, q, int(self._policy.visits[state]), True)

    def snapshot(self) -> dict[str, Any]:
        """Give all that the trader remembers, as a dict of strict JSON values."""
        n_bars, held, before = self._runtime.counters()
        return {
            "version": _SNAPSHOT_VERSION,
            **self._layout(),
            "bars": n_bars,
            "held": held,
            "before": before,
            "time": None if self._time is None else self._time.isoformat(),
            "memory": [x if math.isfinite(x) else None for x in self._memory.tolist()],
        }

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Go on from where another trader was.

        Parameters
        ----------
        snapshot : dict
            What `snapshot` gave, for any fit with the same features and positions.
        """
        try:
            if snapshot["version"] != _SNAPSHOT_VERSION:
                raise ValueError(f"its version is {snapshot['version']!r}; upgrade dynaq")
            if any(snapshot[key] != value for key, value in self._layout().items()):
                raise ValueError("it is of a strategy with other features or positions")
            last = len(self._policy.levels) - 1
            held, before = (whole_number(key, snapshot[key], 0, last) for key in ("held", "before"))
            n_bars = whole_number("bars", snapshot["bars"], 0, 2**62)
            time = None if snapshot["time"] is None else pd.Timestamp(snapshot["time"])
            memory = [
                math.nan if x is None else real_number("memory", x) for x in snapshot["memory"]
            ]
            whole_number("its memory's length", len(memory), len(self._memory), len(self._memory))
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"this snapshot cannot be restored: {cause}") from None
        self._memory[:], self._time = memory, time
        self._runtime.resume(n_bars, held, before)

    def _layout(self) -> dict[str, Any]:
        features = [describe(feature) for feature in self._features]
        return {"features": features, "levels": self._policy.levels.tolist()}

    def _take_inputs(self, features: Mapping[str, float] | None) -> None:
        try:
            for i, feature in enumerate(self._own):
                self._inputs[i] = features[feature.name]  # type: ignore[index]
        except (LookupError, TypeError, ValueError):
            names = listed(feature.name for feature in self._own)
            raise ValueError(f"on_bar needs features= with a number for each of {names}") from None

    def _later_time(self, given: Any) -> pd.Timestamp:
        if isinstance(given, Real):
            raise TypeError(
                f"time is a bare number; give its unit, as in pd.Timestamp({given}, unit='s')"
            )
        time: pd.Timestamp = pd.Timestamp(given)
        last = self._time
        if pd.isna(time):
            raise ValueError(f"time must be a time, not {given!r}")
        if last is not None and (time.tzinfo is None) != (last.tzinfo is None):
            raise ValueError(f"of the times {time} and {last}, only one has a time zone")
        if last is not None and time <= last:
            problem = "is repeated" if time == last else f"is late: the last one was at {last}"
            raise ValueError(f"the bar at {time} {problem}")
        return time

    def __reduce__(self) -> tuple[Any, ...]:
        return Trader, (self._policy, self._features, self._fractional), self.snapshot()

    __setstate__ = restore


def _refuse(status: int, close: float) -> NoReturn:
    if status == _BAD_POSITION:
        raise ValueError("position must be finite, or None for the last target")
    if status != _BAD_CLOSE:
        raise ValueError("a feature's value is infinite; pass NaN where it is unknown")
    if math.isfinite(close):
        raise ValueError(
            f"the close is {close:g}, and this policy needs prices above zero; "
            'learn one with sizing="units"'
        )
    raise ValueError(f"the close must be finite, not {close}; skip a bar that has no price")
