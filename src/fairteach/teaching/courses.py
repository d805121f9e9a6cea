"""Teaching a network once, from start to end: by a mix, by a trained policy, or as a judge."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.compute import Compute
from fairteach.data.pixels import CHUNK, Pixels
from fairteach.rounds import Rounds, all_rounds
from fairteach.teaching.episode import pick
from fairteach.teaching.student import Student
from fairteach.teaching.tensor_lesson import TensorLesson

Steps = Callable[[Tensor, Tensor], object]
"""Teaches one step for each line of rows, given a uniform random number for each row."""


def run_course(
    student: Student, steps: Steps, rows: np.ndarray, seed: int, rounds: Rounds = all_rounds
) -> None:
    """With the same seed, every method gets the same batches in the same order."""
    for epoch in student.epochs(rounds):
        steps(*shuffled(student, rows, seed, epoch))


def run_in_stages(
    student: Student, steps: Steps, n_rows: int, epochs: int, seed: int
) -> Iterator[float]:
    """Pauses at the start and after each stage, and tells how many epochs are done.

    The stages are what the student's settings call its epochs.
    """
    draws = [shuffled(student, np.arange(n_rows), seed, epoch) for epoch in range(epochs)]
    stages = student.settings.epochs
    batches, luck = (torch.cat(parts).tensor_split(stages) for parts in zip(*draws, strict=True))
    yield 0.0
    for stage in student.epochs():
        steps(batches[stage], luck[stage])
        yield epochs * (stage + 1) / stages


def shuffled(student: Student, rows: np.ndarray, seed: int, epoch: int) -> tuple[Tensor, Tensor]:
    rng = np.random.default_rng([seed, epoch])
    torch.manual_seed(rng.integers(2**32))
    size = min(student.settings.batch_size, len(rows))
    batches = rng.permutation(rows)[: len(rows) // size * size].reshape(-1, size)
    luck = rng.random(batches.shape, dtype=np.float32)
    device = student.compute.device
    return torch.tensor(batches, device=device), torch.tensor(luck, device=device)


def by_mix(student: Student, lesson: TensorLesson, mix: np.ndarray) -> Steps:
    """A row is shown in one version, drawn by the mix's shares, with its whole weight."""
    weights = torch.tensor(mix, dtype=torch.float32, device=lesson.device)

    def steps(batches: Tensor, luck: Tensor) -> None:
        for rows, uniform in student.through(batches, luck):
            versions = weights[lesson.group[rows], lesson.label[rows]]
            weight = versions.sum(1)
            shown = lesson.show(rows, pick(versions / weight[:, None], uniform))
            student.learn(shown, lesson.label[rows], weight)

    return steps


def as_judge(student: Student, lesson: TensorLesson, weights: np.ndarray) -> Steps:
    """The label and then the group, from real images with `weights` by [group, label]."""
    by_cell = torch.tensor(weights, dtype=torch.float32, device=lesson.device)

    def steps(batches: Tensor, luck: Tensor) -> None:
        for rows, _ in student.through(batches, luck):
            y, a = lesson.label[rows], lesson.group[rows]
            logits = student.outputs(lesson.show(rows, a))
            losses = F.binary_cross_entropy_with_logits(logits[:, 0], y.float(), reduction="none")
            losses = losses + F.cross_entropy(logits[:, 1:], a, reduction="none")
            student.descend((by_cell[a, y] * losses).mean())

    return steps


@torch.no_grad()
def predict(network: nn.Module, images: Pixels, compute: Compute) -> np.ndarray:
    """[image, output]."""
    outputs = [compute.run(network.eval(), images[rows]) for rows in images.chunks()]
    return torch.cat(outputs).cpu().numpy()


def _versions(lesson: TensorLesson, rows: np.ndarray) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """A few rows at a time, with their versions in every group."""
    for chunk in torch.tensor(rows, device=lesson.device).split(CHUNK):
        groups = range(lesson.n_groups)
        yield chunk, [lesson.show(chunk, torch.full_like(chunk, group)) for group in groups]


@torch.no_grad()
def predict_versions(
    network: nn.Module, lesson: TensorLesson, rows: np.ndarray, compute: Compute
) -> np.ndarray:
    """[version, row, output]."""
    outputs = [
        torch.stack([compute.run(network.eval(), version) for version in versions])
        for _, versions in _versions(lesson, rows)
    ]
    return torch.cat(outputs, 1).cpu().numpy()


def pixel_changes(lesson: TensorLesson) -> np.ndarray:
    """[row, version]: the mean absolute change of a pixel, as a share of the range."""
    changes = []
    for chunk, versions in _versions(lesson, np.arange(len(lesson))):
        change = torch.stack(versions, 1) - lesson.show(chunk, lesson.group[chunk])[:, None]
        changes.append(change.abs().flatten(2).mean(2) / 2)
    return torch.cat(changes).cpu().numpy()
