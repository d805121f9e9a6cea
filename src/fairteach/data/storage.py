"""Stored models: named arrays in a safetensors file, with one JSON document as its metadata.

The hardware and libraries that a result was made with.

SHA-256 of files and of texts.
"""

import hashlib
import json
import os
import platform
import re
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save

from fairteach.errors import InputError

Arrays = dict[str, np.ndarray]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_hash(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


LIBRARIES = ("torch", "numpy", "numba", "scipy", "pandas", "scikit-learn", "fairlearn", "snakemake")


@cache
def describe_machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return {
        "processor": f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores",
        "memory": f"{memory:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{name: _version(name) for name in LIBRARIES},
    }


def _version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return "not installed"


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
