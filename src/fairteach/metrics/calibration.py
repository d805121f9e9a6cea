"""The groups' shares of positives at equal scores, which the criterion of calibration compares.

Scores are cut into bins. Within a bin, one group's scores may still be the higher ones, and then
calibrated scores give it more positives. So the shares are moved to the same scores first, by an
analysis of covariance: label = the group's level + a curve of the score that all groups share.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fairteach.metrics.gaps import GroupRates

NEGLIGIBLE = 1 / 3
"""A move of under this many standard errors changes no finding, so plain shares are kept."""
RIDGE = 0.25
"""Where no group's own scores show the curve, this lets it rise by anything up to about 1."""


@dataclass(frozen=True, kw_only=True)
class SharesAtEqualScores(GroupRates):
    """Shares that were moved along the curve. Their noise is that of the count and of the move."""

    counted: np.ndarray
    """[group, bin]: the shares before the move."""
    move_error: np.ndarray
    """[group, bin]: the standard error of the move."""

    def among(self, kept: np.ndarray) -> Self:
        """Keep the groups that a mask marks."""
        rates = super().among(kept)
        return replace(rates, counted=self.counted[kept], move_error=self.move_error[kept])

    def margins(self, z: float) -> tuple[np.ndarray, np.ndarray]:
        """Return how far below and above its value each group's truth may be."""
        below, above = GroupRates(self.counted, self.size, self.by_chance).margins(z)
        return np.hypot(below, z * self.move_error), np.hypot(above, z * self.move_error)


def at_equal_scores(
    shares: GroupRates,
    *,
    score: np.ndarray,
    bins: np.ndarray,
    label: np.ndarray,
    group: np.ndarray,
    weight: np.ndarray,
    rng: np.random.Generator,
) -> SharesAtEqualScores:
    """Give the `shares` by [group, bin] that each group would have with the scores of the bin."""
    are_probabilities = score.min() >= 0 and score.max() <= 1
    # Other scores count by their ranks, which no outlier can stretch.
    position = score if are_probabilities else pd.Series(score).rank().to_numpy()
    move = np.zeros_like(shares.value)
    move_error = np.zeros_like(shares.value)
    for number in np.flatnonzero(shares.comparable):
        rows = np.flatnonzero((bins == number) & (weight > 0))
        if np.ptp(position[rows]) == 0 or np.ptp(label[rows]) == 0:
            continue
        ramps = _ramps(position[rows])
        moves, errors = _moves(ramps, label[rows], group[rows], weight[rows], len(move))
        share = np.average(label[rows], weights=weight[rows])
        noise = np.sqrt(share * (1 - share) / shares.size[:, number])
        if (np.hypot(moves, errors) > NEGLIGIBLE * noise).any():
            move[:, number] = moves
            move_error[:, number] = errors
    by_chance = shares.by_chance + move_error * rng.standard_normal(shares.by_chance.shape)
    return SharesAtEqualScores(
        (shares.value + move).clip(0, 1),
        shares.size,
        by_chance.clip(0, 1),
        counted=shares.value,
        move_error=move_error,
    )


def _ramps(position: np.ndarray) -> np.ndarray:
    """Give, by [row, piece], the basis of a broken line, which has more pieces with more rows."""
    n_pieces = max(round(len(position) ** (1 / 3) / 4), 1)
    knots = np.unique(np.quantile(position, np.linspace(0, 1, n_pieces + 1)))
    return ((position[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)


def _moves(
    ramps: np.ndarray, label: np.ndarray, group: np.ndarray, weight: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give what each group's share would gain with the scores of all, and its standard error.

    The curve is fitted within the groups, so it cannot absorb a true difference between them.
    """
    weight = weight * weight.sum() / (weight @ weight)  # they add up to the effective rows
    totals = np.bincount(group, weight, n_groups)
    share_of_group = weight / totals[group]
    means = np.zeros((n_groups, ramps.shape[1]))
    for piece, ramp in enumerate(ramps.T):
        means[:, piece] = np.bincount(group, share_of_group * ramp, n_groups)
    within = ramps - means[group]
    residual = label - np.average(label, weights=weight)

    ridge = RIDGE * np.eye(ramps.shape[1])
    inverse = np.linalg.inv(within.T @ (weight[:, None] * within) + ridge)
    terms = within * (weight * residual)[:, None]
    rises = inverse @ terms.sum(0)
    covariance = inverse @ (terms.T @ terms + ridge**2) @ inverse

    distances = np.average(means, axis=0, weights=totals) - means
    variance = np.einsum("gi,ij,gj->g", distances, covariance, distances)
    # Two groups' moves err in opposite directions, while their margins are added as independent.
    return distances @ rises, np.sqrt(2 * variance)
