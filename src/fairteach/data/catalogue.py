"""Which images a folder has, their attributes, and the part that each belongs to."""

import logging
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from fairteach.data.files import read_bytes
from fairteach.data.folder import Folder
from fairteach.data.groups import MAX_CONSTRAINED
from fairteach.data.selection import complete, groups_of, label_of, source_of
from fairteach.data.settings import PARTS, Dialect, SplitSettings
from fairteach.data.splits import assign_parts
from fairteach.data.table import Table
from fairteach.data.typer import RawTable
from fairteach.errors import InputError

PICTURE = r"(?i).*\.(?:jpe?g|jfif|png|webp|avif|bmp|tiff?|gif|p[bgp]m)"
CELEBA = ("list_attr_celeba.txt", "list_attr_celeba.csv")
CSV = (".csv", ".csv.gz")
PARTITIONS = ("list_eval_partition.txt", "list_eval_partition.csv")
OFFICIAL: dict[str, dict[str, Any]] = {
    CELEBA[0]: {"skiprows": 1},  # a count, then a header with no name for the files' column
    PARTITIONS[0]: {"names": ["file", "part"]},
}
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
    """Text cells, indexed by (row, file, part). `row` is the position in the table of labels."""
    name = table or _find_table(folder)
    cells = _read_by_file(folder, name)
    if part:
        parts = cells[RawTable(cells).name(part)]
    elif partition := next((file for file in PARTITIONS if file in folder), None):
        given = _read_by_file(folder, partition).droplevel("row").iloc[:, 0]
        parts = pd.Series(cells.index.get_level_values("file").map(given), cells.index)
    else:
        parts = pd.Series(assign_parts(len(cells), split, seed=0), cells.index)
    known = parts.str.lower().map(PART_NAMES)
    if known.isna().any():
        raise InputError(
            f"{known.index[known.isna()][0][1]} is in no known part. "
            f"Give each image one of: {', '.join(PARTS)}, or 0, 1, 2."
        )
    cells = cells.set_index(known.rename("part"), append=True)
    return cells[_present(folder, cells.index.get_level_values("file"), name, subset)]


def _find_table(folder: Folder) -> str:
    names = [name for name in CELEBA if name in folder][:1]
    names = names or [n for n in folder if n.lower().endswith(CSV) and n not in PARTITIONS]
    if len(names) != 1:
        raise InputError(
            f"{folder.root} should hold {CELEBA[0]} or one CSV file of labels, and has "
            f"{', '.join(names) or 'none'}. Add one, or name it as `table` under `images`."
        )
    return names[0]


def _read_by_file(folder: Folder, name: str) -> pd.DataFrame:
    """A table in which one column names the images."""
    if name not in folder:
        raise InputError(f"There is no {name} in {folder.root}. Add it, or correct `table`.")
    content = folder.read(name)
    if name in OFFICIAL:
        cells = read_official(content, name)
    else:
        raw = read_bytes(content, name, Dialect())
        cells = raw.cells
        for note in raw.messages():
            log.info("%s: %s", name, note)
    named = [key for key in cells if cells[key].head(20).str.fullmatch(PICTURE).any()]
    if not named or len(cells.columns) < 2:
        raise InputError(
            f"{name} needs a header, and a column of file names such as 000001.jpg. If it is a "
            "web page, such as Google Drive's about its quota, download it again."
        )
    files = complete(cells[named[0]].replace("", None)).rename("file")
    if files.duplicated().any():
        raise InputError(f"{name} has {files[files.duplicated()].iloc[0]} twice. Remove one row.")
    return cells.drop(columns=named[0]).set_index(files, append=True)


def read_official(content: bytes, name: str) -> pd.DataFrame:
    try:
        cells = pd.read_csv(BytesIO(content), sep=r"\s+", dtype=str, **OFFICIAL[name])
    except ValueError as error:
        raise InputError(f"{name} is damaged: {str(error).strip()}\nDownload it again.") from error
    return cells.reset_index(drop=isinstance(cells.index, pd.RangeIndex)).rename_axis("row")


def _present(folder: Folder, files: pd.Index, table: str, subset: bool) -> np.ndarray:
    present = np.array([file in folder for file in files])
    if table in CELEBA and present.any():
        present &= [not folder.only_unaligned(file) for file in files]
        if not present.any():
            raise InputError(
                f"{folder.root} has only CelebA's unaligned pictures, img_celeba, whose faces are "
                "not in the centre. Add img_align_celeba, zipped or not."
            )
    if not present.all():
        count = f"{(~present).sum():,} of the {len(files):,} images in {table}"
        fault = f"{folder.root} lacks {count}, first {files[~present][0]}."
        if not (subset and present.any()):
            raise InputError(
                f"{fault} Add them, or remove their rows. To go on with a subset, set "
                f"`subset_of: {len(files)}` under `images`."
            )
        log.warning("%s Results are labelled as a subset. Add the files to use them.", fault)
    return present


def to_rows(cells: pd.DataFrame, label: str, group: str) -> Table:
    """A catalogue's labels and groups. The images are the features, so the table has none."""
    cells = cells.droplevel(["file", "part"])
    cells = cells.apply(lambda v: v.replace("-1", "0") if v.isin(["1", "-1"]).all() else v)
    raw = RawTable(cells.fillna(""))
    labels, name = complete(label_of(raw, label)), source_of(raw, group)
    if labels.name == name:
        raise InputError(f"`{name}` is both the label and the group. Choose two attributes.")
    groups = complete(groups_of(raw, [group])[group])
    if not 2 <= groups.nunique() <= MAX_CONSTRAINED:
        raise InputError(
            f"The group `{name}` must have 2 to {MAX_CONSTRAINED} values, and has "
            f"{groups.nunique():,}. Choose another column, or a comparison such as `age<=25`."
        )
    if set(groups) == {"0", "1"}:
        groups = groups.map({"1": name, "0": f"not {name}"})
    return Table.of(cells[[]], labels, groups)
