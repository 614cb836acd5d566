"""Reading quotes and trades. The numbers are made up."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest

import dynaq as dq

pytestmark = pytest.mark.one_backend("it reaches no kernel")

HEADER = "time,bid,bid_size,ask,ask_size\n"
ROWS = [
    "2024-03-14 09:30:00.125,10.01,300,10.03,1200\n",
    "2024-03-14 09:30:00.125,10.02,100,10.03,1200\n",
    "2024-03-14 09:30:02.500,10.02,100,10.04,500\n",
]
VALUES = [[10.01, 10.03, 300, 1200], [10.02, 10.03, 100, 1200], [10.02, 10.04, 100, 500]]
TIMES = pd.to_datetime([row[:23] for row in ROWS])
BODY = "".join(ROWS)

LOBSTER = [
    ("34200.000000001,1,11,100,500100,1", "500300,200,500100,100"),
    ("34201.5,4,12,200,500300,-1", "9999999999,0,500100,100"),
    ("34202,1,13,300,500400,-1", "500400,300,500100,100"),
    ("34203,5,0,40,500250,1", "500400,300,500100,100"),
    ("34204,7,0,0,-1,-1", "500400,300,500100,100"),
    ("34500,7,0,0,0,-1", "500400,300,500100,100"),
    ("34501,1,14,100,500200,1", "500400,300,500200,100"),
    ("34800,6,-1,9000,500300,-1", "500400,300,500200,100"),
    ("34800.5,7,0,0,1,-1", "500400,300,500200,100"),
    ("34801,3,14,100,500200,1", "500400,300,-9999999999,0"),
]


@pytest.fixture
def lobster(tmp_path):
    paths = [
        tmp_path / f"XYZ_2024-03-14_34200000_57600000_{part}_1.csv"
        for part in ("message", "orderbook")
    ]
    for path, lines in zip(paths, zip(*LOBSTER, strict=True), strict=True):
        path.write_text("\n".join(lines) + "\n")
    return paths


@pytest.mark.parametrize(
    "text",
    [
        HEADER + BODY,
        HEADER + "".join(ROWS[::-1]),
        "Quotes for XYZ\n\n" + HEADER + ROWS[0] + "\n" + HEADER + ROWS[1] + ROWS[2] + ",,,,\n",
        "TIMESTAMP,BID,BIDSIZ,OFR,OFRSIZ\n" + BODY,
        "ts_event,bid_px_00,bid_sz_00,ask_px_00,ask_sz_00\n" + BODY,
        "Date,Time,Best Bid Price,Best Bid Qty,Best Ask Price,Best Ask Qty\n"
        + BODY.replace(" ", ","),
        (HEADER + BODY).replace(",", ";").replace("10.", "10,"),
    ],
    ids=["plain", "newest first", "untidy", "TAQ", "levels", "date and clock", "semicolons"],
)
def test_quotes_keep_repeated_times_in_their_order(text):
    quotes = dq.read_quotes(StringIO(text))
    assert list(quotes) == ["bid", "ask", "bid_size", "ask_size"]
    assert quotes.to_numpy().tolist() == VALUES
    assert list(quotes.index) == list(TIMES)
    assert dq.read_quotes(quotes).equals(quotes)


def test_columns_may_be_named_or_counted():
    columns = {"bid": 1, "bid_size": 2, "ask": 3, "ask_size": 4}
    assert dq.read_quotes(StringIO(BODY), columns=columns).to_numpy().tolist() == VALUES
    trades = dq.read_trades(StringIO("t,a,b,c,qty\n" + BODY), columns={"price": "c"})
    assert trades.to_numpy().tolist() == [[10.03, 1200], [10.03, 1200], [10.04, 500]]


def test_one_symbol_is_picked_from_several():
    text = "symbol," + HEADER + "".join(map("{},{}".format, "ABA", ROWS))
    assert dq.read_quotes(StringIO(text), "A").to_numpy().tolist() == VALUES[::2]
    with pytest.raises(ValueError, match="several symbols"):
        dq.read_quotes(StringIO(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + BODY + ROWS[0], "out of order: line 5"),
        (HEADER.replace("ask,", "other,") + BODY, "which column is the ask;"),
        (BODY, "no header"),
        (HEADER + BODY.replace("10.04", "1O.04"), "line 4 has '1O.04' in 'ask'"),
        (HEADER + BODY.replace("09:30:02", "09:61:02"), "line 4 .* cannot be read as a time"),
    ],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        dq.read_quotes(StringIO(text))


def test_lobster_has_no_quotes_in_a_halt_or_at_dummy_prices(lobster):
    quotes, nan = dq.read_quotes(lobster[0]), np.nan
    np.testing.assert_array_equal(quotes["bid"], [*[50.01] * 4, *[nan] * 4, 50.02, nan])
    np.testing.assert_array_equal(
        quotes["ask"], [50.03, nan, 50.04, 50.04, *[nan] * 4, 50.04, 50.04]
    )
    assert quotes.iloc[0, 2:].tolist() == [100, 200]
    assert quotes.index[0] == pd.Timestamp("2024-03-14 09:30:00.000000001")
    for source in (lobster[1], lobster, lobster[::-1]):
        assert dq.read_quotes(source).equals(quotes)


def test_lobster_trades_are_shown_and_hidden_executions(lobster):
    assert dq.read_trades(lobster[1]).to_numpy().tolist() == [[50.03, 200], [50.025, 40]]


def test_lobster_files_must_match(lobster):
    lobster[1].write_text("500300,200,500100,100\n" * 9)
    with pytest.raises(ValueError, match="messages have 10 and the order book 9"):
        dq.read_quotes(lobster[0])
