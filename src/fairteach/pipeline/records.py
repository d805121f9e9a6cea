"""Closes three ways in which Snakemake would keep a stale result and exit 0."""

import json
import os
import re
from base64 import urlsafe_b64decode
from collections.abc import Callable
from functools import cache
from pathlib import Path

from fairteach.data.checksums import file_hash
from fairteach.errors import InputError

RAW_AND_PRIVATE = re.compile(r"private/\w+/")


def check_results(folder: Path, is_output: Callable[[str], bool]) -> None:
    """Hold the files in a results folder to Snakemake's records of how they were made.

    Snakemake takes an output with no record to be current, so that is refused. And it compares an
    input's checksum only if the input is the newer file, which a checkout or a copy can undo, so
    outputs whose inputs have changed are dated back. Nor does it look behind an input that is gone,
    as after a failed job, unless that is a target, so the record is made to show a change.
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
        if not (folder / name).exists():
            continue
        facts = json.loads(record.read_text())
        inputs = facts.get("input_checksums") or {}
        gone = {source for source in inputs if not (folder / source).exists()}
        if any(checksum(key) != inputs[key].rpartition(":")[2] for key in inputs.keys() - gone):
            os.utime(folder / name, (1, 1))
        # A clone has no private raw files, and needs none.
        if any(not RAW_AND_PRIVATE.match(source) for source in gone):
            record.write_text(json.dumps(facts | {"input": []}))


def _records(folder: Path) -> dict[str, Path]:
    return {urlsafe_b64decode(path.name).decode(): path for path in folder.glob("[!.]*")}
