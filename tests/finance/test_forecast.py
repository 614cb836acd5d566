import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import dynaq as dq
from dynaq.finance.regressors import PRESETS, KernelRegression, NearestMean

COLUMNS = [f"x{i}" for i in range(1, 7)]


class Echo:
    """Its forecast is its first feature."""

    def fit(self, inputs, outcomes):
        pass

    def predict(self, inputs):
        return inputs[:, 0]


def targets_for(forecasts, **terms):
    bars = dq.simulate.random_walk(50).assign(close=100.0, x=0.0)
    strategy = dq.ForecastStrategy(Echo(), "x", **terms).fit(bars)
    later = dq.simulate.random_walk(len(forecasts)).assign(close=100.0, x=forecasts)
    return strategy.targets(later).tolist()


def test_it_trades_only_when_the_forecast_pays_for_its_costs():
    bps = np.array([9, 11, 0, -9, np.nan, -11, 9, 11])
    assert targets_for(bps / 1e4, costs=dq.Costs(10)) == [0, 1, 1, 1, 1, -1, -1, 1]
    assert targets_for(bps / 1e4, costs=dq.Costs(10), positions=(0, 1)) == [0, 1, 1, 1, 1, 0, 0, 1]


def test_impact_sets_the_size_and_flat_may_be_barred():
    # n units gain 0.6 n - 0.1 n^2, which is highest at 3.
    terms = {"sizing": "units", "positions": range(-5, 6), "costs": dq.Costs(0, impact=0.1)}
    assert targets_for([0.6, 0.0], **terms) == [3, 3]
    assert targets_for([np.nan, 1e-6], positions=(-1, 1)) == [0, 1]


def test_the_position_carries_across_chunks():
    forecasts = np.zeros(500)
    forecasts[3] = 1.0
    assert targets_for(forecasts, positions=np.linspace(-1, 1, 101)) == [0] * 3 + [1] * 497


def test_the_linear_preset_is_least_squares_on_the_move_after_the_fill():
    bars = dq.simulate.useful_feature(300)
    moves = (bars["close"].shift(-2) / bars["close"].shift(-1) - 1).dropna()
    design = bars[COLUMNS].assign(one=1.0)
    slopes = np.linalg.lstsq(design.loc[moves.index], moves, rcond=None)[0]
    forecasts = dq.ForecastStrategy("linear", COLUMNS).fit(bars).forecasts(bars)
    np.testing.assert_allclose(forecasts, design @ slopes, atol=1e-12)


@pytest.mark.one_backend("reaches no kernel")
@given(st.integers(0, 999), st.sampled_from([1, 7, 300]), st.sampled_from([0, 1, 9]))
def test_nearest_bars_are_those_of_scikit_learn_also_among_ties(seed, k, decimals):
    random = np.random.default_rng(seed)
    inputs, outcomes = random.normal(size=(400, 3)).round(decimals), random.normal(size=300)
    ours, theirs = (
        kind(k, algorithm="brute").fit(inputs[:300], outcomes).predict(inputs)
        for kind in (NearestMean, KNeighborsRegressor)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.one_backend("reaches no kernel")
@pytest.mark.parametrize("preset", ["forest", "bagging"])
def test_trees_on_a_long_history_keep_a_slope_and_a_rare_flag(preset):
    random = np.random.default_rng(0)
    inputs = np.column_stack([random.uniform(size=12_000), random.random(12_000) < 0.012])
    trees = PRESETS[preset].make(*inputs.shape, leaf_size=10)
    trees[-1].set_params(random_state=0, max_features=1.0)
    trees.fit(inputs, inputs @ [1, 5])
    found = trees.predict(np.array([[0.1, 0], [0.9, 0], [0.5, 1]]))
    np.testing.assert_allclose(found, [0.1, 0.9, 5.5], rtol=0.02, atol=0.02)


def test_kernel_regression_is_the_weighted_mean():
    model = KernelRegression(2.0).fit(np.array([[0.0], [4.0]]), np.array([1.0, 3.0]))
    far = np.exp(-2)
    expected = [(1 + 3 * far) / (1 + far), 2.0, 3.0]
    np.testing.assert_allclose(model.predict(np.array([[0.0], [2.0], [1e6]])), expected)


@pytest.mark.parametrize("preset", ["polynomial", "knn", "kernel"])
def test_a_features_units_do_not_matter(preset):
    bars = dq.simulate.useful_feature(300)
    forecasts = [
        dq.ForecastStrategy(preset, COLUMNS).fit(given).forecasts(given)
        for given in (bars, bars.assign(x2=bars["x2"] * 1e4 + 7))
    ]
    np.testing.assert_allclose(*forecasts, atol=1e-10)


@pytest.mark.parametrize("regressor", [*PRESETS, Ridge()], ids=str)
def test_defaults_find_a_strong_planted_edge(regressor):
    for bars, features in (
        (dq.simulate.mean_reverting(1500, half_life=2, seed=11), None),
        (dq.simulate.useful_feature(1500, strength=0.004, seed=11), COLUMNS),
    ):
        result = dq.walk_forward(dq.ForecastStrategy(regressor, features), bars, 700, 800)
        assert result.verdict == "edge"
        assert result.stats["sharpe"] > 2


def test_random_walks_rarely_get_an_edge():
    strategy = dq.ForecastStrategy(costs=dq.Costs(0))
    walks = (dq.simulate.random_walk(800, seed=seed) for seed in range(100))
    verdicts = [dq.walk_forward(strategy, bars, 300, 500).verdict for bars in walks]
    assert verdicts.count("edge") <= 9  # a true rate of 5% stays within this 97 times in 100
    assert "too little data" not in verdicts


@pytest.mark.parametrize("preset", PRESETS)
@settings(max_examples=4)
@given(seed=st.integers(0, 99), cut=st.integers(121, 199), fill=st.sampled_from(["next", "close"]))
def test_later_bars_never_change_an_earlier_target(preset, seed, cut, fill):
    bars = dq.simulate.mean_reverting(200, seed=seed)[["close"]]
    changed = bars.copy()
    changed.iloc[cut:] *= np.random.default_rng(seed).uniform(2, 9, (200 - cut, 1))
    strategy = dq.ForecastStrategy(preset, costs=dq.Costs(1), fill=fill)
    before, after = (dq.walk_forward(strategy, b, 120, 40).targets for b in (bars, changed))
    assert before.iloc[: cut - 120].equals(after.iloc[: cut - 120])


def test_the_seed_fixes_a_users_regressor_and_leaves_it_untouched():
    bars, own = dq.simulate.random_walk(200), make_pipeline(ExtraTreesRegressor(3, max_depth=3))
    first, again, other = (
        dq.ForecastStrategy(own, seed=seed).fit(bars).forecasts(bars) for seed in (1, 1, 2)
    )
    pd.testing.assert_series_equal(first, again)
    assert not first.equals(other)
    assert own[0].random_state is None
    assert not hasattr(own[0], "estimators_")


@pytest.mark.parametrize("preset", PRESETS)
def test_few_bars_and_constant_prices_make_no_trade(preset):
    bars = dq.simulate.random_walk(55).assign(close=100.0)
    assert not dq.ForecastStrategy(preset).fit(bars).targets(bars).any()


@pytest.mark.parametrize(
    ("regressor", "knobs", "complaint"),
    [
        ("svm", {}, "must be one of 'linear'"),
        (Ridge, {}, r"such as Ridge\(\)"),
        ("tree", {"k": 3}, "k is for knn"),
        ("knn", {"k": 0}, "k must be at least 1"),
        ("kernel", {"bandwidth": 0}, "above zero"),
        ("polynomial", {"degree": 9}, "48,620 terms"),
    ],
)
def test_mistakes_are_refused(regressor, knobs, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        dq.ForecastStrategy(regressor, **knobs).fit(dq.simulate.random_walk(200))


def test_the_seed_reaches_a_splitter_and_the_models_in_a_grid():
    from sklearn.model_selection import GridSearchCV, KFold

    grid = {"extratreesregressor": [ExtraTreesRegressor(2, max_depth=depth) for depth in (2, 3)]}
    own = GridSearchCV(make_pipeline(ExtraTreesRegressor()), grid, cv=KFold(2, shuffle=True))
    bars = dq.simulate.random_walk(200)
    first, again, other = (
        dq.ForecastStrategy(own, seed=seed).fit(bars).model.regressor.cv_results_["mean_test_score"]
        for seed in (1, 1, 2)
    )
    assert list(first) == list(again) != list(other)
    assert own.cv.random_state is None
