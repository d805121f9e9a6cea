"""`gft_tuned`: the search for the mix whose logistic student is best within the tolerance.

A mix is an array [group, label, version]: the weight that a row of that group and label gives to
each of its versions. A student is scored by its error plus a penalty on any gap above the
tolerance, and the cross-entropy method searches the logarithms of the mix's 2K² weights.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from fairteach.fit.constraints import allowance, pair_variances
from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent, MixedLogistic, Student, Versions, distinct_rows
from fairteach.gft.settings import SearchSettings
from fairteach.metrics.criteria import (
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

ELITE = 0.2  # the share of a generation that the next is drawn around
INERTIA = 0.4  # the share of the search's covariance that a generation keeps
MAX_LOG_WEIGHT = 6  # either way

FittedStudent = TypeVar("FittedStudent", bound=Student, covariant=True)


@dataclass(frozen=True)
class SearchResult(Generic[FittedStudent]):
    """The best mix that a search found, and its student."""

    mix: np.ndarray
    student: FittedStudent
    counts: np.ndarray
    """The student's [group, label, prediction] counts on the real rows."""

    def meets(self, goal: Goal, spare_small: bool = False) -> bool:
        """Tell whether the gap is within the tolerance. `excess` explains `spare_small`."""
        if gap(self.counts, goal.criterion) <= goal.max_gap:
            return True
        return spare_small and not excess(self.counts[None], goal, 0, spare_small)[0]


def search(
    versions: Versions,
    goal: Goal,
    settings: SearchSettings,
    *,
    l2: float,
    seed: int,
    swap: bool = True,
    held_out: Versions | None = None,
    spare_small: bool = False,
) -> SearchResult[LogisticStudent]:
    """Find the mix whose logistic student has the least error within the goal's tolerance.

    Parameters
    ----------
    versions : Versions
        The encoded rows in every group.
    goal : Goal
        The criterion, the tolerance and the objective.
    settings : SearchSettings
        The size of the search, and its penalties.
    l2 : float
        The student's ridge penalty.
    seed : int
        The seed of the search's draws.
    swap : bool
        If false, only real rows get weight.
    held_out : Versions, optional
        The rows on which students are judged, if not those that they learn from.
    spare_small : bool
        If true, no group is held closer to another than a small group's noise.

    Returns
    -------
    SearchResult
        The best mix. It may miss the tolerance: ask its `meets`.
    """
    logistic = MixedLogistic(versions, l2)
    scorer = MixScorer(held_out or versions)
    sizes = versions.cell_sizes
    plain = plain_mix(sizes, goal.objective)

    def mix_penalty(mixes: np.ndarray) -> np.ndarray:
        # The variance of the rows' weights is charged for, since uneven weights waste rows.
        squares = (mixes.sum(3) - plain.sum(2)) ** 2 * sizes
        return settings.evenness * squares.sum((1, 2)) / sizes.sum()

    method = CrossEntropyMethod(logistic, scorer, plain, mix_penalty, goal, seed, swap, spare_small)
    return method.search(settings)


def plain_mix(sizes: np.ndarray, objective: Objective) -> np.ndarray:
    """Return the mix of real rows only. For balanced error, both labels weigh the same in all."""
    label_weights = np.ones(2) if objective == "error" else sizes.sum() / sizes.sum(0) / 2
    return np.eye(len(sizes))[:, None] * label_weights[:, None]


def distance(mixes: np.ndarray, mix: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Measure how much of the rows' weight each of `mixes` has moved since `mix`."""
    relative_change = np.square(mixes - mix) / (mix.sum(2, keepdims=True) + 0.1)
    by_cell = relative_change.sum(3) * sizes
    return by_cell.sum((1, 2)) / sizes.sum()


def loss(
    counts: np.ndarray, goal: Goal, settings: SearchSettings, spare_small: bool = False
) -> np.ndarray:
    """Return each student's error plus the penalty on its `excess`.

    `counts` are [student, group, label, prediction].
    """
    penalty = settings.penalty * excess(counts, goal, settings.caution, spare_small)
    return error_rate(counts, goal.objective) + penalty


def excess(counts: np.ndarray, goal: Goal, caution: float, spare_small: bool) -> np.ndarray:
    """Measure, for each student, how far the groups' rates are from agreeing within the tolerance.

    A difference in rates is taken `caution` standard errors larger than it looks. With
    `spare_small`, small groups may always differ by as much as chance makes them.
    """
    rates = positive_rates(counts, goal.criterion)
    stratum_sizes = counts.sum(-1) @ STRATA[goal.criterion].T
    # These and the next three arrays are [student, group, other group, stratum].
    variance, small_variance = pair_variances(rates, stratum_sizes)
    difference = rates[:, :, None] - rates[:, None]
    margin = caution * np.sqrt(variance)
    spared = small_variance * CHANCE**2 if spare_small else np.zeros_like(small_variance)
    if goal.criterion == SUMMED:  # the strata share one tolerance
        difference = _sum_of_worst_pairs(difference)
        margin = _sum_of_worst_pairs(margin)
        spared = _sum_of_worst_pairs(spared)
    overshoot = difference - allowance(goal.max_gap, margin, spared)
    return overshoot.clip(0).max((1, 2)).sum(1)


def _sum_of_worst_pairs(by_pair: np.ndarray) -> np.ndarray:
    """Take the largest value over pairs of groups in each stratum, and add up the strata."""
    return by_pair.max((1, 2), keepdims=True).sum(3, keepdims=True)


class MixScorer:
    """Counts the predictions of many linear students at once, on all of the real rows.

    `offset` has one number for each row, which is added to every student's logit.
    """

    def __init__(self, versions: Versions, offset: np.ndarray | None = None) -> None:
        if offset is None:
            offset = np.zeros(len(versions))
        real = np.column_stack([offset, versions.real])
        self.sizes = versions.cell_sizes
        self.cells = []
        for group, label in np.ndindex(versions.n_groups, 2):
            in_cell = (versions.group == group) & (versions.label == label)
            x, repeats = distinct_rows(real[in_cell])
            self.cells.append((x.astype(np.float32), repeats.astype(np.float32)))

    def counts(self, students: np.ndarray, ramp: float = RAMP) -> np.ndarray:
        """Return [student, group, label, prediction] counts for rows of logistic parameters.

        A row whose logit is within the ramp counts in part, so that no single row decides.
        """
        with_offset = np.insert(students, 0, 1, axis=1)  # the offset is a feature of weight 1
        weights = (with_offset.T / ramp).astype(np.float32)
        votes = np.zeros((len(self.cells), len(students)))  # each row gives from -0.5 to 0.5
        for cell, (x, repeats) in enumerate(self.cells):
            for start in range(0, len(x), CHUNK):
                chunk = slice(start, start + CHUNK)
                logit = x[chunk] @ weights
                logit.clip(-0.5, 0.5, out=logit)
                votes[cell] += repeats[chunk] @ logit
        positives = votes.T.reshape(-1, *self.sizes.shape) + self.sizes / 2
        positives = positives.clip(0, self.sizes)
        return np.stack([self.sizes - positives, positives], -1)


@dataclass(frozen=True)
class CrossEntropyMethod:
    """The cross-entropy method on the logarithms of a mix's weights.

    Each generation's centre gets an exact student, and is a candidate for the result, as is
    `start`. The generation's members are ranked by one Newton step from that student.
    """

    logistic: MixedLogistic
    scorer: MixScorer
    start: np.ndarray
    mix_penalty: Callable[[np.ndarray], np.ndarray]
    """What each of many mixes costs by itself, whatever its student does."""
    goal: Goal
    seed: int
    swap: bool = True
    spare_small: bool = False

    def search(self, settings: SearchSettings) -> SearchResult[LogisticStudent]:
        """Search once, and again with a higher penalty where fairness costs more than the penalty.

        A nearly constant student is no answer. If only such a one meets the tolerance, or none
        does, the first result is returned.
        """
        first = self._run(settings, bar_constant=False)
        if first.meets(self.goal, self.spare_small):
            return first
        for factor in (4, 16):
            stricter = replace(settings, penalty=factor * settings.penalty)
            result = self._run(stricter, bar_constant=True)
            if result.meets(self.goal, self.spare_small) and not nearly_constant(result.counts):
                return result
        return first

    def _run(self, settings: SearchSettings, bar_constant: bool) -> SearchResult[LogisticStudent]:
        n_groups = len(self.scorer.sizes)
        population = settings.population * min(n_groups - 1, 3)
        n_elite = round(ELITE * population)
        rng = np.random.default_rng(self.seed)

        mixes = [self.start]
        students = [self.logistic.fit(self.start)]
        # At first a real row has log-weight 0, and its counterfactuals share a weight of 1 / e.
        real = plain_mix(self.scorer.sizes, "error")
        centre = (real - 1).ravel() * (1 + np.log(n_groups - 1))
        covariance = _first_covariance(n_groups)

        for generation in range(1, settings.generations + 1):
            mixes.append(self._to_mixes(centre)[0])
            students.append(self.logistic.fit(mixes[-1], start=students[-1]))

            members = rng.multivariate_normal(centre, covariance, population, method="eigh")
            member_mixes = self._to_mixes(members)
            member_students = self.logistic.newton(member_mixes, students[-1])
            # At full strength from the start, the penalty can herd all into a constant student.
            strength = min(generation / settings.warm_up, 1)
            eased = replace(settings, penalty=strength * settings.penalty)
            costs = self._costs(member_students, member_mixes, eased, bar_constant)
            if strength == 1 and np.median(costs) - costs.min() < settings.converged:
                break

            steps = members[costs.argsort()[:n_elite]] - centre
            covariance = INERTIA * covariance + (1 - INERTIA) * steps.T @ steps / len(steps)
            centre = centre + steps.mean(0)

        best = self._costs(np.array(students), np.array(mixes), settings, bar_constant).argmin()
        counts = self.scorer.counts(students[best][None], ramp=1e-9)[0]
        return SearchResult(mixes[best], LogisticStudent(students[best], self.logistic.l2), counts)

    def _costs(
        self, students: np.ndarray, mixes: np.ndarray, settings: SearchSettings, bar_constant: bool
    ) -> np.ndarray:
        """Return what the search minimises, for each student and its mix."""
        counts = self.scorer.counts(students)
        costs = loss(counts, self.goal, settings, self.spare_small) + self.mix_penalty(mixes)
        if bar_constant:
            costs[nearly_constant(counts)] += 1
        return costs

    def _to_mixes(self, log_weights: np.ndarray) -> np.ndarray:
        """Return mixes whose weights add up to the number of rows, as those of the real rows do."""
        sizes = self.scorer.sizes
        plain = plain_mix(sizes, self.goal.objective)
        weights = np.exp(log_weights.clip(-MAX_LOG_WEIGHT, MAX_LOG_WEIGHT))
        mixes = weights.reshape(-1, *plain.shape)
        mixes *= plain.sum(2, keepdims=True) if self.swap else plain
        totals = np.einsum("mgyv,gy->m", mixes, sizes)
        return mixes * (sizes.sum() / totals)[:, None, None, None]


def _first_covariance(n_groups: int) -> np.ndarray:
    """Return the covariance of the first generation's log-weights.

    A swap's log-weight is one term for its origin plus one for its target, which keeps the search
    small with many groups. The two labels are independent, and so are real rows and swaps.
    """
    group, label, version = np.indices((n_groups, 2, n_groups)).reshape(3, -1)
    is_real = group == version
    same_origin = np.equal.outer(group, group)
    same_target = np.equal.outer(version, version)
    related = np.equal.outer(label, label) & np.equal.outer(is_real, is_real)
    shared_terms = np.mean([same_origin, same_target], axis=0)
    return np.where(related, shared_terms, 0.0)
