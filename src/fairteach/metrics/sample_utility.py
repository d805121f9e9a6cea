"""Train on generated samples, test on real ones: what each group pays for the substitute."""

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairteach.metrics.rates import ALPHA
from fairteach.training.regression import logistic_regression

FOLDS = 4
MAX_TRAINING, MAX_TESTED = 20_000, 200_000
FIELDS = ["error", "real_error", "excess_error", "excess_error_low", "excess_error_high"]


def train_on_generated(
    x: np.ndarray,
    label: np.ndarray,
    n_real: int,
    real_rows: list[np.ndarray],
    wide: bool,
    seed: int,
) -> pd.DataFrame:
    """For each group's `real_rows`, the errors of models that learnt from equally many rows.

    The first `n_real` rows are real. The model of real rows is cross-fitted.
    """
    rng = np.random.default_rng(seed)
    tested = rng.permutation(n_real)[:MAX_TESTED]
    wrong = np.full((2, n_real), np.nan)
    for train, test in KFold(min(FOLDS, n_real)).split(tested):
        size, rows = min(len(train), len(x) - n_real, MAX_TRAINING), tested[test]
        generated = n_real + rng.choice(len(x) - n_real, size, replace=False)
        for side, source in enumerate([generated, rng.choice(tested[train], size, replace=False)]):
            model = _learner(label[source], wide, seed).fit(x[source], label[source])
            wrong[side, rows] = model.predict(x[rows]) != label[rows]
    lines = []
    for rows in real_rows:
        both = pd.DataFrame(wrong[:, rows].T).dropna()
        excess = both[0] - both[1]
        reach = -ndtri(ALPHA / 2) * np.maximum(excess.sem(), 1 / max(len(both), 1))
        lines.append([*both.mean(), excess.mean(), excess.mean() - reach, excess.mean() + reach])
    return pd.DataFrame(lines, columns=FIELDS)


def _learner(label: np.ndarray, wide: bool, seed: int) -> ClassifierMixin:
    if np.ptp(label) == 0:
        return DummyClassifier()
    if wide:
        return make_pipeline(StandardScaler(), logistic_regression(0.01, max_iter=500))
    return HistGradientBoostingClassifier(
        max_iter=60, max_leaf_nodes=15, max_bins=63, early_stopping=False, random_state=seed
    )
