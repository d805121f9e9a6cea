"""How the searches score a student: its error, plus a penalty on a gap above the tolerance."""

import numpy as np

from fairteach.metrics.classification import STRATA, SUMMED, error_rate, positive_rates
from fairteach.teaching.margins import allowance, pair_variances
from fairteach.teaching.settings import Goal, SearchSettings
from fairteach.teaching.students.logistic import distinct_rows
from fairteach.teaching.versions import Versions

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
