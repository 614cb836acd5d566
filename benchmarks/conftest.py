"""Every benchmark is a race: ours against a peer, in turns, in one run."""

import time

import pytest


@pytest.fixture
def race(benchmark):
    """Time `ours` and `peer` in turns, and record how many times as fast ours is.

    `target` is the ratio that the project aims for; `beside` names the peer.
    """

    def run(ours, peer, *, beside, target=None, rounds=7):
        peer_seconds = []

        def time_peer():
            start = time.perf_counter()
            peer()
            peer_seconds.append(time.perf_counter() - start)

        benchmark.pedantic(ours, setup=time_peer, rounds=rounds, warmup_rounds=1)
        ratio = min(peer_seconds) / benchmark.stats.stats.min
        benchmark.extra_info.update(beside=beside, target=target, ratio=ratio)
        print(f"\n{benchmark.name}: {ratio:.2f}x {beside}")

    return run
