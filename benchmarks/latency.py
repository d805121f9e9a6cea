"""One row through a loaded model, against a scikit-learn `Pipeline` on the same table.

Both get the same frames of one row, in turns, on one thread. Times are CPU milliseconds. It fails
if the model is the slower, or scores a row alone otherwise than in a batch. The full reader takes
the rows that have an odd cell, and here is timed on all.

    python benchmarks/latency.py [FILE LABEL GROUP]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import fairteach
from fairteach.data.settings import Dialect
from fairteach.data.simulate import simulate
from fairteach.data.storage import describe_machine

N_TIMED = 300  # rows


def loaded(X: pd.DataFrame, y: pd.Series, group: str, student: str) -> Any:
    result = fairteach.teach(X.assign(label=y), label="label", group=group, student=student)
    with tempfile.TemporaryDirectory() as folder:
        result.save(Path(folder, "model"))
        return fairteach.load(Path(folder, "model"))


def pipeline(X: pd.DataFrame, y: pd.Series) -> Pipeline:
    numbers = list(X.select_dtypes("number"))
    encoder = make_column_transformer(
        (StandardScaler(), numbers),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            list(X.drop(columns=numbers)),
        ),
    )
    return make_pipeline(encoder, LogisticRegression(max_iter=1000)).fit(X, y)


def milliseconds(predictors: dict[str, Callable], rows: list[pd.DataFrame]) -> pd.DataFrame:
    times: dict[str, list[float]] = {name: [] for name in predictors}
    for row in rows:
        for name, predict in predictors.items():
            start = time.process_time()
            predict(row)
            times[name].append(1000 * (time.process_time() - start))
    return pd.DataFrame(times)[1:]  # the first call warms up


@threadpool_limits.wrap(1)
def main(file: str | None = None, label: str = "hired", group: str = "team") -> bool:
    X = pd.read_csv(file, sep=None, engine="python") if file else simulate(5000, 0)
    labels = X.pop(label)
    y = (labels == labels.max()).astype(int)
    models = {student: loaded(X, y, group, student) for student in ("logistic", "boosted_trees")}
    predictors = {f"fairteach, {name}": model.predict for name, model in models.items()}
    predictors["fairteach, logistic, full reader"] = partial(
        models["logistic"].score_rows, dialect=Dialect()
    )
    predictors["scikit-learn"] = pipeline(X, y).predict
    batch = X.sample(N_TIMED, random_state=0)
    rows = [batch.iloc[[row]] for row in range(N_TIMED)]

    times = milliseconds(predictors, rows)
    print(describe_machine())
    print(f"{X.shape[1]} columns, milliseconds a row:")
    print(times.describe(percentiles=[0.5, 0.99]).T[["mean", "50%", "99%"]].round(2))
    difference = 0.0
    for model in models.values():
        alone = np.concatenate([model.decision_function(row) for row in rows])
        difference = max(difference, np.abs(alone - model.decision_function(batch)).max())
    print(f"Largest difference in log-odds between a row alone and in a batch: {difference:.1e}")
    return times["fairteach, logistic"].mean() <= times["scikit-learn"].mean() and difference < 1e-9


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
