"""Boosted trees as plain arrays, so that a stored model outlives a version of scikit-learn."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees in a row. A node's children come after it, and a leaf's are itself."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, fitted: Any) -> Self:
        """From a `HistGradientBoostingClassifier` of two classes, on complete numeric rows."""
        trees = [predictor.nodes for (predictor,) in fitted._predictors]
        sizes, nodes = [len(tree) for tree in trees], np.concatenate(trees)
        roots = np.cumsum([0, *sizes[:-1]])
        left, right = (
            np.where(nodes["is_leaf"], np.arange(len(nodes)), nodes[side] + roots.repeat(sizes))
            for side in ("left", "right")
        )
        bias = fitted._baseline_prediction.ravel()
        split = nodes["feature_idx"].astype(np.int64), nodes["num_threshold"]
        return cls(roots, *split, left, right, nodes["value"], bias)

    def scores(self, x: np.ndarray) -> np.ndarray:
        total, rows = np.full(len(x), self.bias[0]), np.arange(len(x))
        for root in self.roots:
            node, before = np.full(len(x), root), -1
            while (node > before).any():
                low = x[rows, self.feature[node]] <= self.threshold[node]
                node, before = np.where(low, self.left[node], self.right[node]), node
            total += self.value[node]
        return expit(total)
