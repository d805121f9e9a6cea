"""Kamiran and Calders' weights, as a method with a tolerance."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from fairteach.baselines.fixed_mixes import reweighing
from fairteach.data.table import cell_sizes


@dataclass
class Reweighing:
    estimator: Any
    kept: float = 0.0
    """The share of the dependence between label and group that the weights leave."""
    balanced: bool = False

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        groups, group = np.unique(sensitive_features, return_inverse=True)
        weights = reweighing(cell_sizes(y, group, len(groups))).sum(2)[group, y]
        weights = self.kept + (1 - self.kept) * weights
        if self.balanced:
            weights *= len(y) / np.bincount(y)[y] / 2
        self.fitted = clone(self.estimator).fit(x, y, sample_weight=weights)
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.fitted.predict(x)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return self.fitted.predict_proba(x)
