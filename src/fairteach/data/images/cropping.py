"""From image files to one array of bytes."""

import warnings
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fairteach.data.images.folder import Folder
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
