"""How far a flip test can be trusted: do counterfactuals look real, and do the groups overlap?"""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from fairteach.data.table import categories

ROWS, FEWEST = 2000, 20  # of each kind that a probe learns to tell apart


def pairwise_auc(x: pd.DataFrame, kind: np.ndarray, n_kinds: int) -> np.ndarray:
    """[kind, kind]: how well boosted trees tell two kinds of rows apart. 0.5 is not at all."""
    found, sizes = np.full((n_kinds, n_kinds), np.nan), np.bincount(kind, minlength=n_kinds)
    kinds = np.flatnonzero(sizes >= FEWEST)
    if len(kinds) < 2:
        return found
    each = min(ROWS, max(4 * ROWS // len(kinds), FEWEST))
    rows = np.concatenate([np.flatnonzero(kind == one)[:each] for one in kinds])
    x, kind = x.iloc[rows], kind[rows]
    trees = HistGradientBoostingClassifier(max_iter=30, max_leaf_nodes=12, learning_rate=0.2)
    x = x.astype(dict.fromkeys(categories(x), "category"))
    logs = np.log(cross_val_predict(trees, x, kind, cv=2, method="predict_proba"))
    for a, b in zip(*np.triu_indices(len(kinds), 1), strict=True):
        pair = np.isin(kind, kinds[[a, b]])
        auc = roc_auc_score(kind[pair] == kinds[a], logs[pair, a] - logs[pair, b])
        found[kinds[a], kinds[b]] = found[kinds[b], kinds[a]] = auc
    return found
