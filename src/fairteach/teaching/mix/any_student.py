"""The tuned mix for any student: the exact search for a logistic one, or else by refitting."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairteach.metrics.classification import confusion
from fairteach.teaching.mix.refitting import Refitter
from fairteach.teaching.mix.search import SearchResult, plain_mix, search
from fairteach.teaching.settings import Goal, RefitSettings, SearchSettings
from fairteach.teaching.students.interface import SklearnStudent, Student
from fairteach.teaching.students.logistic import LogisticStudent
from fairteach.teaching.students.named import make_classifier
from fairteach.teaching.versions import Versions


def named_student(name: str, l2: float, seed: int) -> Student:
    if name == "logistic":
        return LogisticStudent(l2=l2)
    return SklearnStudent(make_classifier(name, l2, seed))


@dataclass(frozen=True)
class MixSearch:
    student: Student
    versions: Versions
    goal: Goal
    settings: SearchSettings
    refits: RefitSettings
    l2: float
    seed: int

    def teach(self, max_gap: float | None = None) -> SearchResult[Student]:
        goal = self.goal if max_gap is None else replace(self.goal, max_gap=max_gap)
        if isinstance(self.student, LogisticStudent):
            l2 = self.student.l2
            return search(
                self.versions, goal, self.settings, l2=l2, seed=self.seed, spare_small=True
            )
        return self._refitter.search(goal, self.settings)

    def untaught(self) -> Student:
        """The same student with the same objective, on the real rows alone."""
        mix = plain_mix(self.versions.cell_sizes, self.goal.objective)
        return self.student.fit(self.versions, mix)

    def untaught_counts(self) -> np.ndarray:
        """Its confusion counts on the real rows, cross-fitted unless it is logistic."""
        rows = self.versions
        if isinstance(self.student, LogisticStudent):
            flagged = self.untaught().scores(rows.real) > 0.5
        else:
            flagged = self._refitter.plain_logit > 0
        return confusion(rows.label, flagged, rows.group, rows.n_groups)

    @cached_property
    def _refitter(self) -> Refitter:
        return Refitter(self.student, self.versions, self.goal, self.refits, self.l2, self.seed)
