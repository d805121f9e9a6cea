"""Classifiers that check a flip test: whether its rows look real, and what fixed columns tell."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from fairteach.data.columns import Columns, FeatureEncoder
from fairteach.data.table import Table, categories
from fairteach.errors import InputError
from fairteach.metrics.regression import logistic_regression

MIN_PROBE_ROWS = 20  # of each class that a probe learns to tell apart
MAX_PROBE_ROWS = 2000
MAX_WEIGHING_ROWS = 20_000


def probe(
    rows: Table, versions: list[pd.DataFrame], order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Measure whether the counterfactuals look real, and whether the groups overlap.

    Parameters
    ----------
    rows : Table
        The real rows.
    versions : list of pandas.DataFrame
        Their features in each group.
    order : numpy.ndarray
        The positions of the rows, in an order that their values fix. The first of each group
        are used.

    Returns
    -------
    realism : numpy.ndarray of shape (n_groups,)
        The AUC at telling the rows that were moved into a group from its real rows.
    separation : numpy.ndarray of shape (n_groups, n_groups)
        The AUC at telling two groups' real rows apart. Either is NaN for too few rows.
    """
    chosen = _first_of_each_group(rows, order, MAX_PROBE_ROWS)
    real = rows.take(chosen)
    realism = np.full(rows.n_groups, np.nan)
    try:
        columns = Columns.fit(real.features)
    except InputError:  # so few rows that no column varies
        return realism, np.full((rows.n_groups, rows.n_groups), np.nan)
    for target, version in enumerate(versions):
        is_real = (real.group == target).astype(int)
        realism[target] = _pairwise_auc(columns.apply(version.iloc[chosen]), is_real, 2)[0, 1]
    separation = _pairwise_auc(columns.apply(real.features), real.group, rows.n_groups)
    return realism, separation


def _first_of_each_group(rows: Table, order: np.ndarray, n_rows: int) -> np.ndarray:
    place_in_group = pd.Series(rows.group[order]).groupby(rows.group[order]).cumcount()
    return order[place_in_group < n_rows]


def _pairwise_auc(X: pd.DataFrame, y: np.ndarray, n_classes: int) -> np.ndarray:
    """Give [class, class]: how well boosted trees tell two classes apart. 0.5 is not at all."""
    aucs = np.full((n_classes, n_classes), np.nan)
    classes = np.flatnonzero(np.bincount(y, minlength=n_classes) >= MIN_PROBE_ROWS)
    if len(classes) < 2:
        return aucs
    per_class = np.clip(4 * MAX_PROBE_ROWS // len(classes), MIN_PROBE_ROWS, MAX_PROBE_ROWS)
    chosen = np.concatenate([np.flatnonzero(y == label)[:per_class] for label in classes])
    X = X.iloc[chosen]
    X = X.astype(dict.fromkeys(categories(X), "category"))
    y = y[chosen]
    trees = HistGradientBoostingClassifier(max_iter=30, max_leaf_nodes=12, learning_rate=0.2)
    log_probabilities = np.log(cross_val_predict(trees, X, y, cv=2, method="predict_proba"))
    for (i, first), (j, second) in combinations(enumerate(classes), 2):
        in_pair = np.isin(y, [first, second])
        log_odds = log_probabilities[in_pair, i] - log_probabilities[in_pair, j]
        aucs[first, second] = roc_auc_score(y[in_pair] == first, log_odds)
        aucs[second, first] = aucs[first, second]
    return aucs


def group_probabilities(rows: Table, order: np.ndarray) -> np.ndarray:
    """Give [row, group]: how likely each group is, given the features, by logistic regression.

    It learns from the first rows of each group in `order`. So a group's column is right only up
    to a constant factor.
    """
    try:
        features = Columns.fit(rows.features).apply(rows.features)
    except InputError:  # no column varies
        return np.ones((len(rows), rows.n_groups))
    encoder = FeatureEncoder.fit(replace(rows, features=features), sees_group=False)
    x = encoder.matrix(features, rows.group)
    squares = x[:, : len(encoder.mean)].clip(-3, 3) ** 2  # the groups' spreads may differ too
    x = np.column_stack([x, squares])
    chosen = _first_of_each_group(rows, order, MAX_WEIGHING_ROWS // rows.n_groups)
    model = logistic_regression(1.0, max_iter=500).fit(x[chosen], rows.group[chosen])
    return model.predict_proba(x).clip(1e-6)
