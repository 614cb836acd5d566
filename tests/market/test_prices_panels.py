"""Many symbols, from long and wide files, folders and tables. The numbers are made up."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from dynaq.cli import prices
from dynaq.market.prices import PriceWarning, read_closes, read_panel

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.one_backend("reaches no kernel")]


def closes(panel):
    return {symbol: bars["close"].tolist() for symbol, bars in panel.items()}


def one_symbol(*values):
    return "Date,Close\n" + "".join(f"2024-01-{10 + n},{value}\n" for n, value in enumerate(values))


@pytest.mark.parametrize(
    "symbols", [["CAD10", "3M"], ["7203.T", "0700"], ["1E5", "NA"], ["US10", "USD5"], ["1", "2"]]
)
def test_symbols_that_look_like_numbers(symbols):
    rows = [f"2024-01-30,{symbol},{n + 1},0.{n + 1}\n" for n, symbol in enumerate(symbols)]
    panel = read_panel(io.StringIO("date,symbol,close,carry\n" + "".join(rows)))
    assert {symbol: bars.to_dict("list") for symbol, bars in panel.items()} == {
        symbols[0]: {"close": [1], "carry": [0.1]},
        symbols[1]: {"close": [2], "carry": [0.2]},
    }


def test_a_symbol_column_under_any_name_is_found_by_its_repeated_times():
    rows = [f"2024-01-{day},{name},{day}\n" for day in (30, 31) for name in ("3M", "CAD10")]
    panel = read_panel(io.StringIO("date,market,settle\n" + "".join(rows)))
    assert closes(panel) == {"3M": [30, 31], "CAD10": [30, 31]}


def test_a_column_called_stock_may_hold_prices():
    text = "date,stock,bond\n2024-01-30,1.5,7\n2024-01-31,2,8\n"
    assert closes(read_panel(io.StringIO(text))) == {"stock": [1.5, 2], "bond": [7, 8]}


@given(st.integers(0, 2**16), st.sampled_from(["wide", "long", "shuffled", "nested", "stacked"]))
def test_every_layout_gives_each_symbol_its_own_bars(seed, layout):
    random = np.random.default_rng(seed)
    days = pd.bdate_range("2024-01-01", periods=30, name="date")
    truth = {
        symbol: pd.DataFrame({"close": random.uniform(100, 110, 30)}, days)[random.random(30) < 0.7]
        for symbol in ("LOW", "3M", "C", "OPEN", "HD")
    }
    long = pd.concat(truth, names=["ticker"]).reset_index()
    source = {
        "wide": pd.concat({s: bars["close"] for s, bars in truth.items()}, axis=1, sort=True),
        "long": long,
        "shuffled": long.sample(frac=1, random_state=seed),
        "nested": pd.concat(truth, axis=1, sort=True),
        "stacked": pd.concat(truth),
    }[layout]
    for panel in (read_panel(source), read_panel(io.StringIO(source.to_csv()))):
        assert type(panel) is dict
        assert panel.keys() == truth.keys()
        for symbol, bars in truth.items():
            assert panel[symbol]["close"].to_dict() == bars["close"].to_dict()
            assert list(panel[symbol]) == ["close"]


def test_a_folder(tmp_path):
    (tmp_path / "B.csv").write_text(one_symbol(10, 11))
    (tmp_path / "A.US.txt").write_text(one_symbol(5))
    (tmp_path / "old").mkdir()
    for name in ("README.txt", ".DS_Store", "~$B.xlsx", "notes.md", "report.html", "old/C.csv"):
        (tmp_path / name).write_text("no prices here")
    assert closes(read_panel(tmp_path)) == {"A.US": [5], "B": [10, 11]}
    assert closes(read_panel(tmp_path / "*.csv")) == {"B": [10, 11]}
    assert closes(read_panel({"mine": tmp_path / "B.csv"})) == {"mine": [10, 11]}
    (tmp_path / "C.json").write_text('{"close": 1}')
    with pytest.warns(PriceWarning, match="'C.json' is left out: C.json: it is JSON"):
        assert list(read_panel(tmp_path)) == ["A.US", "B"]
    with pytest.raises(ValueError, match=r"C\.json: it is JSON"):
        read_panel([tmp_path / "B.csv", tmp_path / "C.json"])
    with pytest.raises(FileNotFoundError):
        read_panel([tmp_path / "B.csv", tmp_path / "D.csv"])
    with pytest.raises(ValueError, match="local files only"):
        read_panel((tmp_path / "B.csv").as_uri())
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="holds no price files"):
        read_panel(tmp_path / "empty")


@pytest.mark.parametrize(
    "text",
    [
        "date,symbol,close\n2024-01-30,A,1\n2024-01-30,B,halted\n",
        "date,symbol,close\n2024-01-30,A,1\n2024-01-30,B,\n",
        "date,A,B,C\n2024-01-30,1,,2\n",
        "date,A,B,C\n2024-01-30,1,#N/A Invalid Security,2\n",
        "Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,\n2024-01-30,1,,1,\n",
    ],
)
def test_a_symbol_that_cannot_be_read_is_left_out_by_name(text):
    with pytest.warns(PriceWarning, match="'B' is left out"):
        panel = read_panel(io.StringIO(text))
    assert closes(panel)["A"] == [1]
    assert "B" not in panel


def test_nothing_readable_is_an_error_as_is_any_bad_close_for_read_closes():
    text = "date,symbol,close\n2024-01-30,A,{}\n2024-01-30,B,halted\n"
    with pytest.raises(ValueError, match="line 2 has 'x'"):
        read_panel(io.StringIO(text.format("x")))
    with pytest.raises(ValueError, match="line 3 has 'halted'"):
        read_closes(io.StringIO(text.format(1)))


def test_warnings_are_few_yet_name_each_kind_and_all_that_is_left_out():
    rows = [f"2024-01-30,N{n},-1\n2024-01-30,X{n},x\n" for n in range(100)]
    text = "date,symbol,close\n" + "".join(rows) + "2024-01-30,P,1\n2024-01-31,P,100\n"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len(read_panel(io.StringIO(text))) == 101
    said = "\n".join(str(warning.message) for warning in caught)
    assert len(caught) <= 6
    assert "P: the close jumps 100x" in said
    assert "99 more" in said
    assert all(f"'X{n}'" in said for n in range(100))


def test_a_symbol_in_several_files_is_joined_only_if_they_agree(tmp_path):
    header = "date,symbol,close\n"
    (tmp_path / "1.csv").write_text(header + "2024-01-30,A,11\n2024-01-31,A,12\n")
    (tmp_path / "2.csv").write_text(header + "2024-01-29,A,10\n2024-01-30,A,11\n")
    assert closes(read_panel(tmp_path)) == {"A": [10, 11, 12]}
    (tmp_path / "2.csv").write_text(header + "2024-01-30,A,50\n")
    with pytest.warns(PriceWarning, match="A: several files hold it"):
        assert list(closes(read_panel(tmp_path)).values()) == [[11, 12], [50]]


@pytest.mark.parametrize("kept", [["o", "h", "l", "c"], ["c", "v"]])
@pytest.mark.parametrize("step", [1, -1])
def test_one_symbols_foreign_columns_are_no_panel(kept, step):
    random = np.random.default_rng(0)
    close = 100 + random.normal(0, 1, 40).cumsum()
    open_ = np.append(100, close[:-1]) + random.normal(0, 0.3, 40)
    high, low = np.maximum(open_, close) + 0.1, np.minimum(open_, close) - 0.1
    fields = {"o": open_, "h": high, "l": low, "c": close, "v": random.integers(1e3, 1e5, 40)}
    table = pd.DataFrame(fields, pd.bdate_range("2024", periods=40))[kept].add_prefix("kurs")
    with pytest.raises(ValueError, match="cannot tell which column is the close"):
        read_panel(table[::step])


def test_a_command_gets_bars_or_a_panel(tmp_path):
    (tmp_path / "A.csv").write_text(one_symbol(10, 11))
    (tmp_path / "B.csv").write_text(one_symbol(5, 6, 7))
    app = typer.Typer()

    @app.command()
    @prices.with_reading_options
    def show(files: prices.Files, symbol: prices.Symbol = None, **reading):
        market = prices.load_market(files, symbol, **reading)
        print(closes(market) if isinstance(market, dict) else market["close"].tolist())

    def run(*arguments):
        done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        return done.stdout.strip(), done.stderr.strip()

    assert run(tmp_path) == (
        "{'A': [10.0, 11.0], 'B': [5.0, 6.0, 7.0]}",
        "Read 2 files: 5 bars of 2 symbols ('A', 'B'), 2024-01-10 to 2024-01-12, 1 day apart, "
        "no rows dropped",
    )
    assert run(tmp_path, "--symbol", "b")[0] == run(tmp_path / "B.csv")[0] == "[5.0, 6.0, 7.0]"
    assert run(tmp_path / "B.csv", "--every", "1w", "--encoding", "ascii")[0] == "[7.0]"
