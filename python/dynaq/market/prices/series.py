"""From a table of cells to the bars of one symbol, with an account of every row left out."""

import re
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from dynaq._checks import Bools, Floats, Ints
from dynaq.market.bars import ADJUSTED_CLOSE_KEYS, FIELDS, as_bars, listed, name_key, stamp
from dynaq.market.prices import audit, roles
from dynaq.market.prices.numbers import decimal_mark, read_numbers
from dynaq.market.prices.table import RawTable, cell_text, sample
from dynaq.market.prices.times import mixes_day_and_month, read_clocks, read_times

# Most files have no row to drop, and a slice picks their rows without copying them.
Rows: TypeAlias = Ints | slice
_ALL, _REVERSED = slice(None), slice(None, None, -1)
_CLOSES = ("adj_close", "close")


class PriceTable:
    """A table whose columns have been told apart and whose times have been read."""

    def __init__(
        self, table: RawTable, columns: Mapping[str, str | int] | None, dayfirst: bool | None
    ) -> None:
        if dayfirst not in (None, True, False):
            raise TypeError(f"dayfirst must be True, False or None, not {dayfirst!r}")
        self.doubts: list[str] = []
        self._table = table
        self._parsed: dict[int, tuple[Floats, Bools]] = {}
        given = roles.given_roles(table, columns)
        self._keys = roles.key_roles(table, given)
        self._times = self._read_times(dayfirst)
        self._timeless = np.asarray(self._times.isna())
        if self._timeless.all():
            raise self._bad_time(0)
        self._numbers = roles.number_columns(table, [*self._keys.values(), *given.values()])
        self._series = roles.series_roles(table, given, self._numbers, self._times)
        self._rows = self._rows_by_symbol()
        self._doubt_last_row()
        if len(self._series) > 1 and len(self._rows) > 1:
            raise roles.unclear(table, "close")
        self._symbols = list(self._rows if self._rows and len(self._series) == 1 else self._series)

    def pick(self, symbol: str | None, file_name: str) -> str:
        """The table's own spelling of `symbol`, which may be left out where there is one alone."""
        if symbol is None:
            if len(self._symbols) == 1:
                return self._symbols[0]
            if self._looks_like_one_instrument():
                raise roles.unclear(self._table, "close")
            raise ValueError(
                f"it holds several series ({listed(self._symbols)}): pick one with symbol=NAME "
                "(--symbol NAME), or name the price with columns={'close': NAME} "
                "(--columns close=NAME)"
            )
        if self._symbols == [""]:
            return self._pick_beside_a_close(str(symbol), file_name)
        alike = [known for known in self._symbols if name_key(known) == name_key(symbol)]
        if len(alike) == 1:
            return alike[0]
        if symbol in alike:
            others = listed(known for known in alike if known != symbol)
            self.doubts.append(f"{others} was taken for another symbol than {symbol!r}")
            return symbol
        raise ValueError(f"it has no symbol {symbol!r}: pick one of {listed(self._symbols, 30)}")

    def priced_symbols(self) -> list[str]:
        if self._looks_like_one_instrument():
            raise roles.unclear(self._table, "close")
        if len(self._rows) < 2:
            return self._symbols
        closes, stray = self._values(_price_column(self._roles("")))
        filled = stray | ~np.isnan(closes)
        return [name for name, rows in self._rows.items() if filled[rows].any()] or self._symbols

    def bars(self, symbol: str, closes_only: bool = False) -> pd.DataFrame:
        own = self._roles(symbol)
        if closes_only:  # the volume helps to tell a split from a crash
            own = {role: at for role, at in own.items() if role in (*_CLOSES, "volume")}
        rows, dropped = self._priced_rows(symbol, own)
        for role in own.keys() - set(_CLOSES):
            self._doubt_words(rows, own[role])
        order, dropped["repeated"] = self._in_order(rows, own)
        columns = own if closes_only else own | self._features(symbol, own)
        values = {
            name: np.ascontiguousarray(self._values(at)[0][order]) for name, at in columns.items()
        }
        times = pd.DatetimeIndex(self._times[order], name="time", copy=order is _REVERSED)
        bars = as_bars(pd.DataFrame(values, times, copy=False))
        if len(wild := audit.impossible_opens(bars)):
            self.doubts.append(
                f"the open is far from the other prices in {audit.counted(len(wild), 'bar')}, "
                f"first on {stamp(times[wild[0]])}: it was read as missing"
            )
            bars = bars.assign(open=bars["open"].mask(np.isin(np.arange(len(bars)), wild)))
        column = self._table.name(_price_column(own))
        if self._table.delimiter == ";" and self._table.decimal is None:
            self._doubt_points(_price_column(own))
        subject = repr(column) if symbol in ("", column) else f"{symbol} {column!r}"
        bars.attrs["summary"] = audit.describe(bars, subject, dropped)
        return bars

    def _read_times(self, dayfirst: bool | None) -> pd.DatetimeIndex:
        times = read_times(self._table.cells[self._keys["time"]], dayfirst)
        if "clock" not in self._keys:
            return times
        some = times[:: max(1, len(times) // 997)].dropna()
        if (some != some.normalize()).any():  # the clock only repeats what the times say
            return times
        clocks = read_clocks(self._table.cells[self._keys["clock"]])
        return (times.tz_localize(None) + clocks).tz_localize(times.tz)

    def _rows_by_symbol(self) -> dict[str, Ints]:
        if "symbol" not in self._keys:
            return {}
        # Spreadsheets may name a symbol only on its first row.
        codes, labels = pd.factorize(self._table.cells[self._keys["symbol"]].ffill().bfill())
        if len(labels) == 1:
            return {cell_text(labels[0]): np.arange(len(codes))}
        merged, symbols = pd.factorize(pd.Index([cell_text(label) for label in labels]))
        groups = pd.Series(codes).groupby(merged[codes]).indices
        found = {symbols[code]: np.asarray(groups[code], np.int64) for code in range(len(symbols))}
        return {name: rows for name, rows in found.items() if not self._timeless[rows].all()}

    def _roles(self, symbol: str) -> roles.Roles:
        return self._series.get(symbol) or next(iter(self._series.values()))

    def _looks_like_one_instrument(self) -> bool:
        closes = [own["close"] for own in self._series.values() if list(own) == ["close"]]
        return len(closes) > 1 and roles.is_one_instrument(self._table, closes)

    def _pick_beside_a_close(self, symbol: str, file_name: str) -> str:
        """The table names no symbols, so `symbol` can only be a column or the file's own name."""
        named = [at for at in self._numbers if name_key(self._table.name(at)) == name_key(symbol)]
        if named:
            self._series = {symbol: {"close": named[0]}}
        elif not _mentions(file_name, symbol):
            raise ValueError(f"it holds one series and does not name {symbol!r}: leave symbol out")
        return symbol

    def _features(self, symbol: str, own: roles.Roles) -> dict[str, int]:
        """The other number columns, but none that could later be taken for a price."""
        taken = {*FIELDS, *ADJUSTED_CLOSE_KEYS}
        symbols = self._table.symbols
        return {
            self._table.name(at): at
            for at in self._numbers
            if at not in own.values()
            and name_key(self._table.name(at)) not in taken
            and (symbols is None or symbols[at] == symbol)
        }

    def _values(self, column: int) -> tuple[Floats, Bools]:
        if column not in self._parsed:
            self._parsed[column] = read_numbers(self._table.cells[column], self._mark(column))
        return self._parsed[column]

    def _mark(self, column: int) -> str:
        cells = self._table.cells[column]
        if cells.dtype.kind != "O":
            return "."
        some = sample(cells, 200)
        if mark := decimal_mark(some) or self._table.decimal:
            return mark
        if mark := decimal_mark(pd.unique(cells)):
            return mark
        example = next((cell for cell in some if re.search(r"\d,\d", str(cell))), None)
        if example is None:
            return "."
        mark = "," if self._table.delimiter == ";" else "."
        value = read_numbers(pd.Series([example]), mark)[0][0]
        if self._table.delimiter != "," and np.isfinite(value):
            self.doubts.append(
                f"{example!r} in {self._table.name(column)!r} was read as {value:g}, as no number "
                "shows what the comma means: if that is wrong, save the file with plain numbers"
            )
        return mark

    def _priced_rows(self, symbol: str, own: roles.Roles) -> tuple[Rows, dict[str, int]]:
        """The rows that have a time and a close, and how many others there were of each kind."""
        rows = self._rows[symbol] if len(self._rows) > 1 else _ALL
        timed = ~self._timeless[rows]
        for column in (own[role] for role in _CLOSES if role in own):
            words = _among(rows, self._values(column)[1][rows] & timed)
            if len(words):
                raise ValueError(
                    f"{self._table.quote(words[0], column)}, which is not a price: "
                    "correct it, or leave the cell empty"
                )
        priced = ~np.isnan(self._values(_price_column(own))[0][rows])
        if (priced & timed).all():
            return rows, {}
        kept = _among(rows, priced & timed)
        if len(lost := _among(rows, priced & ~timed)):
            self._refuse_lost_prices(lost, last_timed=_among(rows, timed)[-1])
        if not len(kept):
            column_name = self._table.name(_price_column(own))
            raise ValueError(f"it has no prices in {column_name!r}: export it again")
        notes = self._table.cells.iloc[_among(rows, ~timed)].notna().any(axis=1)
        return kept, {
            "without a close": int(np.count_nonzero(timed & ~priced)),
            "without a time": int(notes.sum()),
        }

    def _refuse_lost_prices(self, rows: Ints, last_timed: int) -> None:
        """A price needs a time, unless it is in a row of totals below the table."""
        for row in rows:
            cell = self._table.cells[self._keys["time"]].iloc[row]
            if row < last_timed or len(rows) > 10 or re.search(r"\d", str(cell)):
                raise self._bad_time(row)
        place = self._table.quote(rows[0], self._keys["time"])
        self.doubts.append(f"{place}, so it was taken for a total and left out")

    def _bad_time(self, row: int) -> ValueError:
        place = self._table.quote(row, self._keys["time"])
        if "clock" in self._keys:
            clock = cell_text(self._table.cells[self._keys["clock"]].iloc[row])
            place += f" and {clock[:40]!r} beside it"
        return ValueError(
            f"{place}, which cannot be read as a time: write times like 2024-01-31 09:30, "
            "or check dayfirst and columns (--dayfirst, --monthfirst, --columns)"
        )

    def _in_order(self, rows: Rows, own: roles.Roles) -> tuple[Rows, int]:
        """One row for each time, the oldest first, and how many repeats were merged."""
        ticks = self._times.view(np.int64)[rows]
        if (ticks[1:] > ticks[:-1]).all():
            return rows, 0
        if (ticks[1:] < ticks[:-1]).all():
            return (_REVERSED if isinstance(rows, slice) else rows[::-1]), 0
        steps, written = np.diff(ticks), self._table.cells[self._keys["time"]]
        if steps.min() < 0 < steps.max() and mixes_day_and_month(written):
            raise ValueError(
                "its dates are in several styles and out of order, as when a spreadsheet has "
                "swapped some days and months: write them all like 2024-01-31"
            )
        order = np.argsort(ticks, kind="stable")
        rows, ticks = (order if isinstance(rows, slice) else rows[order]), ticks[order]
        repeats = np.flatnonzero(ticks[1:] == ticks[:-1])
        if len(repeats):
            self._check_repeats(rows[repeats], rows[repeats + 1], own)
        return np.delete(rows, repeats + 1), len(repeats)

    def _check_repeats(self, firsts: Ints, seconds: Ints, own: roles.Roles) -> None:
        price = _price_column(own)
        for column in dict.fromkeys([price, *own.values(), *self._numbers]):
            values = self._values(column)[0]
            one, other = values[firsts], values[seconds]
            differ = np.flatnonzero((one != other) & ~(np.isnan(one) & np.isnan(other)))
            if not len(differ):
                continue
            at = differ[0]
            conflict = (
                f"{self._table.place(firsts[at])} and {self._table.place(seconds[at])} are "
                f"duplicates at {stamp(self._times[firsts[at]])} but differ in "
                f"{self._table.name(column)!r} ({one[at]:.10g} and {other[at]:.10g})"
            )
            if column == price:
                raise ValueError(
                    f"{conflict}: keep one row for each time, write times in full with their "
                    "UTC offsets, or name the column that tells them apart (--columns symbol=NAME)"
                )
            self.doubts.append(f"{conflict}: the first was kept")
            return

    def _doubt_last_row(self) -> None:
        """A download that broke off may have cut the last close short."""
        if self._table.delimiter is None or len(self._series) > 1 or len(self._times) < 3:
            return
        blank = self._table.cells.iloc[-3:, _price_column(self._roles("")) :].isna().to_numpy()
        if not blank[-1, 0] and blank[-1, 1:].all() and not blank[:-1, 1:].all(axis=1).any():
            place = self._table.place(len(self._times) - 1)
            self.doubts.append(f"{place} ends at its close: check that the file was not cut short")

    def _doubt_points(self, column: int) -> None:
        """Where semicolons part the columns, a point may well group thousands."""
        cells = sample(self._table.cells[column])
        if cells.dtype.kind == "f" and len(parted := cells[cells % 1 != 0]):
            self.doubts.append(
                f"the point in {parted.iloc[0]:.3f} was read as a decimal point, as no number "
                "shows what it means: if that is wrong, save the file with plain numbers"
            )

    def _doubt_words(self, rows: Rows, column: int) -> None:
        if len(words := _among(rows, self._values(column)[1][rows])):
            place = self._table.quote(words[0], column)
            more = f", as were {len(words) - 1:,} more" if len(words) > 1 else ""
            self.doubts.append(f"{place}, which is not a number: it was read as missing{more}")


def _mentions(file_name: str, symbol: str) -> bool:
    """As a word of its own, whatever the punctuation: BTC/USD is in btc_usd_1d.csv."""
    letters = r"[\W_]*".join(name_key(symbol))
    return bool(re.search(rf"(?<![a-z]){letters}(?![a-z])", file_name.casefold()))


def _among(rows: Rows, chosen: Bools) -> Ints:
    return np.flatnonzero(chosen) if isinstance(rows, slice) else rows[chosen]


def _price_column(own: roles.Roles) -> int:
    return own["adj_close" if "adj_close" in own else "close"]
