"""Independence, separation and sufficiency cannot all hold where base rates differ."""

import numpy as np

from fairteach.metrics.criteria import CRITERIA, RATES

THREE = ("demographic_parity", "equalized_odds", "conditional_use_accuracy")
LEVELS = 21


def least_worst_gap(base_rates: tuple[float, float]) -> float:
    """The least that the largest of the three gaps is, over a grid of classifiers of two groups.

    A classifier is its true and false positive rate in each group. No grid can go below half the
    difference of the base rates: that difference is at most the first gap plus the third.
    """
    tpr, fpr = np.linspace(0.01, 0.99, LEVELS)[np.indices((LEVELS, LEVELS)).reshape(2, -1)]
    first, second = (
        np.stack([(1 - p) * (1 - fpr), (1 - p) * fpr, p * (1 - tpr), p * tpr], 1)
        for p in base_rates
    )
    worst = np.zeros((len(first), len(second)))
    for name in (rate for criterion in THREE for rate in CRITERIA[criterion].rates):
        above, below, _ = RATES[name]
        a, b = (cells @ above / (cells @ below) for cells in (first, second))
        worst = np.maximum(worst, np.abs(a[:, None] - b))
    return float(worst.min())
