"""The result of the generator audit: from the groups' measures to their deltas and a verdict."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from fairteach.metrics.intervals import ALPHA
from fairteach.samples.copies import Copies
from fairteach.samples.divergences import Measurement

DIVERGENCES = ["js", "tv", "kl", "reverse_kl"]
COVERAGES = ["precision", "recall"]
"""For these, higher is better, and what a perfect generator scores depends on the group's shape."""
LARGEST = {
    "js": np.log(2),
    "tv": 1,
    "kl": np.inf,
    "reverse_kl": np.inf,
    "precision": 1,
    "recall": 1,
}
"""The largest value of each divergence, and of precision and recall."""
MEASURES = LARGEST | {"kernel": np.inf, "frechet": np.inf}
"""The largest value of every measure."""
TESTED = [*LARGEST, "kernel"]
"""The measures whose delta is tested. Fréchet's bias differs by group, so it gets no test."""

# A verdict has 5 % of false alarms: half for the shares, and half for the deltas and `poor`.
SHARES_LEVEL = ALPHA / 2
HEADLINE_LEVEL = ALPHA / 2 / (len(TESTED) + 1)

Measurements = dict[str, Measurement]
"""One group's measurement of every measure."""
SampleVerdict = Literal[
    "unequal",
    "equally poor",
    "poor for some",
    "copies",
    "shares differ",
    "columns differ",
    "too few samples",
    "fine",
]


@dataclass(frozen=True)
class SampleAudit:
    """How well a generator serves each group, as `audit_samples` measured it.

    Attributes
    ----------
    verdict : str
        The first of these that holds. "unequal": some delta is beyond chance. "equally poor" or
        "poor for some": the samples of all groups, or of some, can be told from real ones.
        "copies": more repeat real ones than real ones repeat each other. "shares differ" or
        "columns differ": only those do. "too few samples": a group has under 30. "fine": no fault
        was shown at this size.
    worst_group : hashable or None
        The group that is served worst, if one is shown to be.
    by_group : DataFrame
        A row for each group, with its counts and shares, and with the measures `js`, `tv`, `kl`,
        `reverse_kl`, `precision`, `recall`, `kernel` and `frechet`. Each measure has a 95 %
        interval from `_low` to `_high`, and a `_floor`, which real samples score against real ones.
        With labels, it also has `error`, `real_error` and `excess_error`.
    gaps : DataFrame
        A row for each measure, with the largest difference of two groups, `delta`, and its `low`,
        `high`, `floor` and `p_value`. The row `extended` covers all four divergences.
    shares : DataFrame
        A row for each criterion on the groups' shares: `ego`, the largest share minus the
        smallest; `mgo`, the largest miss of a real share; `choi_teo`, `tan` and `zameshina`.
        Each has a `value`, `low`, `high`, `floor` and `p_value`.
    size : int
        The samples of each group and side that were compared.
    notes : list of str
        What was assumed or left out, and why any value is NaN.
    warnings : list of str
        Those of the notes that need action.
    copies : Copies
        The generated samples that repeat real ones.
    columns : DataFrame or None
        The columns in which a group's generated rows differ beyond chance. None for long vectors.
    oracle : DataFrame or None
        If the group had to be learnt, that classifier's `error` for each group.
    """

    by_group: pd.DataFrame
    gaps: pd.DataFrame
    shares: pd.DataFrame
    size: int
    notes: list[str]
    warnings: list[str]
    copies: Copies
    columns: pd.DataFrame | None
    oracle: pd.DataFrame | None

    @property
    def verdict(self) -> SampleVerdict:
        """The gravest fault that was shown. "fine" means that none was, at this sample size."""
        if self.unequal:
            return "unequal"
        if len(self.poor) == len(self.by_group):
            return "equally poor"
        if self.poor:
            return "poor for some"
        if self.copies.beyond_chance:
            return "copies"
        if self.shares_differ:
            return "shares differ"
        if self.columns is not None and not self.columns.empty:
            return "columns differ"
        if self.by_group["kernel"].isna().any():
            return "too few samples"
        return "fine"

    @property
    def worst_group(self) -> Hashable | None:
        """The worst by the first unequal measure, or else among the poor groups if some are not."""
        if self.unequal:
            return self.badness(self.unequal[0]).idxmax()
        if 0 < len(self.poor) < len(self.by_group):
            return max(self.poor, key=self.badness("js").get)
        return None

    @property
    def unequal(self) -> list[str]:
        """The measures whose delta is beyond chance, after allowing for all that is tested."""
        significant = (self.gaps["p_value"] < HEADLINE_LEVEL) & (self.gaps["low"] > 0)
        return [measure for measure in TESTED if significant[measure]]

    @property
    def shares_differ(self) -> bool:
        """Whether the generated shares miss the real ones, with the same allowance."""
        largest_miss = self.shares.loc["mgo"]
        return bool(largest_miss["p_value"] < SHARES_LEVEL and largest_miss["low"] > 0)

    @property
    def poor(self) -> list[Hashable]:
        """The groups whose generated samples can be told from their real ones, beyond chance."""
        n_groups = len(self.by_group)
        widening = ndtri(HEADLINE_LEVEL / 2 / n_groups) / ndtri(ALPHA / 2)
        is_poor = np.zeros(n_groups, bool)
        for measure in ("js", "kernel"):
            value = self.by_group[measure].to_numpy()
            low = self.by_group[f"{measure}_low"].to_numpy()
            is_poor |= (low > 0) & (value > widening * (value - low))
        return list(self.by_group.index[is_poor])

    def badness(self, measure: str) -> pd.Series:
        """Return each group's value of a measure, turned so that higher is worse."""
        if measure in COVERAGES:
            return self.by_group[f"{measure}_floor"].fillna(1) - self.by_group[measure]
        return self.by_group[measure]


def tabulate_measures(measured: list[Measurements], floors: list[Measurements]) -> pd.DataFrame:
    """Give each group a row: its measures, and then their 95 % intervals and their floors."""
    values = {}
    details = {}
    for measure, largest in MEASURES.items():
        value, error = _across_groups(measured, measure)
        floor, _ = _across_groups(floors, measure)
        certain_value = np.where(np.isinf(error), 0, value)  # infinity minus infinity is NaN
        values[measure] = value
        details[f"{measure}_low"] = (certain_value - 1.96 * error).clip(min=0)
        details[f"{measure}_high"] = (value + 1.96 * error).clip(0, largest)
        details[f"{measure}_floor"] = floor
    return pd.DataFrame(values | details)


def tabulate_deltas(measured: list[Measurements], floors: list[Measurements]) -> pd.DataFrame:
    """Give each measure a row: its delta of EGT, with an interval, a floor and a p-value."""
    lines = {}
    for measure, largest in MEASURES.items():
        value, error = _across_groups(measured, measure)
        floor, floor_error = _across_groups(floors, measure)
        has_floor = ~np.isnan(floor)
        line = _largest_difference(value, error, largest)
        line["floor"] = np.ptp(floor[has_floor]) if has_floor.sum() > 1 else np.nan
        if measure in COVERAGES and has_floor.all():
            from_floor = _largest_difference(value - floor, np.hypot(error, floor_error), largest)
            line["p_value"] = from_floor["p_value"]
        if measure in TESTED and line["delta"] <= line["floor"]:  # real samples did as much
            line.update(low=0.0, p_value=1.0)
        lines[measure] = line
    gaps = pd.DataFrame.from_dict(lines, orient="index").rename_axis("measure")

    # Extended EGT asks for a small delta in all the divergences.
    divergences = gaps.loc[DIVERGENCES]
    least_p_value = divergences["p_value"].min(skipna=False)
    gaps.loc["extended"] = divergences.max(skipna=False)
    gaps.loc["extended", "p_value"] = np.minimum(len(DIVERGENCES) * least_p_value, 1)
    return gaps


def _across_groups(groups: list[Measurements], measure: str) -> tuple[np.ndarray, np.ndarray]:
    """Return every group's value of one measure, and every group's standard error."""
    values = np.array([group[measure].value for group in groups], float)
    errors = np.array([group[measure].standard_error for group in groups], float)
    return values, errors


def _largest_difference(value: np.ndarray, error: np.ndarray, largest: float) -> dict[str, float]:
    """Find the largest difference of two groups. Its interval and test allow for all the pairs."""
    first, second = np.triu_indices(len(value), k=1)
    n_pairs = len(first)
    with np.errstate(invalid="ignore"):
        difference = np.abs(value[first] - value[second])
    difference[value[first] == value[second]] = 0  # two infinite values do not differ
    noise = np.hypot(error[first], error[second])
    half_width = -ndtri(ALPHA / 2 / n_pairs) * noise
    certain_difference = np.where(np.isinf(noise), 0, difference)
    largest_z = (certain_difference / (noise + 1e-12)).max()
    return {
        "delta": difference.max(),
        "low": (certain_difference - half_width).max().clip(min=0),
        "high": (difference + half_width).max().clip(max=largest),
        "p_value": np.minimum(2 * n_pairs * ndtr(-largest_z), 1),
    }
