"""From a table to the features, label and groups that a layout names, now and for later rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fairteach.data.column_types import ColumnType
from fairteach.data.files import Conventions, read_file, read_frame
from fairteach.data.frames import as_frame
from fairteach.data.images import ImageSet, holds_images
from fairteach.data.selection import commonest, groups_of, joint_names, label_of, source_of
from fairteach.data.settings import Dialect, Layout, SplitSettings
from fairteach.data.table import assign_units
from fairteach.data.typer import RawTable
from fairteach.errors import InputError

MAX_ROWS = 1_000_000  # to learn from
MAX_FEATURES = 2_060


@dataclass(frozen=True)
class Records:
    """A table's labelled rows. All parts have the same index: the row's position in the source."""

    features: pd.DataFrame
    """Numbers and text, with NaN where a value is missing."""
    label: pd.Series
    group: pd.Series
    unit: pd.Series
    """Rows with the same number stay on one side of a split."""


def path_of(data: Any) -> Path | None:
    """Give the path that `data` is, or None if it is a table in memory."""
    return Path(data) if isinstance(data, str | PathLike) else None


def open_table(data: Any, dialect: Dialect) -> RawTable:
    """Open a table to learn from: a frame, a file, or a folder or zip file of images."""
    path = path_of(data)
    if path is None:
        return read_frame(data, dialect, MAX_ROWS)
    if holds_images(path):
        return _table_of_images(path, dialect)
    return read_file(path, dialect, MAX_ROWS)


def read_raw_table(paths: Sequence[Path], layout: Layout) -> RawTable:
    """Join the files' rows, make the layout's replacements, and select the rows that it keeps."""
    raw = read_file(paths[0], layout, MAX_ROWS)
    for path in paths[1:]:
        raw = _joined(raw.as_text(), read_file(path, layout, MAX_ROWS).as_text())
    if layout.replace:
        raw = raw.as_text()
        raw = replace(raw, cells=raw.cells.replace(layout.replace))
    for name, values in layout.keep.items():
        column = raw.text(name)
        if absent := sorted(set(values) - set(column)):
            raise InputError(
                f"`keep` asks for `{absent[0]}` in `{name}`, which no row has. {commonest(column)}"
            )
        raw = replace(raw, cells=raw.cells[column.isin(values)])
    return raw


def to_records(raw: RawTable, layout: Layout) -> Records:
    """Read what the layout names. Rows with no label are left out, and the notes say so."""
    label = label_of(raw, layout.label)
    names = _feature_names(raw, layout)
    group = joint_names(groups_of(raw, layout.groups))
    unit = _units(raw, layout)
    features = raw.features(names)
    labelled = label.notna()
    if not labelled.all():
        raw.notes.append(f"Left out {(~labelled).sum():,} rows in which `{label.name}` is missing.")
    return Records(features[labelled], label[labelled].astype(int), group[labelled], unit[labelled])


def split_records(
    raw: RawTable, layout: Layout, split: SplitSettings, seed: int
) -> tuple[RawTable, Records, np.ndarray]:
    """Split the rows, and read them as the training and validation rows alone decide.

    Returns
    -------
    raw : RawTable
        The table, with the types that those rows gave it.
    records : Records
    parts : ndarray of str
        Each record's part: "train", "validation" or "test".
    """
    unit = _units(raw, layout)[label_of(raw, layout.label).notna()]
    parts = pd.Series(assign_units(unit, split, seed), unit.index)
    raw = raw.fitted(parts.index[parts != "test"])
    records = to_records(raw, layout)
    return raw, records, parts.reindex(records.unit.index).to_numpy(str)


@dataclass(frozen=True)
class Reading:
    """How a model's training rows were read, so that other rows are read in the same way."""

    types: dict[str, ColumnType] = field(default_factory=dict)
    decimal_comma: bool = False
    conventions: Conventions = field(default_factory=Conventions)

    @classmethod
    def of(cls, raw: RawTable) -> Self:
        """Note how the columns that have been asked for were read."""
        options = {option.name: getattr(raw.dialect, option.name) for option in fields(Dialect)}
        return cls(dict(raw.types), raw.decimal_comma, Conventions(Dialect(**options)))

    def read(self, data: Any, options: Dialect, needed: Collection[str] = ()) -> RawTable:
        """Open new rows that have the `needed` columns, however they are held or saved.

        The `options` that are given now come first. The stored separator and header are used if
        the columns are not found without them, and the stored sheet and encoding where they apply.
        Of a frame, every row is kept.
        """
        stored = self.conventions.dialect
        dialect = replace(options, na=stored.na if options.na is None else options.na)
        path = path_of(data)
        if path is None:
            raw = RawTable.of_frame(as_frame(data, "the rows"), dialect)
        elif holds_images(path):
            raw = _table_of_images(path, dialect)
        else:
            raw = self._read_file(path, dialect, needed)
        raw.decimal_comma = self.decimal_comma
        raw.usual_decimal = stored.decimal
        raw.types = {raw.name(name): known for name, known in self.types.items() if raw.has(name)}
        return raw

    def _read_file(self, path: Path, dialect: Dialect, needed: Collection[str]) -> RawTable:
        stored = self.conventions.dialect
        as_before = replace(
            dialect,
            separator=dialect.separator or stored.separator,
            encoding=dialect.encoding or stored.encoding,
            header=stored.header if dialect.header is True else dialect.header,
        )

        def attempt(dialect: Dialect) -> RawTable:
            raw = read_file(path, dialect, conventions=self.conventions)
            for name in needed:
                raw.name(name)
            return raw

        try:
            return attempt(dialect)
        except InputError:
            if as_before == dialect:
                raise
            return attempt(as_before)


def _table_of_images(path: Path, dialect: Dialect) -> RawTable:
    images = ImageSet.of(path, dialect)
    return replace(images.table, images=images)


def _joined(first: RawTable, second: RawTable) -> RawTable:
    """Put the rows of one table of text under those of another."""
    later = second.cells.set_axis(second.cells.index + first.cells.index[-1] + 1)
    cells = pd.concat([first.cells, later]).fillna("")
    return replace(first, cells=cells, notes=[*first.notes, *second.notes], source=None)


def _units(raw: RawTable, layout: Layout) -> pd.Series:
    unit = pd.Series(range(len(raw.cells)), raw.cells.index)
    if layout.split_by:  # a row with no such value stands alone
        unit = unit.groupby(raw.text(layout.split_by)).transform("first").fillna(unit)
    return unit


def _feature_names(raw: RawTable, layout: Layout) -> list[str]:
    """A column that is itself a group is no feature. `age` is one in `age<=25`, unless hidden."""
    label = source_of(raw, layout.label)
    asked_for = [raw.name(name) for name in layout.features or []]
    if label in asked_for:
        raise InputError(f"`{label}` is the label. Remove it from `features`.")
    if label in (source_of(raw, group) for group in layout.groups):
        raise InputError(f"`{label}` is both the label and a group. Choose two columns.")
    groups = [group for group in layout.groups if layout.hide_group or raw.has(group)]
    others = {label, *(source_of(raw, group) for group in groups)}
    others |= {raw.name(name) for name in [*layout.drop, layout.split_by] if name}
    names = [name for name in dict.fromkeys(asked_for or raw.cells) if name not in others]
    if not 1 <= len(names) <= MAX_FEATURES:
        raise InputError(
            f"There must be 1 to {MAX_FEATURES:,} columns to learn from, besides the label and "
            f"the group, and there are {len(names):,}. Check --drop, or `features` in the layout."
        )
    return names
