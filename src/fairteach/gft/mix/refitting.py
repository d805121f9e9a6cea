"""The tuned mix for any student that takes sample weights.

A logistic student gets the exact search. Any other is too slow to fit for thousands of mixes, and
too flexible to be judged on rows that it has seen. So each round cross-fits it on one mix. A
logistic stand-in, which sees the student's score and the group, says how its logits would move with
the mix, and the search runs on that stand-in.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special
from sklearn.linear_model import Ridge

from fairteach.fit.settings import Goal
from fairteach.fit.students import (
    LogisticStudent,
    MixedLogistic,
    Student,
    Versions,
    logits,
)
from fairteach.gft.mix.search import (
    CrossEntropyMethod,
    MixScorer,
    SearchResult,
    distance,
    loss,
    plain_mix,
    search,
)
from fairteach.gft.settings import RefitSettings, SearchSettings
from fairteach.metrics.criteria import confusion, nearly_constant
from fairteach.metrics.intervals import deal_folds

NEGLIGIBLE = 0.05  # a version with less of its row's weight is not worth a line of training data


@dataclass(frozen=True)
class MixSearch:
    """The search for one student's best mix, which can be run at several tolerances."""

    student: Student
    versions: Versions
    goal: Goal
    settings: SearchSettings
    refits: RefitSettings
    l2: float
    """The ridge penalty of the stand-in. A logistic student has its own."""
    seed: int

    def teach(self, max_gap: float | None = None) -> SearchResult[Student]:
        """Find the best mix and fit its student, at `max_gap` or else at the goal's tolerance."""
        goal = self.goal if max_gap is None else replace(self.goal, max_gap=max_gap)
        if isinstance(self.student, LogisticStudent):
            l2 = self.student.l2
            return search(
                self.versions, goal, self.settings, l2=l2, seed=self.seed, spare_small=True
            )
        return self._refitter.search(goal, self.settings)

    def untaught(self) -> Student:
        """Fit the same student for the same objective, on the real rows alone."""
        mix = plain_mix(self.versions.cell_sizes, self.goal.objective)
        return self.student.fit(self.versions, mix)

    def untaught_counts(self) -> np.ndarray:
        """Return the untaught student's confusion counts, cross-fitted unless it is logistic."""
        rows = self.versions
        if isinstance(self.student, LogisticStudent):
            predictions = self.untaught().scores(rows.real) > 0.5
        else:
            predictions = self._refitter.plain_logit > 0
        return confusion(rows.label, predictions, rows.group, rows.n_groups)

    @cached_property
    def _refitter(self) -> "Refitter":
        return Refitter(self.student, self.versions, self.goal, self.refits, self.l2, self.seed)


class Refitter:
    """Searches for the mix of a student that is not logistic, by cross-fitting it in rounds.

    What does not depend on the tolerance is done once, here, so that many can be tried.
    """

    def __init__(
        self,
        student: Student,
        versions: Versions,
        goal: Goal,
        refits: RefitSettings,
        l2: float,
        seed: int,
    ) -> None:
        self.student = student
        self.versions = versions
        self.refits = refits
        self.seed = seed
        cell = versions.group * 2 + versions.label
        self.fold = deal_folds(len(versions), refits.folds, seed, strata=[cell])
        self.plain = plain_mix(versions.cell_sizes, goal.objective)

        version_logits = self._cross_fitted_logits(self.plain, versions.features)
        self.scale = _calibrating_scale(version_logits, versions, self.plain)
        version_logits *= self.scale
        self.plain_logit = version_logits[np.arange(len(versions)), versions.group]

        features = np.dstack([version_logits, _group_evidence(versions)])
        self.stand_in_versions = Versions(features, versions.label, versions.group)
        self.stand_in = MixedLogistic(self.stand_in_versions, l2)

    def search(self, goal: Goal, settings: SearchSettings) -> SearchResult:
        """Return the best mix of all rounds. The `counts` of the result are cross-fitted."""
        mix = self.plain
        logit = self.plain_logit
        best = self._candidate(mix, logit)
        for _ in range(self.refits.rounds):
            next_mix = self._next_mix(mix, logit, goal, settings)
            if np.allclose(next_mix, mix, atol=0.01):
                break
            mix = next_mix
            logit = self.scale * self._cross_fitted_logits(mix, self.versions.real[:, None])[:, 0]
            candidate = self._candidate(mix, logit)
            if _rank(candidate, goal, settings) < _rank(best, goal, settings):
                best = candidate
            elif best.meets(goal, spare_small=True):
                break
        return replace(best, student=self.student.fit(self.versions, best.mix))

    def _candidate(self, mix: np.ndarray, logit: np.ndarray) -> SearchResult:
        """Return a mix with the counts of its cross-fitted logits, and no fitted student yet."""
        rows = self.versions
        counts = confusion(rows.label, logit > 0, rows.group, rows.n_groups)
        return SearchResult(mix, self.student, counts)

    def _next_mix(
        self, mix: np.ndarray, logit: np.ndarray, goal: Goal, settings: SearchSettings
    ) -> np.ndarray:
        """Search on the stand-in, given the student's `logit` at `mix`.

        The stand-in is made exact at `mix`, and is trusted less the further it goes from there.
        """
        stand_in_logit = self._stand_in_logit(mix)
        predicted_shift = stand_in_logit - self._stand_in_logit(self.plain)
        offset = logit / self._gain(logit, predicted_shift) - stand_in_logit
        scorer = MixScorer(self.stand_in_versions, offset)

        def mix_penalty(mixes: np.ndarray) -> np.ndarray:
            return self.refits.step_cost * distance(mixes, mix, scorer.sizes)

        method = CrossEntropyMethod(
            self.stand_in, scorer, mix, mix_penalty, goal, self.seed, spare_small=True
        )
        next_mix = method.search(settings).mix
        negligible = next_mix < NEGLIGIBLE * next_mix.max(2, keepdims=True)
        return np.where(negligible, 0.0, next_mix)

    def _stand_in_logit(self, mix: np.ndarray) -> np.ndarray:
        return logits(self.stand_in.fit(mix), self.stand_in_versions.real)

    def _gain(self, logit: np.ndarray, predicted_shift: np.ndarray) -> float:
        """Estimate how far the groups have moved apart for each unit that the stand-in predicted.

        Both shifts are since the first round. Rows near the threshold count most.
        """
        group = self.versions.group
        summed = logit + self.plain_logit
        nearness = special.expit(summed) * special.expit(-summed)

        def group_means(shift: np.ndarray) -> np.ndarray:
            return np.bincount(group, nearness * shift) / np.bincount(group, nearness)

        covariance = np.cov(group_means(logit - self.plain_logit), group_means(predicted_shift))
        slope = (covariance[0, 1] + 0.01) / (covariance[1, 1] + 0.01)
        return float(np.clip(slope, 0.25, 4))

    def _cross_fitted_logits(self, mix: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return [row, version] logits of `x`, each by a student that saw no version of the row."""
        scores = np.empty(x.shape[:2])
        for fold in range(self.refits.folds):
            held_out = self.fold == fold
            fitted = self.student.fit(self.versions.take(~held_out), mix)
            unseen = np.concatenate(x[held_out])
            scores[held_out] = fitted.scores(unseen).reshape(-1, x.shape[1])
        return special.logit(scores.clip(1e-4, 1 - 1e-4))


def _rank(result: SearchResult, goal: Goal, settings: SearchSettings) -> tuple[bool, bool, float]:
    """Return a sort key: a useful student comes first, then a fair one, then a small loss."""
    is_constant = bool(nearly_constant(result.counts))
    misses_goal = not result.meets(goal, spare_small=True)
    return is_constant, misses_goal, loss(result.counts[None], goal, settings, spare_small=True)[0]


def _calibrating_scale(version_logits: np.ndarray, versions: Versions, mix: np.ndarray) -> float:
    """Return the factor that turns a student's logits into true log-odds.

    Weights move the true log-odds, and a student's logits may be bolder or more timid than those.
    """
    logit_alone = Versions(version_logits[..., None], versions.label, versions.group)
    slope = MixedLogistic(logit_alone, l2=1e-3).fit(mix)[0]
    return float(slope.clip(0.01, 100))


def _group_evidence(versions: Versions) -> np.ndarray:
    """Return [row, version, group]: what a linear model reads of the group from the features.

    If the group is one of the features, that is the group itself.
    """
    one_hot = np.eye(versions.n_groups)[versions.group]
    ridge = Ridge().fit(versions.real, one_hot)
    return versions.features @ ridge.coef_.T
