"""The cases of `dynaq bench`, beside its reference loop."""

import pytest

from dynaq.bench.cases import CASES, reference_loop


@pytest.mark.parametrize("name", CASES)
def test_case(race, name):
    race(CASES[name].setup(CASES[name].size), reference_loop, beside="the reference loop")
