"""A goal as linear constraints on the share that is flagged of each group and label.

How much of a tolerance two groups may use, given the noise in their rates.

The rows that `direct` learns from, their folds, and what an error on them costs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from fairteach.data.table import cell_sizes
from fairteach.fit.settings import Goal
from fairteach.metrics.classification import STRATA, SUMMED, Criterion, confusion


@dataclass(frozen=True)
class EncodedRows:
    x: np.ndarray
    label: np.ndarray
    group: np.ndarray
    """From 0. The group -1 counts in the error, and is not constrained."""
    n_groups: int

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, x=self.x[rows], label=self.label[rows], group=self.group[rows])

    @property
    def place(self) -> np.ndarray:
        """The group, with the rows that are not constrained as one more, after the others."""
        return self.group % (self.n_groups + 1)

    @property
    def sizes(self) -> np.ndarray:
        """[place, label]."""
        return cell_sizes(self.label, self.place, self.n_groups + 1)

    @property
    def n_flags(self) -> int:
        """How many of the last columns are the groups' flags: none if the group is hidden."""
        flags = self.group[:, None] == np.arange(self.n_groups)
        return self.n_groups if np.array_equal(self.x[:, -self.n_groups :], flags) else 0

    def counts(self, logits: np.ndarray) -> np.ndarray:
        """[place, label, prediction]."""
        return confusion(self.label, logits > 0, self.place, self.n_groups + 1)


def folds(label: np.ndarray, group: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Masks of the held-out rows. Each label and group is dealt out evenly, the same every time."""
    order = np.lexsort([np.random.default_rng(0).random(len(label)), group, label])
    fold = order.argsort() % count
    return (fold == each for each in np.unique(fold))


def label_costs(goal: Goal, label: np.ndarray) -> np.ndarray:
    """The costs of a false alarm and of a miss. Their mean over the rows is 1."""
    shares = np.array([1 - label.mean(), label.mean()])
    costs = (
        1 / shares if goal.objective == "balanced_error" else np.array([1, goal.cost_ratio or 1])
    )
    return costs / (costs @ shares)


SMALL = 300  # a rate that rests on fewer rows is a small group's


def pair_variances(rates: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[..., group, group, stratum]: the variance of a difference, and small groups' part in it.

    `rates` and `sizes` are by [..., group, stratum].
    """
    variance = rates * (1 - rates) / sizes
    # At least that of the pooled rate, or a small group's rate of 0 would pass for an exact one.
    pooled = np.average(rates, -2, sizes, keepdims=True)
    small = np.maximum(variance, pooled * (1 - pooled) / sizes) * (sizes < SMALL)
    whole, part = (v[..., :, None, :] + v[..., None, :, :] for v in (variance, small))
    return whole, part


def extra_spread(n_groups: int) -> float:
    """How much further apart chance puts the extremes of so many rates than it puts two rates.

    It is in standard errors of a difference, by Blom's formula for the largest of normal draws.
    """
    many, two = (ndtri((count - 0.375) / (count + 0.25)) for count in (n_groups, 2))
    return max(float(many - two), 0) * 2**0.5


def allowance(tolerance: np.ndarray | float, margin: np.ndarray, small: np.ndarray) -> np.ndarray:
    """The tolerance less a margin, and never under the small groups' standard error.

    Only a nearly constant model could make rates agree more closely than their noise.
    """
    return np.maximum(tolerance - margin, np.sqrt(small))


BUDGET_SLACK = 0.002  # how far the share of rows that is flagged may be from the budget


class Constraints(NamedTuple):
    """`matrix @ flagged.ravel() <= bound`, for the shares `flagged` by [place, label]."""

    matrix: np.ndarray
    bound: np.ndarray
    slack: np.ndarray
    """An excess that is not worth another round."""

    def excess(self, flagged: np.ndarray) -> np.ndarray:
        """[..., constraint], for [..., place, label]."""
        return flagged.reshape(*flagged.shape[:-2], -1) @ self.matrix.T - self.bound

    def breach(self, flagged: np.ndarray) -> np.ndarray:
        """The largest excess beyond its slack, or 0."""
        return (self.excess(flagged) - self.slack).max(-1, initial=0)


class _Pairs(NamedTuple):
    """By [ordered pair of groups, stratum]. The two rates are linear forms in `flagged`."""

    first: np.ndarray
    second: np.ndarray
    variance: np.ndarray
    small: np.ndarray
    """The square of the difference that is put down to noise: to small groups, and to many."""


def constraints(goal: Goal, sizes: np.ndarray, flagged: np.ndarray, caution: float) -> Constraints:
    """The margins are `caution` standard errors, as those are at the shares `flagged`."""
    parts = [_gap(goal, _pairs(goal.criterion, sizes, flagged), caution)]
    if goal.min_ratio:
        pairs = _pairs("demographic_parity", sizes, flagged)
        parts.append(_ratio(goal.min_ratio, pairs, flagged, caution))
    if goal.flag_rate:
        both, share = np.array([1, -1]), sizes.ravel() / sizes.sum()
        slack = np.full(2, BUDGET_SLACK)
        parts.append(Constraints(np.outer(both, share), both * goal.flag_rate, slack))
    return Constraints(*map(np.concatenate, zip(*parts, strict=True)))


def _pairs(criterion: Criterion, sizes: np.ndarray, flagged: np.ndarray) -> _Pairs:
    rows = sizes[:-1, None] * STRATA[criterion]  # [group, stratum, label]
    totals = rows.sum(2)
    forms = np.einsum("gp,gsy->gspy", np.eye(len(rows), len(sizes)), rows / totals[..., None])
    forms = forms.reshape(*totals.shape, -1)
    variance, small = pair_variances((forms @ flagged.ravel()).clip(0, 1), totals)
    if extra := extra_spread(len(rows)):
        small = (np.sqrt(small) + extra * np.sqrt(variance)) ** 2
    a, b = np.nonzero(~np.eye(len(rows), dtype=bool))
    return _Pairs(forms[a], forms[b], variance[a, b], small[a, b])


def _gap(goal: Goal, pairs: _Pairs, caution: float) -> Constraints:
    parts = [pairs.first - pairs.second, pairs.variance, pairs.small]
    if goal.criterion == SUMMED:  # any pair's difference in one rate, plus any pair's in the other
        parts = [part[:, None, 0] + part[None, :, 1] for part in parts]
    matrix, variance, small = map(np.concatenate, parts)
    tolerance = goal.max_gap if goal.max_gap < 1 or goal.criterion == SUMMED else 2.0  # 1 is none
    allowed = allowance(tolerance, caution * np.sqrt(variance), small)
    return Constraints(matrix, allowed, _slack(tolerance - allowed, variance))


def _ratio(least: float, pairs: _Pairs, flagged: np.ndarray, caution: float) -> Constraints:
    """A ratio of at least Q is a difference of at most 1 - Q times the higher rate."""
    first, second, variance, small = map(np.concatenate, pairs)
    tolerance = (1 - least) * first @ flagged.ravel()
    margin = tolerance - allowance(tolerance, caution * np.sqrt(variance), small)
    return Constraints(least * first - second, -margin, _slack(margin, variance))


def _slack(margin: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Half a standard error, unless that would cross the tolerance itself."""
    return np.minimum(np.sqrt(variance) / 2, np.where(margin > 0, margin, np.inf))
