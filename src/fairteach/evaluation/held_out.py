"""Before and after teaching, on held-out rows: the content of report.json."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from fairteach.metrics.audit import audit_counts
from fairteach.metrics.classification import confusion, error_rate, nearly_constant
from fairteach.teaching.settings import Goal

DRAWS = 2000
OBJECTIVES = ("error", "balanced_error")
RATES = {"tpr": [1], "fpr": [0], "positive_rate": [0, 1]}
"""The labels of the rows that each is a share of."""
Tree = dict[str, Any]


def weigh(rows: pd.DataFrame, constrained: Sequence[str], goal: Goal, base_rate: float) -> Tree:
    """`rows` has `label`, `group`, `before` and `prediction`. `base_rate` is that of training.

    Errors are those of all rows, and gaps those between the constrained groups.
    """
    groups = [*constrained, *sorted(set(rows["group"]) - set(constrained))]
    code = pd.Index(groups).get_indexer(pd.Index(rows["group"]))
    label, before, after = rows[["label", "before", "prediction"]].to_numpy().T
    guesses = {"before": before, "after": after, "constant": np.full(len(rows), base_rate > 0.5)}
    counts = {name: confusion(label, guess, code, len(groups)) for name, guess in guesses.items()}
    errors = _errors(label, np.column_stack(list(guesses.values())))
    report: Tree = {
        name: errors[name] | {"gap": _gap(counts[name][: len(constrained)], constrained, goal)}
        for name in guesses
    }
    low, high = report["after"]["gap"]["interval"] or (-np.inf, np.inf)
    verdict = "met" if high <= goal.max_gap else "not_met" if low > goal.max_gap else "cannot_tell"
    warnings = [
        f"No held-out row of `{constrained[group]}` has label {missing}, so a rate is undefined."
        for group, missing in np.argwhere(counts["after"][: len(constrained)].sum(2) == 0)
    ]
    if nearly_constant(counts["before"]):
        warnings.append("The model before teaching is nearly constant, so its gap says little.")
    by_group = {
        name: {"constrained": name in constrained, **_group(rows[rows["group"] == name])}
        for name in groups
    }
    return {
        "verdict": verdict,
        "criterion": goal.criterion,
        "objective": goal.objective,
        "max_gap": goal.max_gap,
        **report,
        "change": errors["change"],
        "by_group": by_group,
        "warnings": warnings,
    }


def _estimate(value: float, low: float, high: float) -> Tree:
    """What is undefined is None."""
    interval = None if np.isnan([value, low, high]).any() else [float(low), float(high)]
    return {"value": None if np.isnan(value) else float(value), "interval": interval}


def _errors(label: np.ndarray, guesses: np.ndarray) -> Tree:
    """Before, after and constant, and the change, with intervals from one bootstrap of the rows."""
    kinds, sizes = np.unique(np.column_stack([label, guesses]), axis=0, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(len(label), sizes / len(label), DRAWS)
    cells = np.eye(4)[kinds[:, :1] * 2 + kinds[:, 1:]]  # [kind, model, label and prediction]
    counts = np.tensordot(np.vstack([sizes, drawn]), cells, 1).reshape(-1, 3, 1, 2, 2)
    found: Tree = {name: {} for name in ("before", "after", "constant", "change")}
    for objective in OBJECTIVES:
        before, after, constant = error_rate(counts, objective).T  # type: ignore[arg-type]
        for name, values in zip(found, [before, after, constant, after - before], strict=True):
            found[name][objective] = _estimate(values[0], *np.quantile(values[1:], [0.025, 0.975]))
    return found


def _gap(counts: np.ndarray, groups: Sequence[str], goal: Goal) -> Tree:
    found = audit_counts(counts, pd.Index(groups), DRAWS, np.random.default_rng(0))
    line = found.gaps.loc[goal.criterion].to_dict()
    floors = {
        name: None if np.isnan(line[name]) else float(line[name])
        for name in ("noise_floor", "noise_floor_95")
    }
    return _estimate(line["difference"], line["low"], line["high"]) | floors


def _group(rows: pd.DataFrame) -> Tree:
    """Each rate before and after, and whether the change is beyond chance (McNemar's test)."""
    found: Tree = {"count": len(rows), "positives": int(rows["label"].sum())}
    for rate, labels in RATES.items():
        chosen = rows[rows["label"].isin(labels)]
        before, after = chosen["before"], chosen["prediction"]
        up, down = int((after > before).sum()), int((after < before).sum())
        found[rate] = {
            "before": _share(before),
            "after": _share(after),
            "newly_flagged": up,
            "no_longer_flagged": down,
            "beyond_chance": bool(up + down and binomtest(up, up + down).pvalue < 0.05),
        }
    return found


def _share(hits: pd.Series) -> Tree:
    if hits.empty:
        return _estimate(np.nan, np.nan, np.nan)
    interval = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return _estimate(hits.mean(), *interval)
