"""Did the strategy beat luck?

Drift pays anyone who holds, so a gain is first measured against holding. For one asset, each bar's
gain after costs is set against the gain of the average target. For a book of several, or one that
is sized by risk, its return is set against its share of a benchmark's.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from dynaq._checks import Floats
from dynaq.market.accounts import Accounts
from dynaq.market.stats import periods_per_year, regress, standard_error
from dynaq.report.evidence import percent
from dynaq.serving.record import Verdict

MIN_TEST_BARS = 250
SIGNIFICANCE = 0.05
_SIZE_SPAN = 100
_ROUNDING = 1e-9  # of the returns' deviation
_FIRST_BARS = 20  # until then, a running beta is mostly noise


class Finding(NamedTuple):
    verdict: Verdict
    sentence: str


def timing_p_value(run: Accounts) -> float:
    """For one asset. One-sided, with Newey and West's standard error."""
    terms, panel = run.terms, run.panel
    moves = np.nan_to_num(terms.moves(pd.DataFrame(panel.fills).ffill().to_numpy())[:, 0])
    # An order waits for a price, and until then the one before it stays in force.
    filled = ~np.isnan(panel.fills[terms.lag :][: len(moves), 0])
    wanted = np.asarray(pd.Series(run.orders[: len(moves), 0]).where(filled).ffill().fillna(0))
    if len(moves) < 2 or (wanted == wanted[0]).all():
        return 1.0
    held, bars = np.insert(wanted[:-1], 0, 0.0), slice(terms.lag, terms.lag + len(moves))
    charges = panel.charge(
        terms, held[:, None], wanted[:, None], periods_per_year(panel.times), bars
    )
    excess, charges = _above_average(wanted), np.nan_to_num(charges[:, 0])
    p_value = p_value_of(excess * (moves - moves.mean()) - charges)
    if terms.fractional:
        return p_value
    # Moves in money grow with the price, so merely being long late would pass for timing.
    sizes = pd.Series(np.abs(moves)).ewm(span=_SIZE_SPAN).mean().replace(0.0, np.inf).to_numpy()
    moves, charges = moves / sizes, charges / sizes
    return max(p_value, p_value_of(excess * (moves - moves.mean()) - charges))


def alpha_p_value(run: Accounts, benchmark: Accounts) -> float:
    """Of the return that is left once the benchmark's share is taken out.

    The beta of the whole test knows where prices went, and would flatter a slow contrarian. A
    running beta lags, and would flatter a book that was long only late. So both must pass.
    """
    ours, theirs = _gains(run, benchmark)
    if len(ours) <= _FIRST_BARS:
        return 1.0
    alphas = ours - regress(theirs, ours)[0] * theirs
    if alphas.std() <= _ROUNDING * ours.std():
        return 1.0
    squares = np.cumsum(theirs * theirs)
    betas = np.cumsum(theirs * ours) / np.where(squares > 0, squares, np.inf)
    running = (ours[1:] - betas[:-1] * theirs[1:])[_FIRST_BARS - 1 :]
    return max(p_value_of(alphas), p_value_of(running))


def beta(run: Accounts, benchmark: Accounts) -> float:
    """The benchmark's share in the run's gains."""
    ours, theirs = _gains(run, benchmark)
    return regress(theirs, ours)[0]


def _gains(*runs: Accounts) -> list[Floats]:
    """While all of them last. Units do not grow with equity, so theirs are in money."""
    n_bars = min(len(run.returns) for run in runs)
    gains = (run.returns if run.terms.fractional else np.diff(run.equity) for run in runs)
    return [np.asarray(each)[:n_bars] for each in gains]


def p_value_of(advantages: Floats) -> float:
    """That their mean is above zero by luck alone."""
    error = standard_error(advantages)
    return math.erfc(advantages.mean() / error / math.sqrt(2)) / 2 if error > 0 else 1.0


def _above_average(targets: Floats) -> Floats:
    """Each target less the average one, with no hindsight, and summing to zero.

    The average of the whole test knows where prices went, and would flatter a slow contrarian. So
    take the average so far, and spread each bar's excess over the bars that are left.
    """
    counts = np.arange(1, len(targets) + 1)
    excess = targets - np.cumsum(targets) / counts
    return excess - np.cumsum(excess / counts[::-1])


def judge(
    n_bars: int,
    n_trades: float,
    total_return: float,
    p_value: float,
    by_timing: bool = True,
    subject: str = "out of sample and after costs, the strategy",
    suspicion: Callable[[], str] = str,
) -> Finding:
    """`suspicion` is asked only about what would be an edge, and names any flaw behind it."""
    if n_bars < MIN_TEST_BARS:
        reason = f"a verdict needs {MIN_TEST_BARS} test bars, and there are {n_bars}"
        return Finding("too little data", f"Too little data: {reason}.")
    if n_trades == 0:
        return Finding("no edge", "No edge: the strategy found nothing worth its costs.")
    outcome = f"{subject} returned {percent(total_return)}"
    if total_return <= 0:
        return Finding("no edge", f"No edge: {outcome}.")
    who, rival = (
        ("the timing ", "holding the average exposure") if by_timing else ("", "being long")
    )
    rival += "" if by_timing else " under the same sizing"
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    if p_value < SIGNIFICANCE:
        if flaw := suspicion():
            return Finding("suspect", f"Suspect: {outcome}, but {flaw}")
        return Finding("edge", f"Edge: {outcome}, and {who}beat {rival} ({chance}).")
    return Finding(
        "no edge", f"No edge: {outcome}, but {who}did not clearly beat {rival} ({chance})."
    )
