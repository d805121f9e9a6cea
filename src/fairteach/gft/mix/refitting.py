"""The tuned mix for any student: the exact search for a logistic one, or else by refitting.

`gft_tuned` for any classifier that takes sample weights.

Such a student is too slow to fit for thousands of mixes, and too flexible to be judged on rows that
it has seen. So each round cross-fits it on one mix. A logistic stand-in, which sees the student's
score and the group, says how those would move with the mix, and the search runs on that.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import Ridge

from fairteach.fit.settings import Goal, make_classifier
from fairteach.fit.students import (
    LogisticStudent,
    MixedLogistic,
    SklearnStudent,
    Student,
    Versions,
    logits,
)
from fairteach.gft.mix.search import (
    MixScorer,
    SearchResult,
    cross_entropy_method,
    distance,
    loss,
    plain_mix,
    search,
)
from fairteach.gft.settings import RefitSettings, SearchSettings
from fairteach.metrics.classification import confusion, nearly_constant

NEGLIGIBLE = 0.05  # a version with less of its row's weight is not worth a line of training data


def _calibrating_scale(scores: np.ndarray, versions: Versions, mix: np.ndarray) -> float:
    """Weights move a student's true log-odds, and its own may be bolder or more timid."""
    alone = Versions(scores[..., None], versions.label, versions.group)
    return float(MixedLogistic(alone, l2=1e-3).fit(mix)[0].clip(0.01, 100))


def _group_signs(versions: Versions) -> np.ndarray:
    """[row, version, group]: what the features say of the group. All, if it is one of them."""
    reader = Ridge().fit(versions.real, np.eye(versions.n_groups)[versions.group])
    return versions.features @ reader.coef_.T


class Refitter:
    """What does not depend on the tolerance is done once, so that many can be tried."""

    def __init__(
        self,
        student: Student,
        versions: Versions,
        goal: Goal,
        refits: RefitSettings,
        l2: float,
        seed: int,
    ) -> None:
        self.student, self.versions, self.refits, self.seed = student, versions, refits, seed
        cell = versions.group * 2 + versions.label
        by_cell = np.lexsort([np.random.default_rng(seed).random(len(versions)), cell])
        self.fold = by_cell.argsort() % refits.folds
        self.plain = plain_mix(versions.cell_sizes, goal.objective)
        scores = self._cross_fitted(self.plain, versions.features)
        self.scale = _calibrating_scale(scores, versions, self.plain)
        scores *= self.scale
        self.plain_logit = scores[np.arange(len(versions)), versions.group]
        self.seen = Versions(
            np.dstack([scores, _group_signs(versions)]), versions.label, versions.group
        )
        self.stand_in = MixedLogistic(self.seen, l2)

    def search(self, goal: Goal, settings: SearchSettings) -> SearchResult:
        """`counts` of the result are cross-fitted."""
        versions, mix, found = self.versions, self.plain, self.plain_logit
        best = self._judged(mix, found)

        def rank(tried: SearchResult) -> tuple[bool, bool, float]:
            cost = loss(tried.counts[None], goal, settings, spare_small=True)[0]
            meets = tried.meets(goal, spare_small=True)
            return bool(nearly_constant(tried.counts)), not meets, cost

        for _ in range(self.refits.rounds):
            mix, last = self._next_mix(mix, found, goal, settings), mix
            if np.allclose(mix, last, atol=0.01):
                break
            found = self.scale * self._cross_fitted(mix, versions.real[:, None])[:, 0]
            if rank(tried := self._judged(mix, found)) < rank(best):
                best = tried
            elif best.meets(goal, spare_small=True):
                break
        return replace(best, student=self.student.fit(versions, best.mix))

    def _judged(self, mix: np.ndarray, found: np.ndarray) -> SearchResult:
        rows = self.versions
        return SearchResult(
            mix, self.student, confusion(rows.label, found > 0, rows.group, rows.n_groups)
        )

    def _next_mix(
        self, mix: np.ndarray, found: np.ndarray, goal: Goal, settings: SearchSettings
    ) -> np.ndarray:
        """The stand-in is exact at `mix`, and is trusted less the further it goes from there."""
        now, at_first = (logits(self.stand_in.fit(m), self.seen.real) for m in (mix, self.plain))
        scorer = MixScorer(self.seen, found / self._gain(found, now - at_first) - now)

        def charge(mixes: np.ndarray) -> np.ndarray:
            return self.refits.step_cost * distance(mixes, mix, scorer.sizes)

        new = cross_entropy_method(
            self.stand_in, scorer, mix, charge, goal, settings, self.seed, spare_small=True
        ).mix
        return new * (new >= NEGLIGIBLE * new.max(2, keepdims=True))

    def _gain(self, found: np.ndarray, foreseen: np.ndarray) -> float:
        """How far the groups have moved apart since the first round, for each unit foreseen."""
        near = expit(found + self.plain_logit) * expit(-found - self.plain_logit)
        real, expected = (
            np.bincount(self.versions.group, near * moves) / np.bincount(self.versions.group, near)
            for moves in (found - self.plain_logit, foreseen)
        )
        (_, shared), (_, spread) = np.cov(real, expected)
        return float(np.clip((shared + 0.01) / (spread + 0.01), 0.25, 4))

    def _cross_fitted(self, mix: np.ndarray, x: np.ndarray) -> np.ndarray:
        """[row, version]: logits by students that saw no version of that row."""
        scores = np.empty(x.shape[:2])
        for fold in range(self.refits.folds):
            fitted = self.student.fit(self.versions.take(self.fold != fold), mix)
            unseen = np.concatenate(x[self.fold == fold])
            scores[self.fold == fold] = fitted.scores(unseen).reshape(-1, x.shape[1])
        return logit(scores.clip(1e-4, 1 - 1e-4))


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
