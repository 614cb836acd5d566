"""A limit-order policy in Python, in a file, in C and on the command line."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dynaq as dq
from dynaq import storage
from dynaq.cli import main
from dynaq.market.bins import Grid
from dynaq.serving.export import as_c_header
from dynaq.tasks.limit_orders.placements import PLACEMENTS, Snapshot
from limit_books import restless_book

pytestmark = pytest.mark.one_backend("serving reaches no kernel, and fitting is tested elsewhere")
HOST = Path(__file__).parents[2] / "examples" / "limit_orders.c"


@cache
def fitted(side="buy"):
    return dq.LimitOrders(1050, seconds=20, periods=4, side=side).fit(*restless_book(0))


def scrambled(side):
    """A policy that uses every variable, placement and size."""
    random, policy = np.random.default_rng(0), fitted(side)
    edges = {"spread": [1.5, 3], "imbalance": [-0.3, 0.0], "signed_volume": [-100.0, 0.0]}
    shape = (4, 27, len(policy.levels))
    return replace(
        policy,
        grid=Grid({name: np.array(cuts) for name, cuts in edges.items()}),
        actions=random.integers(np.arange(shape[2]) + 1, size=shape, dtype=np.int32),
        placements=random.integers(len(PLACEMENTS), size=shape, dtype=np.int32),
    )


def compiled_host(folder, compiler="cc"):
    """The command that serves the folder's policy."""
    flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{folder}", f"-I{dq.get_include()}"]
    subprocess.run([*compiler.split(), *flags, HOST, "-lm", "-o", folder / "host"], check=True)
    return [folder / "host", folder / "p.dynaq"]


def situations(count=2000):
    random = np.random.default_rng(1)
    bids = random.integers(4000, 6000, count)
    columns = [random.integers(6, size=count), random.integers(43, size=count) * 25]
    columns += [bids / 100, (bids + random.integers(-2, 9, count)) / 100]
    columns += [*random.integers(1, 9, (2, count)) * 50, random.integers(-3, 3, count) * 50]
    return list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize(
    ("placement", "buy", "sell"),
    [
        ("behind", 48.97, 49.08),
        ("join", 49.00, 49.05),
        ("improve", 49.01, 49.04),
        ("middle", 49.02, 49.03),
        ("take", 49.05, 49.00),
        ("sweep", 49.07, 48.97),
    ],
)
def test_each_placement_names_its_price(placement, buy, sell):
    for side, price in (("buy", buy), ("sell", sell)):
        policy = fitted(side)
        everywhere = np.full_like(policy.placements, PLACEMENTS.index(placement))
        terms = replace(policy.terms, depth=100)
        policy = replace(policy, terms=terms, actions=0 * everywhere, placements=everywhere)
        assert policy.order(0, 450, 49.00, 49.05, bid_size=200, ask_size=300) == (price, 450)


@pytest.mark.parametrize("side", ["buy", "sell"])
def test_serving_names_the_orders_of_the_replay(side):
    policy = scrambled(side)
    for period, remaining, *quote in situations(400):
        if period < 4:
            seen = Snapshot.of(policy.terms, *np.array(quote)[:, None])
            ticks, shares = policy.decide(period, np.array([remaining]), seen)
            assert policy.order(period, remaining, *quote) == (abs(ticks[0]) / 100, shares[0])


@given(
    side=st.sampled_from(["buy", "sell"]), fills=st.lists(st.floats(0, 1), min_size=4, max_size=4)
)
def test_it_finishes_on_time_after_any_partial_fills(side, fills):
    policy, remaining = fitted(side), 1050
    for period, fill in enumerate(fills):
        _, shares = policy.order(period, remaining, 49.00, 49.03, 100, 100)
        assert 0 <= shares <= remaining
        remaining -= int(fill * shares)
    price, shares = policy.order(4, remaining, 49.00, 49.03, 100, 100)
    beyond = round(100 * (price - 49.03 if side == "buy" else 49.00 - price))
    assert shares == remaining <= 100 + beyond * policy.depth
    assert beyond >= 0


@pytest.mark.parametrize(
    "wrong",
    [{"period": -1}, {"remaining": 1051}, {"bid": np.nan}, {"ask": 49.015}, {"ask_size": 0}],
)
def test_a_bad_argument_is_named(wrong):
    good = {"period": 0, "remaining": 100, "bid": 49, "ask": 49.01, "bid_size": 1, "ask_size": 1}
    with pytest.raises(ValueError, match=next(iter(wrong))):
        fitted().order(**good | wrong)


def test_a_saved_policy_serves_with_numpy_alone(tmp_path):
    fitted().save(tmp_path / "p.dynaq")
    script = (
        "import sys, dynaq; print(dynaq.load(sys.argv[1]).order(1, 730, 49, 49.02, 400, 50)); "
        "print({'pandas', 'scipy', 'matplotlib', 'jinja2'} & sys.modules.keys())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "p.dynaq"], text=True
    )
    assert printed == f"{fitted().order(1, 730, 49, 49.02, 400, 50)}\nset()\n"


@pytest.mark.parametrize(
    ("name", "value"), [("placements", 7), ("placements", -1), ("actions", 99)]
)
def test_a_damaged_table_is_refused(tmp_path, name, value):
    settings, arrays = fitted()._state()
    arrays[name] = np.full_like(arrays[name], value)
    storage.write(tmp_path / "p.dynaq", "limit_orders", storage.State(settings, arrays))
    with pytest.raises(ValueError, match="damaged"):
        dq.load(tmp_path / "p.dynaq")
    assert subprocess.run(compiled_host(tmp_path), input="", text=True).returncode == 1


@pytest.mark.parametrize(
    ("side", "compiler"),
    [
        ("buy", "cc -std=c99"),
        ("sell", "cc -std=c99 -DEXPORTED"),
        ("sell", "c++ -x c++ -O3 -march=native -ffp-contract=fast"),
    ],
)
def test_a_c_host_names_the_same_orders(tmp_path, side, compiler):
    policy = scrambled(side)
    policy.save(tmp_path / "p.dynaq")
    (tmp_path / "policy.h").write_text(as_c_header(policy))
    host = compiled_host(tmp_path, compiler)
    refused = [(-1, 5, 49, 50, 1, 1, 0), (0, 1051, 49, 50, 1, 1, 0), (0, 5, "nan", 50, 1, 1, 0)]
    refused += [(0, 5, 49, 49.015, 1, 1, 0), (0, 5, 49, 50, 0, 1, 0)]
    lines = "".join(" ".join(map(str, row)) + "\n" for row in situations() + refused)
    printed = subprocess.check_output(host, input=lines, text=True).splitlines()
    expected = [policy.order(*row) for row in situations()]
    np.testing.assert_array_equal(np.loadtxt(printed[:-5]), expected)
    assert printed[-5:] == ["refused"] * 5


def test_the_command_compares_draws_and_saves(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    quotes, trades = restless_book(0)
    quotes.to_csv("quotes.csv", index_label="time")
    trades.to_csv("trades.csv", index_label="time")
    command = ["execute", "--quotes", "quotes.csv", "--trades", "trades.csv", "--seconds", "24"]
    replay = dq.LimitOrders(seconds=24, side="sell").replay(quotes, trades)

    assert main([*command, "--side", "sell", "--json", "--save", "p.dynaq", "--plot", "p.png"]) == 0
    assert json.loads(capsys.readouterr().out)["savings"] == replay.savings.to_dict("index")
    assert dq.load("p.dynaq").table().equals(replay.policy.table())
    assert Path("p.png").stat().st_size > 10_000
    for arguments, said in [
        (command, "Against a pegged order the policy"),
        (["inspect", "p.dynaq"], "wait"),
        (["export", "p.dynaq", "--json"], '"placements"'),
        (["example", "limit-orders"], "against the best fixed rule: noise"),
    ]:
        assert main(arguments) == 0
        assert said in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--quotes q.csv --half-spread 1", "--half-spread does not go with --quotes"),
        ("--maker-fee 0.001", "--maker-fee needs --quotes"),
    ],
)
def test_options_of_the_other_kind_are_refused(capsys, arguments, said):
    assert main(["execute", *arguments.split()]) == 1
    assert said in capsys.readouterr().err
