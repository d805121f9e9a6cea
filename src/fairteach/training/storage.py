"""Stored models: named arrays in a safetensors file, with one JSON document as its metadata."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save

from fairteach.errors import InputError
from fairteach.training.loops import Arrays
from fairteach.training.machine import describe_machine

FORMAT = 1


def write_model(path: Path, arrays: Arrays, **details: Any) -> None:
    document = {"format": FORMAT, "machine": describe_machine(), **details}
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    path.write_bytes(save(arrays, {"fairteach": json.dumps(document)}))


def read_details(path: Path) -> dict[str, Any]:
    with safe_open(path, "numpy") as file:
        details = json.loads(file.metadata()["fairteach"])
    if details["format"] > FORMAT:
        raise InputError(f"{path} has format {details['format']}. Upgrade fairteach to read it.")
    return details


def read_model(path: Path) -> tuple[Arrays, dict[str, Any]]:
    details = read_details(path)
    return dict(sorted(load_file(path).items())), details
