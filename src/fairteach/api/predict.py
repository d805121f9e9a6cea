"""`fairteach.load` and `fairteach predict`: a stored model, and its predictions as a file."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path

import pyarrow as pa

from fairteach.data.image_table import USUAL_TABLES
from fairteach.data.output import (
    rename_clashing_columns,
    require_table_name,
    whole_file,
    write_table,
)
from fairteach.data.settings import Dialect
from fairteach.errors import InputError
from fairteach.fit.model import Model, Scored
from fairteach.fit.stored import MODEL_FILES, read_model
from fairteach.metrics.labels import BINARY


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
        With `predict`, `predict_proba` and `decision_function`.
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
    model: Path, path: Path, dialect: Dialect, out: Path, embed: str | None, method: str | None
) -> list[str]:
    """Write the input's cells with the model's columns, and give notes for the user."""
    require_table_name(out)
    scored = _scorer(model, embed, method)(path, dialect)
    prediction = BINARY.decide_scores(scored.score)
    added = {"prediction": prediction, "score": scored.score}
    if scored.probability is not None:
        added["probability"] = scored.probability
    table = scored.table.original()
    renamed = rename_clashing_columns(table.column_names, added)
    table = table.rename_columns([renamed.get(name, name) for name in table.column_names])
    for name, values in added.items():
        table = table.append_column(name, pa.array(values))

    notes = scored.table.messages()
    model_files = [model / name for name in MODEL_FILES]
    label_tables = [path / name for name in USUAL_TABLES]
    with whole_file(out, path, *model_files, *label_tables) as unfinished:
        notes += write_table(table, unfinished, out, path, renamed=renamed)
    notes += [f"The input's `{old}` is now `{new}`." for old, new in renamed.items()]
    done = f"Wrote {out}: {len(table):,} rows, {prediction.sum():,} predicted 1."
    return [*notes, *scored.notes, done]


def _scorer(
    model: Path, embed: str | None, method: str | None
) -> Callable[[Path, Dialect], Scored]:
    """Open a model, or else one of the paper's networks, which read pixels."""
    if model.suffix == ".safetensors":
        from fairteach.pipeline.students import PipelineStudent

        student = PipelineStudent.read(model)
        if student.is_network:
            return student.score_images
    return load(model, embed=embed, method=method).score_rows
