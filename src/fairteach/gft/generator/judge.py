"""How good counterfactual images are to the independent judge, and two edits to compare with.

The independent judge: logistic probes on a pretrained backbone that has no part in training.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from fairteach.data.storage import read_model, write_model
from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.gft.generator.backbones import embedder
from fairteach.gft.generator.table_quality import FOLDS
from fairteach.gft.settings import JudgeSettings
from fairteach.metrics.regression import logistic_regression
from fairteach.training.device import Compute
from fairteach.training.pixels import Pixels, one_hot_groups, to_floats

INVERSE_PENALTY = 0.01  # the probes have about as many features as images
BATCH = 32
Embed = Callable[[Tensor], np.ndarray]
"""From images as bytes to [image, feature]."""


def sample(rows: Table, per_cell: int, seed: int) -> np.ndarray:
    """The positions of at most `per_cell` rows of each group and label, so that rare ones count."""
    order = np.random.default_rng(seed).permutation(len(rows))
    cells = (2 * rows.group + rows.label)[order]
    return np.sort(np.concatenate([order[cells == cell][:per_cell] for cell in np.unique(cells)]))


def load_embedder(weights: Path | None, side: int, compute: Compute) -> Embed:
    """The model whose folder holds `weights`, or else an untrained one."""
    backbone = compute.place(embedder(weights and weights.parent, side))

    @torch.no_grad()
    def embed(images: Tensor) -> np.ndarray:
        features = [compute.run(backbone, to_floats(batch)) for batch in images.split(BATCH)]
        return torch.cat(features).cpu().numpy()

    return embed


@dataclass(frozen=True)
class Probes:
    """Linear in the backbone's features. They give the logit of the label, then of each group."""

    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, rows: Table, features: np.ndarray) -> Self:
        """Every group and label weighs the same, so that neither is a hint for the other."""
        sizes = rows.cell_sizes
        if not (sizes.sum(0).all() and sizes.sum(1).all()):
            raise InputError("The judge needs training images of every group, and of both labels.")
        weights = 1 / sizes[rows.group, rows.label]
        scaler = StandardScaler().fit(features)
        label, group = (
            logistic_regression(INVERSE_PENALTY, max_iter=1000).fit(
                scaler.transform(features), truth, weights / weights.mean()
            )
            for truth in (rows.label, rows.group)
        )
        weight = np.vstack([label.coef_, group.coef_]) / scaler.scale_
        bias = np.concatenate([label.intercept_, group.intercept_]) - weight @ scaler.mean_
        if rows.n_groups == 2:  # scikit-learn then gives the second group's logit only
            weight, bias = np.insert(weight, 1, 0, axis=0), np.insert(bias, 1, 0)
        return cls(weight, bias)

    def logits(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weight.T + self.bias

    def write(self, path: Path) -> None:
        write_model(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**read_model(path)[0])


def group_means(rows: Table, images: Pixels) -> Tensor:
    """Each group's mean image, from 0 to 255."""
    a = one_hot_groups(rows, images.bytes.device)
    sums = sum(a[chunk].T @ images.bytes[chunk].flatten(1).float() for chunk in images.chunks())
    return (sums / a.sum(0)[:, None]).view(-1, *images.bytes.shape[1:])


def shift_by_means(real: Tensor, group: np.ndarray, means: Tensor) -> Tensor:
    """[image, step, ...], as counterfactuals are: each image plus its new mean, less its own."""
    own = torch.tensor(group, device=real.device)
    moved = [
        (real + means[(own + step) % len(means)] - means[own]).round().clamp(0, 255).byte()
        for step in range(1, len(means))
    ]
    return torch.stack(moved, 1)


def by_group(real: np.ndarray, moved: np.ndarray, group: np.ndarray) -> np.ndarray:
    """[group, image, ...], from what is true of each image and of its [image, step] edits."""
    steps = np.concatenate([real[:, None], moved], 1)
    n_groups = steps.shape[1]
    return steps[np.arange(len(group)), (np.arange(n_groups)[:, None] - group) % n_groups]


def embed_versions(embed: Embed, real: np.ndarray, moved: Tensor, group: np.ndarray) -> np.ndarray:
    """[group, image, feature], from the `real` images' features and their `moved` bytes."""
    return by_group(real, embed(moved.flatten(0, 1)).reshape(*moved.shape[:2], -1), group)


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
    """`measure` on a sample of `rows`, for each `generator`: ours, and the two controls.

    With it come the judge's logits of every version of every image in the sample.
    """
    chosen = sample(rows, settings.test_images, seed)
    few, index = rows.take(chosen), torch.tensor(chosen, device=images.bytes.device)
    stands_for = rows.cell_sizes[few.group, few.label] / few.cell_sizes[few.group, few.label]
    real = images.bytes[index]
    features = embed(real)
    edits = {
        "learned": moved.bytes[index],
        "flip_only": real[:, None].expand(-1, rows.n_groups - 1, -1, -1, -1),
        "mean_shift": shift_by_means(real, few.group, settings.mean_shift * means),
    }
    measures, logits = {}, {}
    for name, edited in edits.items():
        if name == "flip_only":
            versions = np.stack([features] * rows.n_groups)
        else:
            versions = embed_versions(embed, features, edited, few.group)
        change = (edited.float() - real[:, None]).abs().flatten(2).mean(2).cpu().numpy() / 255
        change = by_group(np.zeros(len(few)), change, few.group)
        measures[name, seed] = measure(few, versions, probes, change, stands_for, seed)
        for group, seen in zip(rows.groups, probes.logits(versions), strict=True):
            columns = ["label", *(f"group:{one}" for one in rows.groups)]
            logits[name, group] = pd.DataFrame(seen, few.features.index, columns)
    frame = pd.concat(measures, names=["generator", "seed"]).reset_index(["generator", "seed"])
    return frame, pd.concat(logits, names=["generator", "version"])


def measure(
    rows: Table,
    versions: np.ndarray,
    probes: Probes,
    change: np.ndarray,
    weights: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """One line for each group, about the images that were moved into it.

    `versions` is [group, image, feature]. `change` is [group, image]: the mean absolute change of
    a pixel, as a share of the range. `weights` says how many images each one stands for.

    `flipped`: the share that the judge puts in the new group.
    `label_kept_positive`, `label_kept_negative`: of those on which it saw the label before, or did
    not, the share on which it says the same.
    `label_accuracy`: its balanced accuracy on the edits, against their sources' true labels.
    """

    def mean(values: np.ndarray, among: np.ndarray) -> float:
        return np.average(values[among], weights=weights[among]) if among.any() else np.nan

    logits, positive = probes.logits(versions), rows.label == 1
    before = logits[rows.group, np.arange(len(rows)), 0] > 0
    lines = []
    for group, name in enumerate(rows.groups):
        moved, after = rows.group != group, logits[group, :, 0] > 0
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
    """Cross-validated AUC of a probe at telling edits from real images. NaN with too few."""
    if min(moved.sum(), (~moved).sum()) < FOLDS:
        return np.nan
    probe = make_pipeline(StandardScaler(), logistic_regression(INVERSE_PENALTY, max_iter=1000))
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    return float(cross_val_score(probe, features, moved, cv=folds, scoring="roc_auc").mean())
