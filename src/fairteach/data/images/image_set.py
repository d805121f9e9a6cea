"""All images of a user's folder or zip file, and what its subfolders and its table say of each."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self

import pandas as pd
from PIL import Image

from fairteach.data.images.catalogue import CELEBA, PARTITIONS, PICTURE, read_official
from fairteach.data.images.cropping import open_image
from fairteach.data.images.folder import Folder, Place
from fairteach.data.settings import Dialect
from fairteach.data.tabular.files import NO_OPTIONS, read_bytes
from fairteach.data.tabular.raw_table import RawTable
from fairteach.errors import InputError

FILE, FOLDER = "file", "folder"
LEVELS = (FOLDER, "subfolder")
TABLE = r"(?i).*\.(?:csv|tsv|jsonl|parquet|xlsx)(?:\.gz)?"
USUAL_TABLES = (*CELEBA, "metadata.csv", "metadata.jsonl", "metadata.parquet")


def holds_images(path: Path) -> bool:
    """Whether a path is for `ImageSet`, and not for the reader of tables."""
    return path.is_dir() or path.suffix.lower() == ".zip" or bool(re.fullmatch(PICTURE, path.name))


@dataclass(frozen=True)
class ImageSet:
    folder: Folder
    places: list[Place]
    table: RawTable
    """A row for each image: `file`, its path within the folder; `folder` and `subfolder`, or `sex`
    for folders such as `sex=female`; and the columns of the folder's table. It has the notes."""

    @classmethod
    def of(cls, path: Path, dialect: Dialect = NO_OPTIONS) -> Self:
        """`path` is a folder, a zip file or one image. `dialect` is that of its table."""
        if not path.exists():
            raise InputError(f"There is no {path}.")
        files = (folder := Folder(path)).listing()
        names = [name for name in files if re.fullmatch(PICTURE, name)]
        if not names:
            raise InputError(f"{path} holds no image, such as a JPEG or PNG file.")
        tables = _tables(folder, files, dialect)
        cells = pd.DataFrame({FILE: names}, dtype="str").join(_levels(names))
        raw = RawTable(cells, dialect)
        if tables:
            raw = _joined(cells, tables)
        if others := sorted(set(files) - {*names, *tables}):
            raw.notes.append(f"Left out {_some(others)} of {path.name}: not named as images are.")
        raw.cells = raw.cells.fillna("").rename_axis("row")
        return cls(folder, [files[name] for name in names], raw)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def names(self) -> pd.Series:
        return self.table.cells[FILE]

    def read(self, row: int) -> bytes:
        return self.folder.read_place(self.places[row])

    def open(self, row: int, *, decode: bool = True) -> Image.Image:
        content = self.read(row)
        try:
            return open_image(content, decode=decode)
        except InputError as error:
            raise InputError(
                f"{self.names.iloc[row]} in {self.folder.root} {error}. Replace or remove it."
            ) from error

    def check(self, rows: Iterable[int]) -> None:
        """Name at once all files that their headers show to be too large, or no images."""
        faults = []
        for row in rows:
            try:
                self.open(row, decode=False)
            except InputError as error:
                faults.append(str(error))
        if faults:
            more = [f"And {len(faults) - 10:,} more."] if faults[10:] else []
            raise InputError("\n".join(faults[:10] + more))

    def complete(self, values: pd.Series) -> pd.Series:
        """`values` of the table's rows, if none is missing."""
        if lacking := list(self.names[values.index[values.isna()]]):
            raise InputError(
                f"In {self.folder.root}, `{values.name}` is not given for {_some(lacking)}. Give "
                "it for every image, or remove those."
            )
        return values


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")


def _levels(names: list[str]) -> pd.DataFrame:
    """Folders that hold all the others, such as a zip file's top folder, say nothing."""
    paths = [name.split("/")[:-1] for name in names]
    plain = [[part for part in path if "=" not in part[1:-1]] for path in paths]
    common = PurePosixPath(posixpath.commonpath(["/".join(path) for path in plain]))
    shared = min(len(common.parts), max(map(len, plain)) - 1)
    rows = [
        dict(zip(LEVELS, levels[shared:], strict=False))
        | dict(part.split("=", 1) for part in path if part not in levels)
        for path, levels in zip(paths, plain, strict=True)
    ]
    return pd.DataFrame(rows, dtype="str").drop(columns=FILE, errors="ignore")


def _tables(folder: Folder, files: dict[str, Place], dialect: Dialect) -> dict[str, RawTable]:
    """Those that name images, with the names as `FILE`. Subfolders may each have their own."""
    by_name = defaultdict(list)
    for path in files:
        if (name := posixpath.basename(path)) in CELEBA or re.fullmatch(TABLE, name):
            by_name[name].append(path)
    usual = [name for name in USUAL_TABLES if name in by_name][:1]
    tables = {}
    for name in usual or sorted(set(by_name) - set(PARTITIONS)):
        for path in by_name[name]:
            content = folder.read_place(files[path])
            if name == CELEBA[0]:
                raw = RawTable(read_official(content, name), dialect)
            else:
                raw = read_bytes(content, path, dialect)
            cells = raw.cells
            if named := [key for key in cells if cells[key].head(20).str.fullmatch(PICTURE).any()]:
                raw.cells = cells.drop(columns=named[0]).assign(**{FILE: cells[named[0]]})
                tables[path] = raw
            elif usual:
                raise InputError(f"{path} needs a header, and a column of names such as 001.jpg.")
    if len({posixpath.basename(path) for path in tables}) > 1:
        raise InputError(
            f"{folder.root} has several tables of images: {_some(list(tables))}. Call the one to "
            "use metadata.csv."
        )
    return tables


def _joined(cells: pd.DataFrame, tables: dict[str, RawTable]) -> RawTable:
    """A table's name for an image is its path from the table, or else the end of its path."""
    endings = defaultdict(list)
    for name in cells[FILE]:
        endings[posixpath.basename(name)].append(name)

    def image_of(table: str, given: str) -> str | None:
        given = posixpath.normpath(given.replace("\\", "/"))
        alike = endings.get(posixpath.basename(given), [])
        if (beside := posixpath.join(posixpath.dirname(table), given)) in alike:
            return beside
        found = [n for n in alike if f"/{n}".endswith(f"/{given}") or given.endswith(f"/{n}")]
        if found[1:]:
            raise InputError(f"`{given}` in {table} could be {_some(found)}. Name its folder too.")
        return found[0] if found else None

    parts, notes = [], []
    for path, raw in tables.items():
        given = raw.cells[FILE].fillna("")
        images = pd.Series([image_of(path, name) for name in given], given.index, "str")
        if absent := list(given[images.isna()]):
            notes.append(f"{path} names images that are not there: {_some(absent)}.")
        parts.append(raw.cells.assign(**{FILE: images}).dropna(subset=FILE))
        notes += raw.notes
    rows = pd.concat(parts).drop_duplicates()
    if twice := list(rows[FILE][rows[FILE].duplicated()]):
        raise InputError(f"{path} has differing rows for {_some(twice)}. Keep one for each image.")
    if unlisted := list(cells[FILE][~cells[FILE].isin(rows[FILE])]):
        notes.append(f"{path} has no row for {_some(unlisted)}.")
    own = cells[[name for name in cells if name == FILE or name not in rows]]
    return replace(raw, cells=own.merge(rows, "left", FILE), notes=notes, source=None)
