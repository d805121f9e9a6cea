"""Holds a results folder to its records before a run, so that no stale result is kept."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from fairteach.data.checksums import file_hash
from fairteach.errors import InputError
from fairteach.pipeline import receipts
from fairteach.pipeline.snakemake_internals import Record, read_records, unfinished_outputs

RAW_AND_PRIVATE = re.compile(r"private/\w+/")


def check_results(folder: Path, home: Path, is_output: Callable[[str], bool]) -> None:
    """Marks every stale output, so that its job runs again.

    Snakemake takes an output with no record to be current, so that is refused. It never checks an
    output's content. It compares an input's only if the input is the newer file, which a checkout
    or a copy can undo. And it does not look behind an input that is gone.
    """
    records = read_records(folder)
    known = records.keys() | unfinished_outputs(folder)
    files = (path.relative_to(folder).as_posix() for path in folder.glob("[!.]*/**/[!.]*"))
    found = [*files, *(path.name for path in folder.glob("*.json"))]
    if unknown := sorted(name for name in found if name not in known and is_output(name)):
        more = f" and {len(unknown) - 1} more" if unknown[1:] else ""
        raise InputError(
            f"{folder} holds results with no record of the settings that made them: "
            f"{unknown[0]}{more}.\n"
            "Restore its .snakemake/metadata (`dvc checkout` does), or delete those results."
        )

    @cache
    def checksum(name: str) -> str | None:
        return file_hash(folder / name) if (folder / name).is_file() else None

    def has_its_inputs(record: Record) -> bool:
        """A clone has no private raw files, and needs none."""
        return all(
            checksum(name) == recorded or (not checksum(name) and RAW_AND_PRIVATE.match(name))
            for name, recorded in record.input_checksums.items()
        )

    for name, record in records.items():
        if (content := checksum(name)) and is_output(name):
            vouched = receipts.vouches(folder, name, content, record.has_parameter, home)
            if not (vouched and has_its_inputs(record)):
                record.mark_stale()
