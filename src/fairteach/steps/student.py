"""Teach a new network by one method."""

from pathlib import Path

import numpy as np

from fairteach.metrics.classification import Criterion
from fairteach.rounds import Rounds
from fairteach.steps._images import Hardware, read_image_lesson, write_network
from fairteach.steps._teachers import taught_by
from fairteach.teaching.courses import run_course
from fairteach.teaching.image_students import new_network
from fairteach.teaching.settings import NetworkSettings
from fairteach.teaching.student import Student


def main(
    train: list[Path],
    teacher: list[Path],
    method: str,
    student: NetworkSettings,
    criterion: Criterion,
    mirror: bool,
    hardware: Hardware,
    seed: int,
    rounds: Rounds,
    model: Path,
) -> None:
    compute = hardware.choose()
    lesson = read_image_lesson(train, compute, mirror=mirror)
    learner = Student(new_network(student.network, lesson.real, seed), student, compute)
    steps = taught_by(method, teacher, learner, lesson, criterion)
    run_course(learner, steps, np.arange(len(lesson)), seed, rounds)
    write_network(model, learner, student.network, lesson.real.side, method=method)
