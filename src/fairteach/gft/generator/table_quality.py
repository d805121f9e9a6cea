"""The quality of a table's counterfactuals, judged by models that took no part in training."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

from fairteach.data.table import Table, categories, numeric_columns

FOLDS = 5


def probe_auc(x: pd.DataFrame, y: np.ndarray, seed: int) -> float:
    """Return the cross-validated AUC of boosted trees for `y`, or NaN with too few rows."""
    if min(y.sum(), (~y).sum()) < FOLDS:
        return np.nan
    x = x.astype(dict.fromkeys(categories(x), "category"))
    judge = HistGradientBoostingClassifier(max_iter=40, random_state=seed)
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    return float(cross_val_score(judge, x, y, cv=folds, scoring="roc_auc").mean())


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
    if codes is not None:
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
