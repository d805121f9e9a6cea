"""Holds a results folder to its records before a run, so that no stale result is kept.

What DVC needs of a results folder, and what must be kept from it.
"""

import os
import re
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path

from fairteach.data.storage import file_hash
from fairteach.errors import InputError
from fairteach.pipeline.runtime import receipts
from fairteach.pipeline.runtime.snakemake_internals import Record, read_records, unfinished_outputs

UNRECORDED, SET_ASIDE = ".unrecorded", "set-aside"


def require_dvc_can_see(path: Path, home: Path, *folders: str) -> None:
    if "DVC_ROOT" in os.environ and Path(os.path.relpath(path, home)).parts[0] not in folders:
        raise InputError(f"DVC would not notice a change to {path}. Move it into {folders[0]}/.")


def prepare(folder: Path) -> None:
    """DVC wants each of its outputs to exist."""
    for name in ("raw", "private", "frontier", receipts.FOLDER):
        (folder / name).mkdir(exist_ok=True)
    (folder / "private" / ".gitignore").write_text("*\n")


def set_aside(folder: Path, is_output: Callable[[str], bool]) -> list[str]:
    """Moves what no rule makes any more, such as a removed data set's results, out of a version."""
    results = _results(folder)
    orphans = [name for name in results if not (is_output(name) or name.startswith("private/"))]
    for name in orphans:
        for file in results[name]:
            (folder / SET_ASIDE / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).replace(folder / SET_ASIDE / file)
    return orphans


def protect(folder: Path) -> None:
    """Gives each result a second name, since `dvc exp run` deletes what DVC has not recorded."""
    shutil.rmtree(folder / UNRECORDED, ignore_errors=True)
    (folder / UNRECORDED).mkdir(exist_ok=True)
    (folder / UNRECORDED / ".gitignore").write_text("*\n")
    _duplicate(folder, folder / UNRECORDED)


def restore(folder: Path) -> None:
    """Undoes the forced checkout with which `dvc exp run` begins."""
    if (folder / UNRECORDED).is_dir():
        prepare(folder)
        _duplicate(folder / UNRECORDED, folder)


def _results(folder: Path) -> dict[str, list[Path]]:
    """Each output's files: itself, its record and its receipt."""
    return {
        name: [
            file
            for file in (Path(name), record.path.relative_to(folder), receipts.path_of(name))
            if (folder / file).is_file()
        ]
        for name, record in read_records(folder).items()
        if (folder / name).is_file()
    }


def _duplicate(source: Path, target: Path) -> None:
    """A job replaces its outputs and never writes into them, so hard links serve for those."""
    for output, *notes in _results(source).values():
        for file in (output, *notes):
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            (target / file).unlink(missing_ok=True)
        try:
            os.link(source / output, target / output)
        except OSError:  # a file system with no hard links
            notes.append(output)
        for file in notes:
            shutil.copy2(source / file, target / file)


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
