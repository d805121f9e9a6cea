"""`direct` for any student: what the rule is linear in, where it starts, and how smooth it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairteach.teaching.direct.head import Head, bounded_logit
from fairteach.teaching.direct.rows import Rows, folds, label_costs, logistic
from fairteach.teaching.direct.rule import RuleSearch, Smoothing, at_budget
from fairteach.teaching.settings import Goal
from fairteach.teaching.students.interface import Scorer, SklearnStudent, Student
from fairteach.teaching.students.logistic import LogisticStudent, logits

CAUTION = 2.0  # standard errors that a measured difference must stay below the tolerance
SHARP = Smoothing((0.3, 0.15, 0.1, 0.1), 1e-5)
SMOOTH = Smoothing((0.5, 0.3, 0.3, 0.3), 1e-2)
HEAD_RIDGE = 1e-4
FOLDS = 5

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, how many of its parts are done, and how many it has."""


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Rule:
    student: Scorer
    """Its `scores(x)` above 0.5 predict 1."""
    logits: np.ndarray
    """Of the training rows. Under a head, they are cross-fitted."""
    counts: np.ndarray
    """[group, label, prediction] of those logits, in the constrained groups."""


class DirectTeacher:
    """The most accurate rule within a tolerance. What all tolerances share is done once, here.

        teacher = DirectTeacher(named_student(name, l2, seed), x, rows.label, rows.group, goal)
        teacher.teach(0.03).student.scores(new_x) > 0.5

    `x` holds encoded rows, with the groups' flags unless the group is hidden. `group` counts from
    0, and is -1 in rows that are not constrained. `student` is a `LogisticStudent`, any
    `SklearnStudent`, or None if the first column of `x` is a model's score already. Nothing here
    is random.
    """

    def __init__(
        self,
        student: Student | None,
        x: np.ndarray,
        label: np.ndarray,
        group: np.ndarray,
        goal: Goal,
        *,
        caution: float = CAUTION,
        progress: Progress = silent,
    ) -> None:
        self.goal, self.caution, self.base = goal, caution, None
        costs = label_costs(goal, label)
        if isinstance(student, SklearnStudent):
            score = np.empty(len(x))
            for held in folds(label, group, FOLDS):
                score[held] = student.fit_rows(x[~held], label[~held]).scores(x[held])
            self.base = student.fit_rows(x, label)
            x = np.column_stack([bounded_logit(score), x])
        self.rows = Rows(x, label, group, group.max() + 1)
        if isinstance(student, LogisticStudent):
            plain, _ = logistic(x, label, costs, student.l2)
            self.smoothing = SHARP
        else:
            (slope, bias), _ = logistic(x[:, :1], label, costs, 1.0)
            plain = np.r_[slope, np.zeros(x.shape[1] - 1), bias]
            self.smoothing = replace(SHARP, ridge=HEAD_RIDGE)
        if np.bincount(label).min() < 5000:
            self.smoothing = SMOOTH
        self.plain = at_budget(plain, logits(plain, x), goal.flag_rate)
        self.search = RuleSearch(self.rows, costs * [1, np.exp(self.plain[-1] - plain[-1])])

    def teach(self, max_gap: float | None = None) -> Rule:
        """At the goal's tolerance, or at another."""
        goal = self.goal if max_gap is None else replace(self.goal, max_gap=max_gap)
        return self._rule(self.search.solve(self.plain, goal, self.smoothing, self.caution))

    def untaught(self) -> Rule:
        """The same student at the same operating point, with no constraint on the groups."""
        return self._rule(self.plain)

    def _rule(self, parameters: np.ndarray) -> Rule:
        found = logits(parameters, self.rows.x)
        student = Head(self.base, parameters) if self.base else LogisticStudent(parameters)
        return Rule(student, found, self.rows.counts(found)[:-1])
