"""The student's view of a row: standardised numbers, one-hot categories, and the group."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fairteach.data.table import Table, categories, numeric_columns, one_hot


@dataclass(frozen=True)
class FeatureEncoder:
    mean: dict[str, float]
    scale: dict[str, float]
    categories: dict[str, list[str]]
    groups: list[str]
    sees_group: bool = True

    @classmethod
    def fit(cls, rows: Table, *, sees_group: bool = True) -> Self:
        numbers = {name: rows.features[name].to_numpy() for name in numeric_columns(rows.features)}
        return cls(
            mean={name: float(values.mean()) for name, values in numbers.items()},
            scale={name: float(values.std()) or 1.0 for name, values in numbers.items()},
            categories=categories(rows.features),
            groups=list(rows.groups),
            sees_group=sees_group,
        )

    def matrix(self, features: pd.DataFrame, group: np.ndarray) -> np.ndarray:
        """The group -1 is one that is not constrained. It sets no flag."""
        numbers = [(features[name] - mean) / self.scale[name] for name, mean in self.mean.items()]
        flags = [one_hot(features[name], known) for name, known in self.categories.items()]
        if self.sees_group:
            flags.append(group[:, None] == np.arange(len(self.groups)))
        return np.column_stack([*numbers, *flags]).astype(float, copy=False)
