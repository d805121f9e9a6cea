import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

from fairteach.data.storage import Container, DamagedError, StoredFormat
from fairteach.errors import InputError

RELEASED = Path(__file__).parents[1] / "promises/025b118"
WEIGHTS = np.arange(6.0).reshape(2, 3).T  # not contiguous
FIRST = Container({"format": 1, "name": "é"}, {"weights": WEIGHTS, "bias": np.array(2)})


def rename(container):
    return replace(container, document={"title": container.document["name"]})


def double(container):
    return replace(container, arrays={"weights": 2 * container.arrays["weights"]})


def through_bytes(container, kind, _):
    return Container.from_bytes(container.to_bytes(), kind)


def through_a_file(container, kind, folder):
    container.write_file(folder / "stored.safetensors")
    return Container.read_file(folder / "stored.safetensors", kind)


def through_a_folder(container, kind, folder):
    container.write_folder(folder)
    return Container.read_folder(folder, kind)


@pytest.fixture(params=[through_bytes, through_a_file, through_a_folder])
def store_and_read(request, tmp_path):
    return lambda container, *steps: request.param(container, StoredFormat(steps), tmp_path)


def test_a_container_comes_back_as_it_was(store_and_read):
    read = store_and_read(FIRST)
    read.document.pop("machine", None)
    assert read.document == FIRST.document
    assert list(read.arrays) == ["bias", "weights"]
    assert read.arrays["bias"].shape == ()
    np.testing.assert_array_equal(read.arrays["weights"], WEIGHTS)


def test_an_older_format_takes_the_migrations_that_it_lacks(store_and_read):
    second = replace(FIRST, document={"format": 2, "title": "é"})
    for older in (FIRST, second):
        read = store_and_read(older, rename, double)
        assert read.document["format"] == 3
        assert read.document["title"] == "é"
        np.testing.assert_array_equal(read.arrays["weights"], 2 * WEIGHTS)


def test_a_newer_format_is_refused(store_and_read):
    with pytest.raises(InputError, match=r"has format 3\. Upgrade fairteach"):
        store_and_read(Container({"format": 3}), rename)


@pytest.mark.parametrize("number", [0, "1", None, 1], ids=["0", "text", "null", "lacks a key"])
def test_a_document_that_is_not_of_its_format_is_damaged(store_and_read, number):
    with pytest.raises(DamagedError, match="is damaged"):
        store_and_read(Container({"format": number}), rename)


@pytest.mark.parametrize("content", [b"", FIRST.to_bytes()[:-1], save({"a": np.zeros(1)})])
def test_a_damaged_or_foreign_file_gets_the_message_of_its_kind(tmp_path, content):
    kind = StoredFormat(damaged="{source} is no generator.")
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(DamagedError, match="file is no generator"):
        Container.read_file(tmp_path / "file", kind)
    with pytest.raises(DamagedError, match="is no generator"):
        Container.from_bytes(content, kind)


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"name", b"nome"), (b"bias", b"bios"), (b"[3,2]", b"[2,3]"), (b"\x14@", b"\x15@")],
    ids=["document", "an array's name", "its shape", "its value"],
)
def test_a_single_file_notices_any_change(tmp_path, old, new):
    content = FIRST.to_bytes().replace(old, new)
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(DamagedError, match="checksum"):
        Container.read_file(tmp_path / "file")
    with pytest.raises(DamagedError, match="checksum"):
        Container.from_bytes(content)


def test_a_single_file_is_the_same_each_time():
    reordered = replace(FIRST, arrays=dict(reversed(FIRST.arrays.items())))
    assert len({container.to_bytes() for container in [FIRST, reordered] * 10}) == 1


def test_a_folder_notices_a_change_to_either_file(tmp_path):
    FIRST.write_folder(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(save({"a": np.zeros(1)}))
    with pytest.raises(DamagedError, match="is another model's"):
        Container.read_folder(tmp_path)
    document = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(document | {"name": "e"}))
    with pytest.raises(DamagedError, match="was altered"):
        Container.read_folder(tmp_path)
    with pytest.raises(InputError, match="Cannot read"):
        Container.read_folder(tmp_path / "missing")


def test_both_layouts_of_the_first_release_open():
    assert "parameters" in Container.read_folder(RELEASED / "teach/logistic").arrays
    assert "students/gft" in Container.read_file(RELEASED / "models/gft.safetensors").arrays
