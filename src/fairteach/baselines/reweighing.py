"""Kamiran and Calders' weights, as a method with a tolerance."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from fairteach.baselines.fixed_mixes import reweighing
from fairteach.data.table import cell_sizes


@dataclass
class Reweighing:
    """Fits the student with weights under which the label is independent of the group.

    Parameters
    ----------
    estimator : scikit-learn classifier
        The student, whose `fit` must take sample weights.
    kept : float, default 0.0
        The share of the dependence between label and group that the weights leave.
    balanced : bool, default False
        Whether to give the two labels the same total weight too.
    """

    estimator: Any
    kept: float = 0.0
    balanced: bool = False

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        """Fit a copy of the student to the weighted rows."""
        groups, group = np.unique(sensitive_features, return_inverse=True)
        by_cell = reweighing(cell_sizes(y, group, len(groups))).sum(2)
        weights = self.kept + (1 - self.kept) * by_cell[group, y]
        if self.balanced:
            weights *= len(y) / np.bincount(y)[y] / 2
        self.fitted = clone(self.estimator).fit(x, y, sample_weight=weights)
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return the student's predictions."""
        return self.fitted.predict(x)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """Return the student's probabilities, by [row, label]."""
        return self.fitted.predict_proba(x)
