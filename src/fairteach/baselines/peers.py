"""The paper's in-processing and post-processing peers, through fairlearn with its defaults."""

from typing import Any

import numpy as np
from fairlearn import reductions
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.linear_model import LogisticRegression

from fairteach.metrics.classification import Criterion

CONSTRAINTS: dict[Criterion, tuple[Any, str]] = {
    "equalized_odds": (reductions.EqualizedOdds, "equalized_odds"),
    "equal_opportunity": (reductions.TruePositiveRateParity, "true_positive_rate_parity"),
    "demographic_parity": (reductions.DemographicParity, "demographic_parity"),
}


class Peers:
    """Both predict at random. Their score is the probability with which they predict 1."""

    def __init__(
        self, x: np.ndarray, label: np.ndarray, group: np.ndarray, criterion: Criterion, l2: float
    ) -> None:
        moment, constraint = CONSTRAINTS[criterion]
        student = LogisticRegression(C=1 / l2, solver="newton-cholesky")
        self.reductions = reductions.ExponentiatedGradient(student, moment())
        self.reductions.fit(x, label, sensitive_features=group)
        self.thresholds = ThresholdOptimizer(
            estimator=student, constraints=constraint, predict_method="predict_proba"
        )
        self.thresholds.fit(x, label, sensitive_features=group)

    def predict(
        self, x: np.ndarray, group: np.ndarray, seed: int
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each peer's predictions and scores."""
        return {
            "reductions": (
                self.reductions.predict(x, random_state=seed),
                self.reductions._pmf_predict(x)[:, 1],
            ),
            "thresholds": (
                self.thresholds.predict(x, sensitive_features=group, random_state=seed),
                self.thresholds._pmf_predict(x, sensitive_features=group)[:, 1],
            ),
        }
