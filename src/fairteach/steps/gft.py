"""Train the paper's teacher, and keep its last student."""

from pathlib import Path

import numpy as np

from fairteach.data.table import Table
from fairteach.metrics.classification import Criterion
from fairteach.rounds import Rounds
from fairteach.steps._students import read_lesson, write_students
from fairteach.teaching.settings import TeacherSettings
from fairteach.teaching.teacher import LinearTeacher


def main(
    train: Path,
    validation: Path,
    counterfactuals: Path,
    gft: TeacherSettings,
    criterion: Criterion,
    sees_group: bool,
    seed: int,
    rounds: Rounds,
    model: Path,
) -> None:
    lesson, design = read_lesson([train, validation], counterfactuals, sees_group=sees_group)
    held_out = np.arange(len(lesson)) >= len(Table.read(train))
    teacher = LinearTeacher(lesson.take(~held_out), lesson.take(held_out), gft, criterion, seed)
    teacher.learn(rounds)
    write_students(model, {"gft": teacher.student}, design, teacher.state())
