"""Figure 3 at one level of bias: pre-train a student, then teach it from those weights."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.baselines.fixed_mixes import biased
from fairteach.baselines.teachers import taught_by
from fairteach.gft.settings import DebiasSettings, NetworkSettings
from fairteach.gft.students import NetworkStudent, new_network, read_image_versions, read_images
from fairteach.gft.training import by_mix, predict, train_epochs, train_in_stages
from fairteach.metrics.classification import Criterion, confusion, error_rate, gap
from fairteach.training.device import Hardware


def main(
    train: list[Path],
    test: list[Path],
    gft: Path,
    gft_tuned: Path,
    level: float,
    debias: DebiasSettings,
    student: NetworkSettings,
    criterion: Criterion,
    mirror: bool,
    hardware: Hardware,
    seed: int,
    shares: Path,
    progress: Path,
) -> None:
    """Test images are only looked at. No model leaves this step."""
    compute = hardware.choose()
    versions, (rows, images) = (
        read_image_versions(train, compute, mirror=mirror),
        read_images(test, compute),
    )
    mix, sizes = biased(versions.cell_sizes, level), versions.cell_sizes
    cells = pd.MultiIndex.from_product(
        [[level], rows.groups, [0, 1]], names=["level", "group", "label"]
    )
    share = (mix.sum(2) * sizes).ravel() / sizes.sum()
    pd.DataFrame({"share": share}, cells).reset_index().to_parquet(shares)

    network = new_network(student.network, versions.real, seed)
    learner = NetworkStudent(network, replace(student, epochs=debias.pretraining_epochs), compute)
    train_epochs(learner, by_mix(learner, versions, mix), np.arange(len(versions)), seed)

    settings = replace(student, epochs=debias.checks, learning_rate=debias.learning_rate)
    lines = []
    for method, teacher in {"gft": gft, "gft_tuned": gft_tuned}.items():
        learner = NetworkStudent(copy.deepcopy(network), settings, replace(compute, compile=False))
        steps = taught_by(method, [teacher], learner, versions, criterion)
        for epochs in train_in_stages(learner, steps, len(versions), debias.teaching_epochs, seed):
            flagged = predict(learner.network, images, compute)[:, 0] > 0
            counts = confusion(rows.label, flagged, rows.group, rows.n_groups)
            lines.append((level, method, epochs, error_rate(counts), gap(counts, criterion)))
    columns = ["level", "method", "epochs", "error", "gap"]
    pd.DataFrame(lines, columns=columns).astype({"gap": float}).to_parquet(progress)
