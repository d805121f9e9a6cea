"""Values with 95 % intervals, in the form that report.json has them.

How much of a result is chance: intervals over splits and seeds.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtrit

ALPHA = 0.05
Z = float(-ndtri(ALPHA / 2))
FEWEST = 3
"""Seeds or splits for an interval. Two leave one degree of freedom: ±12.7 standard errors."""


class Interval(NamedTuple):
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


def mean_over_splits(values: np.ndarray, test_share: float) -> Interval:
    """The mean of one value per random split, with a 95 % interval (NaN for too few).

    The splits share rows, so the variance of the mean is s² (1/J + n_test/n_train) for J splits,
    as Nadeau and Bengio propose, rather than s²/J.
    """
    mean, n_splits = float(np.mean(values)), len(values)
    if n_splits < FEWEST:
        return Interval(mean, np.nan, np.nan)
    variance = np.var(values, ddof=1) * (1 / n_splits + test_share / (1 - test_share))
    half = float(stdtrit(n_splits - 1, 0.975) * np.sqrt(variance))
    return Interval(mean, mean - half, mean + half)


def mean_over_seeds(values: np.ndarray, resampled: np.ndarray) -> Interval:
    """The mean of one value per seed, all on the same test rows, with a 95 % interval.

    `resampled` is that mean on bootstrap samples of the rows. Its variance is added to the seeds',
    with Satterthwaite's degrees of freedom. Seeds alone would hide the luck of the rows.
    """
    mean, n_seeds = float(np.mean(values)), len(values)
    if n_seeds < FEWEST:
        return Interval(mean, np.nan, np.nan)
    of_seeds = np.var(values, ddof=1) / n_seeds
    variance = of_seeds + np.var(resampled)
    freedom = (n_seeds - 1) * (variance / of_seeds) ** 2 if of_seeds else np.inf
    half = float(stdtrit(freedom, 0.975) * np.sqrt(variance))
    return Interval(mean, mean - half, mean + half)


Tree = dict[str, Any]


def estimate(value: float, low: float, high: float) -> Tree:
    """What is undefined is None."""
    interval = [float(low), float(high)] if np.isfinite([value, low, high]).all() else None
    return {"value": defined(value), "interval": interval}


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def ratios(hits: np.ndarray, rows: np.ndarray, z: float = Z) -> np.ndarray:
    """[3, a, b]: a's share over b's, with Donner and Zou's interval from Wilson's two."""
    share, low, high = wilson(hits, rows, z)
    product = np.outer(share, share)
    above, below = (low * (2 * share - low))[:, None], high * (2 * share - high)
    with np.errstate(divide="ignore", invalid="ignore"):
        least = above / (product + np.sqrt((product**2 - above * below).clip(0)))
        least[share == 0] = 0
        return np.array([share[:, None] / share, least, 1 / least.T])


def wilson(hits: ArrayLike, rows: ArrayLike, z: float = Z) -> np.ndarray:
    """[3, ...]: shares, and intervals that stay within 0 and 1 and are never a single point."""
    hits, rows = np.asarray(hits, float), np.asarray(rows, float)
    with np.errstate(invalid="ignore"):
        share = hits / rows
    centre = (hits + z**2 / 2) / (rows + z**2)
    half = z * np.sqrt(hits * (1 - share) + z**2 / 4) / (rows + z**2)
    return np.array([share, np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)])


@cache
def critical_value(n_groups: int, n_tests: int = 1) -> float:
    """The z that no pair of equal groups passes, in any of `n_tests` comparisons, 95 % of the time.

    It is Tukey's, from the range of normal variables, at Šidák's level. Two groups give 1.96.
    """
    lowest, step = np.linspace(-9, 9, 181, retstep=True)
    ranges = np.linspace(2, 12, 201)
    density = np.exp(-(lowest**2) / 2) / np.sqrt(2 * np.pi)
    others_within = (ndtr(lowest + ranges[:, None]) - ndtr(lowest)) ** (n_groups - 1)
    beyond = (1 - n_groups * step * others_within @ density).clip(1e-12)
    level = 1 - (1 - ALPHA) ** (1 / n_tests)
    return float(np.interp(-np.log(level), -np.log(beyond), ranges) / np.sqrt(2))
