"""A NumPy file of samples: one embedding or one image a row. Nothing in it is unpickled.

All images of a user's folder or zip file, and what its subfolders and its table say of each.

From image files to one array of bytes.
"""

import posixpath
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from fairteach.data.catalogue import CELEBA, PARTITIONS, PICTURE, read_official
from fairteach.data.files import NO_OPTIONS, read_bytes
from fairteach.data.folder import Folder, Place
from fairteach.data.settings import MAX_COLUMNS, MAX_ROWS, Dialect
from fairteach.data.typer import RawTable
from fairteach.errors import InputError

MAX_PIXELS = 120_000_000  # decoded, turned upright and converted, that is 1.4 GB
BACKGROUND = (128, 128, 128)  # both black and white strokes show on it


def open_image(content: bytes, *, decode: bool = True) -> Image.Image:
    """Upright, in RGB of 8 bits, and on grey where it is transparent.

    Raises an InputError that gives the cause as a clause, such as "is damaged". Without `decode`,
    only the header is read and checked.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # of damaged metadata, and of the size
            image = Image.open(BytesIO(content))
            deep = image.mode.startswith(("I", "F"))
            limit = MAX_PIXELS // 2 if deep or image.has_transparency_data else MAX_PIXELS
            if image.width * image.height > limit:
                raise Image.DecompressionBombError
            if not decode:
                return image
            ImageOps.exif_transpose(image, in_place=True)
            return _as_rgb(_eight_bits(image) if deep else image)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(
            f"has more pixels than the limit of {MAX_PIXELS:,}, or half as many if it is "
            "transparent or has over 8 bits"
        ) from error
    except Exception as error:  # Pillow's decoders raise errors of every kind
        raise InputError("is damaged, or is no image") from error


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips. White is 65,535 for integers, and 1 for floats."""
    values = np.asarray(image)
    low, high = values.min(), values.max()
    white = 1 if image.mode == "F" else 65_535
    if high <= 255 and (image.mode != "F" or high >= 2):
        white = 255  # bytes that were saved in a wider type
    if not -0.01 * white <= low <= high <= 1.01 * white:
        raise InputError(
            f"has values from {low:g} to {high:g}, so it is unclear which is black and which white"
        )
    if white == 65_535:
        grey = values.clip(0, white) >> 8
    else:
        grey = (values * np.float32(255 / white)).round().clip(0, 255)
    return Image.fromarray(grey.astype(np.uint8))


def _as_rgb(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image.convert("RGB")
    image, canvas = image.convert("RGBA"), Image.new("RGB", image.size, BACKGROUND)
    canvas.paste(image, mask=image)
    return canvas


def crop(content: bytes, crop_side: int | None, side: int) -> np.ndarray:
    return central_square(open_image(content), crop_side, side)


def central_square(image: Image.Image, crop_side: int | None, side: int) -> np.ndarray:
    """That of `crop_side` pixels, or the largest there is, resized to `side`."""
    half, x, y = min(*image.size, crop_side or np.inf) / 2, image.width / 2, image.height / 2
    box = (x - half, y - half, x + half, y + half)
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, box))


def write_pixels(
    folder: Folder, names: Sequence[str], crop_side: int | None, side: int, path: Path
) -> None:
    pixels = np.lib.format.open_memmap(path, "w+", np.uint8, (len(names), side, side, 3))
    for position, name in enumerate(names):
        content = folder.read(name)
        try:
            pixels[position] = crop(content, crop_side, side)
        except InputError as error:
            raise InputError(
                f"{name} in {folder.root} {error}. Replace it with a good copy of 8 or 16 bits, "
                "or remove its row from the table of labels."
            ) from error
    pixels.flush()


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


def read_array(path: Path) -> np.ndarray:
    """It stays on disk until its rows are read."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path.name} is cut short, holds Python objects, or is no .npy file ({error}). Save "
            "one array of numbers or strings with numpy.save."
        ) from error
    if array.ndim == 0 or not array.size or len(array) > MAX_ROWS:
        raise InputError(f"{path.name} has shape {array.shape}. Give 1 to {MAX_ROWS:,} rows.")
    return array


def read_samples(path: Path) -> "np.ndarray | ImageArray":
    array = read_array(path)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path.name} must hold numbers, and holds {array.dtype}.")
    if array.ndim > 2 and sorted(array.shape[1:])[-2] >= 8:
        return ImageArray.of(array, path.name)
    if array[0].size > MAX_COLUMNS:
        raise InputError(
            f"{path.name} has {array[0].size:,} numbers a row, and the limit is {MAX_COLUMNS:,}."
        )
    return np.array(array, array.dtype.newbyteorder("=")).reshape(len(array), -1)


@dataclass(frozen=True)
class ImageArray:
    """What an embedder needs of an `ImageSet`."""

    pixels: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray, name: str) -> "ImageArray":
        if array.ndim == 4 and array.shape[1] in (1, 3):
            array = np.moveaxis(array, 1, -1)
        if array.shape[3:] == (1,):
            array = array[..., 0]
        if array.dtype != np.uint8 or array.shape[3:] not in ((), (3,)):
            raise InputError(
                f"{name} holds {array.dtype} of shape {array.shape}. Save images as uint8 from 0 "
                "to 255, with one or three channels, or save one embedding a row."
            )
        return cls(array)

    def __len__(self) -> int:
        return len(self.pixels)

    def read(self, row: int) -> bytes:
        return str(self.pixels.shape[1:]).encode() + self.pixels[row].tobytes()

    def open(self, row: int) -> Image.Image:
        return Image.fromarray(np.ascontiguousarray(self.pixels[row])).convert("RGB")

    def check(self, rows: Iterable[int]) -> None:
        """No row can be broken."""
