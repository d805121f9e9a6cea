"""What DVC needs of a results folder, and what must be kept from it."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from fairteach.errors import InputError
from fairteach.pipeline import receipts
from fairteach.pipeline.snakemake_internals import read_records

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
