import shutil

import numpy as np
import pytest
from PIL import Image

from fairteach.data.folder import Folder, folder_hash
from fairteach.data.settings import SplitSettings
from fairteach.errors import InputError
from fairteach.pipeline.data.catalogue import (
    NamedImages,
    crop,
    read_catalogue,
    to_rows,
    write_pixels,
)

NAMES = [f"{number:06}.jpg" for number in range(1, 7)]
SPLIT = SplitSettings(test=0.25, validation=0.2)
ORDER = [4, 0, 5, 2, 1, 3]


def paint(folder):
    """Image n has the grey level 40 n."""
    folder.mkdir(parents=True)
    for number, name in enumerate(NAMES, 1):
        Image.new("RGB", (178, 218), (40 * number,) * 3).save(folder / name)


def attributes(n):
    return [1 if n % 2 else -1, 1 if n < 3 else -1]


def official(root):
    paint(root / "img_align_celeba")
    rows = [f"{NAMES[n]} " + " ".join(f"{v:>2}" for v in attributes(n)) for n in ORDER]
    lines = ["6", "Smiling Male ", *rows, ""]
    (root / "list_attr_celeba.txt").write_bytes("\r\n".join(lines).encode())
    parts = "".join(f"{NAMES[n]} {n // 2}\r\n" for n in reversed(range(6)))
    (root / "list_eval_partition.txt").write_bytes(parts.encode())
    return root


def official_zipped(root):
    images = official(root) / "img_align_celeba"
    shutil.make_archive(images, "zip", root, images.name)
    shutil.rmtree(images)
    return root


def zipped_and_not(root):
    shutil.make_archive(root / "img_align_celeba", "zip", official(root), "img_align_celeba")
    return root


def kaggle(root):
    paint(root / "img_align_celeba" / "img_align_celeba")
    rows = "".join(",".join(map(str, [NAMES[n], *attributes(n)])) + "\n" for n in ORDER)
    (root / "list_attr_celeba.csv").write_text("image_id,Smiling,Male\n" + rows)
    parts = "".join(f"{NAMES[n]},{n // 2}\n" for n in range(6))
    (root / "list_eval_partition.csv").write_text("image_id,partition\n" + parts)
    (root / "list_bbox_celeba.csv").write_text("image_id,x_1\n")
    return root


def kaggle_zipped(root):
    shutil.make_archive(root.with_name("archive"), "zip", kaggle(root))
    return root.with_name("archive.zip")


@pytest.mark.parametrize(
    "layout", [official, official_zipped, zipped_and_not, kaggle, kaggle_zipped]
)
def test_images_labels_and_parts_are_joined_by_file_name(layout, tmp_path):
    folder = Folder(layout(tmp_path / "my faces"))
    cells = read_catalogue(folder, SPLIT)
    rows, index = to_rows(cells, "Smiling", "Male"), cells.index.to_frame()
    write_pixels(folder, list(index["file"]), 108, 32, tmp_path / "pixels.npy")
    n = (np.load(tmp_path / "pixels.npy").mean((1, 2, 3)) / 40).round().astype(int) - 1
    assert list(n) == ORDER
    assert list(index["part"]) == [["train", "validation", "test"][i // 2] for i in n]
    assert list(rows.label) == list(n % 2)
    assert list(rows.group_names) == ["Male" if i < 3 else "not Male" for i in n]


def test_any_folder_with_a_csv_as_a_spreadsheet_saves_it(tmp_path):
    for site in ("north", "south"):  # the same names in both
        paint(tmp_path / site)
    rows = [f"{20 + n},{s}\\{NAMES[n]}, {s},{n % 2}" for s in ("north", "south") for n in range(6)]
    text = "\r\n".join(["age,photo,site ,ill", *rows, ",,,", ""])
    (tmp_path / "Labels.CSV").write_bytes(text.encode("utf-8-sig"))
    cells = read_catalogue(Folder(tmp_path), SPLIT)
    assert cells.index.get_level_values("part").value_counts()["test"] == 3
    assert to_rows(cells, "ill", "site").groups == ("north", "south")
    assert to_rows(cells, "age>=24", "site").label.sum() == 4
    with pytest.raises(InputError, match=r"could be .*north.* or .*south"):
        Folder(tmp_path).read(NAMES[0])


def test_a_comma_after_each_row_does_not_shift_the_columns(tmp_path):
    paint(tmp_path / "images")
    (tmp_path / "labels.csv").write_text("file,ill,old\n" + "".join(f"{n},0,1,\n" for n in NAMES))
    assert read_catalogue(Folder(tmp_path), SPLIT).iloc[0].to_dict() == {"ill": "0", "old": "1"}


def test_a_missing_image_is_named_and_allowed_only_in_a_subset(tmp_path, caplog):
    path = official(tmp_path) / "img_align_celeba" / NAMES[2]
    path.unlink()
    path.symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"lacks 1 of the 6 .* 000003.jpg. Add them"):
        read_catalogue(Folder(tmp_path), SPLIT)
    assert len(read_catalogue(Folder(tmp_path), SPLIT, subset=True)) == 5
    assert "000003.jpg" in caplog.text


@pytest.mark.parametrize("keep", [0, 700])
def test_a_damaged_image_is_named(tmp_path, keep):
    path = official(tmp_path) / "img_align_celeba" / NAMES[1]
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"000002.jpg in .* is damaged.*Replace it"):
        write_pixels(Folder(tmp_path), NAMES, None, 32, tmp_path / "pixels.npy")


@pytest.mark.parametrize("name", ["img_align_celeba.zip", "list_attr_celeba.txt"])
def test_a_quota_page_in_the_folder_is_named(tmp_path, name):
    (official(tmp_path) / name).write_text("<html>\n<title>Google Drive - Quota exceeded</title>\n")
    with pytest.raises(InputError, match=rf"(?i){name}.*quota.*download it again"):
        read_catalogue(Folder(tmp_path), SPLIT)


def test_an_unknown_attribute_gets_the_nearest_names(tmp_path):
    cells = read_catalogue(Folder(official(tmp_path)), SPLIT)
    with pytest.raises(InputError, match=r"no column `Smilng`. The nearest names: Smiling"):
        to_rows(cells, "Smilng", "Male")
    with pytest.raises(InputError, match="both the label and the group"):
        to_rows(cells, "Male", "Male")


def test_a_folder_counts_by_its_content(tmp_path):
    copies = [official(tmp_path / name) for name in ("one", "two", "three")]
    shutil.copyfile(*(copies[2] / "img_align_celeba" / name for name in NAMES[:2]))
    (copies[1] / ".DS_Store").write_text("clutter")
    assert folder_hash(copies[0]) == folder_hash(copies[1]) != folder_hash(copies[2])


def test_bytes_survive_the_way_to_a_network_and_back(rng, tmp_path):
    torch = pytest.importorskip("torch")
    from fairteach.training.tensors import Pixels, to_bytes, to_floats

    np.save(tmp_path / "pixels.npy", rng.integers(256, size=(5, 32, 32, 3), dtype=np.uint8))
    pixels = Pixels.read(tmp_path / "pixels.npy", torch.device("cpu"))
    assert torch.equal(to_bytes(to_floats(pixels.bytes)), pixels.bytes)
    assert pixels[torch.tensor([3, 1])].is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("value", [-1000, np.nan, 400_000])
def test_floats_with_no_clear_white_are_refused(value, tmp_path):
    Image.fromarray(np.float32([[0, value]] * 2)).save(tmp_path / "scan.tif")
    scale = NamedImages(Folder(tmp_path), ["scan.tif"]).scale
    with pytest.raises(InputError, match=r"scan.tif in .* unclear which is black"):
        write_pixels(Folder(tmp_path), ["scan.tif"], None, 32, tmp_path / "pixels.npy", scale)


def test_scans_of_12_bits_that_a_table_names_by_id_share_a_scale(tmp_path):
    (tmp_path / "scans").mkdir()
    for name, value in {"s1": 4000, "s2": 160}.items():
        Image.fromarray(np.full((8, 8), value, np.uint16)).save(tmp_path / f"scans/{name}.png")
    (tmp_path / "labels.csv").write_text("ill,scan,part\n1,s2,train\n0,s1,test\n")
    folder = Folder(tmp_path)
    names = list(read_catalogue(folder, SPLIT, part="part").index.get_level_values("file"))
    write_pixels(folder, names, None, 8, tmp_path / "p.npy", NamedImages(folder, names).scale)
    assert np.load(tmp_path / "p.npy")[:, 0, 0, 0].tolist() == [10, 250]


@pytest.mark.parametrize("layout", [official, official_zipped])
def test_celebas_unaligned_pictures_are_never_taken(layout, tmp_path):
    (unaligned := layout(tmp_path) / "Img" / "img_celeba").mkdir(parents=True)
    for name in NAMES:
        Image.new("RGB", (50, 70)).save(unaligned / name)
    assert len(read_catalogue(Folder(tmp_path), SPLIT)) == 6
    assert crop(Folder(tmp_path).read(NAMES[0]), None, 8).mean() == 40
    tables = [tmp_path / "list_attr_celeba.txt", tmp_path / "list_eval_partition.txt"]
    with pytest.raises(InputError, match=r"only CelebA's unaligned pictures.*img_align_celeba"):
        read_catalogue(Folder(*tables, unaligned), SPLIT)
