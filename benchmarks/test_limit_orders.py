"""Limit orders on a million quotes, beside the time that pandas takes to read them."""

import numpy as np
import pandas as pd
import pytest

import dynaq as dq

N_QUOTES, N_SECONDS = 1_000_000, 5 * 23_400  # a busy stock's week


@pytest.fixture(scope="module")
def quotes_file(tmp_path_factory):
    random = np.random.default_rng(0)
    times = pd.to_datetime(np.sort(random.integers(N_SECONDS * 1000, size=N_QUOTES)), unit="ms")
    sizes = random.integers(1, 50, (2, N_QUOTES)) * 100
    leaning = np.append(0, (sizes[0] - sizes[1])[:-1]) / 50_000
    bids = 10_000 + random.normal(leaning, 0.22).round().cumsum()
    asks = bids + random.integers(1, 4, N_QUOTES)
    quotes = {"bid": bids / 100, "bid_size": sizes[0], "ask": asks / 100, "ask_size": sizes[1]}
    path = tmp_path_factory.mktemp("quotes") / "quotes.csv"
    pd.DataFrame(quotes, times.rename("time")).to_csv(path)
    return path


@pytest.mark.parametrize(("shares", "seconds"), [(100, 60), (1000, 300)])
def test_fit_and_replay_limit_orders(race, quotes_file, shares, seconds):
    quotes, task = dq.read_quotes(quotes_file), dq.LimitOrders(shares, seconds)
    trades = pd.DataFrame({"price": quotes["bid"], "size": 300})[::6]
    trades = pd.concat([trades, trades.assign(price=quotes["ask"][::6])]).sort_index(kind="stable")
    race(
        lambda: task.replay(quotes, trades),
        lambda: pd.read_csv(quotes_file),
        beside="pandas.read_csv",
        target=0.5,
        rounds=3,
    )


def test_read_quotes(race, quotes_file):
    race(
        lambda: dq.read_quotes(quotes_file),
        lambda: pd.read_csv(quotes_file, index_col="time", parse_dates=True),
        beside="pandas.read_csv, with times",
        rounds=3,
    )
