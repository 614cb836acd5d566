"""Catches a feature that looks ahead: its values change when later bars are taken away."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from dynaq._checks import Floats
from dynaq.market.bars import stamp

_EVEN_CUTS = 12
_TELLING_CUTS = 4


def refuse_lookahead(
    name: str, compute: Callable[[pd.DataFrame], Floats], bars: pd.DataFrame, values: Floats
) -> None:
    known = np.abs(values[~np.isnan(values)])
    rounding = 1e-9 * float(known.mean()) if len(known) else 0.0
    for cut in _cuts(values):
        try:
            earlier = compute(bars.iloc[:cut])
        except Exception:
            if cut == len(bars) - 1:
                raise
            continue  # a function may need more history than so few bars
        same = np.isclose(earlier, values[:cut], rtol=1e-9, atol=rounding, equal_nan=True)
        if not same.all():
            raise ValueError(
                f"the feature {name!r} looks ahead: its value on "
                f"{stamp(bars.index[int(same.argmin())])} changes with later bars; "
                "use only each bar and those before it"
            )


def _cuts(values: Floats) -> list[int]:
    """Cuts spread over the bars, and just after extreme values, where a rare flag would peek."""
    n = len(values)
    known = np.flatnonzero(~np.isnan(values))
    order = known[np.argsort(values[known])]
    last_bars = {*order[:_TELLING_CUTS], *order[-_TELLING_CUTS:], *known[:1], *known[-1:]}
    last_bars.update(np.linspace(0, n - 2, _EVEN_CUTS).astype(int))
    return sorted(int(bar) + 1 for bar in last_bars if 0 <= bar < n - 1)
