"""Train the guide: a reweighed classifier of label and group, on real images."""

from pathlib import Path

import numpy as np

from fairteach.baselines.fixed_mixes import reweighing
from fairteach.gft.settings import NetworkSettings
from fairteach.gft.students import NetworkStudent, new_network, read_image_versions, write_network
from fairteach.gft.training import as_judge, train_epochs
from fairteach.training.checkpoints import Checkpointer
from fairteach.training.device import Hardware

SEED = 1002  # not that of a student


def main(
    train: list[Path],
    judge: NetworkSettings,
    mirror: bool,
    hardware: Hardware,
    checkpointer: Checkpointer,
    model: Path,
) -> None:
    """The guide learns from even rows only, so that its features of odd rows are not overfitted."""
    compute = hardware.choose()
    versions = read_image_versions(train, compute, mirror=mirror)
    network = new_network(judge.network, versions.real, SEED, outputs=1 + versions.n_groups)
    student = NetworkStudent(network, judge, compute)
    steps = as_judge(student, versions, reweighing(versions.cell_sizes).sum(2))
    train_epochs(student, steps, np.arange(0, len(versions), 2), SEED, checkpointer)
    write_network(model, student, judge.network, versions.real.side)
