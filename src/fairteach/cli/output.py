"""Outputs that appear whole or not at all, and that replace nothing of the user's."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from fairteach.errors import InputError


def beside(theirs: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    """The user's columns, then ours. One of theirs with a name that we need gets `input_`."""
    for name in theirs.columns.intersection(ours.columns):
        new = name
        while new in theirs:
            new = f"input_{new}"
        theirs = theirs.rename(columns={name: new})
    return pd.concat([theirs, ours], axis=1)


@contextmanager
def whole_file(path: Path, *inputs: Path) -> Iterator[Path]:
    """Gives another name to write to. The file gets its own once that has succeeded."""
    if path.exists() and any(map(path.samefile, inputs)):
        raise InputError(f"--out would overwrite {path}, which is an input. Choose another name.")
    with _staged(path) as staging:
        yield staging / "new"
        (staging / "new").replace(path)


def require_replaceable(folder: Path, ours: Collection[str]) -> None:
    """A folder may be new, empty, or hold nothing but the files of an earlier run."""
    if folder.resolve() == Path.cwd() or (folder.exists() and not folder.is_dir()):
        raise InputError(f"--out must name a folder of its own, and {folder} is not one.")
    with _staged(folder.resolve()):  # so that a place that cannot be written fails at once
        names = {path.name for path in folder.glob("*")} - {".DS_Store"}
    if names and (foreign := sorted(names - set(ours)) or sorted(names) * (len(names) < len(ours))):
        raise InputError(
            f"{folder} holds {foreign[0]}, and is not just the output of an earlier run. "
            "Choose another --out, or move that away."
        )


@contextmanager
def whole_folder(folder: Path, ours: Collection[str]) -> Iterator[Path]:
    require_replaceable(folder, ours)
    with _staged(folder := folder.resolve()) as staging:
        (staging / "new").mkdir()
        yield staging / "new"
        try:
            if folder.exists():
                folder.rename(staging / "old")
            (staging / "new").rename(folder)
        finally:
            if (staging / "old").exists() and not folder.exists():
                (staging / "old").rename(folder)


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    staging = path.parent / f".unfinished.{os.getpid()}.{path.name}"
    try:
        staging.mkdir(parents=True, exist_ok=True)
        yield staging
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
