"""From image files to one array of bytes."""

import zipfile
import zlib
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fairteach.data.images.folder import Folder
from fairteach.errors import InputError


def crop(content: bytes, crop_side: int | None, side: int) -> np.ndarray:
    """The central square of `crop_side` pixels, or the largest there is, resized to `side`."""
    image = ImageOps.exif_transpose(Image.open(BytesIO(content)))
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip it to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    half, x, y = min(*image.size, crop_side or np.inf) / 2, image.width / 2, image.height / 2
    box = (x - half, y - half, x + half, y + half)
    return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BICUBIC, box))


def write_pixels(
    folder: Folder, names: Sequence[str], crop_side: int | None, side: int, path: Path
) -> None:
    pixels = np.lib.format.open_memmap(path, "w+", np.uint8, (len(names), side, side, 3))
    for position, name in enumerate(names):
        try:
            pixels[position] = crop(folder.read(name), crop_side, side)
        except (OSError, zipfile.BadZipFile, zlib.error, Image.DecompressionBombError) as error:
            raise InputError(
                f"{name} in {folder.root} is damaged, or is no image. Replace it with a good "
                "copy, or remove its row from the table of labels."
            ) from error
    pixels.flush()
