import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from dynaq.market.fills import closing_fills, fill_prices
from dynaq.market.panel import Panel
from dynaq.market.terms import Terms
from support import daily, with_opens

pytestmark = pytest.mark.one_backend("the rule for fills reaches no kernel")
NAN = np.nan
WALK = dq.simulate.random_walk(700)["close"]


def bars_of(**columns):
    return pd.DataFrame({name: daily(values) for name, values in columns.items()})


def carried(closes, share, seed=0):
    return closes.mask(np.random.default_rng(seed).random(closes.shape) < share).ffill().dropna()


@pytest.mark.parametrize(("fill", "price"), [("next", 104), ("close", 105)])
def test_an_order_waits_for_volume(fill, price):
    bars = bars_of(open=[99, 100, 100, 104], close=[100, 100, 100, 105], volume=[7, 0, 0, 9])
    trades = dq.backtest(bars, [0, 1, 1, 1], fill=fill).trades
    assert (trades["time"].tolist(), trades["price"].tolist()) == ([bars.index[3]], [price])


@pytest.mark.parametrize("volume", [0, NAN])
def test_a_series_without_volume_trades(volume):
    bars = with_opens(WALK).assign(volume=volume)
    np.testing.assert_array_equal(fill_prices(bars, "next")[1:], bars["open"][1:])


def test_an_index_whose_volume_stops_trades_again():
    bars = with_opens(WALK).assign(volume=[5] * 100 + [0] * 600)
    assert np.flatnonzero(np.isnan(fill_prices(bars, "next"))).tolist() == [*range(100, 120)]


def test_a_row_that_is_copied_forward_has_no_fill():
    bars = with_opens(WALK).resample("D").ffill()
    np.testing.assert_array_equal(np.isnan(fill_prices(bars, "next")), bars.index.day_of_week > 4)


def test_a_flat_bar_fills_only_if_it_has_volume_of_its_own():
    bars = bars_of(open=[99, 101, 102, 103], close=[100, 102, 102, 104])
    np.testing.assert_array_equal(fill_prices(bars, "next"), [99, 101, NAN, 103])
    assert fill_prices(bars.assign(volume=[5, 6, 7, 8]), "next")[2] == 102


def test_closes_that_often_repeat_are_carried_forward():
    closes = WALK.resample("D").ffill()
    waits = np.isnan(closing_fills(closes.to_numpy(), "next"))
    np.testing.assert_array_equal(waits[35:], closes.index.day_of_week[35:] > 4)


@pytest.mark.parametrize("closes", [WALK.round(1) + 0.01 * (np.arange(700) % 3), WALK * 0 + 50])
def test_a_close_that_seldom_repeats_or_never_moved_is_traded(closes):
    assert not np.isnan(closing_fills(closes.to_numpy(), "next")).any()


def test_a_table_of_closes_fills_as_its_columns_do():
    table = pd.DataFrame({"a": carried(WALK, 0.3), "b": WALK, "c": carried(WALK[200:], 0.5, 1)})
    fills = Panel.of(table, Terms()).fills
    np.testing.assert_array_equal(fills, Panel.of(dict(table.items()), Terms()).fills)
    assert np.isnan(fills[300:]).mean(axis=0) == pytest.approx([0.3, 0, 0.5], abs=0.06)


@pytest.mark.parametrize("echo", ["rounded", "a tick away", "a tick away on quiet bars"])
def test_an_open_that_echoes_the_close_fills_at_the_close(echo):
    closes = 100 + (WALK - 100) / 40 if "quiet" in echo else WALK
    ticks = np.random.default_rng(0).choice([-0.01, 0.01], 700)
    if echo == "rounded":
        bars = pd.DataFrame({"open": closes.shift().round(2), "close": closes})
    else:
        bars = pd.DataFrame({"open": closes.shift().round(2) + ticks, "close": closes.round(2)})
    bars["volume"] = np.arange(1.0, 701)
    np.testing.assert_array_equal(fill_prices(bars, "next")[17:], bars["close"][17:])


def test_real_gaps_fill_at_the_open_also_in_cents():
    bars = with_opens(WALK).round(2)
    fresh = (bars["open"] != bars["close"].shift()).to_numpy()
    np.testing.assert_array_equal(fill_prices(bars, "next")[fresh], bars["open"][fresh])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(0, 600), st.sets(st.sampled_from(["open", "volume"])))
def test_no_later_bar_changes_a_fill(seed, cut, columns):
    random = np.random.default_rng(seed)
    closes = carried(WALK, random.choice([0.05, 0.1, 0.6]), seed).round(2)
    gaps = random.normal(0, random.choice([0.01, 0.04, 0.3]), len(closes)).round(2)
    volumes = random.integers(3, size=len(closes)) * (np.arange(len(closes)) // 150 % 2)
    bars = pd.DataFrame({"open": closes.shift() + gaps, "close": closes, "volume": volumes * 1.0})
    bars = bars[["close", *columns]]
    np.testing.assert_array_equal(fill_prices(bars[:cut], "next"), fill_prices(bars, "next")[:cut])


def test_a_move_runs_from_one_fill_to_the_next():
    fills = np.array([[9, 10, NAN, NAN, 13, 15, NAN]]).T
    np.testing.assert_array_equal(Terms(sizing="units").moves(fills)[:, 0], [3, NAN, NAN, 2, NAN])


@pytest.mark.parametrize("cut", [401, 402, 403, 555])
def test_a_window_of_a_panel_learns_nothing_from_the_fill_after_it(cut):

    table = pd.DataFrame({f"S{i}": carried(WALK + i, 0.5, i) for i in range(6)})
    later = table.mul(np.where(np.arange(len(table)) < cut, 1.0, 1.5), axis=0)
    strategy = dq.Strategy().suited_to(table)
    first, second = (strategy.observe(data)[:cut].portfolios for data in (table, later))
    np.testing.assert_array_equal(first.holding, second.holding)
    assert np.isfinite(first.holding).sum() > 0.8 * cut
