"""Policies inside other systems: C, C++, backtesting.py and Gymnasium."""

import json
import runpy
import subprocess
from bisect import bisect_left
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import dynaq as dq
from dynaq.market.feature_kinds import KINDS
from dynaq.serving.export import as_c_header, as_json
from support import with_opens

EXAMPLES = Path(__file__).parents[2] / "examples"
HOSTILE = '*/ #error "broken" ??/\n\\'
BARS = dq.simulate.mean_reverting(1500, seed=5).rename(columns={"expected": HOSTILE})
FEATURES = [*(f"{name}()" for name in KINDS[1:]), "macd(5, 20, 9)", HOSTILE]


def compile_host(folder, strategy, *command):
    (folder / "policy.h").write_text(as_c_header(strategy))
    flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{folder}", f"-I{dq.get_include()}"]
    build = [*command, *flags, EXAMPLES / "host.c", "-lm", "-o", folder / "host"]
    return subprocess.run(build, capture_output=True, text=True)


@pytest.mark.parametrize(
    "compiler",
    [
        "cc -std=c99 -O0",
        "cc -O3 -march=native -ffp-contract=fast",
        "c++ -x c++ -std=c++11 -O3 -march=native -ffp-contract=fast",
    ],
)
def test_a_c_host_gets_the_same_bits(tmp_path, compiler):
    strategy = dq.Strategy(FEATURES).fit(BARS[:1000])
    assert compile_host(tmp_path, strategy, *compiler.split()).stderr == ""
    lines = "".join(f"{close!r} {own!r}\n" for close, own in BARS.to_numpy().tolist())
    printed = subprocess.check_output([tmp_path / "host"], input=lines, text=True)
    expected = np.column_stack([strategy.targets(BARS), *strategy.observe(BARS).columns])
    np.testing.assert_array_equal(np.loadtxt(printed.splitlines()), expected)
    assert len(set(expected[:, 0])) == 3


def test_a_policy_with_no_bins_compiles_and_fast_math_does_not(tmp_path):
    strategy = dq.Strategy().fit(dq.simulate.random_walk())
    assert compile_host(tmp_path, strategy, "cc", "-std=c99").stderr == ""
    assert "exact IEEE doubles" in compile_host(tmp_path, strategy, "cc", "-ffast-math").stderr


@pytest.mark.parametrize("name", ["1st", "a b", "x;", "dynaq_policy"])
def test_a_name_that_c_would_not_take_is_refused(name):
    with pytest.raises(ValueError, match="identifier"):
        as_c_header(dq.Strategy().fit(BARS), name)


def test_the_json_export_is_enough_to_serve_from():
    strategy = dq.Strategy(positions=(-1, 1), learner="q").fit(BARS)
    policy = json.loads(json.dumps(as_json(strategy), allow_nan=False))
    held, served = policy["levels"].index(0), []
    for values in np.column_stack(strategy.observe(BARS).columns):
        if not np.isnan(values).any():
            state = 0
            for feature, value in zip(policy["features"], values, strict=True):
                state = state * (len(feature["edges"]) + 1) + bisect_left(feature["edges"], value)
            held = policy["actions"][state][held]
        served.append(policy["levels"][held])
    assert served == strategy.targets(BARS).tolist()


@pytest.mark.filterwarnings("ignore:Some trades remain open")
def test_backtesting_py_fills_as_our_ledger_does():
    example = runpy.run_path(EXAMPLES / "backtesting_host.py")
    bars = example["made_up_bars"]()
    strategy, later = example["fitted_strategy"](bars[:1000]), bars[1000:]
    host = example["run_in_host"](strategy, later)
    ours = dq.backtest(later, strategy.targets(later), strategy.costs, sizing="units")
    closed = host["_trades"]
    fills = {
        *zip(closed["EntryTime"], closed["EntryPrice"], strict=True),
        *zip(closed["ExitTime"], closed["ExitPrice"], strict=True),
    }
    assert len(fills) > 50
    assert (
        sorted(fills)
        == list(zip(ours.trades["time"], ours.trades["price"], strict=True))[: len(fills)]
    )
    assert len(ours.trades) - len(fills) <= 1  # an entry that is still open
    np.testing.assert_allclose(host["_equity_curve"]["Equity"], ours.equity, rtol=1e-12)


def test_a_learner_learns_inside_a_hosts_loop():
    example = runpy.run_path(EXAMPLES / "online_learner.py")
    policy = example["run"](10_000).policy()
    assert (policy[example["CHEAP"]], policy[example["DEAR"]]) == (example["LONG"], example["FLAT"])


def test_the_trading_environment_passes_gymnasiums_checks():
    env = dq.TradingEnv(BARS)
    check_env(env, skip_render_check=True)
    with pytest.raises(ValueError, match="action"):
        env.step(3)


@pytest.mark.parametrize("fill", ["next", "close"])
def test_the_environments_rewards_compound_to_the_backtest(fill):
    bars = with_opens(BARS["close"][:200])
    env = dq.TradingEnv(bars, fill=fill)
    warm = bars[env.reset()[1]["time"] :]
    actions = np.random.default_rng(0).integers(3, size=len(warm) - 1)
    _, rewards, terminated, truncated, _ = zip(*map(env.step, actions), strict=True)
    result = dq.backtest(warm, np.append(actions, actions[-1]) - 1, fill=fill)
    assert np.prod(1 + np.array(rewards)) == pytest.approx(1 + result.stats["total_return"])
    assert (sum(terminated), sum(truncated), truncated[-1]) == (0, 1, True)


def test_a_learner_trains_in_the_trading_environment():
    env = dq.TradingEnv(BARS, ["price_over_ema(200)"], bins=3, fill="close")
    learner = dq.QLearner(9, 3, gamma=0.5, seed=0)
    learner.train(env, episodes=20)
    cheap, _, dear = learner.policy().reshape(3, 3)
    assert (set(cheap), set(dear)) == ({2}, {0})
