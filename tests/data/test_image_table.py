import shutil

import numpy as np
import pytest
from tiny_models import write_images

from fairteach.data.images import ImageSet
from fairteach.errors import InputError


def test_a_zip_with_a_top_folder_reads_as_the_folder_does(tmp_path):
    names = ["f/no/1.PNG", "f/yes/1.PNG", "m/yes/2.jpg"]
    folder = write_images(tmp_path / "all" / "top", [*names, ".hidden/1.png", "f/._1.png"])
    write_images(tmp_path / "all", ["__MACOSX/top/1.png"])
    (folder / "notes.txt").write_text("no image")
    shutil.make_archive(tmp_path / "faces", "zip", tmp_path / "all")
    loose, zipped = ImageSet.of(folder), ImageSet.of(tmp_path / "faces.zip")
    assert list(loose.names) == names
    for images in (loose, zipped):
        levels = images.table.cells[["folder", "subfolder"]].to_numpy().tolist()
        assert levels == [["f", "no"], ["f", "yes"], ["m", "yes"]]
        assert "notes.txt" in images.table.notes[0]
    assert all(np.array_equal(loose.open(row), zipped.open(row)) for row in range(3))
    assert list(ImageSet.of(folder / names[2]).names) == ["2.jpg"]


def test_folders_can_name_their_columns(tmp_path):
    cells = ImageSet.of(write_images(tmp_path, ["sex=f/old=1/a.png", "sex=m/b.png"])).table.cells
    assert cells.drop(columns="file").to_dict("list") == {"sex": ["f", "m"], "old": ["1", ""]}


def test_each_table_names_the_images_beside_it(tmp_path):
    write_images(tmp_path, ["test/1.png", "train/1.png", "train/more/2.png", "train/3.png"])
    (tmp_path / "test/metadata.csv").write_text("file_name,sex\n1.png,f\ngone.png,f\n")
    (tmp_path / "train/metadata.csv").write_text("sex;file_name\nx;more\\2.png\nm;./1.png\n")
    images = ImageSet.of(tmp_path)
    assert list(images.table.cells["sex"]) == ["f", "m", "", "x"]
    assert "gone.png" in " ".join(images.table.notes)
    with pytest.raises(InputError, match=r"`sex` is not given for train/3\.png"):
        images.complete(images.table.text("sex"))


def test_celebas_own_file_is_read(tmp_path):
    write_images(tmp_path, ["img_align_celeba/000002.jpg", "img_celeba/000002.jpg"])
    lines = ["2", "Male Young ", "000001.jpg  1 -1", "000002.jpg -1  1"]
    (tmp_path / "list_attr_celeba.txt").write_bytes("\r\n".join(lines).encode())
    cells = ImageSet.of(tmp_path).table.cells[["file", "Male", "Young"]]
    assert cells.to_numpy().tolist() == [["img_align_celeba/000002.jpg", "-1", "1"]]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"a.csv": "name,g\n1.png,x\n"}, "could be a/1.png, b/1.png"),
        ({"a.csv": "name,g\na/1.png,x\na/1.png,y\n"}, "differing rows for a/1.png"),
        ({"a.csv": "name,g\na/1.png,x\n", "b.csv": "name,g\nb/1.png,x\n"}, "several tables"),
        ({"metadata.csv": "id,g\n1,x\n"}, "a column of names"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, tables, message):
    write_images(tmp_path, ["a/1.png", "b/1.png"])
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        ImageSet.of(tmp_path)
