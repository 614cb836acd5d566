"""The twin of qcore/_matching.pyx, which explains each function."""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from dynaq._checks import Floats, Ints


@dataclass
class _Order:
    left: float
    paid: float
    price: float
    size: float
    ahead: float
    taken: float
    quote: int
    trade: int

    def fill(self, shares: float, price: float) -> None:
        self.left -= shares
        self.size -= shares
        self.paid += shares * price


def place(book: Any, orders: NDArray[Any], prices: Floats, sizes: Floats) -> None:
    for i, fields in enumerate(orders.tolist()):
        order = _Order(*fields)
        price, size = prices.item(i), min(sizes.item(i), order.left)
        if price != order.price or size > order.size:
            if price == book.bids.item(order.quote):
                order.ahead = book.bid_sizes.item(order.quote)
            else:
                order.ahead = 0.0 if price > book.bids.item(order.quote) else math.inf
        order.price, order.size = price, size
        ask, shown = book.asks.item(order.quote), book.ask_sizes.item(order.quote)
        shares = min(size, shown + (price - ask) * book.depth - order.taken)
        if price >= ask and shares > 0:
            ticks = _climb(order.taken + shares - shown, book.depth)
            order.paid += ticks - _climb(order.taken - shown, book.depth)
            order.taken += shares
            order.fill(shares, ask + book.taker_fee)
        orders[i] = tuple(vars(order).values())


def rest(book: Any, orders: NDArray[Any], until: Ints) -> None:
    quote_times, trade_times = book.quote_times.data, book.trade_times.data
    for i, (fields, end) in enumerate(zip(orders.tolist(), until.tolist(), strict=True)):
        order = _Order(*fields)
        while order.left > 0:
            if trade_times[order.trade] <= min(end, quote_times[order.quote + 1]):
                shares = _meet_trade(book, order)
            elif quote_times[order.quote + 1] <= end:
                shares = _meet_quote(book, order)
            else:
                break
            if shares > 0:
                order.fill(min(shares, order.size), order.price + book.maker_fee)
        orders[i] = tuple(vars(order).values())


def _meet_trade(book: Any, order: _Order) -> float:
    price, shares = book.trade_prices.item(order.trade), book.trade_sizes.item(order.trade)
    order.trade += 1
    if price > order.price or price >= book.asks.item(order.quote):
        return 0.0
    if price == order.price:
        shares -= order.ahead
        order.ahead = max(-shares, 0.0)
    return float(shares)


def _meet_quote(book: Any, order: _Order) -> float:
    order.quote += 1
    row, shares = order.quote, 0.0
    if book.asks.item(row) != book.asks.item(row - 1):
        order.taken = 0.0
    if book.asks.item(row) <= order.price:
        shares = max(min(order.size, book.ask_sizes.item(row) - order.taken), 0.0)
        order.ahead, order.taken = 0.0, order.taken + shares
    elif order.ahead == math.inf and book.bids.item(row) == order.price:
        order.ahead = book.bid_sizes.item(row)
    return shares


def _climb(beyond: float, depth: float) -> float:
    levels = math.floor(max(beyond, 0.0) / depth)
    return (levels + 1) * (max(beyond, 0.0) - levels * depth / 2)
