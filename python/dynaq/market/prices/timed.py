"""A table whose rows have times and symbols, and whose cells can be read as numbers.

Nothing here is particular to bars: times may repeat, and the other columns may have any roles.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dynaq._checks import Bools, Floats, Ints
from dynaq.market.prices import roles
from dynaq.market.prices.numbers import decimal_mark, read_numbers
from dynaq.market.prices.table import Column, Doubts, RawTable, cell_text, sample
from dynaq.market.prices.times import is_six_digits, read_clocks, read_times
from dynaq.market.prices.zones import across_autumn


class TimedTable:
    """`value_roles` are those that the user's `columns` may name, beside time, clock and symbol."""

    def __init__(
        self,
        table: RawTable,
        columns: roles.Columns,
        dayfirst: bool | None,
        value_roles: Sequence[str],
    ) -> None:
        if dayfirst not in (None, True, False):
            raise TypeError(f"dayfirst must be True, False or None, not {dayfirst!r}")
        self.table = table
        self.doubts: Doubts = {}
        self._parsed: dict[int, tuple[Floats, Bools]] = {}
        self.given = roles.given_roles(table, columns, value_roles)
        self.keys = roles.key_roles(table, self.given)
        self.times = self._read_times(dayfirst)
        """One for each row, and NaT where it has none."""
        self.timeless = np.asarray(self.times.isna())
        if self.timeless.all():
            raise self.bad_time(0)
        if "symbol" not in self.keys and (found := self._unnamed_symbol_column()) is not None:
            self.keys["symbol"] = found
        self.numbers = roles.number_columns(table, [*self.keys.values(), *self.given.values()])
        """The columns of numbers that have no role yet."""
        self.rows = self._rows_by_symbol()
        """Each symbol's rows, where a column names symbols."""
        if self.times.tz is None and self.has_clock:
            self._allow_for_autumn()

    @property
    def has_clock(self) -> bool:
        """Whether times are finer than dates."""
        return _has_clock(self.times)

    @property
    def written_times(self) -> Column:
        return self.table.columns[self.keys["time"]]

    def values(self, column: int) -> tuple[Floats, Bools]:
        """A column's numbers, and which of its cells hold something else."""
        if column not in self._parsed:
            self._parsed[column] = read_numbers(self.table.columns[column], self._mark(column))
        return self._parsed[column]

    def bad_time(self, row: int) -> ValueError:
        place = self.table.quote(row, self.keys["time"])
        if "clock" in self.keys:
            clock = cell_text(self.table.columns[self.keys["clock"]].iloc[row])
            place += f" and {clock[:40]!r} beside it"
        short = is_six_digits(cell_text(self.written_times.iloc[row]))
        cause = " (two-digit years leave the order of year, month and day open)" if short else ""
        return ValueError(
            f"{place}, which cannot be read as a time{cause}: write times like 2024-01-31 09:30, "
            "or check dayfirst and columns (--dayfirst, --monthfirst, --columns)"
        )

    def _read_times(self, dayfirst: bool | None) -> pd.DatetimeIndex:
        times = read_times(self.written_times, dayfirst)
        if "clock" not in self.keys or _has_clock(times):  # then the column only repeats it
            return times
        clocks = read_clocks(self.table.columns[self.keys["clock"]])
        return (times.tz_localize(None) + clocks).tz_localize(times.tz)

    def _allow_for_autumn(self) -> None:
        rows = np.concatenate([*self.rows.values()] or [np.arange(len(self.times))])
        self.times = across_autumn(self.times, rows[~self.timeless[rows]], self.written_times)
        if self.times.tz and str(self.times.tz) not in str(sample(self.written_times).iloc[0]):
            self.doubts["zone"] = (
                f"an hour repeats as when clocks go back in {self.times.tz}, so its times were put "
                "in that zone: if theirs is another, write them with their UTC offsets"
            )

    def _rows_by_symbol(self) -> dict[str, Ints]:
        if "symbol" not in self.keys:
            return {}
        labels = self.table.columns[self.keys["symbol"]]
        # Spreadsheets may name a symbol only on its first row.
        codes, distinct = pd.factorize(labels.ffill().bfill() if labels.hasnans else labels)
        merged, symbols = pd.factorize(pd.Index([cell_text(label) for label in distinct]))
        if not len(symbols):
            return {}
        codes = merged.astype(np.min_scalar_type(len(symbols)))[codes]  # small ones sort faster
        groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        found = zip(symbols, groups, strict=True)
        return {symbol: rows for symbol, rows in found if not self.timeless[rows].all()}

    def _unnamed_symbol_column(self) -> int | None:
        """Where most times repeat, the column of words that tells their rows apart."""
        words = roles.label_columns(self.table, [*self.keys.values(), *self.given.values()])
        if not words or self.times.duplicated(keep=False).mean() < 0.5:
            return None
        for at in words:
            labels = self.table.columns[at]
            pairs = pd.DataFrame({"time": self.times, "label": labels})[~self.timeless]
            if 2 * labels.nunique() <= len(labels) and not pairs.duplicated().any():
                return at
        return None

    def _mark(self, column: int) -> str:
        cells = self.table.columns[column]
        if cells.dtype.kind != "O":
            return "."
        some = sample(cells, 200)
        if mark := decimal_mark(some) or self.table.decimal or decimal_mark(pd.unique(cells)):
            return mark
        example = next((cell for cell in some if re.search(r"\d,\d", str(cell))), None)
        if example is None:
            return "."
        mark = "," if self.table.delimiter == ";" else "."
        value = read_numbers(pd.Series([example]), mark)[0][0]
        if self.table.delimiter != "," and np.isfinite(value):
            self.doubts.setdefault(
                "comma",
                f"{example!r} in {self.table.name(column)!r} was read as {value:g}, as no number "
                "shows what the comma means: if that is wrong, save the file with plain numbers",
            )
        return mark


def _has_clock(times: pd.DatetimeIndex) -> bool:
    some = times[:: max(1, len(times) // 997)].dropna()
    return bool((some != some.normalize()).any())
