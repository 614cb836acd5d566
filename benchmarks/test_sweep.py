"""A sweep on two cores beside one, with the start of its worker counted."""

import pandas as pd

import dynaq as dq


def test_sweep_on_two_cores(race):
    markets = {f"S{seed}": dq.simulate.mean_reverting(seed=seed) for seed in range(10)}
    settings = {"bins": [4, 6, 8, 12, 16], "cost_bps": [1, 2, 5, 10]}

    def on(n_cores):
        return lambda: dq.sweep(markets, settings, workers=n_cores, progress=False)

    pd.testing.assert_frame_equal(on(2)(), on(1)(), check_exact=True)
    race(on(2), on(1), beside="one core", target=1.7, rounds=2)
