"""What a teacher has to teach with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fairteach.data.table import Table, cell_sizes
from fairteach.data.tabular.encoder import FeatureEncoder


@dataclass(frozen=True)
class Versions:
    features: np.ndarray
    """[row, group, feature]: each row as it would be in each group. In its own, it is real."""
    label: np.ndarray
    group: np.ndarray
    others: tuple[np.ndarray, np.ndarray] | None = None
    """Features and labels of rows in groups that are not constrained. They have no versions."""

    @classmethod
    def build(cls, rows: Table, versions: Sequence[pd.DataFrame], encoder: FeatureEncoder) -> Self:
        matrices = [
            encoder.matrix(version, np.full(len(rows), group))
            for group, version in enumerate(versions)
        ]
        return cls(np.stack(matrices, axis=1), rows.label, rows.group)

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self, features=self.features[rows], label=self.label[rows], group=self.group[rows]
        )

    @property
    def n_groups(self) -> int:
        return self.features.shape[1]

    @property
    def real(self) -> np.ndarray:
        return self.features[np.arange(len(self)), self.group]

    @property
    def cell_sizes(self) -> np.ndarray:
        return cell_sizes(self.label, self.group, self.n_groups)

    def weighted(self, mix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A mix as an ordinary training set: features, labels and sample weights."""
        weights = mix[self.group, self.label]
        rows, versions = weights.nonzero()
        parts = [(self.features[rows, versions], self.label[rows], weights[rows, versions])]
        if self.others:
            parts.append((*self.others, label_weights(mix, self.cell_sizes)[self.others[1]]))
        x, label, weight = map(np.concatenate, zip(*parts, strict=True))
        return x, label, weight


def label_weights(mixes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[..., label]: the mean weight of a row. Rows that are not constrained get that weight."""
    return (mixes.sum(-1) * sizes).sum(-2) / sizes.sum(0)
