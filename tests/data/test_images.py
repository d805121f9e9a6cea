import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from fairteach.data.images import ImageArray, ImageFiles, ImageSet, read_arrays, shared_scale
from fairteach.data.pixels import PixelScale, central_square, open_image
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


def ramp(top, dtype="uint16"):
    return np.linspace(0, top, 400).reshape(20, 20).astype(dtype)


def scans(folder, arrays):
    folder.mkdir(exist_ok=True)
    for number, array in enumerate(arrays):
        Image.fromarray(array).save(folder / f"{number:02}.tif")
    return ImageSet.of(folder)


def brightest(images):
    return [int(np.max(images.open(row))) for row in range(len(images))]


@pytest.mark.parametrize(
    ("tops", "dtype", "expected"),
    [
        ([1023, 512], "uint16", [255, 128]),
        ([4095, 200, 1023], "uint16", [255, 12, 63]),
        ([255, 256], "uint16", [127, 128]),
        ([65535, 4095], "uint16", [255, 15]),
        ([200, 100], "int32", [200, 100]),
        ([4095, 1], "float32", [255, 0]),
        ([1, 0.2], "float32", [255, 51]),
    ],
)
def test_the_images_of_a_folder_share_a_scale(tops, dtype, expected, tmp_path):
    assert brightest(scans(tmp_path, [ramp(top, dtype) for top in tops])) == expected


def test_a_hot_pixel_does_not_set_the_scale(tmp_path):
    scan = np.full((64, 64), 4000, np.uint16)
    scan[0, 0] = 65535
    assert np.asarray(scans(tmp_path, [scan]).open(0))[0, :2, 0].tolist() == [255, 250]


@pytest.mark.parametrize(
    "arrays", [[ramp(65535), *[ramp(4000)] * 11], [ramp(3, "float32")]], ids=["stray", "floats"]
)
def test_an_image_that_would_turn_a_folder_black_is_named(arrays, tmp_path):
    with pytest.raises(InputError, match=r"00\.tif .* unclear which value is white"):
        scans(tmp_path, arrays).open(0)


def test_a_given_scale_is_kept_and_is_part_of_what_a_cache_knows_an_image_by(tmp_path):
    images = scans(tmp_path, [ramp(1000), ramp(100, "uint8")])
    views = [images.on_scale(scale) for scale in (PixelScale(1023), PixelScale(4095), None)]
    assert [brightest(view) for view in views] == [[250, 100], [62, 100], [3, 100]]
    assert [len({view.read(row) for view in views}) for row in (0, 1)] == [3, 1]
    for scale in (PixelScale(255), PixelScale()):
        with pytest.raises(InputError, match=r"00\.tif .* has values from 0 to 1000"):
            images.on_scale(scale).open(0)


def test_a_model_of_8_bits_takes_a_deep_image_whose_white_is_plain(tmp_path):
    images = scans(tmp_path, [ramp(40_000), ramp(200), ramp(0.2, "float32")])
    assert brightest(images.on_scale(PixelScale())) == [156, 200, 51]


def test_colours_of_12_bits_keep_their_contrast(tmp_path):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    values = np.random.default_rng(0).integers(4096, size=(5, 7, 3)).astype(">u2")
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 7, 5, 16, 2, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in values)))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b""))
    images = ImageSet.of(tmp_path)
    assert np.array_equal(images.open(0), values >> 4)
    assert np.array_equal(images.on_scale(None).open(0), values >> 8)


def test_an_array_of_16_bits_shares_a_scale_with_a_folder(tmp_path):
    array = ImageArray.of(np.stack([ramp(1000)]), "made.npy")
    scale = shared_scale([scans(tmp_path, [ramp(4095)]), array])
    assert brightest(array.on_scale(scale)) == [62]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_npz_file_gives_its_images_and_their_labels(save, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
    save(tmp_path / "a.npz", [[4], [5], [6]], images, sigma=np.eye(5), steps=50)
    array, columns = read_arrays(tmp_path / "a.npz")
    assert np.array_equal(array, images)
    assert {name: list(values) for name, values in columns.items()} == {"arr_0": [4, 5, 6]}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"train": np.zeros((2, 8, 8)), "val": np.zeros((2, 8, 8))}, "has train, val"),
        ({"x": np.array([{}, {}]), "y": np.zeros(2)}, "`x` in a.npz .* Python objects"),
        ({}, "has none"),
        (None, "no .npz file"),
    ],
)
def test_an_unclear_npz_file_is_refused(arrays, message, tmp_path):
    (tmp_path / "a.npz").write_text("no archive")
    if arrays is not None:
        np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_arrays(tmp_path / "a.npz")


def test_a_large_jpeg_is_decoded_smaller_and_upright_and_never_below_the_least_side():
    photo = Image.linear_gradient("L").resize((1600, 1200)).convert("RGB")
    turned = photo.getexif()
    turned[0x0112] = 6
    photo.save(file := BytesIO(), "JPEG", exif=turned)
    whole = open_image(file.getvalue())
    small = open_image(file.getvalue(), least_side=200)
    assert (whole.size, small.size) == ((1200, 1600), (300, 400))
    np.testing.assert_allclose(small, whole.reduce(4), atol=2)
    assert open_image(file.getvalue(), least_side=601).size == whole.size
