import struct
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from fairteach.data.images import ImageFiles, central_square, open_image
from fairteach.errors import InputError


def crop(content, crop_side, side):
    return central_square(open_image(content), crop_side, side)


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535)])
def test_the_crop_is_central(white):
    picture, file = np.zeros((218, 178), white.dtype), BytesIO()
    picture[49:169, 29:149] = white // 2
    Image.fromarray(picture).save(file, "PNG")
    assert (crop(file.getvalue(), 108, 32) == 127).all()
    assert crop(file.getvalue(), None, 32)[[0, 16], [0, 16], 0].tolist() == [0, 127]


def saved(array, kind):
    if kind == "PPM":  # Pillow 10 reads one of 16 bits, and cannot write it
        return b"P5 %d %d 65535\n" % array.T.shape + array.astype(">u2").tobytes()
    Image.fromarray(array).save(file := BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("scale", "dtype", "kind"),
    [
        (257, "uint16", "PNG"),
        (257, "uint16", "PPM"),
        (257, ">u2", "TIFF"),
        (257, "int32", "TIFF"),
        (1, "int32", "TIFF"),
        (1, "uint16", "PNG"),
        (1 / 255, "float32", "TIFF"),
        (1, "float32", "TIFF"),
    ],
)
def test_an_image_of_any_depth_gives_the_same_bytes(scale, dtype, kind):
    grey = np.arange(32 * 32).reshape(32, 32) % 200
    pixels = crop(saved((grey * scale).astype(dtype), kind), None, 32)
    assert (pixels == grey[..., None]).all()


@pytest.mark.parametrize("ink", [0, 255])
@pytest.mark.parametrize(("channels", "kind"), [(4, "PNG"), (2, "PNG"), (4, "GIF")])
def test_strokes_on_a_transparent_ground_show(ink, channels, kind):
    picture = np.full((32, 32, channels), ink, np.uint8)
    picture[:16, :, -1], picture[16:, :, -1] = 255, 0
    assert crop(saved(picture, kind), None, 32)[[0, -1], 0].tolist() == [[ink] * 3, [128] * 3]


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_a_small_image_with_too_many_pixels_is_refused_for_that(side):
    content = bytearray(saved(np.zeros((2, 2), np.uint8), "BMP"))
    content[18:26] = struct.pack("<ii", side, side)
    with pytest.raises(InputError, match="more pixels than the limit"):
        crop(bytes(content), None, 32)


def test_a_list_of_files_names_those_that_are_missing_or_no_images(tmp_path):
    Image.new("L", (4, 2), 7).save(tmp_path / "good.png")
    (tmp_path / "bad.png").write_text("no image")
    images = ImageFiles([tmp_path / name for name in ("good.png", "bad.png", "gone.png")])
    assert images.open(0).getpixel((3, 1)) == (7, 7, 7)
    with pytest.raises(InputError, match=r"(?s)bad\.png is damaged.*Cannot read .*gone\.png"):
        images.check(range(3))
