"""The tuned mix for any student: the exact search for a logistic one, or else by refitting."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fairteach.teaching.mix.refitting import Refitter, fit_to_mix
from fairteach.teaching.mix.search import SearchResult, plain_mix, search
from fairteach.teaching.settings import Goal, RefitSettings, SearchSettings
from fairteach.teaching.students.logistic import MixedLogistic
from fairteach.teaching.students.named import make_student
from fairteach.teaching.versions import Versions


def named_student(name: str, l2: float, seed: int) -> Any:
    return None if name == "logistic" else make_student(name, l2, seed)


@dataclass(frozen=True)
class MixSearch:
    student: Any
    """An unfitted classifier, or None for our own logistic regression."""
    versions: Versions
    goal: Goal
    settings: SearchSettings
    refits: RefitSettings
    l2: float
    seed: int

    def teach(self, max_gap: float | None = None) -> SearchResult:
        goal = self.goal if max_gap is None else replace(self.goal, max_gap=max_gap)
        if self.student is None:
            return search(self.versions, goal, self.settings, l2=self.l2, seed=self.seed)
        return self._refitter.search(goal, self.settings)

    def untaught(self) -> Any:
        """The same student with the same objective, on the real rows alone."""
        mix = plain_mix(self.versions.cell_sizes, self.goal.objective)
        if self.student is None:
            return MixedLogistic(self.versions, self.l2).fit(mix)
        return fit_to_mix(self.student, self.versions, mix)

    @cached_property
    def _refitter(self) -> Refitter:
        return Refitter(self.student, self.versions, self.goal, self.refits, self.l2, self.seed)
