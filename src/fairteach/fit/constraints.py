"""A goal as linear constraints on a rule's positive rates, each with a safety margin.

A cell holds the rows of one group and one label, and its rate is the share of them that is
predicted positive. Every criterion, a budget and a least ratio are linear in the cells' rates:

    matrix @ rates.ravel() <= bound

A difference between two groups is measured with noise. So its bound is the tolerance less a safety
margin, and never less than the noise in the rates of small groups.

The share of decisions that flip is no function of the cells' rates, so it has its own constraint.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from fairteach.fit.settings import Goal
from fairteach.metrics.criteria import SUMMED, Criterion
from fairteach.metrics.labels import BINARY, TwoClasses
from fairteach.metrics.sampling import INDEPENDENT, Sampling

SAFETY_MARGIN = 2.3  # standard errors that a measured difference must stay below the tolerance
SMALL_GROUP = 300  # a rate that rests on fewer rows is a small group's
BUDGET_SLACK = 0.002  # how far the share of positive predictions may be from the budget
PENALTY = 20.0  # the augmented Lagrangian's rho
ROUNDED_CORNER = 1e-3  # of the absolute value in the smoothed flips


@dataclass(frozen=True)
class EncodedRows:
    """The rows that the direct teacher learns from, as arrays."""

    x: np.ndarray
    label: np.ndarray
    group: np.ndarray
    """Numbered from 0. A row of the group -1 counts in the error, and is not constrained."""
    n_groups: int
    kind: TwoClasses = BINARY
    sampling: Sampling = INDEPENDENT

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows at these positions, or under this mask."""
        return replace(
            self,
            x=self.x[rows],
            label=self.label[rows],
            group=self.group[rows],
            sampling=self.sampling.take(rows),
        )

    @property
    def weight(self) -> np.ndarray:
        """How much each row counts."""
        return self.sampling.weights(len(self))

    def held_out(self, n_folds: int) -> list[np.ndarray]:
        """Return a mask for each fold. Cells are dealt out evenly, and the same way every time."""
        fold = self.sampling.folds(n_folds, 0, strata=[self.label, self.group])
        return [fold == each for each in np.unique(fold)]

    @property
    def group_or_rest(self) -> np.ndarray:
        """Each row's group, with the unconstrained rows as one more group after the others."""
        return np.where(self.group < 0, self.n_groups, self.group)

    @property
    def cell(self) -> np.ndarray:
        """Each row's position in `sizes.ravel()`."""
        return self.group_or_rest * self.kind.n_levels + self.label

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows by [group, label]. The last line counts the unconstrained rows."""
        n_cells = (self.n_groups + 1) * self.kind.n_levels
        return np.bincount(self.cell, self.sampling.weight, n_cells).reshape(-1, self.kind.n_levels)

    @property
    def group_indicators(self) -> np.ndarray:
        """Whether each row is in each constrained group, by [row, group]."""
        return self.group[:, None] == np.arange(self.n_groups)

    @property
    def shows_group(self) -> bool:
        """Whether the last columns of `x` are the group indicators. If not, the group is hidden."""
        known = self.group >= 0
        return np.array_equal(self.x[known, -self.n_groups :], self.group_indicators[known])

    def counts(self, logits: np.ndarray) -> np.ndarray:
        """Count the rows by [group, label, prediction], with the groups as in `sizes`."""
        decision = self.kind.decide(logits)
        weight = self.sampling.weight
        return self.kind.counts(self.label, decision, self.group_or_rest, self.n_groups + 1, weight)

    def design_effects(self, logits: np.ndarray) -> np.ndarray:
        """Give those of a rule's rates, as `Sampling.rate_effects` does."""
        decision = self.kind.decide(logits)
        n_groups = self.n_groups + 1
        return self.sampling.rate_effects(decision, self.label, self.group_or_rest, n_groups)


def pair_variances(
    rates: np.ndarray, sizes: np.ndarray, kind: TwoClasses = BINARY
) -> tuple[np.ndarray, np.ndarray]:
    """Return the variance of the difference between each two groups' rates.

    Parameters
    ----------
    rates, sizes : ndarray of shape (..., n_groups, n_strata)
        The positive rates, and the number of rows behind each.
    kind : TwoClasses
        The kind of label, which knows how much one row's outcome varies.

    Returns
    -------
    variance, small_variance : ndarray of shape (..., n_groups, n_groups, n_strata)
        The whole variance, and the part of it that comes from small groups.
    """
    variance = kind.outcome_variance(rates) / sizes
    # At least that of the pooled rate, or a small group's rate of 0 would pass for an exact one.
    pooled = np.average(rates, axis=-2, weights=sizes, keepdims=True)
    floored = np.maximum(variance, kind.outcome_variance(pooled) / sizes)
    small_variance = np.where(sizes < SMALL_GROUP, floored, 0)
    return _sum_by_pair(variance), _sum_by_pair(small_variance)


def variances_with_noise(
    rates: np.ndarray, sizes: np.ndarray, kind: TwoClasses = BINARY
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `pair_variances`, with the spread of many groups added to that of small ones."""
    variance, noise_variance = pair_variances(rates, sizes, kind)
    if extra := extra_spread(len(rates)):
        noise_variance = (np.sqrt(noise_variance) + extra * np.sqrt(variance)) ** 2
    return variance, noise_variance


def _sum_by_pair(by_group: np.ndarray) -> np.ndarray:
    return by_group[..., :, None, :] + by_group[..., None, :, :]


def extra_spread(n_groups: int) -> float:
    """Return how much further apart chance puts the extremes of so many rates than two rates.

    It is in standard errors of a difference.
    """
    extra = _expected_maximum(n_groups) - _expected_maximum(2)
    return max(extra, 0) * 2**0.5


def _expected_maximum(n_draws: int) -> float:
    """Approximate the mean of the largest of standard normal draws, by Blom's formula."""
    return float(ndtri((n_draws - 0.375) / (n_draws + 0.25)))


def allowance(
    tolerance: np.ndarray | float, margin: np.ndarray, noise_variance: np.ndarray
) -> np.ndarray:
    """Return the difference that two groups may show: the tolerance less the safety margin.

    It is never under the standard deviation of the noise, since only a nearly constant model could
    make rates agree more closely than that.
    """
    return np.maximum(tolerance - margin, np.sqrt(noise_variance))


class Constraints(NamedTuple):
    """The inequalities `matrix @ rates.ravel() <= bound`, for rates by [group, label]."""

    matrix: np.ndarray
    bound: np.ndarray
    slack: np.ndarray
    """An excess that is not worth another round of the search."""

    @classmethod
    def none(cls, n_cells: int) -> Self:
        """Return constraints that any rates meet."""
        return cls(np.empty((0, n_cells)), np.empty(0), np.empty(0))

    def excess(self, rates: np.ndarray) -> np.ndarray:
        """Return how far rates [..., group, label] are above each bound, by [..., constraint]."""
        by_cell = rates.reshape(*rates.shape[:-2], -1)
        return by_cell @ self.matrix.T - self.bound

    def violation(self, rates: np.ndarray) -> np.ndarray:
        """Return the largest excess beyond its slack, or 0 if there is none."""
        return (self.excess(rates) - self.slack).max(-1, initial=0)


def constraints(
    goal: Goal,
    sizes: np.ndarray,
    rates: np.ndarray,
    safety_margin: float = SAFETY_MARGIN,
    kind: TwoClasses = BINARY,
    design_effects: np.ndarray | None = None,
    *,
    floor: bool = True,
) -> Constraints:
    """Return all the constraints of a goal: on the gap, the ratio and the budget.

    Parameters
    ----------
    goal : Goal
        The criterion and its tolerance, and any least ratio or budget.
    sizes : ndarray of shape (n_groups + 1, n_labels)
        The number of rows in each cell. The last line counts the unconstrained rows.
    rates : ndarray of the same shape
        The cells' present positive rates, at which the standard errors are taken.
    safety_margin : float
        How many standard errors each difference is held below its tolerance.
    kind : TwoClasses
        The kind of label, which supplies the criterion's strata.
    design_effects : ndarray of shape (n_groups + 1, n_labels + 1), optional
        Those of the rate among each label's rows, and then among all of a group's.
    floor : bool
        Whether a difference that noise could explain is always allowed.
    """
    if design_effects is None:
        design_effects = np.ones((len(sizes), kind.n_levels + 1))

    def pairs_of(criterion: Criterion) -> _Pairs:
        pairs = _pairs(kind.strata(criterion), sizes, rates, kind, design_effects)
        return pairs if floor else pairs._replace(noise_variance=0 * pairs.noise_variance)

    parts = [_gap(goal, pairs_of(goal.criterion), safety_margin)]
    if goal.min_ratio:
        parts.append(_ratio(goal.min_ratio, pairs_of("demographic_parity"), rates, safety_margin))
    if goal.flag_rate:
        parts.append(_budget(goal.flag_rate, sizes))
    return Constraints(
        np.concatenate([part.matrix for part in parts]),
        np.concatenate([part.bound for part in parts]),
        np.concatenate([part.slack for part in parts]),
    )


class _Pairs(NamedTuple):
    """What a criterion compares, by [ordered pair of groups, stratum]."""

    first: np.ndarray
    """The first group's rate in the stratum, as weights on the cells' rates."""
    second: np.ndarray
    variance: np.ndarray
    """The variance of the difference between the two."""
    noise_variance: np.ndarray
    """The square of the difference that is put down to noise: to small groups, and to many."""


def _pairs(
    strata: np.ndarray,
    sizes: np.ndarray,
    rates: np.ndarray,
    kind: TwoClasses,
    design_effects: np.ndarray,
) -> _Pairs:
    n_groups = len(sizes) - 1
    members = sizes[:n_groups, None] * strata  # [group, stratum, label]
    stratum_sizes = members.sum(2)

    # A group's rate in a stratum is the mean of its cells' rates, weighted by their sizes.
    weights = np.zeros((*stratum_sizes.shape, *sizes.shape))
    for group in range(n_groups):
        weights[group, :, group] = members[group] / stratum_sizes[group, :, None]
    weights = weights.reshape(*stratum_sizes.shape, -1)  # [group, stratum, cell]

    stratum_rates = (weights @ rates.ravel()).clip(0, 1)
    effects = design_effects[:n_groups, np.where(strata.all(1), -1, strata.argmax(1))]
    variance, noise_variance = variances_with_noise(stratum_rates, stratum_sizes / effects, kind)

    a, b = np.nonzero(~np.eye(n_groups, dtype=bool))
    return _Pairs(weights[a], weights[b], variance[a, b], noise_variance[a, b])


def _gap(goal: Goal, pairs: _Pairs, safety_margin: float) -> Constraints:
    """Hold each difference between two groups' rates under the tolerance."""
    flatten = _sums_of_two_strata if goal.criterion == SUMMED else _each_stratum
    matrix = flatten(pairs.first - pairs.second)
    standard_error = np.sqrt(flatten(pairs.variance))
    tolerance = goal.max_gap
    if not goal.limits_gap:  # or the safety margin would make a limit of it after all
        tolerance = 2 * goal.widest_gap
    allowed = allowance(tolerance, safety_margin * standard_error, flatten(pairs.noise_variance))
    return Constraints(matrix, allowed, _slack(tolerance - allowed, standard_error))


def _ratio(least: float, pairs: _Pairs, rates: np.ndarray, safety_margin: float) -> Constraints:
    """Hold each ratio of two groups' rates above `least`.

    A ratio of at least Q is a difference of at most 1 - Q times the higher rate. That tolerance
    gets the same margin as any other.
    """
    first = _each_stratum(pairs.first)
    second = _each_stratum(pairs.second)
    standard_error = np.sqrt(_each_stratum(pairs.variance))
    noise_variance = _each_stratum(pairs.noise_variance)
    tolerance = ((1 - least) * first) @ rates.ravel()
    margin = tolerance - allowance(tolerance, safety_margin * standard_error, noise_variance)
    return Constraints(least * first - second, -margin, _slack(margin, standard_error))


def _budget(flag_rate: float, sizes: np.ndarray) -> Constraints:
    """Hold the positive rate of all rows at `flag_rate`, from above and from below."""
    shares = sizes.ravel() / sizes.sum()
    return Constraints(
        np.stack([shares, -shares]), np.array([flag_rate, -flag_rate]), np.full(2, BUDGET_SLACK)
    )


def _each_stratum(by_pair: np.ndarray) -> np.ndarray:
    """Turn [pair, stratum, ...] into [constraint, ...], with one for each pair and stratum."""
    return np.concatenate(by_pair)


def _sums_of_two_strata(by_pair: np.ndarray) -> np.ndarray:
    """Turn [pair, stratum, ...] into [constraint, ...], for a gap that adds two differences.

    Each constraint adds any pair's value in the first stratum to any pair's in the second.
    """
    return np.concatenate(by_pair[:, None, 0] + by_pair[None, :, 1])


def _slack(margin: np.ndarray, standard_error: np.ndarray) -> np.ndarray:
    """Return half a standard error, unless that would cross the tolerance itself."""
    room = np.where(margin > 0, margin, np.inf)
    return np.minimum(standard_error / 2, room)


class Pairs(NamedTuple):
    """Counterfactuals of training rows, in the same columns as those."""

    row: np.ndarray
    """The position of each one's real row."""
    x: np.ndarray
    group: np.ndarray
    """The group that it was moved into."""


class FlipLimit:
    """The constraint on the share of pairs that a rule decides unequally, during one search.

    With d = tanh(z / 2 width) - tanh(z' / 2 width) for the logits of a pair, the smoothed share is
    the mean of |d| / 2, with the corner rounded. Squares of d would miss the bound.
    """

    def __init__(
        self, pairs: Pairs, max_flips: float, safety_margin: float, sampling: Sampling = INDEPENDENT
    ) -> None:
        self.row = pairs.row
        weight = sampling.take(pairs.row).weights(len(pairs.row))
        self.weight = (weight / weight.mean()).astype(np.float32)
        self.x = np.ones((len(pairs.row), pairs.x.shape[1] + 1), np.float32, order="F")
        self.x[:, :-1] = pairs.x
        paired = np.unique(pairs.row)
        n_people = sampling.take(paired).effective_units(len(paired))
        standard_error = np.sqrt(max_flips * (1 - max_flips) / n_people)
        self.allowed = max(max_flips - safety_margin * standard_error, max_flips / 2)
        self.slack = min(standard_error / 2, max_flips - self.allowed)
        self.scale = np.sqrt(0.1 / np.clip(max_flips, 0.02, 0.1))  # a small limit weighs more
        self.bound = self.allowed
        """On the smoothed share."""
        self.multiplier = 0.0

    def share(self, rule: np.ndarray, row_logits: np.ndarray) -> float:
        """Return the share of the pairs that flip. `row_logits` are the rule's on the real rows."""
        flips = (self._logits(rule) > 0) != (row_logits[self.row] > 0)
        return float((flips * self.weight).mean(dtype=float))

    def violation(self, rule: np.ndarray, row_logits: np.ndarray) -> float:
        """Return how far that share is beyond its slack, or 0."""
        return max(self.share(rule, row_logits) - self.allowed - self.slack, 0)

    def penalty(
        self, rule: np.ndarray, signs: np.ndarray, width: float
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return this constraint's part of the augmented Lagrangian, and of its gradient.

        `signs` are tanh(z / 2 width) on the real rows. The gradient comes in two parts: by each
        of those signs, and by the rule through the counterfactuals.
        """
        moved_signs = np.tanh(self._logits(rule / (2 * width)))
        differences = signs[self.row] - moved_signs
        sizes = np.sqrt(differences**2 + np.float32(ROUNDED_CORNER))
        updated = self._updated(self._smoothed(sizes))
        slopes = differences / sizes * np.float32(updated * self.scale / (2 * len(sizes)))
        slopes *= self.weight
        by_sign = np.bincount(self.row, slopes, len(signs)).astype(np.float32)
        by_rule = -(slopes * (1 - moved_signs**2)) @ self.x / (2 * width)
        return updated**2 / (2 * PENALTY), by_sign, by_rule

    def end_round(self, rule: np.ndarray, row_logits: np.ndarray, width: float) -> None:
        """Raise the multiplier if the smoothed share is above its bound, and else lower it."""
        self.multiplier = self._updated(self._smoothed_at(rule, row_logits, width))

    def calibrate(self, rule: np.ndarray, row_logits: np.ndarray, width: float) -> None:
        """Move the bound by the factor between the smoothed share and the true one."""
        factor = self._smoothed_at(rule, row_logits, width) / (self.share(rule, row_logits) + 1e-9)
        self.bound = self.allowed * np.clip(factor, 0.3, 3)

    def _smoothed_at(self, rule: np.ndarray, row_logits: np.ndarray, width: float) -> float:
        real_signs = np.tanh(row_logits[self.row] / (2 * width))
        differences = real_signs - np.tanh(self._logits(rule) / (2 * width))
        return self._smoothed(np.sqrt(differences**2 + ROUNDED_CORNER))

    def _smoothed(self, sizes: np.ndarray) -> float:
        return ((sizes * self.weight).mean(dtype=float) - ROUNDED_CORNER**0.5) / 2

    def _updated(self, smoothed: float) -> float:
        return max(self.multiplier + PENALTY * self.scale * (smoothed - self.bound), 0)

    def _logits(self, rule: np.ndarray) -> np.ndarray:
        return self.x @ rule.astype(np.float32)
