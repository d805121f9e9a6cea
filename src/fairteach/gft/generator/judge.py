"""The independent judge of counterfactual images.

It is logistic probes on a pretrained backbone that has no part in training. It measures the learnt
edits beside two controls: no change at all, and a shift by the groups' mean images.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from fairteach.data.storage import read_model, write_model
from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.flips.probes import FOLDS
from fairteach.gft.generator.backbones import embedder
from fairteach.gft.settings import JudgeSettings
from fairteach.metrics.regression import logistic_regression
from fairteach.training.device import Compute
from fairteach.training.tensors import Pixels, one_hot_groups, to_floats

INVERSE_PENALTY = 0.01  # the probes have about as many features as images
BATCH = 32
Embed = Callable[[Tensor], np.ndarray]
"""From images as bytes to [image, feature]."""


def stratified_sample(rows: Table, per_cell: int, seed: int) -> np.ndarray:
    """Draw the positions of at most `per_cell` rows per group and label, so rare ones count."""
    order = np.random.default_rng(seed).permutation(len(rows))
    cells = (2 * rows.group + rows.label)[order]
    chosen = [order[cells == cell][:per_cell] for cell in np.unique(cells)]
    return np.sort(np.concatenate(chosen))


def load_embedder(weights: Path | None, side: int, compute: Compute) -> Embed:
    """Load the model whose folder holds `weights`, or else an untrained one."""
    folder = weights.parent if weights else None
    backbone = compute.place(embedder(folder, side))

    @torch.no_grad()
    def embed(images: Tensor) -> np.ndarray:
        features = [compute.run(backbone, to_floats(batch)) for batch in images.split(BATCH)]
        return torch.cat(features).cpu().numpy()

    return embed


@dataclass(frozen=True)
class Probes:
    """Linear models on the backbone's features, for the label and for the group."""

    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, rows: Table, features: np.ndarray) -> Self:
        """Fit with every group and label weighing the same, so that neither hints at the other."""
        sizes = rows.cell_sizes
        if not (sizes.sum(0).all() and sizes.sum(1).all()):
            raise InputError("The judge needs training images of every group, and of both labels.")
        sample_weight = 1 / sizes[rows.group, rows.label]
        sample_weight = sample_weight / sample_weight.mean()
        scaler = StandardScaler().fit(features)
        scaled = scaler.transform(features)
        label = _probe().fit(scaled, rows.label, sample_weight)
        group = _probe().fit(scaled, rows.group, sample_weight)

        weight = np.vstack([label.coef_, group.coef_]) / scaler.scale_
        bias = np.concatenate([label.intercept_, group.intercept_]) - weight @ scaler.mean_
        if rows.n_groups == 2:  # scikit-learn then gives the second group's logit only
            weight = np.insert(weight, 1, 0, axis=0)
            bias = np.insert(bias, 1, 0)
        return cls(weight, bias)

    def logits(self, features: np.ndarray) -> np.ndarray:
        """Return, along the last axis, the logit of the label and then that of each group."""
        return features @ self.weight.T + self.bias

    def write(self, path: Path) -> None:
        """Store the probes in one file."""
        write_model(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the probes that `write` stored."""
        arrays, _ = read_model(path)
        return cls(**arrays)


def _probe() -> LogisticRegression:
    return logistic_regression(INVERSE_PENALTY, max_iter=1000)


def group_means(rows: Table, images: Pixels) -> Tensor:
    """Return each group's mean image, from 0 to 255."""
    a = one_hot_groups(rows, images.bytes.device)
    sums = sum(a[chunk].T @ images.bytes[chunk].flatten(1).float() for chunk in images.chunks())
    return (sums / a.sum(0)[:, None]).view(-1, *images.bytes.shape[1:])


def shift_by_means(real: Tensor, group: np.ndarray, means: Tensor) -> Tensor:
    """Add to each image its new group's mean image, less that of its present group.

    The result is [image, step, ...], as counterfactuals are.
    """
    origin = torch.tensor(group, device=real.device)
    moved = []
    for step in range(1, len(means)):
        target = (origin + step) % len(means)
        shifted = real + means[target] - means[origin]
        moved.append(shifted.round().clamp(0, 255).byte())
    return torch.stack(moved, 1)


def by_group(real: np.ndarray, moved: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Arrange values of real images, and of their [image, step] edits, as [group, image, ...]."""
    by_step = np.concatenate([real[:, None], moved], 1)
    n_groups = by_step.shape[1]
    step_to_group = (np.arange(n_groups)[:, None] - group) % n_groups
    return by_step[np.arange(len(group)), step_to_group]


def embed_versions(embed: Embed, real: np.ndarray, moved: Tensor, group: np.ndarray) -> np.ndarray:
    """Return [group, image, feature], from the `real` images' features and the `moved` bytes."""
    n_images, n_steps = moved.shape[:2]
    features = embed(moved.flatten(0, 1)).reshape(n_images, n_steps, -1)
    return by_group(real, features, group)


def examine(
    rows: Table,
    images: Pixels,
    moved: Pixels,
    means: Tensor,
    embed: Embed,
    probes: Probes,
    settings: JudgeSettings,
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Judge the learnt edits and the two controls, on a sample of the images.

    Parameters
    ----------
    rows : Table
        The labels and groups of the held-out images.
    images, moved : Pixels
        The images, and their [image, step, ...] counterfactuals.
    means : Tensor
        The `group_means` of the training images.
    embed : callable
        The backbone, from `load_embedder`.
    probes : Probes
        The judge, fitted on that backbone's features.
    settings : JudgeSettings
        The size of the sample, and of the mean shift.
    seed : int
        The seed of the sample and of the folds.

    Returns
    -------
    measures : DataFrame
        The lines of `measure` for each `generator`: `learned`, `flip_only` and `mean_shift`.
    logits : DataFrame
        The judge's logits of every version of every image in the sample.
    """
    chosen = stratified_sample(rows, settings.test_images, seed)
    sampled = rows.take(chosen)
    index = torch.tensor(chosen, device=images.bytes.device)
    cell = sampled.group, sampled.label
    stands_for = rows.cell_sizes[cell] / sampled.cell_sizes[cell]
    real = images.bytes[index]
    features = embed(real)
    edits = {
        "learned": moved.bytes[index],
        "flip_only": real[:, None].expand(-1, rows.n_groups - 1, -1, -1, -1),
        "mean_shift": shift_by_means(real, sampled.group, settings.mean_shift * means),
    }

    columns = ["label", *(f"group:{group}" for group in rows.groups)]
    measures = {}
    logits = {}
    for name, edited in edits.items():
        if name == "flip_only":
            versions = np.stack([features] * rows.n_groups)
        else:
            versions = embed_versions(embed, features, edited, sampled.group)
        change = _pixel_change(real, edited, sampled.group)
        measures[name, seed] = measure(sampled, versions, probes, change, stands_for, seed)
        for group, version_logits in zip(rows.groups, probes.logits(versions), strict=True):
            logits[name, group] = pd.DataFrame(version_logits, sampled.features.index, columns)
    frame = pd.concat(measures, names=["generator", "seed"]).reset_index(["generator", "seed"])
    return frame, pd.concat(logits, names=["generator", "version"])


def _pixel_change(real: Tensor, edited: Tensor, group: np.ndarray) -> np.ndarray:
    """Return [group, image]: the mean absolute change of a pixel, as a share of the range."""
    difference = (edited.float() - real[:, None]).abs()
    by_step = difference.flatten(2).mean(2).cpu().numpy() / 255
    return by_group(np.zeros(len(real)), by_step, group)


def measure(
    rows: Table,
    versions: np.ndarray,
    probes: Probes,
    change: np.ndarray,
    weights: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """Return one line of measures for each group, about the images that were moved into it.

    `versions` is [group, image, feature]. `change` is [group, image]: the mean absolute change of
    a pixel, as a share of the range. `weights` says how many images each one stands for.

    `flipped`: the share that the judge puts in the new group.
    `label_kept_positive`, `label_kept_negative`: of those on which it saw the label before, or did
    not, the share on which it says the same.
    `label_accuracy`: its balanced accuracy on the edits, against their sources' true labels.
    """

    def mean(values: np.ndarray, among: np.ndarray) -> float:
        return np.average(values[among], weights=weights[among]) if among.any() else np.nan

    logits = probes.logits(versions)
    positive = rows.label == 1
    before = logits[rows.group, np.arange(len(rows)), 0] > 0
    lines = []
    for group, name in enumerate(rows.groups):
        moved = rows.group != group
        after = logits[group, :, 0] > 0
        recalls = mean(after, moved & positive), mean(~after, moved & ~positive)
        lines.append(
            {
                "group": name,
                "realism_auc": _realism(versions[group], moved, seed),
                "flipped": mean(logits[group, :, 1:].argmax(1) == group, moved),
                "label_kept_positive": mean(after, moved & before),
                "label_kept_negative": mean(~after, moved & ~before),
                "label_accuracy": np.mean(recalls),
                "pixel_change": mean(change[group], moved),
                "images": moved.sum(),
                "positives": (moved & before).sum(),
            }
        )
    return pd.DataFrame(lines)


def _realism(features: np.ndarray, moved: np.ndarray, seed: int) -> float:
    """Return a probe's cross-validated AUC at telling edits from real images, or else NaN."""
    if min(moved.sum(), (~moved).sum()) < FOLDS:
        return np.nan
    probe = make_pipeline(StandardScaler(), _probe())
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    return float(cross_val_score(probe, features, moved, cv=folds, scoring="roc_auc").mean())
