"""How far generated samples are from equally many real ones.

A classifier that tells real from generated estimates the log-ratio of their densities, from which
the f-divergences follow. It is cross-fitted, so it cannot find a difference in noise. What it fails
to learn is missed, so the estimates tend to be low, and those of KL most of all.

Precision, recall, and the Fréchet and kernel distances need no classifier. On Inception's features,
the last two are FID and KID.
"""

import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import svdvals
from scipy.optimize import minimize_scalar
from sklearn.base import ClassifierMixin, clone
from sklearn.decomposition import PCA, FastICA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_chunked
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler

from fairteach.metrics.regression import logistic_regression
from fairteach.samples.pair_counts import PairCounts, levels_of

FOLDS = 4
NEIGHBOURS = 3
MIN_FOR_NETWORK = 2000
"""With fewer samples on both sides together, a neural network is not worth trying."""
MIN_FOR_HEAT = 2000
"""With so many, the first fold shows well enough which classifiers are worth the other folds."""
FINALISTS = 2
MAX_RAW_ALONE = 64
"""Trees miss a difference that is spread over more columns, so they try the components too."""
RECALL_QUERIES = 3000
"""A mean recall takes subsamples until so many real samples were looked up."""
MAX_RECALL_DRAWS = 20
KERNEL_BLOCK = 256
"""The side of the square of a kernel matrix that is held at once, within the cache."""
VARIANCE_FACTORS = {"js": 1, "tv": 1.5, "kl": 2, "reverse_kl": 2, "precision": 3, "recall": 3}
"""The classifier and the balls are fitted to a sample too, which adds variance. The factors are set
by simulating a perfect generator in one dimension, where the balls vary most."""


class Measurement(NamedTuple):
    """The estimate of one measure, and its standard error."""

    value: float
    standard_error: float


def compare(
    real: np.ndarray, generated: np.ndarray, seed: int, raw_columns: pd.DataFrame | None = None
) -> dict[str, Measurement]:
    """Estimate four f-divergences, precision and recall.

    Parameters
    ----------
    real, generated : ndarray of shape (n_samples, n_features)
        Equally many samples of each side.
    seed : int
        The seed of the folds and the classifiers.
    raw_columns : DataFrame, optional
        The same samples for the trees, the real ones first, with a category as one column.

    Returns
    -------
    dict of Measurement
        `js`, `tv`, `kl`, `reverse_kl`, `precision` and `recall`. KL is D(real ‖ generated), and
        the divergences are in nats.
    """
    x = StandardScaler().fit_transform(np.vstack([real, generated]))
    real, generated = np.split(x, 2)
    on_real, on_generated = np.split(_log_ratio(x, raw_columns, seed), 2)
    margins = np.concatenate([on_real, -on_generated])
    terms = {
        "js": np.log(2) - np.logaddexp(0, -margins),
        "tv": np.sign(margins),
        "kl": on_real,
        "reverse_kl": -on_generated,
        "precision": _in_support(generated, real),
        "recall": _in_support(real, generated),
    }
    return {measure: _mean_of(terms[measure], measure, len(real)) for measure in terms}


def _mean_of(terms: np.ndarray, measure: str, n_samples: int) -> Measurement:
    """Average a measure's terms, of which each sample gives one."""
    mean = float(terms.mean())
    error = np.sqrt(VARIANCE_FACTORS[measure] * terms.var() / len(terms))
    # A classifier that finds nothing has no variance. These are the errors of one that just does.
    if mean < 0.5 and measure == "tv":
        least_error = np.sqrt(0.75 / n_samples)
    elif mean < 0.5 and measure in ("kl", "reverse_kl"):
        least_error = 8 / n_samples
    else:
        least_error = 2 / n_samples
    return Measurement(max(mean, 0.0), max(error, least_error))


class _Candidate:
    """A classifier of real against generated, which is cross-fitted one fold at a time."""

    def __init__(self, classifier: ClassifierMixin, features: np.ndarray) -> None:
        self.classifier = classifier
        self.features = features
        self.is_real = np.arange(len(features)) < len(features) // 2
        self.logits = np.full(len(features), np.nan)

    def fit_fold(self, train: np.ndarray, test: np.ndarray) -> None:
        """Learn from the rows `train`, and keep the logits of the rows `test`."""
        model = clone(self.classifier).fit(self.features[train], self.is_real[train])
        least = 1 / len(self.features)  # so many samples cannot show a larger ratio
        p_real = model.predict_proba(self.features[test])[:, 1].astype(float).clip(least, 1 - least)
        self.logits[test] = np.log(p_real / (1 - p_real))

    def scaled(self) -> tuple[np.ndarray, float]:
        """Return the held-out logits so far at their best temperature, and their loss."""
        is_done = ~np.isnan(self.logits)
        return _temperature_scaled(self.logits[is_done], self.is_real[is_done])

    def loss(self) -> float:
        """Return the log loss on the folds so far."""
        return self.scaled()[1]


def _log_ratio(x: np.ndarray, raw_columns: pd.DataFrame | None, seed: int) -> np.ndarray:
    """Return the held-out logits of the best classifier. The first half of `x` is real."""
    is_real = np.arange(len(x)) < len(x) // 2
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(x, is_real)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        candidates = list(_candidates(x, raw_columns, seed))
        for train, test in folds:
            for candidate in candidates:
                candidate.fit_fold(train, test)
            if len(x) >= MIN_FOR_HEAT:
                candidates = sorted(candidates, key=_Candidate.loss)[:FINALISTS]
    logits, loss = min(candidates, key=_Candidate.loss).scaled()
    is_better_than_a_coin = loss < np.log(2)
    return logits if is_better_than_a_coin else np.zeros(len(x))


def _temperature_scaled(logits: np.ndarray, is_real: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the multiple of the logits that has the least log loss, and that loss."""
    margins = np.where(is_real, logits, -logits)

    def log_loss(scale: float) -> float:
        return np.logaddexp(0, -scale * margins).mean()

    best = minimize_scalar(log_loss, bounds=(0, 1.5))
    return best.x * logits, best.fun


def _candidates(x: np.ndarray, raw_columns: pd.DataFrame | None, seed: int) -> Iterator[_Candidate]:
    """Yield the classifiers to try, each with the features that it learns from."""
    yield _Candidate(logistic_regression(min(1, 10 / x.shape[1]), max_iter=200), x)

    quadratic = PolynomialFeatures().fit_transform(principal_components(x, 16, seed))
    yield _Candidate(LogisticRegression(max_iter=200), quadratic.astype(np.float32))

    components = principal_components(x, 32, seed)
    yield _Candidate(LogisticRegression(max_iter=200), _splines(components))

    least_normal = _least_normal_components(components, seed)
    if least_normal is not None:
        yield _Candidate(LogisticRegression(max_iter=200), _splines(least_normal))

    trees = HistGradientBoostingClassifier(
        max_iter=int(np.clip(len(x) / 20, 30, 100)),
        max_leaf_nodes=12,
        max_bins=63,
        early_stopping=False,
        random_state=seed,
    )
    if raw_columns is None or raw_columns.shape[1] > MAX_RAW_ALONE:
        yield _Candidate(trees, components)
    if raw_columns is not None:
        is_category = (raw_columns.dtypes == "category").to_numpy()
        trees = clone(trees).set_params(
            categorical_features=is_category, max_bins=255, learning_rate=0.15, min_samples_leaf=10
        )
        yield _Candidate(trees, raw_columns.to_numpy(float))
        levels = levels_of(raw_columns)
        if levels is not None:
            yield _Candidate(PairCounts(), levels)

    if len(x) >= MIN_FOR_NETWORK:
        batch_size = int(np.clip(len(x) // 20, 200, 500))  # with the rate, so it finds as much
        network = MLPClassifier(
            hidden_layer_sizes=(64,),
            batch_size=batch_size,
            learning_rate_init=0.01 * (batch_size / 200),
            alpha=0.003,
            max_iter=30,
            random_state=seed,
        )
        yield _Candidate(network, components.astype(np.float32))


def _splines(x: np.ndarray) -> np.ndarray:
    return SplineTransformer(n_knots=11).fit_transform(x.clip(-3, 3)).astype(np.float32)


def principal_components(x: np.ndarray, n_components: int, seed: int) -> np.ndarray:
    """Reduce `x` to at most so many columns."""
    if x.shape[1] <= n_components or not x.any():
        return x[:, :n_components]
    components = PCA(min(n_components, len(x) - 1), random_state=seed).fit_transform(x)
    return components / components[:, 0].std()


def _least_normal_components(x: np.ndarray, seed: int) -> np.ndarray | None:
    """Project `x` on the four directions in which it is least normal, if there is a choice."""
    rank = np.linalg.matrix_rank(x, tol=1e-3 * np.sqrt(len(x)))
    if rank < 2:
        return None
    whitened = PCA(rank, whiten=True, svd_solver="full").fit_transform(x)
    components = FastICA(whiten=False, max_iter=60, random_state=seed).fit_transform(whitened)
    excess_kurtosis = (components**4).mean(axis=0) - 3
    return components[:, np.argsort(-np.abs(excess_kurtosis))[:4]]


def mean_recall(x: np.ndarray, draw: Callable[[], tuple[np.ndarray, np.ndarray]]) -> float:
    """Average the recall of `compare` over subsamples, since that of a single small one is noisy.

    `draw` gives the positions in `x` of some real samples, and of equally many generated ones.
    """
    values: list[float] = []
    n_queries = 0
    while n_queries < RECALL_QUERIES and len(values) < MAX_RECALL_DRAWS:
        real, generated = draw()
        both = StandardScaler().fit_transform(x[np.concatenate([real, generated])])
        values.append(_in_support(*np.split(both, 2)).mean())
        n_queries += len(real)
    return float(np.mean(values))


def _in_support(queries: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Say whether each query is in some sample's ball of neighbours, as Kynkäänniemi et al. do."""
    distances, _ = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(support).kneighbors()
    radii = distances[:, -1] + 1e-4  # a repeat is in its ball, however the distance rounds
    squared_radii = radii**2

    def in_some_ball(block: np.ndarray, _start: int) -> np.ndarray:
        return (block <= squared_radii).any(axis=1)

    blocks = pairwise_distances_chunked(
        queries, support, reduce_func=in_some_ball, working_memory=4, squared=True
    )
    return np.concatenate(list(blocks))


def frechet_distance(real: np.ndarray, generated: np.ndarray) -> float:
    """Return |μ - μ'|² + tr(Σ + Σ' - 2 √(Σ Σ')). It is too high in small samples, and never 0."""
    shift = real.mean(axis=0, dtype=float) - generated.mean(axis=0, dtype=float)
    real_root = _covariance_root(real.astype(float))
    generated_root = _covariance_root(generated.astype(float))
    real_trace = (real_root**2).sum()
    generated_trace = (generated_root**2).sum()
    cross_trace = svdvals(real_root @ generated_root.T).sum()
    return max(float(shift @ shift + real_trace + generated_trace - 2 * cross_trace), 0)


def _covariance_root(x: np.ndarray) -> np.ndarray:
    """Return a matrix R with RᵀR = Σ, and with no more rows than needed."""
    n_samples, n_features = x.shape
    centred = (x - x.mean(axis=0)) / np.sqrt(n_samples - 1)
    if n_samples <= n_features:
        return centred
    return np.asarray(np.linalg.qr(centred, mode="r"))


def kernel_distance(real: np.ndarray, generated: np.ndarray) -> Measurement:
    """Return the unbiased squared MMD under (x·y / d + 1)³, with the jackknife's standard error."""
    real = real.astype(float)
    generated = generated.astype(float)
    value = 0.0
    variance = 0.0
    for side, sums_across in zip([real, generated], _kernel_sums(real, generated), strict=True):
        with_itself = ((side**2).mean(axis=1) + 1) ** 3
        within = (_kernel_sums(side, side)[0] - with_itself) / (len(side) - 1)
        across = sums_across / (len(real) + len(generated) - len(side))
        value += (within - across).mean()
        variance += 4 * (within - across).var(ddof=1) / len(side)
    return Measurement(float(value), float(np.sqrt(variance)))


def _kernel_sums(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add up the kernel over `y` for each row of `x`, and over `x` for each row of `y`."""
    left = np.column_stack([x / x.shape[1], np.ones(len(x))])
    right = np.column_stack([y, np.ones(len(y))])
    of_x = np.zeros(len(x))
    of_y = np.zeros(len(y))
    for first, second in product(range(0, len(x), KERNEL_BLOCK), range(0, len(y), KERNEL_BLOCK)):
        if x is y and second < first:  # its mirror image has been counted
            continue
        rows = slice(first, first + KERNEL_BLOCK)
        columns = slice(second, second + KERNEL_BLOCK)
        base = left[rows] @ right[columns].T
        kernel = base * base * base
        of_x[rows] += kernel.sum(axis=1)
        if x is not y:
            of_y[columns] += kernel.sum(axis=0)
        elif second > first:
            of_x[columns] += kernel.sum(axis=0)
    return of_x, of_x if x is y else of_y
