"""A pretrained model's files: fetched from the Hugging Face hub, or in a folder of the user's.

Only safetensors and JSON are read, so no model can run code of its own.
"""

import shutil
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from fairteach.errors import InputError

UNTRAINED = "untrained"
"""In place of a model's name: a tiny network with random weights, which needs no files."""
WEIGHTS = "model.safetensors"
TIMM_FILES = (WEIGHTS,)
VISION_FILES = (WEIGHTS, "config.json", "preprocessor_config.json")


def require_extra() -> None:
    if not (find_spec("transformers") and find_spec("huggingface_hub")):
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


def _download(model: str, name: str) -> Path:
    require_extra()
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # its HTTP client, and so the kinds of error, vary by version
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"`{model}` is no folder, and the Hugging Face hub did not give its {name}: {cause}\n"
            "Check the name. Without a network, copy the model's files into a folder, and give "
            "that folder in place of the name."
        ) from error
