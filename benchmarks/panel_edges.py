"""The rows of `make edges` for panels and pairs."""

import numpy as np
import pandas as pd

import dynaq as dq
import panel_baselines
from dynaq import simulate

RULES = (panel_baselines.momentum, panel_baselines.equal_risk, panel_baselines.equal_weight)
# A file's name, its costs in basis points, and what is not left at its default.
REAL_PANELS = (
    ("futures", 2, {"sizing": dq.Risk(max_leverage=10)}),
    ("futures", 2, {"sizing": dq.Risk(max_leverage=10), "extra_features": ["carry"]}),
    ("etfs", 3, {}),
    ("us_stocks", 5, {}),
    ("crypto", 10, {}),
)


def sharpe(returns):
    return returns.mean() / returns.std() * 252**0.5


def closes_of(panel):
    return pd.DataFrame({symbol: bars["close"] for symbol, bars in panel.items()})


def informed_sharpe(panel, bars, costs):
    """Of one who knows each expected move, sizes in proportion, and may hedge out the market."""
    views = pd.DataFrame(
        {s: b["expected"] / b["close"].pct_change().std() for s, b in panel.items()}
    )
    choices = (views, views.sub(views.mean(axis=1), axis=0))
    results = (dq.backtest(panel, choice, costs, sizing=dq.Risk()) for choice in choices)
    return max(sharpe(result.returns[bars]) for result in results)


def simulated(n_seeds):
    strategy = dq.Strategy(costs=dq.Costs(2))
    for effect in ("trend", "reversal", "cross-section"):
        rows = []
        for seed in range(n_seeds):
            panel = simulate.shared_effect(effect, seed=seed)
            result, alone = (dq.walk_forward(strategy, bars) for bars in (panel, panel["S01"]))
            best = informed_sharpe(panel, result.returns.index, strategy.costs)
            rows.append(
                (result.verdict == "edge", alone.verdict == "edge", sharpe(result.returns), best)
            )
        pooled, alone, ours, best = np.mean(rows, axis=0)
        yield (
            f"Shared {effect}",
            f"{pooled:.0%}",
            f"{alone:.0%}",
            f"{ours / best:.0%} of {best:.2f}",
        )
    markets = {
        "Correlated random walks": lambda seed: simulate.correlated_walks(seed=seed),
        "A cointegrated pair": lambda seed: dq.Pair(*simulate.cointegrated_pair(seed=seed)),
        "A pair of random walks": lambda seed: dq.Pair(
            *(simulate.random_walk(seed=2 * seed + leg) for leg in (0, 1))
        ),
    }
    for label, market in markets.items():
        verdicts = [dq.walk_forward(dq.Strategy(), market(s)).verdict for s in range(5 * n_seeds)]
        yield label, f"{verdicts.count('edge') / len(verdicts):.1%}", "", ""


def real_panels(folder):
    for name, bps, settings in REAL_PANELS:
        panel = dq.read_panel(folder / f"panels/{name}.csv.gz")
        result = dq.walk_forward(dq.Strategy(costs=dq.Costs(bps), **settings), panel)
        closes, tested = closes_of(panel), result.returns.index
        rivals = [panel_baselines.net_returns(closes, rule(closes), bps)[tested] for rule in RULES]
        ratios = (f"{sharpe(r):.2f}" for r in (result.returns, result.benchmark.returns, *rivals))
        label = " with ".join([name, *settings.get("extra_features", [])])
        yield label, result.verdict, *ratios, f"{result.stats['volatility']:.1%}"


def z_score_rule(pair, result, costs):
    """Enter beyond two deviations of the last 60 bars, and leave at their mean. Each window has
    the strategy's own hedge ratio, and holds a spread that is worth the starting cash."""
    first, second = (bars["close"] for bars in pair.legs.values())
    windows = []
    for fold in result.folds.itertuples():
        spread = first - fold.hedge_ratio * second
        z = (spread - spread.rolling(60).mean()) / spread.rolling(60).std()
        side = -np.sign(z).where(z.abs() > 2).mask((z * z.shift() <= 0) & (z.abs() <= 2), 0)
        lot = 100_000 / (first.abs() + abs(fold.hedge_ratio) * second.abs())[fold.train_end]
        units = lot * side.ffill().fillna(0)[fold.test_start : fold.test_end]
        windows.append(pd.concat([units, -fold.hedge_ratio * units], axis=1, keys=list(pair.legs)))
    tested = {name: bars[result.equity.index[0] :] for name, bars in pair.legs.items()}
    return dq.backtest(tested, pd.concat(windows), costs, sizing="units")


def real_pairs(folder):
    funds = dq.read_panel(folder / "panels/etfs.csv.gz")
    oil = (dq.read_prices(folder / f"daily/eia_{name}_daily.csv") for name in ("brent", "wti"))
    pairs = {"Brent and WTI": (dq.Pair(*oil), 5)}
    for first, second in (("EWA", "EWC"), ("GLD", "GDX")):
        pairs[f"{first} and {second}"] = dq.Pair(funds[first], funds[second]), 3
    for label, (pair, bps) in pairs.items():
        result = dq.walk_forward(dq.Strategy(costs=dq.Costs(bps)), pair)
        runs = (result, z_score_rule(pair, result, dq.Costs(bps)))
        yield label, result.verdict, *(f"{run.stats['sharpe']:.2f}" for run in runs)


def tables(n_seeds, folder):
    """Each is a header and its rows."""
    yield ("Simulated", '"edge"', "On one symbol", "Of the best Sharpe ratio"), simulated(n_seeds)
    if folder:
        rivals = ("Always long", "Momentum", "Equal risk", "Equal weights")
        yield ("Real panel", "Verdict", "Sharpe ratio", *rivals, "Volatility"), real_panels(folder)
        yield ("Real pair", "Verdict", "Sharpe ratio", "Z-score rule"), real_pairs(folder)
