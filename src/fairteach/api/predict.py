"""`fairteach predict`: a stored model on a table or on images."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fairteach.data.columns import OTHER, meaning
from fairteach.data.groups import joint_names
from fairteach.data.images import USUAL_TABLES, ImageSet, holds_images
from fairteach.data.output import moved_aside, require_table_name, whole_file, write_table
from fairteach.data.selection import groups_of
from fairteach.data.settings import Dialect
from fairteach.data.typer import RawTable
from fairteach.embeddings.embedder import Embedder, embedded
from fairteach.errors import InputError
from fairteach.fit.stored import ARRAYS, DOCUMENT, Stored
from fairteach.pipeline.students import PipelineStudent


class Scored(NamedTuple):
    raw: RawTable
    score: np.ndarray
    probability: np.ndarray | None
    notes: list[str]


def predict_file(
    model: Path, path: Path, dialect: Dialect, out: Path, embed: str | None, method: str | None
) -> list[str]:
    """Writes the input's cells with the model's columns, and gives notes for the user."""
    require_table_name(out)
    raw, score, probability, said = _scored(model, path, dialect, embed, method)
    ours, given = {"prediction": (score > 0.5).astype(int), "score": score}, raw.original()
    if probability is not None:
        ours["probability"] = probability
    renamed = moved_aside(given.column_names, ours)
    table = given.rename_columns(renamed)
    for name, values in ours.items():
        table = table.append_column(name, pa.array(values))
    notes = raw.messages()
    own_tables = [path / name for name in USUAL_TABLES]
    with whole_file(out, path, model / DOCUMENT, model / ARRAYS, *own_tables) as unfinished:
        notes += write_table(table, unfinished, out, path, renamed=renamed)
    notes += [f"The input's `{old}` is now `{new}`." for old, new in renamed.items()]
    wrote = f"Wrote {out}: {len(table):,} rows, {ours['prediction'].sum():,} predicted 1."
    return [*notes, *said, wrote]


def _scored(
    model: Path, path: Path, dialect: Dialect, embed: str | None, method: str | None
) -> Scored:
    student = PipelineStudent.read(model) if model.suffix == ".safetensors" else None
    if student and student.is_network:
        images = _images(path, dialect)
        return Scored(images.table, student.on_images(images), None, [])
    if method and not student:
        raise InputError("--method chooses among the students in a file of the pipeline.")
    stored = student.on_table(method) if student else Stored.read(model)
    if stored.embedder:
        images = _images(path, dialect)
        embedder = Embedder.again(**stored.embedder, moved_to=embed)
        raw, features = images.table, embedded(images, embedder)
        score, notes = stored.model.scores(features, None), list[str]()
    else:
        if embed or (holds_images(path) and path.exists()):
            raise InputError(f"{model} learnt from a table, and takes no images.")
        raw, score, notes = _on_table(stored, path, dialect)
    if stored.label:
        notes.append(
            f"The prediction 1 stands for `{stored.label}`. The model was taught with "
            f"{stored.model.favourable} as the favourable outcome."
        )
    return Scored(raw, score, stored.model.probability(score), notes)


def _images(path: Path, dialect: Dialect) -> ImageSet:
    if path.exists() and not holds_images(path):
        raise InputError(f"The model takes an image, or a folder or zip file, and not {path.name}.")
    return ImageSet.of(path, dialect)


def _on_table(
    stored: Stored, path: Path, dialect: Dialect
) -> tuple[RawTable, np.ndarray, list[str]]:
    model = stored.model
    raw = stored.reading.read(path, dialect, needed=list(model.columns.used))
    features = pd.DataFrame({name: raw.column(name) for name in model.columns.used})
    score = model.scores(features, _groups(raw, stored) if model.encoder.sees_group else None)
    rare = (model.columns.apply(features).select_dtypes("str") == OTHER).sum()
    notes = [f"`{name}`: {n:,} rows have a rare or new category." for name, n in rare.items() if n]
    return raw, score, notes + [f"Warning: {warning}" for warning in model.out_of_range(features)]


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
