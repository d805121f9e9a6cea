"""Error and fairness gaps of a binary classifier, from its confusion counts.

`counts[..., group, label, prediction]` may have leading axes, so one call scores many classifiers.
A rate with no rows behind it is NaN, and so is every gap that needs it.
"""

from typing import TYPE_CHECKING, Literal

import numpy as np

from fairteach.metrics.criteria import CRITERIA, SUMMED, criterion_named

TEACHABLE = sorted((name for name in CRITERIA if CRITERIA[name].teachable), reverse=True)
"""The criteria that a user can ask a teacher for."""
STRATA = {name: criterion_named(name).strata() for name in [*TEACHABLE, SUMMED]}
"""A taught criterion asks for equal positive rates in some strata. A row marks one's labels."""

if TYPE_CHECKING:  # a type checker cannot read names from a table, but typer and pydantic can
    CriterionName = str
    Criterion = str
else:
    CriterionName = Literal[*TEACHABLE]
    Criterion = Literal[*STRATA]
Objective = Literal["error", "balanced_error"]


def confusion(
    label: np.ndarray, prediction: np.ndarray, group: np.ndarray, n_groups: int
) -> np.ndarray:
    """Count the rows by [group, label, prediction]."""
    cell = (group.astype(np.intp) * 2 + label) * 2 + prediction
    return np.bincount(cell, minlength=n_groups * 4).reshape(n_groups, 2, 2)


def error_rate(counts: np.ndarray, objective: Objective = "error") -> np.ndarray:
    """Return the share of wrong predictions or, if balanced, the mean of the two labels' shares."""
    if objective == "balanced_error":
        by_label = counts.sum(-3)
        with np.errstate(invalid="ignore"):
            return (by_label[..., [0, 1], [1, 0]] / by_label.sum(-1)).mean(-1)
    return (counts[..., 0, 1] + counts[..., 1, 0]).sum(-1) / counts.sum((-3, -2, -1))


def nearly_constant(counts: np.ndarray) -> np.ndarray:
    """Say whether the rarer prediction is under a quarter as common as the rarer label."""
    return counts.sum((-3, -2)).min(-1) < counts.sum((-3, -1)).min(-1) / 4


def positive_rates(counts: np.ndarray, criterion: Criterion) -> np.ndarray:
    """Return P(Ŷ = 1 | group, stratum) by [..., group, stratum]. For equalized odds: FPR, TPR."""
    strata = STRATA[criterion] @ counts
    with np.errstate(invalid="ignore"):
        return strata[..., 1] / strata.sum(-1)


def gap(counts: np.ndarray, criterion: Criterion) -> np.ndarray:
    """Return Eq. 12 for K groups: max over strata s, groups a, b of P(Ŷ=1|a,s) - P(Ŷ=1|b,s)."""
    spreads = np.ptp(positive_rates(counts, criterion), axis=-2)
    return spreads.sum(-1) if criterion_named(criterion).summed else spreads.max(-1)
