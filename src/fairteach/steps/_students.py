"""What the steps that teach students, or predict with them, share."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairteach.data.design import Design
from fairteach.data.table import Table
from fairteach.rounds import Arrays
from fairteach.storage import read_model, write_model
from fairteach.teaching.lesson import Lesson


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


def read_lesson(
    known: list[Path], counterfactuals: Path, *, sees_group: bool = True
) -> tuple[Lesson, Design]:
    rows = Table.read(*known)
    design = Design.fit(rows, sees_group=sees_group)
    return Lesson.build(rows, read_versions(counterfactuals, rows), design), design


def write_students(
    path: Path, students: Arrays, design: Design, extras: Arrays, **details: Any
) -> None:
    """`students` are logistic, by method. `extras` tell how they were taught."""
    named = {f"students/{method}": weights for method, weights in students.items()}
    write_model(path, named | extras, design=asdict(design), methods=list(students), **details)


def read_students(path: Path) -> tuple[Arrays, Design]:
    arrays, details = read_model(path)
    students = {method: arrays[f"students/{method}"] for method in details["methods"]}
    return students, Design(**details["design"])
