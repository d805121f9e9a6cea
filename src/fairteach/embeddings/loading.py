"""What image and text models share: reading one without running its code, and running it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from fairteach.errors import InputError

SAFELY: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}


@contextmanager
def refusing(name: str, what: str) -> Iterator[None]:
    """Turns any failure to read or to try a model into a message."""
    try:
        yield
    except Exception as error:  # each architecture has its own
        cause = " ".join(str(error).split())[:400]
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, which is never run."
        raise InputError(f"`{name}` cannot embed {what}: {cause}") from error


def settings(path: Path) -> Any:
    """Of a JSON file that a model may do without."""
    return json.loads(path.read_bytes()) if path.exists() else {}


def transformer(folder: Path, unused: tuple[str, ...]) -> tuple[Any, list[str]]:
    """The model, and the weights that its files lack. Those must be of `unused` parts."""
    from transformers import AutoModel
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()  # or it lists the head's weights, which are left out on purpose
    model, report = AutoModel.from_pretrained(
        folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **SAFELY
    )
    lacking = sorted(report["missing_keys"])
    if needed := [key for key in lacking if not any(part in key for part in unused)]:
        raise ValueError(f"its weights lack {needed[0]}.")
    return model.eval(), lacking


@contextmanager
def full_precision() -> Iterator[None]:
    """An audit would see a GPU's TF32 on one side, if the other was embedded on a CPU."""
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
