"""What the generator audit finds, and what that comes to.

From each group's measures to their intervals, and to the deltas of EGT.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from fairteach.metrics.intervals import ALPHA
from fairteach.samples.divergences import Copies, Measured

DIVERGENCES = ["js", "tv", "kl", "reverse_kl"]
LARGEST = {
    "js": np.log(2),
    "tv": 1,
    "kl": np.inf,
    "reverse_kl": np.inf,
    "precision": 1,
    "recall": 1,
}
TESTED = LARGEST | {"kernel": np.inf}
MEASURES = TESTED | {"frechet": np.inf}
"""Each measure's largest value. Fréchet's bias differs by group, so it gets no test."""


def summarise(found: list[Measured], floors: list[Measured]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A line for each group, and a line for each measure."""
    columns, lines = {}, {}
    for name, largest in MEASURES.items():
        value, error = np.transpose([measured[name] for measured in found])
        floor, floor_error = np.transpose([measured[name] for measured in floors])
        columns[name] = value
        columns[f"{name}_low"] = (np.where(np.isinf(error), 0, value) - 1.96 * error).clip(0)
        columns[f"{name}_high"] = (value + 1.96 * error).clip(0, largest)
        columns[f"{name}_floor"] = floor
        known = floor[~np.isnan(floor)]
        line = lines[name] = _delta(value, error, largest)
        line["floor"] = np.ptp(known) if len(known) > 1 else np.nan
        if name in ("precision", "recall") and len(known) == len(floor):
            # What a perfect generator scores depends on the shape of the group.
            line["p_value"] = _delta(value - floor, np.hypot(error, floor_error), 1)["p_value"]
        if name in TESTED and line["delta"] <= line["floor"]:  # real samples did as much
            line.update(low=0.0, p_value=1.0)
    gaps = pd.DataFrame.from_dict(lines, orient="index").rename_axis("measure")
    family = gaps.loc[DIVERGENCES]  # extended EGT asks for a small delta in all of them
    gaps.loc["extended"] = family.max(skipna=False)
    gaps.loc["extended", "p_value"] = np.minimum(
        len(family) * family["p_value"].min(skipna=False), 1
    )
    first = [*MEASURES, *(name for name in columns if name not in MEASURES)]
    return pd.DataFrame(columns)[first], gaps


def _delta(value: np.ndarray, error: np.ndarray, largest: float) -> dict[str, float]:
    """The largest difference of two groups. Its interval and test are corrected for the pairs."""
    a, b = np.transpose(list(combinations(range(len(value)), 2)))
    noise = np.hypot(error[a], error[b])
    reach = -ndtri(ALPHA / 2 / len(a)) * noise
    with np.errstate(invalid="ignore"):
        difference = np.where(value[a] == value[b], 0, np.abs(value[a] - value[b]))
    known = np.where(np.isinf(noise), 0, difference)
    return {
        "delta": difference.max(),
        "low": (known - reach).max().clip(0),
        "high": (difference + reach).max().clip(max=largest),
        "p_value": np.minimum(2 * len(a) * ndtr(-(known / (noise + 1e-12)).max()), 1),
    }


SHARES_LEVEL, HEADLINE_LEVEL = ALPHA / 2, ALPHA / 2 / (len(TESTED) + 1)
"""A verdict's 5 % of false alarms: half for the shares, and half for the deltas and `poor`."""


@dataclass(frozen=True)
class SampleAudit:
    by_group: pd.DataFrame
    """Each group's counts, shares and measures, each measure with `_low`, `_high` and `_floor`."""
    gaps: pd.DataFrame
    """Each measure's `delta` of EGT, with its interval, floor and `p_value`."""
    shares: pd.DataFrame
    """EGO, MGO and the three published criteria on shares."""
    notes: list[str]
    copies: Copies
    columns: pd.DataFrame | None
    """For tables, the columns in which a group's generated rows differ beyond chance."""
    oracle: pd.DataFrame | None
    """If the group had to be learnt, that classifier's `error` for each group."""

    @property
    def unequal(self) -> list[str]:
        """The measures whose delta is beyond chance, after allowing for all that is tested."""
        sure = (self.gaps["p_value"] < HEADLINE_LEVEL) & (self.gaps["low"] > 0)
        return [name for name in TESTED if sure[name]]

    @property
    def shares_differ(self) -> bool:
        """Whether the generated shares miss the real ones, with the same allowance."""
        return bool(self.shares["p_value"]["mgo"] < SHARES_LEVEL and self.shares["low"]["mgo"] > 0)

    @property
    def poor(self) -> list[Hashable]:
        """The groups whose generated samples can be told from their real ones, beyond chance."""
        groups, sure = self.by_group, np.zeros(len(self.by_group), bool)
        widen = ndtri(HEADLINE_LEVEL / 2 / len(groups)) / ndtri(ALPHA / 2)
        for name in ("js", "kernel"):
            value, low = groups[name], groups[f"{name}_low"]
            sure |= (low > 0) & (value > widen * (value - low))
        return list(groups.index[sure])

    @property
    def worst_group(self) -> Hashable | None:
        """By the first measure that is unequal, or else among the poor groups if some are not."""
        if self.unequal:
            return self.badness(self.unequal[0]).idxmax()
        if 0 < len(poor := self.poor) < len(self.by_group):
            return max(poor, key=self.badness("js").get)
        return None

    def badness(self, measure: str) -> pd.Series:
        """Higher is worse. What is ideal in precision and recall depends on the group's shape."""
        values = self.by_group[measure]
        if measure in ("precision", "recall"):
            return self.by_group[f"{measure}_floor"].fillna(1) - values
        return values

    @property
    def verdict(self) -> str:
        """The first that holds. `fine` means that no fault was shown at this sample size."""
        verdicts = {
            "unequal": bool(self.unequal),
            "equally poor": len(self.poor) == len(self.by_group),
            "poor for some": bool(self.poor),
            "copies": self.copies.beyond_chance,
            "shares differ": self.shares_differ,
            "columns differ": self.columns is not None and not self.columns.empty,
            "too few samples": bool(self.by_group["kernel"].isna().any()),
        }
        return next((name for name, holds in verdicts.items() if holds), "fine")
