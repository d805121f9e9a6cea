"""How much of a result is chance: intervals over splits and seeds."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def mean_over_splits(values: np.ndarray, test_share: float) -> Estimate:
    """The mean of one value per random split, with a 95 % interval (NaN for a single split).

    The splits share rows, so the variance of the mean is s² (1/J + n_test/n_train) for J splits,
    as Nadeau and Bengio propose, rather than s²/J.
    """
    mean, n_splits = float(np.mean(values)), len(values)
    if n_splits < 2:
        return Estimate(mean, np.nan, np.nan)
    variance = np.var(values, ddof=1) * (1 / n_splits + test_share / (1 - test_share))
    half = float(stdtrit(n_splits - 1, 0.975) * np.sqrt(variance))
    return Estimate(mean, mean - half, mean + half)


def mean_over_seeds(values: np.ndarray, resampled: np.ndarray) -> Estimate:
    """The mean of one value per seed, all on the same test rows, with a 95 % interval.

    `resampled` is that mean on bootstrap samples of the rows. Its variance is added to the seeds',
    with Satterthwaite's degrees of freedom. Seeds alone would hide the luck of the rows.
    """
    mean, n_seeds = float(np.mean(values)), len(values)
    if n_seeds < 2:
        return Estimate(mean, np.nan, np.nan)
    of_seeds = np.var(values, ddof=1) / n_seeds
    variance = of_seeds + np.var(resampled)
    freedom = (n_seeds - 1) * (variance / of_seeds) ** 2 if of_seeds else np.inf
    half = float(stdtrit(freedom, 0.975) * np.sqrt(variance))
    return Estimate(mean, mean - half, mean + half)
