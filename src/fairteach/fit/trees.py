"""Boosted trees as plain arrays, so that a stored model outlives a version of scikit-learn."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from fairteach.fit.students import LogisticStudent, Scorer, SklearnStudent

ROWS_AT_ONCE = 1000  # they go down all trees together


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees, in a row. Children come after their node, and a leaf's are itself."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    """What a leaf adds to the log-odds. A split has the mean of that over its training rows."""
    bias: np.ndarray

    @classmethod
    def of(cls, fitted: Any, output: int = 0) -> Self:
        """Convert one output of scikit-learn's histogram boosting, on complete numeric rows."""
        trees = [predictors[output].nodes for predictors in fitted._predictors]
        sizes = [len(tree) for tree in trees]
        nodes = np.concatenate(trees)
        roots = np.cumsum([0, *sizes[:-1]])

        def children(side: str) -> np.ndarray:
            itself = np.arange(len(nodes))
            return np.where(nodes["is_leaf"], itself, nodes[side] + roots.repeat(sizes))

        left = children("left")
        right = children("right")
        value = nodes["value"].copy()
        for depth in range(int(nodes["depth"].max()) - 1, -1, -1):
            splits = np.flatnonzero((nodes["depth"] == depth) & (nodes["is_leaf"] == 0))
            below = np.array([left[splits], right[splits]])
            value[splits] = np.average(value[below], axis=0, weights=nodes["count"][below])
        return cls(
            roots=roots,
            feature=nodes["feature_idx"].astype(np.int64),
            threshold=nodes["num_threshold"],
            left=left,
            right=right,
            value=value,
            bias=fitted._baseline_prediction.ravel()[[output]],
        )

    @property
    def mean_logit(self) -> float:
        """The log-odds of a row before any split is made."""
        return float(self.bias[0] + self.value[self.roots].sum())

    def scores(self, x: np.ndarray) -> np.ndarray:
        """Give each row's probability of label 1."""
        return expit(self.logits(x))

    def logits(self, x: np.ndarray) -> np.ndarray:
        """Add up each row's leaves."""
        logits = np.empty(len(x))
        for first in range(0, len(x), ROWS_AT_ONCE):
            rows = x[first : first + ROWS_AT_ONCE]
            leaves = np.tile(self.roots, len(rows))
            for paths, _, children in self._steps(rows):
                leaves[paths] = children
            values = self.value[leaves].reshape(len(rows), -1)
            values[:, 0] += self.bias[0]
            # Unlike a sum, a running one has the same order of additions in a batch of any size.
            logits[first : first + ROWS_AT_ONCE] = values.cumsum(axis=1)[:, -1]
        return logits

    def parts(self, x: np.ndarray) -> np.ndarray:
        """Credit each split's change in the mean log-odds to its feature, by [row, feature].

        A row's parts and `mean_logit` add up to its log-odds.
        """
        parts = np.zeros(x.size)
        for paths, splits, children in self._steps(x):
            cells = paths // len(self.roots) * x.shape[1] + self.feature[splits]
            parts += np.bincount(cells, self.value[children] - self.value[splits], x.size)
        return parts.reshape(x.shape)

    def _steps(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Go down one level at a time, and give the paths that move, from where and to where.

        There is a path for each row and tree, and they are numbered row by row.
        """
        cells = x.ravel()
        nodes = np.tile(self.roots, len(x))
        paths = np.arange(len(nodes))
        while len(paths):
            values = cells[paths // len(self.roots) * x.shape[1] + self.feature[nodes]]
            children = np.where(
                values <= self.threshold[nodes], self.left[nodes], self.right[nodes]
            )
            moving = np.flatnonzero(children > nodes)
            paths = paths[moving]
            splits = nodes[moving]
            nodes = children[moving]
            yield paths, splits, nodes


def as_arrays(student: Scorer) -> Scorer:
    """Convert a scikit-learn classifier that plain arrays can hold. Any other student stays."""
    if not isinstance(student, SklearnStudent):
        return student
    from sklearn.ensemble import HistGradientBoostingClassifier  # a second to import
    from sklearn.linear_model import LogisticRegression

    fitted = student.classifier
    if type(fitted) is LogisticRegression:
        return LogisticStudent(np.append(fitted.coef_, fitted.intercept_))
    if type(fitted) is HistGradientBoostingClassifier and fitted.is_categorical_ is None:
        return Trees.of(fitted)
    return student
