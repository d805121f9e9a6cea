"""How many of each method's test decisions would change in another group.

The files of predictions on held-out rows.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from fairteach.data.table import Table
from fairteach.metrics.classification import Criterion, Objective
from fairteach.pipeline.evaluation.frontier import score_runs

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


FLIPS = ["flipped", "column_only"]
Decide = Callable[[pd.DataFrame, np.ndarray], np.ndarray]
"""From features and groups to decisions."""


def flip_shares(decide: Decide, rows: Table, versions: list[pd.DataFrame]) -> dict[str, np.ndarray]:
    """For each row, the share of the other groups in which its decision differs.

    Each call has the rows in their own order, so a random method draws the same for each version.
    """
    before, stacked = decide(rows.features, rows.group), pd.concat(versions)
    flipped, column_only = [], []
    for shift in range(1, rows.n_groups):
        to = (rows.group + shift) % rows.n_groups
        flipped.append(decide(stacked.iloc[to * len(rows) + np.arange(len(rows))], to) != before)
        column_only.append(decide(rows.features, to) != before)
    return {"flipped": np.mean(flipped, 0), "column_only": np.mean(column_only, 0)}
