"""`gft_tuned` for any classifier that takes sample weights.

Such a student is too slow to fit for thousands of mixes, and too flexible to be judged on rows that
it has seen. So each round cross-fits it on one mix. A logistic stand-in, which sees the student's
score and the group, says how those would move with the mix, and the search runs on that.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import Ridge

from fairteach.metrics.classification import confusion, nearly_constant
from fairteach.teaching.mix.scoring import MixScorer, loss
from fairteach.teaching.mix.search import SearchResult, cross_entropy_method, distance, plain_mix
from fairteach.teaching.settings import Goal, RefitSettings, SearchSettings
from fairteach.teaching.students.interface import Student
from fairteach.teaching.students.logistic import MixedLogistic, logits
from fairteach.teaching.versions import Versions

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
