"""The independent judge: logistic probes on a pretrained backbone that has no part in training."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from fairteach.data.images.pixels import to_floats
from fairteach.data.table import Table
from fairteach.embeddings.vision import embedder
from fairteach.errors import InputError
from fairteach.training.device import Compute
from fairteach.training.regression import logistic_regression
from fairteach.training.storage import read_model, write_model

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
