"""Numbers and times, as they are written around the world."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dynaq.market.prices import PriceWarning, read_prices

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.one_backend("reaches no kernel")]


def as_text(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows(rows)
    return io.StringIO(text.getvalue())


def closes_of(cells, delimiter=","):
    days = pd.date_range("2024-01-01", periods=len(cells)).strftime("%Y-%m-%d")
    rows = [("Date", "Close"), *zip(days, cells, strict=True)]
    return list(read_prices(as_text(rows, delimiter))["close"])


def times_of(cells, **options):
    return read_prices(
        as_text([("Date", "Close"), *((cell, 5) for cell in cells)]), **options
    ).index


@pytest.mark.parametrize(
    "cell",
    [
        "1234.5",
        " 1,234.50 ",
        "$1,234.5",
        "1.234,5",
        "1 234,5 €",
        "1\N{NARROW NO-BREAK SPACE}234,5",
        "R$ 1.234,50",
        "CHF 1'234.50",
        "+1.2345E3",
        "1,2345K",
        "0.0012345M",
    ],
)
def test_numbers(cell):
    assert closes_of([cell]) == [1234.5]


def test_indian_grouping():
    assert closes_of(["12,34,567.5"]) == [1234567.5]


@pytest.mark.parametrize(
    "cell", ["-$2.5", "$-2.5", "(2.5)", "$(2.50)", "2.5-", "\N{MINUS SIGN}2,5"]
)
def test_negative_numbers(cell):
    with pytest.warns(PriceWarning, match="negative"):
        assert closes_of([cell]) == [-2.5]


@pytest.mark.parametrize("cell", ["", " ", "null", ".", "N/A", "#N/A", "NaN", "-", "ND"])
@pytest.mark.parametrize("sign", ["", "$"])
def test_a_missing_close_drops_that_bar_alone(cell, sign):
    assert closes_of([f"{sign}100", cell, f"{sign}90"]) == [100, 90]


def test_the_decimal_mark_is_learned_from_the_whole_column():
    assert closes_of(["1,234", "1,240.5"], ";") == [1234, 1240.5]
    assert closes_of(["1,234", "1,24"]) == [1.234, 1.24]
    assert closes_of(["1.234"] * 300 + ["1.240,5"], ";")[::300] == [1234, 1240.5]
    assert closes_of(["998", "1,002"]) == [998, 1002]


def test_a_comma_that_could_be_either_is_reported():
    with pytest.warns(PriceWarning, match=r"'1,234' in 'Close' was read as 1\.234"):
        assert closes_of(["1,234", "1,240"], ";") == [1.234, 1.24]


def test_a_number_in_the_other_style_is_not_misread():
    with pytest.raises(ValueError, match="line 4 has '12,5'"):
        closes_of(["12.25", "12.75", "12,5"])


def test_floats_that_pandas_wrote_come_back_exactly():
    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 500))
    written = pd.Series(closes, pd.date_range("2024", periods=500)).to_csv()
    assert list(read_prices(io.StringIO(written))["close"]) == list(closes)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *(
            (cell, "2024-01-31")
            for cell in [
                "2024/1/31",
                "20240131",
                "31.01.2024",
                "31/1/24",
                "1-31-2024",
                "31-Jan-24",
                "31JAN2024",
                "Jan. 31, 2024",
                "Wednesday, January 31, 2024",
                "2024年1月31日",
                "2024. 1. 31.",
                "45322",
                " 2024-01-31 ",
            ]
        ),
        *(
            (cell, "2024-01-31 13:30")
            for cell in [
                "2024-01-31T13:30",
                "1/31/2024 1:30 PM",
                "1/31/2024 1:30:00pm",
                "31.01.2024 13:30:00.000",
                "202401311330",
                "20240131133000",
                "20240131  13:30:00",
                "45322.5625",
                "2024-01-31 13:30 EST",
                "20240131 13:30:00 US/Eastern",
                "Wed Jan 31 13:30:00 2024",
            ]
        ),
        *(
            (cell, "2024-01-31 13:30Z")
            for cell in [
                "1706707800",
                "1706707800000",
                "1706707800000000",
                "1706707800000000000",
                "1.7067078e9",
                "2024-01-31T13:30:00.000Z",
                "2024-01-31 13:30:00 UTC",
                "Wed, 31 Jan 2024 13:30:00 GMT",
            ]
        ),
        ("31.01.2024 13:30:00.000 GMT+0100", "2024-01-31 13:30+01:00"),
        ("2024-01-31 13:30:00 -0330", "2024-01-31 13:30-03:30"),
        ("1/31/62", "1962-01-31"),
        ("2024-02", "2024-02-01"),
        ("202402", "2024-02-01"),
        ("Feb 2024", "2024-02-01"),
        ("1999", "1999-01-01"),
    ],
)
def test_times(cell, expected):
    assert times_of([cell])[0].isoformat() == pd.Timestamp(expected).isoformat()


def test_milliseconds_on_both_sides_of_1970():
    days = pd.date_range("1965", "2020", freq="YS", tz="UTC").as_unit("ms")
    assert list(times_of(days.view(np.int64))) == list(days)


def test_formats_may_change_within_a_column():
    cells = ["1/2/2024", "1/2/2024 1:00", "2024-01-03 02-PM", "1/13/2024 0:00:30"]
    expected = ["2024-01-02 00:00", "2024-01-02 01:00", "2024-01-03 14:00", "2024-01-13 00:00:30"]
    assert list(times_of(cells)) == [pd.Timestamp(time) for time in expected]


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_one_late_date_settles_day_and_month(form):
    times = pd.date_range("2024-03-01", "2024-03-12", freq="10min")
    times = times.insert(1_001, pd.Timestamp("2024-03-13"))
    assert list(times_of(times.strftime(form))) == sorted(times)


def test_dotted_dates_are_day_first():
    times = times_of([f"0{day}.01.2017 22:00:00.000" for day in (1, 2, 3, 4)])
    assert list(times.strftime("%b %d")) == ["Jan 01", "Jan 02", "Jan 03", "Jan 04"]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_monthly_bars_settle_day_and_month(form):
    months = pd.date_range("2022", periods=15, freq="MS")
    assert list(times_of(months.strftime(form))) == list(months)


def test_dates_that_could_be_either_are_asked_about():
    cells = ["01/02/2024", "01/03/2024"]
    with pytest.raises(ValueError, match=r"'01/02/2024'.*dayfirst"):
        times_of(cells)
    assert list(times_of(cells, dayfirst=True).month) == [2, 3]
    assert list(times_of(cells, dayfirst=False).month) == [1, 1]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024"], {}, "line 4 has '01/15/2024'"),
        (["01/02/2024", "01/15/2024"], {"dayfirst": True}, "line 3 has '01/15/2024'"),
        (["24-01-15", "24-01-16", "24-01-17"], {}, "may start with the year"),
        (["2024-02-30", "2024-03-01"], {}, "line 2 has '2024-02-30'"),
        (["2024-01-30", "", "2024-02-01"], {}, "line 3 has nothing"),
        (["2024-01-30", "today", "2024-02-01"], {}, "line 3 has"),
        (["20240130", "20241301", "20240201"], {}, "line 3 has '20241301'"),
        (["1706707800", "17", "1706707920"], {}, "line 3 has '17'"),
        (["1", "2", "3"], {}, "line 2 has '1'"),
    ],
)
def test_times_that_cannot_be_trusted(cells, options, message):
    with pytest.raises(ValueError, match=message):
        times_of(cells, **options)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/London", "America/Santiago"])
def test_daily_bars_keep_their_written_dates(zone):
    days = pd.date_range("2023-01-02", periods=50, freq="7D")
    assert list(times_of(days.tz_localize(zone)).tz_localize(None)) == list(days)


@pytest.mark.parametrize(
    ("zone", "day", "expected"),
    [
        ("America/New_York", "2023-11-04", "America/New_York"),
        ("America/Halifax", "2023-11-04", "UTC"),
    ],
)
def test_offsets_across_a_daylight_saving_change(zone, day, expected):
    hours = pd.date_range(day, periods=48, freq="h", tz=zone)
    times = times_of(hours)
    assert list(times) == list(hours)
    assert str(times.tz) == expected


DATE_FORMS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y%m%d", "%b %d, %Y", "%d-%b-%Y"]
NAMES = [
    ("Date", "Open", "Close", "Volume"),
    ("<DATE>", "<OPEN>", "<CLOSE>", "<VOL>"),
    ("timestamp ", "open_price", "Last", "Vol."),
]


@settings(max_examples=120)
@given(st.data())
def test_one_series_in_random_dialects(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    random = np.random.default_rng(data.draw(st.integers(0, 2**16)))
    clock = pick(None, "%H:%M", "%H:%M:%S", "%I:%M %p")
    times = pd.date_range("2023-12-05", periods=30, freq="11h" if clock else "D")
    closes = (pick(3, 990, 45_000) * np.exp(random.normal(0, 0.02, 30))).round(2)
    truth = pd.DataFrame(
        {"open": (closes * 1.013).round(2), "close": closes, "volume": closes // 0.01}, times
    )
    group, mark = pick(("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), ("'", "."))
    money = pick("{}", "${}", "{} €")

    def number(value, digits):
        return f"{value:,.{digits}f}".translate({ord(","): group, ord("."): mark})

    names = pick(*NAMES)
    columns = {
        names[1]: [money.format(number(value, 2)) for value in truth["open"]],
        names[2]: [money.format(number(value, 2)) for value in truth["close"]],
        names[3]: [number(value, 0) for value in truth["volume"]],
    }
    date = pick(*DATE_FORMS, "epoch")
    if date == "epoch":
        columns[names[0]] = times.as_unit(pick("s", "ms", "us")).view(np.int64)
    elif clock and pick(False, True):
        columns |= {names[0]: times.strftime(date), "Time": times.strftime(clock)}
    else:
        columns[names[0]] = times.strftime(f"{date} {clock}" if clock else date)
    gap = data.draw(st.integers(0, 29))
    columns[names[2]][gap] = pick("", "null", ".", "N/A")
    header = data.draw(st.permutations(list(columns)))
    rows = list(zip(*(columns[name] for name in header), strict=True))[:: pick(1, -1)]
    titles = pick([], [["Price history, ACME"], []], [["From", "2023-12-05"]])
    text = as_text(
        [*titles, header, *rows, *pick([], [[], ["Source: a vendor"]])],
        pick(",", ";", "\t"),
        quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
        lineterminator=pick("\n", "\r\n"),
    )
    bars, truth = read_prices(text), truth.drop(times[gap])
    assert list(bars.index.tz_localize(None)) == list(truth.index)
    assert bars.to_dict("list") == truth.to_dict("list")
