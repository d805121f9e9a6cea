"""The files of a table's versions, and of its logistic students. Nothing here needs torch."""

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
from fairteach.metrics.criteria import gap

log = logging.getLogger(__name__)


def write_versions(path: Path, versions: list[pd.DataFrame], rows: Table) -> None:
    """Store the counterfactuals among `versions`, as a table whose group is the one moved into."""
    features = []
    labels = []
    new_groups = []
    for group, version in enumerate(versions):
        moved = rows.group != group
        features.append(version[moved])
        labels.append(rows.label[moved])
        new_groups.append(np.full(moved.sum(), group))
    counterfactuals = Table(
        pd.concat(features), np.concatenate(labels), np.concatenate(new_groups), rows.groups
    )
    counterfactuals.write(path)


def read_versions(path: Path, rows: Table) -> list[pd.DataFrame]:
    """Read stored counterfactuals, and return `rows` as they would be in each group."""
    counterfactuals = Table.read(path)
    versions = []
    for group in range(len(rows.groups)):
        real = rows.features[rows.group == group]
        moved = counterfactuals.features[counterfactuals.group == group]
        versions.append(pd.concat([real, moved]).loc[rows.features.index])
    return versions


def read_encoded_versions(
    known: list[Path], counterfactuals: Path | None, *, sees_group: bool = True
) -> tuple[Versions, FeatureEncoder]:
    """Read the tables `known` and their counterfactuals, and encode them for a student.

    With no `counterfactuals`, a row's versions differ in their group alone.
    """
    rows = Table.read(*known)
    encoder = FeatureEncoder.fit(rows, sees_group=sees_group)
    if counterfactuals:
        frames = read_versions(counterfactuals, rows)
    else:
        frames = [rows.features] * rows.n_groups
    return Versions.build(rows, frames, encoder), encoder


def write_students(
    path: Path, students: Arrays, encoder: FeatureEncoder, extras: Arrays, **details: Any
) -> None:
    """Store logistic students, by method, with the encoder of their features.

    `extras` are arrays that tell how they were taught, and `details` go into the file's JSON.
    """
    named = {f"students/{method}": weights for method, weights in students.items()}
    write_model(path, named | extras, design=asdict(encoder), methods=list(students), **details)


def write_mix(
    path: Path,
    method: str,
    result: SearchResult[LogisticStudent],
    goal: Goal,
    encoder: FeatureEncoder,
) -> None:
    """Store a search's student and mix. The file and the log tell whether it met the tolerance."""
    met = result.meets(goal)
    if not met:
        reached = gap(result.counts, goal.criterion)
        log.warning("max_gap %g is not met: the best mix has a gap of %.3f", goal.max_gap, reached)
    students = {method: result.student.parameters}
    write_students(path, students, encoder, {"mix": result.mix}, met=met)


def read_students(path: Path) -> tuple[Arrays, FeatureEncoder]:
    """Read the logistic students' parameters, by method, and the encoder of their features."""
    arrays, details = read_model(path)
    students = {method: arrays[f"students/{method}"] for method in details["methods"]}
    return students, FeatureEncoder(**details["design"])
