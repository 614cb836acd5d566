"""Orders: the whole lots that lie between what a host really holds and the goals."""

from typing import Any

import numpy as np

from dynaq._checks import Floats, positive_number, real_number
from dynaq.serving.blocks import Block
from dynaq.serving.feed import Feed
from dynaq.serving.goals import Standing
from dynaq.serving.health import LAST, N_MISSED, PREVIOUS_TARGET, TARGET
from dynaq.serving.restrictions import Restriction

_DUST = 1e-9


def orders_for(
    feed: Feed,
    equity: Any,
    held: Any,
    pending: Any,
    lot: Any,
    prices: Any,
    allowed: Any,
    confirm: bool,
) -> Any:
    """See `Trader.orders`."""
    if not feed.n_bars:
        raise ValueError("there are no orders before the first bar")
    units = _units(feed, "held", held) + _units(feed, "pending", pending)
    lots = np.array([real_number("lot", size, 0) for size in feed.by_symbol("lot", lot, 1)])
    restriction, standing = _restriction(feed, allowed), _standing(feed, units, prices)
    if not confirm:
        feed.check_jumps(Block(standing.prices[None]))
    goals = feed.goals.units(feed.n_bars, standing, positive_number("equity", equity))
    if restriction is not None:
        goals = restriction.clipped(goals, units)
    trades = _in_lots(goals, units, lots).tolist()
    if ((lots > 0) & (lots % 1 == 0)).all():
        trades = list(map(int, trades))
    orders = feed.labelled(trades)
    return orders if feed.symbols is None else {symbol: n for symbol, n in orders.items() if n}


def _units(feed: Feed, name: str, given: Any) -> Floats:
    if len(feed.names) > 1 and not hasattr(given, "items") and given:
        raise TypeError(f"{name} must be a dict of units by symbol, not {given!r}")
    by_symbol = feed.by_symbol(name, 0 if given is None else given, 0)
    return np.array([real_number(name, units) for units in by_symbol])


def _restriction(feed: Feed, allowed: Any) -> Restriction | None:
    if allowed is None:
        bar, restriction = feed.restricted or (0, None)
        return restriction if bar == feed.n_bars else None
    if feed.is_pair and allowed != "reduce":
        raise ValueError("a pair's orders can only be told to reduce, or one leg would go unhedged")
    return Restriction(feed.by_symbol("allowed", allowed, None), feed.served.policy.levels)


def _standing(feed: Feed, units: Floats, given: Any) -> Standing:
    targets, previous, closes, missed = feed.monitor.prices.T[
        [TARGET, PREVIOUS_TARGET, LAST, N_MISSED]
    ]
    if given is None:
        # An order that fills at the close needs this bar's close, unless it only gets out.
        waits = (missed > 0) & (targets != 0) & (feed.served.terms.lag == 0)
        return Standing(targets, previous, closes, np.where(waits, np.nan, closes), units)
    prices = np.array(feed.by_symbol("prices", given, np.nan), float)
    if np.isinf(prices).any() or (feed.served.terms.fractional and (prices <= 0).any()):
        raise ValueError("prices must be finite, and for shares of equity above zero")
    return Standing(targets, previous, closes, prices, units)


def _in_lots(goals: Floats, units: Floats, lots: Floats) -> Floats:
    """The whole lots that go towards each goal without passing it. A lot of 0 has no rounding."""
    lacking = np.where(np.abs(goals - units) > _DUST * np.abs(goals), goals - units, 0.0)
    counts = np.trunc(lacking / np.where(lots > 0, lots, 1.0) * (1 + _DUST))
    return np.where(lots > 0, np.round(counts * lots, 12), lacking) + 0.0
