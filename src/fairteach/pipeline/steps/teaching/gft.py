"""Train the paper's teacher, and keep its last student."""

from pathlib import Path

import numpy as np

from fairteach.data.table import Table
from fairteach.metrics.classification import Criterion
from fairteach.teaching.policy.teacher import LinearTeacher
from fairteach.teaching.settings import TeacherSettings
from fairteach.teaching.stored import read_encoded_versions, write_students
from fairteach.training.loops import Checkpointer


def main(
    train: Path,
    validation: Path,
    counterfactuals: Path,
    gft: TeacherSettings,
    criterion: Criterion,
    sees_group: bool,
    method: str,
    seed: int,
    checkpointer: Checkpointer,
    model: Path,
) -> None:
    versions, encoder = read_encoded_versions(
        [train, validation], counterfactuals, sees_group=sees_group
    )
    held_out = np.arange(len(versions)) >= len(Table.read(train))
    teacher = LinearTeacher(versions.take(~held_out), versions.take(held_out), gft, criterion, seed)
    teacher.learn(checkpointer)
    write_students(model, {method: teacher.student}, encoder, teacher.state())
