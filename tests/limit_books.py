"""Made-up books, and the simulated one's exact answers, for the tests of limit orders."""

import numpy as np
import pandas as pd

from dynaq.tasks.limit_orders.placements import PLACEMENTS
from dynaq.tasks.limit_orders.simulation import IMBALANCES, MOVE, REDRAW, SWEEP

OPEN = pd.Timestamp("2024-03-04 10:00")


def timed(rows, *columns):
    """A table from rows that start with the seconds after the open."""
    times = OPEN + pd.to_timedelta([round(row[0] * 1e6) for row in rows], unit="us")
    return pd.DataFrame([row[1:] for row in rows], times, columns, dtype=float)


def quotes_of(*rows):
    return timed(rows, "bid", "bid_size", "ask", "ask_size")


def trades_of(*rows):
    return timed(rows, "price", "size")


def exact_cost(periods, strength, choose=None):
    """The expected shortfall in ticks of buying one lot on the simulated book.

    `choose(period, imbalance)` names a placement. By default, the best is taken.
    """
    up, down = MOVE * (1 + strength * IMBALANCES), MOVE * (1 - strength * IMBALANCES)
    still, costs = 1 - up - down, np.full(len(IMBALANCES), 0.5)
    for period in reversed(range(periods)):
        stays = REDRAW * costs.mean() + (1 - REDRAW) * costs
        risen = up * (costs.mean() + 1)
        wait = risen + down * (costs.mean() - 1) + still * stays
        join = risen + down * -0.5 + still * (SWEEP * -0.5 + (1 - SWEEP) * stays)
        cross = np.full(len(costs), 0.5)
        options = dict(zip(PLACEMENTS, [wait, wait, join, join, join, cross, cross], strict=True))
        if choose is None:
            costs = np.min(list(options.values()), axis=0)
        else:
            costs = np.array([options[choose(period, x)][i] for i, x in enumerate(IMBALANCES)])
    return costs.mean()


def share_of_possible_saving(policy, strength):
    """Against a market order, which pays half a tick."""

    def choose(period, imbalance):
        sizes = [500 * (1 + imbalance), 500 * (1 - imbalance)][:: policy.terms.sign]
        price, shares = policy.order(period, 100, 50.00, 50.01, *sizes)
        from_own_side = round(100 * (price - 50.005) * policy.terms.sign + 0.5)
        return "wait" if not shares or from_own_side < 0 else "take" if from_own_side else "join"

    periods = policy.terms.periods
    return (0.5 - exact_cost(periods, strength, choose)) / (0.5 - exact_cost(periods, strength))


def restless_book(seed, n=3000):
    """Quotes of every spread, some locked or crossed, and trades that share their times."""
    random = np.random.default_rng(seed)
    times = np.append(0, random.integers(0, 10, n - 1).cumsum() / 10)
    sizes = random.integers(1, 9, (3, n)) * 50
    leaning = random.normal(0.002 * np.append(0, (sizes[0] - sizes[1])[:-1]), 0.4)
    bids = 5000 + leaning.round().cumsum()
    asks = bids + np.append(1, random.choice([-1, 0, *[1, 2, 3, 6] * 9], n - 1))
    quotes = quotes_of(*zip(times, bids / 100, sizes[0], asks / 100, sizes[1], strict=True))
    prices = np.where(random.random(n) < 0.5, bids, asks) / 100
    return quotes, trades_of(*zip(times, prices, sizes[2], strict=True)).iloc[::3]
