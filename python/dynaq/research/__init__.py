"""From bars to a verdict: backtests, walk-forward folds, sweeps and comparisons."""
