"""Train a reweighed classifier of label and group on real images: the judge, or the guide."""

from pathlib import Path

import numpy as np

from fairteach.baselines.fixed_mixes import reweighing
from fairteach.rounds import Rounds
from fairteach.steps._images import Hardware, read_image_lesson, write_network
from fairteach.teaching.courses import as_judge, run_course
from fairteach.teaching.image_students import new_network
from fairteach.teaching.settings import NetworkSettings
from fairteach.teaching.student import Student


def main(
    train: list[Path],
    judge: NetworkSettings,
    role: str,
    mirror: bool,
    hardware: Hardware,
    rounds: Rounds,
    model: Path,
) -> None:
    """The guide learns from even rows only, so that its features of odd rows are not overfitted."""
    compute = hardware.choose()
    lesson = read_image_lesson(train, compute, mirror=mirror)
    seed, stride = {"judge": (1001, 1), "guide": (1002, 2)}[role]
    network = new_network(judge.network, lesson.real, seed, outputs=1 + lesson.n_groups)
    student = Student(network, judge, compute)
    steps = as_judge(student, lesson, reweighing(lesson.cell_sizes).sum(2))
    run_course(student, steps, np.arange(0, len(lesson), stride), seed, rounds)
    write_network(model, student, judge.network, lesson.real.side)
