"""A goal as linear constraints on the share that is flagged of each group and label."""

from typing import NamedTuple

import numpy as np

from fairteach.metrics.classification import STRATA, SUMMED, Criterion
from fairteach.teaching.margins import allowance, extra_spread, pair_variances
from fairteach.teaching.settings import Goal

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
