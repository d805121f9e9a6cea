"""How far two equally large samples are apart: f-divergences, and precision and recall.

A classifier that tells real from generated estimates the log-ratio of their densities. It is
cross-fitted, so it cannot find a difference in noise. What it fails to learn is missed, so the
estimates tend to be low, and those of KL most of all.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.decomposition import PCA, FastICA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_chunked
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler

from fairteach.training.regression import logistic_regression

FOLDS = 4
NEIGHBOURS = 3
WIDEN = {"tv": 1.5, "kl": 2, "reverse_kl": 2, "precision": 3, "recall": 3}
"""Factors on the variance: the classifier and the balls are fitted to a sample too. They are set by
simulating a perfect generator in one dimension, where the balls vary most."""
Measured = dict[str, tuple[float, float]]
"""Each measure's estimate and standard error."""


def compare(real: np.ndarray, generated: np.ndarray, seed: int) -> Measured:
    """KL is D(real ‖ generated). All divergences are in nats."""
    x = StandardScaler().fit_transform(np.vstack([real, generated]))
    on_real, on_generated = np.split(_log_ratio(x, seed), 2)
    margins = np.concatenate([on_real, -on_generated])
    real, generated = np.split(x, 2)
    terms = {
        "js": np.log(2) - np.logaddexp(0, -margins),
        "tv": np.sign(margins),
        "kl": on_real,
        "reverse_kl": -on_generated,
        "precision": _near(generated, real),
        "recall": _near(real, generated),
    }
    n, measured = len(real), {}
    # A classifier that finds nothing has no variance. These are the errors of one that just does.
    least = {"js": 2 / n, "tv": np.sqrt(0.75 / n), "kl": 8 / n, "reverse_kl": 8 / n}
    for name, each in terms.items():
        error = np.sqrt(WIDEN.get(name, 1) * each.var() / len(each))
        at_least = least.get(name, 2 / n) if each.mean() < 0.5 else 2 / n
        measured[name] = max(float(each.mean()), 0.0), max(error, at_least)
    return measured


def _candidates(x: np.ndarray, seed: int) -> Iterator[tuple[Any, np.ndarray]]:
    """Classifiers, each with its view of the samples."""

    def main_axes(count: int) -> np.ndarray:
        if x.shape[1] <= count or not x.any():
            return x[:, :count]
        axes = PCA(min(count, len(x) - 1), random_state=seed).fit_transform(x)
        return axes / axes[:, 0].std()

    narrow = main_axes(32)
    yield logistic_regression(min(1, 10 / x.shape[1]), max_iter=200), x
    yield LogisticRegression(max_iter=200), PolynomialFeatures().fit_transform(main_axes(16))
    for axes in [narrow, *_odd_axes(narrow, seed)]:
        curves = SplineTransformer(n_knots=11).fit_transform(axes.clip(-3, 3))
        yield LogisticRegression(max_iter=200), curves
    n_trees = int(np.clip(len(x) / 50, 20, 100))
    yield (
        HistGradientBoostingClassifier(
            max_iter=n_trees,
            max_leaf_nodes=12,
            max_bins=63,
            early_stopping=False,
            random_state=seed,
        ),
        narrow,
    )
    if len(x) >= 2000:  # it needs many samples
        yield (
            MLPClassifier(
                (64,), learning_rate_init=0.01, alpha=0.003, max_iter=30, random_state=seed
            ),
            narrow,
        )


def _odd_axes(x: np.ndarray, seed: int) -> list[np.ndarray]:
    """The few directions along which the samples are least normal, if there is a choice."""
    rank = np.linalg.matrix_rank(x, tol=1e-3 * np.sqrt(len(x)))
    if rank < 2:
        return []
    whitened = PCA(rank, whiten=True, svd_solver="full").fit_transform(x)
    axes = FastICA(whiten=False, max_iter=60, random_state=seed).fit_transform(whitened)
    return [axes[:, np.argsort(-np.abs((axes**4).mean(0) - 3))[:4]]]


def _log_ratio(x: np.ndarray, seed: int) -> np.ndarray:
    """Held-out logits of the best candidate, scaled to fit. The first half of `x` is real."""
    is_real = np.arange(len(x)) < len(x) // 2
    folds, fits = StratifiedKFold(FOLDS, shuffle=True, random_state=seed), []
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for classifier, view in _candidates(x, seed):
            p = cross_val_predict(classifier, view, is_real, cv=folds, method="predict_proba")[:, 1]
            p = p.clip(1 / len(x), 1 - 1 / len(x))  # so many samples cannot show a larger ratio
            fits.append(_scaled(np.log(p / (1 - p)), is_real))
    loss, logit = min(fits, key=lambda fit: fit[0])
    return logit if loss < np.log(2) else np.zeros(len(x))


def _scaled(logit: np.ndarray, is_real: np.ndarray) -> tuple[float, np.ndarray]:
    margins = np.where(is_real, logit, -logit)
    best = minimize_scalar(lambda scale: np.logaddexp(0, -scale * margins).mean(), bounds=(0, 1.5))
    return best.fun, best.x * logit


def _near(queries: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Kynkäänniemi et al.: whether a query is within some sample's ball of nearest neighbours."""
    radii = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(support).kneighbors()[0][:, -1] + 1e-6
    chunks = pairwise_distances_chunked(
        queries, support, reduce_func=lambda block, _: (block <= radii).any(1), working_memory=64
    )
    return np.concatenate(list(chunks))
