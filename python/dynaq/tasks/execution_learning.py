"""Dyna-Q for execution, and the exact optimum to hold it against.

Episodes teach a model of the market: how the signal moves, and what price move it foretells. The
shared `QLearner` then plans, with Q-learning updates on transitions simulated from that model.
The order does not change the signal, so each simulated move serves every inventory and trade. And
time only runs forward, so planning the last period first needs a single pass.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Bools, Floats, Ints
from dynaq.report.progress import progress_bar
from dynaq.rl.learner import QLearner
from dynaq.rl.schedules import Harmonic
from dynaq.tasks.autoregression import Autoregression
from dynaq.tasks.induction import best_inventories
from dynaq.tasks.order import Order

MAX_UPDATES = 2 * 10**9
MAX_EXACT_PAIRS = 25_000_000
MAX_EXACT_WORK = 3 * 10**9
_SIGNAL_LEVELS = 17
_DRAWS = 24  # simulated moves from each signal level, in each period
_DRAWS_IN_ALL = 600  # a short order has few periods over which their errors can average out
_FEW_LOTS = 128  # up to here every inventory and every trade is in the table
_MIN_BLOCKS = 400
_UNFINISHED = -1e90  # the reward for leaving the whole order undone
_SIGNIFICANT = 2.0  # standard errors


class Forecast(NamedTuple):
    """A market as a Markov chain over signal levels, each with the price move that it foretells."""

    signals: Floats
    transitions: Floats
    drifts: Floats

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(1), np.ones((1, 1)), np.zeros(1))

    @classmethod
    def linear(cls, signal: Autoregression, slope: float, reach: float, n_levels: int) -> Self:
        gaps = np.linspace(-reach, reach, n_levels)
        return cls(signal.mean + gaps, signal.transitions(signal.mean + gaps), slope * gaps)

    @classmethod
    def learn(cls, signals: Floats, moves: Floats) -> Self:
        """From (episodes, periods) signals and the price move that followed each.

        The signal's effect is shrunk toward zero, and dropped unless it is significant. The mean
        move is left out: a trend in past prices is no reason to hurry or to dawdle.
        """
        now, later = signals[:, :-1].ravel(), signals[:, 1:].ravel()
        if len(now) < 3 or np.ptp(now) == 0:
            return cls.none()
        from dynaq.market.stats import regress, standard_error

        slope, surprises = regress(now, moves[:, :-1].ravel())
        margin = _SIGNIFICANT * standard_error((now - now.mean()) * surprises) / float(now.var())
        if abs(slope) <= margin:
            return cls.none()
        persistence, shocks = regress(now, later)
        signal = Autoregression(float(now.mean()), persistence, float(shocks.std()))
        shrunk = slope * (1 - (margin / slope) ** 2)
        return cls.linear(signal, shrunk, 4 * float(signals.std()), _SIGNAL_LEVELS)


class Grid(NamedTuple):
    """The inventories in a table. Action `a` takes the `i`th to the `after[i, a]`th, if allowed."""

    inventories: Ints
    after: Ints
    allowed: Bools

    @classmethod
    def complete(cls, order: Order) -> Self:
        """Every way to trade whole lots, with the odd shares in any one trade."""
        whole = np.arange(0, order.shares + 1, order.lot, dtype=np.int64)
        inventories = np.union1d(whole, whole + order.shares % order.lot)
        steps = np.arange(min(len(inventories), 2 * (order.cap // order.lot + 1)))
        grid = cls._within(inventories, np.arange(len(inventories))[:, None] - steps, order.cap)
        regains_odd = (inventories % order.lot == 0)[:, None] & (grid.trades % order.lot > 0)
        return grid._replace(allowed=grid.allowed & ~regains_odd)

    @classmethod
    def thinned(cls, order: Order, n_blocks: int, fineness: int, urgent: bool) -> Self:
        """Lots in `n_blocks` blocks or more, traded in sizes `1 / fineness` apart.

        Cost is flat near the best size, so being within 5% of it loses under 0.25%. If the order
        is so urgent that a trade takes most of it, what is left must be as finely chosen.
        """
        block = order.lot * max(order.shares // (order.lot * n_blocks), 1)
        # The policy keeps to the true cap when it trades, so blocks may round it up.
        cap = order.cap if block == order.lot else block * -(-order.cap // block)
        odd = order.shares % block
        first = 0 if odd <= cap % block else odd  # odd shares go first if the cap has room
        inventories = np.union1d(np.arange(first, order.shares, block), [0, order.shares])
        most, sizes = cap // block, [0]
        while sizes[-1] <= most:
            size = sizes[-1]
            sizes.append(max(size + 1, min(size + size // fineness, most)))
        indices = np.arange(len(inventories))[:, None]
        after = indices - sizes
        if urgent:
            after = -np.sort(-np.hstack([after, np.minimum(sizes, indices)]), axis=1)
        return cls._within(inventories, after, cap)

    @classmethod
    def _within(cls, inventories: Ints, after: Ints, cap: int) -> Self:
        after = np.maximum(after, 0)
        distinct = np.diff(after, axis=1, prepend=-1) != 0
        return cls(
            inventories, after, distinct & (inventories[:, None] - inventories[after] <= cap)
        )

    @property
    def trades(self) -> Ints:
        return self.inventories[:, None] - self.inventories[self.after]

    def trading_rewards(self, order: Order) -> Floats:
        return -order.impact_cost(self.trades, self.inventories[self.after])

    def holding_rewards(self, order: Order, forecast: Forecast) -> Floats:
        """By (signal level, inventory)."""
        gains = order.direction * forecast.drifts[:, None] * self.inventories
        return gains - order.risk_aversion * order.risk(self.inventories)

    @property
    def final_values(self) -> Floats:
        return np.asarray(_UNFINISHED * (self.inventories / self.inventories[-1]))


def learning_grid(order: Order, forecast: Forecast) -> Grid:
    if order.shares <= _FEW_LOTS * order.lot:
        return Grid.complete(order)
    # How many periods the order would take at its first pace, which sets how fine the grid must be.
    duration = order.shares / min(order.almgren_chriss().trades[0], order.cap)
    # An even pace of n blocks a period, rounded, costs up to 1 / (4 n^2) too much.
    pace = 10 if len(forecast.signals) == 1 else 5
    busy_periods = min(order.periods, round(3 * duration))
    n_blocks = busy_periods * max(pace, -(-_MIN_BLOCKS // busy_periods))
    fineness = 40 if n_blocks * order.periods * len(forecast.signals) <= 20_000 else 10
    grid = Grid.thinned(order, n_blocks, fineness, urgent=duration < 2.5)
    if grid.after.size * len(forecast.signals) * order.periods > MAX_UPDATES:
        raise ValueError(
            f"{order.periods:,} periods with lots this small need more than {MAX_UPDATES:,} "
            "updates; use fewer, longer periods or a larger lot"
        )
    return grid


def plan(
    order: Order, forecast: Forecast, grid: Grid, random: np.random.Generator
) -> NDArray[np.int32]:
    """The learned inventory to move to, by (period, signal level, inventory).

    Each period's learner has three layers of (signal, inventory) states: before the trade, after
    it, and at the start of the next period, whose values are known by then.
    """
    shape = n_levels, n_inventories = len(forecast.signals), len(grid.inventories)
    size, n_actions = n_levels * n_inventories, grid.after.shape[1]
    before, traded, later = np.arange(3 * size).reshape(3, *shape)
    allowed = np.zeros((3 * size, n_actions), bool)
    allowed[before], allowed[:, 0] = grid.allowed, True

    level, held, action = np.nonzero(allowed[before])
    costs = grid.trading_rewards(order)[held, action]
    trading = before[level, held], action, costs, traded[level, grid.after[held, action]]
    n_draws = 1 if n_levels == 1 else max(_DRAWS, _DRAWS_IN_ALL // order.periods)
    holders = np.tile(traded.ravel(), n_draws)
    gains = np.tile(grid.holding_rewards(order, forecast).ravel(), n_draws)
    holding = holders, np.zeros_like(holders), gains

    table = np.empty((order.periods, *shape), np.int32)
    values = np.tile(grid.final_values, n_levels)
    with progress_bar("Learning", order.periods, None) as report:
        for period in reversed(range(order.periods)):
            learner = QLearner(3 * size, n_actions, 1, Harmonic(1, 1), allowed=allowed, seed=0)
            learner.q[2 * size :, 0] = values
            learner.learn(*holding, later[_next_levels(forecast, n_draws, random)].ravel())
            learner.learn(*trading)
            actions = learner.policy()[:size]
            values = learner.q[before.ravel(), actions]
            table[period] = grid.after[np.arange(n_inventories), actions.reshape(shape)]
            report(order.periods - period)
    return table


def _next_levels(forecast: Forecast, n_draws: int, random: np.random.Generator) -> Ints:
    """(draws, levels) moves, evenly spread over their odds, which is far less noisy than chance."""
    ranks = (np.arange(n_draws)[:, None] + random.random(len(forecast.signals))) / n_draws
    return np.asarray((ranks[..., None] >= forecast.transitions.cumsum(axis=1)[:, :-1]).sum(axis=2))


def exact_grid(order: Order, forecast: Forecast) -> Grid:
    if not is_solvable(order, len(forecast.signals)):
        raise ValueError(
            f"{order.shares // order.lot:,} lots are too many for the exact solution; "
            "use a larger lot, or fit, which has no such limit"
        )
    return Grid.complete(order)


def is_solvable(order: Order, n_levels: int) -> bool:
    families = 2 if order.shares % order.lot else 1
    n_inventories = families * (order.shares // order.lot + 1)
    pairs = n_levels * n_inventories * min(n_inventories, 2 * (order.cap // order.lot + 1))
    return pairs <= MAX_EXACT_PAIRS and pairs * order.periods <= MAX_EXACT_WORK


def optimise(order: Order, forecast: Forecast, grid: Grid) -> NDArray[np.int32]:
    """The same table as `plan` gives, by dynamic programming."""
    rewards = grid.trading_rewards(order) + grid.holding_rewards(order, forecast)[:, grid.after]
    rewards[:, ~grid.allowed] = -np.inf
    final = grid.final_values
    return best_inventories(forecast.transitions, rewards, grid.after, final, order.periods, 1.0)
