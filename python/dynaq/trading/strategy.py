"""Strategy: a Q table learned from prices."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np

from dynaq._checks import Floats, Integer, Ints, flag, positive_number, real_number
from dynaq._pandas import pd
from dynaq.control.policy import Policy, best_levels, stored_fields
from dynaq.control.task import Inventory, Task
from dynaq.control.trainer import PLANNING_STEPS, LearnerName
from dynaq.market.costs import DEFAULT_COSTS, Costs
from dynaq.market.features import describe, from_description
from dynaq.market.scores import Forecast, inputs_of, score_names
from dynaq.market.terms import BAND, Fill, Sizing, Terms
from dynaq.serving.baseline import Baseline, Served
from dynaq.serving.feed import Feed
from dynaq.serving.measuring import measured
from dynaq.serving.panel_feed import PanelFeed
from dynaq.serving.record import TrackRecord
from dynaq.serving.symbol_feed import SymbolFeed
from dynaq.serving.trader import Trader
from dynaq.storage import State, Storable
from dynaq.trading import dyna, textbook
from dynaq.trading.admission import fit_forecast
from dynaq.trading.base import BaseStrategy, Choices, Decisions, Defaults
from dynaq.trading.observations import Observations
from dynaq.trading.pair import Hedge, SpreadObservations
from dynaq.trading.policy import positions_taken, say_of_each
from dynaq.trading.pooled import PooledObservations
from dynaq.trading.settings import Learning
from dynaq.trading.stream import Stream, symbols_to_serve
from dynaq.trading.training import Training, TrainingBars


class _Fit(NamedTuple):
    policy: Policy
    forecast: Forecast | None = None  # what a pooled table of the default learner is over
    shadowed: tuple[str, ...] = ()


class Strategy(BaseStrategy[_Fit], Storable):
    """Learns which of `positions` to hold, from binned `features` and the position held.

    It learns from one symbol, from a pair, or from a whole panel at once.

    Parameters
    ----------
    features : list or dict, optional
        Built-in indicators, names of columns or functions of the bars; a dict names functions.
    positions : iterable of float, optional
        What can be held. By default -1, 0 and 1; pooled, nine levels from -1 to 1.
    costs : Costs
        What trading costs, in learning as in the backtest.
    fill : {"next", "close"}
        Whether a trade fills in the next bar, or at the close that decided it.
    sizing : {"fraction", "units"} or Risk, optional
        Positions are shares of equity, units, or scaled by risk. By default one symbol has
        "fraction" and a panel `Risk()`; a pair's position of 1 is worth `cash`, in units.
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
    extra_features : list or dict, optional
        Features to add to the default ones.
    drift : {"learn", "none"}
        With "none", "dyna" expects no reward for merely holding, as suits currencies.
    band : float
        A share of equity is reset once it strays so far: with 0.25, a 4% target at 3% or 5%.
    session : pair of str, optional
        Nothing is held outside these hours, such as ("09:30", "15:55").

    Examples
    --------
    >>> bars = dq.simulate.mean_reverting(3000)
    >>> strategy = dq.Strategy(costs=dq.Costs(bps=10)).fit(bars[:2000])
    >>> sorted(set(strategy.targets(bars)))
    [-1.0, 0.0, 1.0]
    """

    kind = "strategy"
    _baseline: Baseline | TrainingBars

    def __init__(
        self,
        features: Any = None,
        positions: Iterable[float] | None = None,
        costs: Costs = DEFAULT_COSTS,
        fill: Fill = "next",
        sizing: Sizing | None = None,
        cash: float = 100_000,
        learner: LearnerName = "dyna",
        risk_aversion: float = 0.0,
        seed: Integer = 0,
        *,
        bins: Integer | None = None,
        gamma: float | None = None,
        aim: Literal["sharpe", "profit"] = "sharpe",
        reward: Literal["bar", "trade"] = "bar",
        planning_steps: Integer | None = None,
        extra_features: Any = None,
        drift: Literal["learn", "none"] = "learn",
        band: float = BAND,
        session: tuple[str, str] | None = None,
    ) -> None:
        if gamma is None:
            gamma = dyna.GAMMA if learner == "dyna" else textbook.GAMMA
        if planning_steps is None:
            planning_steps = PLANNING_STEPS.get(str(learner), 0)
        given: Any = learner, risk_aversion, bins, gamma, aim, reward, planning_steps, drift
        self.settings = Learning(*given)
        terms = Terms(costs, fill, "fraction", cash, band, session)  # type: ignore[arg-type]
        super().__init__(Choices(features, extra_features, positions, sizing), terms, seed)

    def _defaults(self, pooled: bool) -> Defaults:
        return super()._defaults(pooled) if self.learner == "dyna" else Defaults(textbook.FEATURES)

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
    def q(self) -> Floats:
        """The read-only Q table, by (market state, position held, position taken)."""
        return cast(Floats, self.policy.q)

    @property
    def visits(self) -> Ints:
        """The training bars in each market state."""
        return cast(Ints, self.policy.visits)

    def decide(self, seen: Observations, held: Floats) -> Decisions:
        forecast = self.model.forecast
        axes = seen.columns if forecast is None else cast(PooledObservations, seen).axes(forecast)
        states = self.policy.grid.states([axis.ravel() for axis in axes]).reshape(axes[0].shape)
        if self.pooled:  # a symbol decides only on its own bars
            states[np.isnan(seen.panel.closes)] = -1
        return Decisions(positions_taken(self.policy, states, held, seen.closed))

    def trader(
        self,
        history: Any = None,
        snapshot: Mapping[str, Any] | None = None,
        *,
        symbols: Iterable[Hashable] | None = None,
        resume: bool = False,
        confirm: bool = False,
    ) -> Trader:
        """Serve the policy a bar at a time.

        Parameters
        ----------
        history : DataFrame, Series, dict, Pair or array, optional
            Bars to warm up on: see `Trader.warm_up`.
        snapshot : dict, optional
            What `Trader.snapshot` gave. It is restored before any `history` is taken.
        symbols : iterable, optional
            All that a panel's trader is to serve. By default, the snapshot's, or else those of
            training and of `history`.
        resume : bool
            Go on from the snapshot, or from the memory saved with the policy, and take only the
            newer bars of `history`.
        confirm : bool
            Let the snapshot and the history pass the guards.

        Returns
        -------
        Trader
            Fitting the strategy again does not change it.

        Examples
        --------
        >>> bars = dq.simulate.mean_reverting(1000)
        >>> strategy = dq.Strategy().fit(bars[:900])
        >>> trader = strategy.trader(history=bars[880:-1], resume=True)
        >>> trader.on_bar(bars["close"].iloc[-1]) == float(strategy.targets(bars).iloc[-1])
        True
        """
        served = self.served()
        if self.pooled:
            symbols = symbols_to_serve(self, symbols, snapshot, history, resume)
        elif symbols is not None:
            raise ValueError("this policy learned from one symbol, and its trader serves one")
        trader = Trader(self._feed(symbols, served))
        if snapshot is not None:
            trader.restore(snapshot, confirm=confirm)
        if history is not None:
            trader.warm_up(history, resume=resume, confirm=confirm)
        return trader

    @property
    def baseline(self) -> Baseline:
        """What the training bars were like, as the guards and the health check need to know."""
        symbols, kept = self.training.symbols or None, self._baseline
        if isinstance(kept, TrainingBars):
            start, bars = partial(self._feed, symbols), kept.block.at(kept.times)
            kept = self._baseline = measured(self.served(kept.baseline), start, bars)
        return kept

    def signed(self, seen: Observations) -> Self:
        super().signed(seen)
        by_name = seen.inputs if self.pooled else dict(zip(seen.names, seen.columns, strict=True))
        inputs = {feature.name: by_name[feature.name] for feature in inputs_of(self.features)}
        self._baseline = TrainingBars.of(seen, inputs, self.training)
        return self

    def recipe(self) -> dict[str, Any]:
        return super().recipe() | {"learning": self.settings}

    def served(self, baseline: Baseline | None = None) -> Served:
        periods, baseline = self.training.periods_per_year, baseline or self.baseline
        return Served(self.policy, self.features, self.terms, periods, baseline, self.record)

    def _feed(self, symbols: Any, served: Served) -> Feed:
        if not self.pooled:
            return SymbolFeed(served)
        fitted = copy.copy(self)
        fitted._baseline = served.baseline
        return PanelFeed(served, symbols, partial(Stream, fitted, self.model.forecast))

    def influence(self) -> "pd.Series[float]":
        """What the policy looks at, and how strongly.

        Returns
        -------
        Series
            A share for each feature that has a say, largest first. Their sizes add up to 1. In a
            pooled forecast, a share below zero bets against its feature.
        """
        if (forecast := self.model.forecast) is None:
            says = pd.Series(say_of_each(self.policy), dtype=float)
        else:
            names = score_names(self.features)
            labels = [*names, *(f"{name}, against the others" for name in names)]
            says = pd.Series(np.append(forecast.own, forecast.relative), labels)
        says = says[says != 0].sort_values(key=abs, ascending=False)
        return (says / says.abs().sum()).rename("influence")

    def remarks(self) -> list[str]:
        if len(used := self.influence()):
            mostly = "mostly " * (len(used) > 3)
            return [f"The latest policy looks {mostly}at {'; '.join(used.index[:3])}."]
        return ["No feature predicted the coming move, so the latest policy follows drift alone."]

    def _learn(self, seen: Observations) -> _Fit:
        settings, levels = self.settings, self.levels
        inventory = Inventory.free(levels, np.isin(levels, self.positions))
        task = Task(inventory, np.zeros(()), settings.gamma, settings.risk_aversion)
        if self.learner == "dyna" and isinstance(seen, PooledObservations):
            # Nobody is paid for holding a spread.
            pays = settings.drift == "learn" and not isinstance(seen, SpreadObservations)
            forecast = fit_forecast(seen, pays)
            return _Fit(dyna.learn_pooled(seen, forecast, task, settings), forecast, seen.shadowed)
        task = replace(task, charges=seen.mean_charges(levels))
        if self.learner == "dyna":
            return _Fit(dyna.learn(seen, task, settings), None, seen.shadowed)
        return _Fit(textbook.learn(seen, task, settings, self.seed), None, seen.shadowed)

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
            "terms": self.terms.described(),
            "learning": asdict(self.settings),
            "training": asdict(self.training),
            "pooled": self.pooled,
            "default_sizing": self._choices.sizing is None,
            "hedge": self.hedge and self.hedge._asdict(),
            "record": self.record and asdict(self.record),
        }
        settings["baseline"], arrays = self.baseline.state()
        arrays |= self.policy.arrays()
        if not (self.pooled or self.terms.session):  # what dynaq_load.h can serve
            table = SymbolFeed(self.served()).table
            arrays |= {"c.features": table.features, "c.baseline": table.baseline}
            settings["needs_positive"] = table.needs_positive
        if (forecast := self.model.forecast) is not None:
            arrays["forecast"] = np.hstack(forecast)
        return State(settings, arrays)

    @classmethod
    def _restore(cls, state: State) -> Self:
        stored: dict[str, Any] = {"pooled": False, "default_sizing": False, "hedge": None}
        stored |= state.settings
        terms = Terms.from_description(stored["terms"])
        features = [from_description(description) for description in stored["features"]]
        sizing = None if flag("default_sizing", stored["default_sizing"]) else terms.sizing
        strategy = cls(
            features, stored["positions"], sizing=sizing, seed=stored["seed"], **stored["learning"]
        )
        strategy.terms, strategy.pooled = terms, flag("pooled", stored["pooled"])
        strategy._training = Training.from_description(stored["training"])
        if hedge := stored["hedge"]:
            ratio, lot = real_number("ratio", hedge["ratio"]), positive_number("lot", hedge["lot"])
            strategy.hedge = Hedge(ratio, lot)
        names = score_names(features) if strategy.pooled else [f.name for f in features]
        forecast = None
        if strategy.pooled and strategy.learner == "dyna":
            weights = state.array("forecast", np.float64, 1 + 2 * len(names))
            if not np.abs(weights).max() < 1e30:
                raise ValueError("its forecast's weights are impossible")
            forecast = Forecast(float(weights[0]), *weights[1:].reshape(2, -1))
            names = list(dyna.POOLED_AXES)
        strategy._model = _Fit(strategy._stored_policy(state, names), forecast)
        if record := stored.get("record"):
            strategy.record = TrackRecord.from_description(record)
        if "baseline" in stored:
            strategy._baseline = Baseline.restored(stored["baseline"], state)
        else:
            strategy._baseline = Baseline.assumed(strategy.training, terms)
        return strategy

    def _stored_policy(self, state: State, names: list[str]) -> Policy:
        levels, visits = self.levels, state.array("visits", np.int64, None)
        q = state.array("q", np.float64, len(visits), len(levels), len(levels))
        # Version 1 stored only the Q table, from which its actions follow.
        state.arrays.update(levels=levels)
        state.arrays.setdefault("actions", best_levels(q, known=visits != 0))
        fields = stored_fields(state, *names)
        allowed = np.isin(levels, self.positions)
        if not np.where(allowed, np.isfinite(q), q == -np.inf).all() or (visits < 0).any():
            raise ValueError("its Q values or visit counts are impossible")
        return Policy(*fields, q=q, visits=visits)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unlike a file, a pickle or copy keeps feature functions, and need not be fitted."""
        return object.__new__, (type(self),), vars(self)

    def __repr__(self) -> str:
        fitted = (
            "not fitted" if self._training is None else f"fitted to {self.training.n_bars:,} bars"
        )
        return f"<Strategy: learner {self.learner!r}, {len(self.features)} features, {fitted}>"
