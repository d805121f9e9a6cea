"""Probes of a table's counterfactuals: classifiers that took no part in making them.

They tell whether the rows look real, whether the groups overlap, and what fixed columns explain.
Each imports what it needs of scikit-learn, which takes a second that most runs of `teach` can save.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy.special import ndtri

from fairteach.data.columns import MIN_ROWS, Columns
from fairteach.data.table import Table, categories, numeric_columns
from fairteach.errors import InputError

MIN_PROBE_ROWS = 20  # of each class that a probe learns to tell apart
MAX_PROBE_ROWS = 2000
MAX_WEIGHING_ROWS = 20_000
MAX_MULTIPLIED = 12  # terms
FOLDS = 5  # of the probes in the tables of a generator's quality
JUDGED_ROWS = 2000  # once those folds have held out this many, the others are not run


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
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import cross_val_predict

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
    from sklearn.preprocessing import PolynomialFeatures

    from fairteach.metrics.regression import logistic_regression

    x = np.column_stack([_as_terms(column, rows) for _, column in rows.features.items()])
    if x.shape[1] <= MAX_MULTIPLIED:  # the groups' spreads and correlations may differ too
        x = PolynomialFeatures(include_bias=False).fit_transform(x)
    chosen = _first_of_each_group(rows, order, MAX_WEIGHING_ROWS // rows.n_groups)
    model = logistic_regression(1.0, max_iter=500).fit(x[chosen], rows.group[chosen])
    return model.predict_proba(x).clip(1e-6)


def _as_terms(column: pd.Series, rows: Table) -> np.ndarray:
    """Give [row, term]: a number's normal score, or the groups' log shares of a shared value."""
    terms = []
    if is_numeric_dtype(column):
        terms.append(ndtri((column.rank() - 0.5) / column.count()).fillna(0).to_numpy()[:, None])
    value = pd.factorize(column, use_na_sentinel=False)[0]
    counts = np.zeros((value.max() + 1, rows.n_groups))
    np.add.at(counts, (value, rows.group), 1)
    is_shared = counts.sum(axis=1, keepdims=True) >= MIN_ROWS
    if is_shared.any():
        odds = (counts + 0.5) / counts.sum(axis=0)
        terms.append((np.log(odds[:, 1:] / odds[:, :1]) * is_shared)[value])
    return np.column_stack(terms or [np.zeros(len(rows))])


def probe_auc(x: pd.DataFrame, y: np.ndarray, seed: int) -> float:
    """Return the cross-validated AUC of boosted trees for `y`, or NaN with too few rows."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    if min(y.sum(), (~y).sum()) < FOLDS:
        return np.nan
    x = x.astype(dict.fromkeys(categories(x), "category"))
    judge = HistGradientBoostingClassifier(max_iter=40, random_state=seed)
    folds = list(StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(x, y))
    needed = math.ceil(FOLDS * JUDGED_ROWS / len(y))
    return float(cross_val_score(judge, x, y, cv=folds[:needed], scoring="roc_auc").mean())


def measure(
    rows: Table, versions: Sequence[pd.DataFrame], codes: pd.DataFrame | None, seed: int
) -> pd.DataFrame:
    """Return one line of measures for each group, about the rows that were moved into it.

    `realism_auc`: how well they can be told from the group's real rows; 0.5 is ideal.
    `leakage_auc`: how well the group can be read from `codes`, if there are any; 0.5 is ideal.
    `rank_correlation:COLUMN`: Spearman's with the original, in the worst group of origin.
    `unchanged:COLUMN`: the share that keeps its category.
    """
    realism = _group_aucs(rows, versions, seed)
    leakage = [np.nan] * rows.n_groups
    if all(version is codes for version in versions):  # the rows, unchanged, for both
        leakage = realism
    elif codes is not None:
        leakage = _group_aucs(rows, [codes] * rows.n_groups, seed)

    lines = []
    for group, (name, version) in enumerate(zip(rows.groups, versions, strict=True)):
        moved = rows.group != group
        before = rows.features[moved]
        after = version[moved]
        line = {"group": name, "realism_auc": realism[group], "leakage_auc": leakage[group]}
        for column in numeric_columns(before):
            correlation = _worst_rank_correlation(before[column], after[column], rows.group[moved])
            line[f"rank_correlation:{column}"] = correlation
        for column in categories(before):
            line[f"unchanged:{column}"] = (before[column] == after[column]).mean()
        lines.append(line)
    return pd.DataFrame(lines)


def _group_aucs(rows: Table, frames: Sequence[pd.DataFrame], seed: int) -> list[float]:
    """Return, for each group, how well its frame tells that group's rows from the others."""
    if rows.n_groups > 2:
        return [probe_auc(x, rows.group != group, seed) for group, x in enumerate(frames)]
    # With two groups, telling one from the rest is telling the other from the rest.
    first = probe_auc(frames[0], rows.group != 0, seed)
    if frames[1] is frames[0]:
        return [first, first]
    return [first, probe_auc(frames[1], rows.group != 0, seed)]


def _worst_rank_correlation(before: pd.Series, after: pd.Series, origin: np.ndarray) -> float:
    """Return the least of the correlations within each group of origin."""
    correlations = []
    for group in np.unique(origin):
        correlations.append(_spearman(before[origin == group], after[origin == group]))
    return np.min(correlations)


def _spearman(before: pd.Series, after: pd.Series) -> float:
    if min(before.nunique(), after.nunique()) < 2:
        return np.nan
    return before.corr(after, method="spearman")


def examples(rows: Table, versions: Sequence[pd.DataFrame], per_group: int = 3) -> pd.DataFrame:
    """Return each group's first rows, each followed by its counterfactuals."""
    n_groups = len(versions)
    keys = []
    lines = []
    for origin in range(n_groups):
        for row in np.flatnonzero(rows.group == origin)[:per_group]:
            for step in range(n_groups):
                group = (origin + step) % n_groups
                kind = "real" if group == origin else "counterfactual"
                keys.append((rows.features.index[row], kind, rows.groups[group]))
                lines.append(versions[group].iloc[[row]])
    names = ["Source row", "Version", "In group"]
    return pd.concat(lines).set_axis(pd.MultiIndex.from_tuples(keys, names=names))
