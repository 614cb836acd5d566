"""Price files, as vendors export them and spreadsheets save them (docs/price-files.md).

`sources` opens a file and `layout` finds the table in it. `roles` tells its columns apart, and
`timed` reads their cells, through `times`, `zones` and `numbers`. `series` makes one symbol's bars,
`periods` merges them, and `audit` says what looks wrong. `panels` gathers many symbols.
"""

from dynaq.market.prices.reader import read_closes, read_panel, read_prices
from dynaq.market.prices.table import PriceWarning

__all__ = ["PriceWarning", "read_closes", "read_panel", "read_prices"]
