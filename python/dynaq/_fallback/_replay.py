"""The twin of qcore/_replay.pyx."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Floats


def replay(
    learner: Any,
    states: NDArray[np.int32],
    moves: Floats,
    levels: Floats,
    charges: Floats,
    held: int,
    risk_aversion: float,
    per_trade: bool,
) -> None:
    (first, *later), sizes, costs = states.tolist(), levels.tolist(), charges.tolist()
    taken, unpaid = learner.start(first * len(sizes) + held), 0.0
    for state, move in zip(later, moves.tolist(), strict=False):
        earned = sizes[taken] * move
        if not per_trade:
            gain = earned - costs[held][taken]
        elif taken == held:
            gain, unpaid = 0.0, unpaid + (earned - costs[held][taken])
        else:
            gain, unpaid = unpaid - costs[held][taken], earned
        held = taken
        taken = learner.step(state * len(sizes) + held, gain - risk_aversion / 2 * gain * gain)
