"""What a folder says about its images: through its subfolders, and through a table of labels."""

import posixpath
import re
from collections import defaultdict
from dataclasses import replace
from io import BytesIO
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
LEVELS = (FOLDER, "subfolder")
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
        and the columns of the table of labels.
    unused : list of str
        The files that are neither images nor a table of them.
    """
    labels = _find_label_tables(folder, files, dialect)
    cells = pd.DataFrame({FILE: images}, dtype=TEXT).join(_subfolder_columns(images))
    table = _join_labels(cells, labels) if labels else RawTable(cells, dialect)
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


def _subfolder_columns(images: list[str]) -> pd.DataFrame:
    """Turn the folders in which the images lie into columns."""
    paths = [image.split("/")[:-1] for image in images]
    plain_paths = [[part for part in path if not _is_key_and_value(part)] for path in paths]

    # Folders that hold all the others, such as a zip file's top folder, say nothing.
    common = posixpath.commonpath(["/".join(path) for path in plain_paths])
    depth = max(len(path) for path in plain_paths)
    n_skipped = min(len(PurePosixPath(common).parts), depth - 1)

    rows = []
    for path, plain_path in zip(paths, plain_paths, strict=True):
        row = dict(zip(LEVELS, plain_path[n_skipped:], strict=False))
        for part in filter(_is_key_and_value, path):
            key, value = part.split("=", 1)
            row[key] = value
        rows.append(row)
    return pd.DataFrame(rows, dtype=TEXT).drop(columns=FILE, errors="ignore")


def _is_key_and_value(folder_name: str) -> bool:
    return "=" in folder_name[1:-1]


def _find_label_tables(
    folder: Folder, files: dict[str, Place], dialect: Dialect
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
    for name in candidates:
        for path in paths_by_name[name]:
            table = read_label_table(folder.read_place(files[path]), path, dialect)
            column = find_file_column(table.cells)
            if column is not None:
                cells = table.cells.drop(columns=column).assign(**{FILE: table.cells[column]})
                tables[path] = replace(table, cells=cells)
            elif usual:
                raise InputError(f"{path} needs a header, and a column of names such as 001.jpg.")
    if len({posixpath.basename(path) for path in tables}) > 1:
        raise InputError(
            f"{folder.root} has several tables of images: {list_some(list(tables))}. Call the one "
            "to use metadata.csv."
        )
    return tables


def _join_labels(cells: pd.DataFrame, tables: dict[str, RawTable]) -> RawTable:
    """Add the tables' columns to each image's row. They replace columns of the same name."""
    images_by_name = defaultdict(list)
    for image in cells[FILE]:
        images_by_name[posixpath.basename(image)].append(image)

    parts = []
    notes = []
    for path, table in tables.items():
        entries = table.cells[FILE].fillna("")
        matches = [_match_image(entry, path, images_by_name) for entry in entries]
        images = pd.Series(matches, index=entries.index, dtype=TEXT)
        if absent := list(entries[images.isna()]):
            notes.append(f"{path} names images that are not there: {list_some(absent)}.")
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
        notes.append(f"{path} has no row for {list_some(unlisted)}.")
    kept = [name for name in cells if name == FILE or name not in labels]
    joined = cells[kept].merge(labels, how="left", on=FILE)
    return replace(table, cells=joined, notes=notes, source=None)


def _match_image(entry: str, table: str, images_by_name: dict[str, list[str]]) -> str | None:
    """Find the image that a table means: by its path from the table, or by how its path ends."""
    entry = posixpath.normpath(entry.replace("\\", "/"))
    namesakes = images_by_name.get(posixpath.basename(entry), [])
    from_table = posixpath.join(posixpath.dirname(table), entry)
    if from_table in namesakes:
        return from_table
    matches = [
        image
        for image in namesakes
        if f"/{image}".endswith(f"/{entry}") or entry.endswith(f"/{image}")
    ]
    if len(matches) > 1:
        raise InputError(
            f"`{entry}` in {table} could be {list_some(matches)}. Name its folder too."
        )
    return matches[0] if matches else None
