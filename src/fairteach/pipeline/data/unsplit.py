"""A data set between preprocessing and its splits: the columns of its layout, not yet typed.

Each split has other training rows, and those alone say what the cells mean.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from fairteach.data.reading import Records, to_records
from fairteach.data.selection import constrained, source_of
from fairteach.data.settings import Layout
from fairteach.data.spelling import TEXT
from fairteach.data.table import Table
from fairteach.data.typer import RawTable


def write_unsplit(raw: RawTable, layout: Layout, records: Records, path: Path) -> None:
    """Write the cells of the records' features, label and groups to Parquet, with their layout.

    No other column is kept. Of `split_by`, which may name people, only a number is.
    """
    features = list(records.features)
    sources = [source_of(raw, column) for column in [layout.label, *layout.groups]]
    used = list(dict.fromkeys([*features, *sources]))
    cells = raw.cells.loc[records.unit.index, used]
    if layout.split_by and raw.name(layout.split_by) not in cells:
        cells[raw.name(layout.split_by)] = records.unit.astype(int).astype(TEXT)

    # What the layout drops, keeps and replaces has been done, and must not be done again.
    codes = dict.fromkeys(map(raw.name, [*layout.categorical, *raw.dialect.categorical]))
    categorical = [name for name in codes if name in cells]
    remaining_layout = replace(
        layout, features=features, categorical=categorical, drop=[], keep={}, replace={}
    )
    # The columns that are left out may be all that shows the file's decimal mark.
    other_marks = replace(raw, cells=raw.cells.drop(columns=used)).decimal_marks
    reading = {
        "layout": TypeAdapter(Layout).dump_python(remaining_layout, mode="json"),
        "separator": raw.separator,
        "decimal": other_marks[0] if len(other_marks) == 1 else None,
        "has_nulls": raw.has_nulls,
        "text_is_chosen": raw.text_is_chosen,
    }
    cells.attrs = {"reading": json.dumps(reading)}
    cells.to_parquet(path)


def read_unsplit(path: Path) -> tuple[RawTable, Layout]:
    """Read what `write_unsplit` wrote."""
    cells = pd.read_parquet(path)
    reading = json.loads(cells.attrs.pop("reading"))
    layout = TypeAdapter(Layout).validate_python(reading["layout"])
    raw = RawTable(
        cells,
        layout,
        reading["separator"],
        usual_decimal=reading["decimal"],
        # An earlier release stored only text, and wrote neither key.
        has_nulls=reading.get("has_nulls", False),
        text_is_chosen=reading.get("text_is_chosen", False),
    )
    return raw, layout


def constrained_rows(
    records: Records, deciding: np.ndarray, min_group: int
) -> tuple[Table, np.ndarray, list[str]]:
    """Keep the rows of the groups that are large enough to be constrained.

    Parameters
    ----------
    records : Records
        All rows.
    deciding : ndarray of bool
        The rows among which a group's size is counted.
    min_group : int
        The smallest size.

    Returns
    -------
    rows : Table
    kept : ndarray of bool
        Which of the records those are.
    notes : list of str
        On the groups that were left out.
    """
    groups, notes = constrained(records.label[deciding], records.group[deciding], min_group)
    kept = records.group.isin(groups).to_numpy()
    rows = Table.of(records.features[kept], records.label[kept], records.group[kept])
    return rows, kept, notes


def read_whole(path: Path) -> Table:
    """Read an unsplit data set as one table, for a study that holds no rows out."""
    raw, layout = read_unsplit(path)
    records = to_records(raw, layout)
    every_row = np.ones(len(records.label), bool)
    rows, _, _ = constrained_rows(records, every_row, layout.min_group)
    return rows
