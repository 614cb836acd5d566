import numpy as np
import pandas as pd
import pytest

import dynaq as dq
from dynaq.tasks.unit_root import CRITICAL, dickey_fuller
from dynaq.tasks.windows import Windows
from support import daily

pytestmark = pytest.mark.one_backend("these are statistical, and long")


def minutes(**columns):
    return pd.DataFrame(columns, pd.date_range("2024", periods=len(columns["close"]), freq="min"))


def test_an_order_in_an_idle_minute_gets_the_next_traded_price():
    bars = minutes(close=[1.0] + [10.0, 10.0, 13.0] * 12, volume=[1] + [5, 0, 6] * 12)
    assert Windows.cut(bars, 3).moves.tolist() == [[3, 0, 0]] * 12


@pytest.mark.parametrize("has_volume", [True, False])
def test_idle_minutes_do_not_make_execution_look_cheaper(has_volume):
    task = dq.Execution(1000, 10, lot=20, volatility=0.1, temporary_impact=2e-4, half_spread=0.01)
    verdicts = []
    for random in map(np.random.default_rng, range(10)):
        prints = 100 + random.normal(0, 0.1, 6000).cumsum() + random.choice([-0.25, 0.25], 6000)
        traded = random.random(6000) < 0.5
        closes = pd.Series(prints).where(traded).ffill().bfill().to_numpy()
        bars = minutes(close=closes, **{"volume": traded * 100} if has_volume else {})
        verdicts.append(task.replay(bars).savings.loc["twap", "verdict"])
    assert verdicts.count("cheaper") <= 1


@pytest.mark.parametrize("half_spread", [0, 1, 2])
def test_random_walks_with_bounce_pass_for_reverting_one_time_in_twenty(half_spread):
    random = np.random.default_rng(0)
    walks = random.normal(size=(400, 1000)).cumsum(axis=1)
    walks += half_spread * random.choice([-1, 1], walks.shape)
    assert 0.02 < np.mean([dickey_fuller(walk) < CRITICAL for walk in walks]) < 0.08


def test_from_prices_warns_of_a_walk_that_only_bounces():
    random = np.random.default_rng(3)
    prices = 100 + random.normal(size=1000).cumsum() + random.choice([-3, 3], 1000)
    with pytest.warns(UserWarning, match="random walk"):
        dq.MeanReversion.from_prices(daily(prices))


def test_the_statistic_is_the_t_ratio_of_least_squares():
    values = dq.simulate.mean_reverting(2000)["close"].to_numpy()  # it needs no lags
    design = np.column_stack([values[:-1], np.ones(1999)])
    slopes, (squares,), *_ = np.linalg.lstsq(design, np.diff(values))
    error = np.sqrt(squares / 1997 * np.linalg.inv(design.T @ design)[0, 0])
    assert dickey_fuller(values) == pytest.approx(slopes[0] / error)
