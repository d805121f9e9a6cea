"""What a teacher has to teach with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fairteach.data.design import Design
from fairteach.data.table import Table, cell_sizes


@dataclass(frozen=True)
class Lesson:
    versions: np.ndarray
    """[row, group, feature]: each row as it would be in each group. In its own, it is real."""
    label: np.ndarray
    group: np.ndarray

    @classmethod
    def build(cls, rows: Table, versions: Sequence[pd.DataFrame], design: Design) -> Self:
        matrices = [
            design.matrix(version, np.full(len(rows), group))
            for group, version in enumerate(versions)
        ]
        return cls(np.stack(matrices, axis=1), rows.label, rows.group)

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.versions[rows], self.label[rows], self.group[rows])

    @property
    def n_groups(self) -> int:
        return self.versions.shape[1]

    @property
    def real(self) -> np.ndarray:
        return self.versions[np.arange(len(self)), self.group]

    @property
    def cell_sizes(self) -> np.ndarray:
        return cell_sizes(self.label, self.group, self.n_groups)
