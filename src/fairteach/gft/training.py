"""Training an image network once, from start to end, and running the trained network.

What a network is shown comes from its `Steps`: `by_mix`, `as_judge`, or `engines.by_policy`.
`frozen_rows` turns images into rows of features, so that a teacher can learn on a linear head.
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
    """Train `student` on `rows` for all of its epochs.

    With the same seed, every method gets the same batches in the same order.
    """
    for epoch in student.epochs(checkpointer):
        batches, uniforms = shuffled(student, rows, seed, epoch)
        steps(batches, uniforms)


def train_in_stages(
    student: NetworkStudent, steps: Steps, n_rows: int, epochs: int, seed: int
) -> Iterator[float]:
    """Train for `epochs`, and yield how many are done at the start and after each stage.

    The number of stages is what the student's settings call its epochs.
    """
    draws = [shuffled(student, np.arange(n_rows), seed, epoch) for epoch in range(epochs)]
    stages = student.settings.epochs
    batches = torch.cat([rows for rows, _ in draws]).tensor_split(stages)
    uniforms = torch.cat([uniform for _, uniform in draws]).tensor_split(stages)
    yield 0.0
    for stage in student.epochs():
        steps(batches[stage], uniforms[stage])
        yield epochs * (stage + 1) / stages


def shuffled(
    student: NetworkStudent, rows: np.ndarray, seed: int, epoch: int
) -> tuple[Tensor, Tensor]:
    """Return one epoch's rows and a uniform number for each, both [step, slot].

    A last, short batch is left out. This also seeds torch for the epoch.
    """
    rng = np.random.default_rng([seed, epoch])
    torch.manual_seed(rng.integers(2**32))
    size = min(student.settings.batch_size, len(rows))
    n_steps = len(rows) // size
    batches = rng.permutation(rows)[: n_steps * size].reshape(n_steps, size)
    uniforms = rng.random(batches.shape, dtype=np.float32)
    device = student.compute.device
    return torch.tensor(batches, device=device), torch.tensor(uniforms, device=device)


def by_mix(student: NetworkStudent, versions: TensorVersions, mix: np.ndarray) -> Steps:
    """Return steps that show each row in one version, drawn by the mix, with its whole weight."""
    weights = torch.tensor(mix, dtype=torch.float32, device=versions.device)

    def steps(batches: Tensor, uniforms: Tensor) -> None:
        for rows, uniform in student.through(batches, uniforms):
            by_version = weights[versions.group[rows], versions.label[rows]]
            weight = by_version.sum(1)
            version = pick(by_version / weight[:, None], uniform)
            student.learn(versions.show(rows, version), versions.label[rows], weight)

    return steps


def as_judge(student: NetworkStudent, versions: TensorVersions, weights: np.ndarray) -> Steps:
    """Return steps that teach the label and the group from real images.

    The network's first output learns the label, and the others the group. `weights` are by
    [group, label].
    """
    by_cell = torch.tensor(weights, dtype=torch.float32, device=versions.device)

    def steps(batches: Tensor, uniforms: Tensor) -> None:
        for rows, _ in student.through(batches, uniforms):
            y = versions.label[rows]
            a = versions.group[rows]
            logits = student.outputs(versions.show(rows, a))
            label_loss = F.binary_cross_entropy_with_logits(
                logits[:, 0], y.float(), reduction="none"
            )
            group_loss = F.cross_entropy(logits[:, 1:], a, reduction="none")
            student.descend(((label_loss + group_loss) * by_cell[a, y]).mean())

    return steps


@torch.no_grad()
def predict(network: nn.Module, images: Pixels, compute: Compute) -> np.ndarray:
    """Return the network's [image, output] logits."""
    network.eval()
    outputs = [compute.run(network, images[rows]) for rows in images.chunks()]
    return torch.cat(outputs).cpu().numpy()


@torch.no_grad()
def predict_versions(
    network: nn.Module, versions: TensorVersions, rows: np.ndarray, compute: Compute
) -> np.ndarray:
    """Return the network's [version, row, output] for `rows` in every group."""
    network.eval()
    outputs = []
    for chunk in torch.tensor(rows, device=versions.device).split(CHUNK):
        by_version = []
        for group in range(versions.n_groups):
            images = versions.show(chunk, torch.full_like(chunk, group))
            by_version.append(compute.run(network, images))
        outputs.append(torch.stack(by_version))
    return torch.cat(outputs, 1).cpu().numpy()


def frozen_rows(
    body: nn.Module, table: Table, versions: ImageVersions, chosen: np.ndarray, compute: Compute
) -> tuple[Table, list[pd.DataFrame]]:
    """Return the `chosen` images as a table of features, and their versions in each group.

    A whole network soon learns to spot an edit, and then draws little from it about real images.
    Frozen features cannot, so each version gets a flag. Without it, a mix that is fair for the
    head leaves much of the network's gap.
    """
    rows = table.take(chosen)
    require_every_cell(rows, "held-out")
    features = predict_versions(body, versions, chosen, compute)

    def frame(version: np.ndarray) -> pd.DataFrame:
        flags = np.eye(rows.n_groups)[version]
        flags[version == rows.group] = 0  # a real image has no flag
        columns = np.hstack([features[version, np.arange(len(rows))], flags])
        return pd.DataFrame(columns, rows.features.index).rename(columns=str)

    frames = [frame(np.full(len(rows), group)) for group in range(rows.n_groups)]
    return replace(rows, features=frame(rows.group)), frames
