import json
from math import inf

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dynaq.cli import main
from dynaq.finance import options
from dynaq.finance.options import butterfly, call, covered_call, put, stock


@pytest.mark.parametrize(
    ("position", "cost", "gain", "loss", "break_evens"),
    [
        (butterfly((105, 110, 115), (7.16, 2.73, 0.53)), 223, 277, 223, (107.23, 112.77)),
        (butterfly((90, 100, 110), (1, 4, 11), "put"), 400, 600, 400, (94, 106)),
        (call(110, 2.73), 273, inf, 273, (112.73,)),
        (-call(110, 2.73), -273, 273, inf, (112.73,)),
        (put(50, 2, contracts=3), 600, 14_400, 600, (48,)),
        (put(50, 2, contracts=-1), -200, 200, 4_800, (48,)),
        (covered_call(111.57, 115, 0.53), 11_104, 396, 11_104, (111.04,)),
        (stock(20, -10), -200, 200, inf, (20,)),
        (sum([call(100, 3), put(100, 4)]), 700, inf, 700, (93, 107)),
        (call(100, 0.3) - 3 * call(110, 0.1), 0, 1_000, inf, (100, 115)),
        (call(100, 6) - call(105, 1), 500, 0, 500, (105,)),
        (stock(100) + put(100, 1) - call(100, 2), 9_900, 100, -100, ()),
        (call(5, 1) - call(5, 1), 0, 0, 0, ()),
    ],
)
def test_figures_worked_by_hand(position, cost, gain, loss, break_evens):
    found = position.cost, position.max_gain, position.max_loss, position.break_evens
    assert found == (cost, gain, loss, break_evens)


LEGS = st.tuples(st.booleans(), st.integers(1, 50), st.integers(0, 999), st.integers(-3, 3))


@given(st.lists(LEGS, min_size=1, max_size=5))
def test_figures_agree_with_a_fine_grid(legs):
    position = sum((call if up else put)(strike, cents / 100, n) for up, strike, cents, n in legs)
    prices = np.arange(0, 2000, 0.25)
    profits = sum(
        100 * n * (np.maximum(prices - strike if up else strike - prices, 0) - cents / 100)
        for up, strike, cents, n in legs
    )
    np.testing.assert_allclose(position.profit(prices), profits, atol=1e-7)
    for found, side in ((position.max_gain, profits), (position.max_loss, -profits)):
        assert found == (inf if side[-1] > side[-2] + 1 else pytest.approx(side.max(), abs=1e-7))
    np.testing.assert_allclose(position.profit(position.break_evens), 0, atol=1e-7)
    for low in prices[:-1][profits[:-1] * profits[1:] < -1e-6]:
        assert any(low < price < low + 0.25 for price in position.break_evens)


def test_values_apply_to_the_columns_of_a_chain():
    chain = pd.DataFrame(
        {"kind": ["call", "P", "Put", "C"], "strike": [105, 115, 111, None], "ask": [7.5, 5, 2, 1]},
        index=list("abcd"),
    )
    terms = chain["kind"], chain["strike"], 111
    for found, expected in (
        (options.intrinsic_value(*terms), [6, 4, 0, np.nan]),
        (options.time_value(*terms, chain["ask"]), [1.5, 1, 2, np.nan]),
        (options.moneyness(*terms), ["in", "in", "at", "unknown"]),
    ):
        pd.testing.assert_series_equal(found, pd.Series(expected, chain.index), check_names=False)
    assert options.moneyness("put", 100, 101) == "out"
    assert options.intrinsic_value("put", [[10], [20]], [5, 15]).tolist() == [[5, 0], [15, 5]]


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: call(0, 1), "strike must be above zero"),
        (lambda: put(10, -1), "premium must be at least 0"),
        (lambda: call(10, 1, np.nan), "contracts must be finite"),
        (lambda: butterfly((110, 105, 115), (1, 2, 3)), "ascending"),
        (lambda: options.intrinsic_value("straddle", 1, 1), "'straddle'"),
        (lambda: call(10, 1).profit(-1), "not below zero"),
    ],
)
def test_mistakes_are_refused(mistake, complaint):
    with pytest.raises(ValueError, match=complaint):
        mistake()


def test_the_command(tmp_path, capsys):
    legs = ["buy call 105 at 7.16", "Write 2 calls 110@2.73", "buy 1 call 115 at .53"]
    assert main(["options", *legs, "--price", "111", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["cost"], found["max_gain"], found["break_evens"]) == (223, 277, [107.23, 112.77])
    assert [leg["moneyness"] for leg in found["values"]] == ["in", "in", "out"]
    assert main(["options", "sell 50 shares at 20", "--plot", str(tmp_path / "payoff.svg")]) == 0
    assert "unlimited" in capsys.readouterr().out
    assert "Price at expiry" in (tmp_path / "payoff.svg").read_text()
    assert main(["options", "buy low"]) == 1
    assert "'buy low' is not a leg" in capsys.readouterr().err
