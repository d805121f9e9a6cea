"""A user's table, from a file or from Python. Every command and the pipeline read tables here."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from fairteach.data import chats, delimited
from fairteach.data.frames import as_frame, is_empty
from fairteach.data.settings import MAX_BYTES, MAX_CELLS, MAX_ROWS, Dialect, Limits
from fairteach.data.spelling import TEXT, require_text
from fairteach.data.totals import totals_rows
from fairteach.data.typer import RawTable
from fairteach.data.workbook import sheet_rows
from fairteach.errors import InputError

EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
# How files of each kind start.
GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"
OLD_EXCEL = b"\xd0\xcf\x11\xe0"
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
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
"""Beside a null, pandas would make a float of a long integer, and round it."""


@dataclass(frozen=True)
class Conventions:
    """How a model's training file was read, where that bears on reading another."""

    dialect: Dialect = field(default_factory=Dialect)
    """The options that the user gave. Its sheet and encoding are preferred in the new file."""
    percent_as_shown: bool = True
    """Whether a workbook's 50% is 50, and not the 0.5 that it stores."""
    tidy: bool = True
    """Whether copies of a column are left out."""


def read_file(
    path: Path, dialect: Dialect, max_rows: int = MAX_ROWS, conventions: Conventions | None = None
) -> RawTable:
    """Read Parquet, a workbook, JSON Lines or delimited text, packed with gzip or not.

    Empty rows and totals are left out. With a model's `conventions`, the rows are for that model
    to score, and all of them are kept.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than the limit of 1 GB. Take a sample.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    return read_bytes(content, path.name, dialect, max_rows, conventions)


def read_bytes(
    content: bytes,
    name: str,
    dialect: Dialect,
    max_rows: int = MAX_ROWS,
    conventions: Conventions | None = None,
) -> RawTable:
    """Read the content of a file with this name, as `read_file` does."""
    for word in dialect.na or []:
        require_text(word)
    limits = Limits.of_file(len(content), max_rows)
    try:
        raw, source = _parse(content, name, dialect, limits, conventions)
    except (ValueError, LookupError, OSError, pa.ArrowException) as error:
        raise InputError(f"{name} cannot be read as a table: {str(error).strip()}") from error
    except MemoryError as error:
        raise InputError(f"{name} does not fit in memory. Take a sample.") from error
    source = source.rename_columns(delimited.distinct(source.column_names))
    if conventions is None:
        filled = _filled_rows(raw, name)
        return _tidied(replace(raw, source=lambda: source.filter(filled)), filled)
    if raw.cells.empty:
        raise InputError(" ".join([f"{name} has no rows.", *raw.notes]))
    cells = raw.cells.rename_axis("row")
    if conventions.tidy:
        cells = delimited.with_distinct_names(cells, raw.notes)
    else:
        cells = cells.set_axis(delimited.distinct(delimited.tidy(cells.columns)), axis=1)
    return replace(raw, cells=cells, source=lambda: source)


def read_frame(table: Any, dialect: Dialect, max_rows: int = MAX_ROWS) -> RawTable:
    """Take a table from Python as the file that it was read from would be taken.

    A named index is a column, and empty rows and totals are left out.
    """
    frame = as_frame(table, "the data")
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    try:
        limits = Limits(max_rows, MAX_CELLS, MAX_BYTES)
        limits.require(rows=len(frame), columns=frame.shape[1], cells=frame.size)
    except ValueError as error:
        raise InputError(f"The data cannot be read: {error}") from error
    raw = RawTable.of_frame(frame, dialect)
    return _tidied(raw, _filled_rows(raw, "The table"))


def _parse(
    content: bytes, name: str, dialect: Dialect, limits: Limits, conventions: Conventions | None
) -> tuple[RawTable, pa.Table]:
    """Give all rows as cells, and as the file has them."""
    if content.startswith(GZIP):
        content = _unpacked(content, limits)
    kind = _format_of(content, Path(name.lower().removesuffix(".gz")).suffix)
    notes = []
    if dialect.sheet is not None and kind != "workbook":
        notes.append(f"{name} has no sheets, so --sheet does not apply to it.")
    if kind == "parquet":
        source, frame = _read_parquet(content, limits)
        return replace(RawTable.of_frame(frame, dialect), notes=notes), source

    separator = None
    every_row = conventions is not None
    conventions = conventions or Conventions()
    usual = conventions.dialect
    if kind == "json":
        cells = _read_json_lines(content, limits)
    elif kind == "workbook":
        percent = conventions.percent_as_shown
        rows = sheet_rows(content, dialect, usual, limits, notes, percent=percent)
        cells = delimited.frame_of_rows(rows, dialect, notes, every_row=every_row)
    else:
        cells, separator = delimited.read_text(
            content, dialect, usual, limits, notes, every_row=every_row
        )
    stripped = cells.apply(_stripped).fillna("")
    raw = RawTable(stripped, dialect, separator, notes, has_nulls=kind != "text")
    return raw, _as_arrow(cells)


def _stripped(column: pd.Series) -> pd.Series:
    stripped = column.str.strip()
    return column if stripped.equals(column) else stripped  # so that one copy is kept


def _filled_rows(raw: RawTable, name: str) -> np.ndarray:
    """Mark the rows that are not empty. There must be one."""
    filled = np.zeros(len(raw.cells), bool)
    for _, column in raw.cells.items():
        filled |= ~is_empty(column)
        if filled.all():
            break
    if not filled.any():
        raise InputError(" ".join([f"{name} has no rows.", *raw.notes]))
    return filled


def _tidied(raw: RawTable, filled: np.ndarray) -> RawTable:
    """Number the filled rows, leave out totals, and give each column a name of its own."""
    cells = raw.cells if filled.all() else raw.cells[filled]
    cells = cells.reset_index(drop=True).rename_axis("row")
    cells = delimited.with_distinct_names(cells, raw.notes)
    if rows := totals_rows(cells):
        listed = ", ".join(str(row + 1) for row in rows[:10])
        which = f"data row {listed}" if len(rows) == 1 else f"{len(rows):,} data rows ({listed})"
        raw.notes.append(f"Left out {which}: totals of the other rows.")
        cells = cells.drop(index=rows)
    names = zip(delimited.tidy(raw.cells.columns), raw.cells.columns, strict=True)
    headers = {name: header for name, header in names if name not in raw.cells and header.strip()}
    return replace(raw, cells=cells, headers=headers)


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


def _read_json_lines(content: bytes, limits: Limits) -> pd.DataFrame:
    """Give the cells as text. A list of numbers, or an object, is a column for each part."""
    limits.require(rows=content.count(b"\n") - 1)
    rows = []
    names = set[str]()
    for number, line in enumerate(content.splitlines(), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise ValueError(f"line {number} is not JSON: {cause}.") from error
        if not isinstance(row, dict):
            raise ValueError(f'line {number} is no object, such as {{"text": "A dog runs."}}.')
        cells = dict(cell for name, value in row.items() for cell in _json_cells(name, value))
        rows.append(cells)
        names.update(cells)
        limits.require(columns=len(names), cells=len(names) * len(rows))
    return pd.DataFrame(rows, dtype=TEXT)


def _json_cells(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and value and all(type(part) in (int, float) for part in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, part in value.items():
            yield _json_text(f"{name}_{key}"), _json_text(part)
    else:
        yield _json_text(name), _json_text(value)


def _json_text(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON allows half of a surrogate pair


def _read_parquet(content: bytes, limits: Limits) -> tuple[pa.Table, pd.DataFrame]:
    """Read a Parquet file as its own table, and as a frame in which each column keeps its type.

    A named index is a column of both. In the frame, a list or a struct is a column for each part.
    """
    pa.array(pd.array([], "period[D]"))  # makes pandas tell Arrow of its periods and intervals
    file = parquet.ParquetFile(pa.BufferReader(content))
    _require_small(content, file, limits)
    try:
        table = _with_index(file.read())
    except (TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"what pandas noted about its index is damaged ({error}).") from error
    table.validate(full=True)
    width = sum(_width(column) for column in table.columns)
    limits.require(columns=width, cells=width * len(table))
    columns = zip(table.column_names, table.columns, strict=True)
    parts = [part for name, column in columns for part in _parts(name, column)]
    return table, pd.concat([pd.DataFrame(index=range(len(table))), *parts], axis=1)


def _require_small(content: bytes, file: parquet.ParquetFile, limits: Limits) -> None:
    """Check the limits by the footer, before the file is read."""
    facts = file.metadata
    limits.require(rows=facts.num_rows, columns=facts.num_columns)
    groups = [facts.row_group(group) for group in range(facts.num_row_groups)]
    limits.require(rows=sum(group.num_rows for group in groups))
    _require_sound_footer(facts, len(content))
    chunks = [[group.column(leaf) for group in groups] for leaf in range(facts.num_columns)]
    counts = [sum(chunk.num_values for chunk in leaf) for leaf in chunks]
    size = sum(chunk.total_uncompressed_size for leaf in chunks for chunk in leaf)
    fixed_size = sum(file.schema.column(leaf).length * n for leaf, n in enumerate(counts))
    limits.require(cells=sum(counts), size=max(size, fixed_size))
    _require_little_text(content, file, chunks, limits)


def _require_little_text(
    content: bytes,
    file: parquet.ParquetFile,
    chunks: list[list[parquet.ColumnChunkMetaData]],
    limits: Limits,
) -> None:
    """Sum the size of all text without spelling it out, since repeated text is stored once."""
    facts = file.metadata
    size = 0
    for position, leaf in enumerate(chunks):
        column = file.schema.column(position)
        if column.physical_type != "BYTE_ARRAY":
            continue
        # Text that is stored as differences cannot be kept as a dictionary: take a little at once.
        delta = any(code.startswith("DELTA") for chunk in leaf for code in chunk.encodings)
        reader = parquet.ParquetFile(
            pa.BufferReader(content), metadata=facts, read_dictionary=[] if delta else [column.path]
        )
        for group in range(facts.num_row_groups):
            for batch in reader.iter_batches(32 if delta else 2**16, [group], [column.path]):
                size += sum(map(_text_size, batch.columns))
                limits.require(size=size)


def _require_sound_footer(facts: parquet.FileMetaData, size: int) -> None:
    """Arrow aborts the process when asked about a damaged column, but raises when it reads one.

    So it is made to read blank bytes with this footer. It gets to a page only if that is sound.
    """
    blank = parquet.ParquetFile(pa.BufferReader(bytes(size)), metadata=facts, pre_buffer=True)
    try:
        next(blank.iter_batches(1, use_threads=False), None)
    except OSError as error:
        if "page header" not in str(error):
            raise


def _text_size(values: pa.Array) -> int:
    if pa.types.is_dictionary(values.type):
        return pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    if pa.types.is_struct(values.type):
        return sum(map(_text_size, values.flatten()))
    nested = _is_list(values.type) or pa.types.is_map(values.type)
    return _text_size(values.values) if nested else values.nbytes


def _is_list(kind: pa.DataType) -> bool:
    return type(kind) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def _is_chat(kind: pa.DataType) -> bool:
    if not (_is_list(kind) and pa.types.is_struct(kind.value_type)):
        return False
    return chats.are_message_keys(field.name for field in kind.value_type)


def _width(column: pa.ChunkedArray) -> int:
    if _is_chat(column.type):
        return 1
    if _is_list(column.type):
        return pc.max(pc.list_value_length(column)).as_py() or 1
    return max(column.type.num_fields, 1)


def _with_index(table: pa.Table) -> pa.Table:
    """Put a named index first. pandas stores it last or, if it is a range, in the metadata."""
    indexes = (table.schema.pandas_metadata or {}).get("index_columns", [])
    table = table.replace_schema_metadata()
    for index in reversed(indexes):
        if isinstance(index, dict):
            values = range(index["start"], index["stop"], index["step"])
            if index["name"] is not None and len(values) == len(table):
                table = table.add_column(0, str(index["name"]), pa.array(values, pa.int64()))
        elif index in table.column_names:
            column = table[index]
            table = table.drop_columns(index)
            if not index.startswith("__index_level_"):
                table = table.add_column(0, index, column)
    return table


def column_parts(name: str, column: pa.ChunkedArray) -> list[tuple[str, pa.ChunkedArray]]:
    """Split a struct or a list into its named parts. A chat, or any other column, stays whole."""
    if pa.types.is_struct(column.type):
        names = [f"{name}_{field.name}" for field in column.type]
        return list(zip(names, column.flatten(), strict=True))
    if _is_list(column.type) and not _is_chat(column.type):
        width = _width(column)
        padded = pc.list_slice(column, 0, width, return_fixed_size_list=True)
        return [(f"{name}_{i}", pc.list_element(padded, i)) for i in range(width)]
    return [(name, column)]


def _parts(name: str, column: pa.ChunkedArray) -> list[pd.Series]:
    if _is_chat(column.type):
        return [pd.Series(map(chats.as_cell, column.to_pylist()), dtype=TEXT, name=name)]
    return [_series(part, part_name) for part_name, part in column_parts(name, column)]


def _series(column: pa.ChunkedArray, name: str) -> pd.Series:
    try:
        types_mapper = NULLABLE.get if column.type in NULLABLE else None
        return column.to_pandas(types_mapper=types_mapper).rename(name)
    except (NotImplementedError, OverflowError) as error:
        raise ValueError(f"a value of type {column.type} is out of range.") from error
