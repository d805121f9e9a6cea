"""`gft_tuned`: the mix whose student is the most accurate within a tolerance on the gap.

How the searches score a student: its error, plus a penalty on a gap above the tolerance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from fairteach.fit.constraints import allowance, pair_variances
from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent, MixedLogistic, Student, Versions, distinct_rows
from fairteach.gft.settings import SearchSettings
from fairteach.metrics.classification import (
    STRATA,
    SUMMED,
    Objective,
    error_rate,
    gap,
    nearly_constant,
    positive_rates,
)

RAMP = 0.08  # the width, in logits, over which a prediction goes from 0 to 1 while searching
# A search on counted rates can fit a small group's noise, which the smooth search of `direct`
# cannot. So such a group may differ by as many standard errors as the luckiest of many pairs does.
CHANCE = 3.0
CHUNK = 512  # rows whose logits for a whole generation stay in the processor's cache


class MixScorer:
    """Scores many linear students at once, on all of the real rows.

    `offset` is added to every student's logit of each row.
    """

    def __init__(self, versions: Versions, offset: np.ndarray | None = None) -> None:
        real = np.column_stack(
            [np.zeros(len(versions)) if offset is None else offset, versions.real]
        )
        cells = [
            distinct_rows(real[(versions.group == group) & (versions.label == label)])
            for group, label in np.ndindex(versions.n_groups, 2)
        ]
        self.cells = [(x.astype(np.float32), repeats.astype(np.float32)) for x, repeats in cells]
        self.sizes = versions.cell_sizes

    def counts(self, students: np.ndarray, ramp: float = RAMP) -> np.ndarray:
        """Confusion counts. Rows within the ramp count in part, so that no single row decides."""
        steep = (np.insert(students, 0, 1, axis=1).T / ramp).astype(np.float32)
        sums = np.zeros((len(self.cells), len(students)))
        for total, (x, repeats) in zip(sums, self.cells, strict=True):
            for start in range(0, len(x), CHUNK):
                logit = x[start : start + CHUNK] @ steep
                total += repeats[start : start + CHUNK] @ logit.clip(-0.5, 0.5, out=logit)
        flagged = (sums.T.reshape(-1, *self.sizes.shape) + self.sizes / 2).clip(0, self.sizes)
        return np.stack([self.sizes - flagged, flagged], -1)


def loss(
    counts: np.ndarray, goal: Goal, settings: SearchSettings, spare_small: bool = False
) -> np.ndarray:
    """For [student, group, label, prediction] counts."""
    penalty = settings.penalty * excess(counts, goal, settings.caution, spare_small)
    return error_rate(counts, goal.objective) + penalty


def excess(counts: np.ndarray, goal: Goal, caution: float, spare_small: bool) -> np.ndarray:
    """By student: how far the groups' rates are from agreeing within the tolerance.

    A difference in rates is taken `caution` standard errors larger than it looks. With
    `spare_small`, small groups may always differ by as much as chance makes them.
    """
    rates = positive_rates(counts, goal.criterion)
    variance, small = pair_variances(rates, counts.sum(-1) @ STRATA[goal.criterion].T)
    spared = small * CHANCE**2 * spare_small
    parts = [rates[:, :, None] - rates[:, None], caution * np.sqrt(variance), spared]
    if goal.criterion == SUMMED:  # the strata share one tolerance
        parts = [part.max((1, 2), keepdims=True).sum(3, keepdims=True) for part in parts]
    difference, doubt, small = parts
    return (difference - allowance(goal.max_gap, doubt, small)).clip(0).max((1, 2)).sum(1)


ELITE = 0.2  # the share of a generation that the next is drawn around
INERTIA = 0.4  # the share of the search's covariance that a generation keeps
REACH = 6  # the largest log-weight, either way
STEP_COST = 0.02  # error charged for each unit of `distance` from a calibrated mix
Taught = TypeVar("Taught", bound=Student, covariant=True)


@dataclass(frozen=True)
class SearchResult(Generic[Taught]):
    mix: np.ndarray
    student: Taught
    counts: np.ndarray
    """Its confusion counts on the real rows."""

    def meets(self, goal: Goal, spare_small: bool = False) -> bool:
        if gap(self.counts, goal.criterion) <= goal.max_gap:
            return True
        return spare_small and not excess(self.counts[None], goal, 0, spare_small)[0]


def plain_mix(sizes: np.ndarray, objective: Objective) -> np.ndarray:
    """Real rows only. For balanced error, the two labels weigh the same in all."""
    weights = np.ones(2) if objective == "error" else sizes.sum() / sizes.sum(0) / 2
    return np.eye(len(sizes))[:, None] * weights[:, None]


def search(
    versions: Versions,
    goal: Goal,
    settings: SearchSettings,
    *,
    l2: float,
    seed: int,
    swap: bool = True,
    offsets: np.ndarray | None = None,
    near: np.ndarray | None = None,
    spare_small: bool = False,
) -> SearchResult[LogisticStudent]:
    """The best mix for a logistic student. Without `swap`, only real rows get weight.

    `offsets`, by [group, label], are added to every student's logits. They were measured at the mix
    `near`, and are trusted less the further the search goes from there. With `spare_small`, no
    group is held closer to another than a small group's noise.
    """
    by_row = None if offsets is None else offsets[versions.group, versions.label]
    logistic, scorer = MixedLogistic(versions, l2), MixScorer(versions, by_row)
    plain = plain_mix(versions.cell_sizes, goal.objective)

    def charge(mixes: np.ndarray) -> np.ndarray:
        """On the variance of the rows' weights, since uneven weights waste rows."""
        squares = (mixes.sum(3) - plain.sum(2)) ** 2 * scorer.sizes
        uneven = settings.evenness * squares.sum((1, 2)) / scorer.sizes.sum()
        return uneven if near is None else uneven + STEP_COST * distance(mixes, near, scorer.sizes)

    start = plain if near is None else near
    return cross_entropy_method(
        logistic, scorer, start, charge, goal, settings, seed, swap, spare_small
    )


def distance(mixes: np.ndarray, mix: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How much of the rows' weight each of `mixes` has moved since `mix`."""
    moved = (np.square(mixes - mix) / (mix.sum(2, keepdims=True) + 0.1)).sum(3) * sizes
    return moved.sum((1, 2)) / sizes.sum()


def cross_entropy_method(
    logistic: MixedLogistic,
    scorer: MixScorer,
    start: np.ndarray,
    charge: Callable[[np.ndarray], np.ndarray],
    goal: Goal,
    settings: SearchSettings,
    seed: int,
    swap: bool = True,
    spare_small: bool = False,
) -> SearchResult[LogisticStudent]:
    """The cross-entropy method on the logarithms of a mix's 2K² weights.

    Each generation's centre gets an exact student, and is a candidate for the result, as is
    `start`. The generation's members are ranked by one Newton step from that student.
    """
    sizes, n_groups = scorer.sizes, len(scorer.sizes)
    real, plain = plain_mix(sizes, "error"), plain_mix(sizes, goal.objective)
    population = settings.population * min(n_groups - 1, 3)

    def to_mixes(log_weights: np.ndarray) -> np.ndarray:
        """Their weights add up to the number of rows, as those of the real rows do."""
        mixes = np.exp(log_weights.clip(-REACH, REACH)).reshape(-1, *real.shape)
        mixes *= plain.sum(2, keepdims=True) if swap else plain
        return mixes * (sizes.sum() / np.einsum("mgyv,gy->m", mixes, sizes))[:, None, None, None]

    def run(settings: SearchSettings, shun_constant: bool = False) -> SearchResult[LogisticStudent]:
        def cost(students: np.ndarray, mixes: np.ndarray, strength: float = 1) -> np.ndarray:
            counts, eased = scorer.counts(students), strength * settings.penalty
            shunned = shun_constant * nearly_constant(counts)
            losses = loss(counts, goal, replace(settings, penalty=eased), spare_small)
            return losses + charge(mixes) + shunned

        rng, mixes, students = np.random.default_rng(seed), [start], [logistic.fit(start)]
        centre = (real - 1).ravel() * (1 + np.log(n_groups - 1))
        covariance = _first_covariance(n_groups)
        for generation in range(1, settings.generations + 1):
            mixes.append(to_mixes(centre)[0])
            students.append(logistic.fit(mixes[-1], start=students[-1]))
            members = rng.multivariate_normal(centre, covariance, population, method="eigh")
            tried = to_mixes(members)
            # At full strength from the start, the penalty can herd all into a constant student.
            strength = min(generation / settings.warm_up, 1)
            losses = cost(logistic.newton(tried, students[-1]), tried, strength)
            if strength == 1 and np.median(losses) - losses.min() < settings.converged:
                break
            steps = members[losses.argsort()[: round(ELITE * population)]] - centre
            covariance = INERTIA * covariance + (1 - INERTIA) * steps.T @ steps / len(steps)
            centre = centre + steps.mean(0)
        best = cost(np.array(students), np.array(mixes)).argmin()
        counts = scorer.counts(students[best][None], ramp=1e-9)[0]
        return SearchResult(mixes[best], LogisticStudent(students[best], logistic.l2), counts)

    # Where fairness costs more than the penalty, that rises. A constant student is no answer.
    if (first := run(settings)).meets(goal, spare_small):
        return first
    for factor in (4, 16):
        found = run(replace(settings, penalty=factor * settings.penalty), shun_constant=True)
        if found.meets(goal, spare_small) and not nearly_constant(found.counts):
            return found
    return first


def _first_covariance(n_groups: int) -> np.ndarray:
    """With many groups, a swap's log-weight is one term for its origin plus one for its target."""
    group, label, version = np.indices((n_groups, 2, n_groups)).reshape(3, -1)
    same = [np.equal.outer(part, part) for part in (group, version, label, group == version)]
    return (same[0] / 2 + same[1] / 2) * same[2] * same[3]
