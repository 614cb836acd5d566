"""Learning to place limit orders, and the replay that judges it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dynaq as dq
from dynaq.tasks.limit_orders.episodes import Episodes
from dynaq.tasks.limit_orders.rules import FixedRule, tuned
from limit_books import (
    OPEN,
    exact_cost,
    quotes_of,
    restless_book,
    share_of_possible_saving,
    trades_of,
)
from support import on_both_backends

TASK = dq.LimitOrders()
SHORT = dq.LimitOrders(seconds=20, periods=4)
statistical = pytest.mark.one_backend("a long statistical test")


def steady(seconds):
    return [(second, 10.00, 300, 10.02, 300) for second in seconds]


def windows(task, quotes, trades=None):
    return Episodes.cut(task, quotes, trades)[0]


@statistical
@pytest.mark.parametrize("side", ["buy", "sell"])
@pytest.mark.parametrize("strength", [0.5, 1.0])
@pytest.mark.parametrize("learner", ["dyna", "dyna-q", "q"])
def test_it_reaches_the_known_best_policy(side, strength, learner):
    task = replace(TASK, side=side)
    policy = task.fit(*task.simulate(3000, strength=strength), learner=learner)
    assert policy.variables == ["imbalance"]
    assert share_of_possible_saving(policy, strength) >= 0.95


@statistical
def test_the_replay_agrees_with_the_exact_costs():
    quotes, trades = TASK.simulate(20_000)
    replay = TASK.replay(quotes, trades)
    ticks = replay.shortfalls.mul(quotes["bid"].asof(replay.shortfalls.index) + 0.005, axis=0) / 100
    exact = {"learned": exact_cost(12, 1), "pegged": exact_cost(12, 1, lambda *_: "join")}
    assert ticks["market"].to_numpy() == pytest.approx(0.5)
    for name, cost in exact.items():
        assert ticks[name].mean() == pytest.approx(cost, abs=3 * ticks[name].sem())
    assert set(replay.savings["verdict"]) == {"cheaper"}


@statistical
def test_many_lots_over_long_periods_cost_what_one_does_where_the_book_is_deep():
    task = dq.LimitOrders(shares=1050, seconds=1200)
    quotes, trades = task.simulate(8000)
    shortfalls = task.replay(quotes, trades).shortfalls["learned"]
    ticks = shortfalls * quotes["bid"].asof(shortfalls.index) / 100
    assert ticks.mean() == pytest.approx(exact_cost(12, 1), abs=3 * ticks.sem())


@statistical
def test_with_nothing_to_predict_it_claims_no_saving_over_the_best_rule():
    replays = [TASK.replay(*TASK.simulate(600, seed, strength=0)) for seed in range(40)]
    verdicts = [replay.savings["verdict"][replay.best_rule] for replay in replays]
    assert verdicts.count("cheaper") <= 1
    assert sum(bool(replay.policy.variables) for replay in replays) <= 1


@statistical
def test_signed_volume_earns_a_place_where_it_foretells_the_move():
    quotes, _ = TASK.simulate(1000, strength=0)
    coming = np.sign(quotes["bid"].diff().shift(-1).fillna(0))
    prices = quotes["bid"].shift() + 0.01 * (coming > 0)
    trades = pd.DataFrame({"price": prices, "size": coming.abs()}).iloc[2:]
    policy = TASK.fit(quotes, trades.set_axis(trades.index - pd.Timedelta("1s")))
    assert policy.variables == ["signed_volume"]
    assert policy.order(5, 100, 50.00, 50.01, 500, 500, signed_volume=1) == (50.01, 100)
    assert policy.order(5, 100, 50.00, 50.01, 500, 500, signed_volume=-1)[0] <= 50.00


def test_it_stays_in_a_queue_that_takes_several_periods_to_clear():
    # Sellers trade 100 of the 350 ahead in each period, so only an order that stays is ever filled.
    quotes = quotes_of(*((second, 10.00, 350, 10.01, 350) for second in range(1300)))
    trades = trades_of(*((second + 0.5, 10.00, 100) for second in range(0, 1300, 5)))
    assert TASK.replay(quotes, trades).shortfalls["learned"].to_numpy() == pytest.approx(
        1e4 * (10.00 / 10.005 - 1)
    )


def test_on_a_still_book_every_way_pays_half_the_spread():
    replay = replace(SHORT, taker_fee=0.003).replay(quotes_of(*steady(range(500))))
    assert replay.shortfalls.to_numpy() == pytest.approx(1e4 * 0.013 / 10.01)
    assert (replay.n_train, replay.notional) == (12, pytest.approx(1001))
    assert set(replay.savings["verdict"]) == {"noise"}


@pytest.mark.parametrize(("latency", "paid"), [(0, 10.02), (0.4, 10.02), (0.5, 10.07)])
def test_an_order_meets_the_market_of_its_arrival(latency, paid):
    quotes = quotes_of(*steady([0]), (0.5, 10.05, 300, 10.07, 300), *steady(range(1, 300)))
    episodes = windows(replace(SHORT, latency=latency), quotes)
    shortfall = episodes.shortfalls(FixedRule().decider(episodes), stop=0)[0]
    assert shortfall == pytest.approx(1e4 * (paid / 10.01 - 1))


def test_an_order_can_fill_while_its_cancellation_is_on_the_way():
    quotes, trades = quotes_of(*steady(range(300))), trades_of((0.5, 9.99, 70), (5.5, 9.99, 40))
    episodes = windows(replace(SHORT, latency=1), quotes, trades)
    shortfall = episodes.shortfalls(lambda period, left, seen: (seen.bid, left * (period == 0)), 4)
    assert shortfall[0] == pytest.approx(1e4 * ((0.4 * 10.00 + 0.6 * 10.02) / 10.01 - 1))


@pytest.mark.parametrize(
    "pause",
    [
        [],
        [(second, np.nan, np.nan, np.nan, np.nan) for second in range(131, 200)],
        [(second, 10.00, 300, 0, 0) for second in range(131, 200)],
        [(second, 0.01, 100, 9999.99, 100) for second in range(131, 200)],
    ],
    ids=["silence", "blank", "one side", "stubs"],
)
def test_no_window_spans_a_close_or_a_halt(pause):
    starts = windows(SHORT, quotes_of(*steady(range(131)), *pause, *steady(range(200, 301)))).starts
    assert (starts - OPEN).total_seconds().tolist() == [0, 20, 40, 60, 80, 100, 200, 220, 240, 260]


def test_later_events_change_no_earlier_order():
    task = replace(SHORT, shares=300)
    (quotes, trades), others = restless_book(0), restless_book(1)
    policy, cut = task.fit(quotes, trades), quotes.index[0] + pd.Timedelta("610s")

    def orders(quotes, trades):
        episodes, made = windows(replace(task, depth=policy.depth), quotes, trades), []

        def decide(*situation):
            made.append(np.column_stack(policy.decide(*situation)))
            return made[-1].T

        episodes.shortfalls(decide, 4)
        return np.stack(made, axis=1).reshape(-1, 2)

    pairs = zip((quotes, trades), others, strict=True)
    spliced = [pd.concat([own[own.index <= cut], new[new.index > cut]]) for own, new in pairs]
    before, after = orders(quotes, trades), orders(*spliced)
    np.testing.assert_array_equal(before[:123], after[:123])  # the last is decided at the cut
    assert (before[123:200] != after[123:200]).any()


def test_the_test_windows_teach_nothing():
    quotes, trades = restless_book(0)
    replay = SHORT.replay(quotes, trades)
    later = quotes.index > replay.shortfalls.index[0] + pd.Timedelta(SHORT.latency, "s")
    quotes.loc[later, "bid_size"] *= 50
    other = SHORT.replay(quotes, trades)
    assert (other.rules, other.policy.terms) == (replay.rules, replay.policy.terms)
    assert other.policy.table().equals(replay.policy.table())


def test_a_sale_mirrors_a_purchase():
    quotes, trades = restless_book(2)
    mirror = quotes.set_axis(["ask", "ask_size", "bid", "bid_size"], axis=1)
    mirror[["bid", "ask"]] = 100 - mirror[["bid", "ask"]]
    sale = replace(SHORT, side="sell").fit(mirror, trades.assign(price=100 - trades["price"]))
    assert sale.table().equals(SHORT.fit(quotes, trades).table())


def test_the_benchmarks_are_tuned():
    # Sellers trade a little at the bid, and so reach only an order that is first in line.
    trades = trades_of(*((second + 0.5, 10.00, 20) for second in range(0, 400, 2)))
    rules = tuned(windows(SHORT, quotes_of(*steady(range(400))), trades))
    assert rules["pegged"] == FixedRule(ticks=1, pegged=True, stop=2)
    assert list(rules)[-1] == "market"


@statistical
def test_fees_change_what_is_learned():
    book = TASK.simulate(500)
    for fees, price in [({"maker_fee": 0.05}, 50.01), ({"taker_fee": 0.05}, 50.00)]:
        assert replace(TASK, **fees).fit(*book).order(11, 100, 50, 50.01, 500, 500) == (price, 100)


@pytest.mark.one_backend("it compares the backends")
def test_both_backends_give_the_same_bits():
    task, book = replace(SHORT, shares=250, maker_fee=-0.002), restless_book(3)
    compiled, twin = on_both_backends(lambda: task.replay(*book))
    assert compiled.shortfalls.equals(twin.shortfalls)
    assert compiled.policy.table().equals(twin.policy.table())


@pytest.mark.one_backend("it reaches no kernel")
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda q, t: (q.iloc[::-1], t), "not in order of time"),
        (lambda q, t: (q, t.iloc[::-1]), "trades are not in order"),
        (lambda q, t: (q.drop(columns="ask"), t), "lack 'ask'"),
        (lambda q, t: (q.assign(ask=np.nan), t), "both sides are needed"),
        (lambda q, t: (q.assign(bid=q["ask"], ask=q["bid"]), t), "swapped"),
        (lambda q, t: (q.assign(bid=q["bid"] - 0.005), t), "no multiple of tick=0.01"),
        (lambda q, t: (q * 5, None), "multiple of 0.05"),
        (lambda q, t: (q.iloc[:300], None), "unbroken windows of 20 seconds"),
        (lambda q, t: (q.iloc[:0], None), "no quote"),
        (lambda q, t: (q, t.iloc[:500]), "give both for the same times"),
        (lambda q, t: (q.assign(bid_size=2, ask_size=2), t), "round lots"),
        (lambda q, t: (q, t * 2), "far from the quotes"),
        (lambda q, t: (q, t.shift(1, "D")), "far from the quotes"),
        (lambda q, t: (q, t.tz_localize("UTC")), "time zone"),
        (lambda q, t: (q, t.assign(size=np.nan)), "lacks a positive price or size"),
    ],
)
def test_bad_events_are_refused(spoil, message):
    with pytest.raises(ValueError, match=message):
        SHORT.replay(*spoil(*restless_book(0)))


@pytest.mark.one_backend("it reaches no kernel")
@pytest.mark.parametrize(
    "setting",
    [{"shares": 0}, {"side": "long"}, {"tick": 0}, {"latency": 5}, {"depth": 0}, {"seconds": -1}],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        dq.LimitOrders(**setting)
