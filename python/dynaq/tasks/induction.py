"""Backward induction for an inventory in a market that the trader does not move.

`solve` would need an outcome for each market level, inventory, trade and next level, and keep Q
for every period. Here the market's move is taken once for each inventory, and only choices stay.
"""

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats, Ints


def best_inventories(
    transitions: Floats, rewards: Floats, after: Ints, final: Floats, periods: int, gamma: float
) -> NDArray[np.int32]:
    """The best inventory to move to, by (period, market level, inventory).

    Action `a` takes inventory `i` to `after[i, a]` and pays `rewards[level, i, a]`, which is minus
    infinity if it is not allowed. `final[i]` is the worth of ending with inventory `i`.
    """
    inventories = np.arange(len(after))
    values = np.tile(final, (len(transitions), 1))
    best = np.empty((periods, *values.shape), np.int32)
    for period in reversed(range(periods)):
        q = (gamma * np.einsum("ab,bi->ai", transitions, values))[:, after]
        q += rewards
        actions = q.argmax(axis=2)
        best[period] = after[inventories, actions]
        values = np.take_along_axis(q, actions[..., None], axis=2)[..., 0]
    return best
