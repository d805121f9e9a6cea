"""`fairteach predict`: a stored model on a file."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from fairteach.cli.output import moved_aside, whole_file
from fairteach.cli.table_output import require_table_name, write_table
from fairteach.data.settings import Dialect
from fairteach.data.tabular.columns import OTHER, meaning
from fairteach.data.tabular.groups import joint_names
from fairteach.data.tabular.raw_table import RawTable
from fairteach.data.tabular.selection import groups_of
from fairteach.errors import InputError
from fairteach.estimator.stored import ARRAYS, DOCUMENT, Stored


def predict_file(folder: Path, path: Path, dialect: Dialect, out: Path) -> list[str]:
    """Writes the input's cells with the model's columns, and gives notes for the user."""
    require_table_name(out)
    stored = Stored.read(folder)
    model = stored.model
    raw = stored.reading.read(path, dialect, needed=list(model.columns.used))
    features = pd.DataFrame({name: raw.column(name) for name in model.columns.used})
    score = model.scores(features, _groups(raw, stored) if model.encoder.sees_group else None)

    ours, given = {"prediction": (score > 0.5).astype(int), "score": score}, raw.original()
    if (probability := model.probability(score)) is not None:
        ours["probability"] = probability
    renamed = moved_aside(given.column_names, ours)
    table = given.rename_columns(renamed)
    for name, values in ours.items():
        table = table.append_column(name, pa.array(values))
    notes = raw.messages()
    with whole_file(out, path, folder / DOCUMENT, folder / ARRAYS) as unfinished:
        notes += write_table(table, unfinished, out, path, renamed=renamed)

    rare = (model.columns.apply(features).select_dtypes("str") == OTHER).sum()
    notes += [f"`{name}`: {n:,} rows have a rare or new category." for name, n in rare.items() if n]
    notes += [f"The input's `{old}` is now `{new}`." for old, new in renamed.items()]
    notes += [f"Warning: {warning}" for warning in model.out_of_range(features)]
    if stored.label:
        notes.append(
            f"The prediction 1 stands for `{stored.label}`. The model was taught with "
            f"{model.favourable} as the favourable outcome."
        )
    return [*notes, f"Wrote {out}: {len(table):,} rows, {ours['prediction'].sum():,} predicted 1."]


def _groups(raw: RawTable, stored: Stored) -> pd.Series:
    """A new value in `sex` is refused, although it would make `sex=female` false."""
    for name, known in stored.compared.items():
        seen = set(map(meaning, known))
        if new := [v for v in raw.text(name).dropna().unique() if meaning(v) not in seen]:
            raise InputError(
                f"The group `{new[0]}` in `{name}` was not seen in training. The model knows: "
                f"{', '.join(known[:20])}."
            )
    return joint_names(groups_of(raw, stored.groups, new_rows=True))
