"""A whole walk-forward test of a panel, beside one pass of a momentum rule in pandas."""

import pytest

import dynaq as dq
import panel_baselines
from panel_edges import closes_of


@pytest.mark.parametrize("form", ["closes", "dict"])
@pytest.mark.parametrize("market", ["correlated_walks", "shared_effect"])
def test_walk_forward_on_500_symbols(race, market, form):
    panel = getattr(dq.simulate, market)(n_bars=6500, n_symbols=500)
    closes = closes_of(panel)

    def ours():
        return dq.walk_forward(dq.Strategy(), closes if form == "closes" else panel).verdict

    def in_pandas():
        return panel_baselines.net_returns(closes, panel_baselines.momentum(closes), 5)

    assert ours() == ("edge" if market == "shared_effect" else "no edge")
    race(ours, in_pandas, beside="a momentum rule in pandas", target=0.5, rounds=3)
