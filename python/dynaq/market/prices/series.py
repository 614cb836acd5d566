"""From a table of cells to the bars of one symbol, with an account of every row left out."""

import re
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dynaq._checks import Bools, Floats, Ints
from dynaq.market.bars import FIELDS, adjusted_fields, listed, stamp
from dynaq.market.column_names import ADJUSTED_CLOSE_KEYS, CLOSE_ROLES, MOST_FIELDS, name_key
from dynaq.market.prices import audit, periods, roles
from dynaq.market.prices.table import Doubts, RawTable, sample
from dynaq.market.prices.timed import TimedTable
from dynaq.market.prices.times import mixes_day_and_month

# Most files have no row to drop, and a slice picks their rows without copying them.
Selection: TypeAlias = Ints | slice
_ALL, _REVERSED = slice(None), slice(None, None, -1)
NO_PRICES = "it has no prices"
_TRADE_SIZES = ("size", "qty", "quantity", "amount")


class SymbolReading(NamedTuple):
    bars: pd.DataFrame
    subject: str  # the symbol and the price column, as the summary names them
    dropped: dict[str, int]  # how many rows, for each reason
    doubts: Doubts

    def summary(self) -> str:
        return audit.describe(self.bars, self.subject, self.dropped)


class PriceTable(TimedTable):
    """A table whose price columns have been told apart."""

    def __init__(
        self, table: RawTable, columns: roles.Columns, dayfirst: bool | None, every: str | None
    ) -> None:
        self._length = None if every is None else periods.BarLength.parse(every)
        super().__init__(table, columns, dayfirst, roles.VALUE_ROLES)
        long = bool(self.rows)
        self._series = roles.series_roles(table, self.given, self.numbers, self.times, long)
        if len(self._series) > 1 and len(self.rows) > 1:
            raise roles.unclear(table, "close")
        self._symbols = list(self.rows if long and len(self._series) == 1 else self._series)
        if len(self._series) == 1:
            self._doubt_last_row()
            self._doubt_unnamed_prices()
        if table.delimiter == ";" and table.decimal is None:
            self._doubt_points()

    def pick(self, symbol: str | None, file_name: str) -> str:
        """The table's own spelling of `symbol`, which may be left out where there is one alone."""
        if symbol is None:
            if len(self.symbols()) == 1:
                return self._symbols[0]
            few = not self.rows and len(self._symbols) <= MOST_FIELDS
            cure = f". If they are one symbol's, {roles.naming_hint(self.table)}" if few else ""
            raise ValueError(
                f"it holds several series ({listed(self._symbols)}): pick one with symbol=NAME "
                f"(--symbol NAME), or read them all with read_panel{cure}"
            )
        if self._symbols == [""]:
            return self._pick_beside_a_close(str(symbol), file_name)
        chosen = spelling_of(symbol, self._symbols)
        alike = [known for known in self._symbols if name_key(known) == name_key(symbol)]
        if others := [known for known in alike if known != chosen]:
            self.doubts["symbol"] = f"{listed(others)} was taken for another symbol than {symbol!r}"
        return chosen

    def symbols(self) -> list[str]:
        """A lone series that has no name is ""."""
        closes = [own["close"] for own in self._series.values() if list(own) == ["close"]]
        if len(closes) > 1 and roles.is_one_instrument(self.table, closes):
            raise roles.unclear(self.table, "close")
        return self._symbols

    def symbols_without_prices(self) -> list[str]:
        """Those that head a column of a wide table, with no numbers below."""
        names = self.table.symbols or self.table.names or []
        if not self.table.symbols and not self._series.keys() <= set(names) - {""}:
            return []
        used = {names[at] for at in (*self.keys.values(), *self.given.values())}
        unread = (name for name in dict.fromkeys(names) if name not in self._series)
        return [name for name in unread if name and name not in used and "" not in self._series]

    def read(self, symbol: str, with_other_symbols: bool = False) -> SymbolReading:
        """`with_other_symbols` keeps the other columns of a wide table, for use as features."""
        own, doubts = self._roles(symbol), Doubts()
        rows, dropped = self._priced_rows(symbol, own, doubts)
        self._doubt_words(rows, own | self._features(symbol, own, False), doubts)
        if self._length and not own.keys() & {"open", "high", "low"}:
            own, rows = self._with_trade_sizes(own), self._in_order(rows)
        else:
            rows, dropped["repeated"] = self._without_repeats(self._in_order(rows), own, doubts)
        times = pd.DatetimeIndex(self.times[rows], name="time", copy=rows is _REVERSED)
        price_name = self.table.name(_price_column(own))
        columns = adjusted_fields(self._cells(own, rows), times, price_name)
        if len(wild := audit.impossible_opens(columns)):
            doubts["open"] = (
                f"the open is far from the other prices in {audit.counted(len(wild), 'bar')}, "
                f"first on {stamp(times[wild[0]])}: it was read as missing"
            )
            columns["open"] = np.where(
                np.isin(np.arange(len(times)), wild), np.nan, columns["open"]
            )
        columns |= self._cells(self._features(symbol, own, with_other_symbols), rows)
        if period := periods.live_row_period(times):
            dropped[f"live row, merged into {stamp(times[-2])}"] = 1
            doubts["live"] = (
                f"the {period} of {stamp(times[-2])} is given twice: the live row of "
                f"{stamp(times[-1])} was merged into that bar"
            )
            times, columns = times[:-1], periods.with_live_row_merged(columns, period)
        subject = repr(price_name) if symbol in ("", price_name) else f"{symbol} {price_name!r}"
        if self._length:
            subject += f" made from {audit.counted(len(times), 'row')}"
            times, columns = periods.coarser(times, columns, self._length)
        doubts |= audit.doubts(times, columns)
        bars = pd.DataFrame(columns, times, copy=False)
        if symbol not in ("", price_name):
            bars.attrs["symbol"] = symbol
        return SymbolReading(bars, subject, dropped, doubts)

    def _roles(self, symbol: str) -> roles.Roles:
        return self._series.get(symbol) or next(iter(self._series.values()))

    def _pick_beside_a_close(self, symbol: str, file_name: str) -> str:
        """The table names no symbols, so `symbol` can only be a column or the file's own name."""
        named = [at for at in self.numbers if name_key(self.table.name(at)) == name_key(symbol)]
        if named:
            self._series = {symbol: {"close": named[0]}}
        elif not _mentions(file_name, symbol):
            raise ValueError(f"it holds one series and does not name {symbol!r}: leave symbol out")
        return symbol

    def _with_trade_sizes(self, own: roles.Roles) -> roles.Roles:
        sizes = [at for at in self._spare if name_key(self.table.name(at)) in _TRADE_SIZES]
        return {"volume": sizes[0]} | own if sizes else own

    @cached_property
    def _spare(self) -> list[int]:
        """The number columns that are no symbol's prices."""
        used = {at for own in self._series.values() for at in own.values()}
        return [at for at in self.numbers if at not in used]

    def _features(self, symbol: str, own: roles.Roles, with_other_symbols: bool) -> dict[str, int]:
        """The other number columns, but none that could later be taken for a price."""
        taken, symbols = {*FIELDS, *ADJUSTED_CLOSE_KEYS}, self.table.symbols
        return {
            self.table.name(at): at
            for at in (self.numbers if with_other_symbols else self._spare)
            if (symbols is None or symbols[at] == symbol)
            and at not in own.values()
            and name_key(self.table.name(at)) not in taken
        }

    def _cells(self, columns: dict[str, int], rows: Selection) -> dict[str, Floats]:
        return {
            name: np.ascontiguousarray(self.values(at)[0][rows]) for name, at in columns.items()
        }

    def _priced_rows(
        self, symbol: str, own: roles.Roles, doubts: Doubts
    ) -> tuple[Selection, dict[str, int]]:
        """The rows that have a time and a close, and how many others there were of each kind."""
        rows = self.rows[symbol] if len(self.rows) > 1 else _ALL
        timed = ~self.timeless[rows]
        for column in (own[role] for role in sorted(CLOSE_ROLES) if role in own):
            if len(words := _among(rows, self.values(column)[1][rows] & timed)):
                raise ValueError(
                    f"{self.table.quote(words[0], column)}, which is not a price: "
                    "correct it, or leave the cell empty"
                )
        priced = ~np.isnan(self.values(_price_column(own))[0][rows])
        if (priced & timed).all():
            return rows, {}
        if len(lost := _among(rows, priced & ~timed)):
            doubts["total"] = self._total_left_out(lost, last_timed=_among(rows, timed)[-1])
        if not len(kept := _among(rows, priced & timed)):
            column_name = self.table.name(_price_column(own))
            raise ValueError(f"{NO_PRICES} in {column_name!r}: export it again")
        return kept, {
            "without a close": int(np.count_nonzero(timed & ~priced)),
            "without a time": int(np.count_nonzero(self._notes[rows])),
        }

    @cached_property
    def _notes(self) -> Bools:
        """Which rows hold something, but no time."""
        notes = self.timeless.copy()
        notes[notes] = self.table.cells[notes].notna().any(axis=1)
        return notes

    def _total_left_out(self, rows: Ints, last_timed: int) -> str:
        """A price needs a time, unless it is in a row of totals below the table."""
        for row in rows:
            cell = self.written_times.iloc[row]
            if row < last_timed or len(rows) > 10 or re.search(r"\d", str(cell)):
                raise self.bad_time(row)
        place = self.table.quote(rows[0], self.keys["time"])
        return f"{place}, so it was taken for a total and left out"

    def _in_order(self, rows: Selection) -> Selection:
        """The oldest first."""
        ticks = self.times.view(np.int64)[rows]
        if (ticks[1:] >= ticks[:-1]).all():
            return rows
        if (ticks[1:] <= ticks[:-1]).all():
            return _REVERSED if isinstance(rows, slice) else rows[::-1]
        if mixes_day_and_month(self.written_times):
            raise ValueError(
                "its dates are in several styles and out of order, as when a spreadsheet has "
                "swapped some days and months: write them all like 2024-01-31"
            )
        order = np.argsort(ticks, kind="stable")
        return order if isinstance(rows, slice) else rows[order]

    def _without_repeats(
        self, rows: Selection, own: roles.Roles, doubts: Doubts
    ) -> tuple[Selection, int]:
        """The first of the file's rows for each time, and how many others there were."""
        ticks = self.times.view(np.int64)[rows]
        if not (ticks[1:] == ticks[:-1]).any():
            return rows, 0
        rows = np.arange(len(ticks))[rows] if isinstance(rows, slice) else rows
        rows = rows[np.lexsort((rows, ticks))]
        repeats = np.flatnonzero(ticks[1:] == ticks[:-1])
        firsts, seconds, price = rows[repeats], rows[repeats + 1], _price_column(own)
        if conflict := self._conflict(firsts, seconds, price):
            raise ValueError(f"{conflict}: {self._cure_for_repeats(own)}")
        others = (self._conflict(firsts, seconds, at) for at in [*own.values(), *self._spare])
        if conflict := next(filter(None, others), None):
            doubts["repeat"] = f"{conflict}: the first was kept"
        return np.delete(rows, repeats + 1), len(repeats)

    def _conflict(self, firsts: Ints, seconds: Ints, column: int) -> str | None:
        values = self.values(column)[0]
        one, other = values[firsts], values[seconds]
        differ = (one != other) & ~(np.isnan(one) & np.isnan(other))
        if not differ.any():
            return None
        at = differ.argmax()
        return (
            f"{self.table.place(firsts[at])} and {self.table.place(seconds[at])} are "
            f"duplicates at {stamp(self.times[firsts[at]])} but differ in "
            f"{self.table.name(column)!r} ({one[at]:.10g} and {other[at]:.10g})"
        )

    def _cure_for_repeats(self, own: roles.Roles) -> str:
        symbols = "name the column that tells symbols apart (--columns symbol=NAME)"
        if "open" in own or not self.has_clock:
            return f"keep one row for each time, write times in full, or {symbols}"
        return (
            "these look like trades or ticks, so make bars of them with every='1min' "
            f"(--every 1min), or {symbols}"
        )

    def _doubt_words(self, rows: Selection, columns: dict[str, int], doubts: Doubts) -> None:
        for role, column in columns.items():
            if role not in CLOSE_ROLES and len(words := _among(rows, self.values(column)[1][rows])):
                place = self.table.quote(words[0], column)
                more = f", as were {len(words) - 1:,} more" if len(words) > 1 else ""
                doubts[f"word in {role}"] = (
                    f"{place}, which is not a number: it was read as missing{more}"
                )

    def _doubt_last_row(self) -> None:
        """A download that broke off may have cut the last close short."""
        if self.table.delimiter is None or len(self.times) < 3:
            return
        blank = self.table.cells.iloc[-3:, _price_column(self._roles("")) :].isna().to_numpy()
        if not blank[-1, 0] and blank[-1, 1:].all() and not blank[:-1, 1:].all(axis=1).any():
            place = self.table.place(len(self.times) - 1)
            self.doubts["cut"] = f"{place} ends at its close: check that the file was not cut short"

    def _doubt_unnamed_prices(self) -> None:
        """Where only the close of foreign columns was named, trades would not fill at opens."""
        own = self._roles("")
        if "close" not in self.given or "open" in own or not self.table.names:
            return
        close = self.values(_price_column(own))[0][:2_000]
        gaps = [self.values(at)[0][:2_000] - close for at in self._spare[:12]]
        near = [gap for gap in gaps if not (np.abs(gap) > np.abs(close) / 2).any()]
        bounded = any(not (gap < 0).any() for gap in near) and any(
            not (gap > 0).any() for gap in near
        )
        if bounded and len(near) > 2:
            others = listed(map(self.table.name, self._spare))
            self.doubts["unnamed"] = (
                f"no column was read as the open, though {others} may hold it: "
                + roles.naming_hint(self.table)
            )

    def _doubt_points(self) -> None:
        """Where semicolons part the columns, a point may well group thousands."""
        cells = sample(self.table.columns[_price_column(self._roles(""))])
        if cells.dtype.kind == "f" and len(parted := cells[cells % 1 != 0]):
            self.doubts["point"] = (
                f"the point in {parted.iloc[0]:.3f} was read as a decimal point, as no number "
                "shows what it means: if that is wrong, save the file with plain numbers"
            )


def spelling_of(symbol: str, symbols: list[str]) -> str:
    """The one of `symbols` that is meant, whatever its letter case and punctuation."""
    alike = [known for known in symbols if name_key(known) == name_key(symbol)]
    if len(alike) != 1 and symbol not in alike:
        raise ValueError(f"it has no symbol {symbol!r}: pick one of {listed(symbols, 30)}")
    return symbol if symbol in alike else alike[0]


def _mentions(file_name: str, symbol: str) -> bool:
    """As a word of its own, whatever the punctuation: BTC/USD is in btc_usd_1d.csv."""
    letters = r"[\W_]*".join(name_key(symbol))
    return bool(re.search(rf"(?<![a-z]){letters}(?![a-z])", file_name.casefold()))


def _among(rows: Selection, chosen: Bools) -> Ints:
    return np.flatnonzero(chosen) if isinstance(rows, slice) else rows[chosen]


def _price_column(own: roles.Roles) -> int:
    return own["adj_close" if "adj_close" in own else "close"]
