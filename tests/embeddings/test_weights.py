"""What must hold in a bare install too."""

import subprocess
import sys

import pytest
from PIL import Image

from fairteach.embeddings.embedder import IMAGE_MODEL, Embedder
from fairteach.errors import MissingExtraError


def test_the_embedder_imports_no_library_of_an_extra():
    code = (
        "import sys, fairteach.embeddings.embedder;"
        "assert not {'torch', 'timm', 'transformers', 'huggingface_hub', 'tqdm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_missing_extra_is_named_for_the_hub_and_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("fairteach.extras.find_spec", lambda name: None)
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    Image.new("RGB", (8, 8)).save(tmp_path / "photo.png")
    with pytest.raises(MissingExtraError, match=r"dinov2-small` needs the extra `pretrained`"):
        Embedder.open(IMAGE_MODEL)
    with pytest.raises(MissingExtraError, match="images needs the extra `pretrained`"):
        Embedder.open(str(tmp_path)).image_files([tmp_path / "photo.png"])
    with pytest.raises(MissingExtraError, match="texts needs the extra `pretrained`"):
        Embedder.open(str(tmp_path)).texts(["a cat"])
