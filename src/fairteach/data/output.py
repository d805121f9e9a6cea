"""A user's table written out again, with its cells as they were.

Outputs that appear whole or not at all, and that replace nothing of the user's.
"""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from fairteach.data.files import PARQUET
from fairteach.errors import InputError


def moved_aside(theirs: Collection[str], ours: Collection[str]) -> dict[str, str]:
    """New names for the user's columns that have a name that we need: `input_` goes in front."""
    renamed: dict[str, str] = {}
    for name in (name for name in theirs if name in ours):
        new = name
        while new in theirs:
            new = f"input_{new}"
        renamed[name] = new
    return renamed


def beside(theirs: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    """The user's columns, then ours."""
    renamed = moved_aside(theirs.columns, ours.columns)
    return pd.concat([theirs.rename(columns=renamed), ours], axis=1)


@contextmanager
def whole_file(path: Path, *inputs: Path) -> Iterator[Path]:
    """Gives another name to write to. The file gets its own once that has succeeded."""
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"--out would overwrite {path}, which is an input. Choose another name.")
    with _staged(path) as staging:
        yield staging / "new"
        (staging / "new").replace(path)


def require_replaceable(folder: Path, outputs: Collection[set[str]]) -> None:
    """A folder may be new, empty, or hold just the files of an earlier run: one of `outputs`."""
    if folder.resolve() == Path.cwd() or (folder.exists() and not folder.is_dir()):
        raise InputError(f"--out must name a folder of its own, and {folder} is not one.")
    with _staged(folder.resolve()):  # so that a place that cannot be written fails at once
        names = {path.name for path in folder.glob("*")} - {".DS_Store"}
    if names and names not in outputs:
        foreign = min(names.difference(*outputs) or names)
        raise InputError(
            f"{folder} holds {foreign}, and is not just the output of an earlier run. "
            "Choose another --out, or move that away."
        )


@contextmanager
def whole_folder(folder: Path, outputs: Collection[set[str]]) -> Iterator[Path]:
    require_replaceable(folder, outputs)
    with _staged(folder := folder.resolve()) as staging:
        (staging / "new").mkdir()
        yield staging / "new"
        try:
            if folder.exists():
                folder.rename(staging / "old")
            (staging / "new").rename(folder)
        finally:
            if (staging / "old").exists() and not folder.exists():
                (staging / "old").rename(folder)


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    staging = path.parent / f".unfinished.{os.getpid()}.{path.name}"
    try:
        staging.mkdir(parents=True, exist_ok=True)
        yield staging
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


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


FORMULA = r"'*[=+\-@\t\r]"  # what a spreadsheet would evaluate


def _on_text(frame: pd.DataFrame, change: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    frame = frame.copy()
    for name, values in frame.select_dtypes("str").items():
        frame[name] = change(values)
    return frame


def is_formula(text: pd.Series) -> pd.Series:
    """A signed amount, such as -5% or -$1 200, is none."""
    return text.str.match(FORMULA) & ~text.str.fullmatch(r"[+-][\d., %$€£¥]*([eE][+-]?\d+)?")


def _defuse(text: pd.Series) -> pd.Series:
    return text.mask(is_formula(text), "'" + text)


def write_csv(
    frame: pd.DataFrame, path: Path, *, exact: bool = False, separator: str = ","
) -> None:
    """Text that looks like a formula gets an apostrophe in front. An undefined number is empty."""
    _on_text(frame.infer_objects(), _defuse).to_csv(
        path,
        sep=separator,
        header=list(_defuse(frame.columns.to_series())),
        index=False,
        float_format=None if exact else "%.6g",
    )


def write_large_csv(frame: pd.DataFrame, path: Path) -> None:
    """As an exact `write_csv`, and ten times as fast. All text is quoted, and 1.0 is 1."""
    table = pa.Table.from_pandas(_on_text(frame.infer_objects(), _defuse), preserve_index=False)
    csv.write_csv(table.rename_columns(list(_defuse(frame.columns.to_series()))), path)


def read_csv(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, dtype={"group": str}, keep_default_na=False, na_values=[""])
    return _on_text(frame, as_written)


def as_written(text: pd.Series) -> pd.Series:
    """Without the apostrophes that `write_csv` put in front."""
    return text.str.replace(f"^'({FORMULA})", r"\1", regex=True)
