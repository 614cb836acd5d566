"""Orders, held against the ledger and against hand arithmetic."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from served import bars_of, part, ragged_panel
from support import with_opens

BARS = dq.simulate.mean_reverting(600, half_life=3)
FEATURES = ["momentum(1)", "price_over_ema(10)"]


@pytest.fixture(scope="module")
def strategy():
    return dq.Strategy(["price_over_ema(200)"]).fit(BARS)


@pytest.fixture
def trader(strategy):
    """It has just gone long, at a close of 80."""
    trader = strategy.trader(BARS)
    assert [trader.on_bar(120.0), trader.on_bar(80.0)] == [-1, 1]
    return trader


def equity_of_a_host(strategy, panel, lot):
    """It fills every order at the ledger's price: the next open, or the close that decided it."""
    trader, cash, held, marks, curve = strategy.trader(), strategy.cash, {}, {}, []
    alone = len(panel) == 1

    def worth():
        return cash + sum(units * marks[symbol] for symbol, units in held.items())

    def trade(prices):
        nonlocal cash
        marks.update(prices)
        if alone:
            orders = {"S0": trader.orders(worth(), held.get("S0"), lot=lot, prices=prices["S0"])}
        else:
            orders = trader.orders(worth(), held, lot=lot, prices=prices)
        for symbol, units in orders.items():
            cash -= units * prices[symbol] + strategy.costs.of(units, prices[symbol])
            held[symbol] = held.get(symbol, 0) + units

    for time, closes, fields in bars_of(panel):
        if strategy.fill == "next" and trader.n_bars:
            trade({symbol: bar["open"] for symbol, bar in fields.items()})
        trader.on_bar(closes["S0"] if alone else closes, time=time)
        if strategy.fill == "close":
            trade(closes)
        marks.update(closes)
        curve.append(worth())
    return curve


@pytest.mark.parametrize("fill", ["next", "close"])
@pytest.mark.parametrize(
    ("sizing", "symbols"),
    [("fraction", 1), ("units", 1), (dq.Risk(0.3, 3), 3), ("fraction", 3)],
)
@settings(max_examples=2)
@given(seed=st.integers(0, 99), band=st.sampled_from([0.01, 0.25]))
def test_a_host_that_fills_the_orders_has_the_ledgers_equity(fill, sizing, symbols, seed, band):
    panel = dict(list(part(ragged_panel(seed), stop=140).items())[:symbols])
    # The ledger sells a symbol that has no last bar, which a host cannot know of.
    panel = {
        symbol: bars[: min(b.index[-1] for b in panel.values())] for symbol, bars in panel.items()
    }
    market = panel["S0"] if symbols == 1 else panel
    terms = {"costs": dq.Costs(0.5), "fill": fill, "band": band}
    strategy = dq.Strategy(FEATURES, sizing=sizing, learner="q", bins=3, **terms).fit(market)
    in_what = "units" if sizing == "units" else "fraction"
    ledger = dq.backtest(market, strategy.targets(market), sizing=in_what, **terms)
    assert len(ledger.trades) > 10
    np.testing.assert_allclose(equity_of_a_host(strategy, panel, 0), ledger.equity, rtol=1e-9)


def test_whole_lots_cost_little_of_the_ledgers_equity():
    bars = with_opens(BARS["close"][:300])
    strategy = dq.Strategy(FEATURES, fill="close", cash=1e6).fit(bars)
    ledger = dq.backtest(bars, strategy.targets(bars), fill="close", cash=1e6)
    assert ledger.stats["total_return"] > 0.2
    np.testing.assert_allclose(equity_of_a_host(strategy, {"S0": bars}, 1), ledger.equity, 1e-4)


@pytest.mark.parametrize(
    ("account", "order"),
    [
        ({"held": 0}, 1250),
        ({"held": -830}, 2080),
        ({"held": 200, "pending": 1000}, 50),
        ({"held": np.int64(20), "lot": 100}, 1200),
        ({"held": 1400, "lot": 100}, -100),
        ({"held": 0, "equity": 10, "lot": 0.01}, 0.12),
        ({"held": 0, "prices": 100}, 1000),
        ({"held": -830, "allowed": "reduce"}, 830),
        ({"held": 300, "allowed": "reduce"}, 0),
        ({"held": 300, "allowed": "short"}, -300),
    ],
)
def test_an_order_by_hand(trader, account, order):
    assert trader.orders(**{"equity": 100_000} | account) == order


def test_a_partial_fill_is_made_up_even_after_a_restart_and_drift_is_left(strategy, trader):
    assert trader.orders(100_000, 0) == 1250
    trader = strategy.trader(snapshot=json.loads(json.dumps(trader.snapshot())))
    assert trader.on_bar(82.0) == 1
    assert trader.orders(102_000, 1100) == 150
    assert trader.orders(102_000, 1100, pending=150) == 0
    assert trader.orders(110_000, 1250) == 0
    assert trader.orders(164_000, 1250) == 750


def test_a_split_does_not_bring_back_the_old_count_of_units(trader):
    trader.orders(100_000, 0)
    trader.adjust(0.9)
    trader.on_bar(72.0)
    assert trader.orders(100_000, 1389) == 0


@pytest.mark.parametrize(
    ("allowed", "held", "target"),
    [("long", 1, 0), ("short", 1, -1), ("reduce", 1, 0), ("reduce", -1, -1), ([1], 0, 1)],
)
def test_a_host_forbids_positions_for_one_bar(trader, allowed, held, target):
    assert trader.on_bar(130.0, held, allowed=allowed) == target == trader.target
    assert trader.on_bar(130.0) == -1


def test_what_a_bar_allows_holds_for_its_orders_alone(trader):
    trader.on_bar(80.0, allowed="reduce")
    assert trader.orders(100_000, 500) == 0
    trader.on_bar(80.0)
    assert trader.orders(100_000, 500) == 750


def test_a_pairs_orders_keep_the_hedge():
    pair = dq.Pair(*dq.simulate.cointegrated_pair(300), hedge_ratio=1.5)
    trader = dq.Strategy(FEATURES, (-1, 1), sizing="units", learner="q").fit(pair).trader(pair)
    orders = trader.orders(1e5, {}, lot=0)
    assert orders["second"] == -1.5 * orders["first"] != 0
    trader.on_bar(
        {leg: bars["close"].iloc[-1] for leg, bars in pair.legs.items()}, allowed="reduce"
    )
    assert trader.orders(1e5, {}, lot=0) == {}
    with pytest.raises(ValueError, match="unhedged"):
        trader.orders(1e5, {}, allowed="long")


def test_a_panel_without_shorts():
    panel = ragged_panel(1)
    strategy = dq.Strategy(FEATURES, costs=dq.Costs(1), fill="close").fit(panel)
    trader, allowed = strategy.trader(), {"S0": "long", "S1": [-1, 0]}
    rows = [trader.on_bar(closes, allowed=allowed) for _, closes, _ in bars_of(panel)]
    signs = {s: {np.sign(row[s]) for row in rows} for s in ("S0", "S1", "S2")}
    assert signs == {"S0": {0, 1}, "S1": {-1, 0}, "S2": {-1, 0, 1}}
    with pytest.raises(ValueError, match="'SO'"):
        trader.orders(1e6, {"SO": 100})
    with pytest.raises(TypeError, match="dict"):
        trader.orders(1e6, 100)


@pytest.mark.parametrize(
    "mistake",
    [{"equity": 0}, {"held": np.nan}, {"held": {"A": 1}}, {"lot": -1}, {"prices": 8000.0}],
)
def test_a_refused_order_changes_nothing(trader, mistake):
    before = trader.snapshot()
    with pytest.raises((ValueError, TypeError)):
        trader.orders(**{"equity": 100_000, "held": 0} | mistake)
    assert trader.snapshot() == before
