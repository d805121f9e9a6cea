"""A pretrained model's files: fetched from the Hugging Face hub, or in a folder of the user's.

Only safetensors and JSON are read, so no model can run code of its own.
"""

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fairteach.data.storage import file_hash
from fairteach.errors import InputError

UNTRAINED = "untrained"
"""In place of a model's name: a tiny network with random weights, which needs no files."""
WEIGHTS = "model.safetensors"
TIMM_FILES = (WEIGHTS,)
VISION_FILES = (WEIGHTS, "config.json", "preprocessor_config.json")
ALL_WEIGHTS = (WEIGHTS, "model-*.safetensors", f"[0-9]_*/{WEIGHTS}")
SETTINGS = ("*config*.json", "modules.json", "[0-9]_*/config.json", "model.safetensors.index.json")
VOCABULARY = ("*token*.json", "vocab.*", "merges.txt", "*.model")


def require_extra(library: str = "transformers") -> None:
    if not (find_spec(library) and find_spec("huggingface_hub")):
        raise InputError(
            "Pretrained models need the extra `pretrained`. Install it: "
            "in a clone, `make install` or `pip install '.[pretrained]'`."
        )


def fetch(model: str, targets: Mapping[str, Path]) -> None:
    """Copy each named file of `model` to its target. `model` is a folder, or a name on the hub."""
    for name, target in targets.items():
        source = Path(model, name) if Path(model).is_dir() else _download(model, name)
        if not source.is_file():
            raise InputError(f"The folder {model} has no {name}, which that model needs.")
        shutil.copyfile(source, target)


def locate(model: str) -> Path:
    """A folder with all that an embedder reads: `model` itself, or the hub's cached copy of it."""
    if Path(model).is_dir():
        return Path(model).resolve()
    if Path(model).is_file():
        raise InputError(f"{model} is a file. Give the model's folder, with its config.json.")
    require_extra("huggingface_hub")
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from tqdm import tqdm

    class NoBar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})

    wanted, others = [*ALL_WEIGHTS, *SETTINGS, *VOCABULARY], ["onnx/*", "openvino/*"]
    commit = _download(model, "config.json").parent.name  # as transformers finds it
    with _from_hub(model, "files"):
        bar = NoBar if isinstance(try_to_load_from_cache(model, WEIGHTS), str) else None
        return Path(
            snapshot_download(
                model,
                revision=commit,
                allow_patterns=wanted,
                ignore_patterns=others,
                tqdm_class=bar,
            )
        )


def checksum(folder: Path, model: str) -> str:
    if not (sums := [file_hash(path) for path in _matching(folder, ALL_WEIGHTS)]):
        raise InputError(
            f"`{model}` has no {WEIGHTS}. Weights in any other form, such as a pickled .bin file, "
            "are never read. Choose another model, or convert this one."
        )
    return hashlib.sha256("".join(sums).encode()).hexdigest() if sums[1:] else sums[0]


def settings_files(folder: Path) -> list[Path]:
    """All but the weights that has a say in an embedding."""
    return _matching(folder, SETTINGS + VOCABULARY)


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted({path for each in patterns for path in folder.glob(each) if path.is_file()})


def _download(model: str, name: str) -> Path:
    require_extra()
    from huggingface_hub import hf_hub_download

    with _from_hub(model, name):
        return Path(hf_hub_download(model, name))


@contextmanager
def _from_hub(model: str, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its HTTP client, and so the kinds of error, vary by version
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"`{model}` is no folder, and the Hugging Face hub did not give its {name}: {cause}\n"
            "Check the name. Without a network, copy the model's files into a folder, and give "
            "that folder in place of the name."
        ) from error
