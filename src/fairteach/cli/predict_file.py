"""`fairteach predict`: a stored model on a file."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from fairteach.cli.output import beside, whole_file
from fairteach.data.settings import Dialect
from fairteach.data.tabular.columns import OTHER, Numbers
from fairteach.data.tabular.files import read_file
from fairteach.data.tabular.groups import joint_names
from fairteach.data.tabular.raw_table import plain
from fairteach.data.tabular.selection import groups_of
from fairteach.errors import InputError
from fairteach.estimator.stored import ARRAYS, DOCUMENT, Stored
from fairteach.report.text import write_csv


def predict_file(folder: Path, path: Path, dialect: Dialect, out: Path) -> list[str]:
    """Writes the input's cells with `prediction` and `score`, and gives notes for the user."""
    if (kind := out.suffix.lower()) not in (".csv", ".tsv", ".parquet"):
        raise InputError(f"--out must end in .csv, .tsv or .parquet, and is {out.name}.")
    stored = Stored.read(folder)
    model = stored.model
    raw = read_file(path, dialect if dialect.na is not None else replace(dialect, na=stored.na))
    raw.decimal_comma = stored.decimal_comma
    features = pd.DataFrame(
        {
            name: raw.numbers(name) if isinstance(how, Numbers) else raw.text(name)
            for name, how in model.columns.used.items()
        }
    )
    group = None
    if model.encoder.sees_group:
        for name, known in stored.compared.items():
            for new in {
                v for v in raw.text(name).dropna().unique() if plain(v) not in map(plain, known)
            }:
                raise InputError(
                    f"The group `{new}` in `{name}` was not seen in training. The model knows: "
                    f"{', '.join(known[:20])}."
                )
        group = joint_names(groups_of(raw, stored.groups, new_rows=True))
    score = model.scores(features, group)
    ours = pd.DataFrame({"prediction": (score > 0.5).astype(int), "score": score}, features.index)
    typed = kind == path.suffix.lower() == ".parquet"
    given = pd.read_parquet(path).reset_index(drop=True) if typed else raw.cells
    given = given if len(given) == len(ours) else raw.cells  # it had empty rows
    table = beside(given, ours)
    with whole_file(out, path, folder / DOCUMENT, folder / ARRAYS) as unfinished:
        if kind == ".parquet":
            table.to_parquet(unfinished, index=False)
        else:
            write_csv(table, unfinished, exact=True, separator="\t" if kind == ".tsv" else ",")
    renamed = [
        f"The input's `{old}` is now `{new}`."
        for old, new in zip(given, table, strict=False)
        if old != new
    ]
    remarks = [f"{name}: {' '.join(said.values())}" for name, said in raw.remarks.items() if said]
    rare = (model.columns.apply(features).select_dtypes("str") == OTHER).sum()
    remarks += [f"{name}: {n:,} rows have a rare or new category." for name, n in rare.items() if n]
    counts = f"Wrote {out}: {len(table):,} rows, {ours['prediction'].sum():,} predicted 1."
    return [*raw.notes, *remarks, *renamed, counts]
