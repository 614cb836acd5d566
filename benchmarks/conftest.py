"""Every benchmark is a race: ours against a peer, in turns, in one run."""

import json
import time
from pathlib import Path

import pytest

from dynaq.report.evidence import aligned

FLOORS = json.loads(Path(__file__).with_name("floors.json").read_text())
NOISE = 0.7  # a shared machine can take this much off a ratio with no change in the code
RESULTS = []


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run and enforce floors.json only")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        items[:] = [item for item in items if item.name in FLOORS]
        if lost := FLOORS.keys() - {item.name for item in items}:
            raise pytest.UsageError(f"floors.json names benchmarks that were not found: {lost}")


@pytest.fixture
def race(benchmark, pytestconfig):
    """Time `ours` and `peer` in turns, and record how many times as fast ours is at its best.

    `target` is the ratio that the project aims for; `beside` names the peer.
    """

    def run(ours, peer, *, beside, target=None, rounds=7):
        peer_seconds = []

        def time_peer():
            start = time.perf_counter()
            peer()
            peer_seconds.append(time.perf_counter() - start)

        benchmark.pedantic(ours, setup=time_peer, rounds=rounds, warmup_rounds=1)
        seconds = benchmark.stats.stats.min
        ratio = min(peer_seconds[1:]) / seconds
        benchmark.extra_info.update(beside=beside, target=target, ratio=ratio)
        RESULTS.append((benchmark.name, beside, seconds, ratio, target))
        if pytestconfig.getoption("quick"):
            assert ratio >= NOISE * FLOORS[benchmark.name], "well below its recorded floor"

    return run


def pytest_terminal_summary(terminalreporter):
    rows = [
        (
            name.removeprefix("test_"),
            beside,
            f"{seconds * 1e3:,.2f} ms",
            f"{ratio:.2f}x",
            f"{target:.2g}x" if target else "",
            "missed" if target and ratio < target else "",
        )
        for name, beside, seconds, ratio, target in RESULTS
    ]
    terminalreporter.section("how many times as fast as the peer")
    terminalreporter.write_line(aligned(("Work", "Beside", "Ours", "Ratio", "Target", ""), rows))
