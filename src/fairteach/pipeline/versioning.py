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
    orphans = {name: files for name, files in _versioned(folder).items() if not is_output(name)}
    for files in orphans.values():
        for file in files:
            target = folder / SET_ASIDE / file
            target.parent.mkdir(parents=True, exist_ok=True)
            (folder / file).replace(target)
    return sorted(orphans)


def protect(folder: Path) -> None:
    """Gives each result a second name, since `dvc exp run` deletes what DVC has not recorded.

    A job replaces its outputs and never writes into them, so hard links are safe, and take no room.
    """
    shutil.rmtree(folder / UNRECORDED, ignore_errors=True)
    for name, files in _versioned(folder).items():
        for file in files:
            _place(folder / file, folder / UNRECORDED / file, link=file == Path(name))


def restore(folder: Path) -> None:
    """Undoes the forced checkout with which `dvc exp run` begins."""
    for kept in (folder / UNRECORDED).rglob("*"):
        if kept.is_file():
            _place(kept, folder / kept.relative_to(folder / UNRECORDED), link=False)


def _versioned(folder: Path) -> dict[str, list[Path]]:
    """Each output that DVC sees: itself, its record and its receipt."""
    return {
        name: [
            file
            for file in (Path(name), record.path.relative_to(folder), receipts.path_of(name))
            if (folder / file).is_file()
        ]
        for name, record in read_records(folder).items()
        if (folder / name).is_file() and not name.startswith("private/")
    }


def _place(source: Path, target: Path, *, link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        (os.link if link else shutil.copy2)(source, target)
    except OSError:  # a file system with no hard links
        shutil.copy2(source, target)
