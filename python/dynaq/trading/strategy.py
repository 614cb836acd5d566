"""Strategy: a Q table learned from prices."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np
import pandas as pd

from dynaq._checks import Floats, Ints, positive_number, whole_number
from dynaq.control.policy import Policy, best_levels, stored_fields
from dynaq.control.task import Inventory, Task
from dynaq.control.trainer import PLANNING_STEPS, LearnerName
from dynaq.market.bars import stamp
from dynaq.market.costs import DEFAULT_COSTS, Costs
from dynaq.market.features import describe, from_description
from dynaq.market.stats import periods_per_year
from dynaq.market.terms import Terms
from dynaq.serving.trader import Trader
from dynaq.storage import State, Storable
from dynaq.trading import dyna, textbook
from dynaq.trading.base import DEFAULT_FEATURES, BaseStrategy, Decisions
from dynaq.trading.observations import Observations
from dynaq.trading.settings import Learning


@dataclass(frozen=True)
class Training:
    """Which bars a policy was learned from.

    Attributes
    ----------
    n_bars : int
    periods_per_year : float
        How many such bars make a year.
    first, last : str
        The times of the first and last bar.
    fingerprint : str
        SHA-256 of their times, closes and fill prices.
    """

    n_bars: int
    periods_per_year: float
    first: str
    last: str
    fingerprint: str

    @classmethod
    def of(cls, seen: Observations) -> Self:
        digest, times = hashlib.sha256(), seen.panel.times
        for array in (times.to_numpy("datetime64[us]"), seen.panel.closes, seen.panel.fills):
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        first, last = stamp(times[0]), stamp(times[-1])
        return cls(len(times), periods_per_year(times), first, last, digest.hexdigest())


class _Fit(NamedTuple):
    policy: Policy
    training: Training
    shadowed: tuple[str, ...] = ()


class Strategy(BaseStrategy[_Fit], Storable):
    """Learns which of `positions` to hold, from binned `features` and the position held.

    Parameters
    ----------
    features : list or dict, optional
        Built-in indicators, names of columns or functions of the bars; a dict names functions.
    positions : iterable of float
        What can be held: shares of equity, or units with `sizing="units"`.
    costs : Costs
        What trading costs, in learning as in the backtest.
    fill : {"next", "close"}
        Whether a trade fills in the next bar, or at the close that decided it.
    sizing : {"fraction", "units"}
        What `positions` count.
    cash : float
        The starting equity, which turns fixed costs into shares of it.
    learner : {"dyna", "dyna-q", "q"}
        "dyna" gives bins only to features that earn them, learns a model of the market and solves
        it. "q" is textbook Q-learning on all the features, and "dyna-q" adds planning steps.
    risk_aversion : float
        A bar's reward is its gain after costs, less `risk_aversion / 2` times its square.
    seed : int
        For "q" and "dyna-q". "dyna" draws no random numbers.
    bins : int, optional
        Bins for each feature in the table. By default the data decide for "dyna"; otherwise 10.
    gamma : float, optional
        The discount per bar: by default 0.99 for "dyna", and otherwise 0.9.
    aim : {"sharpe", "profit"}
        What "dyna" makes the most of.
    reward : {"bar", "trade"}
        Whether "q" and "dyna-q" are paid on each bar, or when a position is closed.
    planning_steps : int, optional
        Simulated updates after each real one: by default 0 for "q" and 5 for "dyna-q".

    Examples
    --------
    >>> bars = dq.simulate.mean_reverting(3000)
    >>> strategy = dq.Strategy(costs=dq.Costs(bps=10)).fit(bars[:2000])
    >>> sorted(set(strategy.targets(bars)))
    [-1.0, 0.0, 1.0]
    """

    kind = "strategy"

    def __init__(
        self,
        features: Any = None,
        positions: Iterable[float] = (-1, 0, 1),
        costs: Costs = DEFAULT_COSTS,
        fill: str = "next",
        sizing: str = "fraction",
        cash: float = 100_000,
        learner: LearnerName = "dyna",
        risk_aversion: float = 0.0,
        seed: int = 0,
        *,
        bins: int | None = None,
        gamma: float | None = None,
        aim: Literal["sharpe", "profit"] = "sharpe",
        reward: Literal["bar", "trade"] = "bar",
        planning_steps: int | None = None,
    ) -> None:
        if features is None:
            features = DEFAULT_FEATURES if learner == "dyna" else textbook.FEATURES
        if gamma is None:
            gamma = dyna.GAMMA if learner == "dyna" else textbook.GAMMA
        if planning_steps is None:
            planning_steps = PLANNING_STEPS.get(str(learner), 0)
        self.settings = Learning(learner, risk_aversion, bins, gamma, aim, reward, planning_steps)
        super().__init__(features, positions, Terms(costs, fill, sizing, cash), seed)

    @property
    def learner(self) -> str:
        """Which learner fits it: "dyna", "dyna-q" or "q"."""
        return self.settings.learner

    @property
    def risk_aversion(self) -> float:
        """The weight on the square of a bar's gain."""
        return self.settings.risk_aversion

    @property
    def policy(self) -> Policy:
        """What was learned: see its `table()` and `plot()`."""
        return self.model.policy

    @property
    def training(self) -> Training:
        """The count, spacing, span and fingerprint of the bars that it learned from."""
        return self.model.training

    @property
    def q(self) -> Floats:
        """The read-only Q table, by (market state, position held, position taken)."""
        return cast(Floats, self.policy.q)

    @property
    def visits(self) -> Ints:
        """The training bars in each market state."""
        return cast(Ints, self.policy.visits)

    def decide(self, seen: Observations, held: Floats) -> Decisions:
        states = self.policy.grid.states([column[:, 0] for column in seen.columns])
        return Decisions(self.policy.levels[self.policy.follow(states, held[0]), None])

    def trader(
        self,
        history: "pd.DataFrame | pd.Series[Any] | None" = None,
        snapshot: Mapping[str, Any] | None = None,
    ) -> Trader:
        """Serve the policy a bar at a time.

        Parameters
        ----------
        history : DataFrame or Series, optional
            Bars to warm up on.
        snapshot : dict, optional
            What `Trader.snapshot` gave. It is restored before any `history` is taken.

        Returns
        -------
        Trader
            Fitting the strategy again does not change it.

        Examples
        --------
        >>> bars = dq.simulate.mean_reverting(1000)
        >>> strategy = dq.Strategy().fit(bars)
        >>> trader = strategy.trader(history=bars[:-1])
        >>> trader.on_bar(bars["close"].iloc[-1]) == float(strategy.targets(bars).iloc[-1])
        True
        """
        trader = Trader(self.policy, self.features, self.terms.fractional)
        if snapshot is not None:
            trader.restore(snapshot)
        if history is not None:
            trader.warm_up(history)
        return trader

    def remarks(self) -> list[str]:
        if used := self.policy.grid.used:
            return [f"The latest policy looks at {', '.join(used)}."]
        return ["No feature predicted the coming move, so the latest policy follows drift alone."]

    def _learn(self, seen: Observations) -> _Fit:
        names, settings = [feature.name for feature in self.features], self.settings
        inventory = Inventory.free(self.levels, np.isin(self.levels, self.positions))
        charges = seen.mean_charges(self.levels)
        task = Task(inventory, charges, settings.gamma, settings.risk_aversion)
        if self.learner == "dyna":
            policy = dyna.learn(seen, names, task, settings)
        else:
            policy = textbook.learn(seen, names, task, settings, self.seed)
        return _Fit(policy, Training.of(seen), seen.shadowed)

    def _state(self) -> State:
        if self.model.shadowed:
            raise ValueError(
                f"once saved, the feature function {self.model.shadowed[0]!r} would be mistaken "
                "for the column of that name; rename it, as in features={'my_name': function}"
            )
        settings = {
            "features": [describe(feature) for feature in self.features],
            "positions": list(self.positions),
            "seed": self.seed,
            "terms": asdict(self.terms),
            "learning": asdict(self.settings),
            "training": asdict(self.training),
        }
        return State(settings, self.policy.arrays())

    @classmethod
    def _restore(cls, state: State) -> Self:
        stored = state.settings
        terms = stored["terms"] | {"costs": Costs(**stored["terms"]["costs"])}
        features = [from_description(description) for description in stored["features"]]
        strategy = cls(
            features, stored["positions"], seed=stored["seed"], **terms, **stored["learning"]
        )
        trained = stored["training"]
        texts = (str(trained[key]) for key in ("first", "last", "fingerprint"))
        training = Training(
            whole_number("n_bars", trained["n_bars"]),
            positive_number("periods_per_year", trained["periods_per_year"]),
            *texts,
        )
        strategy._model = _Fit(strategy._stored_policy(state), training)
        return strategy

    def _stored_policy(self, state: State) -> Policy:
        levels, visits = self.levels, state.array("visits", np.int64, None)
        q = state.array("q", np.float64, len(visits), len(levels), len(levels))
        # A strategy's actions follow from its Q table, which is all that version 1 stored.
        state.arrays.update(levels=levels, actions=best_levels(q, known=visits != 0))
        fields = stored_fields(state, *(feature.name for feature in self.features))
        allowed = np.isin(levels, self.positions)
        if not np.where(allowed, np.isfinite(q), q == -np.inf).all() or (visits < 0).any():
            raise ValueError("its Q values or visit counts are impossible")
        return Policy(*fields, q=q, visits=visits)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unlike a file, a pickle or copy keeps feature functions, and need not be fitted."""
        return object.__new__, (type(self),), vars(self)

    def __repr__(self) -> str:
        fitted = "not fitted" if self._model is None else f"fitted to {self.training.n_bars:,} bars"
        return f"<Strategy: learner {self.learner!r}, {len(self.features)} features, {fitted}>"
