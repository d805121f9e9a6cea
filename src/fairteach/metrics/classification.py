"""Error and fairness gaps of a binary classifier, from its confusion counts.

`counts[..., group, label, prediction]` may have leading axes, so one call scores many classifiers.
A rate with no rows behind it is NaN, and so is every gap that needs it.
"""

from typing import Final, Literal

import numpy as np

CriterionName = Literal["equalized_odds", "equal_opportunity", "demographic_parity"]
Criterion = Literal[CriterionName, "summed_odds"]
Objective = Literal["error", "balanced_error"]
SUMMED: Final = "summed_odds"
"""Equalized odds as §5.2 measures it: the sum of the two differences, not the larger."""

STRATA: dict[Criterion, np.ndarray] = {
    "equalized_odds": np.array([[1, 0], [0, 1]]),
    SUMMED: np.array([[1, 0], [0, 1]]),
    "equal_opportunity": np.array([[0, 1]]),
    "demographic_parity": np.array([[1, 1]]),
}
"""A criterion asks for equal positive rates in some strata. A line marks a stratum's labels."""


def confusion(
    label: np.ndarray, prediction: np.ndarray, group: np.ndarray, n_groups: int
) -> np.ndarray:
    cell = (group.astype(np.intp) * 2 + label) * 2 + prediction
    return np.bincount(cell, minlength=n_groups * 4).reshape(n_groups, 2, 2)


def error_rate(counts: np.ndarray, objective: Objective = "error") -> np.ndarray:
    """Balanced error is the mean of the two labels' errors."""
    if objective == "balanced_error":
        by_label = counts.sum(-3)
        with np.errstate(invalid="ignore"):
            return (by_label[..., [0, 1], [1, 0]] / by_label.sum(-1)).mean(-1)
    return (counts[..., 0, 1] + counts[..., 1, 0]).sum(-1) / counts.sum((-3, -2, -1))


def nearly_constant(counts: np.ndarray) -> np.ndarray:
    """Whether the rarer prediction is under a quarter as common as the rarer label."""
    return counts.sum((-3, -2)).min(-1) < counts.sum((-3, -1)).min(-1) / 4


def positive_rates(counts: np.ndarray, criterion: Criterion) -> np.ndarray:
    """P(Ŷ = 1 | group, stratum) as [..., group, stratum]. For equalized odds: FPR, then TPR."""
    strata = STRATA[criterion] @ counts
    with np.errstate(invalid="ignore"):
        return strata[..., 1] / strata.sum(-1)


def gap(counts: np.ndarray, criterion: Criterion) -> np.ndarray:
    """Eq. 12 for K groups: max over strata s and groups a, b of P(Ŷ=1 | a, s) - P(Ŷ=1 | b, s)."""
    spreads = np.ptp(positive_rates(counts, criterion), axis=-2)
    return spreads.sum(-1) if criterion == SUMMED else spreads.max(-1)
