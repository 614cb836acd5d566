"""Opening what holds the prices: delimited text, Parquet, a workbook or a DataFrame."""

import csv
import io
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any, TypeAlias, cast
from zipfile import BadZipFile, ZipFile

import pandas as pd

from dynaq._checks import require_extra
from dynaq.market.prices.formats import time_format
from dynaq.market.prices.layout import HEAD_ROWS, Layout, find_layout, split_rows, too_many_cells
from dynaq.market.prices.names import role_of
from dynaq.market.prices.numbers import MISSING, PLAIN, decimal_mark
from dynaq.market.prices.table import RawTable, cell_text, sample
from dynaq.market.prices.times import NOT_TIMES

Source: TypeAlias = "str | os.PathLike[str] | IO[Any] | pd.DataFrame | pd.Series[Any]"

UNNAMED = "the table"
MAX_BYTES = 4 * 2**30  # of a file, and of what it unpacks to
MAX_CELLS = 400_000_000
MAX_COLUMNS = 20_000
_HEAD_LETTERS = 2**20
_UNPACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_TEXT: dict[str, Any] = {"encoding": "utf-8-sig", "errors": "replace", "newline": ""}
_WEB_PAGE = re.compile(r"\s*<(!doctype|html|head|body|\?xml|!--)", re.IGNORECASE)
# From 3.1, pandas reads every float exactly, and ISO times without making a string of each.
_NEW_PARSER = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)


def source_name(source: Source) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else UNNAMED


def open_table(source: Source) -> RawTable:
    if isinstance(source, pd.Series | pd.DataFrame):
        return _from_frame(source.to_frame("close") if isinstance(source, pd.Series) else source)
    if isinstance(source, str | os.PathLike):
        if re.match(r"[a-z][a-z0-9]+:/", os.fspath(source)) and not Path(source).exists():
            raise ValueError("prices are read from local files only: download it first")
        path = Path(source).expanduser()
        with path.open("rb") as file:
            return _from_file(file if file.seekable() else _in_memory(file), path.suffix.lower())
    if not hasattr(source, "read"):
        raise TypeError(f"prices come from a path, a file or a DataFrame, not {type(source)}")
    return _from_file(_in_memory(cast("IO[Any]", source)), "")


def _in_memory(stream: IO[Any]) -> IO[bytes]:
    """A copy that can be read twice, as a pipe cannot."""
    copy = io.BytesIO()
    while block := stream.read(2**20):
        copy.write(block.encode() if isinstance(block, str) else block)
        _check_size(copy.tell())
    return copy


def _from_file(file: IO[bytes], suffix: str) -> RawTable:
    _check_size(file.seek(0, os.SEEK_END))
    file.seek(0)
    if suffix in (".parquet", ".pq"):
        return _from_parquet(file)
    if suffix in (".xlsx", ".xlsm"):
        return _from_workbook(file)
    with ExitStack() as stack:
        if suffix == ".zip" or suffix in _UNPACKERS:
            file = stack.enter_context(_unpacked(file, suffix))
        return _from_text(stack.enter_context(io.TextIOWrapper(file, **_TEXT)))


@contextmanager
def _damage_reported(kind: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"it is not a whole {kind} file ({cause}): export it again") from error


@contextmanager
def _unpacked(file: IO[bytes], suffix: str) -> Iterator[IO[bytes]]:
    errors = (OSError, EOFError, RuntimeError, BadZipFile, zlib.error)
    with _damage_reported(suffix, *errors, import_module("lzma").LZMAError):
        if suffix == ".zip":
            with ZipFile(file) as archive, archive.open(_only_member(archive)) as member:
                yield member
            return
        with import_module(_UNPACKERS[suffix]).open(file) as stream:
            # These formats state no size, so it is found by unpacking, which keeps nothing.
            _check_size(stream.seek(MAX_BYTES + 1))
            stream.seek(0)
            yield stream


def _only_member(archive: ZipFile) -> str:
    _check_size(sum(member.file_size for member in archive.infolist()))
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if len(names) != 1:
        raise ValueError(
            f"it holds {len(names)} files: unpack it, and pass the one with the prices"
        )
    return names[0]


def _check_size(n_bytes: int = 0, n_rows: int = 0, n_columns: int = 0) -> None:
    for found, most, limit in (
        (n_bytes, MAX_BYTES, f"{MAX_BYTES / 2**30:g} GiB"),
        (n_columns, MAX_COLUMNS, f"{MAX_COLUMNS:,} columns"),
        (n_rows * n_columns, MAX_CELLS, f"{MAX_CELLS:,} cells"),
    ):
        if found > most:
            raise ValueError(f"it is past the limit of {limit}: split it by symbol or by period")


def _from_frame(frame: pd.DataFrame) -> RawTable:
    if frame.empty:
        raise ValueError("it has no rows or no columns")
    _check_size(0, *frame.shape)
    names, symbols = [str(name).strip() for name in frame.columns], None
    if frame.columns.nlevels == 2:
        names, symbols = ([*map(str, frame.columns.get_level_values(level))] for level in (0, 1))
        upper, lower = set(map(role_of, names)), set(map(role_of, symbols))
        if lower & {"close", "adj_close"} and "close" not in upper:
            names, symbols = symbols, names
        pairs = [(a, b) if a else (b, a) for a, b in zip(names, symbols, strict=True)]
        names, symbols = [name for name, _ in pairs], [symbol for _, symbol in pairs]
    columns = [column.array for _, column in frame.items()]
    if not isinstance(frame.index, pd.RangeIndex):
        levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        columns = [level.array for level in levels] + columns
        names = ["" if level.name is None else str(level.name) for level in levels] + names
        symbols = symbols and [""] * len(levels) + symbols
    cells = pd.DataFrame(dict(enumerate(columns)))
    headerless = frame.columns.equals(pd.RangeIndex(frame.shape[1])) and len(names) > 2
    return _with_decimal(RawTable(cells, None if headerless else names, symbols))


def _from_parquet(file: IO[bytes]) -> RawTable:
    parquet = require_extra("pyarrow.parquet", "files")
    with _damage_reported("Parquet", ValueError, OSError):
        shape = parquet.read_metadata(file)
    _check_size(0, shape.num_rows, shape.num_columns)
    with _damage_reported("Parquet", ValueError, OSError):
        frame = pd.read_parquet(file)
    return _from_frame(frame)


def _from_workbook(file: IO[bytes]) -> RawTable:
    require_extra("openpyxl", "files")
    with _damage_reported("Excel", BadZipFile, KeyError, SyntaxError, zlib.error):
        _check_size(sum(member.file_size for member in ZipFile(file).infolist()))
        with pd.ExcelFile(file, engine="openpyxl") as book:
            sheet, layout = _first_price_sheet(book)
            cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    cells = cells.iloc[layout.start :].reset_index(drop=True).reindex(columns=range(layout.width))
    cells = cells.where(cells != "").infer_objects()
    return _with_decimal(RawTable(cells, layout.names, layout.symbols, layout.start + 1))


def _first_price_sheet(book: pd.ExcelFile) -> tuple[int | str, Layout]:
    failures = []
    for sheet in book.sheet_names:
        head = pd.read_excel(
            book, sheet, header=None, nrows=HEAD_ROWS, dtype=object, na_filter=False
        )
        try:
            return sheet, find_layout([[*map(cell_text, row)] for row in head.to_numpy()])
        except ValueError as error:
            failures.append(error)
    raise failures[0]


def _from_text(text: IO[str]) -> RawTable:
    with _damage_reported("CSV", csv.Error):
        delimiter, rows = split_rows(_head(text))
    _check_size(n_columns=max(map(len, rows), default=0))
    layout = find_layout(rows)
    records = rows[layout.start :][: max(5, 1_000 // layout.width)]
    mark = decimal_mark(cell for row in records for cell in row)

    def read(mark: str | None) -> RawTable:
        cells = _read_body(text, delimiter, layout, records, mark or ".")
        _check_size(0, *cells.shape)
        table = RawTable(cells, layout.names, layout.symbols, layout.start + 1, mark, delimiter)
        return _with_decimal(table)

    table = read(mark)
    # Only rows further down showed that the 1.234 at the top is over a thousand.
    return read(",") if mark is None and table.decimal == "," else table


def _head(text: IO[str]) -> list[str]:
    head = text.read(2**14)
    if head.count("\n") < HEAD_ROWS:
        head += text.read(_HEAD_LETTERS)
    if "\0" in head or head.count("\N{REPLACEMENT CHARACTER}") > len(head) / 4:
        raise ValueError("it is not UTF-8 text: save it as CSV UTF-8, .xlsx or .parquet")
    if _WEB_PAGE.match(head):
        raise ValueError("it is a web page, not prices: the download failed, so fetch it again")
    lines = io.StringIO(head, newline="").readlines()
    return (lines[:-1] if text.read(1) and len(lines) > 1 else lines)[:HEAD_ROWS]


def _read_body(
    text: IO[str], delimiter: str, layout: Layout, records: list[list[str]], mark: str
) -> pd.DataFrame:
    """Columns that start with plain numbers are parsed as they are read. The rest stay text."""
    columns = range(layout.width)
    labels = {at for at, name in enumerate(layout.names or []) if role_of(name) == "symbol"}
    cells = [[row[at] for row in records if at < len(row)] for at in columns]
    plain = [at for at in columns if at not in labels and _all_plain(cells[at], mark)]
    options: dict[str, Any] = {
        "sep": delimiter,
        "header": None,
        "names": columns,
        "index_col": False,
        "skiprows": layout.start,
        "skipinitialspace": True,
        "skip_blank_lines": False,  # so that a row's number gives its line
        "keep_default_na": False,
        "na_values": {at: MISSING if at in plain else [""] for at in columns},
        "decimal": mark,
        "nrows": MAX_CELLS // layout.width + 1,
    }
    iso = [at for at in columns if cells[at] and time_format(cells[at][0]) == "ISO8601"]
    if _NEW_PARSER:
        options |= {"parse_dates": iso, "date_format": "ISO8601"}
        options["na_values"] |= {at: ["", *NOT_TIMES] for at in iso}
    elif any(len(cell) > 15 or "e" in cell.lower() for at in plain for cell in cells[at]):
        options["float_precision"] = "round_trip"
    texts = {at: str for at in columns if at not in options.get("parse_dates", ())}
    with suppress(ValueError):  # a column that began with plain numbers holds something else
        return _read_csv(text, texts | dict.fromkeys(plain, float), options)
    return _read_csv(text, texts, options)


def _read_csv(text: IO[str], dtype: Mapping[int, type], options: dict[str, Any]) -> pd.DataFrame:
    text.seek(0)
    try:
        cells: pd.DataFrame = pd.read_csv(text, dtype=dtype, **options)
    except pd.errors.ParserError as error:
        if counts := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            expected, line, found = map(int, counts.groups())
            raise ValueError(too_many_cells(line, found, expected)) from error
        raise ValueError(f"it is not a whole CSV file ({str(error).strip()})") from error
    return cells


def _all_plain(cells: list[str], mark: str) -> bool:
    """Leading zeros make text of a number, as in the clock 0930."""
    known = (cell for cell in cells if cell not in MISSING)
    return all(PLAIN[mark].fullmatch(cell) and not re.match(r"0\d", cell) for cell in known)


def _with_decimal(table: RawTable) -> RawTable:
    if table.decimal is None:
        texts = [column for _, column in table.cells.items() if column.dtype.kind == "O"]
        count = max(20, 2_000 // max(len(texts), 1))
        table.decimal = decimal_mark(cell for column in texts for cell in sample(column, count))
    return table
