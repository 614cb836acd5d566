"""C and C++ hosts that load a saved file's bytes at run time."""

import hashlib
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import dynaq as dq
from dynaq._checks import attempt

pytestmark = pytest.mark.one_backend("the hosts run the C headers, whichever backend wrote a file")

HERE = Path(__file__).parent
STORED = HERE.parent / "stored" / "v1"
BARS = dq.simulate.mean_reverting(1300, half_life=4)
OK, DAMAGED, OTHER_VERSION, UNSUPPORTED, NO_ROOM = 0, 9, 10, 11, 12
EVERY_KIND = [
    "momentum(3)", "price_over_sma(7)", "price_over_ema(50)", "bollinger(9)", "rsi(5)",
    "volatility(6)", "macd(3, 8, 4)", "expected",
]  # fmt: skip
ORDERS = {
    "plain": {"shares": 1000, "periods": 4, "temporary_impact": 0.01},
    "odd lots and a cap": {
        "shares": 1037, "periods": 6, "lot": 100, "max_trade": 330, "temporary_impact": 0.01,
        "volatility": 0.5, "risk_aversion": 0.01, "side": "buy",
    },
    "a signal": {
        "shares": 20_011, "periods": 5, "lot": 10, "temporary_impact": 1e-4, "volatility": 0.5,
        "half_life": 2,
    },
}  # fmt: skip


def built(folder, source, compiler):
    flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{dq.get_include()}"]
    subprocess.run([*compiler.split(), *flags, source, "-lm", "-o", folder / "host"], check=True)
    return folder / "host"


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    checks = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    program = built(tmp_path_factory.mktemp("c"), HERE / "loader.c", f"cc -std=c99 -g {checks}")

    def load(*contents):
        given = b"".join(struct.pack("<Q", len(content)) + content for content in contents)
        # Leak checks need ptrace, which containers often forbid, and the headers allocate nothing.
        environment = {"ASAN_OPTIONS": "detect_leaks=0"}
        done = subprocess.run([program], input=given, capture_output=True, env=environment)
        assert done.stderr.decode() == ""
        return [list(map(int, line.split())) for line in done.stdout.splitlines()]

    return load


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    source, compiler = (
        HERE.parents[1] / "examples" / "loading_host.c",
        "c++ -x c++ -O2 -march=native",
    )
    program = built(tmp_path_factory.mktemp("c"), source, compiler)

    def run(path, *lines):
        given = "".join(f"{line}\n" for line in lines)
        return subprocess.run(
            [program, path], input=given, text=True, capture_output=True
        ).stdout.splitlines()

    return run


@pytest.fixture
def saved(tmp_path):
    def save(thing):
        thing.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.dynaq")
        return path

    return save


def bar_lines(bars):
    return [f"bar {time.timestamp()} {close!r}" for time, close in bars["close"].items()]


def test_a_host_goes_on_from_training_and_swaps_in_a_later_fit(host, saved):
    first = dq.walk_forward(dq.Strategy(), BARS[:900]).refit()
    later = dq.Strategy(costs=dq.Costs(30)).fit(BARS[:1100])
    lines = *bar_lines(BARS[900:1100]), f"load {saved(later)}", *bar_lines(BARS[1100:])
    greeting, *targets = host(saved(first), *lines)
    trader = later.trader(snapshot=first.trader(BARS[:1100]).snapshot())
    expected = [*first.targets(BARS)[900:1100], *map(trader.on_bar, BARS["close"][1100:])]
    assert greeting == "verdict 'edge', warm 1"
    assert list(map(float, targets)) == expected != first.targets(BARS)[900:].tolist()


def test_a_host_is_guarded_as_python_is(host, saved):
    strategy, now = dq.Strategy().fit(BARS[:900]), BARS.index[899].timestamp()
    others = dq.Strategy(["rsi(5)"]).fit(BARS), dq.Strategy().fit(BARS * 50)
    weekly = dq.Strategy().fit(BARS[::5])
    mistakes = [
        *(f"bar {now} 100", f"bar {now + 60} 100", f"bar {now + 86400} 10000"),
        *(f"load {path}" for path in (*map(saved, (*others, weekly)), STORED / "strategy.dynaq")),
    ]
    jump = f"bar {BARS.index[-1].timestamp() + 86400} 1"
    _, *printed = host(saved(strategy), *mistakes, *bar_lines(BARS[900:]), jump, "confirm", jump)
    causes = ["repeated", "spaced", "jumps", "other features", "jumps", "spaced", "version"]
    assert [cause in line for cause, line in zip(causes, printed, strict=False)] == [True] * 7
    assert list(map(float, printed[7:-2])) == strategy.targets(BARS)[900:].tolist()
    assert ["jumps" in line for line in printed[-2:]] == [True, False]


@pytest.mark.parametrize("name", ORDERS)
def test_an_execution_policy_trades_as_in_python(loader, saved, name):
    policy = dq.Execution(**ORDERS[name]).fit()
    ((as_strategy, status, *trades, _),) = loader(saved(policy).read_bytes())
    expected = [
        attempt(policy.trade, period, policy.order.shares * step // 19, 0.37 * i if i else None)
        for period in range(policy.order.periods)
        for step in range(20)
        for i in range(-3, 4)
    ]
    assert (as_strategy, status) == (UNSUPPORTED, OK)
    assert trades == [-1 if isinstance(trade, ValueError) else trade for trade in expected]


def test_what_cannot_be_served_is_named(loader, saved):
    old = STORED / "strategy.dynaq"
    paths = old, saved(dq.load(old)), saved(dq.Strategy(sizing=dq.Risk()).fit(BARS))
    assert loader(b"", *(path.read_bytes() for path in paths)) == [
        [DAMAGED] * 3,
        [OTHER_VERSION] * 3,
        [OK, UNSUPPORTED, NO_ROOM],
        [UNSUPPORTED] * 3,
    ]


@pytest.fixture
def contents(saved):
    strategy = dq.Strategy(EVERY_KIND).fit(BARS)
    return [saved(x).read_bytes() for x in (strategy, dq.Execution(**ORDERS["plain"]).solve())]


def test_any_damage_is_refused(loader, contents):
    random, damaged = np.random.default_rng(0), []
    for content in contents:
        for place in random.integers(len(content), size=40).tolist():
            flipped = bytes([content[place] ^ int(random.integers(1, 256))])
            damaged += [content[:place], content[:place] + flipped + content[place + 1 :]]
    assert {tuple(statuses) for statuses in loader(*damaged)} == {(DAMAGED,) * 3}


def mutated(content, random):
    """With a right size and checksum, so that every later check is reached."""
    n_header = struct.unpack_from("<I", content, 12)[0]
    header, data = bytearray(content[24 : 24 + n_header]), bytearray(content[24 + n_header : -32])
    for _ in range(random.integers(1, 4)):
        place, kind = random.integers(len(header) or 1), random.integers(5)
        if kind == 0:
            header[place : place + random.integers(3)] = [random.choice(list(b'"\\[]{},: e.\0'))]
        elif kind == 1 and (digits := [i for i, c in enumerate(header) if chr(c).isdigit()]):
            place = random.choice(digits)
            header[place : place + 1] = random.choice([b"0", b"9", b"-1", b"1e300", b"4294967297"])
        elif kind == 2 and random.random() < 0.3:
            del header[place:]
        else:  # the arrays that hold sizes and places come last, or are small
            place = random.integers(len(data) - 4 if kind == 3 else min(400, len(data) - 4))
            data[-place - 1] = random.choice([0, 1, 9, 127, 255])
    size = 24 + len(header) + len(data) + 32
    body = content[:12] + struct.pack("<IQ", len(header), size) + header + data
    return body + hashlib.sha256(body).digest()


def test_a_mutated_file_with_a_right_checksum_is_refused_or_safe(loader, contents):
    random, count = np.random.default_rng(0), 2 * int(os.environ.get("DYNAQ_MUTATIONS", "50"))
    for kind, content in enumerate(contents):
        statuses = [row[kind] for row in loader(*(mutated(content, random) for _ in range(count)))]
        assert len(statuses) == count
        assert {OK, DAMAGED} <= set(statuses)
