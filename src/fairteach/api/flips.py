"""The file of a flip test: written for the user's model to score, and read back by its key."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fairteach.data.files import read_file
from fairteach.data.groups import joint_names
from fairteach.data.output import as_written, require_table_name, whole_file, write_table
from fairteach.data.selection import complete, groups_of, label_of, source_of
from fairteach.data.settings import Dialect
from fairteach.data.typer import RawTable
from fairteach.errors import InputError
from fairteach.flips.result import GROUP_ONLY, MOVED, PARTLY, REAL, FlipTest, flips_of
from fairteach.flips.sequential import SequentialGenerator
from fairteach.flips.versions import (
    MAX_VERSIONS,
    SAMPLED_VERSIONS,
    People,
    all_versions,
    fit_generator,
)

PREFIX = "flip_"
NUMBERS, WORDS = (
    ["line", "lines", "row", "realism", "separation"],
    ["from", "to", "version", "kept"],
)


@dataclass(frozen=True)
class Request:
    groups: list[str]
    fixed: list[str]
    order: list[str]
    drop: list[str]
    generator: Path | None
    save_generator: Path | None
    seed: int


def write_versions(path: Path, dialect: Dialect, request: Request, out: Path) -> list[str]:
    """Gives notes for the user."""
    require_table_name(out)
    if request.generator and (request.fixed or request.order):
        raise InputError("A saved generator has its own --fixed and --order. Leave those out.")
    raw = read_file(path, dialect, MAX_VERSIONS // 3)
    people = _people(raw, request)
    if request.generator:
        generator = SequentialGenerator.load(request.generator)
    else:
        fixed, order = (list(map(raw.name, names)) for names in (request.fixed, request.order))
        generator = fit_generator(people, fixed, order)
    versions = all_versions(people, generator, request.seed)
    key = versions.key.reset_index(names="line").round(4)
    key.insert(1, "lines", len(key))
    table = pa.Table.from_pandas(versions.cells.join(key.add_prefix(PREFIX)), preserve_index=False)
    inputs = [path, *filter(None, [request.generator])]
    with whole_file(out, *inputs) as unfinished:
        notes = write_table(table.replace_schema_metadata(), unfinished, out, path, raw.separator)
        if request.save_generator:
            with whole_file(request.save_generator, *inputs) as saved:
                generator.save(saved)
    done = (
        f"Wrote {out}: {len(key):,} versions of {key['row'].nunique():,} rows. Add your model's "
        f"decision on each, keep the {PREFIX} columns, and run `fairteach flip-test`."
    )
    return [*raw.messages(), *versions.notes, *notes, done]


def _people(raw: RawTable, request: Request) -> People:
    sources = list(dict.fromkeys(source_of(raw, group) for group in request.groups))
    dropped = set(map(raw.name, request.drop))
    if both := dropped.intersection(sources):
        raise InputError(f"`{min(both)}` is both the group and left out.")
    kept = [name for name in raw.cells if name not in dropped]
    if taken := [name for name in kept if name.removeprefix(PREFIX) in {*NUMBERS, *WORDS} - {name}]:
        raise InputError(f"The column `{taken[0]}` has a name that the key needs. Rename it.")
    if not (names := [name for name in kept if name not in sources]):
        raise InputError("There is no column to move, besides the group.")
    cells = raw.original().rename_columns(list(raw.cells)).select(kept)
    frame = cells.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    features = pd.DataFrame({name: raw.column(name) for name in names})
    values = pd.DataFrame({name: raw.column(name) for name in sources})
    group = joint_names(groups_of(raw, request.groups))
    return People(frame.set_axis(raw.cells.index), features, group, values, raw.kinds(names))


def read_flips(path: Path, dialect: Dialect, prediction: str) -> FlipTest:
    raw = read_file(path, dialect, 2 * (MAX_VERSIONS + SAMPLED_VERSIONS))
    if lacking := [PREFIX + name for name in [*NUMBERS, *WORDS] if not raw.has(PREFIX + name)]:
        raise InputError(
            f"{path.name} has no column `{lacking[0]}`. Score the file that `fairteach "
            f"counterfactuals` writes, and keep its {PREFIX} columns."
        )
    decisions = complete(label_of(raw, prediction, "prediction")).astype(int)
    numbers = {name: raw.numbers(PREFIX + name) for name in NUMBERS}
    words = {name: as_written(raw.cells[raw.name(PREFIX + name)]) for name in WORDS}
    whole = {name: complete(numbers[name]).astype(int) for name in NUMBERS[:3]}
    lines = pd.DataFrame(numbers | whole | words | {"decision": decisions})
    distinct = lines.drop_duplicates().sort_values("line")
    _require_each_line_once(distinct, path.name)
    notes = list(dict.fromkeys(raw.notes))
    if repeated := len(lines) - len(distinct):
        notes.append(f"Left out {repeated:,} lines that repeat others, with the same decision.")
    found = flips_of(distinct.drop(columns="decision"), distinct["decision"].to_numpy())
    return replace(found, notes=notes)


def _require_each_line_once(lines: pd.DataFrame, name: str) -> None:
    if lines["lines"].nunique() > 1:
        raise InputError(f"{name} mixes the output of several runs of `fairteach counterfactuals`.")
    if len(twice := lines.loc[lines["line"].duplicated(), "line"]):
        raise InputError(
            f"{name} has {PREFIX}line {twice.iloc[0]} twice, with different decisions or keys. "
            "Score each line once, with a model that is not random."
        )
    total = lines["lines"].iloc[0]
    if len(lines) < total:
        first = np.setdiff1d(np.arange(len(lines) + 1), lines["line"])[0]
        raise InputError(
            f"{name} lacks {total - len(lines):,} of its {total:,} lines, first {PREFIX}line "
            f"{first}. Lines that a model cannot score are seldom typical, so score them all."
        )
    counts = (
        lines["version"].value_counts().reindex([REAL, MOVED, GROUP_ONLY, PARTLY], fill_value=0)
    )
    n_rows, n_groups = lines["row"].nunique(), lines["from"].nunique()
    expected = [n_rows, *[n_rows * (n_groups - 1)] * 2]
    named = (lines[["from", "to"]] != "").all(axis=None) and set(lines["to"]) == set(lines["from"])
    if list(counts[:3]) != expected or counts.sum() != total or not named:
        raise InputError(f"The {PREFIX} columns of {name} were changed. Keep them as they were.")
