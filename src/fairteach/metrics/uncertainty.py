"""How much of a result is chance: intervals over splits and seeds."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

FEWEST = 3
"""Seeds or splits for an interval. Two leave one degree of freedom: ±12.7 standard errors."""


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, row: Mapping[Any, Any], mean: str = "difference", prefix: str = "") -> Self:
        """From a table's line, in which the ends are `prefix` and "low" or "high"."""
        return cls(row[mean], row[f"{prefix}low"], row[f"{prefix}high"])

    def within(self, least: float, most: float) -> Self:
        """The interval without values that the quantity cannot have. It covers as often."""
        return type(self)(self.mean, *np.clip([self.low, self.high], least, most).tolist())

    def minus(self, bound: float) -> Self:
        return type(self)(*(value - bound for value in self))


def mean_over_splits(values: np.ndarray, test_share: float) -> Estimate:
    """The mean of one value per random split, with a 95 % interval (NaN for too few).

    The splits share rows, so the variance of the mean is s² (1/J + n_test/n_train) for J splits,
    as Nadeau and Bengio propose, rather than s²/J.
    """
    mean, n_splits = float(np.mean(values)), len(values)
    if n_splits < FEWEST:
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
    if n_seeds < FEWEST:
        return Estimate(mean, np.nan, np.nan)
    of_seeds = np.var(values, ddof=1) / n_seeds
    variance = of_seeds + np.var(resampled)
    freedom = (n_seeds - 1) * (variance / of_seeds) ** 2 if of_seeds else np.inf
    half = float(stdtrit(freedom, 0.975) * np.sqrt(variance))
    return Estimate(mean, mean - half, mean + half)
