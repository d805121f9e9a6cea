"""Fit the students of Base1 to Base4."""

from pathlib import Path

from fairteach.baselines.fixed_mixes import FIXED_MIXES
from fairteach.baselines.registry import TABLE_MIXES
from fairteach.pipeline.steps._students import read_encoded_versions, write_students
from fairteach.teaching.students.logistic import MixedLogistic


def main(known: Path, counterfactuals: Path, l2: float, sees_group: bool, model: Path) -> None:
    versions, encoder = read_encoded_versions([known], counterfactuals, sees_group=sees_group)
    logistic = MixedLogistic(versions, l2)
    students = {name: logistic.fit(FIXED_MIXES[name](versions.cell_sizes)) for name in TABLE_MIXES}
    write_students(model, students, encoder, {})
