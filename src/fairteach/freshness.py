"""Closes two ways in which Snakemake would keep a stale result and exit 0."""

import json
import os
from base64 import urlsafe_b64decode
from collections.abc import Callable
from functools import cache
from pathlib import Path

from fairteach.errors import InputError
from fairteach.fingerprint import file_hash


def check_results(folder: Path, is_output: Callable[[str], bool]) -> None:
    """Hold the files in a results folder to Snakemake's records of how they were made.

    Snakemake takes an output with no record to be current, so that is refused. And it compares an
    input's checksum only if the input is the newer file, which a checkout or a copy can undo, so
    outputs whose inputs have changed are dated back.
    """
    records = _records(folder / ".snakemake" / "metadata")
    known = records | _records(folder / ".snakemake" / "incomplete")
    files = (path.relative_to(folder).as_posix() for path in folder.glob("[!.]*/**/[!.]*"))
    found = [*files, *(path.name for path in folder.glob("*.json"))]
    if unknown := sorted(name for name in found if name not in known and is_output(name)):
        raise InputError(
            f"{folder} holds results with no record of the settings that made them: {unknown[0]}"
            f"{f' and {len(unknown) - 1} more' if unknown[1:] else ''}.\n"
            "Restore its .snakemake/metadata (`dvc checkout` does), or delete those results."
        )

    checksum = cache(lambda name: file_hash(folder / name))
    for name, record in records.items():
        inputs = json.loads(record.read_text()).get("input_checksums") or {}
        if (folder / name).exists() and any(
            (folder / source).exists() and checksum(source) != recorded.rpartition(":")[2]
            for source, recorded in inputs.items()
        ):
            os.utime(folder / name, (1, 1))


def _records(folder: Path) -> dict[str, Path]:
    return {urlsafe_b64decode(path.name).decode(): path for path in folder.glob("[!.]*")}
