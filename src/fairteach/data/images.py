"""Images from a folder, a zip file, a list of files or a NumPy array."""

import math
import re
import shutil
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pandas as pd
from PIL import Image

from fairteach.data.folder import MAX_MEMBER, ZIP_ERRORS, Folder, Place, read_loose_file
from fairteach.data.image_table import FILE, IMAGE_NAME, describe_images, list_some, note_on_files
from fairteach.data.pixels import PixelScale, deep_values, is_deep, open_image
from fairteach.data.settings import MAX_COLUMNS, MAX_ROWS, Dialect
from fairteach.data.typer import RawTable
from fairteach.errors import InputError

MAX_LISTED_FAULTS = 10
MIN_ARRAY_SIDE = 8  # an array's rows are images if they are at least this high and wide
ARRAY_SUFFIXES = (".npy", ".npz")
MAX_EXPANSION = 200  # of a large .npz file, as a multiple of its own size


class ImageSource(ABC):
    """Numbered images, which several threads may read at once. An embedder needs no more."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, row: int) -> bytes:
        """Return the bytes that an image is stored as, which identify it in a cache."""

    def describe(self, row: int) -> str:
        """Return what a message calls an image."""
        return f"Image {row + 1}"

    def open(self, row: int, least_side: int | None = None) -> Image.Image:
        """Decode an image as `open_image` does, on the scale that all of these images share."""
        return self.decode(row, self.scale, least_side)

    @cached_property
    def scale(self) -> PixelScale:
        """The scale that these images share, which takes a look at each of them."""
        return shared_scale([self])

    def on_scale(self, scale: PixelScale | None) -> "ImageSource":
        """Give the same images, read on a model's scale. None is for a model that stores none."""
        return _ScaledImages(self, scale)

    def decode(
        self, row: int, scale: PixelScale | None, least_side: int | None = None
    ) -> Image.Image:
        """Decode an image on a given scale, and name it if that fails."""
        content = self.read(row)
        with self._naming(row):
            return open_image(content, scale, least_side)

    def is_deep(self, row: int) -> bool:
        """Tell from its header whether an image has over 8 bits."""
        content = self.read(row)
        with self._naming(row):
            return is_deep(content)

    def deep_values(self, row: int) -> np.ndarray | None:
        """Return an image's values if it has over 8 bits."""
        return deep_values(self.read(row))

    def check(self, rows: Iterable[int]) -> None:
        """Name at once all files that their headers show to be too large, or no images."""
        faults = []
        for row in rows:
            try:
                self.is_deep(row)
            except InputError as error:
                faults.append(str(error))
        if not faults:
            return
        lines = faults[:MAX_LISTED_FAULTS]
        if len(faults) > len(lines):
            lines.append(f"And {len(faults) - len(lines):,} more.")
        raise InputError("\n".join(lines))

    @contextmanager
    def _naming(self, row: int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.describe(row)} {error}. Replace or remove it.") from error


def shared_scale(sources: Iterable[ImageSource]) -> PixelScale:
    """Find one scale for all the images of these sources."""

    def deep_images() -> Iterator[tuple[str, np.ndarray]]:
        for images in sources:
            for row in range(len(images)):
                with suppress(InputError):  # `check` names all such files at once
                    values = images.deep_values(row)
                    if values is not None:
                        yield images.describe(row), values

    return PixelScale.of(deep_images())


@dataclass(frozen=True)
class _ScaledImages(ImageSource):
    """Images on a scale that was not found from them alone."""

    images: ImageSource
    given_scale: PixelScale | None

    def __len__(self) -> int:
        return len(self.images)

    def read(self, row: int) -> bytes:
        """Add the scale to a deep image's bytes, since on another it is another picture."""
        content = self.images.read(row)
        with suppress(InputError):  # `check` names all such files at once
            if self.given_scale and self.images.is_deep(row):
                return repr(self.given_scale).encode() + content
        return content

    def describe(self, row: int) -> str:
        return self.images.describe(row)

    def open(self, row: int, least_side: int | None = None) -> Image.Image:
        return self.images.decode(row, self.given_scale, least_side)

    def check(self, rows: Iterable[int]) -> None:
        self.images.check(rows)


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
        dialect = dialect or Dialect()
        folder = Folder(path, encoding=dialect.encoding)
        files = folder.listing()
        images = [name for name in files if re.fullmatch(IMAGE_NAME, name)]
        if not images:
            raise InputError(f"{path} holds no image, such as a JPEG or PNG file.")
        table, unused = describe_images(folder, files, images, dialect)
        if unused:
            what = f"Files of {path.name} that are not named as images are, and are left out"
            table.notes.append(note_on_files(what, unused))
        if guessed := [name for name in images if not files[name].is_utf8]:
            what = "Names that are not in UTF-8, and need --encoding if they are misread"
            table.notes.append(note_on_files(what, guessed))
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
    """Images that are the rows of an array of 8 or 16 bits: grey, or with three channels last."""

    pixels: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray, name: str) -> Self:
        """Take an array with its channels first, last or absent. Messages call it `name`."""
        if array.ndim == 4 and array.shape[1] in (1, 3):
            array = np.moveaxis(array, 1, -1)
        if array.shape[3:] == (1,):
            array = array[..., 0]
        is_unsigned = array.dtype.kind == "u" and array.dtype.itemsize <= 2
        if not is_unsigned or array.shape[3:] not in ((), (3,)):
            raise InputError(
                f"{name} holds {array.dtype} of shape {array.shape}. Save images as uint8 from 0 "
                "to 255 or as uint16, with one or three channels, or save one embedding a row."
            )
        return cls(array)

    def __len__(self) -> int:
        return len(self.pixels)

    def read(self, row: int) -> bytes:
        layout = str(self.pixels.shape[1:])
        if self.is_deep(row):
            layout += self.pixels.dtype.str
        return layout.encode() + self.pixels[row].tobytes()

    def decode(
        self, row: int, scale: PixelScale | None, least_side: int | None = None
    ) -> Image.Image:
        pixels = self.pixels[row]
        if self.is_deep(row):
            with self._naming(row):
                pixels = (scale or PixelScale()).to_bytes(pixels)
        return Image.fromarray(np.ascontiguousarray(pixels)).convert("RGB")

    def is_deep(self, row: int) -> bool:
        return self.pixels.dtype != np.uint8

    def deep_values(self, row: int) -> np.ndarray | None:
        return self.pixels[row] if self.is_deep(row) else None


def read_arrays(path: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Open a .npy or .npz file. It stays on disk until its rows are read, and nothing is unpickled.

    Returns
    -------
    array : ndarray
        The only array, or else the only one of images, or else the only one of vectors.
    columns : dict of str to ndarray
        The other arrays that have one value for each of its rows, by name.
    """
    try:
        arrays = _unpack(path) if path.suffix.lower() == ".npz" else {"": _map(path, path.name)}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    images = [name for name, array in arrays.items() if _rows_are_images(array)]
    vectors = [name for name, array in arrays.items() if math.prod(array.shape[1:]) > 1]
    candidates = images or vectors or list(arrays)
    if len(candidates) != 1:
        raise InputError(
            f"{path.name} must hold one array of samples, and has "
            f"{list_some(candidates) or 'none'}. Save the one to use with numpy.save."
        )
    array = arrays.pop(candidates[0])
    if array.ndim == 0 or array.size == 0 or len(array) > MAX_ROWS:
        raise InputError(f"{path.name} has shape {array.shape}. Give 1 to {MAX_ROWS:,} rows.")
    shapes = [(len(array),), (len(array), 1)]
    return array, {name: other.ravel() for name, other in arrays.items() if other.shape in shapes}


def as_samples(array: np.ndarray, name: str) -> np.ndarray | ImageArray:
    """Take each row of an array as an image, or else as the numbers of one sample."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, and holds {array.dtype}.")
    if _rows_are_images(array):
        return ImageArray.of(array, name)
    if array[0].size > MAX_COLUMNS:
        raise InputError(
            f"{name} has {array[0].size:,} numbers a row, and the limit is {MAX_COLUMNS:,}."
        )
    in_native_order = np.array(array, dtype=array.dtype.newbyteorder("="))
    return in_native_order.reshape(len(array), -1)


def _rows_are_images(array: np.ndarray) -> bool:
    long_axes = [length for length in array.shape[1:] if length >= MIN_ARRAY_SIDE]
    return len(long_axes) >= 2


def _map(path: Path, name: str) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{name} is cut short, holds Python objects, or is no .npy file ({error}). Save "
            "one array of numbers or strings with numpy.save."
        ) from error


def _unpack(path: Path) -> dict[str, np.ndarray]:
    """Map the arrays of a .npz file from temporary copies, since they may not fit in memory."""
    limit = max(MAX_MEMBER, MAX_EXPANSION * path.stat().st_size)
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive, TemporaryDirectory(ignore_cleanup_errors=True) as to:
            members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
            if sum(member.file_size for member in members) > limit:
                raise InputError(
                    f"{path.name} expands to more than the limit of {limit // 2**20:,} MB. Save "
                    "the samples with numpy.save."
                )
            for number, member in enumerate(members):
                name = member.filename.removesuffix(".npy")
                copy = Path(to, str(number))
                with archive.open(member) as packed, copy.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
                arrays[name] = _map(copy, f"`{name}` in {path.name}")
    except InputError:
        raise
    except ZIP_ERRORS as error:
        raise InputError(f"{path.name} is damaged, or is no .npz file ({error}).") from error
    return arrays
