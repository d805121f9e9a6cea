"""How a model's training rows were read, so that other files are read in the same way.

From a table's cells to the features, label and groups that a layout names.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from fairteach.data.files import read_file
from fairteach.data.groups import joint_names
from fairteach.data.selection import commonest, groups_of, label_of, source_of
from fairteach.data.settings import Dialect, Layout, SplitSettings
from fairteach.data.splits import assign_units
from fairteach.data.typer import ColumnType, RawTable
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


@dataclass(frozen=True)
class Reading:
    dialect: Dialect
    """The options that the user gave."""
    types: dict[str, ColumnType]
    decimal_comma: bool
    format_1: bool = False
    """Such a model takes a workbook's 50% as 0.5, 1.10 as 1.1, and a totals row as any other."""

    @classmethod
    def of(cls, raw: RawTable) -> Self:
        """Of the columns that have been asked for."""
        options = {option.name: getattr(raw.dialect, option.name) for option in fields(Dialect)}
        return cls(Dialect(**options), dict(raw.types), raw.decimal_comma)

    @classmethod
    def of_format_1(
        cls, numeric: Mapping[str, bool], na: list[str] | None, decimal_comma: bool
    ) -> Self:
        """`numeric` says of each of the model's features whether it holds numbers."""
        types = {name: ColumnType("numbers" if numeric[name] else "text") for name in numeric}
        return cls(Dialect(na=na), types, decimal_comma, format_1=True)

    def to_json(self) -> dict[str, Any]:
        return TypeAdapter(Reading).dump_python(self, mode="json")

    @classmethod
    def from_json(cls, document: Any) -> Self:
        """Raises a ValueError if it is damaged."""
        return TypeAdapter(cls).validate_python(document)

    def read(self, path: Path, given: Dialect, needed: Collection[str] = ()) -> RawTable:
        """A file that may be saved in another way than the first was, and has `needed` columns.

        Options that are `given` now come first. The stored separator and header are used if the
        columns are not found without them, and the stored sheet and encoding where they apply.
        """
        stored = self.dialect
        dialect = replace(given, na=stored.na if given.na is None else given.na)
        as_before = replace(
            dialect,
            separator=given.separator or stored.separator,
            encoding=given.encoding or stored.encoding,
            header=stored.header if given.header is True else given.header,
        )
        try:
            raw = self._read(path, dialect, needed)
        except InputError:
            if as_before == dialect:
                raise
            raw = self._read(path, as_before, needed)
        raw.decimal_comma = self.decimal_comma
        raw.usual_decimal = stored.decimal
        raw.types = {raw.name(name): how for name, how in self.types.items() if raw.has(name)}
        raw.finds_codes = not self.format_1
        return raw

    def _read(self, path: Path, dialect: Dialect, needed: Collection[str]) -> RawTable:
        raw = read_file(path, dialect, usual=self.dialect, format_1=self.format_1)
        for name in needed:
            raw.name(name)
        return raw
