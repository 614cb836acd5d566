"""Our orders among recorded quotes and trades. Twin: _fallback/_matching.py, with the same bits.

Every order is a buy: a sale is replayed on negated prices. Prices are in ticks, and no quote is
locked or crossed. `tasks.limit_orders.book` makes the `book` and the `orders`, and checks them.
"""

from libc.math cimport INFINITY, floor
from libc.stdint cimport int64_t


cdef packed struct Order:
    double left  # shares still to buy
    double paid  # for the others, with fees
    double price  # of the resting order
    double size  # of the resting order
    double ahead  # shares before it in the queue; infinite until its price has been shown
    double taken  # shares that it took from the ask, which stay gone until that price changes
    int64_t quote  # the row in force
    int64_t trade  # the first row that is still to come


def place(book, Order[::1] orders, const double[::1] prices, const double[::1] sizes):
    """Replace each resting order. What reaches the ask trades at once, and the rest rests."""
    cdef const double[::1] bids = book.bids, bid_sizes = book.bid_sizes
    cdef const double[::1] asks = book.asks, ask_sizes = book.ask_sizes
    cdef double depth = book.depth, fee = book.taker_fee
    cdef double price, size, ask, shown, shares, ticks
    cdef Order *order
    cdef Py_ssize_t i
    with nogil:
        for i in range(orders.shape[0]):
            order = &orders[i]
            price, size = prices[i], min(sizes[i], order.left)
            if price != order.price or size > order.size:
                if price == bids[order.quote]:
                    order.ahead = bid_sizes[order.quote]
                else:
                    order.ahead = 0.0 if price > bids[order.quote] else INFINITY
            order.price, order.size = price, size
            ask, shown = asks[order.quote], ask_sizes[order.quote]
            shares = min(size, shown + (price - ask) * depth - order.taken)
            if price >= ask and shares > 0:
                ticks = climb(order.taken + shares - shown, depth)
                order.paid += ticks - climb(order.taken - shown, depth)
                order.taken += shares
                fill(order, shares, ask + fee)


def rest(book, Order[::1] orders, const int64_t[::1] until):
    """Let each order meet the events up to its time in `until`. At equal times trades go first."""
    cdef const int64_t[::1] quote_times = book.quote_times, trade_times = book.trade_times
    cdef const double[::1] bids = book.bids, bid_sizes = book.bid_sizes
    cdef const double[::1] asks = book.asks, ask_sizes = book.ask_sizes
    cdef const double[::1] trade_prices = book.trade_prices, trade_sizes = book.trade_sizes
    cdef double fee = book.maker_fee, shares
    cdef Order order
    cdef Py_ssize_t i, row
    with nogil:
        for i in range(orders.shape[0]):
            order = orders[i]
            # Both lists of times end with one that never comes.
            while order.left > 0:
                shares = 0.0
                if trade_times[order.trade] <= min(until[i], quote_times[order.quote + 1]):
                    row = order.trade
                    order.trade += 1
                    # A trade at the ask is a buyer's, and fills no bid.
                    if trade_prices[row] <= order.price and trade_prices[row] < asks[order.quote]:
                        shares = trade_sizes[row]
                        if trade_prices[row] == order.price:
                            shares -= order.ahead
                            order.ahead = max(-shares, 0.0)
                elif quote_times[order.quote + 1] <= until[i]:
                    order.quote += 1
                    row = order.quote
                    if asks[row] != asks[row - 1]:
                        order.taken = 0.0
                    if asks[row] <= order.price:
                        shares = max(min(order.size, ask_sizes[row] - order.taken), 0.0)
                        order.ahead, order.taken = 0.0, order.taken + shares
                    elif order.ahead == INFINITY and bids[row] == order.price:
                        order.ahead = bid_sizes[row]
                else:
                    break
                if shares > 0:
                    fill(&order, min(shares, order.size), order.price + fee)
            orders[i] = order


cdef inline void fill(Order *order, double shares, double price) noexcept nogil:
    order.left -= shares
    order.size -= shares
    order.paid += shares * price


cdef inline double climb(double beyond, double depth) noexcept nogil:
    """The ticks above the ask that shares `beyond` its size pay in all, at `depth` to a tick."""
    cdef double levels = floor(max(beyond, 0.0) / depth)
    return (levels + 1) * (max(beyond, 0.0) - levels * depth / 2)
