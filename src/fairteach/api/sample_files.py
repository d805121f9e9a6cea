"""Files of samples: tables, texts, arrays, and folders or zip files of images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from fairteach.api.audit import saying_what_was_missing
from fairteach.data.chats import spoken_texts
from fairteach.data.files import read_file
from fairteach.data.image_table import FILE, FOLDER, LEVELS
from fairteach.data.images import (
    ARRAY_SUFFIXES,
    ImageArray,
    ImageSet,
    ImageSource,
    as_samples,
    holds_images,
    read_arrays,
    shared_scale,
)
from fairteach.data.selection import (
    complete,
    groups_of,
    in_column_units,
    select,
    source_of,
)
from fairteach.data.settings import Dialect
from fairteach.data.spelling import TEXT, merged_codes, plain
from fairteach.data.typer import RawTable
from fairteach.data.vectors import table_beside
from fairteach.embeddings.embedder import EmbeddedColumn
from fairteach.errors import InputError

MILLISECONDS_A_DAY = 86_400_000
Features: TypeAlias = pd.DataFrame | np.ndarray


@dataclass
class SampleFile:
    """The real or the generated samples, as their file has them."""

    path: Path
    table: RawTable
    """A row for each sample."""
    embedded_column: str | None = None
    """The table's column of images or texts, if those are the samples."""
    array: ImageArray | np.ndarray | None = None
    """The images or vectors of a `.npy` or `.npz` file."""
    described_by: Path | None = None
    """The other file that has the columns of an array's rows, if there is one."""

    @classmethod
    def read(cls, path: Path, dialect: Dialect, text: str | None) -> Self:
        """Read a file of any kind. With `text`, a table's samples are that column."""
        if holds_images(path):
            images = ImageSet.of(path, dialect)
            return cls(path, replace(images.table, images=images), FILE)
        if path.suffix.lower() in ARRAY_SUFFIXES:
            return cls._read_array(path, dialect)
        table = read_file(path, dialect)
        if text is None:
            return cls(path, table)
        with saying_what_was_missing(table, path):
            column = table.name(text)
        texts = spoken_texts(table.written(column).tolist(), table.notes, replies=True)
        table.cells[column] = pd.Series(texts, table.cells.index, TEXT)
        return cls(path, table, column)

    @classmethod
    def _read_array(cls, path: Path, dialect: Dialect) -> Self:
        array, columns = read_arrays(path)
        file = cls(path, _table_of_arrays(columns, len(array)), array=as_samples(array, path.name))
        if table_path := table_beside(path):
            file.describe_rows(read_file(table_path, dialect), table_path)
        return file

    @property
    def images(self) -> ImageSource | None:
        """The samples, if they are images."""
        return self.array if isinstance(self.array, ImageArray) else self.table.images

    @property
    def kind(self) -> Literal["images", "numbers", "texts", "a table"]:
        """What the file holds, in the words of a message."""
        if self.images is not None:
            return "images"
        if self.array is not None:
            return "numbers"
        if self.embedded_column is not None:
            return "texts"
        return "a table"

    @property
    def texts(self) -> list[str]:
        """The samples, if they are texts."""
        assert self.embedded_column is not None
        return self.table.written(self.embedded_column).tolist()

    def describe_rows(self, table: RawTable, source: Path) -> None:
        """Take the columns of an array's rows from another file."""
        if len(table.cells) != len(self.table.cells):
            raise InputError(
                f"{self.path.name} has {len(self.table.cells):,} rows, and {source.name} has "
                f"{len(table.cells):,}. It needs one for each sample, in the same order."
            )
        notes = [*table.notes, f"Its rows are described by {source.name}."]
        self.table = replace(table, notes=notes)
        self.described_by = source

    def has_column_of(self, expression: str) -> bool:
        """Say whether the table has the column of an expression."""
        try:
            source_of(self.table, expression)
        except InputError:
            return False
        return True

    def can_select(self, expression: str) -> bool:
        """Say whether the table has an expression's column, and the value that it compares with."""
        try:
            select(self.table, expression)
        except InputError:
            return False
        return True

    def complete(self, values: pd.Series) -> pd.Series:
        """Return the values, or else name the first sample that lacks one."""
        if self.table.images is not None:
            return self.table.images.complete(values)
        return complete(values)

    def groups(self, expressions: Sequence[str], other: "SampleFile") -> pd.DataFrame:
        """Read the groups. In `sex=female`, a value is misspelt only if neither file has it."""
        columns = [
            groups_of(self.table, [expression], new_rows=other.can_select(expression))
            for expression in dict.fromkeys(expressions)
        ]
        return pd.concat(columns, axis=1)

    def labels(self, expression: str, *, new_rows: bool) -> pd.Series:
        """Read the labels, named after their column so that it is not among the features."""
        with saying_what_was_missing(self.table, self.path):
            values = select(self.table, expression, new_rows=new_rows)
            return self.complete(values.rename(source_of(self.table, expression)))

    def features(self, left_out: list[str], embedder: EmbeddedColumn | None) -> Features:
        """Return the samples as `audit_samples` takes them."""
        if isinstance(self.array, np.ndarray):
            return self.array
        if embedder is None:
            with saying_what_was_missing(self.table, self.path):
                return _typed_columns(self.table, left_out)
        if self.array is not None:
            images = self.array.on_scale(embedder.scale)
            return embedder.reopen().images(images)
        assert self.embedded_column is not None
        # Unnamed, so that they match an array of embeddings on the other side.
        return embedder.features(self.table, self.embedded_column).to_numpy(np.float32)

    def sample_name(self, position: int) -> str:
        """Return what a message calls a sample: its file, or its row."""
        if self.table.images is not None:
            return self.table.images.names.iloc[position]
        return f"row {self.table.cells.index[position] + 1}"


@dataclass(frozen=True)
class SampleFiles:
    """Real and generated samples that suit each other, and their groups.

    Attributes
    ----------
    real, generated : SampleFile
        The two files.
    groups : list of str
        The columns or comparisons that give the groups.
    real_groups, generated_groups : DataFrame
        Each sample's group. The second is None if the generated file has no such columns.
    drop : sequence of str
        Other columns that are no features.
    """

    real: SampleFile
    generated: SampleFile
    groups: list[str]
    real_groups: pd.DataFrame
    generated_groups: pd.DataFrame | None
    drop: Sequence[str]

    @classmethod
    def read(
        cls,
        real_path: Path,
        generated_path: Path,
        dialect: Dialect,
        *,
        groups: Sequence[str],
        drop: Sequence[str],
        text: str | None,
        embed: str | None,
    ) -> Self:
        """Read both files, with the options of `audit_sample_files`. Nothing is embedded yet."""
        real = SampleFile.read(real_path, dialect, text)
        generated = SampleFile.read(generated_path, dialect, text)
        _check_kinds(real, generated, text, embed)
        for name in drop:
            if not generated.table.has(name):
                real.table.name(name)  # which raises, and names the nearest
        groups = [in_column_units(real.table, group) for group in _resolve_groups(real, groups)]
        return cls(real, generated, groups, *_read_groups(real, generated, groups), drop)

    @property
    def paths(self) -> list[Path]:
        """Every file or folder that was read."""
        files = (self.real, self.generated)
        return [path for file in files for path in (file.path, file.described_by) if path]

    def open_embedder(self, model: str | None) -> EmbeddedColumn | None:
        """Open the embedder of both sides. On one scale, images that are too dark stay so."""
        files = (self.real, self.generated)
        if images := [file.images for file in files if file.images is not None]:
            scale = shared_scale(images)
            self.real.table.notes += scale.notes()
            return replace(EmbeddedColumn.open("image", model), scale=scale)
        if any(file.kind == "texts" for file in files):
            return EmbeddedColumn.open("text", model)
        return None

    def features(self, embedder: EmbeddedColumn | None) -> tuple[Features, Features]:
        """Return the real and the generated samples, as `audit_samples` takes them."""
        left_out = [*self.groups, *self.drop]
        real_features = self.real.features(left_out, embedder)
        if self.real.kind == self.generated.kind == "a table":
            _share_types(self.real.table, self.generated.table, pd.DataFrame(real_features))
        return real_features, self.generated.features(left_out, embedder)

    def reader_notes(self, *, routine: bool = True) -> list[str]:
        """Say how the files were read. What is `routine` is the encoding, and what was missing."""
        notes = []
        for file in (self.real, self.generated):
            for note in file.table.messages(without=() if routine else ["missing"]):
                if routine or not note.startswith("Read as "):
                    notes.append(f"In {file.path.name}: {note}")
        return notes


def _check_kinds(
    real: SampleFile, generated: SampleFile, text: str | None, embed: str | None
) -> None:
    """Check that the files suit each other and the options.

    Numbers go with anything: they may be the embeddings of the other side's kind.
    """
    kinds = {real.kind, generated.kind}
    real_holds = f"{real.path.name} holds {real.kind}"
    if len(kinds - {"numbers"}) > 1:
        raise InputError(f"{real_holds}, and {generated.path.name} holds {generated.kind}.")
    if text and "texts" not in kinds:
        raise InputError(f"--text names a table's column, and {real_holds}.")
    if embed and kinds.isdisjoint({"images", "texts"}):
        raise InputError("--embed is for images, or for the column that --text names.")


def _resolve_groups(real: SampleFile, groups: Sequence[str]) -> Sequence[str]:
    """Return the expressions for the groups, as columns of the real file's table."""
    if real.table.images is not None:
        return _groups_of_images(real, groups)
    if real.array is not None:
        if len(groups) == 1 and Path(groups[0]).suffix.lower() in ARRAY_SUFFIXES:
            groups_path = Path(groups[0])
            real.describe_rows(_read_array_of_groups(groups_path), groups_path)
            return ["group"]
        if real.table.cells.columns.empty:
            raise InputError(
                f"{real.path.name} has no columns to give the group. Name an array of groups, as "
                f"in --group groups.npy, or put a table {real.path.stem}.csv beside it."
            )
    if not groups:
        raise InputError("Name the real samples' group with --group.")
    return groups


def _groups_of_images(real: SampleFile, groups: Sequence[str]) -> Sequence[str]:
    columns = real.table.cells.columns
    if not groups and FOLDER in columns:
        return [FOLDER]
    if groups and all(map(real.has_column_of, groups)):
        return groups
    raise InputError(
        f"Say with --group what groups the images of {real.path.name}: `{FOLDER}` if each group "
        "has a subfolder, or a column of a metadata.csv that names the files. There is: "
        f"{', '.join(columns[:50])}."
    )


def _read_array_of_groups(path: Path) -> RawTable:
    values, _ = read_arrays(path)
    if values[0].size > 1:
        raise InputError(f"{path.name} must hold one group for each sample.")
    return _table_of_arrays({"group": values.ravel()}, len(values))


def _table_of_arrays(columns: dict[str, np.ndarray], n_rows: int) -> RawTable:
    texts = {}
    for name, values in columns.items():
        is_bytes = values.dtype.kind == "S"
        texts[name] = np.char.decode(values, errors="replace") if is_bytes else values.astype(str)
    return RawTable(pd.DataFrame(texts, pd.RangeIndex(n_rows), dtype=TEXT))


def _read_groups(
    real: SampleFile, generated: SampleFile, groups: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Read every real sample's group, and the generated ones' if their file has the columns."""
    for group in groups:
        if real.table.has(group) and generated.table.has(group):
            _share_codes([real.table, generated.table], group)
    with saying_what_was_missing(real.table, real.path):
        real_groups = real.groups(groups, generated).apply(real.complete)
    if not all(map(generated.has_column_of, groups)):
        return real_groups, None
    with saying_what_was_missing(generated.table, generated.path):
        if generated.table.images is not None:
            columns = {source_of(real.table, group) for group in groups}
            for level in columns.intersection(LEVELS):
                _blank_unknown_folders(real.table, generated.table, level)
        return real_groups, generated.groups(groups, real)


def _share_codes(tables: list[RawTable], column: str) -> None:
    """If one file has the groups 1.1 and 1.10, keep the other's 1.10 from being the number 1.1."""
    spellings = [pd.Index(table.written(column).unique()) for table in tables]
    if any(map(merged_codes, spellings)):
        for table in tables:
            table.types[table.name(column)] = replace(table.type_of(column), codes=True)


def _blank_unknown_folders(real: RawTable, generated: RawTable, level: str) -> None:
    """Take a subfolder that the real images lack, such as `batch_1`, to be no group."""
    real_folders = {"", *map(plain, real.cells[level])}
    folders = generated.cells[level]
    unknown = [name for name in folders.unique() if plain(name) not in real_folders]
    if unknown:
        generated.cells[level] = folders.mask(folders.isin(unknown), "")
        generated.notes.append(
            f"No real subfolder is called {', '.join(unknown[:3])}, so those have no group."
        )


def _share_types(real: RawTable, generated: RawTable, real_features: pd.DataFrame) -> None:
    """Have the generated columns read as the real ones were, unless those are empty."""
    for name, values in real_features.items():
        if values.notna().any() and generated.has(str(name)):
            generated.types[generated.name(str(name))] = real.type_of(str(name))


def _typed_columns(table: RawTable, left_out: list[str]) -> pd.DataFrame:
    """Read the features, each with a dtype that keeps it from being typed another way later."""
    dropped = [table.name(name) for name in left_out if table.has(name)]
    columns = {}
    for name in table.cells.columns.drop(dropped):
        values = table.column(name)
        kind = table.type_of(name).kind
        if kind in ("dates", "durations"):  # as numbers, days would look like row numbers
            values = (values * MILLISECONDS_A_DAY).round().astype("timedelta64[ms]")
        elif kind == "text":
            values = values.astype("category")
        columns[name] = values
    return pd.DataFrame(columns, table.cells.index)
