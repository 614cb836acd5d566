"""A limit-order policy against fixed rules, on windows that neither has seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dynaq.tasks.limit_orders.episodes import Episodes
from dynaq.tasks.limit_orders.policy import LimitOrderPolicy
from dynaq.tasks.limit_orders.rules import FixedRule, RuleName, tuned
from dynaq.tasks.replay import Shortfalls


@dataclass(frozen=True, eq=False)
class LimitReplay(Shortfalls):
    """Shortfall in basis points of the mid price at arrival, with fees.

    Attributes
    ----------
    policy : LimitOrderPolicy
        What was learned on the earlier windows.
    rules : dict
        The benchmarks "market", "submit_and_leave" and "pegged", as tuned on those windows.
    best_rule : str
        The one that did best there.
    shortfalls : DataFrame
        A row for each test window, and a column for "learned" and for each benchmark.
    notional : float
        The order's mean value at arrival.
    n_train : int
        The windows that it learned from.
    """

    policy: LimitOrderPolicy
    rules: dict[RuleName, FixedRule]
    best_rule: RuleName

    @classmethod
    def of(cls, policy: LimitOrderPolicy, earlier: Episodes, later: Episodes) -> Self:
        """Tune the rules on the `earlier` windows, and work the order every way in the `later`."""
        terms, rules = policy.terms, tuned(earlier)
        costs = {"learned": later.shortfalls(policy.decide, terms.periods)}
        for name in ("market", "submit_and_leave", "pegged"):
            costs[name] = later.shortfalls(rules[name].decider(later), rules[name].stop)
        return cls(
            shortfalls=pd.DataFrame(costs, later.starts),
            risk_charges=dict.fromkeys(costs, 0.0),
            notional=terms.shares * terms.tick * float(np.abs(later.mids[:, 0]).mean()),
            n_train=len(earlier.times),
            policy=policy,
            rules=rules,
            best_rule=next(iter(rules)),
        )
