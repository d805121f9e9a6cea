"""Write and read the files of predictions on held-out rows.

A run is one classifier's predictions for all those rows. A file holds any number of runs.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from fairteach.baselines.registry import PLAIN
from fairteach.data.table import Table
from fairteach.metrics.classification import Criterion, Objective
from fairteach.pipeline.evaluation.frontier import score_runs

COLUMNS = ["method", "seed", "row", "label", "group", "prediction", "score"]
"""The columns that every file has."""
FLIPS = ["flipped", "column_only"]
"""The further columns of a method that took the flip test."""
Runs = list[dict[str, Any]]
"""Each has a `method`, its `prediction` and `score` for each row, and any facts about it."""


def write_runs(path: Path, rows: Table, seed: int, runs: Runs) -> None:
    """Write the runs of one seed, with a line for each run and row. There may be none."""
    truth = pd.DataFrame(
        {"row": rows.features.index, "label": rows.label, "group": rows.group_names}
    )
    frames = [truth.assign(seed=seed, **run) for run in runs]
    frame = pd.concat(frames) if frames else pd.DataFrame(columns=COLUMNS)
    frame = frame.astype({"prediction": np.int64, "score": float})
    frame[[*COLUMNS, *frame.columns.drop(COLUMNS)]].to_parquet(path, index=False)


def read_runs(paths: list[Path], criterion: Criterion, objective: Objective) -> pd.DataFrame:
    """Give the error and the gap of every run in the files, which are read one at a time."""
    scored = []
    for path in paths:
        predictions = pd.read_parquet(path, read_dictionary=["method", "student", "group"])
        if len(predictions):
            scored.append(score_runs(predictions, criterion, objective))
    return pd.concat(scored, ignore_index=True)


def read_logits(path: Path) -> Table:
    """Read the rows of a file of predictions, with Base1's logit as their one feature."""
    predictions = pd.read_parquet(path)
    rows = predictions[predictions["method"] == PLAIN].set_index("row")
    features = logit(rows[["score"]].clip(1e-15, 1 - 1e-15))
    return Table.of(features, rows["label"], rows["group"])
