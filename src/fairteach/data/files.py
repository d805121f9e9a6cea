"""A user's table file, as cells of text. Every command and the pipeline read tables here.

A Parquet file's own table, and its cells as text.

JSON Lines: an object on each line, and a column for each key.
"""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from fairteach.data import delimited as header
from fairteach.data.delimited import text_rows, totals_rows
from fairteach.data.settings import MAX_BYTES, MAX_ROWS, Dialect, Limits
from fairteach.data.spelling import require_text
from fairteach.data.typer import RawTable
from fairteach.data.workbook import sheet_rows
from fairteach.errors import InputError


def read_json_lines(content: bytes, limits: Limits) -> pd.DataFrame:
    """The cells as text. A list of numbers, or an object, is a column a part."""
    limits.require(rows=content.count(b"\n") - 1)
    rows, names = [], set[str]()
    for number, line in enumerate(content.splitlines(), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"line {number} is not JSON: {getattr(error, 'msg', error)}."
            ) from error
        if not isinstance(row, dict):
            raise ValueError(f'line {number} is no object, such as {{"text": "A dog runs."}}.')
        rows.append(dict(cell for name, value in row.items() for cell in _cells(name, value)))
        names.update(rows[-1])
        limits.require(columns=len(names), cells=len(names) * len(rows))
    return pd.DataFrame(rows, dtype="str")


def _cells(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and value and all(type(part) in (int, float) for part in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        yield from ((_text(f"{name}_{key}"), _text(part)) for key, part in value.items())
    else:
        yield _text(name), _text(value)


def _text(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON allows half of a surrogate pair


def read_parquet(content: bytes, limits: Limits) -> tuple[pa.Table, pd.DataFrame]:
    """A named index is a column of both. In the cells, a list or a struct is a column a part."""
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
    """Repeated text is stored once, so its size is summed without spelling it out."""
    facts = file.metadata
    limits.require(rows=facts.num_rows, columns=facts.num_columns)
    groups = [facts.row_group(group) for group in range(facts.num_row_groups)]
    limits.require(rows=sum(group.num_rows for group in groups))
    _require_sound_footer(facts, len(content))
    chunks = [[group.column(leaf) for group in groups] for leaf in range(facts.num_columns)]
    counts = [sum(chunk.num_values for chunk in leaf) for leaf in chunks]
    size = sum(chunk.total_uncompressed_size for leaf in chunks for chunk in leaf)
    size = max(size, sum(file.schema.column(leaf).length * n for leaf, n in enumerate(counts)))
    limits.require(cells=sum(counts), size=size)

    size = 0
    for position, leaf in enumerate(chunks):
        if (column := file.schema.column(position)).physical_type != "BYTE_ARRAY":
            continue
        # Text that is stored as differences cannot be kept as a dictionary: take a little at once.
        delta = any(code.startswith("DELTA") for chunk in leaf for code in chunk.encodings)
        reader = parquet.ParquetFile(
            pa.BufferReader(content), metadata=facts, read_dictionary=[] if delta else [column.path]
        )
        for group in range(len(groups)):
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


def _width(column: pa.ChunkedArray) -> int:
    if _is_list(column.type):
        return pc.max(pc.list_value_length(column)).as_py() or 1
    return max(column.type.num_fields, 1)


def _with_index(table: pa.Table) -> pa.Table:
    """pandas stores an index as the last columns, or if it is a range, in the metadata alone."""
    indexes = (table.schema.pandas_metadata or {}).get("index_columns", [])
    table = table.replace_schema_metadata()
    for index in reversed(indexes):
        if isinstance(index, dict):
            values = range(index["start"], index["stop"], index["step"])
            if index["name"] is not None and len(values) == len(table):
                table = table.add_column(0, str(index["name"]), pa.array(values, pa.int64()))
        elif index in table.column_names:
            column, table = table[index], table.drop_columns(index)
            if not index.startswith("__index_level_"):
                table = table.add_column(0, index, column)
    return table


def _parts(name: str, column: pa.ChunkedArray) -> list[pd.Series]:
    if pa.types.is_struct(column.type):
        parts = zip((field.name for field in column.type), column.flatten(), strict=True)
        return [_column_as_text(part).rename(f"{name}_{key}") for key, part in parts]
    if _is_list(column.type):
        padded = pc.list_slice(column, 0, width := _width(column), return_fixed_size_list=True)
        return [
            _column_as_text(pc.list_element(padded, i)).rename(f"{name}_{i}") for i in range(width)
        ]
    return [_column_as_text(column).rename(name)]


def _column_as_text(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_integer(column.type):  # beside a null, pandas would round a long one
        column = column.cast(pa.string())
    try:
        values = column.to_pandas()
        if values.dtype == object:  # bytes need not be text
            values = values.map(_decoded, na_action="ignore")
        return values.astype("str")
    except (NotImplementedError, OverflowError) as error:
        raise ValueError(f"a value of type {column.type} is out of range.") from error


def _decoded(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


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
