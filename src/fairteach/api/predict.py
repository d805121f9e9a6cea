"""`fairteach.load`, `predict` and `export`: a stored model, its predictions, and its rule."""

from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fairteach.data.image_table import USUAL_TABLES
from fairteach.data.images import ARRAY_SUFFIXES
from fairteach.data.output import (
    rename_clashing_columns,
    require_table_name,
    whole_file,
    write_csv,
    write_table,
)
from fairteach.data.settings import Dialect
from fairteach.data.spelling import require_text
from fairteach.data.vectors import TABLE_SUFFIXES
from fairteach.errors import InputError
from fairteach.fit import monitoring, reasons
from fairteach.fit.model import Model, Scored
from fairteach.fit.sql import to_sql
from fairteach.fit.stored import MODEL_FILES, read_model
from fairteach.metrics.kinds import LabelKind
from fairteach.metrics.labels import BINARY, TwoClasses
from fairteach.report.text import amount

DEFAULT_TABLE = "data"


def load(
    folder: str | PathLike[str],
    *,
    embed: str | PathLike[str] | None = None,
    method: str | None = None,
) -> Model:
    """Open a stored model, of this release or any earlier one. No code is run from the files.

    Parameters
    ----------
    folder : path
        What `fairteach teach`, `TeachResult.save` or `GFTClassifier.save` wrote. Or a file in the
        pipeline's results that holds students of a table.
    embed : str or path, optional
        Where the model's embedder is now, if it has moved. Its weights must be the same.
    method : str, optional
        Which student, if a file of the pipeline holds several.

    Returns
    -------
    Model
        With `predict`, `predict_proba`, `decision_function`, `explain` and `rule`.
    """
    if not isinstance(folder, str | PathLike):
        raise InputError(
            f"load takes the path of a model's folder, and not a {type(folder).__name__}. What "
            "teach returns has its model as `.model`."
        )
    path = Path(folder)
    if path.name in MODEL_FILES:
        path = path.parent
    if path.suffix == ".safetensors":
        from fairteach.pipeline.students import PipelineStudent

        model = PipelineStudent.read(path).on_table(method)
    elif method:
        raise InputError("--method chooses among the students in a file of the pipeline.")
    else:
        model = read_model(path)
    if embed is None:
        return model
    if not model.inputs.embedded:
        raise InputError(f"{path} learnt from a table, and takes no images and no --embed.")
    moved = {name: each.moved_to(fspath(embed)) for name, each in model.inputs.embedded.items()}
    return replace(model, inputs=replace(model.inputs, embedded=moved))


def predict_file(
    folder: Path,
    path: Path,
    dialect: Dialect,
    out: Path,
    *,
    embed: str | None = None,
    method: str | None = None,
    n_reasons: int | None = None,
    verbose: bool = False,
) -> list[str]:
    """Write the input's cells with the model's columns, and give the lines for the terminal.

    The answer comes first, and then what needs action. `verbose` adds how each column was read.
    """
    require_table_name(out)
    model, scored = _score(folder, path, dialect, embed, method, explained=bool(n_reasons))
    added = _predicted_columns(model.kind if model else BINARY, scored)
    notes = list(scored.notes)
    if model and scored.matrix is not None:
        shift = monitoring.shift(model, scored.matrix, scored.score)
        notes = [*shift, *monitoring.seen_before(model, scored.matrix), *notes]
        if n_reasons:
            parts = reasons.explain(model, scored.matrix)
            added |= reasons.largest(parts, n_reasons, sees_group=model.encoder.sees_group)
    table = scored.table.original()
    renamed = rename_clashing_columns(table.column_names, added)
    table = table.rename_columns([renamed.get(name, name) for name in table.column_names])
    for name, values in added.items():
        table = table.append_column(name, pa.array(values))

    notes += scored.table.messages(without=() if verbose else ["missing"])
    label_tables = [path / name for name in USUAL_TABLES]
    if path.suffix.lower() in ARRAY_SUFFIXES:
        label_tables = [path.with_suffix(suffix) for suffix in TABLE_SUFFIXES]
    with whole_file(out, path, *_files_of(folder), *label_tables) as unfinished:
        notes += write_table(table, unfinished, out, path, renamed=renamed)
    notes += [f"The input's `{old}` is now `{new}`." for old, new in renamed.items()]
    return [*_answer(out, added["prediction"], model), *notes]


def export_file(
    folder: Path, out: Path, *, table: str | None = None, method: str | None = None
) -> list[str]:
    """Write a model's rule as SQL or as a scorecard, and give the lines for the terminal."""
    ending = out.suffix.lower()
    if ending not in (".sql", ".csv"):
        raise InputError(f"--out must end in .sql or .csv, and is {out.name}.")
    if table is not None:
        require_text(table)
        if ending != ".sql" or not table:
            raise InputError("--table takes the name of the table that a .sql file reads.")
    model = load(folder, method=method)
    with whole_file(out, *_files_of(folder)) as unfinished:
        if ending == ".csv":
            write_csv(model.rule, unfinished, exact=True)
            lines = [
                f"Wrote {out}: a scorecard of {len(model.columns.used):,} column(s).",
                "Add up a row's points. Above its cut-off, the prediction is 1.",
            ]
        else:
            table = table or DEFAULT_TABLE
            unfinished.write_text(to_sql(model, table), encoding="utf-8", newline="")
            lines = [
                f"Wrote {out}: one SELECT for SQLite, on the table `{table}`.",
                "Its `prediction` is NULL where SQL cannot read a cell, such as 3 Jan 2024.",
            ]
    return [*lines, *_meaning_of_1(model)]


def _score(
    folder: Path,
    path: Path,
    dialect: Dialect,
    embed: str | None,
    method: str | None,
    *,
    explained: bool,
) -> tuple[Model | None, Scored]:
    """Score rows with a model, or else with one of the paper's networks, which read pixels."""
    if folder.suffix == ".safetensors" and folder.name not in MODEL_FILES:
        from fairteach.pipeline.students import PipelineStudent

        student = PipelineStudent.read(folder)
        if student.is_network and explained:
            raise InputError(f"{folder} is a network that reads pixels, and gives no --reasons.")
        if student.is_network:
            return None, student.score_images(path, dialect)
    model = load(folder, embed=embed, method=method)
    return model, model.score_rows(path, dialect)


def _predicted_columns(kind: LabelKind, scored: Scored) -> dict[str, np.ndarray]:
    decisions = kind.decide_scores(scored.score)
    if isinstance(kind, TwoClasses):
        probability = {} if scored.probability is None else {"probability": scored.probability}
        return {"prediction": decisions, "score": scored.score, **probability}
    columns = {"prediction": kind.named(decisions)}
    if scored.probability is not None:
        for name, probabilities in zip(kind.classes, scored.probability.T, strict=True):
            columns[f"probability_{name}"] = probabilities
    return columns


def _answer(out: Path, prediction: np.ndarray, model: Model | None) -> list[str]:
    if model and model.task != "binary":
        if model.task == "regression":
            summary = f"with a mean of {amount(prediction.mean())}"
        else:
            shares = pd.Series(prediction).value_counts(normalize=True)
            summary = f"most often `{shares.index[0]}` ({shares.iloc[0]:.1%})"
        return [f"Wrote {out}: {len(prediction):,} predictions of `{model.label}`, {summary}."]
    share = f"{prediction.mean():.1%}"
    if model and model.training:
        share += f", against {model.training.shares[0]:.1%} in training"
    answer = f"Wrote {out}: {len(prediction):,} rows, {prediction.sum():,} predicted 1 ({share})."
    return [answer, *_meaning_of_1(model)]


def _meaning_of_1(model: Model | None) -> list[str]:
    if model is None or not model.label:
        return []
    return [
        f"The prediction 1 stands for `{model.label}`. The model was taught with "
        f"{model.two_classes.favourable} as the favourable outcome."
    ]


def _files_of(folder: Path) -> list[Path]:
    return [folder / name for name in MODEL_FILES]
