import os
import shutil
import zipfile

import numpy as np
import pytest
from tiny_models import write_images

from fairteach.data.images import ImageSet
from fairteach.data.settings import Dialect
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
        ({"metadata.csv": "id,g\n7,x\n"}, "a column of names"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, tables, message):
    write_images(tmp_path, ["a/1.png", "b/1.png"])
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        ImageSet.of(tmp_path)


@pytest.mark.parametrize(
    ("names", "table", "text"),
    [
        (["p1/IS_1.jpg", "p2/IS_2.jpg"], "HAM.csv", "lesion,case,g\nL1,IS_2,y\nL1,IS_1,x\n"),
        (["1.2.84.png", "1.2.85.png"], "metadata.csv", "g,uid\ny,1.2.85\nx,1.2.84\n"),
        (["001.png", "002.png"], "metadata.csv", "row,patient_id,image,g\n1,1,2,y\n2,2,1,x\n"),
        (["a/1.png", "b/1.png"], "metadata.csv", "path,g\nb\\1,y\na/1,x\n"),
        (["a.png", "b.png"], "metadata.csv", "name,g\nb,y\na.png,x\n"),
    ],
)
def test_a_table_may_name_images_without_their_extension(names, table, text, tmp_path):
    write_images(tmp_path, names)
    (tmp_path / table).write_text(text)
    assert list(ImageSet.of(tmp_path).table.cells["g"]) == ["x", "y"]


@pytest.mark.parametrize(
    ("names", "text", "message"),
    [
        (["1.png", "2.png"], "id,patient_id\n1,2\n2,1\n", "id, patient_id could name"),
        (["1.png", "2.png"], "grade,g\n1,x\n2,y\n", "a column of names"),
        (["a.png", "a.jpg"], "id,g\na,x\n", "could be a.jpg, a.png"),
    ],
)
def test_unclear_ids_are_refused(names, text, message, tmp_path):
    write_images(tmp_path, names)
    (tmp_path / "metadata.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        ImageSet.of(tmp_path)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["train/f", "val/m"], {"folder": "f m", "subfolder": "f m", "split": "train val"}),
        (
            ["Test/f/no", "extra/f/no", "train2/m/yes"],
            {"folder": "f f m", "subfolder": "no no yes"},
        ),
        (["top/f/train", "top/m/valid"], {"folder": "f m", "split": "train valid"}),
        (["seg_test/seg_test/f", "seg_train/seg_train/m"], {"folder": "f m"}),
        (["train", "val"], {"folder": None, "subfolder": None}),
        (["bus", "train"], {"folder": "bus train", "split": None}),
    ],
)
def test_the_folders_of_a_split_are_no_classes(folders, expected, tmp_path):
    cells = ImageSet.of(write_images(tmp_path, [f"{each}/1.png" for each in folders])).table.cells
    columns = {name: " ".join(values) for name, values in cells.items()}
    assert {name: columns.get(name) for name in expected} == expected


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("name", "encoding", "option"),
    [("été/café", "cp1252", None), ("été/café", "utf-8", None), ("女性/写真", "cp932", "cp932")],
)
def test_names_in_other_encodings_match_their_table(name, encoding, option, zipped, tmp_path):
    stored = f"{name}.png".encode(encoding)
    source = write_images(tmp_path / "photos", [os.fsdecode(stored)])
    (source / "metadata.csv").write_text(f"file,g\n{name}.png,x\n", encoding)
    if zipped:  # under a stand-in of the same length, since `zipfile` writes only UTF-8
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            archive.write(source / os.fsdecode(stored), "?" * len(stored))
            archive.write(source / "metadata.csv", "metadata.csv")
        source = tmp_path / "a.zip"
        source.write_bytes(source.read_bytes().replace(b"?" * len(stored), stored))
    images = ImageSet.of(source, Dialect(encoding=option))
    assert images.table.cells.to_numpy().tolist() == [[f"{name}.png", name.split("/")[0], "x"]]
    assert images.open(0).size == (32, 32)


def test_two_files_whose_names_read_alike_are_both_kept(tmp_path):
    write_images(tmp_path, ["café.png", os.fsdecode(b"caf\xe9.png")])
    assert list(ImageSet.of(tmp_path).names) == ["caf%E9.png", "café.png"]
