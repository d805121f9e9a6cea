"""From the groups' rates to each criterion's gap, and to the differences that are beyond chance."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairteach.metrics.criteria import CRITERIA, RATES, compared_rates
from fairteach.metrics.intervals import ALPHA, Interval, Z, critical_value
from fairteach.metrics.rates import GroupRates, least_ratio, spread

ROUNDING = 1e-12
"""Two figures that differ by less are equal."""
FOUR_FIFTHS = 0.8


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


def beyond_chance(rates: Mapping[str, GroupRates], groups: pd.Index) -> dict[str, Difference]:
    """Find, for each rate, the pair of groups with the largest sure difference, if there is one.

    If all groups are alike, there is a 5 % chance at most that any rate has one.
    """
    tested = [name for name in compared_rates() if name in rates and rates[name].comparable.any()]
    differences = {}
    for name in tested:
        rate = rates[name]
        z = critical_value(len(groups), len(tested) * rate.comparable.sum())
        at_least = np.nan_to_num(rate.differences(z).low, nan=-np.inf)
        a, b, stratum = np.unravel_index(at_least.argmax(), at_least.shape)
        if at_least[a, b, stratum] <= ROUNDING:
            continue
        higher, lower = rate.value[[a, b], stratum].tolist()
        by_chance = np.abs(rate.by_chance[:, a, stratum] - rate.by_chance[:, b, stratum])
        floor = float(np.quantile(by_chance, 1 - ALPHA))
        if higher - lower > floor + ROUNDING:
            differences[name] = Difference(groups[a], groups[b], higher, lower, floor)
    return differences


def measure_gaps(rates: Mapping[str, GroupRates], sure: Collection[str]) -> pd.DataFrame:
    """Tabulate each criterion that these rates allow. `sure` names those that surely differ."""
    rows = {}
    gaps: dict[tuple[frozenset[str], bool], Gap] = {}  # criteria with the same rates share one
    for name, criterion in CRITERIA.items():
        if not set(criterion.rates) <= set(rates):
            continue
        key = (frozenset(criterion.distinct_rates), criterion.summed)
        if key not in gaps:
            gaps[key] = measure_gap(rates, criterion.distinct_rates, sure, criterion.summed)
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
        defined = not any(np.isnan(part.value).any() for part in parts)
    if not defined:
        return Gap(Interval(np.nan), np.nan, np.nan)

    difference = largest_difference(parts, summed)
    shuffled = np.concatenate([part.by_chance for part in parts], -1)
    spreads = spread(shuffled[..., comparable])
    by_chance = spreads.sum(-1) if summed else spreads.max(-1)
    floor_95 = float(np.quantile(by_chance, 1 - ALPHA))
    if difference.value <= floor_95 + ROUNDING and not set(names) & set(sure):
        difference = difference._replace(low=0.0)
    return Gap(difference, float(by_chance.mean()), floor_95)


def largest_difference(parts: Sequence[GroupRates], summed: bool = False) -> Interval:
    """Return the largest difference between two groups in any of these rates, or the rates' sum.

    Any pair of groups could raise the lower bound by chance, so it allows for all pairs. The upper
    bound fails only if that of the one pair with the true gap does, so it need not.
    """
    value = np.concatenate([part.value for part in parts], -1)
    comparable = np.concatenate([part.comparable for part in parts])
    distinct_pairs = ~np.eye(len(value), dtype=bool)
    combine = np.sum if summed else np.max

    def largest(bounds: list[np.ndarray]) -> float:
        by_pair = np.concatenate(bounds, -1)[distinct_pairs][:, comparable]
        return float(combine(np.fmax.reduce(by_pair).clip(0, parts[0].largest)))

    z_for_all_pairs = critical_value(len(value), comparable.sum())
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
    for name in compared_rates():
        if name not in rates or RATES[name].by_stratum:
            continue
        rate = rates[name]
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
