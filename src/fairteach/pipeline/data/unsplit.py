"""A data set between preprocessing and its splits: the columns of its layout, still as text.

Each split has other training rows, and those alone say what the text means.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from fairteach.data.groups import constrained
from fairteach.data.reading import Records, to_records
from fairteach.data.selection import source_of
from fairteach.data.settings import Layout
from fairteach.data.table import Table
from fairteach.data.typer import RawTable


def write_unsplit(raw: RawTable, layout: Layout, records: Records, path: Path) -> None:
    """No other column is kept. Of `split_by`, which may name people, only a number is."""
    features = list(records.features)
    used = [*features, *(source_of(raw, each) for each in [layout.label, *layout.groups])]
    cells = raw.cells.loc[records.unit.index, list(dict.fromkeys(used))]
    if layout.split_by and raw.name(layout.split_by) not in cells:
        cells[raw.name(layout.split_by)] = records.unit.astype(int).astype("str")
    categorical = [name for name in map(raw.name, layout.categorical) if name in cells]
    layout = replace(
        layout, features=features, categorical=categorical, drop=[], keep={}, replace={}
    )
    others = replace(raw, cells=raw.cells.drop(columns=used)).decimal_marks
    facts = {
        "layout": TypeAdapter(Layout).dump_python(layout, mode="json"),
        "separator": raw.separator,
        "decimal": others[0] if len(others) == 1 else None,
    }
    cells.attrs = {"reading": json.dumps(facts)}
    cells.to_parquet(path)


def read_unsplit(path: Path) -> tuple[RawTable, Layout]:
    cells = pd.read_parquet(path)
    facts = json.loads(cells.attrs.pop("reading"))
    layout = TypeAdapter(Layout).validate_python(facts["layout"])
    return RawTable(cells, layout, facts["separator"], usual_decimal=facts["decimal"]), layout


def constrained_rows(
    records: Records, deciding: np.ndarray, min_group: int
) -> tuple[Table, np.ndarray, list[str]]:
    """The rows of the groups that are large among the `deciding` rows, their mask, and notes."""
    groups, notes = constrained(records.label[deciding], records.group[deciding], min_group)
    kept = records.group.isin(groups).to_numpy()
    return Table.of(records.features[kept], records.label[kept], records.group[kept]), kept, notes


def read_whole(path: Path) -> Table:
    """For a study that holds no rows out."""
    raw, layout = read_unsplit(path)
    records = to_records(raw, layout)
    return constrained_rows(records, np.ones(len(records.label), bool), layout.min_group)[0]
