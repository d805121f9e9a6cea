"""Direct teaching as an entry under `methods:`, and the parts of it that the peers borrow."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fairteach.fit.direct import DirectTeacher
from fairteach.fit.settings import Goal
from fairteach.fit.students import Scorer, SklearnStudent, Student
from fairteach.metrics.criteria import Criterion, Objective
from fairteach.metrics.labels import BINARY


@dataclass
class Direct:
    """Direct teaching, in the form in which the pipeline runs any method.

    Parameters
    ----------
    estimator : scikit-learn classifier
        The student. Naming it makes the pipeline run this method with each student in turn.
    our_student : Student
        The same student, in the form that `GFTClassifier` teaches.
    fairness : str
        The criterion.
    max_gap : float, default 0.05
        The tolerance.
    balanced : bool, default False
        Whether to minimise the balanced error.
    """

    estimator: Any
    our_student: Student
    fairness: Criterion
    max_gap: float = 0.05
    balanced: bool = False
    taught: Scorer = field(init=False, repr=False)

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        """Teach the student. The groups are numbered from 0."""
        (model,) = self.fit_each(x, y, sensitive_features, [{}])
        self.taught = model.taught
        return self

    def fit_each(
        self, x: np.ndarray, y: np.ndarray, group: np.ndarray, changes: list[dict[str, Any]]
    ) -> Iterator[Self]:
        """Yield a fitted copy for each change of `max_gap`. They share one teacher."""
        teacher = direct_teacher(self.our_student, x, y, group, self._goal)
        for change in changes:
            model = replace(self, **change)
            model.taught = teacher.teach(model._goal.max_gap).student
            yield model

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Tell which rows are predicted 1."""
        return self.taught.scores(x) > 0.5

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """Return the scores, by [row, label]."""
        return BINARY.by_class(self.taught.scores(x))

    @property
    def _goal(self) -> Goal:
        return goal_of(self.fairness, self.max_gap, self.balanced)


def goal_of(fairness: Criterion, tolerance: float, balanced: bool) -> Goal:
    """Return the goal that a method's parameters describe. Too wide a tolerance is no limit."""
    objective: Objective = "balanced_error" if balanced else "error"
    goal = Goal(criterion=fairness, max_gap=0.0, objective=objective)
    return replace(goal, max_gap=min(tolerance, goal.widest_gap))


def direct_teacher(
    student: Student, x: np.ndarray, y: np.ndarray, group: np.ndarray, goal: Goal
) -> DirectTeacher:
    """Return a teacher whose rules share the scores of the student under them."""
    if isinstance(student, SklearnStudent):
        student = CachedStudent(student.classifier)
    return DirectTeacher(student, x, y, group, goal)


@dataclass(frozen=True)
class CachedStudent(SklearnStudent):
    """A student that scores the same rows once, however many points of a curve ask for them."""

    latest: dict[bytes, np.ndarray] = field(default_factory=dict)
    """The latest rows' scores, under a hash of the rows."""

    def scores(self, x: Any) -> np.ndarray:
        """Return each row's probability of the label 1."""
        if not isinstance(x, np.ndarray) or x.dtype != float:
            return super().scores(x)
        key = hashlib.sha1(x.tobytes()).digest()
        if key not in self.latest:
            self.latest.clear()
            self.latest[key] = super().scores(x)
        return self.latest[key]
