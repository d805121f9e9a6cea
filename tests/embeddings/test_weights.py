"""What must hold in a bare install too."""

import hashlib
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fairteach.embeddings.embedder import (
    IMAGE_MODEL,
    EmbeddedColumn,
    Embedder,
    Embedding,
    EmbeddingCache,
)
from fairteach.errors import InputError, MissingExtraError


def test_the_embedder_imports_no_library_of_an_extra():
    code = (
        "import sys, fairteach.embeddings.embedder;"
        "assert not {'torch', 'timm', 'transformers', 'huggingface_hub', 'tqdm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_missing_extra_is_named_for_the_hub_and_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("fairteach.errors.find_spec", lambda name: None)
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    Image.new("RGB", (8, 8)).save(tmp_path / "photo.png")
    with pytest.raises(MissingExtraError, match=r"dinov2-small` needs the extra `pretrained`"):
        Embedder.open(IMAGE_MODEL)
    with pytest.raises(MissingExtraError, match="images needs the extra `pretrained`"):
        Embedder.open(str(tmp_path)).image_files([tmp_path / "photo.png"])
    with pytest.raises(MissingExtraError, match="texts needs the extra `pretrained`"):
        Embedder.open(str(tmp_path)).texts(["a cat"])


def write_files(folder, changes=None):
    """Write a model's files, which are found and hashed here but never loaded."""
    files = {"model.safetensors": "weights", "config.json": "{}", "1_Pooling/config.json": "{}"}
    for name, content in (files | (changes or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Give a function that moves the main branch of `owner/model`, in the hub's offline cache."""
    pytest.importorskip("huggingface_hub")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--owner--model"

    def publish(commit, changes=None):
        (repository / "refs").mkdir(parents=True, exist_ok=True)
        (repository / "refs/main").write_text(commit)
        return write_files(repository / "snapshots" / commit, changes)

    return publish


CHANGES = [
    ("model.safetensors", "weights"),
    ("config.json", "preprocessing"),
    ("preprocessor_config.json", "preprocessing"),
    ("tokenizer.json", "preprocessing"),
    ("1_Pooling/config.json", "preprocessing"),
]


@pytest.mark.parametrize(("name", "what"), CHANGES)
def test_a_hub_model_keeps_its_commit_and_without_it_takes_only_the_same_files(publish, name, what):
    first = publish("a" * 40)
    column = EmbeddedColumn.open("image", "owner/model@32px")
    publish("b" * 40, {name: "other"})
    assert column.reopen().folder == first
    assert EmbeddedColumn.open("image", "owner/model").commit == "b" * 40
    shutil.rmtree(first)
    with pytest.raises(InputError, match=rf"{what} of .* commit a{{40}} as --embed"):
        column.reopen()
    same = publish("c" * 40, {"README.md": "A new card."})
    assert column.reopen().folder == same


@pytest.mark.parametrize(("name", "what"), CHANGES)
def test_a_folder_may_move_but_not_change(tmp_path, name, what):
    column = EmbeddedColumn.open("image", f"{write_files(tmp_path / 'net')}@32px+layer2")
    assert column.checksum == hashlib.sha256(b"weights").hexdigest()
    copy = write_files(tmp_path / "copy", {"README.md": "A card."})
    assert column.moved_to(str(copy)) == replace(column, name=f"{copy}@32px+layer2")
    changed = write_files(tmp_path / "net", {name: "other"})
    with pytest.raises(InputError, match=f"{what} of .* changed"):
        column.reopen()
    with pytest.raises(InputError, match=f"{what} of .* changed"):
        column.moved_to(str(copy)).moved_to(str(changed))


def test_runs_share_a_cache(tmp_path):
    keys = [bytes([number]) for number in range(10)]

    def run(_):
        cache = EmbeddingCache(tmp_path / "model.sqlite")
        for key in keys:
            cache.put({key: Embedding(np.full(3, key[0]))})
        return [embedding.vector[0] for embedding in cache.get(keys).values()]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, range(3))) == [list(range(10))] * 3


def test_a_cache_gives_nothing_wrong_wherever_it_is_damaged_and_mends(tmp_path, rng):
    cache = EmbeddingCache(tmp_path / "model.sqlite")
    vectors = rng.normal(size=(30, 50)).astype(np.float32)
    embeddings = {bytes([row]) * 32: Embedding(vector) for row, vector in enumerate(vectors)}
    cache.put(embeddings)
    whole = cache.path.read_bytes()
    damaged = [b"?" * 999, whole[: len(whole) // 2]]
    for start in rng.integers(100, len(whole), 30):
        damaged.append(whole[:start] + rng.bytes(200) + whole[start + 200 :])
    for content in damaged:
        cache.path.write_bytes(content)
        for key, embedding in cache.get(embeddings).items():
            np.testing.assert_array_equal(embedding.vector, embeddings[key].vector)
        cache.put(embeddings)
        assert cache.get(embeddings).keys() == embeddings.keys()


def test_a_cache_that_cannot_be_made_names_the_way_out(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="set FAIRTEACH_CACHE"):
        EmbeddingCache(tmp_path / "file/model.sqlite").get([b"key"])
