"""Did the timing beat luck?

Each bar, the strategy's gain after costs is compared with the gain from holding its average
target. Drift adds the same to both, so only timing can make the mean difference positive.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from dynaq._checks import Floats
from dynaq.market.stats import standard_error
from dynaq.report.evidence import percent
from dynaq.trading.observations import Observations

MIN_TEST_BARS = 250
SIGNIFICANCE = 0.05
_SIZE_SPAN = 100


class Finding(NamedTuple):
    verdict: str
    sentence: str


def timing_p_value(seen: Observations, targets: Floats) -> float:
    """One-sided, with Newey and West's standard error."""
    moves = seen.moves[:, 0]
    wanted = targets[: len(moves)]
    if len(moves) < 2 or (wanted == wanted[0]).all():
        return 1.0
    prices = seen.panel.fills[seen.terms.lag :, 0][: len(moves)]
    charges = seen.charge(np.insert(wanted[:-1], 0, 0.0), wanted, prices)
    excess = _above_average(wanted)
    if seen.terms.fractional:
        return _p_value(excess, moves, charges)
    # Moves in money grow with the price, so merely being long late would pass for timing.
    sizes = pd.Series(np.abs(moves)).ewm(span=_SIZE_SPAN).mean().replace(0.0, np.inf).to_numpy()
    return max(_p_value(excess, moves, charges), _p_value(excess, moves / sizes, charges / sizes))


def _p_value(excess: Floats, moves: Floats, charges: Floats) -> float:
    advantage = excess * (moves - moves.mean()) - charges
    error = standard_error(advantage)
    return math.erfc(advantage.mean() / error / math.sqrt(2)) / 2 if error > 0 else 1.0


def _above_average(targets: Floats) -> Floats:
    """Each target less the average one, with no hindsight, and summing to zero.

    The average of the whole test knows where prices went, and would flatter a slow contrarian. So
    take the average so far, and spread each bar's excess over the bars that are left.
    """
    counts = np.arange(1, len(targets) + 1)
    excess = targets - np.cumsum(targets) / counts
    return excess - np.cumsum(excess / counts[::-1])


def judge(n_bars: int, n_trades: float, total_return: float, p_value: float) -> Finding:
    if n_bars < MIN_TEST_BARS:
        reason = f"a verdict needs {MIN_TEST_BARS} test bars, and there are {n_bars}"
        return Finding("too little data", f"Too little data: {reason}.")
    if n_trades == 0:
        return Finding("no edge", "No edge: the strategy found nothing worth its costs.")
    outcome = f"out of sample and after costs, the strategy returned {percent(total_return)}"
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    if total_return <= 0:
        return Finding("no edge", f"No edge: {outcome}.")
    if p_value < SIGNIFICANCE:
        timing = f"and its timing beat holding its average exposure ({chance})"
        return Finding("edge", f"Edge: {outcome}, {timing}.")
    timing = f"but its timing did not clearly beat holding its average exposure ({chance})"
    return Finding("no edge", f"No edge: {outcome}, {timing}.")
