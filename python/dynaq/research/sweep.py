"""`sweep`: walk-forward tests over symbols, settings and seeds, as one table."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from inspect import signature
from itertools import islice, product
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from dynaq._checks import attempt, flag, one_of, whole_number
from dynaq._files import FilePath, check_destinations, is_stream
from dynaq.market.bars import is_panel, split_symbols
from dynaq.market.costs import DEFAULT_COSTS, as_costs
from dynaq.market.prices.panels import ReadOptions, read_symbols
from dynaq.market.prices.reader import warn_of
from dynaq.report.progress import progress_bar
from dynaq.report.spreadsheet import write_csv
from dynaq.research.journal import journal_beside, keep_trial, read_trials, trial_keys
from dynaq.research.parallel import Job, Runner, runner
from dynaq.research.verdict import SIGNIFICANCE
from dynaq.research.walkforward import walk_forward
from dynaq.trading.base import BaseStrategy
from dynaq.trading.pair import Pair
from dynaq.trading.strategy import Strategy

MAX_TRIALS = 1_000_000
FIGURES = ("sharpe", "total_return", "max_drawdown", "n_trades")
RESULTS = (
    "verdict",
    "p_value",
    "adjusted_p_value",
    *FIGURES,
    "buy_and_hold",
    "test_bars",
    "doubts",
    "error",
)
_WINDOWS = ("train", "test", "rolling")


def sweep(
    prices: Any,
    settings: Mapping[str, Any] | Iterable[Mapping[str, Any]] | None = None,
    seeds: int | Iterable[int] = 1,
    *,
    strategy: Callable[..., BaseStrategy[Any]] = Strategy,
    panel: bool = False,
    out: FilePath | None = None,
    resume: bool = False,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    **fixed: Any,
) -> pd.DataFrame:
    """Run a walk-forward test for each symbol, setting and seed.

    Parameters
    ----------
    prices : bars, DataFrame of closes, path, list of paths, or dict
        Every symbol is tested on its own. A dict holds bars or paths by symbol; a value that is
        itself a panel is tested as one market.
    settings : dict or list of dicts, optional
        The values to try for each name, in every combination; or a list in which each dict is one
        setting. Names are arguments of `strategy`, or `cost_bps`, `train`, `test` and `rolling`.
    seeds : int or list of int
        How many seeds to try, from 0, or which.
    strategy : callable
        Makes a strategy from a setting and a `seed`.
    panel : bool
        Pool all the symbols into one market.
    out : path, optional
        A CSV file for the table. Until it is whole, each row is kept in `out` + ".journal" as it
        finishes.
    resume : bool
        Take from that journal the rows whose prices, settings and seed are the same.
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

    Raises
    ------
    OSError
        If the disk fills or the cluster is lost. Its `table` attribute holds the finished rows.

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
    journal = None if out is None or is_stream(out) else journal_beside(out)
    if flag("resume", resume) and journal is None:
        raise ValueError("resume (--resume) goes on from a file: name it with out (--out)")
    prices = list(prices) if isinstance(prices, Iterator) else prices  # such as Path.glob's
    check_destinations([out, journal], sources=_files_among(prices))
    markets = read_markets(prices, ReadOptions(), flag("panel", panel))
    _check_size(len(markets) * len(grid) * len(seeds))
    plans = list(product(grid, seeds))
    tests = [attempt(_test_of, strategy, fixed | setting, seed) for setting, seed in plans]
    if all(isinstance(test, Exception) for test in tests):
        raise ValueError(f"these settings make no strategy: {tests[0]}") from tests[0]

    trials = _SweepRun([_job(test, market) for market in markets.values() for test in tests])
    if journal:
        recipes = ((strategy, fixed | setting, seed) for setting, seed in plans)
        trials.keep_in(journal, trial_keys(markets.values(), recipes), resume)
    with runner(workers, executor) as run:
        trials.run(run, progress)
    table = trials.table(product(markets, plans), varied)
    try:
        if out is not None and len(table):
            write_csv(table, out)
        if trials.failure:
            raise trials.failure
    except OSError as error:
        vars(error)["table"] = table
        raise
    finally:
        if table.attrs["interrupted"]:
            finished = f"{len(table):,} of {len(trials.jobs):,} rows finished"
            cure = "; resume (--resume) goes on from those that were kept" if journal else ""
            warnings.warn(f"interrupted: {finished}{cure}", stacklevel=2)
    if journal and not table.attrs["interrupted"]:
        journal.unlink(missing_ok=True)
    return table


def read_markets(prices: Any, options: ReadOptions, panel: bool = False) -> dict[Any, Any]:
    """What each row is tested on, by name, or the error that reading it gave."""
    markets: dict[Any, Any]
    if hasattr(prices, "shape"):
        markets = split_symbols(prices) or {"prices": prices}
    elif isinstance(prices, Pair):
        markets = {"pair": prices}
    elif isinstance(prices, Mapping):
        files = {name: file for name, file in prices.items() if isinstance(file, str | PathLike)}
        read = _read_files(files, options, panel) if files or not prices else {}
        markets = {
            name: read.pop(name) if name in files else market
            for name, market in prices.items()
            if name in read or name not in files
        }
        # What is left came from files of several symbols.
        markets |= {f"{name} (file)" if name in markets else name: read[name] for name in read}
    elif isinstance(prices, list | tuple) and len(_files_among(prices)) < len(prices):
        raise TypeError("a list of prices must hold files; pass bars as {symbol: bars}")
    else:
        markets = _read_files(prices, options, panel)
    if panel and any(map(is_panel, markets.values())):
        raise ValueError("panel=True pools symbols, but these prices hold panels: leave it out")
    return {"panel": markets} if panel else markets


def judge_among(n_trials: int, figures: Mapping[str, Any]) -> dict[str, Any]:
    """One verdict of many, from a trial's own `verdict` and `p_value`.

    Bonferroni's bound holds however alike the trials are.
    """
    adjusted = min(1.0, figures["p_value"] * n_trials)
    lucky = figures["verdict"] == "edge" and not adjusted < SIGNIFICANCE
    return {"verdict": "no edge" if lucky else figures["verdict"], "adjusted_p_value": adjusted}


class _SweepRun:
    """The jobs of a sweep, and the outcomes that they have so far."""

    def __init__(self, jobs: list[Job | Exception]) -> None:
        self.jobs = jobs
        self.failure: OSError | None = None  # what stopped them early, other than Ctrl-C
        self._outcomes: dict[int, Any] = {
            place: job for place, job in enumerate(jobs) if isinstance(job, Exception)
        }
        self._journal: Path | None = None
        self._keys: list[str] = []

    def keep_in(self, journal: Path, keys: list[str], resume: bool) -> None:
        self._journal, self._keys = journal, keys
        kept = read_trials(journal) if resume else {}
        found = {place: kept[key] for place, key in enumerate(keys) if key in kept}
        if resume and not found:
            warnings.warn(f"{journal} has no rows of this sweep, so all are run", stacklevel=3)
        self._outcomes = found | self._outcomes

    def run(self, run: Runner, progress: bool | None) -> None:
        jobs = enumerate(self.jobs)
        left = {at: job for at, job in jobs if isinstance(job, Job) and at not in self._outcomes}
        places = list(left)
        try:
            with (
                progress_bar("Sweeping", len(self.jobs), progress) as report,
                closing(run(list(left.values()))) as finished,
            ):
                for number, outcome in finished:
                    self._outcomes[places[number]] = outcome
                    if self._journal and not isinstance(outcome, Exception):
                        keep_trial(self._journal, self._keys[places[number]], outcome)
                    report(len(self._outcomes))
        except KeyboardInterrupt:
            pass
        except OSError as error:
            self.failure = error

    def table(self, tried: Iterable[tuple[Any, Any]], varied: list[str]) -> pd.DataFrame:
        """`tried` has each job's symbol, and its setting and seed."""
        outcomes = self._outcomes
        n_trials = len(self.jobs) - sum(isinstance(one, Exception) for one in outcomes.values())
        rows = [
            {"symbol": symbol, "seed": seed}
            | {name: _cell(value) for name, value in setting.items()}
            | _results(outcomes[place], n_trials)
            for place, (symbol, (setting, seed)) in enumerate(tried)
            if place in outcomes
        ]
        table = pd.DataFrame(rows, columns=["symbol", *varied, "seed", *RESULTS])
        table.attrs = {"n_trials": n_trials, "interrupted": len(rows) < len(self.jobs)}
        return table


def _files_among(prices: Any) -> list[FilePath]:
    sources = prices.values() if isinstance(prices, Mapping) else prices
    sources = sources if isinstance(prices, Mapping | list | tuple | set) else [sources]
    return [source for source in sources if isinstance(source, str | PathLike)]


def _read_files(files: Any, options: ReadOptions, panel: bool) -> dict[Any, Any]:
    reading = read_symbols(files, options, one_market=panel)
    warn_of([*reading.doubt_lines(), *(reading.failure_lines() if panel else ())])
    return reading.bars if panel else reading.outcomes | reading.bars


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
) -> Callable[[Any], dict[str, Any]]:
    windows = {name: setting.pop(name) for name in _WINDOWS if name in setting}
    if "cost_bps" in setting:
        costs = as_costs(setting.get("costs", DEFAULT_COSTS))
        setting["costs"] = replace(costs, bps=setting.pop("cost_bps"))
    takes = signature(make).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values()):
        for name in setting:
            one_of("a setting", name, [*takes, "cost_bps", *_WINDOWS])
    return partial(_figures, make(**setting, seed=seed), **windows)


def _figures(strategy: BaseStrategy[Any], bars: Any, **windows: Any) -> dict[str, Any]:
    try:
        result = walk_forward(strategy, bars, progress=False, **windows)
    except Exception as error:  # a user's own exception may not survive the way back
        raise ValueError(_message(error)) from None
    return {name: float(result.stats[name]) for name in FIGURES} | {
        "verdict": result.verdict,
        "p_value": result.p_value,
        "buy_and_hold": float(result.buy_and_hold.stats["total_return"]),
        "test_bars": len(result.equity),
        "doubts": " ".join(result.doubts) or None,
    }


def _job(test: Any, bars: Any) -> Job | Exception:
    return next((part for part in (bars, test) if isinstance(part, Exception)), Job(test, bars))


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
