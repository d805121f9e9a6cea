"""The paper's in-processing and post-processing peers, from fairlearn. Both predict at random."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from fairlearn import reductions
from fairlearn.postprocessing import ThresholdOptimizer

from fairteach.baselines.direct import direct_teacher, goal_of
from fairteach.baselines.mixtures import Program
from fairteach.baselines.pooled_reductions import Pool, by_smoothed_error, by_weights
from fairteach.data.table import cell_sizes
from fairteach.metrics.classification import SUMMED, Criterion
from fairteach.teaching.students.interface import SklearnStudent, Student

CONSTRAINTS: dict[Criterion, tuple[Any, str]] = {
    "equalized_odds": (reductions.EqualizedOdds, "equalized_odds"),
    SUMMED: (reductions.EqualizedOdds, "equalized_odds"),
    "equal_opportunity": (reductions.TruePositiveRateParity, "true_positive_rate_parity"),
    "demographic_parity": (reductions.DemographicParity, "demographic_parity"),
}


@dataclass
class Reductions:
    """`ExponentiatedGradient`. Its bound is on each group's distance from the overall rate."""

    aids: ClassVar = ("cautious", "smoothed")

    estimator: Any
    fairness: Criterion
    difference_bound: float = 0.01
    balanced: bool = False
    pooled: bool = True
    """Whether the points of a curve share their fits. If not, fairlearn makes each one."""
    our_student: Student | None = None

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        constraint = CONSTRAINTS[self.fairness][0](difference_bound=self.difference_bound)
        costs = {"fp": y.mean(), "fn": 1 - y.mean()} if self.balanced else None
        self.fitted = reductions.ExponentiatedGradient(
            self.estimator, constraint, objective=reductions.ErrorRate(costs=costs)
        )
        self.fitted.fit(x, y, sensitive_features=sensitive_features)
        return self

    def fit_each(
        self, x: np.ndarray, y: np.ndarray, group: np.ndarray, changes: list[dict[str, Any]]
    ) -> Iterator[Any]:
        """With the aid `cautious`, the bound is a gap. `smoothed` changes the members' fit."""
        sizes = cell_sizes(y, group, group.max() + 1)

        def program(change: dict[str, Any]) -> Program:
            bound = change.get("difference_bound", self.difference_bound)
            goal = goal_of(self.fairness, bound, self.balanced)
            return Program(sizes, goal, "cautious" if "cautious" in change else "overall")

        @cache
        def pool(smoothed: bool) -> Pool:
            programs = [program(one) for one in changes if ("smoothed" in one) == smoothed]
            oracle = by_weights(self.estimator, x, 2 * group + y)
            if smoothed:
                student = self.our_student or SklearnStudent(self.estimator)
                teacher = direct_teacher(student, x, y, group, programs[0].goal)
                oracle = by_smoothed_error(teacher)
            return Pool(oracle, y, group, programs)

        for change in changes:
            if self.pooled or "cautious" in change:
                yield pool("smoothed" in change).mixture(program(change))
            else:
                yield replace(self, **change).fit(x, y, group)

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
