"""The limit-order task, after Nevmyvaka, Feng and Kearns (2006)."""

from typing import TYPE_CHECKING

from dynaq._checks import one_of, real_number, whole_number
from dynaq.control.trainer import LEARNERS, LearnerName
from dynaq.tasks.autoregression import generator
from dynaq.tasks.limit_orders.episodes import MAX_SNAPSHOTS, Episodes
from dynaq.tasks.limit_orders.model import learn
from dynaq.tasks.limit_orders.policy import LimitOrderPolicy
from dynaq.tasks.limit_orders.replay import LimitReplay
from dynaq.tasks.limit_orders.simulation import simulated_book
from dynaq.tasks.limit_orders.terms import LimitTerms

if TYPE_CHECKING:
    import pandas as pd


class LimitOrders(LimitTerms):
    """Buy or sell `shares` within `seconds` for the least shortfall, by placing limit orders.

    Parameters
    ----------
    shares : int
        The size of the order.
    seconds : float
        The time allowed. What is left then crosses the spread.
    periods : int
        How many times the price and size are decided, at even intervals.
    side : {"buy", "sell"}
    lot : int
        Orders leave a multiple of this to be done.
    tick : float
        The market's step in price.
    latency : float
        The seconds from seeing a quote until the order is in the market.
    maker_fee, taker_fee : float
        Money per share, for a resting order and for one that crosses. A rebate is negative.
    depth : float, optional
        The shares at each tick beyond the best quote. By default, the median size shown in the
        training quotes.
    max_gap : float
        A pause of more seconds than this between quotes is a close or a halt.

    Examples
    --------
    >>> task = dq.LimitOrders(shares=100, seconds=60, periods=12, side="buy")
    >>> quotes, trades = task.simulate(windows=1000)
    >>> task.replay(quotes, trades).savings["verdict"].to_dict()
    {'market': 'cheaper', 'submit_and_leave': 'cheaper', 'pegged': 'cheaper'}
    """

    def fit(
        self,
        quotes: "pd.DataFrame",
        trades: "pd.DataFrame | None" = None,
        seed: int = 0,
        learner: LearnerName = "dyna",
    ) -> LimitOrderPolicy:
        """Learn a policy from recorded quotes.

        Parameters
        ----------
        quotes : DataFrame
            As `read_quotes` gives them.
        trades : DataFrame, optional
            As `read_trades` gives them. Without them, a resting order fills only when the other
            side's quote reaches it.
        seed : int
            For "dyna-q" and "q". The same seed gives the same policy.
        learner : {"dyna", "dyna-q", "q"}
            "dyna" plans on what every order would have done. "dyna-q" and "q" are `QLearner`,
            with and without planning, which tries one order at a time on the same model.

        Returns
        -------
        LimitOrderPolicy
        """
        return _learned(Episodes.cut(self, quotes, trades)[0], seed, learner)

    def replay(
        self,
        quotes: "pd.DataFrame",
        trades: "pd.DataFrame | None" = None,
        train: float = 0.5,
        seed: int = 0,
        learner: LearnerName = "dyna",
    ) -> LimitReplay:
        """Cut the quotes into windows, learn on the earlier ones, and test on the later.

        Parameters
        ----------
        quotes, trades, seed, learner
            As for `fit`.
        train : float
            The share of the windows to learn from.

        Returns
        -------
        LimitReplay
            The policy, and its shortfall beside a market order's, submit-and-leave's and a
            pegged order's.
        """
        earlier, later = Episodes.cut(self, quotes, trades, real_number("train", train))
        return LimitReplay.of(_learned(earlier, seed, learner), earlier, later)

    def simulate(
        self, windows: int = 2000, seed: int = 0, strength: float = 1.0
    ) -> "tuple[pd.DataFrame, pd.DataFrame]":
        """Draw a book with a spread of one tick, whose imbalance foretells the next move.

        Parameters
        ----------
        windows, seed : int
            How many orders it has time for, and which book.
        strength : float
            From 0, where nothing can be foretold, to 1.

        Returns
        -------
        quotes, trades : DataFrame
        """
        windows = whole_number("windows", windows, 1, MAX_SNAPSHOTS // (self.periods + 1))
        strength = real_number("strength", strength, 0, 1)
        return simulated_book(self, windows, strength, generator(seed, stream=0))


def _learned(episodes: Episodes, seed: int, learner: str) -> LimitOrderPolicy:
    return learn(episodes, one_of("learner", learner, LEARNERS), generator(seed, stream=2))
