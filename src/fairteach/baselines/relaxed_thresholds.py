"""The most accurate random choice among thresholds for each group, within a tolerance."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.spatial import ConvexHull
from scipy.special import expit
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from fairteach.baselines.direct import CachedStudent, direct_teacher, goal_of
from fairteach.baselines.mixtures import MixtureProgram, both_labels
from fairteach.data.table import cell_sizes
from fairteach.fit.settings import Goal
from fairteach.fit.students import Scorer, SklearnStudent, Student
from fairteach.metrics.criteria import Criterion


class GroupThreshold(NamedTuple):
    """With this probability, a row of this group is predicted 1 from this score on."""

    group: Any
    threshold: float
    probability: float


@dataclass
class RelaxedThresholds:
    """Post-processes a student's scores, with partly random thresholds for each group.

    The thresholds are chosen on cross-fitted scores, since a flexible student overfits.

    Parameters
    ----------
    estimator : scikit-learn classifier
        The student.
    fairness : str
        The criterion.
    tolerance : float, default 0.05
        The largest gap that is allowed.
    balanced : bool, default False
        Whether to minimise the balanced error.
    cautious : bool, default False
        Whether to keep direct teaching's safety margin below the tolerance.
    smoothed : bool, default False
        Whether the score is direct teaching's rule under no constraint, and not the student's.
    our_student : Student, optional
        The same student in the form that direct teaching takes, for `smoothed`.
    """

    aids: ClassVar = ("cautious", "smoothed")

    estimator: Any
    fairness: Criterion
    tolerance: float = 0.05
    balanced: bool = False
    cautious: bool = False
    smoothed: bool = False
    our_student: Student | None = None
    scorer: Scorer = field(init=False, repr=False)
    rules: list[GroupThreshold] = field(init=False, repr=False)

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        """Fit the student, and each group's thresholds."""
        (model,) = self.fit_each(x, np.asarray(y), np.asarray(sensitive_features), [{}])
        self.scorer = model.scorer
        self.rules = model.rules
        return self

    def fit_each(
        self, x: np.ndarray, y: np.ndarray, group: np.ndarray, changes: list[dict[str, Any]]
    ) -> Iterator[Self]:
        """Yield a fitted copy for each change of `tolerance` and of the aids. They share scores."""

        @cache
        def scored(smoothed: bool) -> tuple[Scorer, RocCurves]:
            if smoothed:
                student = self.our_student or SklearnStudent(self.estimator)
                _, codes = np.unique(group, return_inverse=True)
                rule = direct_teacher(student, x, y, codes, self._goal.without_gap_limit()).teach()
                return rule.student, RocCurves(expit(rule.logits), y, group)
            folds = StratifiedKFold(5, shuffle=True, random_state=0)
            scores = cross_val_predict(self.estimator, x, y, cv=folds, method="predict_proba")[:, 1]
            return CachedStudent(self.estimator).fit_rows(x, y), RocCurves(scores, y, group)

        for change in changes:
            model = replace(self, **change)
            model.scorer, curves = scored(model.smoothed)
            model.rules = curves.best_rules(model._goal, model.cautious)
            yield model

    def predict_proba(self, x: np.ndarray, sensitive_features: np.ndarray) -> np.ndarray:
        """Return the chance of each prediction, by [row, label]."""
        scores = self.scorer.scores(x)
        chance = np.zeros(len(x))
        for group, threshold, probability in self.rules:
            chance[(sensitive_features == group) & (scores >= threshold)] += probability
        return both_labels(chance)

    def predict(
        self, x: np.ndarray, sensitive_features: np.ndarray, random_state: int
    ) -> np.ndarray:
        """Draw a prediction for each row."""
        chance = self.predict_proba(x, sensitive_features)[:, 1]
        return (np.random.default_rng(random_state).random(len(x)) < chance).astype(int)

    @property
    def _goal(self) -> Goal:
        return goal_of(self.fairness, self.tolerance, self.balanced)


class RocCurves:
    """The corners of each group's ROC curve. A random choice among them reaches all the rest."""

    def __init__(self, scores: np.ndarray, label: np.ndarray, group: np.ndarray) -> None:
        self.groups, codes = np.unique(group, return_inverse=True)
        self.sizes = cell_sizes(label, codes, len(self.groups))
        serves = []
        thresholds = []
        rates = []
        for code in range(len(self.groups)):
            members = codes == code
            corner_thresholds, corners = _hull(scores[members], label[members])
            # As a classifier, a corner predicts 1 for nobody in the other groups.
            by_cell = np.zeros((len(corners), *self.sizes.shape))
            by_cell[:, code] = corners
            serves.append(np.full(len(corners), code))
            thresholds.append(corner_thresholds)
            rates.append(by_cell.reshape(len(corners), -1))
        self.serves = np.concatenate(serves)
        self.thresholds = np.concatenate(thresholds)
        self.rates = np.concatenate(rates)

    def best_rules(self, goal: Goal, cautious: bool = False) -> list[GroupThreshold]:
        """Return the most accurate random thresholds that meet the goal."""
        program = MixtureProgram(self.sizes, goal, "cautious" if cautious else "pairs")
        mixture = program.solve(self.rates, self.serves)
        groups = self.groups[self.serves]
        return [
            GroupThreshold(groups[n], self.thresholds[n], mixture.probabilities[n])
            for n in mixture.chosen
        ]


def _hull(scores: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the thresholds on an ROC curve's convex hull, and their (FPR, TPR)."""
    fpr, tpr, thresholds = roc_curve(label, scores)
    thresholds[-1] = -np.inf  # the last predicts 1 for all, even a new row with a lower score
    points = np.column_stack([fpr, tpr])
    if np.allclose(fpr, tpr):  # a line has no hull
        return thresholds, points
    corners = ConvexHull(points).vertices
    return thresholds[corners], points[corners]
