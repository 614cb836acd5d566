"""Reading a price file, beside a bare `pandas.read_csv` that parses the dates."""

import numpy as np
import pandas as pd
import pytest

from dynaq.market.prices import read_panel, read_prices


@pytest.mark.parametrize(
    ("n_bars", "date_format", "target"),
    [(10_000, None, None), (1_000_000, None, 0.5), (200_000, "%d/%m/%Y %H:%M", 0.5)],
    ids=["small", "large", "day_first"],
)
def test_read_prices(race, tmp_path, n_bars, date_format, target):
    random = np.random.default_rng(0)
    close = 100 * np.exp(random.normal(0, 3e-4, n_bars).cumsum())
    prices = {"open": close * 1.0004, "high": close * 1.001, "low": close * 0.999, "close": close}
    bars = pd.DataFrame(prices, pd.date_range("2020-01-01", periods=n_bars, freq="min"))
    bars = bars.round(2).assign(volume=random.integers(1, 10_000, n_bars))
    path = tmp_path / "bars.csv"
    bars.to_csv(path, index_label="time", date_format=date_format)

    def bare():
        return pd.read_csv(path, index_col=0, parse_dates=True, date_format=date_format)

    pd.testing.assert_frame_equal(
        read_prices(path), bare(), check_dtype=False, check_index_type=False
    )
    race(lambda: read_prices(path), bare, beside="pandas.read_csv", target=target, rounds=5)


@pytest.mark.parametrize("layout", ["long", "wide"])
def test_read_panel(race, tmp_path, layout):
    """500 symbols of 6,500 bars. The peer also ends with each symbol's bars."""
    steps = np.random.default_rng(0).normal(0, 0.01, (6_500, 500))
    days = pd.bdate_range("2000", periods=6_500, name="time")
    symbols = pd.Index([f"S{n}" for n in range(500)], name="symbol")
    closes = pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), days, symbols).round(4)
    path = tmp_path / "panel.csv"
    (closes if layout == "wide" else closes.unstack().rename("close")).to_csv(path)

    def bare():
        table = pd.read_csv(path, index_col="time", parse_dates=True)
        if layout == "wide":
            return {symbol: column.dropna().to_frame("close") for symbol, column in table.items()}
        return {symbol: rows[["close"]] for symbol, rows in table.groupby("symbol", sort=False)}

    pd.testing.assert_frame_equal(read_panel(path)["S7"], bare()["S7"], check_index_type=False)
    race(lambda: read_panel(path), bare, beside="pandas, unchecked", target=0.5, rounds=3)
