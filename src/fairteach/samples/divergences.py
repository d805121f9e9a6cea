"""Generated samples that repeat real ones. No divergence counts that as a fault.

The Fréchet and kernel distances of two samples. On Inception's features: FID and KID.

How far two equally large samples are apart: f-divergences, and precision and recall.

A classifier that tells real from generated estimates the log-ratio of their densities. It is
cross-fitted, so it cannot find a difference in noise. What it fails to learn is missed, so the
estimates tend to be low, and those of KL most of all.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import svdvals
from scipy.optimize import minimize_scalar
from scipy.stats import fisher_exact
from sklearn.decomposition import PCA, FastICA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_chunked
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler

from fairteach.metrics.regression import logistic_regression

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


BLOCK = 512  # rows of a kernel matrix that are held at once


def frechet_distance(real: np.ndarray, generated: np.ndarray) -> float:
    """|μ - μ'|² + tr(Σ + Σ' - 2 √(Σ Σ')). It is too high in small samples, and never 0."""
    a, b = (_root_of_covariance(side.astype(float)) for side in (real, generated))
    means = real.mean(0, float) - generated.mean(0, float)
    return max(float(means @ means + (a**2).sum() + (b**2).sum() - 2 * svdvals(a @ b.T).sum()), 0)


def _root_of_covariance(x: np.ndarray) -> np.ndarray:
    """A matrix R with RᵀR = Σ, and with no more rows than needed."""
    centred = (x - x.mean(0)) / np.sqrt(len(x) - 1)
    return np.asarray(np.linalg.qr(centred, mode="r")) if len(x) > x.shape[1] else centred


def kernel_distance(real: np.ndarray, generated: np.ndarray) -> tuple[float, float]:
    """The unbiased squared MMD under (x·y / d + 1)³, and the jackknife's standard error."""
    real, generated = real.astype(float), generated.astype(float)
    value, variance = 0.0, 0.0
    for ours, theirs in [(real, generated), (generated, real)]:
        n = len(ours)
        within = (_kernel_sums(ours, ours) - ((ours**2).mean(1) + 1) ** 3) / (n - 1)
        across = _kernel_sums(ours, theirs) / len(theirs)
        value += (within - across).mean()
        variance += 4 * (within - across).var(ddof=1) / n
    return float(value), float(np.sqrt(variance))


def _kernel_sums(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    blocks = (x[start : start + BLOCK] @ y.T / x.shape[1] + 1 for start in range(0, len(x), BLOCK))
    return np.concatenate([np.einsum("ij,ij,ij->i", each, each, each) for each in blocks])


RATIO = 1 / 3
"""A near copy is this much closer to one real sample than to any other."""
MAX_SEARCHED, MAX_REAL = 5000, 50_000  # samples, in the search for near copies
LEVEL = 0.001


@dataclass(frozen=True)
class Copies:
    pairs: pd.DataFrame
    """The positions of a `generated` sample and its `real` one, and whether it is `exact`."""
    share: dict[str, float]
    """Of the generated samples, the `exact` and the `near` copies."""
    floor: dict[str, float]
    """The same for each real sample against the others."""
    beyond_chance: bool

    @classmethod
    def of(cls, real: np.ndarray, generated: np.ndarray, rng: np.random.Generator) -> Self:
        ours, theirs = (
            pd.Index([hash((row + 0).tobytes()) for row in x]) for x in (real, generated)
        )
        distinct = np.flatnonzero(~ours.duplicated())
        same = ours[distinct].get_indexer(theirs)
        exact = np.flatnonzero(same >= 0)
        pairs = [pd.DataFrame({"generated": exact, "real": distinct[same[exact]], "exact": True})]
        flags = {"exact": (same >= 0, ours.duplicated(keep=False))}
        known = rng.permutation(distinct)[:MAX_REAL]
        searched = rng.permutation(len(generated))[:MAX_SEARCHED]
        flags["near"] = np.zeros(1, bool), np.zeros(1, bool)
        if len(known) > 2:
            centre, spread = real.mean(0), np.hypot(real.std(0), generated.std(0)) + 1e-30
            support = (real[known] - centre) / spread
            search = NearestNeighbors(algorithm="brute").fit(support)
            to_real, nearest = search.kneighbors((generated[searched] - centre) / spread, 2)
            among_real = search.kneighbors(support[:MAX_SEARCHED], 3)[0][:, 1:]
            near = _stands_out(to_real) & (same[searched] < 0)
            flags["near"] = near, _stands_out(among_real) & ~flags["exact"][1][known[:MAX_SEARCHED]]
            found = {"generated": searched[near], "real": known[nearest[near, 0]], "exact": False}
            pairs.append(pd.DataFrame(found))
        return cls(
            pd.concat(pairs).sort_values("generated", ignore_index=True),
            {kind: float(sides[0].mean()) for kind, sides in flags.items()},
            {kind: float(sides[1].mean()) for kind, sides in flags.items()},
            any(_more_often(*sides) for sides in flags.values()),
        )


def _stands_out(distances: np.ndarray) -> np.ndarray:
    return distances[:, 0] < RATIO * distances[:, 1]


def _more_often(generated: np.ndarray, real: np.ndarray) -> bool:
    counts = [[side.sum(), (~side).sum()] for side in (generated, real)]
    return bool(fisher_exact(counts, alternative="greater").pvalue < LEVEL)
