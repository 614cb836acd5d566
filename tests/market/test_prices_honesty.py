"""What the reader reports, and what it refuses."""

import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from dynaq.cli.prices import Columns, DayFirst, Symbol, load_bars, parse_columns
from dynaq.market.prices import PriceWarning, read_closes, read_prices, sources

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.one_backend("reaches no kernel")]


def read(text, **options):
    return read_prices(io.StringIO(text), **options)


@pytest.fixture
def stock():
    close = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 300).cumsum())
    days = pd.bdate_range("2023-01-02", periods=300, name="Date")
    return pd.DataFrame({"Open": close * 1.002, "Close": close, "Volume": 1e6}, days)


def test_the_summary(tmp_path):
    path = tmp_path / "acme.csv"
    path.write_text(
        "Date,Close,Adj Close\n2024-01-29,2,1\n2024-01-30,2,1\n2024-01-30,2,1\n\n"
        "2024-01-31,null,null\n2024-02-01,2,1\nSource: a vendor\n"
    )
    assert read_prices(path).attrs["summary"] == (
        "Read acme.csv: 3 bars of 'Adj Close', 2024-01-29 to 2024-02-01, 1 day apart, "
        "3 rows dropped (1 without a close, 1 without a time, 1 repeated)"
    )


@pytest.mark.parametrize(
    ("step", "words"),
    [("15min", "15 minutes"), ("W", "1 week"), ("ME", "1 month"), ("QE", "3 months")],
)
def test_the_spacing(step, words):
    closes = pd.Series(1.0, pd.date_range("2020", periods=20, freq=step))
    assert f", {words} apart" in read_prices(closes).attrs["summary"]


@pytest.mark.parametrize("row", [0, 5, 280, 299])
@pytest.mark.parametrize("word", ["halted", "#DIV/0!", "inf", "about 12"])
def test_a_stray_word_is_an_error_with_its_line(stock, row, word):
    stock["Close"] = stock["Close"].astype(object).mask(np.arange(300) == row, word)
    with pytest.raises(ValueError, match=f"line {row + 4} has '{word}' in 'Close'"):
        read("A title\n\n" + stock.to_csv())


def test_a_stray_word_in_the_open_is_reported_and_keeps_the_bar():
    with pytest.warns(PriceWarning, match="line 3 has 'x' in 'Open'"):
        bars = read("Date,Open,Close\n2024-01-29,0,2\n2024-01-30,x,2\n2024-01-31,1,2\n")
    np.testing.assert_array_equal(bars["open"], [np.nan, np.nan, 1])


def test_a_stray_word_in_a_feature_is_reported():
    with pytest.warns(PriceWarning, match="line 3 has 'x' in 'carry'"):
        read("Date,Close,carry\n2024-01-29,2,1\n2024-01-30,2,x\n2024-01-31,2,1\n")


@pytest.mark.parametrize("row", [0, 5, 280])
def test_a_row_with_a_cell_too_many_is_an_error(stock, row):
    lines = stock.to_csv().splitlines()
    lines[row + 1] = lines[row + 1].replace(",", ",1,", 1)
    with pytest.raises(ValueError, match=f"line {row + 2} has 5 cells"):
        read("\n".join(lines))


def test_a_row_of_totals_is_left_out_aloud():
    with pytest.warns(PriceWarning, match="line 4 has 'Total'"):
        assert list(read("Date,Close\n2024-01-30,2\n2024-01-31,2\nTotal,4\n")["close"]) == [2, 2]


def test_conflicting_duplicates():
    rows = "Date,Close,Volume\n2024-01-30,2,7\n2024-01-31,2,7\n"
    with pytest.raises(ValueError, match=r"line 2 and line 4 are duplicates at 2024-01-30.*2\.5"):
        read(rows + "2024-01-30,2.5,7\n")
    with pytest.warns(PriceWarning, match="differ in 'Volume'"):
        assert list(read(rows + "2024-01-30,2,8\n")["volume"]) == [7, 7]


@pytest.mark.parametrize("ratio", [2, 5, 1 / 10, 1.5])
def test_a_split_is_reported_with_its_date(stock, ratio):
    stock.loc[:"2023-03-28", ["Open", "Close"]] *= (
        ratio * stock["Close"].pct_change().add(1)["2023-03-29"]
    )
    for reader in (read_prices, read_closes):
        with pytest.warns(PriceWarning, match="split on 2023-03-29"):
            reader(stock)


def test_a_crash_on_huge_volume_is_no_split(stock):
    stock.loc[:"2023-03-28", ["Open", "Close"]] *= 2
    stock.loc["2023-03-29", "Volume"] *= 20
    assert len(read_prices(stock)) == 300


def test_100x_jumps_are_reported_with_their_dates(stock):
    stock.loc["2023-05-09":"2023-05-19", ["Open", "Close"]] /= 100
    with pytest.warns(PriceWarning, match=r"100x.*2023-05-09.*2023-05-22"):
        read_prices(stock)


def test_a_spread_gets_one_warning_and_keeps_its_prices(stock):
    spread = (stock["Close"].diff().dropna() * 3).round(1)
    with pytest.warns(PriceWarning, match='sizing="units"') as caught:
        assert list(read_prices(spread)["close"]) == list(spread)
    assert len(caught) == 1


def test_stale_opens_are_reported_with_their_share(stock):
    stock["Open"] = stock["Open"].mask(np.arange(300) <= 179, stock["Close"].shift())
    with pytest.warns(PriceWarning, match="60% of opens"):
        read_prices(stock)
    round_the_clock = stock.set_axis(pd.date_range("2023", periods=300, freq="h"))
    assert "60% of opens" in read_prices(round_the_clock).attrs["summary"]


def test_swapped_high_and_low_are_reported(stock):
    with pytest.warns(PriceWarning, match="outside the high and low in 300 bars"):
        read_prices(stock.assign(High=stock["Close"] * 0.95, Low=stock["Close"] * 1.05))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"\n \n,,\n", "is empty"),
        ("a.csv", b"Date,Close\n", "no rows with a time and a price"),
        ("a.csv", b"Date,Close,RSI\n2024-01-30,null,5\n", "no prices"),
        ("a.csv", b"Date,Volume\n2024-01-30,5\n", "which column is the close"),
        ("a.csv", b"Date,Close,Close\n2024-01-30,5,6\n", "which column is the close"),
        ("a.csv", b"Open,Close\n1,2\n", "which column is the time"),
        ("a.csv", b'Date,Close\n2024-01-30,1\n2024-01-31,"2\n', "not a whole CSV"),
        ("a.csv", b"Exceeded the daily hits limit", "'Exceeded the daily hits limit'"),
        ("a.csv", b"\n<!DOCTYPE html><html>404</html>", "web page"),
        ("a.csv", b'{"Note": "slow down", "at": "2024-01-30", "code": 429}', "JSON"),
        ("a.csv", bytes(range(256)), "not text"),
        ("a.csv", "Date,Close".encode("utf-16"), "no rows with a time and a price"),
        ("a.csv", b"x" * 2_000_000, "not a whole CSV"),
        ("a.csv", b"a," * 30_000, "limit of 20,000 columns"),
        ("a.csv.gz", b"Date,Close", "not a whole"),
        ("a.zip", b"Date,Close", "not a whole"),
        ("a.xlsx", b"Date,Close", "not a whole Excel"),
        ("a.parquet", b"Date,Close", "not a whole Parquet"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_files_without_prices_get_one_line(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"^{name}: .*{message}") as caught:
        read_prices(tmp_path / name)
    assert "\n" not in str(caught.value)


def test_size_limits(tmp_path, monkeypatch, stock):
    content = stock.to_csv().encode()
    (tmp_path / "a.csv").write_bytes(content)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(content))
    for limit, value in (("MAX_BYTES", len(content) - 1), ("MAX_CELLS", 1_199)):
        monkeypatch.setattr(sources, limit, value)
        for path in tmp_path.iterdir():
            with pytest.raises(ValueError, match="past the limit"):
                read_prices(path)
        monkeypatch.setattr(sources, limit, value + 1)
        assert [len(read_prices(path)) for path in tmp_path.iterdir()] == [300, 300]


def test_a_url_is_never_opened(tmp_path):
    (tmp_path / "a.csv").write_text("Date,Close\n2024-01-30,1\n")
    with pytest.raises(ValueError, match="local files only"):
        read_prices((tmp_path / "a.csv").as_uri())


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"columns": {"close": "Last"}}, ValueError, "no column 'Last'.*'Date', 'Open'"),
        ({"columns": {"Close": "Date", "time": "Date"}}, ValueError, "two roles"),
        ({"columns": {"Fecha": "time"}}, ValueError, "'fecha' is not a role"),
        ({"columns": ["Date", "Close"]}, TypeError, "columns must be like"),
        ({"dayfirst": "yes"}, TypeError, "dayfirst must be"),
    ],
)
def test_bad_arguments(stock, options, error, message):
    with pytest.raises(error, match=message):
        read_prices(stock, **options)


def test_the_options_of_a_command(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(
        "Valor;Fecha;Último, EUR;Otro\nA;01/02/2024;1,5;7\nB;01/02/2024;2,5;7\n", "utf-8"
    )
    app = typer.Typer()

    @app.command()
    def show(symbol: Symbol = None, columns: Columns = None, dayfirst: DayFirst = None):
        print(load_bars(path, symbol, columns, dayfirst)["close"].item())

    options = ["--symbol", "B", "--columns", "close=Último, EUR, symbol=Valor"]
    for order, day in (("--dayfirst", "2024-02-01"), ("--monthfirst", "2024-01-02")):
        output = CliRunner().invoke(app, [*options, order]).output
        assert set(output.splitlines()) == {
            f"Read a.csv: 1 bar of B 'Último, EUR', {day} to {day}, no rows dropped",
            "2.5",
        }
    with pytest.raises(ValueError, match="--columns takes pairs"):
        parse_columns("Fecha")


def test_the_options_load_without_pandas():
    code = "import sys, dynaq.cli.prices; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_line_numbers_count_the_lines_inside_a_cell():
    with pytest.raises(ValueError, match="line 4 has 'x'"):
        read('Date,Note,Close\n2024-01-29,"two\nlines",1\n2024-01-30,,x\n')


def test_a_download_that_broke_off_is_reported(stock):
    text = stock.to_csv()
    with pytest.warns(PriceWarning, match="line 301 ends at its close"):
        read(text[: text.rindex(",") - 3])


@pytest.mark.parametrize("with_range", [False, True])
def test_an_impossible_open_is_never_traded_at(stock, with_range):
    if with_range:
        stock = stock.assign(High=stock["Open"], Low=stock["Close"])
    stock.loc["2023-03-01", "Open"] /= 100
    with pytest.warns(PriceWarning, match="open is far.*2023-03-01"):
        opens = read(stock.to_csv())["open"]
    assert list(opens.index[opens.isna()]) == [pd.Timestamp("2023-03-01")]


def test_prices_that_are_named_are_not_scaled_again_or_mixed_with_others():
    text = "Date,Open,Close,Adj. Open,Adj. Close,Index\n2024-01-30,200,202,100,101,220\n"
    adjusted = read(text, columns={"close": "Adj. Close", "open": "Adj. Open"})
    assert adjusted[["open", "close"]].to_numpy().tolist() == [[100, 101]]
    assert "open" not in read(text, columns={"close": "Index"})


@pytest.mark.parametrize("other", ["Adj", "Close %", "Close (prev)", "Open (Interest)"])
def test_a_name_that_only_resembles_a_price_is_none(other):
    bars = read(f"Date,Last,{other}\n2024-01-30,100,90\n")
    assert (bars["close"].item(), "open" in bars) == (100, False)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Date,Close\n1/30/2024,1\n1/31/2024,1\n01-02-2024,1\n02-02-2024,1\n", "several styles"),
        ("Date,Close\n040115,1\n040116,1\n", "line 2 has '040115'"),
        ("Date,Close\n2024-01-15 10:00 a.m.,100.1\n", "cannot be read as a time"),
    ],
)
def test_doubtful_dates_are_refused(text, problem):
    with pytest.raises(ValueError, match=problem):
        read(text)


def test_a_point_that_may_group_thousands_is_doubted():
    with pytest.warns(PriceWarning, match="point in 40.052"):
        read("Datum;Close\n15.01.2024;40.052\n16.01.2024;40.100\n")


def test_metastock_times_and_british_septembers_are_read():
    stamps = read("<TICKER>,<DTYYYYMMDD>,<TIME>,<CLOSE>\nA,20240115,200000,5\n").index
    assert list(stamps) == [pd.Timestamp("2024-01-15 20:00")]
    assert list(read("Date,Close\n30 Aug 2024,5\n02 Sept 2024,5\n").index.month) == [8, 9]


def test_a_files_name_stands_for_a_symbol_only_as_a_whole_word(stock, tmp_path):
    stock.to_csv(path := tmp_path / "btc_usd_1d.csv")
    assert len(read_prices(path, "BTC/USD")) == 300
    with pytest.raises(ValueError, match="does not name 'T'"):
        read_prices(path, "T")
