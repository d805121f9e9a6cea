"""The generator audit on files: tables, texts, arrays, and folders or zip files of images."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fairteach.api.audit import saying_what_was_missing
from fairteach.data.files import read_file
from fairteach.data.images import (
    FOLDER,
    LEVELS,
    ImageArray,
    ImageSet,
    holds_images,
    read_array,
    read_samples,
)
from fairteach.data.selection import (
    as_text,
    complete,
    groups_of,
    in_column_units,
    select,
    source_of,
)
from fairteach.data.settings import Dialect
from fairteach.data.spelling import merged_codes, plain
from fairteach.data.typer import RawTable
from fairteach.embeddings.embedder import IMAGE_MODEL, TEXT_MODEL, Embedder
from fairteach.errors import InputError
from fairteach.samples.audit import audit_samples
from fairteach.samples.verdict import SampleAudit

MILLISECONDS_A_DAY = 86_400_000
BESIDE = (".csv", ".tsv", ".jsonl", ".parquet")
"""The table that says what each row of an array is."""


class Chosen(NamedTuple):
    """The options of `fairteach audit-samples`."""

    groups: list[str]
    label: str | None
    drop: list[str]
    text: str | None
    embed: str | None


@dataclass
class Side:
    path: Path
    raw: RawTable
    """A row for each sample."""
    samples: ImageSet | ImageArray | np.ndarray | list[str] | None = None
    """None if they are the rows of `raw`."""

    @classmethod
    def read(cls, path: Path, dialect: Dialect, text: str | None) -> Self:
        if holds_images(path):
            return cls(path, (images := ImageSet.of(path, dialect)).table, images)
        if path.suffix.lower() == ".npy":
            side = cls(path, _table({}, len(samples := read_samples(path))), samples)
            if beside := [each for each in map(path.with_suffix, BESIDE) if each.is_file()]:
                side.describe(read_file(beside[0], dialect), beside[0])
            return side
        raw = read_file(path, dialect)
        with saying_what_was_missing(raw, path):
            return cls(path, raw, None if text is None else list(raw.cells[raw.name(text)]))

    def describe(self, raw: RawTable, source: Path) -> None:
        """Take the columns of an array's rows from another file."""
        if len(raw.cells) != len(self.raw.cells):
            raise InputError(
                f"{self.path.name} has {len(self.raw.cells):,} rows, and {source.name} has "
                f"{len(raw.cells):,}. It needs one for each sample, in the same order."
            )
        self.raw = replace(raw, notes=[*raw.notes, f"Its rows are described by {source.name}."])

    @property
    def kind(self) -> str:
        kinds = {ImageSet: "images", ImageArray: "images", np.ndarray: "numbers", list: "texts"}
        return kinds.get(type(self.samples), "a table")

    def has(self, expression: str) -> bool:
        try:
            source_of(self.raw, expression)
        except InputError:
            return False
        return True

    def complete(self, values: pd.Series) -> pd.Series:
        if isinstance(self.samples, ImageSet):
            return self.samples.complete(values)
        return complete(values)

    def name_of(self, position: int) -> str:
        if isinstance(self.samples, ImageSet):
            return self.samples.names.iloc[position]
        return f"row {self.raw.cells.index[position] + 1}"


class Audited(NamedTuple):
    found: SampleAudit
    groups: list[str]
    read: list[str]
    """The readers' notes."""
    copies: list[dict[str, Any]]
    embedder: Embedder | None


def audit_sample_files(real: Path, generated: Path, dialect: Dialect, chosen: Chosen) -> Audited:
    """The generated file's columns are read as the real file's were."""
    sides = ours, theirs = [Side.read(path, dialect, chosen.text) for path in (real, generated)]
    _require_alike(ours, theirs, chosen)
    groups = [in_column_units(ours.raw, group) for group in _named_groups(ours, chosen.groups)]
    _share_codes(ours.raw, theirs.raw, groups)
    with saying_what_was_missing(ours.raw, real):
        known = _groups(ours.raw, theirs.raw, groups).apply(ours.complete)
    with saying_what_was_missing(theirs.raw, generated):
        given = _generated_groups(theirs, ours, known)
    label = chosen.label and in_column_units(ours.raw, chosen.label)
    labels = [_labels(side, label, side is theirs) if label else None for side in sides]

    models = {"images": IMAGE_MODEL, "texts": TEXT_MODEL}
    usual = models.get(ours.kind) or models.get(theirs.kind)
    embedder = Embedder.open(chosen.embed or usual) if usual else None
    x = _features(ours, [*groups, *chosen.drop], embedder)
    if ours.samples is None and theirs.samples is None:
        for name in x.columns[x.notna().any()]:
            if theirs.raw.has(name):
                theirs.raw.types[theirs.raw.name(name)] = ours.raw.type_of(name)
    found = audit_samples(
        x,
        _features(theirs, [*groups, *chosen.drop], embedder),
        real_groups=known,
        generated_groups=given,
        real_labels=labels[0],
        generated_labels=labels[1],
    )
    copies = [
        {"generated": theirs.name_of(copy), "real": ours.name_of(source), "exact": exact}
        for copy, source, exact in found.copies.pairs.itertuples(index=False)
    ]
    read = [f"In {side.path.name}: {note}" for side in sides for note in side.raw.messages()]
    return Audited(found, groups, read, copies, embedder)


def _table(columns: dict[str, np.ndarray], n_rows: int) -> RawTable:
    return RawTable(pd.DataFrame(columns, pd.RangeIndex(n_rows), dtype="str").fillna(""))


def _require_alike(ours: Side, theirs: Side, chosen: Chosen) -> None:
    """Numbers go with anything: they may be the embeddings of the other side's kind."""
    kinds = {ours.kind, theirs.kind}
    if len(kinds - {"numbers"}) > 1:
        raise InputError(
            f"{ours.path.name} holds {ours.kind}, and {theirs.path.name} holds {theirs.kind}."
        )
    if chosen.text and "texts" not in kinds:
        raise InputError(f"--text names a table's column, and {ours.path.name} holds {ours.kind}.")
    if chosen.embed and not kinds & {"images", "texts"}:
        raise InputError("--embed is for images, or for the column that --text names.")
    for name in chosen.drop:
        if not theirs.raw.has(name):
            ours.raw.name(name)  # which names the nearest


def _named_groups(ours: Side, groups: list[str]) -> list[str]:
    """For images the default is the subfolder. For an array, a group may be another array."""
    if isinstance(ours.samples, np.ndarray | ImageArray):
        if len(groups) == 1 and (path := Path(groups[0])).suffix == ".npy":
            values = read_array(path)
            if values[0].size > 1:
                raise InputError(f"{path.name} must hold one group for each sample.")
            ours.describe(_table({"group": values.ravel().astype(str)}, len(values)), path)
            return ["group"]
        if ours.raw.cells.columns.empty:
            raise InputError(
                f"{ours.path.name} has no columns to give the group. Name an array of groups, as "
                f"in --group groups.npy, or put a table {ours.path.stem}.csv beside it."
            )
    if isinstance(ours.samples, ImageSet) and not (groups and all(map(ours.has, groups))):
        if not groups and FOLDER in ours.raw.cells:
            return [FOLDER]
        raise InputError(
            f"Say with --group what groups the images of {ours.path.name}: `{FOLDER}` if each "
            "group has a subfolder, or a column of a metadata.csv that names the files. There is: "
            f"{', '.join(ours.raw.cells.columns[:50])}."
        )
    if not groups:
        raise InputError("Name the real samples' group with --group.")
    return groups


def _share_codes(ours: RawTable, theirs: RawTable, groups: list[str]) -> None:
    """If one file has the groups 1.1 and 1.10, the other's 1.10 is not the number 1.1."""
    for name in (name for name in groups if ours.has(name) and theirs.has(name)):
        spellings = (pd.Index(raw.cells[raw.name(name)].unique()) for raw in (ours, theirs))
        if any(map(merged_codes, spellings)):
            for raw in (ours, theirs):
                raw.types[raw.name(name)] = replace(raw.type_of(name), codes=True)


def _groups(raw: RawTable, other: RawTable, expressions: list[str]) -> pd.DataFrame:
    """In `sex=female`, a value is misspelt only if neither file has it."""

    def other_has(expression: str) -> bool:
        try:
            select(other, expression)
        except InputError:
            return False
        return True

    return pd.concat(
        [groups_of(raw, [e], new_rows=other_has(e)) for e in dict.fromkeys(expressions)], axis=1
    )


def _generated_groups(theirs: Side, ours: Side, known: pd.DataFrame) -> pd.DataFrame | None:
    """A subfolder that the real images lack, such as `batch_1`, is no group."""
    if not all(map(theirs.has, known)):
        return None
    if isinstance(theirs.samples, ImageSet):
        cells = theirs.raw.cells
        for level in {source_of(ours.raw, group) for group in known}.intersection(LEVELS):
            real = {"", *map(plain, ours.raw.cells[level])}
            if odd := [name for name in cells[level].unique() if plain(name) not in real]:
                cells[level] = cells[level].mask(cells[level].isin(odd), "")
                theirs.raw.notes.append(
                    f"No real subfolder is called {', '.join(odd[:3])}, so those have no group."
                )
    return _groups(theirs.raw, ours.raw, list(known))


def _labels(side: Side, expression: str, generated: bool) -> pd.Series:
    with saying_what_was_missing(side.raw, side.path):
        values = select(side.raw, expression, new_rows=generated)
        return side.complete(values.rename(source_of(side.raw, expression)))


def _features(side: Side, others: list[str], embedder: Embedder | None) -> Any:
    raw = side.raw
    if isinstance(side.samples, np.ndarray):
        return side.samples
    if side.samples is not None:
        assert embedder
        if isinstance(side.samples, list):
            return embedder.texts(side.samples, raw.notes)
        return embedder.images(side.samples)
    features = {}
    with saying_what_was_missing(raw, side.path):
        for name in raw.cells.columns.drop([raw.name(name) for name in others if raw.has(name)]):
            values, kind = raw.column(name), raw.type_of(name).kind
            if kind in ("dates", "durations"):  # as numbers, days would look like row numbers
                values = (values * MILLISECONDS_A_DAY).round().astype("timedelta64[ms]")
            features[name] = as_text(values) if kind == "text" else values
    return pd.DataFrame(features, raw.cells.index)
