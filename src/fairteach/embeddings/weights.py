"""A pretrained model's files: where they come from, and how they are read.

They are in a folder of the user's, or are fetched from the Hugging Face hub. Only safetensors and
JSON are read, so no model can run code of its own. This module imports without the extra
`pretrained`.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from fairteach.data.storage import file_hash, text_hash
from fairteach.errors import InputError, require

UNTRAINED = "untrained"
"""In place of a model's name: a tiny network with random weights, which needs no files."""
SAFELY: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
"""The options with which transformers reads a folder and runs none of its code."""

WEIGHTS = "model.safetensors"
TIMM_FILES = (WEIGHTS,)
VISION_FILES = (WEIGHTS, "config.json", "preprocessor_config.json")
WEIGHTS_PATTERNS = (WEIGHTS, "model-*.safetensors", f"[0-9]_*/{WEIGHTS}")
SETTINGS_PATTERNS = (
    "*config*.json",
    "modules.json",
    "[0-9]_*/config.json",
    "model.safetensors.index.json",
    "*token*.json",
    "vocab.*",
    "merges.txt",
    "*.model",
)


def fetch(model: str, targets: Mapping[str, Path]) -> None:
    """Copy each named file of a model to its target. `model` is a folder, or a name on the hub."""
    for name, target in targets.items():
        source = Path(model, name) if Path(model).is_dir() else _download(model, name)
        if not source.is_file():
            raise InputError(f"The folder {model} has no {name}, which that model needs.")
        shutil.copyfile(source, target)


def locate(model: str, commit: str | None = None) -> Path:
    """Return a folder with all of a model's files: `model` itself, or the hub's cached copy.

    That copy is of `commit` if it can still be had, and else of the main branch. It is named after
    its commit.
    """
    if Path(model).is_dir():
        return Path(model).resolve()
    if Path(model).is_file():
        raise InputError(f"{model} is a file. Give the model's folder, with its config.json.")
    if commit is not None:
        with suppress(InputError):  # a history can be rewritten, and a mirror may have only main
            return _snapshot(model, commit)
    main = _download(model, "config.json").parent.name  # as transformers finds it
    return _snapshot(model, main)


def _snapshot(model: str, commit: str) -> Path:
    with _asking_hub(model, "files") as hub:
        folder = hub.snapshot_download(
            model,
            revision=commit,
            allow_patterns=[*WEIGHTS_PATTERNS, *SETTINGS_PATTERNS],
            ignore_patterns=["onnx/*", "openvino/*"],
        )
    return Path(folder)


def _download(model: str, name: str) -> Path:
    with _asking_hub(model, name) as hub:
        return Path(hub.hf_hub_download(model, name))


@contextmanager
def _asking_hub(model: str, what: str) -> Iterator[Any]:
    """Give the module `huggingface_hub`, show that it is at work, and explain its failure."""
    require("pretrained", f"The pretrained model `{model}`")
    import huggingface_hub
    from huggingface_hub import utils

    had_bars = not utils.are_progress_bars_disabled()
    utils.disable_progress_bars()  # it would draw them even for files that it has already
    try:
        with Console(stderr=True).status(Text(f"Fetching {what} of {model}")):
            yield huggingface_hub
    except Exception as error:  # its HTTP client, and so the kinds of error, vary by version
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"`{model}` is no folder, and the Hugging Face hub did not give its {what}: {cause}\n"
            "Check the name. Without a network, copy the model's files into a folder, and give "
            "that folder in place of the name."
        ) from error
    finally:
        if had_bars:
            utils.enable_progress_bars()


def checksum(folder: Path, model: str) -> str:
    """Return the SHA-256 of the weights' file, or of their files' checksums if there are more."""
    checksums = [file_hash(path) for path in _matching_files(folder, WEIGHTS_PATTERNS)]
    if not checksums:
        raise InputError(
            f"`{model}` has no {WEIGHTS}. Weights in any other form, such as a pickled .bin file, "
            "are never read. Choose another model, or convert this one."
        )
    if len(checksums) == 1:
        return checksums[0]
    return hashlib.sha256("".join(checksums).encode()).hexdigest()


def preprocessing_checksum(folder: Path) -> str:
    """Hash the files, other than the weights, on which an embedding depends."""
    entries = [
        f"{path.relative_to(folder).as_posix()} {file_hash(path)}"
        for path in _matching_files(folder, SETTINGS_PATTERNS)
    ]
    return text_hash(*sorted(entries))


def _matching_files(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    paths: set[Path] = set()
    for pattern in patterns:
        paths.update(folder.glob(pattern))
    return sorted(filter(Path.is_file, paths))


def read_settings(path: Path) -> Any:
    """Read a JSON file that a model may do without. A missing one is empty."""
    return json.loads(path.read_bytes()) if path.exists() else {}


def load_transformer(folder: Path, unused: tuple[str, ...]) -> tuple[Any, list[str]]:
    """Load a model of transformers, for inference in float32.

    Parameters
    ----------
    folder : Path
        The model's files.
    unused : tuple of str
        Parts of the names of the weights that the files may lack.

    Returns
    -------
    model : transformers.PreTrainedModel
    missing : list of str
        The weights that the files do lack.
    """
    import torch
    from transformers import AutoModel
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()  # or it lists the head's weights, which are left out on purpose
    model, report = AutoModel.from_pretrained(
        folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **SAFELY
    )
    missing = sorted(report["missing_keys"])
    for name in missing:
        if not any(part in name for part in unused):
            raise ValueError(f"its weights lack {name}.")
    return model.eval(), missing


@contextmanager
def explaining_failure(model: str, inputs: str) -> Iterator[None]:
    """Turn any failure to load a model, or to try it on `inputs`, into a message."""
    try:
        yield
    except Exception as error:  # each architecture has its own
        cause = " ".join(str(error).split())[:400]
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, which is never run."
        raise InputError(f"`{model}` cannot embed {inputs}: {cause}") from error


@contextmanager
def full_precision() -> Iterator[None]:
    """Run a model without gradients and without TF32.

    An audit would see a GPU's TF32 on one side, if the other side was embedded on a CPU.
    """
    import torch

    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
