"""The steps of direct teaching on images, and of the peers that share its networks."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.baselines.registry import METHODS
from fairteach.data.table import Table
from fairteach.fit.constraints import SAFETY_MARGIN
from fairteach.fit.direct import DirectTeacher
from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent, Versions
from fairteach.gft.ensemble import (
    as_member,
    cross_fitted_scores,
    folds_of,
    new_scores,
    write_ensemble,
)
from fairteach.gft.mix.search import search
from fairteach.gft.policy.teacher import target_gap
from fairteach.gft.settings import EnsembleSettings, NetworkSettings, SearchSettings
from fairteach.gft.students import (
    NetworkStudent,
    new_network,
    read_image_versions,
    read_images,
    read_network,
    train_epochs,
    write_network,
)
from fairteach.metrics.criteria import confusion
from fairteach.training.checkpoints import Checkpointer
from fairteach.training.device import Hardware


def train_member(
    train: list[Path],
    ensemble: EnsembleSettings,
    student: NetworkSettings,
    mirror: bool,
    hardware: Hardware,
    seed: int,
    fold: int,
    checkpointer: Checkpointer,
    model: Path,
) -> None:
    """Train the member that is blind to one fold of the training images."""
    compute = hardware.choose()
    rows = Table.read(train[0])
    versions = read_image_versions(train, compute, mirror=mirror)
    seen = np.flatnonzero(folds_of(rows.label, rows.group, ensemble.folds, seed) != fold)
    own_seed = seed * ensemble.folds + fold
    network = new_network(student.network, versions.real, own_seed, outputs=2 * rows.n_groups)
    member = NetworkStudent(network, replace(student, epochs=ensemble.epochs), compute)
    train_epochs(member, as_member(member, versions), seen, own_seed, checkpointer)
    write_network(model, member, student.network, versions.real.side)


def score_images(
    members: list[Path],
    rows: list[Path],
    hardware: Hardware,
    seed: int,
    scores: Path,
    train: list[Path] | None = None,
) -> None:
    """Write the ensemble's scores as a table: of any `train` images, and then of the new `rows`."""
    compute = hardware.choose()
    networks = [read_network(path, compute) for path in members]
    table, images = read_images(rows, compute)
    values = new_scores(networks, images, compute)
    if train:
        seen, images = read_images(train, compute)
        fold = folds_of(seen.label, seen.group, len(networks), seed)
        values = np.concatenate([cross_fitted_scores(networks, images, fold, compute), values])
        table = Table.read(train[0], rows[0])
    names = ["score", *(f"group {name}" for name in table.groups[1:])]
    replace(table, features=pd.DataFrame(values, table.features.index, names)).write(scores)


def teach_rule(
    members: list[Path],
    known: Path,
    scale: Path,
    method: str,
    goal: Goal,
    gft_tuned: SearchSettings,
    l2: float,
    crop: int | None,
    seed: int,
    model: Path,
) -> None:
    """Teach a linear rule on the ensemble's scores, and store the two as one student."""
    rows = Table.read(known)
    x = rows.features.to_numpy()
    if METHODS[method].teacher == "direct":
        student = DirectTeacher(None, x, rows.label, rows.group, goal).teach().student
    else:
        student = _tuned_reweighing(x, rows, goal, gft_tuned, l2, seed)
    assert isinstance(student, LogisticStudent)
    details = {"method": method, "crop": crop, "scale": json.loads(scale.read_text())}
    write_ensemble(model, members, student.parameters, **details)


def _tuned_reweighing(
    x: np.ndarray, rows: Table, goal: Goal, settings: SearchSettings, l2: float, seed: int
) -> LogisticStudent:
    """Search for the cells' weights, with direct teaching's safety margin in place of its own."""
    counts = confusion(rows.label, x[:, 0] > 0, rows.group, rows.n_groups)
    goal = replace(goal, max_gap=target_gap(counts, goal, SAFETY_MARGIN))
    versions = Versions(x[:, None].repeat(rows.n_groups, 1), rows.label, rows.group)
    settings = replace(settings, caution=0, evenness=0)
    return search(versions, goal, settings, l2=l2, seed=seed, swap=False).student
