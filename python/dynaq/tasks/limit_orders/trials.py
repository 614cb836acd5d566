"""What each order would have done from every snapshot, over one period."""

from copy import copy

import numpy as np

from dynaq._checks import Floats
from dynaq.tasks.limit_orders.book import Orders
from dynaq.tasks.limit_orders.episodes import Episodes
from dynaq.tasks.limit_orders.placements import Snapshot


class Trials:
    """Arrays hold each snapshot before a deadline, period by period. Costs are in ticks.

    Attributes
    ----------
    seen : Snapshot
    moves : array
        Of the mid price, until the next snapshot.
    """

    def __init__(self, episodes: Episodes) -> None:
        self.seen = Snapshot(*(values.T[:-1].ravel() for values in episodes.seen))
        self.moves = np.diff(episodes.mids).T.ravel()
        self._mids, self._depth = episodes.mids.T[:-1].ravel(), episodes.book.depth
        self._arrivals = np.ascontiguousarray(episodes.arrivals.T)
        self._starts = [Orders(episodes.book, times, 0) for times in self._arrivals[:-1]]

    def outcomes(
        self, placement: int, shares: float, keeps_place: bool = True
    ) -> tuple[Floats, Floats]:
        """The share of such an order that fills, and what it pays above the mid, per share sent.

        The order is sent again at each period, and `keeps_place` while its price stays.
        """
        prices = self.seen.price(placement, shares, self._depth).reshape(len(self._starts), -1)
        left, paid = np.empty((2, *prices.shape))
        orders = copy(self._starts[0])
        for period, start in enumerate(self._starts):
            orders.renew(start, shares)
            if not keeps_place:
                orders.place(-np.inf, 0)
            orders.place(prices[period], shares)
            orders.rest(self._arrivals[period + 1])
            left[period], paid[period] = orders.left, orders.paid
        filled = 1 - left.ravel() / shares
        return filled, paid.ravel() / shares - filled * self._mids

    def crossing(self, shares: float) -> Floats:
        """What a market order pays above the mid."""
        orders, paid = copy(self._starts[0]), []
        for start in self._starts:
            orders.renew(start, shares)
            orders.place(np.inf, shares)
            paid.append(orders.paid)
        return np.concatenate(paid) - shares * self._mids
