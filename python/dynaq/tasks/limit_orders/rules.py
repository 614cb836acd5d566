"""The fixed rules that a policy must beat, and their tuning."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from dynaq._checks import Floats
from dynaq.tasks.limit_orders.episodes import Decider, Episodes
from dynaq.tasks.limit_orders.model import chance_trend
from dynaq.tasks.limit_orders.placements import Snapshot

RuleName: TypeAlias = Literal["market", "submit_and_leave", "pegged"]

_OFFSETS = (-2, -1, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1)  # in usual spreads
_DOUBT = 1.0  # standard errors


class FixedRule(NamedTuple):
    """A way to work an order that learns nothing from the market.

    Attributes
    ----------
    ticks : int
        How far the limit is from our own side's quote, toward the other side.
    pegged : bool
        Whether the limit follows that quote at each period, short of crossing. If not, it stays.
    stop : int
        The period at which what is left crosses. A market order has 0.
    sliced : bool
        Whether the order is let out evenly over the periods, and not all shown at once.
    """

    ticks: int = 0
    pegged: bool = False
    stop: int = 0
    sliced: bool = False

    def decider(self, episodes: Episodes) -> Decider:
        levels, first_bids = episodes.terms.levels, episodes.seen.bid[:, 0]

        def decide(period: int, left: Floats, seen: Snapshot) -> tuple[Floats, Floats]:
            due = -(-(len(levels) - 1) * (period + 1) // episodes.terms.periods)
            shares = np.maximum(left - levels[-1 - due], 0) if self.sliced else left
            if self.pegged:
                return np.minimum(seen.bid + self.ticks, seen.ask - 1), shares
            return first_bids + self.ticks, shares

        return decide


def tuned(episodes: Episodes) -> dict[RuleName, FixedRule]:
    """Each kind of rule at its best on these episodes, and the best kind first.

    Among so many rules, the cheapest is often only the luckiest, and would be easy to beat later.
    So each is judged by its gain over pegging to the bid throughout, less the doubt in that gain.
    """
    plain, trend = FixedRule(pegged=True), chance_trend(episodes)
    *_, (_, plain_costs) = _costs_by_stop(plain, episodes, trend)
    scores = {}
    for candidate in _candidates(episodes):
        for rule, costs in _costs_by_stop(candidate, episodes, trend):
            extra = costs - plain_costs
            scores[rule] = extra.mean() + _DOUBT * extra.std() / math.sqrt(len(extra))

    def best(pegged: bool) -> FixedRule:
        kind = (rule for rule in scores if rule.pegged == pegged and rule.stop)
        return min(kind, key=scores.__getitem__)

    rules: dict[RuleName, FixedRule] = {
        "market": FixedRule(),
        "submit_and_leave": best(pegged=False),
        "pegged": best(pegged=True),
    }
    return dict(sorted(rules.items(), key=lambda named: scores[named[1]]))


def _candidates(episodes: Episodes) -> Iterator[FixedRule]:
    spread = float(np.median(episodes.seen.ask - episodes.seen.bid))
    for ticks in sorted({-1, 1, *(round(spread * offset) for offset in _OFFSETS)}, key=abs):
        yield FixedRule(ticks)
        yield FixedRule(ticks, pegged=True)
        if len(episodes.terms.levels) > 2:
            yield FixedRule(ticks, pegged=True, sliced=True)


def _costs_by_stop(
    rule: FixedRule, episodes: Episodes, trend: float
) -> Iterator[tuple[FixedRule, Floats]]:
    """Each window's cost for every time of giving up, without the `trend`, as the learner's is."""
    periods_held = np.zeros(len(episodes.times))
    for stop, orders in enumerate(episodes.work(rule.decider(episodes))):
        if stop:
            periods_held += orders.left / episodes.terms.shares
        yield rule._replace(stop=stop), episodes.finished(orders) - trend * periods_held
