"""`gft_tuned`: the mix whose student is the most accurate within a tolerance on the gap."""

from dataclasses import dataclass

import numpy as np

from fairteach.metrics.classification import (
    STRATA,
    SUMMED,
    Criterion,
    error_rate,
    gap,
    positive_rates,
)
from fairteach.teaching.lesson import Lesson
from fairteach.teaching.logistic import MixedLogistic, logits
from fairteach.teaching.settings import SearchSettings

ELITE = 0.2  # the share of a generation that the next is drawn around
INERTIA = 0.4  # the share of the search's covariance that a generation keeps
REACH = 6  # the largest log-weight, either way
RAMP = 0.08  # the width, in logits, over which a prediction goes from 0 to 1 while searching


@dataclass(frozen=True)
class Found:
    mix: np.ndarray
    student: np.ndarray
    error: float
    gap: float
    """Error and gap are those on the lesson's own real rows."""


class Judge:
    """Scores many students at once, on all of a lesson's real rows."""

    def __init__(
        self, lesson: Lesson, criterion: Criterion, max_gap: float, settings: SearchSettings
    ) -> None:
        real = lesson.real.astype(np.float32)
        self.cells = [
            real[(lesson.group == group) & (lesson.label == label)]
            for group, label in np.ndindex(lesson.n_groups, 2)
        ]
        self.sizes, self.criterion = lesson.cell_sizes, criterion
        self.max_gap, self.settings = max_gap, settings

    def counts(self, students: np.ndarray, ramp: float = RAMP) -> np.ndarray:
        """Confusion counts. Rows within the ramp count in part, so that no single row decides."""
        steep = (students.T / ramp).astype(np.float32)
        sums = [(logits(steep, x) + 0.5).clip(0, 1).sum(0, dtype=float) for x in self.cells]
        flagged = np.transpose(sums).reshape(-1, *self.sizes.shape)
        return np.stack([self.sizes - flagged, flagged], -1)

    def loss(self, students: np.ndarray) -> np.ndarray:
        """Error, plus a penalty on each difference in rates that may exceed the tolerance.

        A difference is taken `caution` standard errors larger than it looks. A rate that rests on
        few rows is thus held near parity, and the tolerance is spent where it is well measured.
        """
        counts = self.counts(students)
        rates = positive_rates(counts, self.criterion)
        variance = rates * (1 - rates) / (self.sizes @ STRATA[self.criterion].T)
        difference = rates[:, :, None] - rates[:, None]
        doubt = self.settings.caution * np.sqrt(variance[:, :, None] + variance[:, None])
        if self.criterion == SUMMED:  # the strata share one tolerance
            difference = difference.max((1, 2), keepdims=True).sum(3, keepdims=True)
            doubt = doubt.max((1, 2), keepdims=True).sum(3, keepdims=True)
        excess = difference - (self.max_gap - doubt).clip(0)
        return error_rate(counts) + self.settings.penalty * excess.clip(0).max((1, 2)).sum(1)

    def unevenness(self, mixes: np.ndarray) -> np.ndarray:
        """A charge on the variance of the rows' weights. Uneven weights waste rows."""
        variance = ((mixes.sum(3) - 1) ** 2 * self.sizes).sum((1, 2)) / self.sizes.sum()
        return self.settings.evenness * variance


def to_mixes(log_weights: np.ndarray, sizes: np.ndarray, allowed: np.ndarray | int) -> np.ndarray:
    """Mixes whose weights add up to the number of rows, as those of the real rows do."""
    mixes = allowed * np.exp(log_weights.clip(-REACH, REACH)).reshape(-1, len(sizes), 2, len(sizes))
    return mixes * (sizes.sum() / np.einsum("mgyv,gy->m", mixes, sizes))[:, None, None, None]


def search(
    lesson: Lesson,
    settings: SearchSettings,
    *,
    criterion: Criterion,
    max_gap: float,
    l2: float,
    seed: int,
    swap: bool = True,
) -> Found:
    """The cross-entropy method on the logarithms of a mix's 2K² weights.

    Each generation's centre gets an exact student, and is a candidate for the result. The
    generation's members are ranked by one Newton step from that student. Without `swap`, only real
    rows get weight.
    """
    rng, sizes = np.random.default_rng(seed), lesson.cell_sizes
    logistic, judge = MixedLogistic(lesson, l2), Judge(lesson, criterion, max_gap, settings)
    real = np.stack([np.eye(lesson.n_groups)] * 2, axis=1)
    mixes, students = [real], [logistic.fit(real)]
    centre, covariance = real.ravel() - 1, np.eye(real.size)
    allowed = 1 if swap else real
    for _ in range(settings.generations):
        mixes.append(to_mixes(centre, sizes, allowed)[0])
        students.append(logistic.fit(mixes[-1], start=students[-1]))
        members = rng.multivariate_normal(centre, covariance, settings.population, method="eigh")
        tried = to_mixes(members, sizes, allowed)
        losses = judge.loss(logistic.newton(tried, students[-1])) + judge.unevenness(tried)
        steps = members[losses.argsort()[: round(ELITE * settings.population)]] - centre
        covariance = INERTIA * covariance + (1 - INERTIA) * steps.T @ steps / len(steps)
        centre = centre + steps.mean(0)

    best = (judge.loss(np.array(students)) + judge.unevenness(np.array(mixes))).argmin()
    counts = judge.counts(students[best][None], ramp=1e-9)[0]
    return Found(
        mixes[best], students[best], float(error_rate(counts)), float(gap(counts, criterion))
    )
