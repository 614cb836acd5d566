"""When a limit order fills, by hand arithmetic. Each story is told for a buy, and mirrored."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dynaq as dq
from dynaq.tasks.limit_orders.book import OrderBook, Orders
from dynaq.tasks.limit_orders.events import Quotes, Trades
from limit_books import OPEN, quotes_of, trades_of
from support import on_both_backends

QUOTE = (0, 10.00, 300, 10.03, 200)


def orders_in(quotes, trades, shares, side="buy", **settings):
    task = dq.LimitOrders(side=side, **settings)
    if side == "sell":  # the same story upside down
        quotes = [(t, 20 - ask, asked, 20 - bid, bids) for t, bid, bids, ask, asked in quotes]
        trades = [(t, 20 - price, size) for t, price, size in trades]
    quotes = Quotes.of(quotes_of(*quotes), task)
    book = OrderBook.of(quotes, Trades.of(trades_of(*trades), quotes), task, depth=100.0)
    return Orders(book, np.array([OPEN.value]), shares)


@pytest.fixture(params=["buy", "sell"])
def tell(request):
    """The shares filled and their cost, from events and our (second, price, size) orders."""
    shift = 0 if request.param == "buy" else 2000

    def run(ours, quotes=(), trades=(), shares=100, **settings):
        quotes = [QUOTE, *quotes, (98, *QUOTE[1:]), (99, *QUOTE[1:])]
        orders = orders_in(quotes, trades, shares, request.param, **settings)
        for second, price, size in ours:
            orders.rest(OPEN.value + second * 10**9)
            orders.place(np.round(100 * price) - shift, size)
        orders.rest(OPEN.value + 90 * 10**9)
        filled = shares - orders.left.item()
        return filled, pytest.approx((orders.paid.item() + shift * filled) / 100)

    return run


def test_a_touch_does_not_fill_until_the_queue_ahead_has_traded(tell):
    joined = [(1, 10.00, 100)]
    assert tell(joined, trades=[(2, 10.00, 200), (3, 10.00, 100)]) == (0, 0)
    assert tell(joined, trades=[(2, 10.00, 200), (3, 10.00, 140)]) == (40, 400)
    assert tell(joined, trades=[(2, 10.00, 5000)]) == (100, 1000)


def test_cancellations_do_not_move_us_up_and_newcomers_stand_behind(tell):
    joined = [(1, 10.00, 100)]
    assert tell(joined, [(2, 10.00, 50, 10.03, 200)], [(3, 10.00, 300)]) == (0, 0)
    assert tell(joined, [(2, 10.00, 9000, 10.03, 200)], [(3, 10.00, 330)]) == (30, 300)


def test_a_trade_through_fills_its_own_size_at_our_price(tell):
    assert tell([(1, 10.00, 100)], trades=[(2, 9.98, 30)]) == (30, 300)
    assert tell([(1, 10.00, 100)], trades=[(2, 10.005, 900)]) == (0, 0)


def test_an_order_inside_the_spread_is_first(tell):
    assert tell([(1, 10.01, 100)], trades=[(2, 10.01, 60), (3, 10.02, 500)]) == (60, 600.60)


def test_an_order_behind_the_bid_is_last_once_its_price_is_shown(tell):
    behind, shown = [(1, 9.99, 100)], [(3, 9.99, 400, 10.03, 200)]
    assert tell(behind, shown, [(2, 9.99, 5000), (3, 9.99, 5000)]) == (0, 0)
    assert tell(behind, shown, [(4, 9.99, 450)]) == (50, 499.50)


def test_a_quote_that_reaches_us_fills_what_it_shows_once(tell):
    reaching = [(2, 9.97, 100, 9.99, 30), (3, 9.98, 100, 9.99, 30), (4, 9.98, 100, 9.99, 45)]
    assert tell([(1, 10.00, 100)], reaching, [(5, 9.99, 45)]) == (45, 450)


def test_events_up_to_the_moment_of_arrival_are_not_ours(tell):
    assert tell([(5, 10.00, 100)], trades=[(4, 9.99, 900), (5, 9.99, 900)]) == (0, 0)
    gone = [(4, 9.98, 100, 9.99, 900), (5, *QUOTE[1:])]
    assert tell([(5, 10.00, 100)], gone) == (0, 0)


@pytest.mark.parametrize(
    ("between", "filled"),
    [
        ([(3, 10.00, 100)], 50),
        ([(3, 10.00, 60)], 50),
        ([(3, 9.99, 100), (4, 10.00, 100)], 0),
        ([(3, 10.00, 0), (4, 10.00, 100)], 0),
        ([(3, 10.00, 150)], 0),
    ],
    ids=["same", "smaller", "repriced", "cancelled", "larger"],
)
def test_only_an_unchanged_or_smaller_order_keeps_its_place(tell, between, filled):
    trades = [(2, 10.00, 250), (5, 10.00, 100)]
    assert tell([(1, 10.00, 100), *between], trades=trades, shares=200) == (filled, 10 * filled)


def test_crossing_pays_for_more_than_is_shown(tell):
    walked = 200 * 10.03 + 100 * 10.04 + 100 * 10.05 + 50 * 10.06
    assert tell([(1, np.inf, 450)], shares=450) == (450, walked)
    assert tell([(1, 10.03, 450)], shares=450) == (200, 200 * 10.03)
    assert tell([(1, 10.04, 450)], shares=450) == (300, 200 * 10.03 + 100 * 10.04)


def test_what_we_took_is_gone_until_the_price_changes(tell):
    twice = [(1, np.inf, 200), (5, np.inf, 200)]
    assert tell(twice, shares=400) == (400, 200 * 10.03 + 100 * 10.04 + 100 * 10.05)
    assert tell(twice, [(3, 10.00, 300, 10.04, 200)], shares=400) == (400, 200 * 20.07)


@pytest.mark.parametrize("bid_and_ask", [(10.00, 10.00), (10.00, 9.90), (9.95, 9.95)])
def test_locked_and_crossed_quotes_give_nothing(tell, bid_and_ask):
    bid, ask = bid_and_ask
    unsound = [(2, bid, 900, ask, 900), (3, bid, 800, ask, 900)]
    assert tell([(1, 10.00, 100)], unsound) == (0, 0)
    assert tell([(4, np.inf, 100)], unsound) == (100, 1003)


def test_a_lock_at_a_higher_price_leaves_no_stale_ask(tell):
    assert tell([(3, np.inf, 100)], [(2, 10.08, 900, 10.08, 900)]) == (100, 1008)


def test_a_lock_is_no_way_to_the_front_of_a_queue(tell):
    quotes = [(2, 10.03, 900, 10.03, 900), (4, 10.02, 500, 10.03, 900)]
    assert tell([(3, 10.02, 100)], quotes, [(3.5, 10.02, 900), (5, 10.02, 520)]) == (20, 200.40)


def test_makers_and_takers_pay_their_own_fees(tell):
    ours, fees = [(1, 10.01, 100), (3, np.inf, 100)], {"maker_fee": -0.002, "taker_fee": 0.003}
    assert tell(ours, trades=[(2, 10.00, 40)], **fees) == (100, 40 * 10.008 + 60 * 10.033)


@pytest.mark.one_backend("it compares the backends")
@given(seed=st.integers(0, 10**6))
def test_any_story_keeps_to_its_limits_on_both_backends(seed):
    def run():
        random = np.random.default_rng(seed)
        bids = 10 + random.integers(-2, 3, 40) / 100
        asks = bids + np.append(1, random.choice([-1, 0, 1, 1, 2, 3, 4], 39)) / 100
        asks[::2] = bids[::2] + 0.02
        times, sizes = np.sort(random.integers(0, 20, (2, 40))), random.integers(1, 200, (3, 40))
        quotes = list(zip(times[0] - times[0, 0], bids, sizes[0], asks, sizes[1], strict=True))
        trades = list(zip(times[1], random.permutation(bids), sizes[2], strict=True))
        orders = orders_in(quotes, trades, 1000)
        for second in range(1, 20):
            left, paid = orders.left.item(), orders.paid.item()
            limit, size = random.integers(997, 1005), random.integers(0, 300)
            orders.place(limit, size)
            orders.rest(OPEN.value + second * 10**9)
            filled = left - orders.left.item()
            assert 0 <= filled <= min(size, left)
            assert filled * min(limit, 999) <= orders.paid.item() - paid <= filled * limit
        return orders.records.tobytes()

    compiled, twin = on_both_backends(run)
    assert compiled == twin
