import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dynaq.market.bars import as_bars, as_times, is_panel, split_symbols

pytestmark = pytest.mark.one_backend("reaches no kernel")

DAYS = pd.date_range("2024-01-01", periods=3)
NAN = np.nan


def frame(**columns):
    return pd.DataFrame(columns, index=DAYS)


def test_a_series_is_the_close():
    bars = as_bars(pd.Series([1, 2, 3], DAYS, name="ACME"))
    assert bars.to_dict("list") == {"close": [1, 2, 3]}
    assert bars["close"].dtype == np.float64


def test_names_lose_their_case_and_other_columns_stay():
    data = frame(Note=list("abc"), VOLUME=[7, 8, 9], Close=[1, NAN, 3], Open=[1, 2, 3])
    data.attrs["summary"] = "kept"
    before = data.copy()
    bars = as_bars(data)
    assert list(bars) == ["open", "close", "volume", "Note"]
    np.testing.assert_array_equal(bars["close"], [1, NAN, 3])
    assert bars.attrs == {"summary": "kept"}
    pd.testing.assert_frame_equal(data, before)


def test_clean_bars_are_not_copied():
    data = frame(open=[1.0, 2, 3], close=[2.0, 3, 4], signal=[1, 0, 1])
    bars = as_bars(data)
    assert all(np.shares_memory(bars[name].to_numpy(), data[name].to_numpy()) for name in data)


@pytest.mark.parametrize("swap", [False, True])
def test_two_level_columns(swap):
    one = frame(Close=[1.0, 2, 3], Open=[4.0, 5, 6])

    def stacked(*tickers):
        data = pd.concat(dict.fromkeys(tickers, one), axis=1)
        return data.swaplevel(axis=1) if swap else data

    assert as_bars(stacked("A")).to_dict("list") == {"open": [4, 5, 6], "close": [1, 2, 3]}
    with pytest.raises(ValueError, match=r"several symbols \('A', 'B'\)"):
        as_bars(stacked("A", "B"))


@pytest.mark.parametrize(
    "close",
    [pd.array([1, None, 3], "Int64"), [Decimal(1), None, Decimal(3)], np.float32([1, NAN, 3])],
)
def test_other_number_types(close):
    np.testing.assert_array_equal(as_bars(frame(close=close))["close"], [1, NAN, 3])


def test_an_adjusted_close_scales_the_prices_but_not_the_volume():
    data = frame(Open=[8, 18, 30], High=[12, 22, 44], Close=[10, 20, 40], Volume=[1, 2, 3])
    bars = as_bars(data.assign(**{"Adj Close": [5, 10, 40]}))
    assert bars.to_dict("list") == {
        "open": [4, 9, 30],
        "high": [6, 11, 44],
        "close": [5, 10, 40],
        "volume": [1, 2, 3],
    }


def test_an_empty_adjusted_close_is_passed_over():
    assert as_bars(frame(close=[1, 2, 3], adj_close=NAN)).to_dict("list") == {"close": [1, 2, 3]}


@given(st.integers(0, 2**32 - 1), st.floats(0.05, 0.99))
def test_adjusting_keeps_equal_prices_equal(seed, factor):
    random = np.random.default_rng(seed)
    close = 50 + random.permutation(40) * 0.37
    kind = np.r_[2, random.integers(3, size=39)]
    opens = np.choose(kind, [np.roll(close, 1), close, close + 0.11])
    data = pd.DataFrame(
        {"open": opens, "high": np.maximum(opens, close), "close": close},
        pd.date_range("2024", periods=40),
    )
    bars = as_bars(data.assign(adjclose=(close * factor).round(2)))
    assert (bars["open"] == bars["close"].shift())[kind == 0].all()
    assert (bars["open"] == bars["close"])[kind == 1].all()
    assert (bars["high"] >= bars[["open", "close"]].max(axis=1)).all()


def test_a_stale_open_is_known_across_a_missing_close():
    bars = as_bars(frame(open=[9, NAN, 10], close=[10, NAN, 11], adjclose=[3.33, NAN, 3.67]))
    assert bars["open"].iloc[2] == 3.33


def test_a_zero_open_is_unknown_except_in_a_spread():
    assert np.isnan(as_bars(frame(open=[0, 2, 3], close=[1, 2, 3]))["open"].iloc[0])
    assert as_bars(frame(open=[0, 2, 3], close=[1, -2, 3]))["open"].iloc[0] == 0


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (frame(close=[1, np.inf, 3]), "'close' is infinite at 2024-01-02"),
        (frame(close=["1", "2", "3"]), "must hold numbers"),
        (frame(close=[True, False, True]), "must hold numbers"),
        (frame(price=[1, 2, 3]), "needs a 'close' column, but has 'price'"),
        (frame(close=[1, 2, 3], Close=[1, 2, 3]), "two columns named 'Close'"),
        (pd.Series([1, 2, 3]), "indexed by time, not by integer"),
        (pd.Series([1, 2, 3], DAYS[::-1]), "2024-01-02 follows 2024-01-03"),
        (pd.Series([1, 2, 3], DAYS[[0, 1, 1]]), "2024-01-02 is repeated"),
        (pd.Series([1, 2], pd.DatetimeIndex(["2024", None])), "row 1 is missing"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(ValueError, match=message):
        as_bars(data)


def test_a_path_is_not_bars():
    with pytest.raises(TypeError, match="read_prices"):
        as_bars("prices.csv")


@pytest.mark.parametrize(
    "index", [DAYS.to_period(), pd.Index([datetime.date(2024, 1, day) for day in (1, 2, 3)])]
)
def test_periods_and_dates_are_times(index):
    assert list(as_times(index)) == list(DAYS)
    assert list(as_bars(pd.Series([1, 2, 3], index)).index) == list(DAYS)


def test_prices_that_cannot_be_scaled_are_left_out():
    data = frame(open=[10, 10, 10], high=[11, 11, 11], low=[9, 9, 9])
    assert list(as_bars(data.assign(adj_close=5))) == ["close"]
    assert list(as_bars(data.assign(adj_close=10))) == ["open", "high", "low", "close"]


@pytest.mark.parametrize(
    "names",
    [
        ["Close"],
        ["Adj Close", "AAPL", "MSFT"],
        ["Last", "rsi"],
        ["OPEN", "HIGH", "LOW", "LAST", "VOLUME", "RSI"],
        ["open", "high", "low", "volume"],
        ["open", "high", "low"],
        ["o", "h", "l", "c", "v"],
        ["PX_LAST", "PX_VOLUME"],
        ["AB.Open", "AB.Close"],
        ["Kurs", "Volume"],
    ],
)
def test_price_fields_are_never_symbols(names):
    data = pd.DataFrame(1.0, DAYS, names)
    assert (is_panel(data), split_symbols(data)) == (False, None)


@pytest.mark.parametrize(
    "names",
    [
        ["LOW", "HD"],
        ["low", "hd", "aapl"],
        ["OPEN", "LOW"],
        ["OPEN", "HIGH", "LOW", "AAPL", "MSFT"],
        ["C", "V", "T"],
        ["A_close", "B_close"],
        [7203, 6758],
    ],
)
def test_tickers_are_symbols_and_are_not_copied(names):
    data = pd.DataFrame(1.0, DAYS, names)
    parts = split_symbols(data)
    assert is_panel(data)
    assert list(parts) == names
    assert all(np.shares_memory(parts[name].to_numpy(), data[name].to_numpy()) for name in names)


def test_a_dict_is_a_panel_unless_it_holds_one_symbols_fields():
    bars = frame(close=[1, 2, 3])
    assert split_symbols({"LOW": bars})["LOW"] is bars
    assert split_symbols(bars["close"]) is None
    with pytest.raises(ValueError, match="make a DataFrame"):
        split_symbols({"close": bars["close"], "volume": bars["close"]})


@pytest.mark.parametrize("swap", [False, True])
def test_two_level_columns_of_several_tickers_are_a_panel(swap):
    one = frame(Close=[1.0, 2, 3], Low=[0.5, 1, 2])
    data = pd.concat({"LOW": one, "HD": one * 2}, axis=1)
    parts = split_symbols(data.swaplevel(axis=1) if swap else data)
    assert list(parts) == ["LOW", "HD"]
    pd.testing.assert_frame_equal(parts["HD"], one * 2)
    assert split_symbols(pd.concat({"LOW": one}, axis=1)) is None


def test_a_long_table_is_sent_to_read_panel():
    long = pd.concat(dict.fromkeys("AB", frame(close=[1, 2, 3])), names=["symbol", "date"])
    for data in (long, long.reset_index(), long.reset_index("symbol")):
        assert split_symbols(data) is None
        with pytest.raises(ValueError, match="read_panel"):
            as_bars(data)


def test_last_is_the_close_only_where_there_is_no_other():
    assert list(as_bars(frame(Last=[1, 2, 3], Volume=9))) == ["close", "volume"]
    assert as_bars(frame(Last=[1, 2, 3], Close=5))["close"].tolist() == [5, 5, 5]


def test_a_polars_frame_is_bars_or_a_panel():
    polars = pytest.importorskip("polars")
    bars = as_bars(polars.DataFrame({"close": [1, 2, 3], "day": list(DAYS.date)}))
    assert bars["close"].to_dict() == dict(zip(DAYS, [1, 2, 3], strict=True))
    wide = polars.DataFrame({"day": list(DAYS.date), "A": [1, 2, 3], "B": [4, 5, 6]})
    assert list(split_symbols(wide)) == ["A", "B"]
