"""Train the paper's teacher on a table, and keep its last student."""

from pathlib import Path

from fairteach.baselines.registry import METHODS
from fairteach.data.table import Table
from fairteach.fit.settings import Goal
from fairteach.gft.policy.teacher import LinearTeacher
from fairteach.gft.settings import TeacherSettings
from fairteach.gft.stored import read_encoded_versions, write_students
from fairteach.training.checkpoints import Checkpointer


def main(
    train: Path,
    validation: Path,
    counterfactuals: Path,
    gft: TeacherSettings,
    goal: Goal,
    sees_group: bool,
    method: str,
    seed: int,
    checkpointer: Checkpointer,
    model: Path,
) -> None:
    """Frozen features of images are such a table, for a teacher that is not calibrated."""
    known, encoder = read_encoded_versions(
        [train, validation], counterfactuals, sees_group=sees_group
    )
    settings = gft.as_published() if METHODS[method].as_published else gft
    teacher = LinearTeacher(known, len(Table.read(validation)), settings, goal, seed)
    teacher.learn(checkpointer)
    write_students(model, {method: teacher.student}, encoder, teacher.state())
