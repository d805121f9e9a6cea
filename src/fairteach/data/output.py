"""Writing files and tables.

An output appears whole or not at all, replaces nothing of the user's, and keeps the permissions
of the output that it replaces. A user's table is written out again with its cells as they were.
No CSV file holds a cell that a spreadsheet would evaluate as a formula.
"""

import fcntl
import json
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype
from pyarrow import csv, parquet

from fairteach.data.files import PARQUET
from fairteach.data.spelling import TEXT
from fairteach.errors import InputError

SEPARATORS = {".csv": ",", ".tsv": "\t"}
FORMULA_START = r"'*[=+\-@\t\r]"  # with apostrophes in front too, so that escaping can be undone
SIGNED_AMOUNT = r"[+-][\d., %$€£¥]*([eE][+-]?\d+)?"
STAGING_NAME = re.compile(r"\.unfinished\.(?P<process>\d{1,9})\..+")
ACCESS_LISTS = ("system.posix_acl_access", "system.posix_acl_default")


@contextmanager
def whole_file(path: Path, *inputs: Path) -> Iterator[Path]:
    """Give another path to write to, which becomes `path` once the block has succeeded.

    An output that is one of the `inputs` is refused.
    """
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"--out would overwrite {path}, which is an input. Choose another name.")
    with _staging_folder(path) as staging:
        new = staging / "new"
        yield new
        if path.is_file():
            _copy_permissions(path, new)
        new.replace(path)


@contextmanager
def whole_folder(folder: Path, outputs: Collection[set[str]]) -> Iterator[Path]:
    """Give an empty folder to write to, which becomes `folder` once the block has succeeded.

    `outputs` says what may be replaced, as for `require_replaceable`.
    """
    require_replaceable(folder, outputs)
    folder = folder.resolve()
    with _staging_folder(folder) as staging:
        new = staging / "new"
        old = staging / "replaced" / folder.name
        new.mkdir()
        old.parent.mkdir()
        if folder.exists():
            _copy_permissions(folder, new)  # first, since files inherit a group and an access list
        yield new
        if folder.exists():
            _copy_permissions_of_files(folder, new)
            folder.rename(old)
        new.rename(folder)


def require_replaceable(folder: Path, outputs: Collection[set[str]]) -> None:
    """Refuse a folder unless it is new, is empty, or holds just the files of an earlier run.

    Parameters
    ----------
    folder : Path
        The output folder.
    outputs : collection of sets of str
        Each set has the names of the files that one kind of run leaves.
    """
    if folder.resolve() == Path.cwd() or (folder.exists() and not folder.is_dir()):
        raise InputError(f"--out must name a folder of its own, and {folder} is not one.")
    with _staging_folder(folder.resolve()):  # so that a place that cannot be written fails at once
        _clear_remains(folder)
        names = {path.name for path in folder.glob("*")} - {".DS_Store"}
    if names and names not in outputs:
        foreign = names.difference(*outputs) or names
        raise InputError(
            f"{folder} holds {min(foreign)}, and is not just the output of an earlier run. "
            "Choose another --out, or move that away."
        )


@contextmanager
def _staging_folder(path: Path) -> Iterator[Path]:
    """Make a hidden folder beside `path`, so that a rename from it stays on one file system.

    Only its owner can look into it. What killed runs left beside `path` is cleared first.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _clear_remains(path.parent)
        staging = Path(tempfile.mkdtemp(prefix=f".unfinished.{os.getpid()}.", dir=path.parent))
        try:
            # The system gives the lock up when this process ends, however it ends.
            with (staging / "locking").open("w") as lock:
                with suppress(OSError):  # some cluster file systems have no locks
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    (staging / "locking").rename(staging / "lock")
                yield staging
        finally:
            _remove_staging(staging)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _clear_remains(folder: Path) -> None:
    """Remove the staging folders that this user's killed runs left in a folder."""
    for staging in folder.glob(".unfinished.*"):
        name = STAGING_NAME.fullmatch(staging.name)
        with suppress(OSError):  # another run has just removed it
            status = staging.lstat()
            is_users_folder = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
            if name and is_users_folder and _is_abandoned(staging, int(name["process"])):
                _remove_staging(staging)


def _is_abandoned(staging: Path, process: int) -> bool:
    """Tell by its lock whether a staging folder's run is over, or by its process if it has none."""
    try:
        if (staging / "lock").exists():
            with (staging / "lock").open("r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        os.kill(process, 0)  # this sends no signal
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _remove_staging(staging: Path) -> None:
    """Remove a staging folder. An old output that was moved out, and not replaced, is put back."""
    if (staging / "new").exists():
        for old in staging.glob("replaced/*"):
            if not (staging.parent / old.name).exists():
                old.rename(staging.parent / old.name)
    shutil.rmtree(staging, ignore_errors=True)


def _copy_permissions_of_files(old_folder: Path, new_folder: Path) -> None:
    """Give each file the permissions of its namesake, or else those of the least open old file."""
    old_files = {path.name: path for path in sorted(old_folder.iterdir()) if path.is_file()}
    old_files.pop(".DS_Store", None)
    if old_files:
        least_open = min(old_files.values(), key=_count_rights_of_others)
        for new in new_folder.iterdir():
            _copy_permissions(old_files.get(new.name, least_open), new)


def _count_rights_of_others(path: Path) -> int:
    return (path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)).bit_count()


def _copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the owner, group, access lists and mode of `old`.

    Where the group or a list cannot be kept, the group's rights would go to other people than
    before, so they are dropped.
    """
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    try:
        if new.stat().st_gid != status.st_gid:
            os.chown(new, -1, status.st_gid)
        _copy_access_lists(old, new)
    except OSError:
        mode &= ~stat.S_IRWXG
    if new.stat().st_mode != stat.S_IFMT(status.st_mode) | mode:  # some file systems fix all modes
        new.chmod(mode)
    with suppress(OSError):  # only root can give a file away
        os.chown(new, status.st_uid, -1)


def _copy_access_lists(old: Path, new: Path) -> None:
    """Copy what `setfacl` gave `old`, and remove what `new` has only inherited."""
    if sys.platform != "linux":
        return
    for name in ACCESS_LISTS:
        try:
            access_list = os.getxattr(old, name)
        except OSError:  # it has none
            with suppress(OSError):
                os.removexattr(new, name)
        else:
            os.setxattr(new, name, access_list)


def rename_clashing_columns(
    input_names: Collection[str], added_names: Collection[str]
) -> dict[str, str]:
    """Rename the user's columns that have the name of an added one: `input_` goes in front."""
    renamed = {}
    for name in input_names:
        if name not in added_names:
            continue
        new_name = name
        while new_name in input_names:
            new_name = f"input_{new_name}"
        renamed[name] = new_name
    return renamed


def beside(inputs: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """Join the user's columns and the added ones, which keep their names."""
    renamed = rename_clashing_columns(inputs.columns, added.columns)
    return pd.concat([inputs.rename(columns=renamed), added], axis=1)


def require_table_name(out: Path) -> None:
    """Refuse a name that does not say in which format to write a table."""
    if out.suffix.lower() not in (*SEPARATORS, ".parquet"):
        raise InputError(f"--out must end in .csv, .tsv or .parquet, and is {out.name}.")


def write_table(
    table: pa.Table,
    path: Path,
    out: Path,
    source: Path,
    separator: str | None = None,
    renamed: dict[str, str] | None = None,
) -> list[str]:
    """Write a user's table out again, with its cells as they were.

    Parameters
    ----------
    table : pyarrow.Table
        The user's columns, and any that were added.
    path : Path
        Where to write, as `whole_file` gives it.
    out : Path
        The file's final name, whose ending chooses the format.
    source : Path
        The file that the table was read from.
    separator : str, optional
        That of the source. An output with the same ending gets it too.
    renamed : dict of str to str, optional
        The new names of the source's columns, as `rename_clashing_columns` gives them.

    Returns
    -------
    list of str
        A note for each column in which some cells could not stay as they were.
    """
    ending = out.suffix.lower()
    if ending not in SEPARATORS:
        parquet.write_table(_with_pandas_types(table, source, renamed or {}), path)
        return []
    if not separator or ending != source.suffix.lower():
        separator = SEPARATORS[ending]
    frame = pd.DataFrame({name: _to_exact_series(table[name]) for name in table.column_names})
    write_csv(frame, path, exact=True, separator=separator)
    return _notes_on_formulas(frame)


def _with_pandas_types(table: pa.Table, source: Path, renamed: dict[str, str]) -> pa.Table:
    """Carry over what pandas noted of the source's columns, or it reads Int64 back as floats."""
    if source.suffix.lower() not in PARQUET:
        return table
    metadata = parquet.read_schema(source).pandas_metadata
    if not metadata:
        return table
    new_names = {name: name for name in table.column_names} | renamed
    columns = []
    for column in metadata["columns"]:
        if column.get("field_name") in new_names:
            name = new_names[column["field_name"]]
            columns.append(column | {"name": name, "field_name": name})
    metadata |= {"columns": columns, "index_columns": [], "column_indexes": []}
    return table.replace_schema_metadata({"pandas": json.dumps(metadata)})


def _to_exact_series(column: pa.ChunkedArray) -> pd.Series:
    """Convert a column for a CSV file.

    Left to itself, pandas would round long integers beside missing ones, and shorten long lists.
    """
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        return pd.Series([_to_json(cell) for cell in column.to_pylist()], dtype=TEXT)
    if pa.types.is_integer(column.type):
        column = column.cast(pa.string())
    return column.to_pandas()


def _to_json(cell: object) -> str | None:
    return None if cell is None else json.dumps(cell, ensure_ascii=False, default=str)


def _notes_on_formulas(frame: pd.DataFrame) -> list[str]:
    notes = []
    for name, column in frame.items():
        if _holds_text(column) and (count := _is_formula(column.astype(TEXT)).sum()):
            notes.append(
                f"`{name}`: {count:,} cells have an apostrophe in front, as a spreadsheet would "
                "take them for formulas. A .parquet output keeps them as they are."
            )
    return notes


def write_csv(
    frame: pd.DataFrame, path: Path, *, exact: bool = False, separator: str = ","
) -> None:
    """Write a frame without its index.

    Text that looks like a formula gets an apostrophe in front, and an undefined number is empty.
    Floats get six significant digits, unless they must be `exact`.
    """
    _escape_frame(frame).to_csv(
        path, sep=separator, index=False, float_format=None if exact else "%.6g"
    )


def write_large_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write as an exact `write_csv` does, ten times as fast. All text is quoted, and 1.0 is 1."""
    csv.write_csv(pa.Table.from_pandas(_escape_frame(frame), preserve_index=False), path)


def read_csv(path: Path) -> pd.DataFrame:
    """Read what `write_csv` wrote. Only an empty cell is missing, and a `group` is always text."""
    frame = pd.read_csv(path, dtype={"group": str}, keep_default_na=False, na_values=[""])
    return _map_text_columns(frame, unescape_formulas)


def unescape_formulas(text: pd.Series) -> pd.Series:
    """Remove the apostrophes that `write_csv` put in front of formulas."""
    return text.str.replace(f"^'({FORMULA_START})", r"\1", regex=True)


def _escape_frame(frame: pd.DataFrame) -> pd.DataFrame:
    escaped = _map_text_columns(frame.infer_objects(), _escape_formulas)
    escaped.columns = pd.Index(_escape_formulas(pd.Series(frame.columns, dtype=TEXT)))
    return escaped


def _escape_formulas(text: pd.Series) -> pd.Series:
    return text.mask(_is_formula(text), "'" + text)


def _is_formula(text: pd.Series) -> pd.Series:
    """Mark what a spreadsheet would evaluate. A signed amount, such as -5% or -$1 200, is none."""
    return text.str.match(FORMULA_START) & ~text.str.fullmatch(SIGNED_AMOUNT)


def _map_text_columns(
    frame: pd.DataFrame, change: Callable[[pd.Series], pd.Series]
) -> pd.DataFrame:
    """Return a copy of a frame in which each column of text is changed."""
    changed = frame.copy()
    for position, (_, column) in enumerate(frame.items()):
        if _holds_text(column):
            changed.isetitem(position, change(column.astype(TEXT)).astype(column.dtype))
    return changed


def _holds_text(column: pd.Series) -> bool:
    """Tell text by its values, since pandas 2 gives it the dtype `object`."""
    return infer_dtype(column, skipna=True) == "string"
