"""Fit the students of Base1 to Base4 and of reweighing."""

from pathlib import Path

from fairteach.baselines.fixed_mixes import FIXED_MIXES
from fairteach.methods import TABLE_MIXES
from fairteach.steps._students import read_lesson, write_students
from fairteach.teaching.logistic import MixedLogistic


def main(train: Path, validation: Path, counterfactuals: Path, l2: float, model: Path) -> None:
    lesson, design = read_lesson(train, validation, counterfactuals)
    logistic = MixedLogistic(lesson, l2)
    students = {name: logistic.fit(FIXED_MIXES[name](lesson.cell_sizes)) for name in TABLE_MIXES}
    write_students(model, students, design, {})
