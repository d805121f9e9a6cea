"""Before and after teaching, on held-out rows: the content of report.json."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from fairteach.metrics.audit import audit_counts
from fairteach.metrics.classification import (
    Objective,
    confusion,
    error_rate,
    nearly_constant,
    positive_rates,
)
from fairteach.teaching.settings import Goal

DRAWS = 2000
OBJECTIVES: tuple[Objective, ...] = ("error", "balanced_error")
RATES = {"tpr": [1], "fpr": [0], "positive_rate": [0, 1]}
"""The labels of the rows that each is a share of."""
Tree = dict[str, Any]


def weigh(
    rows: pd.DataFrame,
    constrained: Sequence[str],
    goal: Goal,
    base_rate: float,
    favourable: int = 1,
) -> Tree:
    """`rows` has `label`, `group`, `before` and `prediction`. `base_rate` is that of training.

    Errors are those of all rows, and gaps those between the constrained groups. Equal opportunity
    is among the rows whose label is `favourable`.
    """
    groups = [*constrained, *sorted(set(rows["group"]) - set(constrained))]
    code = pd.Index(groups).get_indexer(pd.Index(rows["group"]))
    label, before, after = rows[["label", "before", "prediction"]].to_numpy().T
    guesses = {"before": before, "after": after, "constant": np.full(len(rows), base_rate > 0.5)}
    counts = {name: confusion(label, guess, code, len(groups)) for name, guess in guesses.items()}
    report: Tree = {
        name: {
            **_errors(found),
            "gap": _gap(found[: len(constrained)], constrained, goal, favourable),
            "nearly_constant": name == "constant" or bool(nearly_constant(found)),
        }
        for name, found in counts.items()
    }
    report["constant"]["predicts"] = int(base_rate > 0.5)
    balanced = report["constant"]["balanced_error"]["value"]
    if balanced is not None:  # it is one half on any rows
        report["constant"]["balanced_error"] = _estimate(balanced, balanced, balanced)
    low, high = report["after"]["gap"]["interval"] or (-np.inf, np.inf)
    verdict = "met" if high <= goal.max_gap else "not_met" if low > goal.max_gap else "cannot_tell"
    warnings = [
        f"No held-out row of `{constrained[group]}` has label {missing}, so a rate is undefined."
        for group, missing in np.argwhere(counts["after"][: len(constrained)].sum(2) == 0)
    ]
    if report["before"]["nearly_constant"]:
        warnings.append("The model before teaching is nearly constant, so its gap says little.")
    level = 0.05 / (2 * rows["group"].nunique())  # two rates of each group are tested
    by_group = {
        name: {"constrained": name in constrained, **_group(rows[rows["group"] == name], level)}
        for name in groups
    }
    return {
        "verdict": verdict,
        "criterion": goal.criterion,
        "objective": goal.objective,
        "max_gap": goal.max_gap,
        "favourable": favourable,
        **report,
        "change": _change(label, before, after),
        "by_group": by_group,
        "warnings": warnings,
    }


def _estimate(value: float, low: float, high: float) -> Tree:
    """What is undefined is None."""
    interval = None if np.isnan([value, low, high]).any() else [float(low), float(high)]
    return {"value": None if np.isnan(value) else float(value), "interval": interval}


def _wilson(hits: int, rows: int) -> tuple[float, float, float]:
    """A share and its 95 % interval, which stays within 0 and 1 and is never a single point."""
    if not rows:
        return np.nan, np.nan, np.nan
    low, high = binomtest(int(hits), int(rows)).proportion_ci(method="wilson")
    return hits / rows, low, high


def _errors(counts: np.ndarray) -> Tree:
    """Balanced error combines the two labels' intervals, by Newcombe's square-and-add rule."""
    (tn, fp), (fn, tp) = counts.sum(0)
    value, low, high = np.array([_wilson(fp, tn + fp), _wilson(fn, fn + tp)]).T
    down, up = np.hypot(*(value - low)) / 2, np.hypot(*(high - value)) / 2
    return {
        "error": _estimate(*_wilson(fp + fn, counts.sum())),
        "balanced_error": _estimate(value.mean(), value.mean() - down, value.mean() + up),
    }


def _change(label: np.ndarray, before: np.ndarray, after: np.ndarray) -> Tree:
    """After minus before, with intervals from a paired bootstrap of the rows."""
    kinds, sizes = np.unique(np.column_stack([label, before, after]), axis=0, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(len(label), sizes / len(label), DRAWS)
    cells = np.eye(4)[kinds[:, :1] * 2 + kinds[:, 1:]]  # [kind, model, label and prediction]
    counts = np.tensordot(np.vstack([sizes, drawn]), cells, 1).reshape(-1, 2, 1, 2, 2)
    changes = {name: np.diff(error_rate(counts, name))[:, 0] for name in OBJECTIVES}
    return {
        name: _estimate(change[0], *np.quantile(change[1:], [0.025, 0.975]))
        for name, change in changes.items()
    }


def _gap(counts: np.ndarray, groups: Sequence[str], goal: Goal, favourable: int) -> Tree:
    """With the rate in which the groups differ most, and the two groups at its ends."""
    criterion, rates = _measured(goal, favourable)
    found = audit_counts(counts, pd.Index(groups), DRAWS, np.random.default_rng(0))
    line = found.gaps.loc[criterion].to_dict()
    gap = _estimate(line["difference"], line["low"], line["high"])
    if gap["value"] is None:
        return gap | dict.fromkeys(["noise_floor", "noise_floor_95", "rate", "highest", "lowest"])
    fpr, tpr = positive_rates(counts, "equalized_odds").T
    flagged = positive_rates(counts, "demographic_parity")[:, 0]
    values = {"tpr": tpr, "fpr": fpr, "positive_rate": flagged}
    rate = max(rates, key=lambda name: np.ptp(values[name]))
    return gap | {
        "noise_floor": float(line["noise_floor"]),
        "noise_floor_95": float(line["noise_floor_95"]),
        "rate": rate,
        "highest": groups[values[rate].argmax()],
        "lowest": groups[values[rate].argmin()],
    }


def _measured(goal: Goal, favourable: int) -> tuple[str, list[str]]:
    """The audit's name for the goal's criterion, and the rates that it compares."""
    if goal.criterion == "equal_opportunity":
        return ("equal_opportunity", ["tpr"]) if favourable else ("predictive_equality", ["fpr"])
    if goal.criterion == "demographic_parity":
        return goal.criterion, ["positive_rate"]
    return goal.criterion, ["tpr", "fpr"]


def _group(rows: pd.DataFrame, level: float) -> Tree:
    """Each rate before and after, and whether McNemar's test finds a change at that level."""
    found: Tree = {"count": len(rows), "positives": int(rows["label"].sum())}
    for rate, labels in RATES.items():
        chosen = rows[rows["label"].isin(labels)]
        before, after = chosen["before"], chosen["prediction"]
        up, down = int((after > before).sum()), int((after < before).sum())
        found[rate] = {
            "before": _estimate(*_wilson(before.sum(), len(chosen))),
            "after": _estimate(*_wilson(after.sum(), len(chosen))),
            "newly_flagged": up,
            "no_longer_flagged": down,
            "beyond_chance": bool(up + down and binomtest(up, up + down).pvalue < level),
        }
    return found
