"""From a table's cells to the features, label and groups that a layout names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.data.settings import Layout, SplitSettings
from fairteach.data.splits import assign_units
from fairteach.data.tabular.files import read_file
from fairteach.data.tabular.groups import joint_names
from fairteach.data.tabular.raw_table import RawTable
from fairteach.data.tabular.selection import commonest, groups_of, label_of, source_of
from fairteach.errors import InputError

MAX_ROWS, MAX_FEATURES = 1_000_000, 2_060


@dataclass(frozen=True)
class Records:
    """All have the same index: the row's position in the source."""

    features: pd.DataFrame
    """Numbers and text, with NaN where a value is missing."""
    label: pd.Series
    group: pd.Series
    unit: pd.Series
    """Rows with the same number stay on one side of a split."""


def read_raw_table(paths: Sequence[Path], layout: Layout) -> RawTable:
    """The files' rows in a row, with the layout's replacements, and only those that it keeps."""
    raws = [read_file(path, layout, MAX_ROWS) for path in paths]
    cells = raws[0].cells
    for raw in raws[1:]:
        cells = pd.concat([cells, raw.cells.set_axis(raw.cells.index + cells.index[-1] + 1)])
    notes = [note for raw in raws for note in raw.notes]
    source = raws[0].source if len(raws) == 1 else None
    raw = replace(
        raws[0], cells=cells.fillna("").replace(layout.replace), notes=notes, source=source
    )
    for name, values in layout.keep.items():
        column = raw.text(name)
        if absent := sorted(set(values) - set(column)):
            raise InputError(
                f"`keep` asks for `{absent[0]}` in `{name}`, which no row has. {commonest(column)}"
            )
        raw = replace(raw, cells=raw.cells[column.isin(values)])
    return raw


def to_records(raw: RawTable, layout: Layout) -> Records:
    """Rows with no label are left out, and the table's notes say so."""
    label = label_of(raw, layout.label)
    names = _feature_names(raw, layout)
    group = joint_names(groups_of(raw, layout.groups))
    unit = _units(raw, layout)
    features = pd.DataFrame({name: raw.column(name) for name in names})
    if not (labelled := label.notna()).all():
        raw.notes.append(f"Left out {(~labelled).sum():,} rows in which `{label.name}` is missing.")
    return Records(features[labelled], label[labelled].astype(int), group[labelled], unit[labelled])


def split_records(
    raw: RawTable, layout: Layout, split: SplitSettings, seed: int
) -> tuple[RawTable, Records, np.ndarray]:
    """The table as its training and validation rows have it read, its records, and their parts."""
    unit = _units(raw, layout)[label_of(raw, layout.label).notna()]
    parts = assign_units(unit, split, seed)
    raw = raw.fitted(unit.index[parts != "test"])
    records = to_records(raw, layout)
    return raw, records, pd.Series(parts, unit.index).reindex(records.unit.index).to_numpy(str)


def _units(raw: RawTable, layout: Layout) -> pd.Series:
    unit = pd.Series(range(len(raw.cells)), raw.cells.index)
    if layout.split_by:  # a row with no such value stands alone
        unit = unit.groupby(raw.text(layout.split_by)).transform("first").fillna(unit)
    return unit


def _feature_names(raw: RawTable, layout: Layout) -> list[str]:
    """A column that is itself a group is no feature. `age` is one in `age<=25`, unless hidden."""
    label, names = source_of(raw, layout.label), list(map(raw.name, layout.features or []))
    if label in names:
        raise InputError(f"`{label}` is the label. Remove it from `features`.")
    if label in (source_of(raw, group) for group in layout.groups):
        raise InputError(f"`{label}` is both the label and a group. Choose two columns.")
    groups = [group for group in layout.groups if layout.hide_group or raw.has(group)]
    others = {label, *(source_of(raw, group) for group in groups)}
    others |= {raw.name(name) for name in [*layout.drop, layout.split_by] if name}
    names = [name for name in dict.fromkeys(names or raw.cells) if name not in others]
    if not 1 <= len(names) <= MAX_FEATURES:
        raise InputError(
            f"There must be 1 to {MAX_FEATURES:,} columns to learn from, besides the label and "
            f"the group, and there are {len(names):,}. Check --drop, or `features` in the layout."
        )
    return names
