"""Outputs that appear whole or not at all, and that replace nothing of the user's."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from fairteach.errors import InputError


def moved_aside(theirs: Collection[str], ours: Collection[str]) -> dict[str, str]:
    """New names for the user's columns that have a name that we need: `input_` goes in front."""
    renamed: dict[str, str] = {}
    for name in (name for name in theirs if name in ours):
        new = name
        while new in theirs:
            new = f"input_{new}"
        renamed[name] = new
    return renamed


def beside(theirs: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    """The user's columns, then ours."""
    renamed = moved_aside(theirs.columns, ours.columns)
    return pd.concat([theirs.rename(columns=renamed), ours], axis=1)


@contextmanager
def whole_file(path: Path, *inputs: Path) -> Iterator[Path]:
    """Gives another name to write to. The file gets its own once that has succeeded."""
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"--out would overwrite {path}, which is an input. Choose another name.")
    with _staged(path) as staging:
        yield staging / "new"
        (staging / "new").replace(path)


def require_replaceable(folder: Path, outputs: Collection[set[str]]) -> None:
    """A folder may be new, empty, or hold just the files of an earlier run: one of `outputs`."""
    if folder.resolve() == Path.cwd() or (folder.exists() and not folder.is_dir()):
        raise InputError(f"--out must name a folder of its own, and {folder} is not one.")
    with _staged(folder.resolve()):  # so that a place that cannot be written fails at once
        names = {path.name for path in folder.glob("*")} - {".DS_Store"}
    if names and names not in outputs:
        foreign = min(names.difference(*outputs) or names)
        raise InputError(
            f"{folder} holds {foreign}, and is not just the output of an earlier run. "
            "Choose another --out, or move that away."
        )


@contextmanager
def whole_folder(folder: Path, outputs: Collection[set[str]]) -> Iterator[Path]:
    require_replaceable(folder, outputs)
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
