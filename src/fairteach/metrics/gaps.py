"""The groups' rates with their noise, each criterion's gap, and the differences beyond chance."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from fairteach.metrics.criteria import (
    CONFUSION_RATES,
    CRITERIA,
    RATES,
    compared_rates,
    figure_name,
    rate_of,
)
from fairteach.metrics.intervals import ALPHA, Interval, Z, critical_value

ROUNDING = 1e-12
"""Two figures that differ by less are equal."""
FOUR_FIFTHS = 0.8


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
    outcomes: tuple[str, ...] = ()
    """Where the strata are classes or thresholds, their names."""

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

    @property
    def is_complete(self) -> bool:
        """Whether every group has a rate in each stratum in which any has one."""
        defined = ~np.isnan(self.value)
        return bool(defined.any() and (defined.all(0) == defined.any(0)).all())

    def figure(self, name: str, stratum: int) -> str:
        """Name one stratum of the rate that has this name."""
        return figure_name(name, self.outcomes[stratum] if self.outcomes else "")

    def of_outcome(self, stratum: int) -> Self:
        """Keep the shares of one outcome."""
        kept = (..., [stratum])
        return type(self)(self.value[kept], self.size[kept], self.by_chance[kept])

    def as_distribution(self, draws: int, rng: np.random.Generator) -> Self:
        """Take the strata for rising thresholds, whose shares move together in a sample."""
        rows = np.nan_to_num(self.size.min(1).clip(1).round()).astype(int)
        above = rows @ np.nan_to_num(self.value) / rows.sum()
        between = -np.diff(above, prepend=1, append=0).clip(max=0)
        drawn = rng.multinomial(rows, between / between.sum(), (draws, len(rows)))
        below = drawn.cumsum(-1)[..., :-1] / np.where(rows > 0, rows, np.nan)[:, None]
        return replace(self, by_chance=1 - below)

    def among(self, kept: np.ndarray) -> Self:
        """Keep the groups that a mask marks."""
        return replace(
            self,
            value=self.value[kept],
            size=self.size[kept],
            by_chance=self.by_chance[:, kept],
            standard_error=None if self.standard_error is None else self.standard_error[kept],
        )

    def complement(self) -> Self:
        """Return 1 minus each share."""
        return replace(self, value=1 - self.value, by_chance=1 - self.by_chance)

    def differences(self, z: float) -> Interval:
        """Return a's value minus b's by [a, b, stratum], each end as sure as `z` standard errors.

        The two groups' own margins are added in squares, which is Newcombe's method.
        """
        below, above = self.margins(z)
        difference = self.value[:, None] - self.value
        reach = np.hypot(below[:, None], above)
        return Interval(difference, difference - reach, difference + reach.swapaxes(0, 1))

    def margins(self, z: float) -> tuple[np.ndarray, np.ndarray]:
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
    """Make every rate of the confusion matrix from sums by [group, label, prediction].

    With many classes, the sums are by [group, class, label, prediction], each against the rest.
    """
    rates = {}
    for name, rate in CONFUSION_RATES.items():
        if rate.complement_of is None:
            miss_or_hit = np.column_stack([rate.below - rate.above, rate.above])
            rates[name] = GroupRates.of_counts(
                sums.reshape(len(sums), -1, 4) @ miss_or_hit,
                squares.reshape(len(sums), -1, 4) @ miss_or_hit,
                draws,
                rng,
            )
    for name, rate in CONFUSION_RATES.items():
        if rate.complement_of is not None:
            rates[name] = rates[rate.complement_of].complement()
    return rates


def figures_of(rates: Mapping[str, GroupRates]) -> dict[str, GroupRates]:
    """Give each rate that is one figure for a group, and those of classes class by class."""
    figures = {}
    for name, rate in rates.items():
        if RATES[name].by_stratum or (name == "positive_rate" and "mean_prediction" in rates):
            continue  # a number's thresholds differ from one audit to the next
        if not rate.outcomes:
            figures[name] = rate
        for stratum in range(len(rate.outcomes)):
            figures[rate.figure(name, stratum)] = rate.of_outcome(stratum)
    return figures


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


class Difference(NamedTuple):
    """Two groups whose rates differ."""

    higher: Hashable
    lower: Hashable
    higher_rate: float
    lower_rate: float
    noise_floor_95: float
    """That of these two groups alone."""


class Gap(NamedTuple):
    """The largest difference between groups, beside what equal groups would show by chance."""

    difference: Interval
    noise_floor: float
    """The mean difference between equal groups of the same sizes."""
    noise_floor_95: float
    """Its 95th percentile."""


def beyond_chance(
    rates: Mapping[str, GroupRates], groups: pd.Index, looks: int = 1
) -> dict[str, Difference]:
    """Find, for each rate, the pair of groups with the largest sure difference, if there is one.

    If all groups are alike, there is a 5 % chance at most that any rate has one, in any of so
    many `looks` at the rows. The key names the class or the threshold, where there are several.
    """
    tested = [name for name in compared_rates() if name in rates and rates[name].comparable.any()]
    differences = {}
    for name in tested:
        rate = rates[name]
        z = critical_value(len(groups), looks * len(tested) * rate.comparable.sum())
        at_least = np.nan_to_num(rate.differences(z).low, nan=-np.inf)
        a, b, stratum = np.unravel_index(at_least.argmax(), at_least.shape)
        if at_least[a, b, stratum] <= ROUNDING:
            continue
        higher, lower = rate.value[[a, b], stratum].tolist()
        by_chance = np.abs(rate.by_chance[:, a, stratum] - rate.by_chance[:, b, stratum])
        floor = float(np.quantile(by_chance, 1 - ALPHA))
        if higher - lower > floor + ROUNDING:
            figure = rate.figure(name, int(stratum))
            differences[figure] = Difference(groups[a], groups[b], higher, lower, floor)
    return differences


def measure_gaps(
    rates: Mapping[str, GroupRates], sure: Collection[str], looks: int = 1
) -> pd.DataFrame:
    """Tabulate each criterion that these rates allow. `sure` names those that surely differ."""
    rows = {}
    gaps: dict[tuple[frozenset[str], bool], Gap] = {}  # criteria with the same rates share one
    for name, criterion in CRITERIA.items():
        if not set(criterion.rates) <= set(rates):
            continue
        if criterion.summed and rates[criterion.rates[0]].outcomes:
            continue
        key = (frozenset(criterion.distinct_rates), criterion.summed)
        if key not in gaps:
            gaps[key] = measure_gap(rates, criterion.distinct_rates, sure, criterion.summed, looks)
        gap = gaps[key]
        ratio = np.float64(np.nan)
        if not np.isnan(gap.difference.value):
            values = [rates[rate].value[:, rates[rate].comparable] for rate in criterion.rates]
            ratio = np.float64(least_ratio(np.concatenate(values, -1)))
        with np.errstate(divide="ignore"):
            relative = 1 / ratio - 1
        rows[name] = {
            "family": criterion.family,
            "difference": gap.difference.value,
            "low": gap.difference.low,
            "high": gap.difference.high,
            "ratio": ratio,
            "relative": relative,
            "noise_floor": gap.noise_floor,
            "noise_floor_95": gap.noise_floor_95,
        }
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="criterion"))


def measure_gap(
    rates: Mapping[str, GroupRates],
    names: Sequence[str],
    sure: Collection[str],
    summed: bool = False,
    looks: int = 1,
) -> Gap:
    """Measure the gap in the rates with these `names`.

    A gap within its noise floor has an interval from 0. The exception is a rate that is `sure` to
    differ between large groups, which the noise of a small group must not hide.
    """
    parts = [rates[name] for name in names]
    comparable = np.concatenate([part.comparable for part in parts])
    if RATES[names[0]].by_stratum:
        defined = bool(comparable.any())
    else:
        defined = all(part.is_complete for part in parts)
    if not defined:
        return Gap(Interval(np.nan), np.nan, np.nan)

    difference = largest_difference(parts, summed, looks)
    shuffled = np.concatenate([part.by_chance for part in parts], -1)
    spreads = spread(shuffled[..., comparable])
    by_chance = spreads.sum(-1) if summed else spreads.max(-1)
    floor_95 = float(np.quantile(by_chance, 1 - ALPHA))
    if difference.value <= floor_95 + ROUNDING and not set(names) & set(map(rate_of, sure)):
        difference = difference._replace(low=0.0)
    return Gap(difference, float(by_chance.mean()), floor_95)


def largest_difference(
    parts: Sequence[GroupRates], summed: bool = False, looks: int = 1
) -> Interval:
    """Return the largest difference between two groups in any of these rates, or the rates' sum.

    Any pair of groups could raise the lower bound by chance, so it allows for all pairs, in all
    `looks` at the rows. The upper bound fails only if that of the one pair with the true gap does,
    so it need not.
    """
    value = np.concatenate([part.value for part in parts], -1)
    comparable = np.concatenate([part.comparable for part in parts])
    distinct_pairs = ~np.eye(len(value), dtype=bool)
    combine = np.sum if summed else np.max

    def largest(bounds: list[np.ndarray]) -> float:
        by_pair = np.concatenate(bounds, -1)[distinct_pairs][:, comparable]
        return float(combine(np.fmax.reduce(by_pair).clip(0, parts[0].largest)))

    z_for_all_pairs = critical_value(len(value), looks * comparable.sum())
    return Interval(
        float(combine(spread(value[:, comparable]))),
        largest([part.differences(z_for_all_pairs).low for part in parts]),
        largest([part.differences(Z).high for part in parts]),
    )


def against_reference(
    rates: Mapping[str, GroupRates], groups: pd.Index, reference: int
) -> dict[str, pd.DataFrame]:
    """Tabulate, for each rate, every other group's signed difference from one, and its ratio to it.

    A rate's intervals hold for all those groups at once.
    """
    others = np.arange(len(groups)) != reference
    z = -ndtri(ALPHA / 2 / others.sum())
    tables = {}
    compared = {name: rates[name] for name in compared_rates() if name in rates}
    for name, rate in figures_of(compared).items():
        value = rate.value[:, 0]
        base = value[reference]
        differences = rate.differences(z)
        by_chance = np.abs(rate.by_chance - rate.by_chance[:, [reference]])[..., 0]
        columns = {
            "difference": value - base,
            "low": differences.low[:, reference, 0].clip(-rate.largest, rate.largest),
            "high": differences.high[:, reference, 0].clip(-rate.largest, rate.largest),
            "ratio": np.where(value >= 0, value, np.nan) / (base if base > 0 else np.nan),
            "noise_floor_95": np.quantile(by_chance, 1 - ALPHA, axis=0),
        }
        tables[name] = pd.DataFrame(columns, groups)[others]
    return tables


def meets_four_fifths(ratio: float) -> bool:
    """Say whether a ratio of two groups' shares of the favourable outcome is at least 0.8."""
    return bool(ratio >= FOUR_FIFTHS - ROUNDING)
