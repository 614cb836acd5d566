"""Opening what holds the prices: delimited text, Parquet, Feather, a workbook or a DataFrame."""

import csv
import io
import math
import os
import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any, TypeAlias, cast
from zipfile import BadZipFile, ZipFile

import pandas as pd
from charset_normalizer import from_bytes

from dynaq._checks import require_extra
from dynaq.market.column_names import fields_come_second, role_of
from dynaq.market.prices.formats import time_format
from dynaq.market.prices.layout import HEAD_ROWS, Layout, find_layout, split_rows, too_many_cells
from dynaq.market.prices.numbers import MISSING, PLAIN, decimal_mark
from dynaq.market.prices.table import RawTable, cell_text, sample
from dynaq.market.prices.times import NOT_TIMES

Source: TypeAlias = "str | os.PathLike[str] | IO[Any] | pd.DataFrame | pd.Series[Any]"

UNNAMED = "the table"
ENCODING_HINT = "name its encoding, as in encoding='cp1251' (--encoding cp1251)"
_NOT_TEXT = f"it is not text in a usual encoding: save it as CSV UTF-8 or .xlsx, or {ENCODING_HINT}"
MAX_BYTES = 4 * 2**30  # of a file, and of what it unpacks to
MAX_CELLS = 400_000_000
MAX_COLUMNS = 20_000
_HEAD_LETTERS = 2**20
_UNPACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
# What exports are saved in. Among all that it knows, the library takes short names for rare ones.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252", "cp932", "gb18030"]
_WEB_PAGE = re.compile(r"\s*<(!doctype|html|head|body|\?xml|!--)", re.IGNORECASE)
# From 3.1, pandas reads every float exactly, and ISO times without making a string of each.
_NEW_PARSER = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)


def source_name(source: Source) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else UNNAMED


def open_table(source: Source, encoding: str | None = None) -> RawTable:
    """The cells of a source, with its titles and header set apart."""
    if hasattr(type(source), "to_pandas"):  # polars and Arrow
        source = cast(Any, source).to_pandas()
    if isinstance(source, pd.Series | pd.DataFrame):
        return _from_frame(source.to_frame("close") if isinstance(source, pd.Series) else source)
    if isinstance(source, str | os.PathLike):
        if re.match(r"[a-z][a-z0-9]+:/", os.fspath(source)) and not Path(source).exists():
            raise ValueError("prices are read from local files only: download it first")
        path = Path(source).expanduser()
        _check_size(path.stat().st_size)
        with path.open("rb") as file:
            content = file.read() if path.is_file() else _read_all(file)
        return _from_bytes(content, path.suffix.lower(), encoding)
    if not hasattr(source, "read"):
        raise TypeError(f"prices come from a path, a file or a DataFrame, not {type(source)}")
    stream = cast("IO[Any]", source)
    decoded = isinstance(stream.read(0), str)
    return _from_bytes(_read_all(stream), "", "utf-8" if decoded else encoding)


def _read_all(stream: IO[Any]) -> bytes:
    """By blocks, since a pipe or a packed file does not tell its size."""
    content = io.BytesIO()
    while block := stream.read(2**20):
        content.write(block.encode() if isinstance(block, str) else block)
        _check_size(content.tell())
    return content.getvalue()


def _from_bytes(content: bytes, suffix: str, encoding: str | None) -> RawTable:
    if suffix in (".parquet", ".pq"):
        return _from_parquet(io.BytesIO(content))
    if suffix in (".feather", ".arrow", ".ipc"):
        return _from_feather(io.BytesIO(content))
    if suffix in (".xlsx", ".xlsm"):
        return _from_workbook(io.BytesIO(content))
    if suffix == ".zip" or suffix in _UNPACKERS:
        content = _unpacked(io.BytesIO(content), suffix)
    used = encoding or _likeliest_encoding(content)
    try:
        table = _from_text(io.TextIOWrapper(io.BytesIO(content), used, newline=""))
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"it cannot be read as {used} text ({error}): {ENCODING_HINT}") from None
    table.encoding = None if encoding or used == "utf_8" else used
    return table


def _likeliest_encoding(content: bytes) -> str:
    readings = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    # The library ranks by how much like prose a reading is, and prices such as £12.50 are not.
    ranked = [name for reading in readings for name in reading.could_be_from_charset]
    if not ranked:
        raise ValueError(_NOT_TEXT)
    return "utf_8" if "utf_8" in ranked else ranked[0]


@contextmanager
def _damage_reported(kind: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"it is not a whole {kind} file ({cause}): export it again") from error


def _unpacked(file: IO[bytes], suffix: str) -> bytes:
    errors = (OSError, EOFError, RuntimeError, BadZipFile, zlib.error)
    with _damage_reported(suffix, *errors, import_module("lzma").LZMAError):
        if suffix == ".zip":
            with ZipFile(file) as archive:
                return archive.read(_only_member(archive))
        with import_module(_UNPACKERS[suffix]).open(file) as stream:
            return _read_all(stream)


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
    columns = [column.array for _, column in frame.items()]
    if not isinstance(frame.index, pd.RangeIndex):
        levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        columns = [level.array for level in levels] + columns
        names = ["" if level.name is None else str(level.name) for level in levels] + names
        symbols = symbols and [""] * len(levels) + symbols
    cells = pd.DataFrame(dict(enumerate(columns)))
    headerless = frame.columns.equals(pd.RangeIndex(frame.shape[1])) and len(names) > 2
    return _completed(RawTable(cells, None if headerless else names, symbols))


def _from_parquet(file: IO[bytes]) -> RawTable:
    parquet = require_extra("pyarrow.parquet", "files")
    with _damage_reported("Parquet", ValueError, OSError):
        shape = parquet.read_metadata(file)
    _check_size(0, shape.num_rows, shape.num_columns)
    with _damage_reported("Parquet", ValueError, OSError):
        frame = pd.read_parquet(file)
    return _from_frame(frame)


def _from_feather(file: IO[bytes]) -> RawTable:
    require_extra("pyarrow", "files")
    with _damage_reported("Feather", ValueError, OSError):
        frame = pd.read_feather(file)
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
    return _completed(RawTable(cells, layout.names, layout.symbols, layout.start + 1))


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
        return _completed(table)

    table = read(mark)
    # Only rows further down showed that the 1.234 at the top is over a thousand.
    return read(",") if mark is None and table.decimal == "," else table


def _head(text: IO[str]) -> list[str]:
    head = text.read(2**14).removeprefix("\N{BYTE ORDER MARK}")
    if head.count("\n") < HEAD_ROWS:
        head += text.read(_HEAD_LETTERS)
    if "\0" in head:
        raise ValueError(_NOT_TEXT)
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
    plain = {at for at in columns if at not in labels and _all_plain(cells[at], mark)}
    options: dict[str, Any] = {
        "sep": delimiter,
        "header": None,
        "names": columns,
        "index_col": False,
        "skiprows": layout.start,
        "skipinitialspace": True,
        "skip_blank_lines": False,  # so that a row's number gives its line
        "keep_default_na": False,
        "decimal": mark,
        "nrows": MAX_CELLS // layout.width + 1,
    }
    iso = [at for at in columns if cells[at] and time_format(cells[at][0]) == "ISO8601"]
    if _NEW_PARSER:
        options |= {"parse_dates": iso, "date_format": "ISO8601"}
    elif any(len(cell) > 15 or "e" in cell.lower() for at in plain for cell in cells[at]):
        options["float_precision"] = "round_trip"
    texts = {at: "str" for at in columns if at not in options.get("parse_dates", ())}
    blanks: dict[int, Collection[str]] = {
        at: [""] if at in texts else ["", *NOT_TIMES] for at in columns
    }
    numbers = texts | dict.fromkeys(plain, "float64")
    # Each attempt is slower than the last, and fails if a plain column holds something else.
    for missing in (blanks, blanks | dict.fromkeys(plain, MISSING)):
        with suppress(ValueError):
            return _read_csv(text, numbers, options | {"na_values": missing})
    return _read_csv(text, texts, options | {"na_values": blanks})


def _read_csv(text: IO[str], dtype: Mapping[int, str], options: dict[str, Any]) -> pd.DataFrame:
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


def _completed(table: RawTable) -> RawTable:
    """With its decimal mark, and with two header rows the right way up."""
    if table.names and table.symbols:
        swap = fields_come_second(table.names, table.symbols)
        pairs = zip(table.names, table.symbols, strict=True)
        ordered = [(b, a) if b and (swap or not a) else (a, b) for a, b in pairs]
        table.names, table.symbols = [a for a, _ in ordered], [b for _, b in ordered]
    if table.decimal is None:
        texts = [column for column in table.columns if column.dtype.kind == "O"]
        count = max(20, 2_000 // max(len(texts), 1))
        table.decimal = decimal_mark(cell for column in texts for cell in sample(column, count))
    return table
