"""Fit the students of Base1 to Base4."""

from pathlib import Path

from fairteach.baselines.fixed_mixes import FIXED_MIXES
from fairteach.methods import TABLE_MIXES
from fairteach.steps._students import read_lesson, write_students
from fairteach.teaching.logistic import MixedLogistic


def main(known: Path, counterfactuals: Path, l2: float, sees_group: bool, model: Path) -> None:
    lesson, design = read_lesson([known], counterfactuals, sees_group=sees_group)
    logistic = MixedLogistic(lesson, l2)
    students = {name: logistic.fit(FIXED_MIXES[name](lesson.cell_sizes)) for name in TABLE_MIXES}
    write_students(model, students, design, {})
