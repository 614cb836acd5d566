"""What a decision sees of the market, and the prices that it can name.

It is all written for a buyer, in ticks: a seller sees negated prices, with the sides swapped. Each
value is a number or an array of them. dynaq_limit_orders.h does the same for C hosts.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from dynaq.tasks.limit_orders.terms import LimitTerms

PLACEMENTS = ("wait", "behind", "join", "improve", "middle", "take", "sweep")
WAIT, BEHIND, JOIN, IMPROVE, MIDDLE, TAKE, SWEEP = range(len(PLACEMENTS))
VARIABLES = ("spread", "imbalance", "signed_volume")


class Snapshot(NamedTuple):
    """The best quotes, and buyers' less sellers' volume over the last period."""

    bid: Any
    ask: Any
    bid_size: Any
    ask_size: Any
    signed_volume: Any

    @classmethod
    def of(
        cls, terms: LimitTerms, bid: Any, ask: Any, bid_size: Any, ask_size: Any, signed_volume: Any
    ) -> Self:
        """From prices in money. A locked or crossed quote is widened until it is neither."""
        if terms.side == "sell":
            bid, ask, bid_size, ask_size = -ask, -bid, ask_size, bid_size
        scale = terms.ticks_per_unit
        bid, ask = np.rint(bid * scale), np.rint(ask * scale)
        widened = np.minimum(bid, ask - 1), np.maximum(bid, ask)
        return cls(*widened, bid_size, ask_size, terms.sign * signed_volume)

    def at(self, index: Any) -> Self:
        return type(self)(*(values[index] for values in self))

    def variables(self) -> tuple[Any, Any, Any]:
        """In the order of `VARIABLES`. The last two are high when others press our way."""
        imbalance = (self.bid_size - self.ask_size) / (self.bid_size + self.ask_size)
        return self.ask - self.bid, imbalance, self.signed_volume

    def price(self, placement: int, shares: Any, depth: float) -> Any:
        """The limit price of an order for `shares`. One that waits names the bid."""
        spread = self.ask - self.bid
        if placement == BEHIND:
            return self.bid - (spread + 1) // 2
        if placement == IMPROVE:
            return self.bid + (spread > 1)
        if placement == MIDDLE:
            return self.bid + spread // 2
        if placement == SWEEP:
            return self.ask + np.ceil(np.maximum(shares - self.ask_size, 0) / depth)
        return self.ask if placement == TAKE else self.bid
