"""From a sheet to the features, label and groups that a layout names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from fairteach.data.files import read_file
from fairteach.data.groups import joint_names
from fairteach.data.selection import commonest, groups_of, label_of, source_of
from fairteach.data.settings import Layout
from fairteach.data.sheet import Sheet
from fairteach.errors import InputError

MAX_ROWS, MAX_FEATURES = 1_000_000, 200


@dataclass(frozen=True)
class Records:
    """All have the same index: the row's position in the source."""

    features: pd.DataFrame
    """Numbers and text, with NaN where a value is missing."""
    label: pd.Series
    group: pd.Series
    unit: pd.Series
    """Rows with the same number stay on one side of a split."""


def read_sheet(paths: Sequence[Path], layout: Layout) -> Sheet:
    """The files' rows in a row, with the layout's replacements, and only those that it keeps."""
    sheets = [read_file(path, layout, MAX_ROWS) for path in paths]
    cells = pd.concat([sheet.cells for sheet in sheets], ignore_index=True).rename_axis("row")
    sheet = replace(sheets[0], cells=cells.replace(layout.replace))
    for name, values in layout.keep.items():
        column = sheet.text(name)
        for value in sorted(set(values) - set(column)):
            raise InputError(
                f"`keep` asks for `{value}` in `{name}`, which no row has. {commonest(column)}"
            )
        sheet = replace(sheet, cells=sheet.cells[column.isin(values)])
    return sheet


def to_records(sheet: Sheet, layout: Layout) -> Records:
    """Rows with no label are left out, and the sheet's notes say so."""
    label = label_of(sheet, layout.label)
    names = _feature_names(sheet, layout)
    group = joint_names(groups_of(sheet, layout.groups))
    unit = pd.Series(range(len(label)), label.index)
    if layout.split_by:  # a row with no such value stands alone
        unit = unit.groupby(sheet.text(layout.split_by)).transform("first").fillna(unit)
    features = pd.DataFrame({name: sheet.column(name) for name in names})
    if not (labelled := label.notna()).all():
        sheet.notes.append(
            f"Left out {(~labelled).sum():,} rows in which `{label.name}` is missing."
        )
    return Records(features[labelled], label[labelled].astype(int), group[labelled], unit[labelled])


def _feature_names(sheet: Sheet, layout: Layout) -> list[str]:
    """A column that is itself a group is no feature. `age` is one in `age<=25`, unless hidden."""
    label, names = source_of(sheet, layout.label), list(map(sheet.name, layout.features or []))
    if label in names:
        raise InputError(f"`{label}` is the label. Remove it from `features`.")
    if label in (source_of(sheet, group) for group in layout.groups):
        raise InputError(f"`{label}` is both the label and a group. Choose two columns.")
    groups = [group for group in layout.groups if layout.hide_group or sheet.has(group)]
    others = {label, *(source_of(sheet, group) for group in groups)}
    others |= {sheet.name(name) for name in [*layout.drop, layout.split_by] if name}
    names = [name for name in dict.fromkeys(names or sheet.cells) if name not in others]
    if not 1 <= len(names) <= MAX_FEATURES:
        raise InputError(
            f"There must be 1 to {MAX_FEATURES} columns to learn from, besides the label and the "
            f"group, and there are {len(names):,}. Check --drop, or `features` in the layout."
        )
    return names
