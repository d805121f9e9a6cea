"""The selector: how much likelier each generated sample of a group is among the real ones.

A classifier of real against generated, with balanced classes, has the log of that ratio as its
logit. Every logit comes from a model that did not learn from that sample. They are then calibrated,
so a classifier that has learnt nothing prefers nothing.
"""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from sklearn.base import ClassifierMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)

from fairteach.metrics.regression import logistic_regression
from fairteach.samples.divergences import principal_components
from fairteach.samples.pair_counts import PairCounts, levels_of

FOLDS = 3
MAX_TRAINING = 15_000
"""The most samples of each side that one model learns from."""
MAX_SLOPE = 1.5
MAX_LOG_RATIO = 15
COMPONENTS = 32
TOKEN = re.compile(r"\w+|[^\w\s]")


class Selector:
    """Estimates log(real density / generated density) for one group's generated samples.

    Each method takes the group's real samples followed by its generated ones, and returns a
    log-ratio for each generated one.

    Parameters
    ----------
    real_weights : ndarray of shape (n_real,)
        How much each real sample counts.
    n_generated : int
        The number of generated samples.
    rng : Generator
        The source of the folds and the subsamples.
    """

    def __init__(
        self, real_weights: np.ndarray, n_generated: int, rng: np.random.Generator
    ) -> None:
        self.n_real = len(real_weights)
        self.is_real = np.arange(self.n_real + n_generated) < self.n_real
        self.weights = np.concatenate([real_weights, np.ones(n_generated)])
        self.places = np.concatenate([rng.permutation(self.n_real), rng.permutation(n_generated)])
        self.seed = int(rng.integers(2**31))

    def of_table(self, raw_columns: pd.DataFrame) -> np.ndarray:
        """Judge rows by boosted trees on their columns, and by two models that need fewer rows.

        One adds up an effect of each column, and the other counts pairs of values.
        """
        is_category = (raw_columns.dtypes == "category").to_numpy()
        x = raw_columns.to_numpy(float)
        trees = self._trees().set_params(categorical_features=is_category)
        effects = [
            ("categories", OneHotEncoder(sparse_output=False, dtype=np.float32), is_category),
            ("numbers", FunctionTransformer(self._splines), ~is_category),
        ]
        additive = logistic_regression(0.3, max_iter=200)
        logits = [
            self._held_out(trees, x),
            self._held_out(additive, ColumnTransformer(effects).fit_transform(x)),
        ]
        levels = levels_of(raw_columns)
        if levels is not None:
            logits.append(self._held_out(PairCounts(), levels))
        return self._calibrated(logits)

    def of_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Judge embeddings by a linear model, and by trees and splines on their components.

        Those two also see how far out a sample lies, along the components and apart from them.
        """
        x = StandardScaler().fit_transform(vectors)
        components = principal_components(x, COMPONENTS, self.seed)
        whitened = StandardScaler().fit_transform(components)
        radii = [np.linalg.norm(part, axis=1) for part in (x, components, whitened)]
        features = np.column_stack([components, *radii])
        linear = logistic_regression(min(1, 3 / x.shape[1]), max_iter=200)
        additive = logistic_regression(0.3, max_iter=200)
        logits = [
            self._held_out(linear, x),
            self._held_out(additive, self._splines(features)),
            self._held_out(self._trees().set_params(max_bins=63), features),
        ]
        return self._calibrated(logits)

    def of_texts(self, texts: list[str]) -> np.ndarray:
        """Judge texts by their words, their length, their repeats, and what no real text has."""
        words = [["<start>", *TOKEN.findall(text.lower()), "<end>"] for text in texts]
        letters = [f"  {text}  " for text in texts]  # for scripts without spaces
        counts = [_ngram_counts(words, n) for n in (1, 2, 3)]
        features = [self._share_unseen(of_size) for of_size in [*counts, _ngram_counts(letters, 4)]]
        features.append(np.array([len(text) for text in texts]))
        features.append(np.array([len(text) for text in words]))
        for of_size in counts[:2]:
            n_different = of_size.getnnz(axis=1)
            features.append(n_different / np.asarray(of_size.sum(axis=1)).ravel())
        tf_idf = TfidfTransformer(sublinear_tf=True).fit_transform(counts[0])
        features.append(self._held_out(logistic_regression(1, max_iter=200), tf_idf))
        splines = self._splines(np.column_stack(features))
        return self._calibrated([self._held_out(logistic_regression(1, max_iter=200), splines)])

    def _trees(self) -> HistGradientBoostingClassifier:
        return HistGradientBoostingClassifier(
            max_iter=100,
            learning_rate=0.15,
            max_leaf_nodes=16,
            min_samples_leaf=int(np.clip(len(self.is_real) / 25, 5, 40)),
            early_stopping=False,
            random_state=self.seed,
        )

    def _splines(self, features: np.ndarray) -> np.ndarray:
        """Expand each column's ranks, so that no outlier stretches the knots."""
        ranks = QuantileTransformer(n_quantiles=min(100, len(features)), random_state=self.seed)
        splines = SplineTransformer(n_knots=5).fit_transform(ranks.fit_transform(features))
        return splines.astype(np.float32)

    def _share_unseen(self, counts: Any) -> np.ndarray:
        """Return the share of each text's n-grams that no other real text has."""
        present = (counts > 0).astype(float)
        n_real_texts = np.asarray(present[: self.n_real].sum(axis=0)).ravel()
        in_none = present @ (n_real_texts == 0)
        in_itself_alone = present @ (n_real_texts == 1)
        n_unseen = np.where(self.is_real, in_itself_alone, in_none)
        return n_unseen / present.getnnz(axis=1).clip(min=1)

    def _held_out(self, classifier: ClassifierMixin, features: Any) -> np.ndarray:
        """Return every sample's logit, from the model of the fold that it is left out of."""
        folds = self.places % FOLDS
        may_train = self.places < MAX_TRAINING * FOLDS / (FOLDS - 1)
        logits = np.empty(len(folds))
        for fold in range(FOLDS):
            train = np.flatnonzero((folds != fold) & may_train)
            test = np.flatnonzero(folds == fold)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model = clone(classifier)
                model.fit(features[train], self.is_real[train], self._balanced_weights(train))
            logits[test] = model.decision_function(features[test])
        return logits

    def _balanced_weights(self, rows: np.ndarray) -> np.ndarray:
        """Give both sides the weight of the smaller, which is what limits the evidence."""
        weights = self.weights[rows]
        is_real = self.is_real[rows]
        total = min(is_real.sum(), (~is_real).sum())
        for side in (is_real, ~is_real):
            weights[side] *= total / weights[side].sum()
        return weights

    def _calibrated(self, logits: list[np.ndarray]) -> np.ndarray:
        """Add up the logits with the slopes of least loss: Platt's scaling, for several at once."""
        columns = np.column_stack([*logits, np.ones(len(self.is_real))])
        signed = np.where(self.is_real[:, None], columns, -columns)
        weights = self._balanced_weights(np.arange(len(columns)))

        def log_loss(slopes: np.ndarray) -> float:
            return np.average(np.logaddexp(0, -signed @ slopes), weights=weights)

        bounds = [*[(0, MAX_SLOPE)] * len(logits), (None, None)]
        slopes = minimize(log_loss, np.zeros(len(bounds)), bounds=bounds).x
        return (columns[self.n_real :] @ slopes).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)


def _ngram_counts(sequences: list[Any], n: int) -> Any:
    """Count the runs of `n` words or letters, in a sparse matrix with a row for each text."""

    def ngrams(sequence: Any) -> list[tuple[str, ...]]:
        return list(zip(*(sequence[start:] for start in range(n)), strict=False))

    return CountVectorizer(analyzer=ngrams).fit_transform(sequences)
