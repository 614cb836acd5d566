"""`sweep`: walk-forward tests over symbols, settings and seeds, as one table."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from inspect import signature
from itertools import islice, product
from numbers import Real
from os import PathLike
from typing import Any

import pandas as pd

from dynaq._checks import attempt, one_of, whole_number
from dynaq.market.bars import split_symbols
from dynaq.market.costs import DEFAULT_COSTS, as_costs
from dynaq.market.prices.panels import ReadOptions, read_symbols
from dynaq.market.prices.reader import warn_of
from dynaq.report.progress import progress_bar
from dynaq.research.parallel import Job, Runner, runner
from dynaq.research.verdict import judge
from dynaq.research.walkforward import walk_forward
from dynaq.trading.base import BaseStrategy
from dynaq.trading.strategy import Strategy

MAX_TRIALS = 1_000_000
FIGURES = ("sharpe", "total_return", "max_drawdown", "n_trades")
RESULTS = ("verdict", "p_value", "adjusted_p_value", *FIGURES, "buy_and_hold", "test_bars", "error")
_WINDOWS = ("train", "test", "rolling")


def sweep(
    prices: Any,
    settings: Mapping[str, Any] | Iterable[Mapping[str, Any]] | None = None,
    seeds: int | Iterable[int] = 1,
    *,
    strategy: Callable[..., BaseStrategy[Any]] = Strategy,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    **fixed: Any,
) -> pd.DataFrame:
    """Run a walk-forward test for each symbol, setting and seed.

    Parameters
    ----------
    prices : bars, DataFrame of closes, path, list of paths, or dict of bars or paths by symbol
        Every symbol is tested.
    settings : dict or list of dicts, optional
        The values to try for each name, in every combination; or a list in which each dict is one
        setting. Names are arguments of `strategy`, or `cost_bps`, `train`, `test` and `rolling`.
    seeds : int or list of int
        How many seeds to try, from 0, or which.
    strategy : callable
        Makes a strategy from a setting and a `seed`.
    workers : int, optional
        How many of this machine's cores to use; all by default.
    executor : str, distributed.Client or concurrent.futures.Executor, optional
        Where to run in place of this machine's cores. A string is a Dask scheduler's address.
    progress : bool, optional
        Whether to show a progress bar. By default a long sweep shows one on a terminal.
    **fixed
        Settings that all rows share.

    Returns
    -------
    DataFrame
        A row for each trial, whose `verdict` allows for the number of trials. One that fails has
        its `error` in its row. After Ctrl-C the finished rows are returned, and
        `attrs["interrupted"]` is true.

    Examples
    --------
    >>> bars = dq.simulate.mean_reverting(900, half_life=2)
    >>> dq.sweep(bars, {"cost_bps": [1, 5]}, workers=1)["verdict"].tolist()
    ['edge', 'edge']
    """
    grid, seeds = _grid(settings), _seeds(seeds)
    varied = list(dict.fromkeys(name for setting in grid for name in setting))
    if "seed" in (*varied, *fixed):
        raise ValueError("give seeds as seeds=[...] (--seeds), not among the settings")
    markets = read_markets(prices, ReadOptions())
    _check_size(len(markets) * len(grid) * len(seeds))
    plans = list(product(grid, seeds))
    tests = [attempt(_test_of, strategy, fixed | setting, seed) for setting, seed in plans]
    if all(isinstance(test, Exception) for test in tests):
        raise ValueError(f"these settings make no strategy: {tests[0]}") from tests[0]

    jobs = [_job(test, bars) for bars in markets.values() for test in tests]
    with runner(workers, executor) as run:
        outcomes = _collect(run, jobs, progress)
    n_trials = len(jobs) - sum(isinstance(outcome, Exception) for outcome in outcomes.values())
    rows = [
        {"symbol": symbol, "seed": seed}
        | {name: _cell(value) for name, value in setting.items()}
        | _results(outcomes[place], n_trials)
        for place, (symbol, (setting, seed)) in enumerate(product(markets, plans))
        if place in outcomes
    ]
    table = pd.DataFrame(rows, columns=["symbol", *varied, "seed", *RESULTS])
    table.attrs = {"n_trials": n_trials, "interrupted": len(rows) < len(jobs)}
    if table.attrs["interrupted"]:
        warnings.warn(f"interrupted: {len(rows):,} of {len(jobs):,} rows finished", stacklevel=2)
    return table


def read_markets(prices: Any, options: ReadOptions) -> dict[Any, Any]:
    """What each row is tested on, by name, or the error that reading it gave."""
    if hasattr(prices, "shape"):
        return split_symbols(prices) or {"prices": prices}
    if not isinstance(prices, Mapping):
        return _read_files(prices, options)
    files = {name: file for name, file in prices.items() if isinstance(file, str | PathLike)}
    read = _read_files(files, options) if files or not prices else {}
    markets = {
        name: read.pop(name) if name in files else market
        for name, market in prices.items()
        if name in read or name not in files
    }
    # What is left came from files of several symbols.
    return markets | {f"{name} (file)" if name in markets else name: read[name] for name in read}


def _read_files(files: Any, options: ReadOptions) -> dict[Any, Any]:
    reading = read_symbols(files, options, one_market=False)
    warn_of(reading.doubt_lines())
    return reading.outcomes | reading.bars


def judge_among(n_trials: int, figures: Mapping[str, Any]) -> dict[str, Any]:
    """One verdict of many. Bonferroni's bound holds however alike the trials are."""
    adjusted = min(1.0, figures["p_value"] * n_trials)
    finding = judge(figures["test_bars"], figures["n_trades"], figures["total_return"], adjusted)
    return {"verdict": finding.verdict, "adjusted_p_value": adjusted}


def _grid(settings: Any) -> list[dict[str, Any]]:
    if settings is None or isinstance(settings, Mapping):
        choices = {name: _choices(values) for name, values in (settings or {}).items()}
        _check_size(math.prod(map(len, choices.values())))
        grid = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    else:
        grid = _choices(settings)
    if not grid or not all(isinstance(setting, Mapping) for setting in grid):
        raise ValueError("settings must give each name a value or more, as in {'bins': [4, 8]}")
    return [dict(setting) for setting in grid]


def _choices(values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        return [values]
    return list(islice(values, MAX_TRIALS + 1))


def _seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(whole_number("seeds", seeds, 1, MAX_TRIALS)))
    chosen = [whole_number("a seed", seed) for seed in _choices(seeds)]
    whole_number("the number of seeds", len(chosen), 1, MAX_TRIALS)
    return chosen


def _check_size(n_trials: int) -> None:
    if n_trials > MAX_TRIALS:
        raise ValueError(f"a sweep may have {MAX_TRIALS:,} rows at most; try fewer values")


def _test_of(
    make: Callable[..., BaseStrategy[Any]], setting: dict[str, Any], seed: int
) -> Callable[[Any], dict[str, float]]:
    windows = {name: setting.pop(name) for name in _WINDOWS if name in setting}
    if "cost_bps" in setting:
        costs = as_costs(setting.get("costs", DEFAULT_COSTS))
        setting["costs"] = replace(costs, bps=setting.pop("cost_bps"))
    takes = signature(make).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values()):
        for name in setting:
            one_of("a setting", name, [*takes, "cost_bps", *_WINDOWS])
    return partial(_figures, make(**setting, seed=seed), **windows)


def _figures(strategy: BaseStrategy[Any], bars: Any, **windows: Any) -> dict[str, float]:
    try:
        result = walk_forward(strategy, bars, progress=False, **windows)
    except Exception as error:  # a user's own exception may not survive the way back
        raise ValueError(_message(error)) from None
    return {name: float(result.stats[name]) for name in FIGURES} | {
        "p_value": result.p_value,
        "buy_and_hold": float(result.buy_and_hold.stats["total_return"]),
        "test_bars": len(result.equity),
    }


def _job(test: Any, bars: Any) -> Job | Exception:
    return next((part for part in (bars, test) if isinstance(part, Exception)), Job(test, bars))


def _collect(run: Runner, jobs: Sequence[Job | Exception], progress: bool | None) -> dict[int, Any]:
    """The outcome of each job that finishes, by its place."""
    outcomes = {place: job for place, job in enumerate(jobs) if not isinstance(job, Job)}
    sound = {place: job for place, job in enumerate(jobs) if isinstance(job, Job)}
    places = list(sound)
    try:
        with (
            progress_bar("Sweeping", len(jobs), progress) as report,
            closing(run(list(sound.values()))) as finished,
        ):
            for number, outcome in finished:
                outcomes[places[number]] = outcome
                report(len(outcomes))
    except KeyboardInterrupt:
        pass
    return outcomes


def _results(outcome: Any, n_trials: int) -> dict[str, Any]:
    if not isinstance(outcome, Exception):
        return {**outcome, **judge_among(n_trials, outcome), "error": None}
    return {"verdict": "error", "error": _message(outcome)}


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    kind = "" if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: "
    return " ".join(f"{kind}{error}".split())


def _cell(value: Any) -> Any:
    """A setting as something that a table can sort, group and write."""
    if value is None or isinstance(value, str | Real):
        return value
    if isinstance(value, list | tuple | range | Mapping):
        return ", ".join(str(_cell(item)) for item in value)
    return getattr(value, "name", None) or getattr(value, "__name__", None) or str(value)
