"""A simulated book that is simple enough for its best policy to be known.

The spread is one tick, and the book changes once a period. With an imbalance of x, the price rises
a tick with chance `MOVE * (1 + strength * x)`, and falls with chance `MOVE * (1 - strength * x)`.
If it stays, sellers trade the whole bid with chance `SWEEP`, and buyers the whole ask with the
same. The imbalance is drawn afresh after a move, and otherwise with chance `REDRAW`.
"""

import numpy as np
import pandas as pd

from dynaq.tasks.limit_orders.terms import LimitTerms, nanoseconds

IMBALANCES = np.array([-0.8, -0.4, 0.0, 0.4, 0.8])
MOVE, SWEEP, REDRAW = 0.2, 0.1, 0.3
_FIRST_BID = 5_000  # in ticks


def simulated_book(
    terms: LimitTerms, windows: int, strength: float, random: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Quotes and trades that hold so many `windows`."""
    n_steps = windows * terms.periods + 2
    draws = random.choice(IMBALANCES, n_steps)
    move_luck, redraw_luck, sweep_luck = random.random((3, n_steps))
    moved = move_luck < 2 * MOVE
    fresh = np.append(True, (moved | (redraw_luck < REDRAW))[:-1])
    imbalances = draws[np.maximum.accumulate(np.arange(n_steps) * fresh)]
    moves = moved * np.where(move_luck < MOVE * (1 + strength * imbalances), 1, -1)
    bids = np.cumsum(moves) - moves
    bids += max(_FIRST_BID, _FIRST_BID // 2 - bids.min())

    period, scale = nanoseconds(terms.seconds / terms.periods), terms.ticks_per_unit
    # Each quote but the first comes a little before the decision that sees it.
    offsets = np.maximum(np.arange(n_steps) * period - period // 4, 0)
    times = pd.DatetimeIndex(
        pd.Timestamp("2024-01-02 09:30") + pd.to_timedelta(offsets), name="time"
    )
    queue = 5.0 * terms.shares
    prices = {"bid": bids / scale, "ask": (bids + 1) / scale}
    sizes = {"bid_size": queue * (1 + imbalances), "ask_size": queue * (1 - imbalances)}
    quotes = pd.DataFrame(prices | {name: size.round() for name, size in sizes.items()}, times)
    if terms.seconds / terms.periods > terms.max_gap:  # repeat them, or each pause is a halt
        beats = pd.date_range(times[0], times[-1], freq=pd.Timedelta(seconds=terms.max_gap))
        quotes = quotes.reindex(times.union(beats).rename("time"), method="ffill")

    swept = ~moved & (sweep_luck < 2 * SWEEP)
    traded = {"price": (bids + (sweep_luck < SWEEP)) / scale, "size": 3 * queue}
    return quotes, pd.DataFrame(traded, times + pd.Timedelta(period // 2))[swept]
