"""The price at which an order fills during each bar of one symbol."""

import numpy as np
import pandas as pd

from dynaq._checks import Floats
from dynaq.market.bars import stale_opens
from dynaq.market.terms import Fill


def fill_prices(bars: pd.DataFrame, fill: Fill) -> Floats:
    """NaN where a bar has no such price."""
    closes = bars["close"].to_numpy()
    if fill == "close" or "open" not in bars:
        return closes
    opens = bars["open"].to_numpy()
    return np.where(stale_opens(opens, closes) | np.isnan(opens), closes, opens)
