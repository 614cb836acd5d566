"""Price files, as vendors export them and spreadsheets save them (docs/price-files.md).

`sources` opens a file and `layout` finds the table in it. `names` and `roles` tell its columns
apart, and `times` and `numbers` read their cells. `reader` puts the bars together, and `audit`
says what looks wrong with them.
"""

from dynaq.market.prices.reader import read_closes, read_prices
from dynaq.market.prices.table import PriceWarning

__all__ = ["PriceWarning", "read_closes", "read_prices"]
