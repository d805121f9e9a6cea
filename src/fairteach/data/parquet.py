"""Parquet files, which are checked against the limits before they are expanded."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from fairteach.data.settings import Limits

NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
"""Beside a null, pandas would make a float of a long integer, and round it."""


def read_parquet(content: bytes, limits: Limits) -> tuple[pa.Table, pd.DataFrame]:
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


def _width(column: pa.ChunkedArray) -> int:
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


def _parts(name: str, column: pa.ChunkedArray) -> list[pd.Series]:
    if pa.types.is_struct(column.type):
        parts = zip((field.name for field in column.type), column.flatten(), strict=True)
        return [_series(part, f"{name}_{key}") for key, part in parts]
    if _is_list(column.type):
        width = _width(column)
        padded = pc.list_slice(column, 0, width, return_fixed_size_list=True)
        return [_series(pc.list_element(padded, i), f"{name}_{i}") for i in range(width)]
    return [_series(column, name)]


def _series(column: pa.ChunkedArray, name: str) -> pd.Series:
    try:
        types_mapper = NULLABLE.get if column.type in NULLABLE else None
        return column.to_pandas(types_mapper=types_mapper).rename(name)
    except (NotImplementedError, OverflowError) as error:
        raise ValueError(f"a value of type {column.type} is out of range.") from error
