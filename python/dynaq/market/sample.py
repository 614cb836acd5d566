"""The one real series that comes with dynaq."""

from pathlib import Path

import pandas as pd

from dynaq.market.prices import read_prices


def sample_prices() -> pd.DataFrame:
    """Daily spot prices of WTI crude oil, 1986 to 2019, in dollars a barrel.

    Source: US Energy Information Administration; public domain.
    """
    return read_prices(Path(__file__).parents[1] / "data" / "wti.csv")
