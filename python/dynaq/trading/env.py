"""The trading task as a Gymnasium environment, rewarded by the ledger."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dynaq._checks import require_extra, whole_number
from dynaq.market.bars import is_panel
from dynaq.market.costs import DEFAULT_COSTS, Costs
from dynaq.market.ledger import Ledger
from dynaq.market.terms import Fill, Sizing
from dynaq.trading import textbook
from dynaq.trading.policy import quantile_grid
from dynaq.trading.settings import MAX_BINS
from dynaq.trading.strategy import Strategy

require_extra("gymnasium", "gym")
import gymnasium  # noqa: E402
from gymnasium.spaces import Discrete, Tuple  # noqa: E402

Observation = tuple[int, ...]


class TradingEnv(gymnasium.Env[Observation, Any]):
    """An episode is one pass over `bars`, from the first on which every feature is known.

    An observation is each feature's bin, then the position held; an action is a place in
    `positions`. The reward is the next bar's change in equity: a return under fraction sizing,
    and money under unit sizing. The last bar truncates, and ruin terminates.

    Parameters
    ----------
    bars : DataFrame or Series
        The prices of an episode.
    features, positions, costs, fill, sizing, cash
        As for `Strategy(learner="q")`.
    bins : int
        Bins for each feature.
    train : DataFrame or Series, optional
        The bars whose quantiles are the bin edges; by default `bars` themselves. To test an agent,
        give its training bars.
    render_mode : str, optional
        Kept for Gymnasium's tools, which pass it. Nothing is drawn.

    Examples
    --------
    >>> env = dq.TradingEnv(dq.simulate.mean_reverting(500), features=["rsi(14)"], bins=5)
    >>> env.observation_space
    Tuple(Discrete(5), Discrete(3))
    """

    def __init__(
        self,
        bars: "pd.DataFrame | pd.Series[Any]",
        features: Any = None,
        positions: Iterable[float] = (-1, 0, 1),
        costs: Costs = DEFAULT_COSTS,
        fill: Fill = "next",
        sizing: Sizing = "fraction",
        cash: float = 100_000,
        bins: int = textbook.BINS,
        train: "pd.DataFrame | pd.Series[Any] | None" = None,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = render_mode
        strategy = Strategy(features, positions, costs, fill, sizing, cash, learner="q")
        if is_panel(bars) or not isinstance(sizing, str):
            raise ValueError('the environment trades one symbol, sized by "fraction" or "units"')
        seen = strategy.observe(bars)
        samples, _ = (seen if train is None else strategy.observe(train)).examples
        n_bins = [whole_number("bins", bins, 2, MAX_BINS)] * len(samples)
        names, self._levels = [feature.name for feature in strategy.features], strategy.levels
        grid = quantile_grid(names, samples, n_bins, len(self._levels))
        known = pd.Series(grid.states([column[:, 0] for column in seen.columns]))
        states = known.where(known >= 0).ffill().dropna()  # an unknown state shows the last known
        if len(states) < 2:
            raise ValueError("too few bars: an episode needs two on which every feature is known")
        self._seen = seen[-len(states) :]
        self._bins = np.column_stack(np.unravel_index(states.astype(int), grid.shape))
        self._positions = strategy.positions
        self.action_space = Discrete(len(self._positions))
        axes: list[Any] = [Discrete(n) for n in (*grid.shape, len(self._levels))]
        self.observation_space = Tuple(axes)
        self._bar: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin flat. Return the first observation, and a dict of its `time` and `equity`."""
        super().reset(seed=seed)
        seen = self._seen
        # A fill at the deciding close opens the next bar, so that a reward follows its action.
        fills = seen.panel.fills
        if not seen.terms.lag:
            fills = np.insert(fills[:-1], 0, np.nan, 0)
        self._targets = np.zeros((len(seen), 1))
        terms = replace(seen.terms, fill="next")
        spreads = seen.panel.spreads
        if spreads is not None and not seen.terms.lag:
            spreads = np.roll(spreads, 1)
        self._ledger = Ledger(
            replace(seen.panel, fills=fills, spreads=spreads), self._targets, terms
        )
        self._ledger.run(1)
        self._bar = 0
        return self._view(0, 0.0)

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Take `positions[action]`. Return (observation, reward, terminated, truncated, info)."""
        if self._bar is None:
            raise ValueError("no episode is open: call reset() before step")
        if not self.action_space.contains(action):
            raise ValueError(f"an action runs from 0 to {len(self._positions) - 1}, not {action!r}")
        target, bar = self._positions[int(action)], self._bar + 1
        self._targets[bar - 1] = target
        self._ledger.run(bar + 1)
        before, after = self._ledger.equity[bar - 1 : bar + 1].tolist()
        reward = after / before - 1 if self._seen.terms.fractional else after - before
        ended, last = self._ledger.last_bar is not None, bar == len(self._seen) - 1
        self._bar = None if ended or last else bar
        observation, info = self._view(bar, target)
        return observation, reward, ended, last and not ended, info

    def _view(self, bar: int, held: float) -> tuple[Observation, dict[str, Any]]:
        info = {"time": self._seen.panel.times[bar], "equity": float(self._ledger.equity[bar])}
        return (*self._bins[bar].tolist(), int(self._levels.searchsorted(held))), info
