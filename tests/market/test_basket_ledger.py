"""Several symbols in one account, and the costs and hours that came with them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dynaq as dq
from support import closes_of, daily, on_both_backends, ragged

FREE = dq.Costs(bps=0)


def weights_held(result, closes):
    units = result.trades.pivot(index="time", columns="symbol", values="units")
    values = units.reindex(closes.index).fillna(0).cumsum() * closes
    return values.div(result.equity, axis=0)[1:]


@pytest.mark.parametrize("sides", [[1], [1, -1]], ids=["long", "neutral"])
def test_twenty_stocks_at_five_percent_each_stay_near_it(sides):
    closes = closes_of(dq.simulate.correlated_walks(1500, 20, fat_tails=False, late_listings=0))
    wanted = 0.05 * np.resize(sides, 20)
    held = weights_held(dq.backtest(closes, closes * 0 + wanted), closes)
    assert (held / wanted - 1).abs().max().max() < 0.4  # a quarter, and the move of two bars
    assert (held.sum(axis=1) - wanted.sum()).abs().max() < 0.15


def test_a_panel_fills_at_opens_where_it_has_them():
    panel = {"A": daily([10, 12, 12]).to_frame().assign(open=[9, 11, 13]), "B": daily([5, 6, 7])}
    targets = pd.DataFrame({"A": daily([1, 1, 1]), "B": 2.0})
    result = dq.backtest(panel, targets, FREE, sizing="units", cash=100)
    assert result.trades[["symbol", "price"]].to_numpy().tolist() == [["A", 11], ["B", 6]]
    assert result.equity.tolist() == [100, 101, 103]
    assert result.by_symbol["share_of_gain"].tolist() == pytest.approx([1 / 3, 2 / 3])
    assert result.exposure["leverage"].tolist() == pytest.approx([0, 24 / 101, 26 / 103])


def test_a_symbol_that_ends_is_sold_at_its_last_price():
    closes = pd.DataFrame({"A": daily([10, 11, np.nan, np.nan]), "B": 10.0})
    result = dq.backtest(
        closes, closes.fillna(0) * 0 + [5, 0], dq.Costs(100), "close", "units", 100
    )
    assert result.trades[["units", "price"]].to_numpy().tolist() == [[5, 10], [-5, 11]]
    assert result.equity.iloc[-1] == pytest.approx(105 - 0.5 - 0.55)


def test_equal_weights_are_those_of_the_listed_symbols():
    closes = pd.DataFrame({"A": daily([10, 11, 11, 11]), "B": daily([np.nan, np.nan, 10, 12])})
    held = dq.backtest(closes, closes.fillna(0) * 0, FREE, "close", cash=100).buy_and_hold
    assert held.equity.tolist() == pytest.approx([100, 110, 110, 121])


@pytest.mark.parametrize(
    "costs",
    [
        dq.Costs(bps={"A": 100, "B": 0}, spread={"A": 0, "B": 0.5}),
        dq.Costs(pd.Series({"B": 0, "A": 100}), spread=pd.Series({"A": 0, "B": 0.5})),
        {"A": dq.Costs(100), "B": dq.Costs(0, spread=0.5)},
    ],
)
def test_costs_may_differ_by_symbol(costs):
    closes = pd.DataFrame({"A": daily([10, 10]), "B": 20.0})
    result = dq.backtest(closes, closes * 0 + 4, costs, "close", "units")
    assert result.trades["cost"].tolist() == pytest.approx([0.4, 1])


def test_each_trade_pays_half_of_its_own_bars_spread():
    bars = daily([100, 100, 100, 100]).to_frame().assign(Spread=[9, 2, np.nan, 6])
    costs = dq.Costs(bps=0, spread="spread", spread_unit=0.1)
    result = dq.backtest(bars, [10, 0, -10, -10], costs, sizing="units")
    assert result.trades["cost"].tolist() == pytest.approx([1, 1, 3])


def test_financing_is_paid_on_borrowed_cash_alone():
    def final(target):
        costs = dq.Costs(bps=0, financing=0.252)
        return dq.backtest(daily([100] * 3), [target] * 3, costs, "close", cash=1000).equity.iloc[
            -1
        ]

    assert final(1) == final(-2) == 1000
    assert final(3) == pytest.approx(3000 - 2000 * 1.001**2)


@pytest.mark.parametrize(
    ("costs", "problem"),
    [
        (dq.Costs(spread="points"), "not in units of price.*spread_unit"),
        (dq.Costs(spread="nowhere"), "no spreads in 'nowhere'"),
        (dq.Costs(spread="crossed"), "2024-01-02 is missing or negative"),
        (dq.Costs(bps={"A": 1}), "no bps for 'B'"),
    ],
)
def test_costs_that_do_not_fit_the_bars_are_refused(costs, problem):
    bars = daily([1.1, 1.2]).to_frame().assign(points=12, crossed=[0.01, -0.01])
    with pytest.raises(ValueError, match=problem):
        dq.backtest({"A": bars, "B": bars}, pd.DataFrame(1.0, bars.index, ["A", "B"]), costs)


def test_the_report_names_the_costs_that_were_not_charged():
    closes = dq.simulate.random_walk(50)["close"]
    assert "Not charged: borrow" in str(dq.backtest(closes, closes * 0 - 1))
    assert "Not charged: financing" in str(dq.backtest(closes, closes * 0 + 2))
    assert "Not charged" not in str(dq.backtest(closes, closes * 0 + 1))
    assert "Not charged" not in str(dq.backtest(closes, closes * 0 - 1, dq.Costs(borrow=0.01)))


@pytest.mark.parametrize("fill", ["next", "close"])
@pytest.mark.parametrize("session", [("09:30", "16:00"), ("22:00", "3:00")])
def test_nothing_is_held_outside_the_session_or_past_an_early_close(fill, session):
    times = pd.date_range("2024-01-01", "2024-01-05", freq="30min", tz="America/New_York")
    times = times[(times.day != 3) | (times.hour < 12)]
    closes = pd.Series(100.0 + np.arange(len(times)), times)
    result = dq.backtest(closes, closes * 0 + 1, FREE, fill, "units", session=session)
    held = result.trades.set_index("time")["units"].reindex(times, fill_value=0).cumsum()
    inside = held.between_time(*session, inclusive="left")
    assert not held.drop(inside.index).any()
    assert held["2024-01-03 11:30"] == 0
    assert inside.mean() > 0.8


def test_yearly_returns_compound_to_the_total():
    closes = pd.Series(
        [100.0, 110, 121, 60.5], pd.to_datetime(["2020-6", "2020-12", "2021-6", "2022-6"])
    )
    years = dq.backtest(closes, [1] * 4, FREE, "close").yearly_returns
    assert years.to_dict() == pytest.approx({2020: 0.1, 2021: 0.1, 2022: -0.5})


@pytest.mark.one_backend("it compares the backends itself")
@given(st.integers(0, 999), st.sampled_from(["next", "close"]), st.sampled_from([0.01, 0.25]))
def test_both_backends_keep_the_same_books(seed, fill, band):
    panel = ragged(dq.simulate.correlated_walks(40, 4, late_listings=0, seed=seed), seed)
    panel = {symbol: bars.assign(gap=bars["high"] - bars["low"]) for symbol, bars in panel.items()}
    closes = closes_of(panel)
    targets = closes.fillna(0) * 0 + np.random.default_rng(seed).choice([-1, 0, 1.5], closes.shape)
    costs = dq.Costs(dict(zip(panel, range(4), strict=True)), 1, 1e-4, 0.03, 0.01, "gap", 0.05)
    ours, twins = on_both_backends(lambda: dq.backtest(panel, targets, costs, fill, band=band))
    assert ours.equity.equals(twins.equity)
    assert ours.trades.equals(twins.trades)
