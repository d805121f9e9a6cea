"""Sampling uncertainty: the one type of interval, ways to compute it, and ways to resample rows."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtrit

ALPHA = 0.05
Z = float(-ndtri(ALPHA / 2))
FEWEST = 3
"""Seeds or splits for an interval. Two leave one degree of freedom: ±12.7 standard errors."""

FloatOrArray = Any


class Interval(NamedTuple):
    """A measured value, and the ends of its 95 % confidence interval.

    What is undefined is NaN. The three may also be arrays of one shape, for many intervals at once.

    Examples
    --------
    >>> error = Interval(0.152, 0.141, 0.164)
    >>> print(error)
    0.152 (0.141 to 0.164)
    >>> f"{error:.1%}"
    '15.2% (14.1% to 16.4%)'
    """

    value: FloatOrArray
    low: FloatOrArray = np.nan
    high: FloatOrArray = np.nan

    @classmethod
    def of(cls, row: Mapping[Any, Any], value: str = "difference", prefix: str = "") -> Self:
        """Read a table's row, in which the ends are called `prefix` and "low" or "high"."""
        return cls(row[value], row[f"{prefix}low"], row[f"{prefix}high"])

    @property
    def defined(self) -> bool:
        """Whether there is a value."""
        return bool(np.isfinite(self.value))

    @property
    def bounded(self) -> bool:
        """Whether there is a value, and both ends are known."""
        return bool(np.isfinite(self).all())

    def at(self, index: Any) -> Self:
        """Pick one interval out of many."""
        return type(self)(*(float(part[index]) for part in self))

    def within(self, least: float, most: float) -> Self:
        """Cut off the values that the quantity cannot have. The interval covers as often."""
        low, high = np.clip([self.low, self.high], least, most).tolist()
        return type(self)(self.value, low, high)

    def minus(self, bound: float) -> Self:
        """Subtract a constant."""
        return type(self)(*(part - bound for part in self))

    def scaled(self, factor: float) -> Self:
        """Multiply by a positive constant, such as 100 for per cent."""
        return type(self)(*(factor * part for part in self))

    def to_dict(self) -> dict[str, Any]:
        """Return the form that JSON files have, in which what is undefined is None."""
        return {
            "value": float(self.value) if self.defined else None,
            "interval": [float(self.low), float(self.high)] if self.bounded else None,
        }

    def __format__(self, spec: str) -> str:
        if np.ndim(self.value):
            return repr(self)
        if not self.defined:
            return "undefined"
        spec = spec or ".3f"
        if not self.bounded:
            return f"{self.value:{spec}}"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)


def wilson_interval(hits: ArrayLike, rows: ArrayLike, z: float = Z) -> Interval:
    """Return the share of hits with Wilson's interval, for numbers or for arrays.

    The interval stays within 0 and 1, and is never a single point.
    """
    hits = np.asarray(hits, float)
    rows = np.asarray(rows, float)
    with np.errstate(invalid="ignore"):
        share = hits / rows
    centre = (hits + z**2 / 2) / (rows + z**2)
    half = z * np.sqrt(hits * (1 - share) + z**2 / 4) / (rows + z**2)
    shares = Interval(share, np.clip(centre - half, 0, share), np.clip(centre + half, share, 1))
    return shares if np.ndim(share) else shares.at(())


def ratio_intervals(hits: np.ndarray, rows: np.ndarray, z: float = Z) -> Interval:
    """Return, by [a, b], a's share of hits over b's, with Donner and Zou's interval."""
    share, low, high = wilson_interval(hits, rows, z)
    product = np.outer(share, share)
    above = (low * (2 * share - low))[:, None]
    below = high * (2 * share - high)
    with np.errstate(divide="ignore", invalid="ignore"):
        least = above / (product + np.sqrt((product**2 - above * below).clip(0)))
        least[share == 0] = 0
        return Interval(share[:, None] / share, least, 1 / least.T)


def percentile_interval(value: float, resampled: np.ndarray) -> Interval:
    """Return a value with the middle 95 % of its values on bootstrap samples."""
    low, high = np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2]).tolist()
    return Interval(float(value), low, high)


def mean_over_splits(values: np.ndarray, test_share: float) -> Interval:
    """Return the mean of one value per random split, with an interval unless there are too few.

    The splits share rows, so the variance of the mean is s² (1/J + n_test/n_train) for J splits,
    as Nadeau and Bengio propose, rather than s²/J.
    """
    mean = float(np.mean(values))
    n_splits = len(values)
    if n_splits < FEWEST:
        return Interval(mean)
    variance = np.var(values, ddof=1) * (1 / n_splits + test_share / (1 - test_share))
    return _t_interval(mean, variance, n_splits - 1)


def mean_over_seeds(values: np.ndarray, resampled: np.ndarray) -> Interval:
    """Return the mean of one value per seed, all on the same test rows, with an interval.

    `resampled` is that mean on bootstrap samples of the rows. Its variance is added to the seeds',
    with Satterthwaite's degrees of freedom. Seeds alone would hide the luck of the rows.
    """
    mean = float(np.mean(values))
    n_seeds = len(values)
    if n_seeds < FEWEST:
        return Interval(mean)
    of_seeds = np.var(values, ddof=1) / n_seeds
    variance = of_seeds + np.var(resampled)
    freedom = (n_seeds - 1) * (variance / of_seeds) ** 2 if of_seeds else np.inf
    return _t_interval(mean, variance, freedom)


def _t_interval(mean: float, variance: float, freedom: float) -> Interval:
    half = float(stdtrit(freedom, 1 - ALPHA / 2) * np.sqrt(variance))
    return Interval(mean, mean - half, mean + half)


@cache
def critical_value(n_groups: int, n_tests: int = 1) -> float:
    """Return the z that no pair of equal groups passes, in any of `n_tests`, 95 % of the time.

    It is Tukey's, from the range of normal variables, at Šidák's level. Two groups give 1.96.
    """
    lowest, step = np.linspace(-9, 9, 181, retstep=True)
    ranges = np.linspace(2, 12, 201)
    density = np.exp(-(lowest**2) / 2) / np.sqrt(2 * np.pi)
    others_within = (ndtr(lowest + ranges[:, None]) - ndtr(lowest)) ** (n_groups - 1)
    beyond = (1 - n_groups * step * others_within @ density).clip(1e-12)
    level = 1 - (1 - ALPHA) ** (1 / n_tests)
    return float(np.interp(-np.log(level), -np.log(beyond), ranges) / np.sqrt(2))


def bootstrap(
    counts: ArrayLike, draws: int, rng: np.random.Generator, shares: ArrayLike | None = None
) -> np.ndarray:
    """Draw samples of the rows with replacement, each as large as the original.

    Only counts are drawn, so the cost does not grow with the rows if they are of a few kinds.

    Parameters
    ----------
    counts : array-like of shape (n_kinds,)
        How many rows there are of each kind. If every row is its own kind, give ones.
    draws : int
        The number of samples.
    rng : Generator
        The source of the draws.
    shares : array-like of shape (n_kinds,), optional
        The chance of each kind, if it is not the kind's share of the rows.

    Returns
    -------
    ndarray of shape (draws, n_kinds)
        How many rows of each kind each sample has.
    """
    counts = np.asarray(counts)
    n_rows = counts.sum()
    chances = counts / n_rows if shares is None else np.asarray(shares)
    return rng.multinomial(int(n_rows), chances, draws)


def deal_folds(
    n_rows: int, n_folds: int, seed: int, strata: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """Shuffle the rows, and deal them into folds in turn. Return each row's fold, from 0.

    `strata` are columns to sort the shuffled rows by, the first foremost, so that each of their
    combinations is dealt out evenly. Unlike scikit-learn's splitters, this allows a stratum or a
    table with fewer rows than there are folds.
    """
    rng = np.random.default_rng(seed)
    if strata:
        turn = np.lexsort([rng.random(n_rows), *reversed(strata)]).argsort()
    else:
        turn = rng.permutation(n_rows)
    return turn % n_folds
