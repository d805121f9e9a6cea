"""Fit an estimator under `methods:`, and predict with it. Storing it would take pickle."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairteach.baselines import plugins
from fairteach.baselines.plugins import MethodRows
from fairteach.baselines.settings import MethodSettings, Point
from fairteach.data.columns import FeatureEncoder
from fairteach.data.table import Table
from fairteach.fit.settings import make_classifier, parse_student
from fairteach.gft.mix.refitting import named_student
from fairteach.gft.stored import read_versions
from fairteach.metrics.classification import Criterion, Objective
from fairteach.pipeline.evaluation.predictions import Runs, flip_shares, read_logits, write_runs
from fairteach.pipeline.runtime import receipts
from fairteach.pipeline.runtime.versioning import require_dvc_can_see


def main(
    known: Path,
    test: Path,
    spec: MethodSettings,
    students: list[str],
    points: list[Point],
    criterion: Criterion,
    objective: Objective,
    purpose: str,
    l2: float,
    seed: int,
    on_scores: bool,
    home: str,
    predictions: Path,
    examined: Path | None = None,
) -> None:
    """A class that takes no `estimator` is its own student, and counts as `spec.student`.

    With `on_scores`, the two files hold predictions, and Base1's logit is the one feature.
    """
    sys.path.append(home)
    receipts.watch_sources(Path(home))
    kind, read = plugins.load_class(spec), read_logits if on_scores else Table.read
    tables = read(known), read(test)
    points = [point for point in points if set(point.aids) <= set(vars(kind).get("aids", ()))]
    changes = [
        dict.fromkeys(point.aids, True)
        | ({spec.tolerance: point.tolerance} if spec.tolerance else {})
        for point in points
    ]
    runs: Runs = []
    for student in students:
        base, sees_group = parse_student(student)
        if not plugins.takes(kind, "estimator") and base != spec.student and purpose == "frontier":
            continue
        encoder = FeatureEncoder.fit(tables[0], sees_group=sees_group)
        rows, new = (
            MethodRows(
                t.features.to_numpy() if on_scores else encoder.matrix(t.features, t.group), t
            )
            for t in tables
        )
        offered = {
            "estimator": make_classifier(base, l2, seed),
            "our_student": named_student(base, l2, seed),
            "fairness": criterion,
            "balanced": objective == "balanced_error",
            "random_state": seed,
        }
        flips = {}
        if purpose == "methods":
            model = plugins.fit(kind, spec.parameters | changes[0], offered, rows)
            found = [plugins.predict(model, new, seed, sees_group)]
            flips = _flips(model, encoder, new.table, examined, seed) if examined else {}
        else:
            given = offered, rows, new
            found = plugins.run_each(kind, spec.parameters, changes, *given, sees_group=sees_group)
        runs += [
            {
                "method": point.name,
                "student": student,
                "tolerance": point.tolerance,
                **one._asdict(),
                **flips,
            }
            for point, one in zip(points, found, strict=True)
        ]
    for source in receipts.SOURCES:
        require_dvc_can_see(Path(home, source), Path(home), "src", "data")
    write_runs(predictions, tables[1], seed, runs)


def _flips(model: Any, encoder: FeatureEncoder, rows: Table, examined: Path, seed: int) -> dict:
    def decide(features: pd.DataFrame, group: np.ndarray) -> np.ndarray:
        return plugins.decide(model, encoder.matrix(features, group), group, seed)

    return flip_shares(decide, rows, read_versions(examined, rows))
