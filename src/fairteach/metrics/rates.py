"""Rates by [group, stratum] with their sampling noise, and the gap between the groups' rates."""

from itertools import combinations
from typing import NamedTuple, Self

import numpy as np


class Rates(NamedTuple):
    value: np.ndarray
    """[group, stratum]. NaN where a group has no rows."""
    resampled: np.ndarray
    """[draw, group, stratum]: what other samples of the same size might show."""
    fair: np.ndarray
    """[draw, group, stratum]: what samples would show if the groups did not differ."""

    @classmethod
    def of_counts(
        cls, hits: np.ndarray, sizes: np.ndarray, draws: int, rng: np.random.Generator
    ) -> Self:
        """Only the counts are drawn, so the cost does not grow with the rows.

        The bootstrap is the Bayesian one, with half a row more on each side: a rate that rests on
        one row is then uncertain, where plain resampling would call it exact. `fair` shuffles the
        groups within each stratum, which is a hypergeometric draw.
        """
        resampled = rng.beta(hits + 0.5, sizes - hits + 0.5, (draws, *hits.shape))
        shuffled = [
            rng.multivariate_hypergeometric(stratum, total, size=draws)
            for stratum, total in zip(sizes.T, hits.sum(0), strict=True)
        ]
        present = np.where(sizes > 0, sizes, np.nan)
        return cls(hits / present, resampled + 0 * present, np.stack(shuffled, -1) / present)

    @classmethod
    def of_means(
        cls,
        values: np.ndarray,
        group: np.ndarray,
        n_groups: int,
        draws: int,
        rng: np.random.Generator,
    ) -> Self:
        """One stratum. Means are taken to be normal, and one row has the variance of all."""
        counts = np.bincount(group, minlength=n_groups)
        sizes = np.where(counts > 0, counts, np.nan)
        means = np.bincount(group, values, n_groups) / sizes
        pooled = values.var() if len(values) else np.nan
        own = (np.bincount(group, (values - means[group]) ** 2, n_groups) + pooled) / sizes
        noise = rng.standard_normal((draws, n_groups)) / np.sqrt(sizes)
        parts = means, means + noise * np.sqrt(own), noise * np.sqrt(pooled)
        return cls(*(part[..., None] for part in parts))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate(arrays, -1) for arrays in zip(*parts, strict=True)))


def spread(rates: np.ndarray) -> np.ndarray:
    """[..., stratum]: highest minus lowest, among the groups that have a rate."""
    return np.fmax.reduce(rates, -2) - np.fmin.reduce(rates, -2)


def spread_bounds(value: np.ndarray, resampled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[stratum]: bounds on each spread that all hold together with 95 % confidence.

    Percentiles of resampled spreads would never reach 0, even for equal groups. So every pair's
    difference gets a band, in proportion to its own noise, and wide enough for all pairs at once.
    """
    noise, worst, pairs = resampled - value, np.zeros(len(resampled)), []
    for a, b in combinations(range(len(value)), 2):
        error = noise[:, a] - noise[:, b]
        scale = np.sqrt((error**2).mean(0))
        worst = np.fmax(worst, np.fmax.reduce(np.abs(error) / (scale + 1e-300), 1))
        pairs.append((np.abs(value[a] - value[b]), scale))
    differences, scales = np.array(pairs).swapaxes(0, 1)
    reach = np.quantile(worst, 0.95) * scales
    return np.fmax.reduce(differences - reach).clip(0), np.fmax.reduce(differences + reach)
