"""A NumPy file of samples: one embedding or one image a row. Nothing in it is unpickled."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from fairteach.data.tabular.limits import MAX_COLUMNS, MAX_ROWS
from fairteach.errors import InputError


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
