"""How good counterfactuals are, judged on held-out rows by models that took no part in training."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

from fairteach.data.table import Table, categories, numeric_columns

FOLDS = 5


def probe_auc(x: pd.DataFrame, y: np.ndarray, seed: int) -> float:
    """Cross-validated AUC of boosted trees at telling `y` from `x`. NaN with too few rows."""
    if min(y.sum(), (~y).sum()) < FOLDS:
        return np.nan
    x = x.astype(dict.fromkeys(categories(x), "category"))
    judge = HistGradientBoostingClassifier(max_iter=40, random_state=seed)
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    return float(cross_val_score(judge, x, y, cv=folds, scoring="roc_auc").mean())


def measure(
    rows: Table, versions: Sequence[pd.DataFrame], codes: pd.DataFrame | None, seed: int
) -> pd.DataFrame:
    """One line for each group, about the rows that were moved into it.

    `realism_auc`: how well they can be told from the group's real rows; 0.5 is ideal.
    `leakage_auc`: how well the group can be read from `codes`, if there are any; 0.5 is ideal.
    `rank_correlation:COLUMN`: Spearman's with the original, in the worst group of origin.
    `unchanged:COLUMN`: the share that keeps its category.
    """
    lines = []
    probed: dict[tuple[int, int], float] = {}

    def probe(x: pd.DataFrame, group: int) -> float:
        """With two groups, telling one from the rest is telling the other from the rest."""
        key = id(x), group if rows.n_groups > 2 else 0
        if key not in probed:
            probed[key] = probe_auc(x, rows.group != key[1], seed)
        return probed[key]

    for group, (name, version) in enumerate(zip(rows.groups, versions, strict=True)):
        moved = rows.group != group
        line = {
            "group": name,
            "realism_auc": probe(version, group),
            "leakage_auc": np.nan if codes is None else probe(codes, group),
        }
        before, after, origin = rows.features[moved], version[moved], rows.group[moved]
        for column in numeric_columns(before):
            line[f"rank_correlation:{column}"] = np.min(
                [
                    _spearman(before[column][origin == other], after[column][origin == other])
                    for other in np.unique(origin)
                ]
            )
        for column in categories(before):
            line[f"unchanged:{column}"] = (before[column] == after[column]).mean()
        lines.append(line)
    return pd.DataFrame(lines)


def _spearman(before: pd.Series, after: pd.Series) -> float:
    if min(before.nunique(), after.nunique()) < 2:
        return np.nan
    return before.corr(after, method="spearman")


def examples(rows: Table, versions: Sequence[pd.DataFrame], per_group: int = 3) -> pd.DataFrame:
    """Each group's first rows, each followed by its counterfactuals."""
    keys, lines = [], []
    for own in range(len(versions)):
        for row in np.flatnonzero(rows.group == own)[:per_group]:
            for group in [*range(own, len(versions)), *range(own)]:
                kind = "real" if group == own else "counterfactual"
                keys.append((rows.features.index[row], kind, rows.groups[group]))
                lines.append(versions[group].iloc[[row]])
    names = ["Source row", "Version", "In group"]
    return pd.concat(lines).set_axis(pd.MultiIndex.from_tuples(keys, names=names))
