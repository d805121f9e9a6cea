"""Take one split's predictions from a file that was made elsewhere."""

from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from fairteach.data.files import read_file
from fairteach.data.selection import complete, label_of
from fairteach.data.settings import Dialect
from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.fit.settings import FrontierStudent
from fairteach.pipeline.evaluation.predictions import write_runs

RUN, FLAGS = ["student", "tolerance"], ["random", "needs_group"]


def main(
    file: Path,
    test: Path,
    name: str,
    student: str,
    nearest: float | None,
    seed: int,
    predictions: Path,
) -> None:
    """With `nearest`, only one run: of `student` if there is one, at the nearest tolerance."""
    rows = Table.read(test)
    try:
        runs = list(_read(file, student).query("seed == @seed").groupby(RUN, dropna=False))
    except InputError as error:
        raise InputError(f"In {file.name}: {error}") from error
    if not runs:
        raise InputError(f"{file.name} has no row of seed {seed}. Add them, or change `seeds`.")
    if nearest is not None:
        distances = [
            (key[0] != student, np.nan_to_num(abs(key[1] - nearest), nan=np.inf)) for key, _ in runs
        ]
        runs = [runs[distances.index(min(distances))]]
    found = []
    for key, run in runs:
        given = run.set_index("row")
        if given.index.has_duplicates or len(given.index.symmetric_difference(rows.features.index)):
            raise InputError(
                f"For seed {seed}, {file.name} must have each of the {len(rows):,} test rows once, "
                f"and no other. It has {len(given):,} rows. splits/ in the results lists them."
            )
        values = given.loc[rows.features.index, [*FLAGS, "prediction", "score"]].to_dict("list")
        found.append({"method": name, **dict(zip(RUN, key, strict=True)), **values})
    write_runs(predictions, rows, seed, found)


def _read(file: Path, student: str) -> pd.DataFrame:
    raw = read_file(file, Dialect(), max_rows=20_000_000)
    prediction = complete(label_of(raw, "prediction", "prediction")).astype(int)
    students = set(raw.text("student").dropna()) if raw.has("student") else set()
    if unknown := sorted(students - set(get_args(FrontierStudent))):
        raise InputError(f"`{unknown[0]}` is none of: {', '.join(get_args(FrontierStudent))}.")
    return pd.DataFrame(
        {
            **{name: complete(raw.numbers(name)) for name in ("seed", "row")},
            **{flag: label_of(raw, flag, "flag") if raw.has(flag) else None for flag in FLAGS},
            "prediction": prediction,
            "score": complete(raw.numbers("score")) if raw.has("score") else prediction,
            "student": raw.text("student").fillna(student) if raw.has("student") else student,
            "tolerance": raw.numbers("tolerance") if raw.has("tolerance") else np.nan,
        }
    )
