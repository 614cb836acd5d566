"""Strategy: a Q table learned from prices."""

import copy
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dynaq._checks import Floats, Ints, positive_number, whole_number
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
from dynaq.trading.policy import Grid, Policy
from dynaq.trading.settings import Settings


@dataclass(frozen=True)
class Training:
    """Which bars a policy was learned from."""

    n_bars: int
    periods_per_year: float
    first: str
    last: str
    fingerprint: str  # SHA-256 of their times, closes and fill prices

    @classmethod
    def of(cls, seen: Observations) -> Self:
        digest = hashlib.sha256()
        for array in (
            seen.panel.times.to_numpy("datetime64[us]"),
            seen.panel.closes,
            seen.panel.fills,
        ):
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        return cls(
            len(seen),
            periods_per_year(seen.panel.times),
            stamp(seen.panel.times[0]),
            stamp(seen.panel.times[-1]),
            digest.hexdigest(),
        )


class _Fit(NamedTuple):
    policy: Policy
    training: Training
    shadowed: tuple[str, ...] = ()


class Strategy(BaseStrategy[_Fit], Storable):
    """Learns which of `positions` to hold, from binned `features` and the position held.

    A feature is a built-in indicator, the name of a column or a function of the bars.
    `learner="dyna"` plans over a shrunken model of the market, and gives bins only to features
    that earn them; its `aim` is the best "sharpe" ratio or the most "profit". `learner="q"` is
    textbook Q-learning, with a `reward` for each "bar" or each "trade", and `planning_steps`.
    A bar's reward is its gain after costs, less `risk_aversion / 2` times its square.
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
        learner: str = "dyna",
        risk_aversion: float = 0.0,
        seed: int = 0,
        *,
        bins: int | None = None,
        gamma: float | None = None,
        aim: str = "sharpe",
        reward: str = "bar",
        planning_steps: int = 0,
    ) -> None:
        if features is None:
            features = textbook.FEATURES if learner == "q" else DEFAULT_FEATURES
        if gamma is None:
            gamma = textbook.GAMMA if learner == "q" else dyna.GAMMA
        self.settings = Settings(learner, risk_aversion, bins, gamma, aim, reward, planning_steps)
        super().__init__(features, positions, Terms(costs, fill, sizing, cash), seed)

    @property
    def learner(self) -> str:
        return self.settings.learner

    @property
    def risk_aversion(self) -> float:
        return self.settings.risk_aversion

    @property
    def policy(self) -> Policy:
        """What was learned: see its `table()` and `plot()`."""
        return self.model.policy

    @property
    def training(self) -> Training:
        return self.model.training

    @property
    def q(self) -> Floats:
        """Read-only: (market state, position held, position taken)."""
        return self.policy.q

    @property
    def visits(self) -> Ints:
        """The training bars in each market state."""
        return self.policy.visits

    def decide(self, seen: Observations, held: Floats) -> Decisions:
        grid = self.policy.grid
        states = grid.states([column[:, 0] for column in seen.columns])
        return Decisions(grid.levels[self.policy.follow(states, grid.index(held[0])), None])

    def trader(
        self,
        history: "pd.DataFrame | pd.Series[Any] | None" = None,
        snapshot: Mapping[str, Any] | None = None,
    ) -> Trader:
        """Serve the policy a bar at a time: from `snapshot` if given, then after `history`."""
        trader = Trader(copy.copy(self))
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
        if self.learner == "q":
            policy = textbook.learn(seen, self.bare_grid(), self.settings, self.seed)
        else:
            policy = dyna.learn(seen, self.bare_grid(), self.settings)
        return _Fit(policy, Training.of(seen), seen.shadowed)

    def bare_grid(self) -> Grid:
        """The features and positions, with no bins yet."""
        return Grid(self.features, self.levels, np.isin(self.levels, self.positions))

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
        strategy._model = _Fit(Policy.restore(strategy.bare_grid(), state), training)
        return strategy

    def __reduce__(self) -> tuple[Any, ...]:
        """Unlike a file, a pickle or copy keeps feature functions, and need not be fitted."""
        return object.__new__, (type(self),), vars(self)

    def __repr__(self) -> str:
        fitted = "not fitted" if self._model is None else f"fitted to {self.training.n_bars:,} bars"
        return f"<Strategy: learner {self.learner!r}, {len(self.features)} features, {fitted}>"
