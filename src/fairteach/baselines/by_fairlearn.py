"""The paper's in-processing and post-processing peers, from fairlearn. Both predict at random."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from fairlearn import reductions
from fairlearn.postprocessing import ThresholdOptimizer

from fairteach.metrics.classification import SUMMED, Criterion

CONSTRAINTS: dict[Criterion, tuple[Any, str]] = {
    "equalized_odds": (reductions.EqualizedOdds, "equalized_odds"),
    SUMMED: (reductions.EqualizedOdds, "equalized_odds"),
    "equal_opportunity": (reductions.TruePositiveRateParity, "true_positive_rate_parity"),
    "demographic_parity": (reductions.DemographicParity, "demographic_parity"),
}


@dataclass
class Reductions:
    """`ExponentiatedGradient`. Its bound is on each group's distance from the overall rate."""

    estimator: Any
    fairness: Criterion
    difference_bound: float = 0.01
    balanced: bool = False

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        constraint = CONSTRAINTS[self.fairness][0](difference_bound=self.difference_bound)
        costs = {"fp": y.mean(), "fn": 1 - y.mean()} if self.balanced else None
        self.fitted = reductions.ExponentiatedGradient(
            self.estimator, constraint, objective=reductions.ErrorRate(costs=costs)
        )
        self.fitted.fit(x, y, sensitive_features=sensitive_features)
        return self

    def predict(self, x: np.ndarray, random_state: int) -> np.ndarray:
        return self.fitted.predict(x, random_state=random_state)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return self.fitted._pmf_predict(x)


@dataclass
class Thresholds:
    """`ThresholdOptimizer`, which asks for exact parity."""

    estimator: Any
    fairness: Criterion
    balanced: bool = False

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        self.fitted = ThresholdOptimizer(
            estimator=self.estimator,
            constraints=CONSTRAINTS[self.fairness][1],
            objective="balanced_accuracy_score" if self.balanced else "accuracy_score",
            predict_method="predict_proba",
        )
        self.fitted.fit(x, y, sensitive_features=sensitive_features)
        return self

    def predict(
        self, x: np.ndarray, sensitive_features: np.ndarray, random_state: int
    ) -> np.ndarray:
        options = {"sensitive_features": sensitive_features, "random_state": random_state}
        return self.fitted.predict(x, **options)

    def predict_proba(self, x: np.ndarray, sensitive_features: np.ndarray) -> np.ndarray:
        return self.fitted._pmf_predict(x, sensitive_features=sensitive_features)
