"""How well each learner finds real edges and refuses false ones. Run it with `make edges`."""

import argparse
import itertools
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from skfolio.datasets import load_sp500_dataset

import artefacts
import dynaq as dq
import panel_edges
from dynaq import simulate
from dynaq.report.evidence import aligned

TRAIN, UNSEEN, TUNING = 2_500, 5_000, 45_000
TEN_BPS = dq.Costs(bps=10)
COLUMNS = [f"x{i}" for i in range(1, 7)]
LONG_HISTORY = 3_000
ARTIFICIAL = {"ML4T-220": "> 100%", "SINE_FAST_NOISE": "> 200%"}


def true_mean(bars):
    return bars["expected"]


def agreement(bars):
    """The true mean, weighted by how far it is from flipping."""
    return bars["expected"] * bars[["x1", "x2"]].abs().min(axis=1)


def filtered_trend(bars, drift=0.003, duration=60.0, volatility=0.01):
    """Bayes' estimate of the hidden drift, for one who knows how the market is made."""
    drifts = np.array([-drift, 0, drift])
    returns = np.log(bars["close"]).diff().fillna(0).to_numpy()
    belief, estimates = np.full(3, 1 / 3), []
    for likelihood in np.exp(-0.5 * ((returns[:, None] - drifts) / volatility) ** 2):
        belief = (1 - 1 / duration) * belief * likelihood / (belief @ likelihood) + 1 / duration / 3
        estimates.append(belief @ drifts)
    return pd.Series(estimates, bars.index)


def band_rule(signal, enter, leave):
    """Long from above `enter` until below `leave`, and short in the mirror image."""

    def side(values):
        return (
            pd.Series(np.select([values > enter, values < leave], [1, 0], np.nan)).ffill().fillna(0)
        )

    return (side(signal) - side(-signal)).set_axis(signal.index)


def sharpe(bars, targets):
    return dq.backtest(bars, targets, TEN_BPS).stats["sharpe"]


def share_of_best(market, insight, features, seeds):
    """Mean Sharpe ratios on unseen bars, over that of the best band rule on `insight`."""
    tuning = market(TUNING, seed=10**6)
    signal = insight(tuning)
    steps = signal.std() * np.arange(-0.5, 1.5, 0.1)
    bands = [
        (enter, leave) for enter, leave in itertools.product(steps, steps) if abs(leave) <= enter
    ]
    band = max(bands, key=lambda band: sharpe(tuning, band_rule(signal, *band)))
    paths = [market(TRAIN + UNSEEN, seed=seed) for seed in seeds]
    best = np.mean([sharpe(b[TRAIN:], band_rule(insight(b)[TRAIN:], *band)) for b in paths])

    def measure(learner):
        strategy = dq.Strategy(features, costs=TEN_BPS, learner=learner)
        ratios = [sharpe(b[TRAIN:], strategy.fit(b[:TRAIN]).targets(b)[TRAIN:]) for b in paths]
        return f"{np.mean(ratios) / best:.0%} of {best:.2f}"

    return measure


def verdicts(market, seeds, learner):
    results = [dq.walk_forward(dq.Strategy(learner=learner), market(seed=seed)) for seed in seeds]
    edges = np.mean([result.verdict == "edge" for result in results])
    trades = np.mean([252 * result.stats["n_trades"] / len(result.equity) for result in results])
    return f"{edges:.1%} edge, {trades:.1f} trades a year"


def real_stocks(stocks, learner):
    results = [dq.walk_forward(dq.Strategy(learner=learner), bars) for bars in stocks]
    ours = pd.DataFrame([result.stats for result in results])
    held = pd.DataFrame([result.buy_and_hold.stats for result in results])
    losers, held_losers = ((table["total_return"] < 0).sum() for table in (ours, held))
    share = ours["sharpe"].median() / held["sharpe"].median()
    return f"{share:.0%}; {losers} of {len(stocks)} lose (held: {held_losers})"


def course_return(bars, learner):
    terms = {"costs": dq.Costs(bps=0), "fill": "close", "sizing": "units"}
    strategy = dq.Strategy(positions=(-1000, 0, 1000), learner=learner, **terms)
    unseen = bars["2010":"2011"]
    targets = strategy.fit(bars["2008":"2009"]).targets(unseen)
    return f"{dq.backtest(unseen, targets, **terms).stats['total_return']:.0%}"


def response(settings, figure, seeds, learner):
    def mean_figure(setting):
        strategy = dq.Strategy(learner=learner, **setting)
        paths = (simulate.mean_reverting(TRAIN, seed=seed) for seed in seeds)
        return np.mean([figure(strategy.fit(bars).targets(bars)) for bars in paths])

    return ", ".join(f"{mean_figure(setting):.3g}" for setting in settings)


def cases(n_seeds, folder):
    """Each is a label, a target, and a function from a learner's name to its result."""
    seeds, many = range(n_seeds), range(5 * n_seeds)
    for half_life in (3, 5, 10, 20):
        market = partial(simulate.mean_reverting, half_life=half_life)
        yield f"Half-life {half_life}", ">= 85%", share_of_best(market, true_mean, None, seeds)
    yield "Trends", "found", share_of_best(simulate.trending, filtered_trend, None, seeds)
    yield (
        "One useful feature",
        "found",
        share_of_best(simulate.useful_feature, true_mean, COLUMNS, seeds),
    )
    yield (
        "Two that agree",
        "found",
        share_of_best(simulate.agreeing_features, agreement, COLUMNS, seeds),
    )
    for label, target, market in (
        ("Random walk", "<= 5%, <= 3", simulate.random_walk),
        ("  with fat tails", "<= 5%, <= 3", partial(simulate.random_walk, fat_tails=True)),
        ("  with clustering", "<= 5%, <= 3", partial(simulate.random_walk, clustered=True)),
        ("  with drift", "<= 5%", partial(simulate.random_walk, drift=0.0004)),
        ("Half-life 5, 3,000 bars", ">= 90%", simulate.mean_reverting),
    ):
        yield label, target, partial(verdicts, market, many)
    stocks = [closes for _, closes in load_sp500_dataset().items()]
    yield "US stocks, 1990-2022", ">= 85%; <= 10%", partial(real_stocks, stocks)
    if folder:
        files = {path.stem: dq.read_prices(path) for path in sorted(folder.glob("*.csv"))}
        real = [b for name, b in files.items() if name not in ARTIFICIAL and len(b) > LONG_HISTORY]
        yield "Stocks in the folder", ">= 85%; <= 10%", partial(real_stocks, real)
        for name in sorted(ARTIFICIAL.keys() & files.keys()):
            yield name, ARTIFICIAL[name], partial(course_return, files[name])
    costs = [{"costs": dq.Costs(bps)} for bps in (0, 10, 50)]
    changes = partial(response, costs, lambda targets: (targets.diff() != 0).sum(), seeds)
    yield "Trades at 0, 10, 50 bps", "falling", changes
    risks = [{"risk_aversion": risk, "positions": np.linspace(-1, 1, 5)} for risk in (0, 50, 200)]
    sizes = partial(response, risks, lambda targets: targets.abs().mean(), seeds)
    yield "Size at risk 0, 50, 200", "falling", sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--prices", type=Path, help="a folder of daily price files to add")
    parser.add_argument("--data", type=Path, help="a folder with panels/ and daily/ to add")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", dq.PriceWarning)
    rows = [
        (label, target, measure("dyna"), measure("q"))
        for label, target, measure in cases(arguments.seeds, arguments.prices)
    ]
    print(aligned(("Case", "Target", "Default", "Textbook"), rows))
    tables = panel_edges.tables(arguments.seeds, arguments.data)
    for header, table in (*tables, artefacts.table(arguments.seeds)):
        print(f"\n{aligned(header, table)}")


if __name__ == "__main__":
    main()
