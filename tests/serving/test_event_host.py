"""The example of a host with partial fills, a restart and a nightly refit."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import dynaq as dq

pytestmark = pytest.mark.one_backend("it refits every night, and the trader's own tests have both")

EXAMPLE = runpy.run_path(Path(__file__).parents[2] / "examples" / "event_host.py")
BARS = EXAMPLE["made_up_bars"]()


@pytest.fixture
def run(tmp_path_factory):
    def run(n_days, bars=BARS, **options):
        return EXAMPLE["run"](bars, tmp_path_factory.mktemp("host"), n_days, **options).T

    return run


def test_with_whole_fills_it_follows_the_backtest(run):
    targets, _, equity = run(100, least_filled=1, nightly=False)
    expected = dq.Strategy(costs=EXAMPLE["COSTS"]).fit(BARS[:-100]).targets(BARS)[-100:]
    ledger = dq.backtest(BARS[-100:], expected, EXAMPLE["COSTS"], cash=EXAMPLE["CASH"])
    assert targets.tolist() == expected.tolist()
    np.testing.assert_allclose(equity, ledger.equity, rtol=1e-3)  # it sizes at the close, in lots
    assert ledger.stats["total_return"] > 0.02


def test_partial_fills_are_made_up(run):
    targets, held, _ = run(100, nightly=False)
    _, whole, _ = run(100, least_filled=1, nightly=False)
    days = np.arange(len(targets))
    waited = days - np.maximum.accumulate(days * (np.diff(targets, prepend=np.nan) != 0))
    lacking = np.abs(held - whole) / np.abs(whole).max()
    assert lacking[waited == 1].mean() > 0.2 > 0.08 > lacking[waited > 4].max()


def test_a_restart_between_refits_changes_nothing(run):
    np.testing.assert_array_equal(run(6, restart_on=[1, 3]), run(6))


def test_a_bad_tick_is_skipped(run, capsys):
    bars = BARS.copy()
    bars.iloc[-5, 0] *= 100
    targets, *_ = run(10, bars, nightly=False)
    assert capsys.readouterr().out.count("Skipped") == 1
    assert targets[-1] == run(10, BARS, nightly=False)[0][-1]
