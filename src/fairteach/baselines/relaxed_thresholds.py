"""The most accurate random choice among thresholds for each group, within a tolerance."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial import ConvexHull
from scipy.special import expit
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from fairteach.baselines.direct import NO_LIMIT, Remembering, direct_teacher, goal_of
from fairteach.baselines.mixtures import Program
from fairteach.data.table import cell_sizes
from fairteach.fit.settings import Goal
from fairteach.fit.students import Scorer, SklearnStudent, Student
from fairteach.metrics.classification import Criterion


@dataclass
class RelaxedThresholds:
    """The thresholds are chosen on cross-fitted scores, since a flexible student overfits."""

    aids: ClassVar = ("cautious", "smoothed")

    estimator: Any
    fairness: Criterion
    tolerance: float = 0.05
    balanced: bool = False
    cautious: bool = False
    """Whether to keep direct teaching's margin below the tolerance."""
    smoothed: bool = False
    """Whether the score is direct teaching's rule under no constraint, and not the student's."""
    our_student: Student | None = None
    scorer: Scorer = field(init=False, repr=False)
    rules: list[tuple[Any, float, float]] = field(init=False, repr=False)

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        found = next(self.fit_each(x, np.asarray(y), np.asarray(sensitive_features), [{}]))
        self.scorer, self.rules = found.scorer, found.rules
        return self

    def fit_each(
        self, x: np.ndarray, y: np.ndarray, group: np.ndarray, changes: list[dict[str, Any]]
    ) -> Iterator[Self]:
        @cache
        def scored(smoothed: bool) -> tuple[Scorer, RocCurves]:
            if smoothed:
                student = self.our_student or SklearnStudent(self.estimator)
                codes = np.unique(group, return_inverse=True)[1]
                rule = direct_teacher(student, x, y, codes, self._goal).teach(NO_LIMIT)
                return rule.student, RocCurves(expit(rule.logits), y, group)
            folds = StratifiedKFold(5, shuffle=True, random_state=0)
            scores = cross_val_predict(self.estimator, x, y, cv=folds, method="predict_proba")[:, 1]
            return Remembering(self.estimator).fit_rows(x, y), RocCurves(scores, y, group)

        for model in (replace(self, **change) for change in changes):
            model.scorer, curves = scored(model.smoothed)
            model.rules = curves.best_rules(model._goal, model.cautious)
            yield model

    def predict_proba(self, x: np.ndarray, sensitive_features: np.ndarray) -> np.ndarray:
        scores, chance = self.scorer.scores(x), np.zeros(len(x))
        for group, threshold, share in self.rules:
            chance += share * ((sensitive_features == group) & (scores >= threshold))
        return np.column_stack([1 - chance, chance]).clip(0, 1)

    def predict(
        self, x: np.ndarray, sensitive_features: np.ndarray, random_state: int
    ) -> np.ndarray:
        chance = self.predict_proba(x, sensitive_features)[:, 1]
        return (np.random.default_rng(random_state).random(len(x)) < chance).astype(int)

    @property
    def _goal(self) -> Goal:
        return goal_of(self.fairness, self.tolerance, self.balanced)


class RocCurves:
    """The corners of each group's convex hull. A random choice among them reaches all the rest."""

    def __init__(self, scores: np.ndarray, label: np.ndarray, group: np.ndarray) -> None:
        self.groups, codes = np.unique(group, return_inverse=True)
        self.sizes, parts = cell_sizes(label, codes, len(self.groups)), []
        for code, own in enumerate(np.eye(len(self.groups))):
            fpr, tpr, cuts = roc_curve(label[codes == code], scores[codes == code])
            cuts[-1] = -np.inf
            points, corners = np.column_stack([fpr, tpr]), np.arange(len(cuts))
            if not np.allclose(fpr, tpr):  # a line has no hull
                corners = ConvexHull(points).vertices
            parts.append(
                (np.full(len(corners), code), cuts[corners], np.kron(own, points[corners]))
            )
        self.owner, self.cuts, self.flagged = map(np.concatenate, zip(*parts, strict=True))

    def best_rules(self, goal: Goal, cautious: bool = False) -> list[tuple[Any, float, float]]:
        """(group, threshold, probability)."""
        program = Program(self.sizes, goal, "cautious" if cautious else "pairs")
        shares = program.solve(self.flagged, self.owner).shares
        chosen = np.flatnonzero(shares > 1e-12)
        return [(self.groups[self.owner[n]], self.cuts[n], shares[n]) for n in chosen]
