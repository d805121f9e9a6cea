"""From the content of an image file to pixels of 8 bits.

`open_image` is the one function that decodes an image file, for the toolkit and the pipeline. A
file of 16 bits may use only 10 or 12 of them, and does not say so. Such "deep" images are read on a
`PixelScale`, which many of them share.
"""

import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Self

import numpy as np
from PIL import Image, ImageFile, ImageOps

from fairteach.errors import InputError

MAX_PIXELS = 120_000_000  # decoded, turned upright and converted, that is 1.4 GB
BACKGROUND = (128, 128, 128)  # both black and white strokes show on it
MAX_WHITE = 65_535
BRIGHT_QUANTILE = 0.999  # what is brighter still, such as a hot pixel, does not set a scale
HEADROOM = 1.25  # an image may be this much brighter than white, and is then clipped
MIN_FLOAT_BYTE = 16  # floats that end below it, and well above 1, are not fractions or bytes
DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")
"""Pillow's names for colours of 16 bits. The last letter is the order of the two bytes."""


@dataclass(frozen=True)
class PixelScale:
    """The values that are white in deep images. Black is 0.

    Attributes
    ----------
    integers, floats : int or None
        White in the images of each type. None if the scale was found from no such image.
    """

    integers: int | None = None
    floats: int | None = None

    @classmethod
    def of(cls, images: Iterable[tuple[str, np.ndarray]]) -> Self:
        """Find the fewest bits that hold all of these deep images, given with their names."""
        integers: list[tuple[float, str]] = []
        floats: list[tuple[float, str]] = []
        for name, values in images:
            of_its_type = floats if values.dtype.kind == "f" else integers
            of_its_type.append((_brightness(values), name))
        return cls(_shared_white(integers, is_float=False), _shared_white(floats, is_float=True))

    def notes(self) -> list[str]:
        """Say which value is white, if there were deep images."""
        whites = {"over 8 bits": self.integers, "floats": self.floats}
        return [
            f"In images of {kind}, white is {white:,}." for kind, white in whites.items() if white
        ]

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        """Scale the values of a deep image, and refuse one that is not on this scale."""
        is_float = values.dtype.kind == "f"
        brightness = _brightness(values)
        white = self.floats if is_float else self.integers
        if white is None:
            white = _evident_white(brightness, is_float=is_float)
        low = values.min()
        if white is None or not (low >= -0.01 * white and brightness <= HEADROOM * white):
            expected = f"0 to {white:,}" if white else "an image of 8 bits"
            raise InputError(
                f"has values from {low:g} to {values.max():g} where {expected} is expected, so it "
                "is unclear which is black and which white"
            )
        return _scaled(values, white)


def _brightness(values: np.ndarray) -> float:
    return float(np.quantile(values, BRIGHT_QUANTILE, method="higher"))


def _least_white(brightness: float, *, is_float: bool) -> int:
    """Return 1 for fractions, and else the largest number of the fewest bits, from 8 to 16."""
    if is_float and brightness <= HEADROOM:
        return 1
    whites = [2**bits - 1 for bits in range(8, 16)]
    return next((white for white in whites if brightness <= white), MAX_WHITE)


def _shared_white(images: list[tuple[float, str]], *, is_float: bool) -> int | None:
    """Let the brightest image set white, unless that would turn nearly all the others black."""
    images = sorted(image for image in images if np.isfinite(image[0]))
    if not images:
        return None
    brightness, name = images[-1]
    if is_float and HEADROOM < brightness < MIN_FLOAT_BYTE:
        raise InputError(
            f"The floats of {name} end at {brightness:g}, so it is unclear which value is white. "
            "Save the images from 0 to 1, or with 8 or 16 bits."
        )
    white = _least_white(brightness, is_float=is_float)
    usual, _ = images[int(0.9 * (len(images) - 1))]
    if len(images) >= 10 and usual > 0 and 16 * _least_white(usual, is_float=is_float) <= white:
        raise InputError(
            f"{name} has values up to {brightness:g}, and nine images in ten end at {usual:g} or "
            "below, so it is unclear which value is white. Save all of them on one scale."
        )
    return white


def _evident_white(brightness: float, *, is_float: bool) -> int | None:
    """Return the white of a lone image that plainly holds fractions, bytes or all of 16 bits."""
    if brightness > MAX_WHITE / 4:
        return MAX_WHITE
    if is_float and HEADROOM < brightness < MIN_FLOAT_BYTE:
        return None
    white = _least_white(brightness, is_float=is_float)
    return white if white <= 255 else None


def _scaled(values: np.ndarray, white: int) -> np.ndarray:
    """Turn values from 0 to `white` into bytes. Pillow's own conversion would clip them at 255."""
    if values.dtype.kind == "f":
        return (values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)
    return (values.clip(0, white) >> (white.bit_length() - 8)).astype(np.uint8)


def _scaled_by_itself(values: np.ndarray) -> np.ndarray:
    """Scale a deep grey image as the models that store no `PixelScale` were taught."""
    low = values.min()
    high = values.max()
    is_float = values.dtype.kind == "f"
    white = 1 if is_float else MAX_WHITE
    if high <= 255 and (high >= 2 or not is_float):
        white = 255  # bytes that were saved in a wider type
    if not -0.01 * white <= low <= high <= 1.01 * white:
        raise InputError(
            f"has values from {low:g} to {high:g}, so it is unclear which is black and which white"
        )
    return _scaled(values, white)


def open_image(
    content: bytes, scale: PixelScale | None = None, least_side: int | None = None
) -> Image.Image:
    """Decode an image: upright, in RGB of 8 bits, and on grey where it is transparent.

    Parameters
    ----------
    content : bytes
        The content of a file in any format that Pillow reads.
    scale : PixelScale, optional
        The scale of a deep image. Without one, it is taken to hold fractions, bytes or 16 bits.
    least_side : int, optional
        A JPEG is decoded at a half, a quarter or an eighth, if it stays this wide and high.

    Raises
    ------
    InputError
        With the cause as a clause, such as "is damaged", to put behind the file's name.
    """
    with _decoding(content) as image:
        if least_side:
            image.draft(None, (least_side, least_side))
        if _is_deep_grey(image):
            values = np.asarray(_upright(image))
            grey = scale.to_bytes(values) if scale else _scaled_by_itself(values)
            return _to_rgb(Image.fromarray(grey))
        if scale and _is_deep_colour(image):
            colour = Image.fromarray(scale.to_bytes(_colour_values(image, content)))
            if image.has_transparency_data:
                colour.putalpha(image.convert("RGBA").getchannel("A"))
            return _to_rgb(colour)
        return _to_rgb(_upright(image))


def is_deep(content: bytes) -> bool:
    """Tell from an image's header whether it has over 8 bits. It raises as `open_image` does."""
    with _decoding(content) as image:
        return _is_deep_grey(image) or _is_deep_colour(image)


def deep_values(content: bytes) -> np.ndarray | None:
    """Return an image's values if it has over 8 bits. It raises as `open_image` does."""
    with _decoding(content) as image:
        if _is_deep_grey(image):
            return np.asarray(image)
        return _colour_values(image, content) if _is_deep_colour(image) else None


@contextmanager
def _decoding(content: bytes) -> Iterator[ImageFile.ImageFile]:
    """Read an image's header, and turn all that fails, then or later, into an `InputError`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of damaged metadata, and of the size
            image = Image.open(BytesIO(content))
            is_heavy = _is_deep_grey(image) or _is_deep_colour(image) or image.has_transparency_data
            limit = MAX_PIXELS // 2 if is_heavy else MAX_PIXELS
            if image.width * image.height > limit:
                raise Image.DecompressionBombError
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(
            f"has more pixels than the limit of {MAX_PIXELS:,}, or half as many if it is "
            "transparent or has over 8 bits"
        ) from error
    except Exception as error:  # Pillow's decoders raise errors of every kind
        raise InputError("is damaged, or is no image") from error


def _upright(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Tell by the decoder's arguments, since Pillow has no mode for such images."""
    tiles = getattr(image, "tile", None) or []
    return any(DEEP_COLOUR.search(str(arguments)) for *_, arguments in tiles)


def _colour_values(image: ImageFile.ImageFile, content: bytes) -> np.ndarray:
    """Decode colours of 16 bits, upright.

    Pillow keeps only the high byte of each. Told that the bytes are in the other order, it keeps
    the low one.
    """
    swapped = Image.open(BytesIO(content))
    swapped.tile = [_with_bytes_swapped(tile) for tile in swapped.tile]
    high = np.asarray(_upright(image))[..., :3]
    low = np.asarray(_upright(swapped))[..., :3]
    return high.astype(np.uint16) * 256 + low


def _with_bytes_swapped(tile: Any) -> Any:
    *place, arguments = tile
    raw_mode, *others = [arguments] if isinstance(arguments, str) else arguments
    order = raw_mode[-1].replace("N", sys.byteorder[0].upper())
    other_order = "L" if order == "B" else "B"
    parts = (*place, (raw_mode[:-1] + other_order, *others))
    return tuple.__new__(type(tile), parts)  # a tile may be a named tuple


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
