"""Eq. 4, and the λ that a tolerance on the gap calls for."""

import numpy as np

from fairteach.metrics.classification import STRATA, SUMMED, gap, positive_rates
from fairteach.teaching.settings import Goal, TeacherSettings

SLOPE = 0.4  # about what the last of a gap costs in log-likelihood, for each unit of the first gap
STEP = 0.02  # the most that log λ changes in an episode
REACH = 30  # how many times smaller or larger than at first λ can become


def log_likelihood(logit: np.ndarray, label: np.ndarray) -> float:
    margin = np.where(label == 1, logit, -logit)
    return float((np.minimum(margin, 0) - np.log1p(np.exp(-np.abs(margin)))).mean())


def reward(
    fit: np.ndarray, gaps: np.ndarray, weight: float, settings: TeacherSettings
) -> np.ndarray:
    """Eq. 4, signed so that a smaller gap earns more: fit - λ log(gap + ε).

    `fit` is the log-likelihood, less `error_weight` times the error.
    """
    return fit - weight * np.log(gaps + settings.epsilon)


def target_gap(counts: np.ndarray, goal: Goal, caution: float) -> float:
    """`max_gap` less `caution` standard errors of the gap, but at least half of it."""
    rates = positive_rates(counts, goal.criterion)
    variances = rates * (1 - rates) / (counts.sum(-1) @ STRATA[goal.criterion].T)
    by_stratum = np.sort(variances, axis=0)[-2:].sum(0)  # of the two least certain groups
    error = np.sqrt(by_stratum.sum() if goal.criterion == SUMMED else by_stratum.max())
    return float(max(goal.max_gap - caution * error, goal.max_gap / 2))


def next_weight(
    earlier: np.ndarray, counts: np.ndarray, goal: Goal, settings: TeacherSettings
) -> float:
    """λ after a student with these confusion `counts`, given the `earlier` episodes' λ.

    The first puts the slope of the reward at `max_gap` in proportion to the first student's gap.
    Then it is dual ascent: λ rises after a student whose gap is above the target, and else falls.
    """
    if settings.fairness_weight != "auto":
        return settings.fairness_weight
    found = float(gap(counts, goal.criterion))
    if not len(earlier):
        return SLOPE * max(found, 0.1) * (goal.max_gap + settings.epsilon)
    target = target_gap(counts, goal, settings.caution)
    excess = np.clip((found - target) / max(target, 0.01), -1, 1)
    weight = earlier[-1] * np.exp(STEP * excess)
    return float(np.clip(weight, earlier[0] / REACH, earlier[0] * REACH))
