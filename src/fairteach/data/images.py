"""Images from a folder, a zip file, a list of files or a NumPy array.

`open_image` is the one function that decodes an image file, for the toolkit and the pipeline.
"""

import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from fairteach.data.folder import Folder, Place, read_loose_file
from fairteach.data.image_table import FILE, IMAGE_NAME, describe_images, list_some
from fairteach.data.settings import MAX_COLUMNS, MAX_ROWS, Dialect
from fairteach.data.typer import RawTable
from fairteach.errors import InputError

MAX_PIXELS = 120_000_000  # decoded, turned upright and converted, that is 1.4 GB
BACKGROUND = (128, 128, 128)  # both black and white strokes show on it
MAX_LISTED_FAULTS = 10
MIN_ARRAY_SIDE = 8  # an array's rows are images if they are at least this high and wide


def open_image(content: bytes, *, decode: bool = True) -> Image.Image:
    """Decode an image: upright, in RGB of 8 bits, and on grey where it is transparent.

    Parameters
    ----------
    content : bytes
        The content of a file in any format that Pillow reads.
    decode : bool
        If False, only the header is read and checked.

    Raises
    ------
    InputError
        With the cause as a clause, such as "is damaged", to put behind the file's name.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # of damaged metadata, and of the size
            image: Image.Image = Image.open(BytesIO(content))
            is_deep = image.mode.startswith(("I", "F"))
            limit = MAX_PIXELS // 2 if is_deep or image.has_transparency_data else MAX_PIXELS
            if image.width * image.height > limit:
                raise Image.DecompressionBombError
            if not decode:
                return image
            ImageOps.exif_transpose(image, in_place=True)
            if is_deep:
                image = _to_eight_bits(image)
            return _to_rgb(image)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(
            f"has more pixels than the limit of {MAX_PIXELS:,}, or half as many if it is "
            "transparent or has over 8 bits"
        ) from error
    except Exception as error:  # Pillow's decoders raise errors of every kind
        raise InputError("is damaged, or is no image") from error


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale a grey image of integers or floats to bytes. Pillow's own conversion would clip it."""
    values = np.asarray(image)
    low = values.min()
    high = values.max()
    is_float = image.mode == "F"
    white = 1 if is_float else 65_535
    if high <= 255 and (high >= 2 or not is_float):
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


def _to_rgb(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image.convert("RGB")
    foreground = image.convert("RGBA")
    canvas = Image.new("RGB", image.size, BACKGROUND)
    canvas.paste(foreground, mask=foreground)
    return canvas


def central_square(image: Image.Image, crop_side: int | None, side: int) -> np.ndarray:
    """Cut a square from the centre of an image, and resize it.

    Parameters
    ----------
    image : Image
        As `open_image` gives it.
    crop_side : int or None
        The side of the square to cut, in pixels. None takes the largest that fits.
    side : int
        The side to which it is resized.

    Returns
    -------
    ndarray of shape (side, side, 3)
    """
    half = min(image.width, image.height, crop_side or np.inf) / 2
    x = image.width / 2
    y = image.height / 2
    box = (x - half, y - half, x + half, y + half)
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, box))


class ImageSource(ABC):
    """Numbered images that are read one at a time. This is all that an embedder needs."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, row: int) -> bytes:
        """Return the bytes that an image is stored as, which identify it in a cache."""

    def describe(self, row: int) -> str:
        """Return what a message calls an image."""
        return f"Image {row + 1}"

    def open(self, row: int, *, decode: bool = True) -> Image.Image:
        """Decode an image as `open_image` does, and name it if that fails."""
        content = self.read(row)
        try:
            return open_image(content, decode=decode)
        except InputError as error:
            raise InputError(f"{self.describe(row)} {error}. Replace or remove it.") from error

    def check(self, rows: Iterable[int]) -> None:
        """Name at once all files that their headers show to be too large, or no images."""
        faults = []
        for row in rows:
            try:
                self.open(row, decode=False)
            except InputError as error:
                faults.append(str(error))
        if not faults:
            return
        lines = faults[:MAX_LISTED_FAULTS]
        if len(faults) > len(lines):
            lines.append(f"And {len(faults) - len(lines):,} more.")
        raise InputError("\n".join(lines))


@dataclass(frozen=True)
class ImageFiles(ImageSource):
    """Image files that lie anywhere, such as those that a column of a table names."""

    paths: Sequence[Path]

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, row: int) -> bytes:
        path = self.paths[row]
        try:
            return read_loose_file(path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error

    def describe(self, row: int) -> str:
        return str(self.paths[row])


def holds_images(path: Path) -> bool:
    """Tell whether a path is for `ImageSet`, and not for the reader of tables."""
    if path.is_dir() or path.suffix.lower() == ".zip":
        return True
    return re.fullmatch(IMAGE_NAME, path.name) is not None


@dataclass(frozen=True)
class ImageSet(ImageSource):
    """All images of a folder or a zip file, and what its subfolders and its table say of each.

    Attributes
    ----------
    folder : Folder
        Where the images lie.
    places : list of Place
        Each image's file.
    table : RawTable
        A row for each image: `file`, its path within the folder; `folder` and `subfolder`, or
        `sex` for folders such as `sex=female`; and the columns of the folder's table. It also
        has the notes on the folder.
    """

    folder: Folder
    places: list[Place]
    table: RawTable

    @classmethod
    def of(cls, path: Path, dialect: Dialect | None = None) -> Self:
        """List the images of a folder, a zip file or one image file.

        `dialect` says how the folder's table is written. No image is read yet.
        """
        if not path.exists():
            raise InputError(f"There is no {path}.")
        folder = Folder(path)
        files = folder.listing()
        images = [name for name in files if re.fullmatch(IMAGE_NAME, name)]
        if not images:
            raise InputError(f"{path} holds no image, such as a JPEG or PNG file.")
        table, unused = describe_images(folder, files, images, dialect or Dialect())
        if unused:
            table.notes.append(
                f"Left out {list_some(unused)} of {path.name}: not named as images are."
            )
        return cls(folder, [files[name] for name in images], table)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def names(self) -> pd.Series:
        """Each image's path within the folder."""
        return self.table.cells[FILE]

    def read(self, row: int) -> bytes:
        return self.folder.read_place(self.places[row])

    def describe(self, row: int) -> str:
        return f"{self.names.iloc[row]} in {self.folder.root}"

    def complete(self, values: pd.Series) -> pd.Series:
        """Return a column of the table, or name the images that have no value in it."""
        lacking = list(self.names[values.index[values.isna()]])
        if lacking:
            raise InputError(
                f"In {self.folder.root}, `{values.name}` is not given for {list_some(lacking)}. "
                "Give it for every image, or remove those."
            )
        return values


@dataclass(frozen=True)
class ImageArray(ImageSource):
    """Images that are the rows of an array of bytes: grey, or with three channels last."""

    pixels: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray, name: str) -> Self:
        """Take an array with its channels first, last or absent. Messages call it `name`."""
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

    def open(self, row: int, *, decode: bool = True) -> Image.Image:
        return Image.fromarray(np.ascontiguousarray(self.pixels[row])).convert("RGB")

    def check(self, rows: Iterable[int]) -> None:
        """Do nothing, since no row of an array can be damaged."""


def read_array(path: Path) -> np.ndarray:
    """Open a .npy file, which stays on disk until its rows are read. Nothing is unpickled."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path.name} is cut short, holds Python objects, or is no .npy file ({error}). Save "
            "one array of numbers or strings with numpy.save."
        ) from error
    if array.ndim == 0 or array.size == 0 or len(array) > MAX_ROWS:
        raise InputError(f"{path.name} has shape {array.shape}. Give 1 to {MAX_ROWS:,} rows.")
    return array


def read_samples(path: Path) -> np.ndarray | ImageArray:
    """Read a .npy file that has an image in each row, or else the numbers of one sample."""
    array = read_array(path)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path.name} must hold numbers, and holds {array.dtype}.")
    long_axes = [length for length in array.shape[1:] if length >= MIN_ARRAY_SIDE]
    if len(long_axes) >= 2:
        return ImageArray.of(array, path.name)
    if array[0].size > MAX_COLUMNS:
        raise InputError(
            f"{path.name} has {array[0].size:,} numbers a row, and the limit is {MAX_COLUMNS:,}."
        )
    in_native_order = np.array(array, dtype=array.dtype.newbyteorder("="))
    return in_native_order.reshape(len(array), -1)
