"""The paper's in-processing and post-processing peers, through fairlearn with its defaults.

Both predict at random. Their score is the probability with which they predict 1.
"""

from typing import Any, NamedTuple

import numpy as np
from fairlearn import reductions as moments
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.linear_model import LogisticRegression

from fairteach.metrics.classification import SUMMED, Criterion

CONSTRAINTS: dict[Criterion, tuple[Any, str]] = {
    "equalized_odds": (moments.EqualizedOdds, "equalized_odds"),
    SUMMED: (moments.EqualizedOdds, "equalized_odds"),
    "equal_opportunity": (moments.TruePositiveRateParity, "true_positive_rate_parity"),
    "demographic_parity": (moments.DemographicParity, "demographic_parity"),
}
Predicted = tuple[np.ndarray, np.ndarray]
"""Predictions and scores."""


class Rows(NamedTuple):
    x: np.ndarray
    group: np.ndarray


def _student(l2: float) -> LogisticRegression:
    return LogisticRegression(C=1 / l2, solver="newton-cholesky")


def reductions(
    known: Rows, label: np.ndarray, new: Rows, criterion: Criterion, l2: float, seed: int
) -> Predicted:
    peer = moments.ExponentiatedGradient(_student(l2), CONSTRAINTS[criterion][0]())
    peer.fit(known.x, label, sensitive_features=known.group)
    return peer.predict(new.x, random_state=seed), peer._pmf_predict(new.x)[:, 1]


def thresholds(
    known: Rows, label: np.ndarray, new: Rows, criterion: Criterion, l2: float, seed: int
) -> Predicted:
    peer = ThresholdOptimizer(
        estimator=_student(l2),
        constraints=CONSTRAINTS[criterion][1],
        predict_method="predict_proba",
    )
    peer.fit(known.x, label, sensitive_features=known.group)
    return (
        peer.predict(new.x, sensitive_features=new.group, random_state=seed),
        peer._pmf_predict(new.x, sensitive_features=new.group)[:, 1],
    )
