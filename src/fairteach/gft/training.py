"""Images as rows of frozen features, so that a teacher can learn on a linear head.

Teaching a network once, from start to end: by a mix, by a trained policy, or as a judge.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.data.splits import require_every_cell
from fairteach.data.table import Table
from fairteach.gft.policy.estimators import pick
from fairteach.gft.students import ImageVersions, NetworkStudent, TensorVersions
from fairteach.training.checkpoints import Checkpointer, no_checkpoints
from fairteach.training.device import Compute
from fairteach.training.pixels import CHUNK, Pixels

Steps = Callable[[Tensor, Tensor], object]
"""Teaches one step for each line of rows, given a uniform random number for each row."""


def train_epochs(
    student: NetworkStudent,
    steps: Steps,
    rows: np.ndarray,
    seed: int,
    checkpointer: Checkpointer = no_checkpoints,
) -> None:
    """With the same seed, every method gets the same batches in the same order."""
    for epoch in student.epochs(checkpointer):
        steps(*shuffled(student, rows, seed, epoch))


def train_in_stages(
    student: NetworkStudent, steps: Steps, n_rows: int, epochs: int, seed: int
) -> Iterator[float]:
    """Pauses at the start and after each stage, and tells how many epochs are done.

    The stages are what the student's settings call its epochs.
    """
    draws = [shuffled(student, np.arange(n_rows), seed, epoch) for epoch in range(epochs)]
    stages = student.settings.epochs
    batches, uniforms = (
        torch.cat(parts).tensor_split(stages) for parts in zip(*draws, strict=True)
    )
    yield 0.0
    for stage in student.epochs():
        steps(batches[stage], uniforms[stage])
        yield epochs * (stage + 1) / stages


def shuffled(
    student: NetworkStudent, rows: np.ndarray, seed: int, epoch: int
) -> tuple[Tensor, Tensor]:
    rng = np.random.default_rng([seed, epoch])
    torch.manual_seed(rng.integers(2**32))
    size = min(student.settings.batch_size, len(rows))
    batches = rng.permutation(rows)[: len(rows) // size * size].reshape(-1, size)
    uniforms = rng.random(batches.shape, dtype=np.float32)
    device = student.compute.device
    return torch.tensor(batches, device=device), torch.tensor(uniforms, device=device)


def by_mix(student: NetworkStudent, versions: TensorVersions, mix: np.ndarray) -> Steps:
    """A row is shown in one version, drawn by the mix's shares, with its whole weight."""
    weights = torch.tensor(mix, dtype=torch.float32, device=versions.device)

    def steps(batches: Tensor, uniforms: Tensor) -> None:
        for rows, uniform in student.through(batches, uniforms):
            by_version = weights[versions.group[rows], versions.label[rows]]
            weight = by_version.sum(1)
            shown = versions.show(rows, pick(by_version / weight[:, None], uniform))
            student.learn(shown, versions.label[rows], weight)

    return steps


def as_judge(student: NetworkStudent, versions: TensorVersions, weights: np.ndarray) -> Steps:
    """The label and then the group, from real images with `weights` by [group, label]."""
    by_cell = torch.tensor(weights, dtype=torch.float32, device=versions.device)

    def steps(batches: Tensor, uniforms: Tensor) -> None:
        for rows, _ in student.through(batches, uniforms):
            y, a = versions.label[rows], versions.group[rows]
            logits = student.outputs(versions.show(rows, a))
            losses = F.binary_cross_entropy_with_logits(logits[:, 0], y.float(), reduction="none")
            losses = losses + F.cross_entropy(logits[:, 1:], a, reduction="none")
            student.descend((by_cell[a, y] * losses).mean())

    return steps


@torch.no_grad()
def predict(network: nn.Module, images: Pixels, compute: Compute) -> np.ndarray:
    """[image, output]."""
    outputs = [compute.run(network.eval(), images[rows]) for rows in images.chunks()]
    return torch.cat(outputs).cpu().numpy()


def _versions(versions: TensorVersions, rows: np.ndarray) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """A few rows at a time, with their versions in every group."""
    for chunk in torch.tensor(rows, device=versions.device).split(CHUNK):
        groups = range(versions.n_groups)
        yield chunk, [versions.show(chunk, torch.full_like(chunk, group)) for group in groups]


@torch.no_grad()
def predict_versions(
    network: nn.Module, versions: TensorVersions, rows: np.ndarray, compute: Compute
) -> np.ndarray:
    """[version, row, output]."""
    outputs = [
        torch.stack([compute.run(network.eval(), x) for x in shown])
        for _, shown in _versions(versions, rows)
    ]
    return torch.cat(outputs, 1).cpu().numpy()


def frozen_rows(
    body: nn.Module, table: Table, versions: ImageVersions, chosen: np.ndarray, compute: Compute
) -> tuple[Table, list[pd.DataFrame]]:
    """The `chosen` images' features, and those of their versions in each group.

    A whole network soon learns to spot an edit, and then draws little from it about real images.
    Frozen features cannot, so each version gets a flag. Without it, a mix that is fair for the
    head leaves much of the network's gap.
    """
    rows = table.take(chosen)
    require_every_cell(rows, "held-out")
    features = predict_versions(body, versions, chosen, compute)

    def frame(version: np.ndarray) -> pd.DataFrame:
        flags = np.eye(rows.n_groups)[version] * (version != rows.group)[:, None]
        columns = np.hstack([features[version, np.arange(len(rows))], flags])
        return pd.DataFrame(columns, rows.features.index).rename(columns=str)

    frames = [frame(np.full(len(rows), group)) for group in range(rows.n_groups)]
    return replace(rows, features=frame(rows.group)), frames
