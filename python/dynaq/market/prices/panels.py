"""Many symbols' bars, from files, folders or tables. One that cannot be read spoils no other."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from dynaq._checks import attempt
from dynaq._files import input_files
from dynaq.market.bars import listed
from dynaq.market.prices import audit
from dynaq.market.prices.roles import Columns
from dynaq.market.prices.series import NO_PRICES, PriceTable, SymbolReading, spelling_of
from dynaq.market.prices.sources import ENCODING_HINT, UNNAMED, Source, open_table, source_name
from dynaq.market.prices.table import Doubts

_SUFFIXES = r"(\.(csv|tsv|txt|parquet|pq|feather|arrow|ipc|xls[xm]|gz|bz2|xz|zip))+$"
_MOST_ALIKE = 3  # warnings of one kind that each get a line


class ReadOptions(NamedTuple):
    """How to read a source: the arguments that all the reading calls share."""

    columns: Columns = None
    dayfirst: bool | None = None
    encoding: str | None = None
    every: str | None = None

    @contextmanager
    def opened(self, source: Source) -> Iterator[tuple[PriceTable, str]]:
        """The table, and its name for the summary. Errors raised meanwhile name the source."""
        name, inferred = source_name(source), None
        try:
            table = open_table(source, self.encoding)
            inferred = table.encoding
            prices = PriceTable(table, self.columns, self.dayfirst, self.every)
            yield prices, f"{name} as {inferred}" if inferred else name
        except ValueError as error:
            doubt = f". It was read as {inferred} text; if that is wrong, {ENCODING_HINT}"
            raise ValueError(f"{name}: {error}{doubt if inferred else ''}") from error.__cause__


class _Found(NamedTuple):
    symbol: Any
    source: Any
    outcome: SymbolReading | Exception
    named_inside: bool = False  # or else after its file


@dataclass
class PanelReading:
    """What came of reading some sources."""

    outcomes: dict[Any, SymbolReading | Exception] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # of the sources that were read
    doubts: dict[str, Doubts] = field(default_factory=dict)  # about whole files

    @property
    def bars(self) -> dict[Any, pd.DataFrame]:
        return {symbol: reading.bars for symbol, reading in self._readings.items()}

    @property
    def failures(self) -> dict[Any, Exception]:
        return {
            name: error for name, error in self.outcomes.items() if isinstance(error, Exception)
        }

    @property
    def _readings(self) -> dict[Any, SymbolReading]:
        return {name: one for name, one in self.outcomes.items() if isinstance(one, SymbolReading)}

    def summary(self) -> str:
        readings = list(self._readings.values())
        dropped: Counter[str] = Counter()
        for reading in readings:
            dropped.update(reading.dropped)
        del dropped["without a close"]  # as before a symbol lists, and on its holidays
        held = audit.describe_panel(self.bars, dropped) if readings[1:] else readings[0].summary()
        return f"Read {f'{len(self.names):,} files' if self.names[1:] else self.names[0]}: {held}"

    def keep_only(self, symbol: str) -> None:
        symbol = spelling_of(symbol, list(self.outcomes))
        if symbol in self.failures:
            raise self.failures[symbol]
        self.outcomes = {symbol: self.outcomes[symbol]}

    def doubt_lines(self) -> Iterator[str]:
        """A few for each kind of doubt, however many symbols it concerns."""
        prefix = "" if self.names[1:] or not self.names else f"{self.names[0]}: "
        by_kind: dict[str, dict[str, str]] = defaultdict(dict)
        of_symbols = [(str(symbol), one.doubts) for symbol, one in self._readings.items()]
        for subject, doubts in [*self.doubts.items(), *of_symbols]:
            for kind, line in doubts.items():
                lone = prefix and (subject in self.doubts or len(self.outcomes) == 1)
                by_kind[kind][subject] = prefix + (line if lone else f"{subject}: {line}")
        for lines in by_kind.values():
            first, *others = lines
            if len(lines) <= _MOST_ALIKE:
                yield from lines.values()
            else:
                yield f"{lines[first]}. The like holds for {len(others):,} more: {listed(others)}"

    def failure_lines(self) -> Iterator[str]:
        """They name all that was left out, and give a few of the reasons."""
        failures = list(self.failures.items())
        for symbol, error in failures[:_MOST_ALIKE]:
            yield f"{symbol!r} is left out: {error}"
        if rest := [symbol for symbol, _ in failures[_MOST_ALIKE:]]:
            yield f"also left out, as they cannot be read: {listed(rest, len(rest))}"


def read_symbols(sources: Any, options: ReadOptions, one_market: bool = True) -> PanelReading:
    """Each symbol's bars, or the error that reading them gave.

    For `one_market`, a file that was asked for by name must be readable, and a symbol that is
    spread over several files is joined.
    """
    reading = PanelReading()
    found: list[_Found] = []
    for name, source, asked_for in _each_source(sources):
        held = attempt(_symbols_in, source, options, reading)
        if isinstance(held, Exception):
            if one_market and asked_for:
                raise held
            held = [_Found(file_label(source), source, held)]
        found += held if name is None or held[1:] else [_Found(name, source, held[0].outcome)]
    by_symbol = defaultdict(list)
    for one in found:
        by_symbol[one.symbol].append(one)
    for number, (symbol, source, outcome, _) in enumerate(found, 1):
        parts = by_symbol[symbol]
        if symbol in reading.outcomes:  # it is joined already
            continue
        if len(parts) == 1:
            reading.outcomes[symbol] = outcome
        elif one_market and symbol not in reading.doubts and (whole := _joined(parts)):
            reading.outcomes[symbol] = whole
        else:
            origin = source if isinstance(source, os.PathLike) else number
            reading.outcomes[f"{symbol} ({origin})"] = outcome
            if one_market:
                reading.doubts[symbol] = {"twice": "several files hold it, and each is kept apart"}
    if one_market and not reading.bars:
        raise next(iter(reading.failures.values()))
    return reading


def file_label(source: Source) -> str:
    name = source_name(source)
    return "close" if name == UNNAMED else re.sub(_SUFFIXES, "", name, flags=re.IGNORECASE)


def _each_source(sources: Any) -> list[tuple[Any, Source, bool]]:
    """Any name that it was given, the source, and whether it was asked for or only found."""
    named: Iterable[tuple[Any, Any]]
    if isinstance(sources, Mapping):
        named = sources.items()
    elif isinstance(sources, str) or hasattr(sources, "read") or hasattr(sources, "shape"):
        named = [(None, sources)]
    else:
        named = [(None, one) for one in (sources if isinstance(sources, Iterable) else [sources])]
    each: dict[Any, tuple[Any, Source, bool]] = {}
    for name, source in named:
        if not isinstance(source, str | os.PathLike):
            each[name, id(source)] = name, source, True
            continue
        files = input_files(source)
        for file in files:
            asked_for = file == Path(source).expanduser()
            each.setdefault((name, file), (None if files[1:] else name, file, asked_for))
    if not each:
        raise ValueError("there are no prices to read: name a file, or pass bars")
    return list(each.values())


def _symbols_in(source: Source, options: ReadOptions, reading: PanelReading) -> list[_Found]:
    name = source_name(source)
    with options.opened(source) as (prices, name_and_encoding):
        if prices.symbols() == [""]:
            outcomes = {"": prices.read("")}
        else:
            outcomes = {symbol: attempt(prices.read, symbol) for symbol in prices.symbols()}
    reading.names.append(name_and_encoding)
    reading.doubts[name] = prices.doubts
    found = []
    empty = dict.fromkeys(prices.symbols_without_prices(), ValueError(NO_PRICES))
    for symbol, outcome in (outcomes | empty).items():
        if isinstance(outcome, Exception):
            outcome = ValueError(f"{name}: {outcome}")
        found.append(_Found(symbol or file_label(source), source, outcome, bool(symbol)))
    return found


def _joined(parts: list[_Found]) -> SymbolReading | Exception | None:
    """One symbol from several files, such as one a year. None unless their closes agree."""
    if not all(part.named_inside for part in parts):
        return None
    readings = [part.outcome for part in parts if isinstance(part.outcome, SymbolReading)]
    if len(readings) < len(parts):
        return next(part.outcome for part in parts if isinstance(part.outcome, Exception))
    bars = pd.concat([reading.bars for reading in readings])
    if not isinstance(bars.index, pd.DatetimeIndex):  # their time zones differ
        return None
    bars = bars.sort_index(kind="stable")
    repeated, closes = bars.index.duplicated(), bars["close"]
    if (closes.diff()[repeated] != 0).any():
        return None
    dropped = sum((Counter(one.dropped) for one in readings), Counter(repeated=int(repeated.sum())))
    bars = bars[~repeated]
    doubts = {kind: line for one in readings for kind, line in one.doubts.items()}
    # Adjusted on other dates, the files may not meet at the same scale.
    doubts |= audit.doubts(pd.DatetimeIndex(bars.index), audit.fields_of(bars))
    return SymbolReading(bars, readings[0].subject, dropped, doubts)
