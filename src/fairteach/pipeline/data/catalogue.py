"""A data set of images: which there are, their attributes and parts, and their pixels."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.data.folder import Folder
from fairteach.data.image_table import (
    CELEBA_ATTRIBUTES,
    CELEBA_PARTITIONS,
    IMAGE_NAME,
    ImageIndex,
    find_file_column,
    read_label_table,
)
from fairteach.data.images import ImageSource
from fairteach.data.pixels import PixelScale, central_square, open_image
from fairteach.data.selection import MAX_CONSTRAINED, complete, groups_of, label_of, source_of
from fairteach.data.settings import PARTS, Dialect, SplitSettings
from fairteach.data.spelling import TEXT
from fairteach.data.table import Table, assign_parts
from fairteach.data.typer import RawTable
from fairteach.errors import InputError

PART_NAMES = {
    **dict.fromkeys(["0", "train", "training"], "train"),
    **dict.fromkeys(["1", "validation", "valid", "val"], "validation"),
    **dict.fromkeys(["2", "test"], "test"),
}
log = logging.getLogger(__name__)


def read_catalogue(
    folder: Folder,
    split: SplitSettings,
    table: str | None = None,
    part: str | None = None,
    *,
    subset: bool = False,
) -> pd.DataFrame:
    """List a folder's images with their attributes, and give each a part.

    Parameters
    ----------
    folder : Folder
        The images and their table of labels.
    split : SplitSettings
        The shares in which parts are drawn, if neither `part` nor CelebA's own file gives them.
    table : str, optional
        The name of the table of labels. By default it is CelebA's, or the only CSV file.
    part : str, optional
        The column that says whether an image is for training, validation or testing.
    subset : bool
        Whether the table may name images that the folder lacks.

    Returns
    -------
    DataFrame
        Text cells, indexed by (row, file, part). `row` is the position in the table of labels.
    """
    table = table or _find_table(folder)
    cells = _read_by_file(folder, table)
    parts = _written_parts(folder, cells, part, split).str.lower().map(PART_NAMES)
    files = cells.index.get_level_values("file")
    if parts.isna().any():
        raise InputError(
            f"{files[parts.isna()][0]} is in no known part. "
            f"Give each image one of: {', '.join(PARTS)}, or 0, 1, 2."
        )
    cells = cells.set_index(parts.rename("part"), append=True)
    return cells[_are_present(folder, files, table, subset)]


def _find_table(folder: Folder) -> str:
    for name in CELEBA_ATTRIBUTES:
        if name in folder:
            return name
    csv_files = [name for name in folder if name.lower().endswith((".csv", ".csv.gz"))]
    names = [name for name in csv_files if name not in CELEBA_PARTITIONS]
    if len(names) != 1:
        raise InputError(
            f"{folder.root} should hold {CELEBA_ATTRIBUTES[0]} or one CSV file of labels, and has "
            f"{', '.join(names) or 'none'}. Add one, or name it as `table` under `images`."
        )
    return names[0]


def _read_by_file(folder: Folder, name: str) -> pd.DataFrame:
    """Read a table in which one column names the images, and move that column to the index."""
    if name not in folder:
        raise InputError(f"There is no {name} in {folder.root}. Add it, or correct `table`.")
    table = read_label_table(folder.read(name), name, Dialect())
    for note in table.messages():
        log.info("%s: %s", name, note)
    cells = table.cells
    column = find_file_column(cells)
    if column is None:
        cells, column = _with_files_for_ids(folder, cells, name)
    if column is None or len(cells.columns) < 2:
        raise InputError(
            f"{name} needs a header, and a column of file names such as 000001.jpg. If it is a "
            "web page, such as Google Drive's about its quota, download it again."
        )
    files = complete(cells[column].replace("", None)).rename("file")
    if files.duplicated().any():
        raise InputError(f"{name} has {files[files.duplicated()].iloc[0]} twice. Remove one row.")
    return cells.drop(columns=column).set_index(files, append=True)


def _with_files_for_ids(
    folder: Folder, cells: pd.DataFrame, table: str
) -> tuple[pd.DataFrame, str | None]:
    """Replace ids that lack an extension with their images' paths, and name their column."""
    index = ImageIndex([path for path in folder.listing() if re.fullmatch(IMAGE_NAME, path)])
    column = index.id_column(cells, table)
    if column is None:
        return cells, None
    paths = cells[column].map(lambda entry: index.find(entry, table) or entry)
    return cells.assign(**{column: paths}), column


def _written_parts(
    folder: Folder, cells: pd.DataFrame, column: str | None, split: SplitSettings
) -> pd.Series:
    """Take each image's part from a column, or else from CelebA's partition, or else draw it."""
    if column:
        return cells[RawTable(cells).name(column)]
    for name in CELEBA_PARTITIONS:
        if name in folder:
            part_of_file = _read_by_file(folder, name).droplevel("row").iloc[:, 0]
            parts = cells.index.get_level_values("file").map(part_of_file)
            return pd.Series(parts, index=cells.index, dtype=TEXT)
    return pd.Series(assign_parts(len(cells), split, seed=0), index=cells.index, dtype=TEXT)


def _are_present(folder: Folder, files: pd.Index, table: str, subset: bool) -> np.ndarray:
    """Mark the files that the folder has. Only a subset may lack some."""
    present = np.array([file in folder for file in files])
    if table in CELEBA_ATTRIBUTES and present.any():
        present &= [not folder.only_unaligned(file) for file in files]
        if not present.any():
            raise InputError(
                f"{folder.root} has only CelebA's unaligned pictures, img_celeba, whose faces are "
                "not in the centre. Add img_align_celeba, zipped or not."
            )
    if present.all():
        return present

    absent = files[~present]
    fault = (
        f"{folder.root} lacks {len(absent):,} of the {len(files):,} images in {table}, "
        f"first {absent[0]}."
    )
    if not (subset and present.any()):
        raise InputError(
            f"{fault} Add them, or remove their rows. To go on with a subset, set "
            f"`subset_of: {len(files)}` under `images`."
        )
    log.warning("%s Results are labelled as a subset. Add the files to use them.", fault)
    return present


def to_rows(cells: pd.DataFrame, label: str, group: str) -> Table:
    """Take the labels and groups from a catalogue. The table has no features: the images are."""
    cells = cells.droplevel(["file", "part"]).apply(_minus_one_as_zero)
    raw = RawTable(cells.fillna(""))
    labels = complete(label_of(raw, label))
    attribute = source_of(raw, group)
    if labels.name == attribute:
        raise InputError(f"`{attribute}` is both the label and the group. Choose two attributes.")
    groups = complete(groups_of(raw, [group])[group])
    if not 2 <= groups.nunique() <= MAX_CONSTRAINED:
        raise InputError(
            f"The group `{attribute}` must have 2 to {MAX_CONSTRAINED} values, and has "
            f"{groups.nunique():,}. Choose another column, or a comparison such as `age<=25`."
        )
    if set(groups) == {"0", "1"}:
        groups = groups.map({"1": attribute, "0": f"not {attribute}"})
    return Table.of(cells[[]], labels, groups)


def _minus_one_as_zero(column: pd.Series) -> pd.Series:
    """Recode an attribute that is given as 1 or -1, as CelebA's are."""
    return column.replace("-1", "0") if column.isin(["1", "-1"]).all() else column


@dataclass(frozen=True)
class NamedImages(ImageSource):
    """The images of a folder that a catalogue names."""

    folder: Folder
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.names)

    def read(self, row: int) -> bytes:
        return self.folder.read(self.names[row])

    def describe(self, row: int) -> str:
        return f"{self.names[row]} in {self.folder.root}"


def crop(
    content: bytes, crop_side: int | None, side: int, scale: PixelScale | None = None
) -> np.ndarray:
    """Return the `central_square` of an image file."""
    return central_square(open_image(content, scale), crop_side, side)


def write_pixels(
    folder: Folder,
    names: Sequence[str],
    crop_side: int | None,
    side: int,
    path: Path,
    scale: PixelScale | None = None,
) -> None:
    """Write the `crop` of each image to a .npy file: [image, row, column, channel]."""
    pixels = np.lib.format.open_memmap(path, "w+", np.uint8, (len(names), side, side, 3))
    for position, name in enumerate(names):
        content = folder.read(name)
        try:
            pixels[position] = crop(content, crop_side, side, scale)
        except InputError as error:
            raise InputError(
                f"{name} in {folder.root} {error}. Replace it with a good copy of 8 or 16 bits, "
                "or remove its row from the table of labels."
            ) from error
    pixels.flush()
