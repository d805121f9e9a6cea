"""Two checks that say what is wrong with a generator, where a divergence only says how much.

They find the columns in which a group's rows differ, and what each group loses when a model learns
from generated samples.
"""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, ks_2samp
from sklearn.base import ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairteach.metrics.intervals import Z
from fairteach.metrics.regression import logistic_regression
from fairteach.samples.oracle import GroupRows

COLUMNS_LEVEL = 0.01
"""The rate of false alarms, for all columns and groups together."""
RARE = 10
"""Categories with fewer rows, on both sides together, are tested as one."""

FOLDS = 4
MAX_TRAINING = 20_000
MAX_TESTED = 200_000


class _Statistic(NamedTuple):
    """A statistic of one column, and its value on each side."""

    name: str
    real: float
    generated: float


def differing_columns(
    columns: Mapping[Hashable, pd.Series], groups: list[GroupRows]
) -> pd.DataFrame:
    """List the columns in which a group's generated rows differ beyond chance, largest first.

    Parameters
    ----------
    columns : mapping of Series
        The pooled samples' columns, as floats or text.
    groups : list of GroupRows
        The groups to test, with their positions in the columns.

    Returns
    -------
    DataFrame
        The `group` and the `column`, the `distance` and its Bonferroni-corrected `p_value`, and the
        `statistic` that changed most, with its `real` and `generated` value.
    """
    n_tests = len(columns) * len(groups)
    lines = []
    for group in groups:
        for name, values in columns.items():
            real = values.iloc[group.real]
            generated = values.iloc[group.generated]
            distance, p_value = column_distance(real, generated)
            p_value *= n_tests
            if p_value < COLUMNS_LEVEL:
                lines.append([group.name, name, distance, p_value, *_most_changed(real, generated)])
    fields = ["group", "column", "distance", "p_value", "statistic", "real", "generated"]
    table = pd.DataFrame(lines, columns=fields)
    return table.sort_values("distance", ascending=False, kind="stable", ignore_index=True)


def column_distance(real: pd.Series, generated: pd.Series) -> tuple[float, float]:
    """Return the distance of two columns, from 0 to 1, and its p-value.

    It is Kolmogorov and Smirnov's for numbers, and total variation for categories.
    """
    if real.dtype == float:
        test = ks_2samp(real.fillna(-np.inf), generated.fillna(-np.inf), method="asymp")
        return float(test.statistic), float(test.pvalue)
    counts = _category_counts(real, generated).to_numpy()
    shares = counts / counts.sum(axis=0)
    distance = np.abs(shares[:, 1] - shares[:, 0]).sum() / 2
    is_rare = counts.sum(axis=1) < RARE
    merged = np.vstack([counts[~is_rare], counts[is_rare].sum(axis=0)])
    test = chi2_contingency(merged[merged.any(axis=1)])
    return float(distance), float(test.pvalue)


def _category_counts(real: pd.Series, generated: pd.Series) -> pd.DataFrame:
    counts = [real.value_counts(dropna=False), generated.value_counts(dropna=False)]
    return pd.concat(counts, axis=1, keys=["real", "generated"]).fillna(0)


def _most_changed(real: pd.Series, generated: pd.Series) -> _Statistic:
    """Pick the statistic that best shows how two columns differ."""
    if real.dtype != float:
        shares = _category_counts(real, generated) / [len(real), len(generated)]
        changes = (shares["real"] - shares["generated"]).abs()
        category = shares.iloc[changes.argmax()]
        name = "share missing" if pd.isna(category.name) else f"share of `{category.name}`"
        return _Statistic(name, category["real"], category["generated"])

    spread = pd.concat([real, generated]).std() or 1.0
    units = {  # in which each statistic's change is weighed against the others
        _Statistic("share missing", real.isna().mean(), generated.isna().mean()): 0.5,
        _Statistic("mean", real.mean(), generated.mean()): spread,
        _Statistic("standard deviation", real.std(), generated.std()): spread,
        _Statistic("share of whole numbers", _share_whole(real), _share_whole(generated)): 2,
    }

    def change(statistic: _Statistic) -> float:
        return np.nan_to_num(abs(statistic.real - statistic.generated) / units[statistic])

    return max(units, key=change)


def _share_whole(values: pd.Series) -> float:
    return (values % 1 == 0).mean()


def train_on_generated(
    x: np.ndarray, labels: np.ndarray, real_groups: np.ndarray, *, linear: bool, seed: int
) -> pd.DataFrame:
    """Train on generated samples and test on real ones, to see what each group pays for that.

    The baseline is a cross-fitted model that learns from equally many real samples.

    Parameters
    ----------
    x : ndarray of shape (n_real + n_generated, n_features)
        The real samples, and then the generated ones.
    labels : ndarray of shape (n_real + n_generated,)
        Each sample's class, as a code.
    real_groups : ndarray of shape (n_real,)
        Each real sample's group, as a code.
    linear : bool
        Whether the model is a logistic regression, which suits long vectors, or boosted trees.
    seed : int
        The seed of the subsamples and the trees.

    Returns
    -------
    DataFrame
        By the group's code: the `error` after learning from generated samples, the baseline's
        `real_error`, and their difference `excess_error`, with `_low` and `_high`.
    """
    rng = np.random.default_rng(seed)
    n_real = len(real_groups)
    n_generated = len(x) - n_real
    tested = rng.permutation(n_real)[:MAX_TESTED]
    mistakes = {"generated": np.full(n_real, np.nan), "real": np.full(n_real, np.nan)}
    for train, test in KFold(min(FOLDS, n_real)).split(tested):
        size = min(len(train), n_generated, MAX_TRAINING)
        training_rows = {
            "generated": n_real + rng.choice(n_generated, size, replace=False),
            "real": rng.choice(tested[train], size, replace=False),
        }
        test_rows = tested[test]
        for side, rows in training_rows.items():
            model = _learner(labels[rows], linear, seed).fit(x[rows], labels[rows])
            mistakes[side][test_rows] = model.predict(x[test_rows]) != labels[test_rows]

    by_group = pd.DataFrame(mistakes).groupby(real_groups)
    errors = {code: _paired_errors(rows.dropna()) for code, rows in by_group}
    return pd.DataFrame.from_dict(errors, orient="index")


def _learner(labels: np.ndarray, linear: bool, seed: int) -> ClassifierMixin:
    if np.ptp(labels) == 0:
        return DummyClassifier()
    if linear:
        return make_pipeline(StandardScaler(), logistic_regression(0.01, max_iter=500))
    return HistGradientBoostingClassifier(
        max_iter=60, max_leaf_nodes=15, max_bins=63, early_stopping=False, random_state=seed
    )


def _paired_errors(mistakes: pd.DataFrame) -> dict[str, float]:
    """Compare the two models on the same rows. The interval is never a single point."""
    excess = mistakes["generated"] - mistakes["real"]
    one_row = 1 / max(len(mistakes), 1)
    half_width = Z * np.maximum(excess.sem(), one_row)
    return {
        "error": mistakes["generated"].mean(),
        "real_error": mistakes["real"].mean(),
        "excess_error": excess.mean(),
        "excess_error_low": excess.mean() - half_width,
        "excess_error_high": excess.mean() + half_width,
    }
