"""From the groups' rates to each criterion's gap, and to the differences that are beyond chance."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairteach.metrics.criteria import COMPLEMENTS, CRITERIA, TESTED, Definition
from fairteach.metrics.intervals import ALPHA, critical_value
from fairteach.metrics.rates import Rates, least_ratio, spread

PARTIAL = ("given", "by_score")  # rates whose strata need not hold every group
COLUMNS = ["difference", "low", "high", "ratio", "relative", "noise_floor", "noise_floor_95"]


class Difference(NamedTuple):
    """Two groups whose rates differ."""

    higher: Hashable
    lower: Hashable
    higher_rate: float
    lower_rate: float
    noise_floor_95: float
    """That of these two groups alone."""


def beyond_chance(rates: Mapping[str, Rates], groups: pd.Index) -> dict[str, Difference]:
    """For each rate, the pair of groups with the largest sure difference, if there is one.

    If all groups are alike, there is a 5 % chance at most that any rate has one.
    """
    tested = {name: rates[name] for name in TESTED if name in rates}
    tested = {name: rate for name, rate in tested.items() if _compared(rate).any()}
    found = {}
    for name, rate in tested.items():
        z = critical_value(len(groups), len(tested) * _compared(rate).sum())
        low = np.nan_to_num(rate.differences(z)[0], nan=-np.inf)
        a, b, stratum = np.unravel_index(low.argmax(), low.shape)
        if low[a, b, stratum] <= 1e-12:
            continue
        higher, lower = rate.value[[a, b], stratum]
        floor = np.quantile(np.abs(rate.fair[:, a, stratum] - rate.fair[:, b, stratum]), 1 - ALPHA)
        if higher - lower > floor + 1e-12:
            found[name] = Difference(groups[a], groups[b], *map(float, (higher, lower, floor)))
    return found


def measure_gaps(rates: Mapping[str, Rates], found: Mapping[str, Difference]) -> pd.DataFrame:
    """One line for each criterion that these rates allow.

    A gap within its noise floor has an interval from 0. The exception is a difference that was
    `found` between large groups, which the noise of a small group must not hide.
    """
    lines, measured = {}, {}
    for criterion, definition in CRITERIA.items():
        if set(definition.rates) <= set(rates):
            names = tuple(COMPLEMENTS.get(name, name) for name in definition.rates)
            key = frozenset(names), definition.summed  # a rate and its complement have one gap
            if key not in measured:
                measured[key] = _gap(definition, [rates[name] for name in names])
            line = lines[criterion] = {"family": definition.family, **measured[key]}
            if not np.isnan(line["difference"]):
                value = np.concatenate(
                    [rates[name].value[:, _compared(rates[name])] for name in definition.rates], -1
                )
                with np.errstate(divide="ignore"):
                    line["ratio"] = least_ratio(value)
                    line["relative"] = 1 / line["ratio"] - 1
            if line["difference"] <= line["noise_floor_95"] + 1e-12 and not set(names) & set(found):
                line["low"] = 0.0
    gaps = pd.DataFrame(list(lines.values()), list(lines), ["family", *COLUMNS])
    return gaps.rename_axis("criterion")


def _compared(rate: Rates) -> np.ndarray:
    """[stratum]: whether two groups or more have rows in it."""
    return (~np.isnan(rate.value)).sum(0) >= 2


def _gap(definition: Definition, parts: list[Rates]) -> dict[str, Any]:
    """Any pair of groups could raise the lower bound by chance, so it allows for all pairs. The
    upper bound fails only if that of the one pair with the true gap does, so it need not.
    """
    value = np.concatenate([part.value for part in parts], -1)
    compared = np.concatenate([_compared(part) for part in parts])
    if not (compared.any() if definition.rates[0] in PARTIAL else not np.isnan(value).any()):
        return dict.fromkeys(COLUMNS, np.nan)

    def bound(side: int, z: float) -> np.ndarray:
        pairs = np.concatenate([part.differences(z)[side] for part in parts], -1)
        distinct = pairs[~np.eye(len(value), dtype=bool)][:, compared]
        return np.fmax.reduce(distinct).clip(0, parts[0].largest)

    low, high = bound(0, critical_value(len(value), compared.sum())), bound(1, -ndtri(ALPHA / 2))
    combine = np.sum if definition.summed else np.max
    fair = np.concatenate([part.fair for part in parts], -1)
    chance = combine(spread(fair[..., compared]), -1)
    return {
        "difference": combine(spread(value[:, compared])),
        "low": combine(low),
        "high": combine(high),
        "noise_floor": chance.mean(),
        "noise_floor_95": np.quantile(chance, 1 - ALPHA),
    }


def against_reference(
    rates: Mapping[str, Rates], groups: pd.Index, reference: int
) -> dict[str, pd.DataFrame]:
    """For each rate, every other group's signed difference from one group, and its ratio to it.

    A rate's intervals hold for all those groups at once.
    """
    others, tables = np.arange(len(groups)) != reference, {}
    z = -ndtri(ALPHA / 2 / others.sum())
    for name in (name for name in TESTED if name in rates and name not in PARTIAL):
        rate = rates[name]
        value, base = rate.value[:, 0], rate.value[reference, 0]
        low, high = np.clip(rate.differences(z), -rate.largest, rate.largest)[:, :, reference, 0]
        chance = np.abs(rate.fair - rate.fair[:, [reference]])[..., 0]
        columns = {
            "difference": value - base,
            "low": low,
            "high": high,
            "ratio": np.where(value >= 0, value, np.nan) / (base if base > 0 else np.nan),
            "noise_floor_95": np.quantile(chance, 1 - ALPHA, axis=0),
        }
        tables[name] = pd.DataFrame(columns, groups)[others]
    return tables
