"""The flip test of a model that lives elsewhere, by way of a file.

`write_counterfactuals` writes every version of every row, with a key in the `flip_` columns. The
user's model adds its decisions, and `report_flip_test` matches them by that key and counts.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fairteach.data.files import column_parts, read_file
from fairteach.data.output import require_table_name, unescape_formulas, whole_file, write_table
from fairteach.data.selection import complete, groups_of, joint_names, label_of, source_of
from fairteach.data.settings import Dialect
from fairteach.data.typer import RawTable
from fairteach.errors import InputError
from fairteach.flips.result import GROUP_ONLY, MOVED, PARTLY, REAL, count_changes
from fairteach.flips.sequential import SequentialGenerator
from fairteach.flips.versions import (
    MAX_VERSIONS,
    SAMPLED_VERSIONS,
    AllVersions,
    People,
    all_versions,
    fit_generator,
)
from fairteach.metrics.criteria import Task
from fairteach.metrics.tasks import task_of, values_of
from fairteach.report.flips import counterfactuals_report, flip_report
from fairteach.report.render import Report

PREFIX = "flip_"
KEY_INTEGERS = ["line", "lines", "row"]
KEY_AUCS = ["realism", "separation"]
KEY_WORDS = ["from", "to", "version", "kept"]
KEY_EXTRAS = ["learnt", "weight"]
"""A file that lacks them is taken to have taught its own generator, with no fixed column."""
KEY_COLUMNS = [PREFIX + name for name in [*KEY_INTEGERS, *KEY_AUCS, *KEY_WORDS]]

MAX_ROWS = MAX_VERSIONS // 3  # with two groups, a row has three versions
MAX_SCORED_LINES = 2 * (MAX_VERSIONS + SAMPLED_VERSIONS)  # lines may be repeated


def write_counterfactuals(
    path: Path,
    dialect: Dialect,
    out: Path,
    *,
    groups: Sequence[str],
    fixed: Sequence[str] = (),
    order: Sequence[str] = (),
    drop: Sequence[str] = (),
    saved_generator: Path | None = None,
    save_generator_to: Path | None = None,
    seed: int = 0,
) -> Report:
    """Write each row of a file as it is, and as it would be in every other group.

    Parameters
    ----------
    path : Path
        The table of people.
    dialect : Dialect
        How to read it.
    out : Path
        The .csv, .tsv or .parquet file to write.
    groups : sequence of str
        Columns, or comparisons such as `age<=25`. Several give their combinations.
    fixed, order : sequence of str, default=()
        The columns that never change, and a causal order of others.
    drop : sequence of str, default=()
        Columns to leave out, such as the outcome.
    saved_generator : Path, optional
        A generator to use, in place of learning one.
    save_generator_to : Path, optional
        Where to keep the generator.
    seed : int, default=0
        Fixes the noise of the counterfactuals.

    Returns
    -------
    Report
        What was written and what to do next and, as detail, what moved and how the file was read.
    """
    require_table_name(out)
    if saved_generator and (fixed or order):
        raise InputError("A saved generator has its own --fixed and --order. Leave those out.")
    raw = read_file(path, dialect, MAX_ROWS)
    people = _people(raw, groups, drop)
    inputs = [path]
    if saved_generator:
        inputs.append(saved_generator)
        generator = SequentialGenerator.load(saved_generator)
    else:
        fixed_names = [raw.name(column) for column in fixed]
        ordered_names = [raw.name(column) for column in order]
        generator = fit_generator(people, fixed_names, ordered_names)
    versions = all_versions(people, generator, seed)

    with whole_file(out, *inputs) as unfinished:
        writer_notes = write_table(_with_key(versions), unfinished, out, path, raw.separator)
        if save_generator_to:
            with whole_file(save_generator_to, *inputs) as unfinished_generator:
                generator.save(unfinished_generator)
    left_out = people.group[~people.group.index.isin(versions.key["row"])]
    return counterfactuals_report(
        f"Wrote {out}: {len(versions.key):,} versions of {versions.key['row'].nunique():,} rows.",
        moving=list(generator.mechanisms),
        left_out=left_out.value_counts(),
        file_notes=[*dict.fromkeys(raw.notes), *writer_notes],
        details=[*versions.notes, *(each for each in raw.messages() if each not in raw.notes)],
    )


def _people(raw: RawTable, groups: Sequence[str], drop: Sequence[str]) -> People:
    """Split a file's columns into those of the group and those that may move."""
    group_columns = list(dict.fromkeys(source_of(raw, group) for group in groups))
    dropped = {raw.name(column) for column in drop}
    dropped_groups = dropped.intersection(group_columns)
    if dropped_groups:
        raise InputError(f"`{min(dropped_groups)}` is both the group and left out.")
    kept = [name for name in raw.cells if name not in dropped]
    for name in kept:
        if name in KEY_COLUMNS or name in [PREFIX + extra for extra in KEY_EXTRAS]:
            raise InputError(f"The column `{name}` has a name that the key needs. Rename it.")
    feature_columns = [name for name in kept if name not in group_columns]
    if not feature_columns:
        raise InputError("There is no column to move, besides the group.")

    features = raw.features(feature_columns)
    group_values = raw.features(group_columns)
    return People(
        cells=_file_cells(raw)[kept],
        features=features,
        group=joint_names(groups_of(raw, groups)),
        group_values=group_values,
        kinds=raw.kinds(feature_columns),
    )


def _file_cells(raw: RawTable) -> pd.DataFrame:
    """Give the cells in the file's own types. A list or a struct is a column for each part."""
    original = raw.original()
    flat = pa.table(
        [part for column in original.columns for _, part in column_parts("", column)],
        list(raw.cells),
    )
    return flat.to_pandas(types_mapper=pd.ArrowDtype).set_axis(raw.cells.index)


def _with_key(versions: AllVersions) -> pa.Table:
    """Put the key beside the cells. Each line has its number and the total, so none gets lost."""
    key = versions.key.reset_index(names="line").round(dict.fromkeys(KEY_AUCS, 4))
    key["weight"] = key["weight"].round(7)
    key.insert(1, "lines", len(key))
    lines = versions.cells.join(key.add_prefix(PREFIX))
    return pa.Table.from_pandas(lines, preserve_index=False).replace_schema_metadata()


def report_flip_test(
    path: Path,
    dialect: Dialect,
    prediction: str,
    task: Task | None = None,
    min_change: float | None = None,
) -> Report:
    """Report the flips in a file from `write_counterfactuals`, to which decisions were added.

    Parameters
    ----------
    path : Path
        The file. Its lines may be in any order, and may be repeated.
    dialect : Dialect
        How to read it.
    prediction : str
        A column of 0 and 1, of classes or of numbers; or a comparison such as `score>=0.5`.
    task, min_change : optional
        As in `flip_test`.
    """
    raw = read_file(path, dialect, MAX_SCORED_LINES)
    for column in KEY_COLUMNS:
        if not raw.has(column):
            raise InputError(
                f"{path.name} has no column `{column}`. Score the file that `fairteach "
                f"counterfactuals` writes, and keep its {PREFIX} columns."
            )
    task = task or task_of(raw, None, prediction)
    if task == "binary":
        decisions = complete(label_of(raw, prediction, "prediction")).astype(int)
    else:
        decisions = complete(values_of(raw, prediction, task))
    all_lines = _read_key(raw).assign(decision=decisions)
    lines = all_lines.drop_duplicates().sort_values("line")
    _require_each_line_once(lines, path.name)
    if not _is_as_written(lines):
        raise InputError(
            f"The {PREFIX} columns of {path.name} were changed. Keep them as they were."
        )

    notes = list(dict.fromkeys(raw.notes))
    n_repeated = len(all_lines) - len(lines)
    if n_repeated:
        notes.append(f"Left out {n_repeated:,} lines that repeat others, with the same decision.")
    result = count_changes(lines.drop(columns="decision"), lines["decision"], task, min_change)
    return flip_report(replace(result, notes=notes), path.name, prediction)


def _read_key(raw: RawTable) -> pd.DataFrame:
    key = {}
    for name in KEY_INTEGERS:
        key[name] = complete(raw.numbers(PREFIX + name)).astype(int)
    for name in KEY_AUCS:
        key[name] = raw.numbers(PREFIX + name)
    for name in KEY_WORDS:
        key[name] = unescape_formulas(raw.written(PREFIX + name))
    lines = pd.DataFrame(key)
    lines["learnt"] = lines.groupby("from")["row"].transform("nunique")
    lines["weight"] = 1.0
    for name in KEY_EXTRAS:
        if raw.has(PREFIX + name):
            lines[name] = complete(raw.numbers(PREFIX + name))
    return lines


def _require_each_line_once(lines: pd.DataFrame, file_name: str) -> None:
    if lines["lines"].nunique() > 1:
        raise InputError(
            f"{file_name} mixes the output of several runs of `fairteach counterfactuals`."
        )
    numbers = lines["line"]
    repeated = numbers[numbers.duplicated()]
    if len(repeated):
        raise InputError(
            f"{file_name} has {PREFIX}line {repeated.iloc[0]} twice, with different decisions or "
            "keys. Score each line once, with a model that is not random."
        )
    total = lines["lines"].iloc[0]
    if len(lines) < total:
        first_missing = np.setdiff1d(np.arange(len(lines) + 1), numbers)[0]
        raise InputError(
            f"{file_name} lacks {total - len(lines):,} of its {total:,} lines, first {PREFIX}line "
            f"{first_missing}. Lines that a model cannot score are seldom typical, so score them "
            "all."
        )


def _is_as_written(lines: pd.DataFrame) -> bool:
    """Say whether the key has the groups, and as many lines of each version, as it must."""
    groups = set(lines["from"])
    if "" in groups or set(lines["to"]) != groups or (lines[KEY_EXTRAS] <= 0).any(axis=None):
        return False
    n_rows = lines["row"].nunique()
    n_moves = n_rows * (len(groups) - 1)
    n_partly_moved = lines["lines"].iloc[0] - n_rows - 2 * n_moves
    expected = {REAL: n_rows, MOVED: n_moves, GROUP_ONLY: n_moves, PARTLY: n_partly_moved}
    counts = lines["version"].value_counts()
    return all(counts.get(version, 0) == count for version, count in expected.items())
