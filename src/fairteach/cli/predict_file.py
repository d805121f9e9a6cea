"""`fairteach predict`: a stored model on a file."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from fairteach.cli.output import moved_aside, whole_file
from fairteach.data.settings import Dialect
from fairteach.data.tabular.columns import OTHER, meaning
from fairteach.data.tabular.files import PARQUET
from fairteach.data.tabular.groups import joint_names
from fairteach.data.tabular.raw_table import RawTable
from fairteach.data.tabular.selection import groups_of
from fairteach.errors import InputError
from fairteach.estimator.stored import ARRAYS, DOCUMENT, Stored
from fairteach.report.text import is_formula, write_csv

SEPARATORS = {".csv": ",", ".tsv": "\t"}


def predict_file(folder: Path, path: Path, dialect: Dialect, out: Path) -> list[str]:
    """Writes the input's cells with the model's columns, and gives notes for the user."""
    if (kind := out.suffix.lower()) not in (*SEPARATORS, ".parquet"):
        raise InputError(f"--out must end in .csv, .tsv or .parquet, and is {out.name}.")
    stored = Stored.read(folder)
    model = stored.model
    raw = stored.reading.read(path, dialect, needed=list(model.columns.used))
    features = pd.DataFrame({name: raw.column(name) for name in model.columns.used})
    score = model.scores(features, _groups(raw, stored) if model.encoder.sees_group else None)

    ours, given = {"prediction": (score > 0.5).astype(int), "score": score}, raw.original()
    if (probability := model.probability(score)) is not None:
        ours["probability"] = probability
    renamed = moved_aside(given.column_names, ours)
    table = given.rename_columns(renamed)
    for name, values in ours.items():
        table = table.append_column(name, pa.array(values))
    notes = raw.messages()
    with whole_file(out, path, folder / DOCUMENT, folder / ARRAYS) as unfinished:
        if kind in SEPARATORS:
            notes += _write_text(table, unfinished, SEPARATORS[kind])
        else:
            parquet.write_table(_with_pandas_types(table, path, renamed), unfinished)

    rare = (model.columns.apply(features).select_dtypes("str") == OTHER).sum()
    notes += [f"`{name}`: {n:,} rows have a rare or new category." for name, n in rare.items() if n]
    notes += [f"The input's `{old}` is now `{new}`." for old, new in renamed.items()]
    notes += [f"Warning: {warning}" for warning in model.out_of_range(features)]
    if stored.label:
        notes.append(
            f"The prediction 1 stands for `{stored.label}`. The model was taught with "
            f"{model.favourable} as the favourable outcome."
        )
    return [*notes, f"Wrote {out}: {len(table):,} rows, {ours['prediction'].sum():,} predicted 1."]


def _groups(raw: RawTable, stored: Stored) -> pd.Series:
    """A new value in `sex` is refused, although it would make `sex=female` false."""
    for name, known in stored.compared.items():
        seen = set(map(meaning, known))
        if new := [v for v in raw.text(name).dropna().unique() if meaning(v) not in seen]:
            raise InputError(
                f"The group `{new[0]}` in `{name}` was not seen in training. The model knows: "
                f"{', '.join(known[:20])}."
            )
    return joint_names(groups_of(raw, stored.groups, new_rows=True))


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
