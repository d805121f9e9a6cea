"""The groups' rates with their sampling noise, and bounds on the differences between them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import betaincinv, ndtr, stdtrit

from fairteach.metrics.criteria import CONFUSION_RATES
from fairteach.metrics.intervals import Interval


@dataclass(frozen=True)
class GroupRates:
    """One rate of every group, in one stratum or in several."""

    value: np.ndarray
    """[group, stratum]. NaN where a group has no rows."""
    size: np.ndarray
    """[group, stratum]: the rows behind each value or, with weights, their effective number."""
    by_chance: np.ndarray
    """[draw, group, stratum]: what samples would show if the groups did not differ."""
    standard_error: np.ndarray | None = None
    """Only means have one. That of a share follows from its value and size."""
    largest: float = 1.0
    """No two values can differ by more."""

    @classmethod
    def of_counts(
        cls, sums: np.ndarray, squares: np.ndarray, draws: int, rng: np.random.Generator
    ) -> Self:
        """Make shares from the sums of weights and of their squares, by [group, stratum, hit].

        Unweighted, both are counts. Only counts are drawn, so the cost does not grow with the rows:
        to shuffle the groups within a stratum is a hypergeometric draw.

        The effective size is Kish's or, where the weights go with the outcome and it is smaller,
        the size at which a plain share has the weighted share's variance.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            total = sums.sum(-1)
            value = sums[..., 1] / total
            residuals = value**2 * squares[..., 0] + (1 - value) ** 2 * squares[..., 1]
            size = total**2 * np.fmin(1 / squares.sum(-1), value * (1 - value) / residuals)
        rows = np.nan_to_num(size.clip(1).round()).astype(int)
        hits = np.nansum(value * rows, 0).round().astype(int)
        shuffled = [
            rng.multivariate_hypergeometric(stratum, n_hits, size=draws)
            for stratum, n_hits in zip(rows.T, hits, strict=True)
        ]
        return cls(value, size, np.stack(shuffled, -1) / np.where(rows > 0, rows, np.nan))

    @classmethod
    def of_means(
        cls,
        values: np.ndarray,
        weight: np.ndarray,
        group: np.ndarray,
        n_groups: int,
        draws: int,
        rng: np.random.Generator,
    ) -> Self:
        """Make each group's mean of `values`, as one stratum.

        Each group's variance gets one more row, with the variance of all rows.
        """

        def total(terms: np.ndarray) -> np.ndarray:
            return np.bincount(group, terms, n_groups)[:, None]

        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.nan_to_num(weight / total(weight)[group, 0])
            size = total(weight) ** 2 / total(weight**2)
            means = total(weight * values) / total(weight)
            centre = np.dot(weight, values) / weight.sum()
            pooled = np.dot(weight, (values - centre) ** 2) / weight.sum()
            variance = total((share * (values - means[group, 0])) ** 2)
        by_chance = centre + rng.standard_normal((draws, n_groups, 1)) * np.sqrt(pooled / size)
        largest = 1.0 if ((values >= 0) & (values <= 1)).all() else np.inf
        return cls(means, size, by_chance, np.sqrt(variance + pooled / size**2), largest)

    @property
    def comparable(self) -> np.ndarray:
        """For each stratum, whether two groups or more have rows in it."""
        return (~np.isnan(self.value)).sum(0) >= 2

    def complement(self) -> Self:
        """Return 1 minus each share."""
        return replace(self, value=1 - self.value, by_chance=1 - self.by_chance)

    def differences(self, z: float) -> Interval:
        """Return a's value minus b's by [a, b, stratum], each end as sure as `z` standard errors.

        The two groups' own margins are added in squares, which is Newcombe's method.
        """
        below, above = self._margins(z)
        difference = self.value[:, None] - self.value
        reach = np.hypot(below[:, None], above)
        return Interval(difference, difference - reach, difference + reach.swapaxes(0, 1))

    def _margins(self, z: float) -> tuple[np.ndarray, np.ndarray]:
        """Return how far below and above its value each group's truth may be.

        For a share it is the wider of Wilson's interval, which is too short beside 0 and 1, and
        Jeffreys', which is too short for a few rows.
        """
        p = self.value
        n = self.size
        tail = ndtr(-z)
        if self.standard_error is not None:
            margin = -stdtrit(n, tail) * self.standard_error
            return margin, margin
        centre = (n * p + z**2 / 2) / (n + z**2)
        half = z * np.sqrt(n * p * (1 - p) + z**2 / 4) / (n + z**2)
        hits = n * p + 0.5
        misses = n * (1 - p) + 0.5
        low = np.minimum(centre - half, betaincinv(hits, misses, tail))
        high = np.maximum(centre + half, 1 - betaincinv(misses, hits, tail))
        return p - low, high - p


def confusion_rates(
    sums: np.ndarray, squares: np.ndarray, draws: int, rng: np.random.Generator
) -> dict[str, GroupRates]:
    """Make every rate of the confusion matrix from sums by [group, label, prediction]."""
    rates = {}
    for name, rate in CONFUSION_RATES.items():
        if rate.complement_of is None:
            miss_or_hit = np.column_stack([rate.below - rate.above, rate.above])
            rates[name] = GroupRates.of_counts(
                sums.reshape(-1, 1, 4) @ miss_or_hit,
                squares.reshape(-1, 1, 4) @ miss_or_hit,
                draws,
                rng,
            )
    for name, rate in CONFUSION_RATES.items():
        if rate.complement_of is not None:
            rates[name] = rates[rate.complement_of].complement()
    return rates


def spread(rates: np.ndarray) -> np.ndarray:
    """Return the highest minus the lowest by [..., stratum], among the groups that have a rate."""
    return np.fmax.reduce(rates, -2) - np.fmin.reduce(rates, -2)


def least_ratio(rates: np.ndarray) -> np.ndarray:
    """Return the lowest over the highest, in the worst stratum.

    It is NaN if all are 0, or one is negative.
    """
    lowest = np.fmin.reduce(rates, -2)
    highest = np.fmax.reduce(rates, -2)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(lowest >= 0, lowest / highest, np.nan).min(-1)
