"""Prices as bars x symbols. One symbol is a panel of one."""

from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from dynaq._checks import Floats
from dynaq.market.bars import private
from dynaq.market.terms import Terms


@dataclass(frozen=True, eq=False)
class Panel:
    """Prices as the ledger takes them, with NaN where a symbol has none."""

    times: pd.DatetimeIndex
    closes: Floats
    fills: Floats
    symbols: "pd.Index[Any] | None" = None  # None for the bars of one asset
    viewed: Any = None  # while pandas objects live, pandas writes elsewhere than to their arrays

    @classmethod
    def of(cls, bars: pd.DataFrame, terms: Terms) -> Self:
        bars = private(bars)
        closes = bars["close"].to_numpy()
        opens = bars["open"].to_numpy() if "open" in bars else None
        fills = terms.fill_prices(bars.index, closes, opens)
        return cls(pd.DatetimeIndex(bars.index), closes[:, None], fills[:, None], viewed=bars)

    def __getitem__(self, span: slice) -> Self:
        return replace(
            self, times=self.times[span], closes=self.closes[span], fills=self.fills[span]
        )
