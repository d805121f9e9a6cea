"""The files of a table's versions, and of its logistic students."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairteach.data.columns import FeatureEncoder
from fairteach.data.storage import Arrays, read_model, write_model
from fairteach.data.table import Table
from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent, Versions
from fairteach.gft.mix.search import SearchResult
from fairteach.metrics.classification import gap

log = logging.getLogger(__name__)


def write_versions(path: Path, versions: list[pd.DataFrame], rows: Table) -> None:
    """Only the counterfactuals are stored, as a table whose group is the one moved into."""
    moved = [(group, rows.group != group) for group in range(len(versions))]
    Table(
        pd.concat([versions[group][mask] for group, mask in moved]),
        np.concatenate([rows.label[mask] for _, mask in moved]),
        np.concatenate([np.full(mask.sum(), group) for group, mask in moved]),
        rows.groups,
    ).write(path)


def read_versions(path: Path, rows: Table) -> list[pd.DataFrame]:
    moved = Table.read(path)
    return [
        pd.concat([rows.features[rows.group == group], moved.features[moved.group == group]]).loc[
            rows.features.index
        ]
        for group in range(len(rows.groups))
    ]


def read_encoded_versions(
    known: list[Path], counterfactuals: Path | None, *, sees_group: bool = True
) -> tuple[Versions, FeatureEncoder]:
    """With no `counterfactuals`, a row's versions differ in their group alone."""
    rows = Table.read(*known)
    encoder = FeatureEncoder.fit(rows, sees_group=sees_group)
    unchanged = [rows.features] * rows.n_groups
    frames = read_versions(counterfactuals, rows) if counterfactuals else unchanged
    return Versions.build(rows, frames, encoder), encoder


def write_students(
    path: Path, students: Arrays, encoder: FeatureEncoder, extras: Arrays, **details: Any
) -> None:
    """`students` are logistic, by method. `extras` tell how they were taught."""
    named = {f"students/{method}": weights for method, weights in students.items()}
    write_model(path, named | extras, design=asdict(encoder), methods=list(students), **details)


def write_mix(
    path: Path,
    method: str,
    found: SearchResult[LogisticStudent],
    goal: Goal,
    encoder: FeatureEncoder,
) -> None:
    """The file and the log tell whether the search met its tolerance."""
    if not (met := found.meets(goal)):
        reached = gap(found.counts, goal.criterion)
        log.warning("max_gap %g is not met: the best mix has a gap of %.3f", goal.max_gap, reached)
    write_students(path, {method: found.student.parameters}, encoder, {"mix": found.mix}, met=met)


def read_students(path: Path) -> tuple[Arrays, FeatureEncoder]:
    arrays, details = read_model(path)
    students = {method: arrays[f"students/{method}"] for method in details["methods"]}
    return students, FeatureEncoder(**details["design"])
