"""What a folder says about its images: through its subfolders, and through a table of labels."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from io import BytesIO
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from fairteach.data.files import read_bytes
from fairteach.data.folder import Folder, Place
from fairteach.data.settings import Dialect
from fairteach.data.spelling import TEXT
from fairteach.data.typer import RawTable
from fairteach.errors import InputError

FILE = "file"
FOLDER = "folder"
SUBFOLDER = "subfolder"
LEVELS = (FOLDER, SUBFOLDER)
SPLIT = "split"
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trainset", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "valset", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "testset", "eval", "evaluation", "holdout"], "test"),
}
ID_HEADERS = (r"(?i)file|image|img|photo|picture|scan", r"(?i)name|id$")
"""What a column of the images' ids may be called, with the surer names first."""
FILE_NAMES_FOLLOW = " By name: "
IMAGE_NAME = r"(?i).*\.(?:jpe?g|jfif|png|webp|avif|bmp|tiff?|gif|p[bgp]m)"
TABLE_NAME = r"(?i).*\.(?:csv|tsv|jsonl|parquet|xlsx)(?:\.gz)?"

CELEBA_ATTRIBUTES = ("list_attr_celeba.txt", "list_attr_celeba.csv")
CELEBA_PARTITIONS = ("list_eval_partition.txt", "list_eval_partition.csv")
CELEBA_TEXT_FILES: dict[str, dict[str, Any]] = {
    # A count, and then a header with no name for the column of files.
    "list_attr_celeba.txt": {"skiprows": 1},
    "list_eval_partition.txt": {"names": ["file", "part"]},
}
"""The options with which pandas reads the files of CelebA's own release."""
USUAL_TABLES = (*CELEBA_ATTRIBUTES, "metadata.csv", "metadata.jsonl", "metadata.parquet")


class ImageIndex:
    """The images of a folder, by each way in which a table may name them.

    That is by any end of the path, with or without the extension. A number may lack its leading
    zeros, which spreadsheets drop.
    """

    def __init__(self, images: list[str]) -> None:
        self._count = len(images)
        self._by_name: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._by_number: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for image in images:
            path = _plain_path(image)
            bare_path = path.rpartition(".")[0]
            parent, stem = posixpath.split(bare_path)
            self._by_name[posixpath.basename(path)].append((path, image))
            self._by_name[stem].append((bare_path, image))
            if stem.isdecimal():
                number = stem.lstrip("0") or "0"
                self._by_number[number].append((posixpath.join(parent, number), image))

    def find(self, entry: str, table: str) -> str | None:
        """Find the image that a table means: by its path from the table, or by how it ends."""
        entry = _plain_path(entry)
        namesakes = self._namesakes(posixpath.basename(entry))
        from_table = posixpath.join(_plain_path(f"{table}/.."), entry).removeprefix("./")
        matches = [image for path, image in namesakes if path == from_table]
        matches = matches or [
            image
            for path, image in namesakes
            if f"/{path}".endswith(f"/{entry}") or entry.endswith(f"/{path}")
        ]
        if len(matches) > 1:
            raise InputError(
                f"`{entry}` in {table} could be {list_some(matches)}. Give its folder and its "
                "extension too."
            )
        return matches[0] if matches else None

    def id_column(self, cells: pd.DataFrame, table: str) -> str | None:
        """Return the column that names the images without their extension, if there is one.

        It must name half of the images, or do so in half of its rows. Ages or row numbers may do
        that by chance, so numbers count only under a header such as `id`.
        """
        counts = {}
        for name in cells.columns:
            entries = pd.Series(cells[name].dropna().unique(), dtype=TEXT)
            has_id_header = any(re.search(header, name) for header in ID_HEADERS)
            if has_id_header or not entries[entries != ""].str.isdecimal().all():
                stems = entries.str.replace(r".*[/\\]", "", regex=True).map(_plain_path)
                counts[name] = sum(len(self._namesakes(stem)) > 0 for stem in stems)
        needed = max(0.9 * max(counts.values(), default=0), min(len(cells), self._count) / 2)
        candidates = [name for name, count in counts.items() if count >= needed]
        for header in ID_HEADERS:
            candidates = [name for name in candidates if re.search(header, name)] or candidates
        if not candidates:
            return None
        first, *others = candidates
        if not all(cells[other].equals(cells[first]) for other in others):
            raise InputError(
                f"In {table}, each of the columns {list_some(candidates)} could name the images. "
                "Add their extension to the one that does."
            )
        return first

    def _namesakes(self, name: str) -> list[tuple[str, str]]:
        return self._by_name.get(name) or self._by_number.get(name, [])


def describe_images(
    folder: Folder, files: dict[str, Place], images: list[str], dialect: Dialect
) -> tuple[RawTable, list[str]]:
    """Make a table with a row for each image of a folder.

    Parameters
    ----------
    folder : Folder
        Where the files lie.
    files : dict of str to Place
        The folder's listing.
    images : list of str
        The files that are images.
    dialect : Dialect
        How the folder's table of labels is written, if it has one.

    Returns
    -------
    table : RawTable
        The column `file`; `folder` and `subfolder`, or `sex` for folders such as `sex=female`;
        `split` for folders such as `train`; and the columns of the table of labels.
    unused : list of str
        The files that are neither images nor a table of them.
    """
    index = ImageIndex(images)
    labels = _find_label_tables(folder, files, index, dialect)
    cells = pd.DataFrame({FILE: images}, dtype=TEXT).join(_subfolder_columns(images))
    table = _join_labels(cells, labels, index) if labels else RawTable(cells, dialect)
    table = replace(table, cells=table.cells.fillna("").rename_axis("row"))
    return table, sorted(set(files) - {*images, *labels})


def read_label_table(content: bytes, path: str, dialect: Dialect) -> RawTable:
    """Read a table of labels as text. It may be one of the text files of CelebA."""
    name = posixpath.basename(path)
    if name not in CELEBA_TEXT_FILES:
        return read_bytes(content, path, dialect).as_text()
    try:
        cells = pd.read_csv(BytesIO(content), sep=r"\s+", dtype=TEXT, **CELEBA_TEXT_FILES[name])
    except ValueError as error:
        raise InputError(f"{name} is damaged: {str(error).strip()}\nDownload it again.") from error
    if not isinstance(cells.index, pd.RangeIndex):  # pandas took the nameless column as the index
        cells = cells.reset_index().astype(TEXT)
    return RawTable(cells.rename_axis("row"), dialect)


def find_file_column(cells: pd.DataFrame) -> str | None:
    """Return the first column that has the name of an image among its first cells."""
    for name in cells.columns:
        if cells[name].head(20).str.fullmatch(IMAGE_NAME).any():
            return name
    return None


def list_some(names: list[str]) -> str:
    """List three names for a message, and count the rest."""
    listed = ", ".join(names[:3])
    return f"{listed} and {len(names) - 3:,} more" if len(names) > 3 else listed


def note_on_files(what: str, names: list[str]) -> str:
    """Write a note that counts some files, and then names the first."""
    return f"{what}: {len(names):,}.{FILE_NAMES_FOLLOW}{list_some(names)}."


def without_file_names(note: str) -> str:
    """Cut the names from a `note_on_files`, since each may be a person's."""
    return note.partition(FILE_NAMES_FOLLOW)[0]


def _subfolder_columns(images: list[str]) -> pd.DataFrame:
    """Turn the folders in which the images lie into columns."""
    paths = [image.split("/")[:-1] for image in images]
    plain_paths = [[part for part in path if not _is_key_and_value(part)] for path in paths]
    split_depths = _split_depths(plain_paths)
    splits = []
    class_paths = []
    for path in plain_paths:
        splits.append([part for depth, part in enumerate(path) if depth in split_depths])
        class_paths.append([part for depth, part in enumerate(path) if depth not in split_depths])

    # Folders that hold all the others, such as a zip file's top folder, say nothing.
    common = posixpath.commonpath(["/".join(path) for path in class_paths])
    depth = max(len(path) for path in class_paths)
    n_skipped = min(len(PurePosixPath(common).parts), depth - 1)

    rows = []
    for path, class_path, split in zip(paths, class_paths, splits, strict=True):
        row = dict(zip(LEVELS, class_path[n_skipped:], strict=False))
        if split:
            row[SPLIT] = split[0]
        for part in filter(_is_key_and_value, path):
            key, value = part.split("=", 1)
            row[key] = value
        rows.append(row)
    columns = pd.DataFrame(rows, dtype=TEXT).drop(columns=FILE, errors="ignore")
    if split_depths and FOLDER in columns and SUBFOLDER not in columns:
        columns[SUBFOLDER] = columns[FOLDER]  # the `cats` of `train/cats` goes by both names
    return columns


def _split_depths(paths: list[list[str]]) -> set[int]:
    """Find the depths at which folders divide the images for training, and not by what they show.

    All folders there are named like `train`, or half of them are and name two different parts.
    So `train` beside `bus` is a class, and `extra` beside `train` and `test` is not.
    """
    depths = set()
    for depth, level in enumerate(zip_longest(*set(map(tuple, paths)))):
        names = set(filter(None, level))
        parts = list(filter(None, map(_split_part, names)))
        if len(parts) == len(names) or (len(set(parts)) >= 2 and 2 * len(parts) >= len(names)):
            depths.add(depth)
    return depths


def _split_part(folder_name: str) -> str | None:
    """Say which part of a split a folder such as `Train`, `val2017` or `seg_test` is."""
    words = re.findall("[a-z]+", folder_name.lower())
    return next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), None)


def _plain_path(path: str) -> str:
    """Spell a path in one way. Windows has other slashes, and macOS sets accents apart."""
    return unicodedata.normalize("NFC", posixpath.normpath(path.replace("\\", "/")))


def _is_key_and_value(folder_name: str) -> bool:
    return "=" in folder_name[1:-1]


def _find_label_tables(
    folder: Folder, files: dict[str, Place], index: ImageIndex, dialect: Dialect
) -> dict[str, RawTable]:
    """Read the tables that name images, by path. Each subfolder may have one, of the same name."""
    paths_by_name = defaultdict(list)
    for path in files:
        name = posixpath.basename(path)
        if name in CELEBA_ATTRIBUTES or re.fullmatch(TABLE_NAME, name):
            paths_by_name[name].append(path)
    usual = [name for name in USUAL_TABLES if name in paths_by_name]
    candidates = usual[:1] or sorted(set(paths_by_name) - set(CELEBA_PARTITIONS))

    tables = {}
    without_file_names = {}
    for name in candidates:
        for path in paths_by_name[name]:
            table = read_label_table(folder.read_place(files[path]), path, dialect)
            column = find_file_column(table.cells)
            if column is None:
                without_file_names[path] = table
            else:
                cells = table.cells.drop(columns=column).assign(**{FILE: table.cells[column]})
                tables[path] = replace(table, cells=cells)
    if usual or not tables:
        for path, table in without_file_names.items():
            column = index.id_column(table.cells, path)
            if column is not None:
                cells = table.cells.assign(**{FILE: table.cells[column]})
                notes = [*table.notes, f"`{column}` in {path} names the images."]
                tables[path] = replace(table, cells=cells, notes=notes)
            elif usual:
                raise InputError(
                    f"{path} needs a header, and a column of names such as 001.jpg, or a column "
                    "`image_id` of such names without their extension."
                )
    if len({posixpath.basename(path) for path in tables}) > 1:
        raise InputError(
            f"{folder.root} has several tables of images: {list_some(list(tables))}. Call the one "
            "to use metadata.csv."
        )
    return tables


def _join_labels(cells: pd.DataFrame, tables: dict[str, RawTable], index: ImageIndex) -> RawTable:
    """Add the tables' columns to each image's row. They replace columns of the same name."""
    parts = []
    notes = []
    for path, table in tables.items():
        entries = table.cells[FILE].fillna("")
        matches = [index.find(entry, path) for entry in entries]
        images = pd.Series(matches, index=entries.index, dtype=TEXT)
        if absent := list(entries[images.isna()]):
            notes.append(note_on_files(f"Images that {path} names, and that are not there", absent))
        notes += table.notes
        parts.append(table.cells.assign(**{FILE: images}).dropna(subset=FILE))
    labels = pd.concat(parts).drop_duplicates()

    # The tables have one name, and the last stands for all.
    path, table = list(tables.items())[-1]
    if repeated := list(labels[FILE][labels[FILE].duplicated()]):
        raise InputError(
            f"{path} has differing rows for {list_some(repeated)}. Keep one for each image."
        )
    if unlisted := list(cells[FILE][~cells[FILE].isin(labels[FILE])]):
        notes.append(note_on_files(f"Images that have no row in {path}", unlisted))
    kept = [name for name in cells if name == FILE or name not in labels]
    joined = cells[kept].merge(labels, how="left", on=FILE)
    return replace(table, cells=joined, notes=notes, source=None)
