"""Keep a results folder true to its records, and fit for DVC to version.

Before a run, every stale output is marked to be made again. Around a run, the results are kept
from `dvc exp run`, which deletes what DVC has not recorded.

Snakemake records only what it planned, so each job leaves a receipt of what it really read and
wrote: an output's checksum, the parameters that it ran with, and the checksums of the user's code
that it opened. A receipt lies under receipts/, by the output's own path.
"""

import fcntl
import json
import os
import re
import shutil
import site
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from fairteach.data.storage import file_hash
from fairteach.errors import InputError
from fairteach.pipeline.project import PACKAGE
from fairteach.pipeline.runtime.fingerprints import source_hash
from fairteach.pipeline.runtime.snakemake_internals import (
    Record,
    read_records,
    record_of,
    unfinished_outputs,
)

UNRECORDED = ".unrecorded"
SET_ASIDE = "set-aside"
RAW_AND_PRIVATE = re.compile(r"private/\w+/")
RECEIPTS = "receipts"
BY_IMAGE = ("raw/{}/", "data/{}/", "splits/{}.", "predictions/{}.", "predictions/{}-")
"""How the paths begin, outside private/, of a data set's files that have a line for each image."""
SOURCES: dict[str, str] = {}
"""The files that this process's plug-in has opened, each with its hash at that moment."""


def join_runs(folder: Path) -> bool:
    """Hold a lock together with the folder's other live runs, and tell whether there is none.

    The system gives the lock up when this process ends, however it ends.
    """
    path = folder / ".snakemake" / "runs"
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    alone = False
    with suppress(OSError):  # another run holds it, or the file system has no locks
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        alone = True
    with suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_SH)
    return alone


def require_dvc_can_see(path: Path, home: Path, *folders: str) -> None:
    """Under DVC, refuse a file that lies outside the `folders` of `home` that DVC watches."""
    if "DVC_ROOT" in os.environ and Path(os.path.relpath(path, home)).parts[0] not in folders:
        raise InputError(f"DVC would not notice a change to {path}. Move it into {folders[0]}/.")


def prepare(folder: Path) -> None:
    """Make the folders that a run may leave empty, since DVC wants each output to exist."""
    for name in ("raw", "private", "frontier", RECEIPTS):
        (folder / name).mkdir(exist_ok=True)
    (folder / "private" / ".gitignore").write_text("*\n")


def keep_from_dvc(folder: Path, datasets: Collection[str], tables: Collection[str]) -> list[str]:
    """Have DVC leave out the files that are keyed by an image, and give how their paths begin.

    Only the settings say which data sets are images, so the project's .dvcignore cannot. The
    results get one of their own. It also covers images whose data set is no longer in the settings.
    """
    earlier = [path.name.removesuffix("-images") for path in folder.glob("private/*-images")]
    images = sorted({*datasets, *earlier}.difference(tables))
    prefixes = [pattern.format(name) for name in images for pattern in BY_IMAGE]
    lines = ["# Each run writes this file. What is keyed by an image stays on this machine."]
    lines += [f"/{prefix}*" for prefix in prefixes]
    text = "\n".join(lines) + "\n"
    path = folder / ".dvcignore"
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return prefixes


def set_aside(folder: Path, is_output: Callable[[str], bool]) -> list[str]:
    """Move what no rule makes any more, such as a removed data set's results, out of a version."""
    results = _results(folder)
    orphans = [name for name in results if not (is_output(name) or name.startswith("private/"))]
    for name in orphans:
        for file in results[name]:
            (folder / SET_ASIDE / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).replace(folder / SET_ASIDE / file)
    return orphans


def protect(folder: Path) -> None:
    """Give each result a second name, since `dvc exp run` deletes what DVC has not recorded."""
    shutil.rmtree(folder / UNRECORDED, ignore_errors=True)
    (folder / UNRECORDED).mkdir(exist_ok=True)
    (folder / UNRECORDED / ".gitignore").write_text("*\n")
    _duplicate(folder, folder / UNRECORDED)


def restore(folder: Path) -> None:
    """Undo the forced checkout with which `dvc exp run` begins."""
    if (folder / UNRECORDED).is_dir():
        prepare(folder)
        _duplicate(folder / UNRECORDED, folder)


def _results(folder: Path) -> dict[str, list[Path]]:
    """List each output's files: itself, its record and its receipt."""
    results = {}
    for name, record in read_records(folder).items():
        if (folder / name).is_file():
            files = [Path(name), record.path.relative_to(folder), _receipt_path(name)]
            results[name] = [file for file in files if (folder / file).is_file()]
    return results


def _duplicate(source: Path, target: Path) -> None:
    """Copy all results. A job never writes into an old output, so hard links serve for those."""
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


def check_results(
    folder: Path, home: Path, is_output: Callable[[str], bool], unversioned: Collection[str]
) -> None:
    """Mark every stale output, so that its job runs again.

    Snakemake takes an output with no record to be current, so that is refused. It never checks an
    output's content. It compares an input's only if the input is the newer file, which a checkout
    or a copy can undo. And it does not look behind an input that is gone.

    `unversioned` is from `keep_from_dvc`. A checkout may leave such a file and take its record.
    """
    records = read_records(folder)
    known = records.keys() | unfinished_outputs(folder)
    paths = [*folder.glob("[!.]*/**/[!.]*"), *folder.glob("*.json")]
    present = [path.relative_to(folder).as_posix() for path in paths]
    unrecorded = {name for name in present if name not in known and is_output(name)}
    left_behind = {name for name in unrecorded if name.startswith(tuple(unversioned))}
    unknown = sorted(unrecorded - left_behind)
    if unknown:
        more = f" and {len(unknown) - 1} more" if len(unknown) > 1 else ""
        raise InputError(
            f"{folder} holds results with no record of the settings that made them: "
            f"{unknown[0]}{more}.\n"
            "Restore its .snakemake/metadata (`dvc checkout` does), or delete those results."
        )
    for name in left_behind:
        record_of(folder, name).mark_stale()

    @cache
    def checksum(name: str) -> str | None:
        return file_hash(folder / name) if (folder / name).is_file() else None

    def has_its_inputs(record: Record) -> bool:
        for name, recorded in record.input_checksums.items():
            if checksum(name) is None and RAW_AND_PRIVATE.match(name):
                continue  # a clone has no private raw files, and needs none
            if checksum(name) != recorded:
                return False
        return True

    for name, record in records.items():
        content = checksum(name)
        if content and is_output(name):
            vouched = _vouches(folder, name, content, record.has_parameter, home)
            if not (vouched and has_its_inputs(record)):
                record.mark_stale()


def _receipt_path(output: str | Path) -> Path:
    """Give the path of an output's receipt."""
    return Path(RECEIPTS, f"{output}.json")


def write_receipt(output: Path, written: Path, params: list[str]) -> None:
    """Write the receipt of `output`, whose content is still in the file `written`."""
    _receipt_path(output).parent.mkdir(parents=True, exist_ok=True)
    receipt = {"sha256": file_hash(written), "params": params, "sources": SOURCES}
    _receipt_path(output).write_text(json.dumps(receipt, sort_keys=True))


def _vouches(
    folder: Path, output: str, checksum: str, planned: Callable[[str], bool], home: Path
) -> bool:
    """Tell whether `output` is what its job wrote, with `planned` parameters and today's code."""
    try:
        receipt = json.loads((folder / _receipt_path(output)).read_bytes())
        return (
            receipt["sha256"] == checksum
            and all(map(planned, receipt["params"]))
            and all(_content_hash(home / name) == seen for name, seen in receipt["sources"].items())
        )
    except (OSError, ValueError, KeyError):
        return False


def watch_sources(home: Path) -> None:
    """From now on, note all Python source that is opened, and any other file read from `home`.

    That covers `sys.path`, `importlib`, `exec` and a plug-in's own settings. Installed libraries
    are left out. Cached bytecode is refused, since it is matched by date and size alone.
    """
    libraries = [
        sys.prefix,
        sys.base_prefix,
        site.getusersitepackages(),
        str(PACKAGE),
        str(Path.cwd()),
    ]
    ignored = [Path(folder) for folder in libraries if not home.is_relative_to(folder)]

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open":
            return
        file, _, flags = arguments
        if isinstance(file, int) or flags & os.O_ACCMODE != os.O_RDONLY:
            return
        path = Path(os.path.abspath(os.fsdecode(file)))  # noqa: PTH100, keeps links
        if "site-packages" in path.parts or any(map(path.is_relative_to, ignored)):
            return
        if path.parent.name == "__pycache__" and path.suffix == ".pyc":
            raise FileNotFoundError(path)
        at_home = path.is_relative_to(home)
        name = str(path.relative_to(home) if at_home else path)
        is_users = at_home and not name.startswith(".")
        if name not in SOURCES and (is_users or path.suffix == ".py") and path.is_file():
            SOURCES[name] = ""  # hashing opens it again
            SOURCES[name] = _content_hash(path)

    sys.addaudithook(on_event)


def _content_hash(path: Path) -> str:
    try:
        return source_hash([path]) if path.suffix == ".py" else file_hash(path)
    except SyntaxError:
        return file_hash(path)
