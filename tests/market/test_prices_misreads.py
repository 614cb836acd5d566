"""Short dates, live rows, encodings, clocks and ticks. The numbers are made up."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dynaq.market.bars import as_bars
from dynaq.market.prices import PriceWarning, read_panel, read_prices

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.one_backend("reaches no kernel")]


def read(text, **options):
    return read_prices(io.StringIO(text), **options)


def dated(cells):
    return "Date,Close\n" + "".join(f"{cell},{100 + n / 8}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize("form", ["%y%m%d", "%d%m%y", "%m%d%y"])
@pytest.mark.parametrize("start", ["1999-12-01", "2005-01-03", "2020-10-01"])
@pytest.mark.parametrize("step", [1, -1])
def test_six_digit_days(form, start, step):
    days = pd.bdate_range(start, periods=60)
    assert list(read(dated(days.strftime(form)[::step])).index) == list(days)


@pytest.mark.parametrize(
    ("form", "start", "count"),
    [("%y%m%d", "2018", 36), ("%Y%m", "1926", 36), ("%Y%m", "2010", 13), ("%Y%m", "1871", 24)],
)
def test_six_digit_months(form, start, count):
    months = pd.date_range(start, periods=count, freq="MS")
    assert list(read(dated(months.strftime(form))).index) == list(months)


@pytest.mark.parametrize("cells", [[180101], range(180108, 180113), range(201001, 201007)])
def test_a_few_days_are_never_taken_for_months_nor_months_for_days(cells):
    with pytest.raises(ValueError, match="two-digit years"):
        read(dated(cells))


def test_six_digits_that_have_two_readings_are_asked_about():
    text = dated(f"18{month:02}01" for month in range(1, 13))
    with pytest.raises(ValueError, match=r"'180101'.*two-digit years"):
        read(text)
    assert read(text, dayfirst=True).index[0] == pd.Timestamp("2001-01-18")
    assert read(text, dayfirst=False).index[0] == pd.Timestamp("2018-01-01")


@pytest.mark.parametrize(
    ("step", "live", "volume"),
    [
        ("B", "2024-01-05 20:41", 100),
        ("W-MON", "2024-02-01 20:41", 130),
        ("W-MON", "2024-02-02", 130),
        ("MS", "2024-05-17 20:41", 130),
    ],
)
def test_a_live_row_is_merged_into_its_periods_bar(step, live, volume):
    times = pd.date_range("2024-01-01", periods=5, freq=step)
    rows = [f"{time},10,12,9,11,100\n" for time in times] + [f"{live},11.5,13,10,12.5,30\n"]
    with pytest.warns(PriceWarning, match=f"{times[-1].date()} is given twice"):
        bars = read("Date,Open,High,Low,Close,Volume\n" + "".join(rows))
    assert list(bars.index) == list(times)
    assert bars.iloc[-1].tolist() == [10, 13, 9, 12.5, volume]
    assert f"1 live row, merged into {times[-1].date()}" in bars.attrs["summary"]


@pytest.mark.parametrize(
    ("first", "step", "last"),
    [
        ("2024-01-01 16:00", "D", "2024-01-06 11:00"),
        ("2024-01-05", "W-FRI", "2024-02-07"),
        ("2024-01-31", "ME", "2024-06-12"),
        ("2024-01-01", "h", "2024-01-01 04:20"),
    ],
)
def test_a_last_row_that_starts_a_new_period_stays(first, step, last):
    assert len(read(dated([*pd.date_range(first, periods=5, freq=step), last]))) == 6


@pytest.mark.parametrize(
    ("encoding", "time", "close"),
    [
        ("utf-16", "Fecha", "Último"),
        ("utf-16-le", "Fecha", "Último"),
        ("cp1252", "Fecha", "Último"),
        ("shift_jis", "データ日付", "終値"),
        ("gbk", "日期", "收盘价"),
    ],
)
def test_encodings_are_inferred_and_named(encoding, time, close):
    text = dated(pd.date_range("2024", periods=20).date).replace("Date,Close", f"{time},{close}")
    bars = read_prices(io.BytesIO(text.encode(encoding)), columns={"time": time, "close": close})
    assert bars["close"].iloc[-1] == 102.375
    assert bars.attrs["summary"].startswith("Read the table as ")


@pytest.mark.parametrize("cell", ["£12.5", "₹12.5", "¥12.5", "12,5\N{NO-BREAK SPACE}€"])
@pytest.mark.parametrize("count", [1, 3, 400])
def test_utf_8_is_never_taken_for_another_encoding(cell, count):
    rows = "".join(f"{day};{cell}\n" for day in pd.date_range("2024", periods=count).date)
    assert set(read_prices(io.BytesIO(f"Date;Close\n{rows}".encode()))["close"]) == {12.5}


def test_an_encoding_that_was_inferred_wrongly_is_named_and_can_be_overruled():
    def russian(**options):
        content = "Дата,Цена\n2024-01-30,5\n".encode("cp1251")
        return read_prices(io.BytesIO(content), columns={"close": "Цена"}, **options)

    with pytest.raises(ValueError, match=r"It was read as \w+ text.*--encoding"):
        russian()
    assert russian(encoding="cp1251")["close"].item() == 5
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(ValueError, match=f"cannot be read as {wrong} text"):
            russian(encoding=wrong)


def test_identifiers_beside_a_ticker_are_not_symbols():
    text = "ID,Ticker,Day,DlyPrc\n11111,ZZ,2024-01-30,5.5\n11111,ZZ,2024-01-31,6\n"
    for call in (read_prices, read_panel):
        with pytest.raises(ValueError, match="which column is the close"):
            call(io.StringIO(text))
    assert read(text, symbol="ZZ", columns={"close": "DlyPrc"})["close"].tolist() == [5.5, 6]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("20240131 09:30:00 America/New_York", "2024-01-31 09:30"),
        ("2024-01-31 09:30 America/Argentina/Buenos_Aires", "2024-01-31 09:30"),
        ("1/31/2024 9:30 AM America/Chicago", "2024-01-31 09:30"),
        ("20240131 093003660", "2024-01-31 09:30:03.660"),
    ],
)
def test_zone_names_and_milliseconds(cell, expected):
    assert list(read(dated([cell])).index) == [pd.Timestamp(expected)]


@pytest.mark.parametrize("gap", [",", " "])
def test_one_name_over_a_date_and_a_clock(gap):
    bars = read("Date,Open,Close\n2024-01-30,09:01:00,5,6\n".replace(",", gap))
    assert bars.to_dict("index") == {pd.Timestamp("2024-01-30 09:01"): {"open": 5, "close": 6}}


@pytest.mark.parametrize("step", ["h", "15min", "7min"])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("zone", "eve"),
    [("America/New_York", "2023-11-04 22:00"), ("Europe/Berlin", "2023-10-28 23:00")],
)
def test_local_times_that_repeat_in_autumn(zone, eve, step, order):
    times = pd.date_range(eve, periods=60, freq=step, tz=zone)
    closes = pd.Series(100 + np.arange(60) / 8, times)
    with pytest.warns(PriceWarning, match=f"clocks go back in {zone}"):
        bars = read(closes.tz_localize(None)[::order].to_csv())
    assert bars["close"].to_dict() == closes.to_dict()


def test_the_repeated_hour_of_a_named_zone_and_of_several_symbols():
    times = pd.date_range("2023-11-05", periods=5, freq="h", tz="America/Chicago")
    rows = [f"{t:%Y%m%d %H:%M} America/Chicago,{name},5\n" for t in times for name in "AB"]
    panel = read_panel(io.StringIO("time,symbol,close\n" + "".join(rows)))
    assert [list(bars.index) for bars in panel.values()] == [list(times)] * 2


def test_overlapping_downloads_across_autumn_are_only_repeats():
    rows = [f"{time},5\n" for time in pd.date_range("2023-11-05", periods=4, freq="h")]
    bars = read("time,close\n" + "".join(sorted(rows * 2)))
    assert (len(bars), bars.index.tz) == (4, None)


TRADES = [("30:05", 10, 1), ("30:05", 12, 2), ("30:05", 12, 2), ("30:50", 9, 4), ("33:00", 11, 8)]


@pytest.mark.parametrize("order", [1, -1])
def test_trades_are_named_as_such_and_make_bars(order):
    rows = [f"2024-01-30 09:{clock},{price},{size}\n" for clock, price, size in TRADES[::order]]
    text = "time,price,size\n" + "".join(rows)
    with pytest.raises(ValueError, match=r"trades or ticks.*--every 1min"):
        read(text)
    bars = read(text, every="1min")
    assert list(bars.index.strftime("%H:%M:%S")) == ["09:30:00", "09:33:00"]
    assert list(bars) == ["open", "high", "low", "close", "volume"]
    assert bars.to_numpy().tolist() == [[10, 12, 9, 9, 9], [11, 11, 11, 11, 8]]


@given(
    st.integers(0, 2**16),
    st.sampled_from([("15m", "15min"), ("1h", "h"), ("1d", "D"), ("1w", "W-MON"), ("1mo", "MS")]),
    st.sampled_from([None, "America/New_York", "Asia/Kolkata"]),
)
def test_coarser_bars_are_those_of_pandas(seed, lengths, zone):
    random = np.random.default_rng(seed)
    times = pd.date_range("2023-10-30", periods=3_000, freq="5min", tz=zone)
    close = 100 + random.normal(0, 0.05, 3_000).cumsum()
    fine = pd.DataFrame(
        {"open": close + 0.01, "high": close + 0.1, "low": close - 0.1, "close": close}, times
    ).assign(volume=random.integers(1, 99, 3_000), carry=random.normal(size=3_000))
    fine = fine[random.random(3_000) < 0.3]
    how = dict(zip(fine, ["first", "max", "min", "last", "sum", "last"], strict=True))
    expected = fine.resample(lengths[1], closed="left", label="left").agg(how).dropna()
    assert read_prices(fine, every=lengths[0]).to_dict() == expected.to_dict()


@pytest.mark.parametrize("every", ["1M", "0min", "5", "fortnight", 60])
def test_unclear_bar_lengths_are_refused(every):
    with pytest.raises(ValueError, match="must be like 30s"):
        read(dated(["2024-01-30"]), every=every)


def test_a_negative_adjusted_close_names_its_column_and_the_cure():
    text = "Date,High,Low,Close,Adj Close\n2024-01-30,11,9,10,-0.5\n2024-01-31,11,9,10,10\n"
    message = r"'Adj Close' is negative on 2024-01-30.*columns=\{'close': 'Close'\}"
    with pytest.raises(ValueError, match=message):
        read(text)
    with pytest.raises(ValueError, match=message):
        as_bars(pd.read_csv(io.StringIO(text), index_col=0, parse_dates=True))
    assert read(text, columns={"close": "Close"})["close"].tolist() == [10, 10]


def test_the_hint_for_foreign_names_covers_every_price_and_a_lost_open_is_reported():
    text = "Fecha,Apertura,Máx,Mín,Último,Vol.\n2024-01-30,10,12,9,11,500\n"
    with pytest.raises(ValueError, match="close=NAME,open=NAME,high=NAME,low=NAME,volume=NAME"):
        read(text)
    with pytest.warns(PriceWarning, match="no column was read as the open, though 'Apertura'"):
        read(text, columns={"close": "Último"})


def test_feather_files_and_polars_frames(tmp_path):
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"date": ["2024-01-30", "2024-01-31"], "close": [5, 6]})
    frame.write_ipc(tmp_path / "A.feather")
    expected = {pd.Timestamp("2024-01-30"): 5, pd.Timestamp("2024-01-31"): 6}
    for bars in (read_prices(frame), read_panel(tmp_path)["A"], read_panel({"B": frame})["B"]):
        assert bars["close"].to_dict() == expected
