"""Catches a feature that looks ahead: its values change when later bars are taken away.

They are taken from the bars that it is given, and from any table that it reads from outside.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from dynaq._checks import Floats
from dynaq._pandas import pd
from dynaq.market.bars import stamp
from dynaq.market.outer_tables import before

_EVEN_CUTS = 12
_TELLING_CUTS = 4


def refuse_lookahead(
    name: str, compute: Callable[[pd.DataFrame], Floats], bars: pd.DataFrame, values: Floats
) -> None:
    known = np.abs(values[~np.isnan(values)])
    rounding = 1e-9 * float(known.mean()) if len(known) else 0.0
    for cut in _cuts(values):
        try:
            earlier = _without_later_rows(compute, bars, cut)
        except Exception:
            if cut == len(bars) - 1:
                raise
            continue  # a function may need more history than so few bars
        same = np.isclose(earlier, values[:cut], rtol=1e-9, atol=rounding, equal_nan=True)
        if not same.all():
            raise ValueError(
                f"the feature {name!r} looks ahead: its value on "
                f"{stamp(bars.index[int(same.argmin())])} changes with later bars, or later rows "
                "of a table that it reads; use only each bar and those before it, and put what is "
                "truly known in advance, such as a calendar, in a column"
            )


def _without_later_rows(
    compute: Callable[[pd.DataFrame], Floats], bars: pd.DataFrame, cut: int
) -> Floats:
    with suppress(Exception):  # it may be unable to do without its whole tables
        return np.asarray(before(bars.index[cut], compute)(bars.iloc[:cut]))
    return compute(bars.iloc[:cut])


def _cuts(values: Floats) -> list[int]:
    """Cuts spread over the bars, and just after extreme values, where a rare flag would peek."""
    n = len(values)
    known = np.flatnonzero(~np.isnan(values))
    order = known[np.argsort(values[known])]
    last_bars = {*order[:_TELLING_CUTS], *order[-_TELLING_CUTS:], *known[:1], *known[-1:]}
    last_bars.update(np.linspace(0, n - 2, _EVEN_CUTS).astype(int))
    return sorted(int(bar) + 1 for bar in last_bars if 0 <= bar < n - 1)
