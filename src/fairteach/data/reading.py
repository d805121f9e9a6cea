"""From a table to the features, label and groups that a layout names, now and for later rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fairteach.data import spelling
from fairteach.data.column_types import (
    POSIX_HORIZON,
    ColumnType,
    ambiguous_date,
    ambiguous_mark,
)
from fairteach.data.files import Conventions, read_file, read_frame
from fairteach.data.frames import as_frame, written
from fairteach.data.images import ARRAY_SUFFIXES, ImageSet, holds_images
from fairteach.data.selection import commonest, groups_of, joint_names, label_of, source_of
from fairteach.data.settings import Dialect, Layout, SplitSettings
from fairteach.data.spelling import OTHER_MARK, TEXT
from fairteach.data.table import assign_units
from fairteach.data.typer import (
    DOLLARS,
    LARGEST,
    MISSING,
    NO_NUMBER,
    RawTable,
    expanded,
    plain_name,
    words_for_missing,
)
from fairteach.data.vectors import read_vectors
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
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return read_vectors(path, dialect)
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


def to_records(raw: RawTable, layout: Layout, label: pd.Series | None = None) -> Records:
    """Read what the layout names. Rows with no label are left out, and the notes say so.

    A `label` that is not of two classes is given, for the rows that have one.
    """
    if label is None:
        label = label_of(raw, layout.label).dropna().astype(int)
    names = feature_names(raw, layout)
    group = joint_names(groups_of(raw, layout.groups))
    unit = _units(raw, layout)
    features = raw.features(names)
    labelled = raw.cells.index.isin(label.index)
    if not labelled.all():
        raw.notes.append(f"Left out {(~labelled).sum():,} rows in which `{label.name}` is missing.")
    return Records(features[labelled], label, group[labelled], unit[labelled])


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


@dataclass
class NewRows(RawTable):
    """Rows for a model to score. A cell is read by what it shows and by the training rows' types.

    The other rows never change what it means. They can only settle what would be refused without
    them, or show that the training rows' way is not this table's, which is refused too.
    """

    told_decimal: str | None = None
    """The mark that the user gave for the training rows."""
    unreadable: dict[str, pd.Series] = field(default_factory=dict)
    """By column, the cells that are not of its type, as they are written. They count as missing."""

    def text(self, wanted: str) -> pd.Series:
        """Read a column as text. A model matches each spelling with its own categories."""
        return self._words(self.name(wanted))

    def numbers(self, wanted: str) -> pd.Series:
        """Read a column as floats."""
        name = self.name(wanted)
        if self.cells[name].dtype == TEXT:
            values = self._present(name, MISSING + NO_NUMBER)
            numbers = self._numbers_of(name, values)
            percent = values.str.endswith("%").to_numpy(bool)
        else:
            values = numbers = self._typed(name, "numbers")
            percent = np.zeros(len(values), bool)
        numbers = self._noting_unreadable(name, values, numbers.where(numbers.abs() < LARGEST))
        return self._in_known_unit(name, numbers, percent)

    def _numbers_of(self, name: str, values: pd.Series) -> pd.Series:
        codes, distinct = pd.factorize(values)
        spellings = spelling.as_numerals(distinct)
        readings = {
            mark: expanded(spelling.digits_of(spellings, mark).astype(float), codes, values)
            for mark in ".,"
        }
        known = self.type_of(name)
        if self.separator is None and not (known.thousands and known.decimal == ","):
            # A workbook's or JSON's own numbers reach us as text with a point.
            readings[","] = readings[","].where(values.str.contains(","), readings["."])
        if self.dialect.decimal:
            return readings[self.dialect.decimal]
        numbers = readings["."].fillna(readings[","])
        ambiguous = (readings["."] - readings[","]).abs() > 0
        ambiguous &= ~values.str.contains(DOLLARS)
        if ambiguous.any():
            mark = self._mark_of(name, values[ambiguous], readings)
            numbers = numbers.mask(ambiguous, readings[mark])
        return numbers

    def _mark_of(self, name: str, ambiguous: pd.Series, readings: dict[str, pd.Series]) -> str:
        """Give the decimal mark of cells such as 1,234, from the column as each mark reads it."""
        known = self.types[name]
        n_sure = {
            mark: int((readings[mark].notna() & readings[other].isna()).sum())
            for mark, other in OTHER_MARK.items()
        }
        shown = {mark for mark in n_sure if n_sure[mark]} | set(self.decimal_marks)
        mark = self.told_decimal or known.decimal
        is_familiar = bool(self.told_decimal or known.thousands)
        if mark is None and self.decimal_comma:
            mark = ","
        elif mark is None and self.separator == ",":
            mark = "."
        if mark and (is_familiar or ambiguous.str.contains(mark, regex=False).all()):
            other = OTHER_MARK[mark]
            table_differs = not is_familiar and shown == {other}
            n_for = n_sure[mark] + len(ambiguous) // 3  # which at least fit it
            if not table_differs and not _outvoted(n_for, n_sure[other]):
                return mark
        elif len(shown) == 1 and not (mark and ambiguous.str.contains(mark, regex=False).any()):
            self.remarks[name]["decimal"] = f"Other cells show the decimal mark `{min(shown)}`."
            return min(shown)
        raise InputError(ambiguous_mark(name, ambiguous.iloc[0]))

    def _times(self, name: str) -> pd.Series:
        known = self.types[name]
        if self.cells[name].dtype != TEXT:
            return self._typed(name, known.kind)
        values = self._present(name, MISSING + NO_NUMBER)
        codes, distinct = pd.factorize(values)
        if known.kind == "durations":
            days = spelling.durations(distinct)
        else:
            day_first = bool(self._day_first(name, values))
            days = spelling.dates(distinct, day_first, known.horizon)
            unread = np.isnan(days)  # perhaps because it can only be in the other order
            if unread.any():
                days[unread] = spelling.dates(distinct[unread], not day_first, known.horizon)
            if known.horizon != POSIX_HORIZON:
                # It may be a century earlier, or a plan. Either would be a guess.
                days[spelling.has_short_year(distinct) & (days > spelling.end_of_today())] = np.nan
        return self._noting_unreadable(name, values, expanded(days, codes, values))

    def _day_first(self, name: str, values: pd.Series) -> bool | None:
        """Give the order of the dates such as 01/02/2024, which do not show their own."""
        counts = values.value_counts()
        dates = spelling.year_last(counts.index)
        first, second = spelling.leading_numbers(dates)
        ambiguous = dates[(first <= 12) & (second <= 12) & (first != second)]
        if ambiguous.empty:
            return None
        n_sure = {
            True: counts[dates[first > 12]].sum(),
            False: counts[dates[second > 12]].sum(),
        }
        are_dotted = ambiguous.str.match(r"[0-9]+\.")  # nobody writes month.day.year
        day_first = True if are_dotted.all() else self.types[name].day_first
        if day_first is None and not are_dotted.any():
            day_first = spelling.day_comes_first(dates)
            self.remarks[name]["order"] = "Its other dates show the order of day and month."
        is_mixed = are_dotted.any() and not day_first
        if day_first is None or is_mixed or _outvoted(n_sure[day_first], n_sure[not day_first]):
            raise InputError(f"In column `{name}`: {ambiguous_date(ambiguous[0])}")
        return day_first

    def _noting_unreadable(self, name: str, values: pd.Series, numbers: pd.Series) -> pd.Series:
        unreadable = values.notna().to_numpy() & np.isnan(numbers.to_numpy())
        if unreadable.any():
            self.unreadable[name] = written(values[unreadable])
        return numbers


def _outvoted(n_for: int, n_against: int) -> bool:
    """Say whether more cells speak against a way of reading than an odd one here and there."""
    return n_against > min(n_for, 1 + n_for / 20)


@dataclass(frozen=True)
class KnownColumn:
    """All that decides how one cell of a model's column is read."""

    header: str
    """Its name as the training table wrote it."""
    type: ColumnType
    missing_words: list[str]
    """In lower case."""
    missing_numbers: list[float]
    """Those, such as -999, that the user has said to be missing values."""
    missing_share: float | None
    """In training, if it is known."""
    has_decimal_comma: bool


@dataclass(frozen=True)
class Reading:
    """How a model's training rows were read, so that other rows are read in the same way."""

    types: dict[str, ColumnType] = field(default_factory=dict)
    decimal_comma: bool = False
    conventions: Conventions = field(default_factory=Conventions)
    missing: dict[str, float] = field(default_factory=dict)
    """The share of the training rows that had no value, in each column for which it is known."""
    headers: dict[str, str] = field(default_factory=dict)
    """The source's own name for each column whose name has had its spaces tidied."""

    @classmethod
    def of(cls, raw: RawTable) -> Self:
        """Note how the columns that have been asked for were read."""
        options = {option.name: getattr(raw.dialect, option.name) for option in fields(Dialect)}
        missing = {name: float(raw.is_missing(name).mean()) for name in raw.types}
        conventions = Conventions(Dialect(**options))
        return cls(dict(raw.types), raw.decimal_comma, conventions, missing, dict(raw.headers))

    def column(self, wanted: str) -> KnownColumn:
        """Say how a column is read, given its name in any case."""
        matches = (name for name in self.types if plain_name(name) == plain_name(wanted))
        name = wanted if wanted in self.types else next(matches, wanted)
        column_type = self.types.get(name, ColumnType("text"))  # format 1 left out a group's text
        usual = MISSING + NO_NUMBER
        if column_type.kind == "text":
            usual = [word for word in MISSING if word.lower() not in column_type.not_missing]
        dialect = self.conventions.dialect
        numbers = pd.to_numeric(pd.Series(dialect.na or []), errors="coerce")
        mark = dialect.decimal or column_type.decimal
        return KnownColumn(
            header=self.headers.get(name, name),
            type=column_type,
            missing_words=words_for_missing(usual, dialect.na, column_type.no_value),
            missing_numbers=numbers[np.isfinite(numbers)].tolist(),
            missing_share=self.missing.get(name),
            has_decimal_comma=mark == "," or (mark is None and self.decimal_comma),
        )

    def read(self, data: Any, options: Dialect, needed: Collection[str] = ()) -> NewRows:
        """Open new rows that have the `needed` columns, however they are held or saved.

        The `options` that are given now come first. The stored separator and header are used if
        the columns are not found without them, and the stored sheet and encoding where they apply.
        Every row is kept.
        """
        stored = self.conventions.dialect
        dialect = replace(options, na=stored.na if options.na is None else options.na)
        path = path_of(data)
        if path is None:
            if isinstance(data, pd.Series) and set(needed) & set(data.index):
                raise InputError("A Series is a column. Give one row as a frame: rows.iloc[[0]].")
            raw = RawTable.of_frame(as_frame(data, "the rows"), dialect)
        elif holds_images(path):
            raw = _table_of_images(path, dialect)
        elif path.suffix.lower() in ARRAY_SUFFIXES:
            raw = read_vectors(path, dialect)
        else:
            raw = self._read_file(path, dialect, needed)
        raw.decimal_comma = self.decimal_comma
        raw.types = {raw.name(name): known for name, known in self.types.items() if raw.has(name)}
        parts = {part.name: getattr(raw, part.name) for part in fields(RawTable)}
        return NewRows(**parts, told_decimal=stored.decimal)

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


def feature_names(raw: RawTable, layout: Layout) -> list[str]:
    """Name the features. A group's column is none, but `age` in `age<=25` is, unless hidden."""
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
