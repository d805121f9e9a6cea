"""A user's table written out again, with its cells as they were."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from fairteach.data.tabular.files import PARQUET
from fairteach.errors import InputError
from fairteach.report.text import is_formula, write_csv

SEPARATORS = {".csv": ",", ".tsv": "\t"}


def require_table_name(out: Path) -> None:
    if out.suffix.lower() not in (*SEPARATORS, ".parquet"):
        raise InputError(f"--out must end in .csv, .tsv or .parquet, and is {out.name}.")


def write_table(
    table: pa.Table,
    path: Path,
    out: Path,
    source: Path,
    separator: str | None = None,
    renamed: dict[str, str] | None = None,
) -> list[str]:
    """To `path`, in the format that `out` names. Gives notes on cells that could not stay.

    A .csv gets the `separator` of its source, if one is given.
    """
    if (kind := out.suffix.lower()) in SEPARATORS:
        own = kind == source.suffix.lower() and separator
        return _write_text(table, path, own or SEPARATORS[kind])
    parquet.write_table(_with_pandas_types(table, source, renamed or {}), path)
    return []


def _with_pandas_types(table: pa.Table, path: Path, renamed: dict[str, str]) -> pa.Table:
    """What pandas noted of the input's columns. Without it, it reads Int64 back as floats."""
    noted = parquet.read_schema(path).pandas_metadata if path.suffix.lower() in PARQUET else None
    if not noted:
        return table
    names = {name: name for name in table.column_names} | renamed
    columns = [
        column | dict.fromkeys(["name", "field_name"], names[column["field_name"]])
        for column in noted["columns"]
        if column.get("field_name") in names
    ]
    noted |= {"columns": columns, "index_columns": [], "column_indexes": []}
    return table.replace_schema_metadata({"pandas": json.dumps(noted)})


def _write_text(table: pa.Table, path: Path, separator: str) -> list[str]:
    """Gives a note for each column in which a cell could not stay as it was."""
    frame = pd.DataFrame({name: _cells(table[name]) for name in table.column_names})
    write_csv(frame, path, exact=True, separator=separator)
    counts = {name: is_formula(text).sum() for name, text in frame.select_dtypes("str").items()}
    return [
        f"`{name}`: {count:,} cells have an apostrophe in front, as a spreadsheet would take them "
        "for formulas. A .parquet output keeps them as they are."
        for name, count in counts.items()
        if count
    ]


def _cells(column: pa.ChunkedArray) -> pd.Series:
    """pandas would round long integers beside missing ones, and shorten long lists."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        cells = column.to_pylist()
        text = [v if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in cells]
        return pd.Series(text, dtype="str")
    return (column.cast(pa.string()) if pa.types.is_integer(column.type) else column).to_pandas()
