"""Direct teaching as an entry under `methods:`, and what the peers borrow from it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fairteach.fit.direct import DirectTeacher
from fairteach.fit.settings import Goal
from fairteach.fit.students import Scorer, SklearnStudent, Student
from fairteach.metrics.classification import Criterion

NO_LIMIT = 10.0  # a tolerance that holds nothing back


@dataclass(frozen=True)
class Remembering(SklearnStudent):
    """Scores the same rows once, however many points of a curve ask for them."""

    last: dict[bytes, np.ndarray] = field(default_factory=dict)

    def scores(self, x: Any) -> np.ndarray:
        if not isinstance(x, np.ndarray) or x.dtype != float:
            return super().scores(x)
        if (key := hashlib.sha1(x.tobytes()).digest()) not in self.last:
            self.last.clear()
            self.last[key] = super().scores(x)
        return self.last[key]


def goal_of(fairness: Criterion, max_gap: float, balanced: bool) -> Goal:
    objective: Any = "balanced_error" if balanced else "error"
    return Goal(criterion=fairness, max_gap=max_gap, objective=objective)


def direct_teacher(
    student: Student, x: np.ndarray, y: np.ndarray, group: np.ndarray, goal: Goal
) -> DirectTeacher:
    if isinstance(student, SklearnStudent):
        student = Remembering(student.classifier)
    return DirectTeacher(student, x, y, group, goal)


@dataclass
class Direct:
    estimator: Any
    our_student: Student
    """The same as `estimator`, in the form that `GFTClassifier` teaches."""
    fairness: Criterion
    max_gap: float = 0.05
    balanced: bool = False
    taught: Scorer = field(init=False, repr=False)

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        self.taught = next(self.fit_each(x, y, sensitive_features, [{}])).taught
        return self

    def fit_each(
        self, x: np.ndarray, y: np.ndarray, group: np.ndarray, changes: list[dict[str, Any]]
    ) -> Iterator[Self]:
        goal = goal_of(self.fairness, self.max_gap, self.balanced)
        teacher = direct_teacher(self.our_student, x, y, group, goal)
        for model in (replace(self, **change) for change in changes):
            model.taught = teacher.teach(model.max_gap).student
            yield model

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.taught.scores(x) > 0.5

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        scores = self.taught.scores(x)
        return np.column_stack([1 - scores, scores])
