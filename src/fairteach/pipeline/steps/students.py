"""The steps that teach networks on images, and apply stored students."""

import copy
import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from torch import nn

from fairteach.baselines.fixed_mixes import biased
from fairteach.baselines.registry import METHODS
from fairteach.data.columns import FeatureEncoder
from fairteach.data.storage import read_details, read_model
from fairteach.data.table import Table
from fairteach.fit.students import logits
from fairteach.flips.result import flip_shares, flipped_share
from fairteach.gft.calibration import (
    CalibrationSettings,
    LastLayer,
    by_policy_again,
    by_search_again,
    calibrate,
)
from fairteach.gft.ensemble import read_student
from fairteach.gft.policy.engines import by_policy
from fairteach.gft.policy.estimators import make_policy
from fairteach.gft.settings import DebiasSettings, NetworkSettings
from fairteach.gft.stored import read_students, read_versions, write_versions
from fairteach.gft.students import (
    NetworkStudent,
    Steps,
    TensorVersions,
    by_mix,
    frozen_rows,
    new_network,
    predict,
    read_image_versions,
    read_images,
    read_network,
    train_epochs,
    train_in_stages,
    write_network,
)
from fairteach.metrics.criteria import Criterion, confusion, error_rate, gap
from fairteach.pipeline.evaluation.scores import Runs, write_runs
from fairteach.training.checkpoints import Checkpointer
from fairteach.training.device import Compute, Hardware
from fairteach.training.tensors import Pixels, load_arrays


@dataclass(frozen=True)
class WholeNetworks:
    """The networks that a teacher of images trains, and the files of their images."""

    train: list[Path]
    validation: list[Path]
    student: NetworkSettings
    mirror: bool
    hardware: Hardware


def freeze_features(
    train_images: list[Path],
    validation_images: list[Path],
    guide: Path,
    head_rows: int,
    hardware: Hardware,
    train: Path,
    validation: Path,
    counterfactuals: Path,
) -> None:
    """Write the guide's frozen features as tables, which the teachers take like any other.

    Of the training images it takes odd rows, which the guide has not seen.
    """
    compute = hardware.choose()
    body = read_network(guide, compute)[0]
    versions_by_part = []
    for files, unseen, path in [
        (train_images, np.s_[1::2], train),
        (validation_images, np.s_[:], validation),
    ]:
        table = Table.read(files[0])
        images = read_image_versions(files, compute)
        candidates = np.arange(len(table))[unseen]
        positions = np.sort(np.random.default_rng(0).permutation(candidates)[:head_rows])
        rows, versions = frozen_rows(body, table, images, positions, compute)
        rows.write(path)
        versions_by_part.append(versions)
    joined = [pd.concat(frames) for frames in zip(*versions_by_part, strict=True)]
    write_versions(counterfactuals, joined, Table.read(train, validation))


def teach_network(
    train: list[Path],
    teacher: list[Path],
    scale: Path,
    method: str,
    student: NetworkSettings,
    criterion: Criterion,
    mirror: bool,
    crop: int | None,
    hardware: Hardware,
    seed: int,
    checkpointer: Checkpointer,
    model: Path,
    validation: list[Path] | None = None,
    calibration: CalibrationSettings | None = None,
) -> None:
    """Teach a new network by one method. With a `calibration`, teach its last layer again."""
    compute = hardware.choose()
    versions = read_image_versions(train, compute, mirror=mirror)
    network = new_network(student.network, versions.real, seed)
    learner = NetworkStudent(network, student, compute)
    steps = _steps_of(method, teacher, learner, versions, criterion)
    train_epochs(learner, steps, np.arange(len(versions)), seed, checkpointer)
    if calibration and validation:
        held_out = read_images(validation, compute)
        last = LastLayer.of(network, versions, held_out, calibration.head_rows, compute)
        if METHODS[method].teacher == "policy":
            reteach = by_policy_again(_read_policy(teacher[0], versions.n_groups), calibration)
        else:
            reteach = by_search_again(calibration, swap=not METHODS[method].real_only)
        calibrate(last, reteach, calibration, seed)
    details = {"method": method, "crop": crop, "scale": json.loads(scale.read_text())}
    write_network(model, learner, student.network, versions.real.side, **details)


def _steps_of(
    method: str,
    teacher: list[Path],
    student: NetworkStudent,
    versions: TensorVersions,
    criterion: Criterion,
) -> Steps:
    """Return the steps that teach by a method. `teacher` has its stored teacher, if it has one."""
    mix = METHODS[method].mix
    if mix:
        return by_mix(student, versions, mix(versions.cell_sizes))
    if METHODS[method].teacher == "search":
        return by_mix(student, versions, read_model(teacher[0])[0]["mix"])
    return by_policy(student, versions, _read_policy(teacher[0], versions.n_groups), criterion)


def _read_policy(path: Path, n_groups: int) -> nn.Sequential:
    arrays, _ = read_model(path)
    policy = make_policy(n_groups, hidden=len(arrays["policy/0.bias"]))
    load_arrays({"policy": policy}, arrays)
    return policy


def debias_network(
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
    """Pre-train a student at one level of bias, then teach it from those weights (Figure 3).

    Test images are only looked at. No model leaves this step.
    """
    compute = hardware.choose()
    versions = read_image_versions(train, compute, mirror=mirror)
    rows, images = read_images(test, compute)
    sizes = versions.cell_sizes
    mix = biased(sizes, level)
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
        steps = _steps_of(method, [teacher], learner, versions, criterion)
        for epochs in train_in_stages(learner, steps, len(versions), debias.teaching_epochs, seed):
            prediction = predict(learner.network, images, compute)[:, 0] > 0
            counts = confusion(rows.label, prediction, rows.group, rows.n_groups)
            lines.append((level, method, epochs, error_rate(counts), gap(counts, criterion)))
    columns = ["level", "method", "epochs", "error", "gap"]
    pd.DataFrame(lines, columns=columns).astype({"gap": float}).to_parquet(progress)


def apply_students(
    rows: list[Path],
    models: list[Path],
    hardware: Hardware,
    ablation: str | None,
    seed: int,
    predictions: Path,
    examined: Path | None = None,
) -> None:
    """Apply stored students to one part's rows or images, and to the `examined` counterfactuals.

    An ablation has one student, which takes its name.
    """
    table = Table.read(rows[0])
    runs: Runs = []
    for path in models:
        if "network" in read_details(path):
            runs.append(_network_run(path, rows, examined, hardware.choose()))
        else:
            runs += _linear_runs(path, table, examined)
    if ablation:
        runs = [run | {"method": ablation} for run in runs]
    write_runs(predictions, table, seed, runs)


def _run(method: str, logit: np.ndarray) -> dict[str, Any]:
    return {"method": method, "prediction": logit > 0, "score": expit(logit)}


def _linear_runs(path: Path, table: Table, examined: Path | None) -> Runs:
    students, encoder = read_students(path)
    x = encoder.matrix(table.features, table.group)
    versions = read_versions(examined, table) if examined else None
    runs = []
    for method, weights in students.items():
        run = _run(method, logits(weights, x))
        if versions:
            run |= flip_shares(partial(_decide, weights, encoder), table, versions)
        runs.append(run)
    return runs


def _decide(
    weights: np.ndarray, encoder: FeatureEncoder, features: pd.DataFrame, group: np.ndarray
) -> np.ndarray:
    return logits(weights, encoder.matrix(features, group)) > 0


def _network_run(
    path: Path, rows: list[Path], examined: Path | None, compute: Compute
) -> dict[str, Any]:
    method = read_details(path)["method"]
    network = read_student(path, compute)
    _, images = read_images(rows, compute)
    run = _run(method, predict(network, images, compute)[:, 0].astype(float))
    # Images have one generator, which can examine only the students that did not learn from it.
    if examined and METHODS[method].real_only:
        moved = Pixels.read(examined, compute.device)
        after = predict(network, Pixels(moved.bytes.flatten(0, 1)), compute)[:, 0] > 0
        run["flipped"] = flipped_share(run["prediction"], after.reshape(len(moved), -1))
    return run
