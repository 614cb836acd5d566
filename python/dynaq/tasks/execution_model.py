"""An order as a task of `control`: the inventory is the shares left, and the market the signal."""

import numpy as np

from dynaq._checks import Floats, Ints
from dynaq.control.market import Market
from dynaq.control.task import Inventory, Task, risk_charge
from dynaq.tasks.autoregression import Autoregression
from dynaq.tasks.order import Order

NO_SIGNAL = np.zeros(1), Market(np.ones((1, 1)), np.zeros(1), np.zeros(1))
_FEW_LOTS = 128  # up to here the planner's table has every inventory and every trade
_MIN_BLOCKS = 400
_UNFINISHED = -1e90  # the worth of leaving the whole order undone
_SIGNIFICANT = 2.0  # standard errors


def as_task(order: Order, inventory: Inventory) -> Task:
    """Its rewards add up to minus the order's objective."""
    held, left = inventory.levels, inventory.levels[inventory.after]
    return Task(
        inventory,
        charges=order.impact_cost(held[:, None] - left, left),
        gamma=1.0,
        penalties=risk_charge(order.risk(held), 2 * order.risk_aversion),
        horizon=order.periods,
        final=_UNFINISHED * (held / order.shares),
    )


def linear_market(
    signal: Autoregression, slope: float, reach: float, n_states: int
) -> tuple[Floats, Market]:
    """Signals within `reach` of their mean, and the market in which each unit foretells `slope`.

    Only the mean move is modelled, since an order's risk comes from its own `volatility`.
    """
    gaps = np.linspace(-reach, reach, n_states)
    signals = signal.mean + gaps
    return signals, Market(signal.transitions(signals), slope * gaps, np.zeros(n_states))


def fitted_market(signals: Floats, moves: Floats, n_states: int) -> tuple[Floats, Market]:
    """A `linear_market`, from (episodes, periods) signals and the move that followed each.

    The signal's effect is shrunk toward zero, and dropped unless it is significant. The mean
    move is left out: a trend in past prices is no reason to hurry or to dawdle.
    """
    now, later = signals[:, :-1].ravel(), signals[:, 1:].ravel()
    if len(now) < 3 or np.ptp(now) == 0:
        return NO_SIGNAL
    from dynaq.market.stats import regress, standard_error

    slope, surprises = regress(now, moves[:, :-1].ravel())
    margin = _SIGNIFICANT * standard_error((now - now.mean()) * surprises) / float(now.var())
    if abs(slope) <= margin:
        return NO_SIGNAL
    persistence, shocks = regress(now, later)
    signal = Autoregression(float(now.mean()), persistence, float(shocks.std()))
    reach = (n_states - 1) ** 0.5 * float(signals.std())  # 4 deviations for 17 states
    return linear_market(signal, slope * (1 - (margin / slope) ** 2), reach, n_states)


def every_lot(order: Order) -> Inventory:
    """Every way to trade whole lots, with the odd shares in any one trade."""
    whole = np.arange(0, order.shares + 1, order.lot, dtype=np.int64)
    levels = np.union1d(whole, whole + order.shares % order.lot)
    steps = np.arange(min(len(levels), 2 * (order.cap // order.lot + 1)))
    _, after, allowed, _ = _capped(levels, np.arange(len(levels))[:, None] - steps, order.cap)
    odd = levels % order.lot > 0
    return Inventory(levels, after, allowed & (odd[:, None] | ~odd[after]))


def sized_inventory(order: Order, n_states: int, by_trial: bool) -> Inventory:
    """As fine as the order needs; or coarse, for a learner that must try each entry many times."""
    if order.shares <= _FEW_LOTS * order.lot and not by_trial:
        return every_lot(order)
    # How many periods the order would take at its first pace, which sets how fine the grid must be.
    duration = order.shares / min(order.almgren_chriss().trades[0], order.cap)
    busy_periods, urgent = min(order.periods, round(3 * duration)), duration < 2.5
    # An even pace of n blocks a period, rounded, costs up to 1 / (4 n^2) too much.
    pace, fewest = (2, 40) if by_trial else (10 if n_states == 1 else 5, _MIN_BLOCKS)
    n_blocks = busy_periods * max(pace, -(-fewest // busy_periods))
    fineness = 3 if by_trial else 40 if n_blocks * order.periods * n_states <= 20_000 else 10
    return _in_blocks(order, n_blocks, fineness, urgent)


def _in_blocks(order: Order, n_blocks: int, fineness: int, urgent: bool) -> Inventory:
    """Lots in `n_blocks` blocks or more, traded in sizes `1 / fineness` apart.

    Cost is flat near the best size, so being within 5% of it loses under 0.25%. If the order
    is so urgent that a trade takes most of it, what is left must be as finely chosen.
    """
    block = order.lot * max(order.shares // (order.lot * n_blocks), 1)
    # The policy keeps to the true cap when it trades, so blocks may round it up.
    cap = order.cap if block == order.lot else block * -(-order.cap // block)
    odd = order.shares % block
    first = 0 if odd <= cap % block else odd  # odd shares go first if the cap has room
    levels = np.union1d(np.arange(first, order.shares, block), [0, order.shares])
    most, sizes = cap // block, [0]
    while (size := sizes[-1]) <= most:
        sizes.append(max(size + 1, min(size + size // fineness, most)))
    indices = np.arange(len(levels))[:, None]
    after = indices - sizes
    if urgent:
        after = -np.sort(-np.hstack([after, np.minimum(sizes, indices)]), axis=1)
    return _capped(levels, after, cap)


def _capped(levels: Ints, after: Ints, cap: int) -> Inventory:
    after = np.maximum(after, 0)
    distinct = np.diff(after, axis=1, prepend=-1) != 0
    return Inventory(levels, after, distinct & (levels[:, None] - levels[after] <= cap))
