"""The files of predictions on held-out rows."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from fairteach.data.table import Table
from fairteach.evaluation.frontier import score_runs
from fairteach.metrics.classification import Criterion, Objective

COLUMNS = ["method", "seed", "row", "label", "group", "prediction", "score"]
Runs = list[dict[str, Any]]
"""Each has a `method`, its `prediction` and `score` for each row, and any facts about it."""


def write_runs(path: Path, rows: Table, seed: int, runs: Runs) -> None:
    truth = pd.DataFrame(
        {"row": rows.features.index, "label": rows.label, "group": rows.group_names}
    )
    frames = [truth.assign(seed=seed, **run) for run in runs]
    frame = pd.concat(frames) if frames else pd.DataFrame(columns=COLUMNS)
    frame = frame.astype({"prediction": np.int64, "score": float})
    frame[[*COLUMNS, *frame.columns.drop(COLUMNS)]].to_parquet(path, index=False)


def read_runs(paths: list[Path], criterion: Criterion, objective: Objective) -> pd.DataFrame:
    """The error and gap of every run in the files, which are read one at a time."""
    files = (
        pd.read_parquet(path, read_dictionary=["method", "student", "group"]) for path in paths
    )
    scored = [score_runs(rows, criterion, objective) for rows in files if len(rows)]
    return pd.concat(scored, ignore_index=True)


def read_logits(path: Path) -> Table:
    """The rows of a file of predictions, with Base1's logit as their one feature."""
    rows = pd.read_parquet(path).query("method == 'real'").set_index("row")
    features = logit(rows[["score"]].clip(1e-15, 1 - 1e-15))
    return Table.of(features, rows["label"], rows["group"])
