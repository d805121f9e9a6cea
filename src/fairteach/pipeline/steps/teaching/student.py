"""Teach a new network by one method."""

from pathlib import Path

import numpy as np

from fairteach.baselines.teachers import taught_by
from fairteach.gft.settings import NetworkSettings
from fairteach.gft.students import NetworkStudent, new_network, read_image_versions, write_network
from fairteach.gft.training import train_epochs
from fairteach.metrics.classification import Criterion
from fairteach.training.checkpoints import Checkpointer
from fairteach.training.device import Hardware


def main(
    train: list[Path],
    teacher: list[Path],
    method: str,
    student: NetworkSettings,
    criterion: Criterion,
    mirror: bool,
    crop: int | None,
    hardware: Hardware,
    seed: int,
    checkpointer: Checkpointer,
    model: Path,
) -> None:
    compute = hardware.choose()
    versions = read_image_versions(train, compute, mirror=mirror)
    learner = NetworkStudent(new_network(student.network, versions.real, seed), student, compute)
    steps = taught_by(method, teacher, learner, versions, criterion)
    train_epochs(learner, steps, np.arange(len(versions)), seed, checkpointer)
    write_network(model, learner, student.network, versions.real.side, method=method, crop=crop)
