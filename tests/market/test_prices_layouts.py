"""The same two bars, in the layouts of many vendors. The numbers are made up."""

import bz2
import gzip
import io
import lzma
import os
import zipfile

import numpy as np
import pandas as pd
import pytest

from dynaq.market.prices import read_closes, read_prices

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.one_backend("reaches no kernel")]

DAYS = ["2024-01-30", "2024-01-31"]
MINUTES = ["2024-01-30 09:30", "2024-01-30 09:31"]
OHLCV = {
    "open": [10, 11.5],
    "high": [12, 13],
    "low": [9, 10.5],
    "close": [11.25, 12.5],
    "volume": [1500, 2000],
}
FIRST, SECOND = "10,12,9,11.25,1500", "11.5,13,10.5,12.5,2000"
HEADER = "Date,Open,High,Low,Close,Volume"
ROWS = f"2024-01-30,{FIRST}\n2024-01-31,{SECOND}\n"
PLAIN = f"{HEADER}\n{ROWS}"

DAILY = {
    "plain": PLAIN,
    "byte order mark": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old Mac lines": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "spaces": PLAIN.replace(",", "  "),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "trailing delimiter": PLAIN.replace("\n", ",\n"),
    "trailing delimiter below the header": f"{HEADER}\n" + ROWS.replace("\n", ",\n"),
    "titles": f"Prices, daily; ACME\nExported,2024-02-01\nRows,2\n\n{PLAIN}",
    "empty rows": f"\n{HEADER}\n\n2024-01-30,{FIRST}\n,,,,,\n  \n2024-01-31,{SECOND}\n\n",
    "units row": f"{HEADER}\n,USD,USD,USD,USD,shares\n{ROWS}",
    "footer": PLAIN + '"Downloaded as of 02-01-2024 10:00am CST"\n"High: 13","Low: 9",a,b,c\n',
    "joined files": f"{HEADER}\n2024-01-30,{FIRST}\n{PLAIN}",
    "newest first": f"{HEADER}\n2024-01-31,{SECOND}\n2024-01-30,{FIRST}\n",
    "unnamed index": f",Open,High,Low,Close,Volume\n{ROWS}",
    "R row names": f'"Open","High","Low","Close","Volume"\n{ROWS}',
    "row numbers": f",{HEADER}\n0,2024-01-30,{FIRST}\n1,2024-01-31,{SECOND}\n",
    "no header": ROWS,
    "yfinance": f"Price,Open,High,Low,Close,Volume\nTicker,A,A,A,A,A\nDate,,,,,\n{ROWS}",
    "Alpha Vantage": f"date,1. open,2. high,3. low,4. close,5. volume\n{ROWS}",
    "Bloomberg": f"Security,ACME US\n\nDates,PX_OPEN,PX_HIGH,PX_LOW,PX_LAST,PX_VOLUME\n{ROWS}",
    "quantmod": f"Index,AB.Open,AB.High,AB.Low,AB.Close,AB.Volume\n{ROWS}",
    "units in names": f"Day,Open (USD),High (USD),Low (USD),Closing Price [USD],Vol.\n{ROWS}",
    "letters": f"t,o,h,l,c,v\n{ROWS}",
    "Nasdaq": "Date, Close/Last, Volume, Open, High, Low\n"
    "01/31/2024, $12.50, 2000, $11.5, $13, $10.5\n01/30/2024, $11.25, 1500, $10, $12, $9\n",
    "Investing.com": '"Date","Price","Open","High","Low","Vol.","Change %"\n'
    '"Jan 31, 2024","12.5","11.5","13","10.5","0.002M","11.1%"\n'
    '"Jan 30, 2024","11.25","10","12","9","1.5K","-0.2%"\n',
    "NSE": "Date ,OPEN ,HIGH ,LOW ,close ,VOLUME ,PREV. CLOSE ,ltp ,series\n"
    f"30-Jan-2024,{FIRST},7,8,EQ\n31-JAN-2024,{SECOND},7,8,EQ\n",
    "Stooq": "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>\n"
    f"A.US,D,20240130,000000,{FIRST}\nA.US,D,20240131,000000,{SECOND}\n",
}
INTRADAY = {
    "MetaTrader 4": f"2024.01.30,09:30,{FIRST}\n2024.01.30,09:31,{SECOND}\n",
    "MetaTrader 5": "<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<TICKVOL>,<VOL>\n"
    f"2024.01.30,09:30:00,{FIRST},0\n2024.01.30,09:31:00,{SECOND},0\n".replace(",", "\t"),
    "NinjaTrader": f"20240130 093000,{FIRST}\n20240130 093100,{SECOND}\n".replace(",", ";"),
    "whole-number clock": "Date,Time,Open,High,Low,Close,Vol\n"
    f"01/30/2024,930,{FIRST}\n01/30/2024,931,{SECOND}\n",
    "date beside timestamp": "date,timestamp,open,high,low,close,volume\n"
    f"2024-01-30,{MINUTES[0]},{FIRST}\n2024-01-30,{MINUTES[1]},{SECOND}\n",
    "Binance": f"1706607000000,{FIRST},1706607059999,5,6,7,8,0\n"
    f"1706607060000,{SECOND},1706607119999,5,6,7,8,0\n",
    "close time first": "close_time,open_time,open,high,low,close,volume\n"
    f"1706607059999,1706607000000,{FIRST}\n1706607119999,1706607060000,{SECOND}\n",
    "CryptoDataDownload": "https://example.com\n"
    "unix,symbol,open,high,low,close,Volume BTC,Volume USD\n"
    f"1706607060000,B/U,{SECOND},1\n1706607000.0,B/U,{FIRST},1\n",
}


def assert_bars(bars, times=DAYS):
    assert list(bars.index.tz_localize(None)) == list(pd.DatetimeIndex(times))
    assert bars[list(OHLCV)].to_dict("list") == OHLCV
    assert (bars.dtypes == np.float64).all()


def read(text, **options):
    return read_prices(io.StringIO(text), **options)


@pytest.mark.parametrize("layout", DAILY)
def test_daily_layouts(layout):
    assert_bars(read(DAILY[layout]))


@pytest.mark.parametrize("layout", INTRADAY)
def test_intraday_layouts(layout):
    assert_bars(read(INTRADAY[layout]), MINUTES)


@pytest.mark.parametrize(
    "header",
    [
        "Date,Prev Close,Close",
        "Date,Last,Close",
        "Date,Close,Adj Close**",
        "Date,Close,Close (adj)",
        "Date,Price,Last",
        "Date,close_time,DEXUSAL",
    ],
)
def test_the_best_name_is_the_close(header):
    assert list(read(f"{header}\n2024-01-30,1,2\n2024-01-31,3,2.5\n")["close"]) == [2, 2.5]


def test_other_number_columns_are_kept():
    bars = read(
        "date,close,close_time,RSI,Change %,note,empty\n"
        "2024-01-30,2,1706607059,NaN,1.5%,up,\n2024-01-31,2.5,1706693459,55,-2%,down,\n"
    )
    expected = {"close": [2, 2.5], "RSI": [np.nan, 55], "Change %": [0.015, -0.02]}
    pd.testing.assert_frame_equal(bars, pd.DataFrame(expected, bars.index))


FOREIGN = f"Fecha,Apertura,Máximo,Mínimo,Último,Vol.\n{ROWS}"


def test_foreign_names_are_asked_for_and_then_read():
    with pytest.raises(ValueError, match=r"'Apertura', 'Máximo'.*columns=.*--columns"):
        read(FOREIGN)
    names = {"open": "apertura", "high": "Maximo", "low": 3, "close": "Último"}
    assert_bars(read(FOREIGN, columns=names))


@pytest.mark.parametrize(
    "rows",
    [
        ("9,12,10,11.25,1500", "10.5,13,11.5,12.5,2000"),  # low, high, open, close
        ("11.25,12,9,10,1500", "12.5,13,10.5,11.5,2000"),  # close, high, low, open
        ("10,12,9,11.25,9,1500", "11.5,13,10.5,12.5,10,2000"),  # with an adjusted close
        ("11.25,1500", "12.5,2000"),
    ],
)
def test_headerless_columns_in_another_order_are_asked_for(rows):
    text = f"2024-01-30,{rows[0]}\n2024-01-31,{rows[1]}\n"
    with pytest.raises(ValueError, match=r"no header.*'0: 2024-01-30.*--columns time=0,close="):
        read(text)
    assert read(text, columns={"close": "1"})["close"].iloc[0] == float(rows[0].split(",")[0])


def test_a_named_close_wins_over_the_adjusted_one():
    text = "Date,Open,Close,Adj Close\n2024-01-30,8,10,5\n"
    assert read(text).to_dict("list") == {"open": [4], "close": [5]}
    assert read(text, columns={"close": "Adj Close"}).equals(read(text))
    assert read(text, columns={"close": "Close"}).to_dict("list") == {"open": [8], "close": [10]}


SEVERAL = {
    "wide": "Date,NA,LOW,\n2024-01-30,1.5,N/A,\n2024-01-31,2,7,\n",
    "long": "symbol,date,price\nNA,2024-01-30,1.5\nLOW,2024-01-31,7\nNA,2024-01-31,2\n",
    "merged cells": "Ticker,Date,Close\nNA,2024-01-30,1.5\n,2024-01-31,2\nLOW,2024-01-31,7\n",
    "fields first": "Price,Close,Close,Open,Open\nTicker,NA,LOW,NA,LOW\nDate,,,,\n"
    "2024-01-30,1.5,,3,\n2024-01-31,2,7,4,8\n",
    "symbols first": ",NA,,LOW,\nDate,Open,Close,Open,Close\n"
    "2024-01-30,3,1.5,,\n2024-01-31,4,2,8,7\n",
    "joined names": "Date,Close_NA,Close_LOW\n2024-01-30,1.5,\n2024-01-31,2,7\n",
}


@pytest.mark.parametrize("layout", SEVERAL)
def test_several_symbols(layout):
    text = SEVERAL[layout]
    assert list(read(text, symbol="NA")["close"]) == [1.5, 2]
    assert list(read(text, symbol="low")["close"]) == [7]
    closes = read_closes(io.StringIO(text))
    assert list(closes) == ["NA", "LOW"]
    np.testing.assert_array_equal(closes, [[1.5, np.nan], [2, 7]])
    with pytest.raises(ValueError, match=r"'NA', 'LOW'.*--symbol"):
        read(text)
    with pytest.raises(ValueError, match=r"no symbol 'X'.*'NA', 'LOW'"):
        read(text, symbol="X")


def test_tickers_that_look_like_fields_or_numbers():
    assert list(read_closes(io.StringIO("Date,C,H,T,V\n2024-01-30,1,2,3,4\n"))) == list("CHTV")
    assert list(read_closes(io.StringIO("Date,7203,6758\n2024-01-30,1,2\n"))) == ["7203", "6758"]
    long = "code,date,close\n0700,2024-01-30,1\n0005,2024-01-30,2\n"
    assert list(read(long, symbol="0005")["close"]) == [2]


def test_a_lone_series_goes_by_the_name_of_its_file(tmp_path):
    path = tmp_path / "BRK.B.csv"
    path.write_text(PLAIN)
    assert read_closes(path).to_dict("list") == {"BRK.B": OHLCV["close"]}
    assert_bars(read_prices(path, symbol="BRK-B"))
    with pytest.raises(ValueError, match="does not name 'MSFT'"):
        read_prices(path, symbol="MSFT")


def test_foreign_fields_are_not_taken_for_symbols():
    with pytest.raises(ValueError, match="cannot tell which column is the close"):
        read_closes(io.StringIO(FOREIGN))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed(tmp_path, suffix, module):
    path = tmp_path / f"prices.csv.{suffix}"
    path.write_bytes(module.compress(PLAIN.encode()))
    assert_bars(read_prices(path))
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ValueError, match="not a whole"):
        read_prices(path)


def test_zip(tmp_path):
    path = tmp_path / "prices.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/prices.csv", PLAIN)
        archive.writestr("__MACOSX/a/._prices.csv", "\0")
    assert_bars(read_prices(path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("more.csv", PLAIN)
    with pytest.raises(ValueError, match="holds 2 files"):
        read_prices(path)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs pipes with names")  # noqa: PTH112
def test_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, PLAIN.encode())
    os.close(writer)
    assert_bars(read_prices(f"/dev/fd/{reader}"))
    os.close(reader)


@pytest.fixture
def frame():
    return pd.DataFrame(OHLCV, pd.DatetimeIndex(DAYS, name="Date")).rename(columns=str.title)


def test_frames(frame):
    assert_bars(read_prices(frame))
    assert_bars(read_prices(frame.reset_index().astype(str)))
    assert_bars(read_prices(frame.to_period("D")))
    assert_bars(read_prices(frame.convert_dtypes()))
    both = {"A": frame * 2, "B": frame}
    assert_bars(read_prices(pd.concat(both, names=["Ticker"]), symbol="B"))
    assert_bars(read_prices(pd.concat(both), symbol="B", columns={"symbol": 0}))
    assert_bars(read_prices(pd.concat(both, axis=1), symbol="B"))
    assert_bars(read_prices(pd.concat(both, axis=1).swaplevel(axis=1).reset_index(), symbol="B"))
    assert list(read_prices(frame["Open"])["close"]) == OHLCV["open"]


def test_the_bars_can_be_written_to_and_share_nothing(frame):
    for bars in (read_prices(frame), read(PLAIN)):
        bars.iloc[0] = 1.0
        assert list(bars["close"]) == [1, 12.5]
    assert list(frame["Close"]) == OHLCV["close"]


def test_parquet(tmp_path, frame):
    pytest.importorskip("pyarrow")
    frame.tz_localize("Asia/Tokyo").to_parquet(tmp_path / "prices.parquet")
    assert_bars(read_prices(tmp_path / "prices.parquet"))


def test_excel(tmp_path, frame):
    pytest.importorskip("openpyxl")
    path = tmp_path / "prices.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Contents": ["Daily prices"]}).to_excel(book, sheet_name="Cover")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
    assert_bars(read_prices(path))
    pd.concat({"A": frame * 2, "B": frame}, axis=1).swaplevel(axis=1).sort_index(axis=1).to_excel(
        path
    )
    assert_bars(read_prices(path, symbol="B"))
    times = pd.DatetimeIndex(MINUTES)
    frame.assign(Date=times.date, Time=times.time).to_excel(path, index=False)
    assert_bars(read_prices(path), MINUTES)
    frame.assign(Close=[11.25, "halted"]).to_excel(path, startrow=2)
    with pytest.raises(ValueError, match="line 5 has 'halted'"):
        read_prices(path)
