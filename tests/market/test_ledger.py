import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dynaq as dq
from support import daily, on_both_backends

FREE = dq.Costs(bps=0)


def run(closes, targets, costs=FREE, fill="close", sizing="units", opens=None, cash=1000):
    bars = daily(closes).to_frame()
    if opens is not None:
        bars["open"] = opens
    return dq.backtest(bars, daily(targets), costs, fill, sizing, cash)


def test_a_signal_fills_at_the_next_open():
    result = run([100, 120], [1, 1], fill="next", opens=[99, 110])
    assert result.trades["price"].tolist() == [110]
    assert result.equity.tolist() == [1000, 1010]


@pytest.mark.parametrize("opens", [None, [99, 100], [99, np.nan]])
def test_without_a_fresh_open_a_signal_fills_at_the_next_close(opens):
    assert run([100, 120], [1, 1], fill="next", opens=opens).trades["price"].tolist() == [120]


def test_opens_that_are_stale_but_for_rounding_fill_at_the_close():
    result = run(
        [100, 110, 120, 130], [1, 2, 3, 3], fill="next", opens=[99, 100.00001, 110.00001, 121]
    )
    assert result.trades["price"].tolist() == [100.00001, 120, 121]


def test_costs_can_outweigh_a_gain():
    result = run([100, 100.1], [1, 0], dq.Costs(bps=10))
    assert result.equity.iloc[-1] - 1000 == pytest.approx(0.1 - 0.1 - 0.1001)


def test_returns_compound():
    result = run([100, 110, 99], [1, -1, -1], sizing="fraction")
    assert result.stats["total_return"] == pytest.approx(0.21)


def test_an_exit_pays_and_a_reversal_pays_twice():
    assert run([100, 100], [10, 0], dq.Costs(bps=100)).equity.iloc[-1] == pytest.approx(980)
    assert run([100, 100], [10, -10], dq.Costs(bps=100)).trades["cost"].tolist() == [10, 20]


def test_every_kind_of_cost_is_charged():
    costs = dq.Costs(bps=10, per_order=2, impact=0.01, borrow=0.252, per_unit=0.05)
    entry = 1 + 2 + 1 + 0.5
    result = run([100, 100, 100], [-10, -10, -10], costs)
    np.testing.assert_allclose(result.equity, 1000 - entry - np.array([0, 1, 2]))
    assert costs.of([-10, 0], 100).tolist() == pytest.approx([entry, 0])


def test_a_missing_price_is_carried_forward_and_delays_a_trade():
    held = run([100, np.nan, 90], [1, 1, 1], sizing="fraction")
    assert held.stats["max_drawdown"] == pytest.approx(-0.1)
    assert run([100, np.nan, 90], [0, 1, 1]).trades["price"].tolist() == [90]


def test_negative_prices_need_unit_sizing():
    closes = [18.31, -36.98, 8.91]
    assert run(closes, [1, 1, 1]).equity.diff().tolist()[1:] == pytest.approx([-55.29, 45.89])
    with pytest.raises(ValueError, match=r'2024-01-02.*sizing="units"'):
        run(closes, [1, 1, 1], sizing="fraction")


def test_a_losing_short_is_reset_once_it_drifts_a_quarter():
    # At 110 the exposure is -1100 / 900, and at 115 it is -1150 / 850.
    trades = run([100, 110, 115], [-1] * 3, sizing="fraction").trades
    assert trades["units"].tolist() == pytest.approx([-10, 10 - 850 / 115])
    later = run([100, 100, 115, 116], [-1] * 4, sizing="fraction", fill="next").trades
    assert later["price"].tolist() == [100, 116]


def test_ruin_ends_the_run_and_is_reported():
    result = run([100, 250, 50, 10], [-1, -1, 1, 1], sizing="fraction")
    assert result.equity.tolist() == [1000, -500, -500, -500]
    assert result.ruined_at == result.equity.index[1]
    assert result.returns.tolist() == [-1.5, 0, 0]
    assert "Ruined" in str(result)


def test_equity_that_would_overflow_ends_the_run_and_is_reported(tmp_path):
    result = run([1, 100] * 200, [1, 0] * 200, sizing="fraction")
    assert result.equity[result.outgrown_at] == result.equity.iloc[-1] == pytest.approx(1e251)
    assert result.ruined_at is None
    assert result.returns.mean() == pytest.approx(49.5, rel=0.01)
    assert "outgrew" in str(result)
    result.report(tmp_path / "report.html")


def test_a_symbol_with_no_price_at_all_is_refused():
    closes = pd.DataFrame({"A": daily([np.nan, 11]), "B": np.nan})
    with pytest.raises(ValueError, match="no close of 'B' "):
        dq.backtest(closes, closes.fillna(0) * 0 + 0.5)


def test_several_symbols_share_one_account():
    closes = pd.DataFrame({"A": daily([10, 11, 12]), "B": daily([20, 20, 18]), "C": 1.0})
    targets = pd.DataFrame({"B": daily([0.5, 0.5, 0.5]), "A": daily([0.5, 0, 0])})
    result = dq.backtest(closes, targets, FREE, "close", cash=1000)
    assert result.equity.tolist() == pytest.approx([1000, 1050, 1000])
    assert result.trades["symbol"].tolist() == ["B", "A", "A"]
    assert result.buy_and_hold.equity.iloc[-1] == pytest.approx(500 * 1.2 + 500 * 0.9)


@pytest.mark.parametrize(("band", "bars"), [(0.25, [0, 0, 1]), (0.9, [0, 0])])
def test_a_small_holding_has_its_own_band(band, bars):
    # A's share goes from 10% to 200 / 1100, and B's from 90% to 900 / 1100.
    closes = pd.DataFrame({"A": daily([10, 20, 20]), "B": 10.0})
    trades = dq.backtest(closes, closes * 0 + [0.1, 0.9], FREE, "close", band=band).trades
    assert trades["time"].tolist() == list(closes.index[bars])


def test_break_even_cost_and_late_fills():
    result = run([100, 102, 101], [1, 0, 0], dq.Costs(bps=5))
    assert result.break_even_bps == pytest.approx(1e4 * 2 / 202, rel=1e-3)
    assert result.one_bar_later.trades["price"].tolist() == [102, 101]


@pytest.mark.parametrize("form", [np.array, daily])
def test_a_result_is_not_changed_by_later_writes_to_its_inputs(form):
    closes, targets = daily([100, 110, 121]), form([1.0] * 3)
    result = dq.backtest(closes, targets, FREE, "close")
    closes.iloc[-1], targets[:] = 1.0, 0.0
    assert result.buy_and_hold.stats["total_return"] == pytest.approx(0.21)
    assert result.one_bar_later.stats["total_return"] == pytest.approx(0.1)


def test_more_trades_than_one_log_holds():
    targets = np.arange(40_000) % 2
    result = dq.backtest(dq.simulate.random_walk(40_000), targets, fill="close", sizing="units")
    assert (result.trades["units"] == np.diff(targets)).all()


@pytest.mark.parametrize(
    ("targets", "problem"),
    [([1, np.nan], "2024-01-02 is NaN"), ([1], "one target each"), (daily([1]), "same times")],
)
def test_bad_targets_are_refused(targets, problem):
    with pytest.raises(ValueError, match=problem):
        dq.backtest(daily([1, 2]), targets)


BARS = st.lists(
    st.tuples(st.floats(50, 200), st.floats(50, 200), st.sampled_from([-2, -1, 0, 0.5, 1])),
    min_size=2,
    max_size=30,
)


@given(BARS)
def test_equity_is_cash_plus_holdings(rows):
    _, closes, targets = map(np.array, zip(*rows, strict=True))
    traded = np.diff(targets, prepend=0)
    cash = 1000 - np.cumsum(traded * closes + 0.001 * np.abs(traded) * closes)
    equity = run(closes, targets, dq.Costs(bps=10)).equity
    np.testing.assert_allclose(equity, cash + targets * closes, atol=1e-9)


@given(BARS, st.sampled_from(["next", "close"]), st.sampled_from(["fraction", "units"]))
def test_both_backends_give_the_same_bits(rows, fill, sizing):
    opens, closes, targets = zip(*rows, strict=True)
    costs = dq.Costs(7, 0.3, 0.001, 0.05, 0.02)
    first, second = on_both_backends(lambda: run(closes, targets, costs, fill, sizing, opens))
    assert first.equity.equals(second.equity)
    assert first.trades.equals(second.trades)
