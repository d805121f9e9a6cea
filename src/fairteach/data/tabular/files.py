"""A user's table file, as cells of text. Every command and the pipeline read tables here."""

import gzip
import io
import re
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa

from fairteach.data.settings import Dialect
from fairteach.data.tabular import header
from fairteach.data.tabular.delimited import text_rows
from fairteach.data.tabular.json_lines import read_json_lines
from fairteach.data.tabular.limits import MAX_BYTES, MAX_ROWS, Limits
from fairteach.data.tabular.parquet import read_parquet
from fairteach.data.tabular.raw_table import RawTable
from fairteach.data.tabular.spelling import require_text
from fairteach.data.tabular.totals import totals_rows
from fairteach.data.tabular.workbook import sheet_rows
from fairteach.errors import InputError

EXCEL, PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
GZIP, ZIP, OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # how such files start
OTHER_FORMATS = {
    "an archive. Unpack it, or pack the table with gzip": (
        ZIP, b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a", GZIP
    ),
    "JSON. Save it as CSV, Parquet or .jsonl": (b'{"', b"[{", b"{\n", b"[\n", b"{\r", b"[\r"),
    "a PDF or an image. Give the table as CSV, Parquet or Excel": (
        b"%PDF", b"\x89PNG", b"\xff\xd8\xff"
    ),
    "a pickle, or of Arrow, NumPy or SQLite. Save the table as CSV or Parquet": (
        b"\x80\x04", b"\x80\x05", b"ARROW1", b"\x93NUMPY", b"SQLite format"
    ),
}  # fmt: skip
NO_OPTIONS = Dialect()


def read_file(
    path: Path,
    dialect: Dialect,
    max_rows: int = MAX_ROWS,
    *,
    usual: Dialect = NO_OPTIONS,
    format_1: bool = False,
) -> RawTable:
    """`usual` has the sheet and the encoding to prefer, where `dialect` leaves them open.

    `format_1` reads as models of that format expect: see `stored_reading.Reading`.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than the limit of 1 GB. Take a sample.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    return read_bytes(content, path.name, dialect, max_rows, usual=usual, format_1=format_1)


def read_bytes(
    content: bytes,
    name: str,
    dialect: Dialect,
    max_rows: int = MAX_ROWS,
    *,
    usual: Dialect = NO_OPTIONS,
    format_1: bool = False,
) -> RawTable:
    """`content` is Parquet, a workbook, JSON Lines or delimited text, packed with gzip or not."""
    for word in dialect.na or []:
        require_text(word)
    limits, separator = Limits.of_file(len(content), max_rows), None
    notes: list[str] = []
    try:
        if content.startswith(GZIP):
            content = _unpacked(content, limits)
        kind = _format_of(content, Path(name.lower().removesuffix(".gz")).suffix)
        if dialect.sheet is not None and kind != "workbook":
            notes.append(f"{name} has no sheets, so --sheet does not apply to it.")
        if kind == "parquet":
            source, cells = read_parquet(content, limits)
        elif kind == "json":
            source = _as_arrow(cells := read_json_lines(content, limits))
        else:
            if kind == "workbook":
                rows = sheet_rows(content, dialect, usual, limits, notes, percent=not format_1)
            else:
                rows, separator = text_rows(content, dialect, usual, limits, notes)
            cells = header.below_header(rows, dialect, notes)
            source = _as_arrow(cells)
    except (ValueError, LookupError, OSError, pa.ArrowException) as error:
        raise InputError(f"{name} cannot be read as a table: {str(error).strip()}") from error
    except MemoryError as error:
        raise InputError(f"{name} does not fit in memory. Take a sample.") from error

    cells = cells.apply(lambda column: column.str.strip()).fillna("")
    if not (kept := (cells != "").any(axis=1).to_numpy(bool)).any():
        raise InputError(" ".join([f"{name} has no rows.", *notes]))
    cells = cells[kept].reset_index(drop=True).rename_axis("row")
    if format_1:
        cells = cells.set_axis(header.distinct(header.tidy(cells.columns)), axis=1)
    else:
        cells = _without_totals(header.with_own_names(cells, notes), notes)
    source = source.rename_columns(header.distinct(source.column_names))
    return RawTable(cells, dialect, separator, notes, source=lambda: source.filter(kept))


def _as_arrow(cells: pd.DataFrame) -> pa.Table:
    return pa.table([pa.array(column) for _, column in cells.items()], list(cells))


def _unpacked(content: bytes, limits: Limits) -> bytes:
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while file.read(2**24):  # its size first, which takes no memory
                limits.require(size=file.tell())
        return gzip.decompress(content)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"it is a gzip file that is damaged or cut short ({error}).") from error


def _format_of(content: bytes, suffix: str) -> str:
    if suffix in PARQUET or content[:4] == content[-4:] == b"PAR1":
        return "parquet"
    if suffix in JSON_LINES or re.match(rb'{"[^\n]*}\s*\n{"', content):
        return "json"
    parts = (b"xl/workbook.", b"opendocument.spreadsheet")
    if content.startswith(OLD_EXCEL) or (
        content.startswith(ZIP) and (suffix in EXCEL or any(part in content for part in parts))
    ):
        return "workbook"
    for what, starts in OTHER_FORMATS.items():
        if content.startswith(starts):
            raise ValueError(f"it is {what}.")
    if suffix in EXCEL:
        raise ValueError("despite its name, it is no workbook. If it is text, call it .csv.")
    return "text"


def _without_totals(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    if rows := totals_rows(cells):
        listed = ", ".join(str(row + 1) for row in rows[:10])
        which = f"data row {listed}" if len(rows) == 1 else f"{len(rows):,} data rows ({listed})"
        notes.append(f"Left out {which}: totals of the other rows.")
    return cells.drop(index=rows) if rows else cells
