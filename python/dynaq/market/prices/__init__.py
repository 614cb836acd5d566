"""Price files, as vendors export them and spreadsheets save them (docs/price-files.md)."""

import pandas as pd

from dynaq.market.bars import as_bars


class PriceWarning(UserWarning):
    """Something in a price file looks wrong, though the file could be read."""


def read_prices(source, symbol=None, columns=None, dayfirst=None):
    if not isinstance(source, pd.DataFrame):
        with open(source, "rb") as file:
            source = pd.read_csv(file, index_col=0, parse_dates=True, na_values=["."])
    bars = as_bars(source.iloc[:, 0].sort_index() if source.shape[1] == 1 else source.sort_index())
    bars = bars.dropna(subset="close")
    bars.attrs["summary"] = f"Read {len(bars):,} bars"
    return bars


def read_closes(source, columns=None, dayfirst=None):
    return read_prices(source, None, columns, dayfirst)[["close"]]
