"""A classifier of real against generated rows, from how usual their pairs of values are.

Trees must learn each wrong pair, such as a degree with another's years of school, from examples of
it. This learns from a few of them that any pair which real rows lack is a sign.
"""

from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from fairteach.metrics.regression import logistic_regression

MAX_COLUMNS = 64
MAX_LEVELS = 24
"""A column of numbers with more values is cut at its quintiles."""
MAX_PAIRS = 150
PRIOR = 0.1
"""What is added to each count, so that a pair that was never seen has a finite logarithm."""


def levels_of(raw_columns: pd.DataFrame) -> np.ndarray | None:
    """Number each column's values from 0. Return None for a table that this does not suit."""
    is_discrete = (raw_columns.dtypes == "category") | (raw_columns.nunique() <= MAX_LEVELS)
    if not is_discrete.any() or not 2 <= len(is_discrete) <= MAX_COLUMNS:
        return None
    levels = []
    for values, as_it_is in zip(raw_columns.to_numpy(float).T, is_discrete, strict=True):
        edges = np.unique(values) if as_it_is else np.quantile(values, [0.2, 0.4, 0.6, 0.8])
        levels.append(np.searchsorted(edges, values))
    return np.column_stack(levels)


class PairCounts(BaseEstimator):
    """A logistic regression on the real counts of a row's values, and of its pairs of values."""

    def fit(
        self, levels: np.ndarray, is_real: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> Self:
        """Count in the real rows, and learn from the pairs of columns that are most dependent."""
        self.real_ = levels[is_real]
        self.pairs_ = list(combinations(range(levels.shape[1]), 2))
        if len(self.pairs_) > MAX_PAIRS:
            of_pairs = self._features(self.real_, own=1)[:, levels.shape[1] :]
            most_dependent = np.argsort(-of_pairs.mean(axis=0))[:MAX_PAIRS]
            self.pairs_ = [self.pairs_[pair] for pair in most_dependent]
        features = self._features(levels, own=is_real.astype(int))
        self.model_ = logistic_regression(0.1).fit(features, is_real, sample_weight)
        return self

    def predict_proba(self, levels: np.ndarray) -> np.ndarray:
        """Return each row's chances of being generated and real."""
        return self.model_.predict_proba(self._features(levels, own=0))

    def decision_function(self, levels: np.ndarray) -> np.ndarray:
        """Return the logit of each row's chance of being real."""
        return self.model_.decision_function(self._features(levels, own=0))

    def _features(self, levels: np.ndarray, own: np.ndarray | int) -> np.ndarray:
        """Return the values' log shares, and the pairs' pointwise mutual information.

        `own` is 1 for the rows that were counted, since a row must not count itself.
        """

        def count(real: np.ndarray, wanted: np.ndarray) -> np.ndarray:
            return np.bincount(real, minlength=wanted.max() + 1)[wanted] - own

        real = self.real_
        singles = [count(*sides) for sides in zip(real.T, levels.T, strict=True)]
        features = [np.log((single + PRIOR) / len(real)) for single in singles]
        base = max(real.max(), levels.max()) + 1
        for i, j in self.pairs_:
            together = count(real[:, i] * base + real[:, j], levels[:, i] * base + levels[:, j])
            expected = singles[i] * singles[j] / len(real)
            features.append(np.log((together + PRIOR) / (expected + PRIOR)))
        return np.array(features, np.float32).T
